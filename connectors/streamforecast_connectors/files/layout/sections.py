"""Tables for several sensors, one below the other, each under its title. They are read as one long table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from ..io.records import Record, records
from .cells import Cell, kind_of, used_width
from .header import header_names, unique
from .table import Layout


def has_sections(layout: Layout, lines: Iterator[str]) -> bool:
    """Whether the table starts again from its first time under another title. Joined files go on in time."""
    start = layout.rows[0][0]
    if layout.ragged or not _first_title(layout) or kind_of(start) is not Cell.TIME:
        return False
    before = ["", ""]
    for line in lines:
        if layout.names[0] in before[1] and start in line:
            title, header, _ = (cells for _, cells in records([*before, line], layout.separator))
            if _is_header(header, layout) and _title(title) not in ("", _first_title(layout)):
                return True
        if line:
            before = [before[1], line]
    return False


def with_title_column(layout: Layout) -> Layout:
    title = _first_title(layout)
    rows = [[*row, title] for row in layout.rows]
    return replace(layout, names=unique([*layout.names, "section"]), rows=rows, preamble=layout.preamble[:-1])


def titled(table: Iterable[Record], layout: Layout) -> Iterator[Record]:
    """Each row with its section's title as a further cell. `layout` is the one without that column."""
    width, title = len(layout.names), _first_title(layout)
    pairs = pairwise(chain((record for record in table if used_width(record[1])), [(0, [])]))
    for (line, cells), (_, below) in pairs:
        if _title(cells) and _is_header(below, layout):
            title = _title(cells)
            next(pairs)
        else:
            yield line, [*cells[:width], title, *cells[width:]] if len(cells) >= width else cells


def _first_title(layout: Layout) -> str:
    line, cells = layout.preamble[-1] if layout.preamble else (0, [])
    return _title(cells) if line < (layout.header_line or 0) and layout.names[0] else ""


def _title(cells: list[str]) -> str:
    return cells[0].strip() if used_width(cells) == 1 and kind_of(cells[0]) is Cell.TEXT else ""


def _is_header(cells: list[str], layout: Layout) -> bool:
    """A lone column of values may be headed by each section's own unit."""
    names = header_names(cells, layout.separator)
    return names == layout.names or (len(names) == len(layout.names) == 2 and names[0] == layout.names[0])
