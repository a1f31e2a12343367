"""A file on its way into a stream, as replay, backtest and inspect take it."""

import sys
from collections.abc import Generator, Iterable
from dataclasses import replace
from datetime import timezone
from typing import Any
from zoneinfo import ZoneInfo

import click
from streamforecast_connectors.files import FileOptions, Recording
from streamforecast_connectors.reading import Reading

from streamforecast.cli._errors import Mistake
from streamforecast.streams import StreamSettings


def open_recording(path: str, options: FileOptions, settings: dict[str, Any]) -> Recording:
    """A channel that is declared a state may be written as on and off."""
    states = tuple(name for name, kind in settings.get("kinds", {}).items() if kind == "state")
    return Recording(path, replace(options, states=states))


def stream_settings(recording: Recording, given: dict[str, Any]) -> StreamSettings:
    """What the user gave, over what the file itself says."""
    zone = recording.zone
    implied: dict[str, Any] = {
        "period": recording.period,
        "clock": "sequence" if recording.coarse and "period" not in given else None,
        "hold": recording.of_changes or None,
        "timezone": zone.key
        if isinstance(zone, ZoneInfo)
        else _fixed_zone(zone)
        if isinstance(zone, timezone)
        else None,
    }
    try:
        settings = StreamSettings(**implied | given)
    except ValueError as error:
        key, _, cause = str(error).partition(":")
        raise Mistake(f"--{ {'kinds': 'kind', 'limits': 'limit'}.get(key, key) }:{cause}") from None
    if not recording.long:
        check_names(settings, recording.value_columns)
    return settings


def check_names(settings: StreamSettings, channels: Iterable[str]) -> None:
    """A misspelt name must not leave a limit unwatched."""
    known = list(channels)
    for flag, names in (("--kind", settings.kinds), ("--bounds", settings.bounds), ("--limit", settings.limits)):
        for name in names:
            if name not in known:
                raise Mistake(f"{flag} {name}: there is no such channel. Choose from {', '.join(known[:30])}")


def with_progress(recording: Recording) -> Generator[Reading, None, None]:
    """The readings, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from recording
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.fields[rows]:,} rows"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as progress:
        task = progress.add_task("", total=None if recording.source.share_read is None else 1, rows=0)
        for rows, reading in enumerate(recording, 1):
            if recording.live or rows % 64 == 0:
                progress.update(task, completed=recording.source.share_read, rows=rows)
            yield reading


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note)}.", err=True)


def printable(text: str) -> str:
    """A file's text must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _fixed_zone(zone: timezone) -> str:
    hours, rest = divmod(zone.utcoffset(None).total_seconds(), 3600)
    return f"Etc/GMT{-hours:+.0f}" if hours and not rest and -12 <= hours <= 14 else "UTC"
