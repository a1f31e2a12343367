"""`streamforecast export`: a stream's stored rows as CSV."""

import math
import shlex
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import state_options
from streamforecast.cli._terminal import printable

if TYPE_CHECKING:
    from streamforecast.daemon.workers.history import StreamHistory

_EPOCH = datetime.fromtimestamp(0, UTC)


@click.command()
@click.argument("stream", required=False)
@click.option("--output", "-o", default="-", metavar="OUT.csv", help="Where to write.  [default: standard output]")
@state_options
def export(stream: str | None, output: str, state_dir: Path) -> None:
    """Write a stream's stored rows as CSV, for replay or backtest.

    The daemon may be running. Without STREAM, list the streams.
    """
    from streamforecast.daemon.storage.folder import StateFolder
    from streamforecast.daemon.storage.journal import Journal

    if output.lower().endswith((".parquet", ".xlsx")):
        raise Mistake(f"export writes CSV: name a .csv file in place of {output}")
    folder = StateFolder(state_dir)
    with closing(Journal(folder.journal)) as journal:
        if stream is None:
            click.echo("".join(f"{printable(name)}\n" for name in journal.streams()), nl=False)
            return
        journal.stream(stream)
    if folder.owns(Path(output)):
        raise Mistake(f"{output} is part of the daemon's state; write somewhere else")

    from streamforecast_connectors.files.io.writers import csv_cell

    from streamforecast.daemon.workers.history import read_history

    history = read_history(state_dir, stream)
    with click.open_file(output, "w", encoding="utf-8") as file:
        channels = history.pipeline.channels
        names = ["row_time" if "time" in channels else "time"] * history.timed + list(channels)
        print(*map(csv_cell, map(printable, names) if file.isatty() else names), sep=",", file=file)
        for time, values in history.table():
            stamp = [] if time is None else [(_EPOCH + timedelta(seconds=time)).isoformat(timespec="microseconds")]
            file.write(",".join(stamp + [repr(value) if math.isfinite(value) else "NaN" for value in values]) + "\n")
    if history.own_experts:
        click.echo("The live model has experts of your own, so a replay will not equal its forecasts.", err=True)
    elif flags := _replay_flags(history):
        click.echo(f"To repeat the live forecasts, replay with: {printable(shlex.join(flags))}", err=True)
    if history.pipeline.settings.inputs:
        click.echo("A replay takes the inputs' future as known, where the live forecasts had only plans.", err=True)
    if steps := history.earlier_steps:
        cause = f"the model has also learned from {steps:,} earlier steps, past capacity.stored_rows or a saved model's"
        click.echo(f"A replay will come close to the live forecasts, but not equal them: {cause}.", err=True)


def _replay_flags(history: "StreamHistory") -> list[str]:
    model, settings = history.pipeline.model, history.pipeline.settings
    if model is None:
        return []
    chosen = {
        "--time": 1 if history.timed else "none",
        "--horizon": settings.horizon and model.horizon,
        "--level": settings.level,
        "--period": model.period,
        "--timezone": model.time and model.time.tzinfo,
        "--window": settings.window,
        "--holidays": settings.holidays,
        "--experts": ",".join(settings.experts or ()),
    }
    flags = [f"{flag}={value}" for flag, value in chosen.items() if value]
    flags += [f"--kind={name}={kind}" for name, kind in model.kinds.items()]
    flags += [f"--input={name}" for name in model.inputs]
    # Unasked, a replay leaves out a column that is empty, or looks like an index or a time.
    flags += [f"--channel={name.strip()}" for name in model.channels]
    for name, ends in model.bounds.items():
        flags.append(f"--bounds={name}={':'.join('' if end is None else repr(end) for end in ends)}")
    return flags
