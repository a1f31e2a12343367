"""What the commands print with: progress, notes and plain tables."""

import sys
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING

import click
from streamforecast_connectors.reading import Reading
from streamforecast_connectors.text.words import printable

if TYPE_CHECKING:
    from streamforecast_connectors.files import Recording


def with_progress(recording: "Recording") -> Generator[Reading, None, None]:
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


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has a < or a > for each column."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        space = " " * (width - cell_len(cell))
        return cell + space if side == "<" else space + cell

    return "\n".join("  ".join(map(padded, row, widths, align)).rstrip() for row in cells)
