"""`streamforecast import`: a file as the past of one of the daemon's streams."""

import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import by_channel, file_options
from streamforecast.cli._terminal import print_notes, printable, with_progress

_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.1


@click.command("import")
@click.argument("file")
@click.option("--stream", required=True, metavar="NAME", help="The stream. It is made if it is new.")
@click.option("--rename", metavar="COLUMN=NAME", multiple=True, callback=by_channel(str), help="A column's channel.")
@file_options
@click.option("--state-dir", metavar="DIR", help="The daemon's state folder.  [default: your state folder]")
@click.option("--config", metavar="FILE", help="The daemon's config, for its state folder and a new stream's settings.")
def command(
    file: str, stream: str, rename: dict[str, str], options: Any, state_dir: str | None, config: str | None
) -> None:
    """Give one of the daemon's streams its past, from any file that replay reads.

    The daemon may be running. The model and the monitor learn from the rows, and raise no alert for them.
    """
    from streamforecast.daemon.config import load_config
    from streamforecast.daemon.storage.imports import ImportTarget
    from streamforecast.streams.imports import read_past
    from streamforecast.streams.recordings import open_recording, stream_settings

    loaded = load_config(config, **{"state_dir": state_dir} if state_dir else {})
    with closing(ImportTarget(loaded, stream)) as target:
        settings = target.settings
        options = replace(options, timezone=options.timezone or settings.timezone)
        with open_recording(file, options, {"kinds": settings.kinds}) as recording:
            implied = stream_settings(recording, {})
            settings = replace(settings, period=settings.period or implied.period, clock=implied.clock)
            settings = replace(settings, hold=implied.hold) if settings.hold is None else settings
            with closing(with_progress(recording)) as readings:
                block, notes = read_past(readings, settings, rename, loaded.capacity.stored_rows)
            if not block.channels:
                raise Mistake("the file has no readings for this stream: `streamforecast inspect` says how it is read")
            block = block if recording.dated else block.undated()
            notes += recording.warnings() + target.check(block)
        target.store(block)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while target.running and target.waiting and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        learning = "will learn from them when it next runs" if target.waiting else "is learning from them"
    names = [settings.rename.get(name, name) for name in block.channels]
    channels = ", ".join(names[:10]) + " and others" * (len(names) > 10)
    click.echo(printable(f"Imported {len(block.table):,} rows of {channels} into {stream}. The daemon {learning}."))
    print_notes(notes)
