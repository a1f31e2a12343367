"""The rows of a table, each checked for its shape and given its time."""

import re
from collections.abc import Iterator
from typing import Any

from .. import vocabulary
from ..io.records import ONE_COLUMN, Record
from ..layout.cells import TYPED, Cell, kind_of, used_width
from ..layout.header import header_names
from ..options import FileError
from ..skips import SkipLog
from ..times.order import in_order, most_held, on_time
from ..vocabulary import words_of
from .quality import without_bad
from .schema import Schema

Row = tuple[int, float | None, list[str]]
"""A line's number, its time, and a cell for each column."""


class RowReader:
    """Lines that are not rows go to the skip log."""

    def __init__(self, schema: Schema, skips: SkipLog, *, will_sort: bool, piped: bool) -> None:
        self._will_sort, self._piped = will_sort, piped
        self._schema, self._layout, self._skips = schema, schema.layout, skips
        self._width = len(schema.layout.names)
        entities = schema.entities.columns if schema.entities else []
        self._needed = max([*schema.values, *schema.time_columns, *entities], default=0) + 1
        self._positions: list[int | None] | None = None
        """Where our columns are under a later header that orders them otherwise."""
        self._new_tags: list[tuple[int, str]] = []
        """The further columns under that header, if the table has a single column of values."""

    def __call__(self, records: Iterator[Record], *, typed: bool = False) -> Iterator[Row]:
        """`typed` records are all rows, and have floats for their values."""
        schema, skips = self._schema, self._skips
        if (marker := self._layout.dialect.marker) and not typed:
            records = self._unmarked(records, re.compile(marker))
        rows: Iterator[Any] = self._typed_rows(records) if typed else self._rows(records)
        if schema.axis:
            rows = in_order(rows, schema.axis, skips, will_sort=self._will_sort)
            if not self._will_sort:  # A pipe may fall quiet, so its rows are not held back.
                rows = on_time(rows, schema.axis, skips, 0 if self._piped else most_held(self._width))
        return without_bad(rows, schema.quality, skips) if schema.quality else rows

    def _unmarked(self, records: Iterator[Record], marker: re.Pattern[str]) -> Iterator[Record]:
        for line, cells in records:
            if cells and marker.fullmatch(cells[0]):
                self._skips.add("a logger's marker was skipped", line, cells[0], harmless=True)
            else:
                yield line, cells

    def _typed_rows(self, records: Iterator[Record]) -> Iterator[Row]:
        read_time = self._schema.axis.reader() if self._schema.axis else None
        for line, cells in records:
            try:
                yield line, read_time(cells) if read_time else None, cells
            except FileError:
                raise
            except ValueError:
                self._skips.add("a line was skipped because its time cannot be read", line)

    def _rows(self, records: Iterator[Record]) -> Iterator[Row]:
        axis, entities, width, first_line = (
            self._schema.axis,
            self._schema.entities,
            self._width,
            self._layout.first_line,
        )
        read_time = axis.reader(entities.columns if entities else ()) if axis else None
        first_value = (self._schema.values or [0])[0]
        for line, found in records:
            if line < first_line:
                continue
            cells = found if len(found) == width and self._positions is None else self._fitted(line, found)
            if cells is None:
                continue
            if read_time is None:
                plain = cells[0][-1:].isdigit() and cells[0][0] != "#" and cells[first_value][-1:].isdigit()
                if plain or self._is_row(cells):
                    yield line, None, cells
                else:
                    self._skip(line, found, "it holds no readings")
                continue
            try:
                time = read_time(cells)
            except FileError:
                raise
            except ValueError:
                self._skip(line, found, "its time cannot be read")
                continue
            if cells[0][:1] == "#" and self._is_comment(cells):
                self._skip(line, found, "it is a comment")
            else:
                yield line, time, cells

    def _is_comment(self, cells: list[str]) -> bool:
        first = cells[0].lstrip()
        return first[:1] == "#" and kind_of(first) is not Cell.MISSING and self._layout.rows[0][0][:1] != "#"

    def _is_row(self, cells: list[str]) -> bool:
        """For a table with no times to go by."""
        if self._is_comment(cells) or vocabulary.SUMMARY.fullmatch(words_of(cells[0][:30])):
            return False
        if self._width == 1 and not used_width(cells):
            return not cells[0]  # the "" with which a single column marks a blank
        picked = self._schema.values or range(self._width)
        kinds = {kind_of(cells[index]) for index in picked}
        declared = any(cells[index].strip().lower() in self._schema.missing_in(index) for index in picked)
        usual = zip(map(kind_of, cells), self._schema.kinds, strict=True)
        labelled = kinds == {Cell.EMPTY} and any(found is kind is not Cell.EMPTY for found, kind in usual)
        return declared or labelled or not kinds.isdisjoint((Cell.NUMBER, Cell.MISSING, Cell.STATE))

    def _fitted(self, line: int, cells: list[str]) -> list[str] | None:
        if not cells:
            self._skip(line, cells, "it is empty")
            return None
        if self._positions is not None:
            ours = [cells[at] if at is not None and at < len(cells) else "" for at in self._positions]
            return self._tagged(line, ours, cells) if self._new_tags else ours
        if len(cells) > self._width:
            if not any(kind_of(cell) in TYPED for cell in cells[self._width :]):
                if used_width(cells) > self._width and kind_of(cells[(self._schema.values or [0])[0]]) in TYPED:
                    self._skips.add("text after the last column was left out", line, cells[self._width], harmless=True)
                return cells[: self._width]
            self._skip(line, cells, "it has more fields than the table has columns")
            return None
        if len(cells) < self._needed and not self._layout.ragged:
            # A line that was cut may have lost its start, or the last digits of a number.
            self._skip(line, cells, "it has fewer fields than the table has columns")
            return None
        return cells + [""] * (self._width - len(cells))

    def _tagged(self, line: int, ours: list[str], cells: list[str]) -> list[str]:
        """Text in a further column goes into the sensor's name, since it may tell sensors apart."""
        assert self._schema.entities
        named_by = self._schema.entities.columns[-1]
        for at, name in reversed(self._new_tags):
            kind = kind_of(cells[at]) if at < len(cells) else Cell.EMPTY
            if kind is Cell.TEXT:
                ours[named_by] = f"{cells[at].strip()}/{ours[named_by]}"
            elif kind is Cell.NUMBER:
                self._leave_out(name, line)
        return ours

    def _leave_out(self, name: str, line: int) -> None:
        self._skips.add(f"column {name} was left out, as the first header lacks it: split the file", line)

    def _skip(self, line: int, cells: list[str], reason: str) -> None:
        separator = self._layout.separator
        text = separator.replace(ONE_COLUMN, "").join(cells).strip()
        if not used_width(cells):
            self._skips.add("an empty line was skipped", line, harmless=True)
        elif self._follow_header(line, header_names(cells, separator)):
            self._skips.add("a repeated header was skipped", line, harmless=True)
        elif self._is_comment(cells):
            self._skips.add("a comment was skipped", line, text, harmless=True)
        else:
            self._skips.add(f"a line was skipped because {reason}", line, text)

    def _follow_header(self, line: int, names: list[str]) -> bool:
        """Files that were joined repeat their header, and not always with the same columns."""
        ours = self._layout.names
        named = [name for name in ours if name]
        same = [name for name in names if name] == named and (names == ours[: len(names)] or names == named)
        if same or line == self._layout.header_line:
            self._positions = None
            return bool(named)
        if len(set(names) & set(named)) < 2 or any(kind_of(name) in TYPED for name in set(names) - set(named)):
            return False
        self._positions = [names.index(name) if name and name in names else None for name in ours]
        further = [(at, name) for at, name in enumerate(names) if name and name not in ours]
        self._new_tags = [] if self._schema.value is None else further
        for _, name in further if self._schema.value is None else ():
            self._leave_out(name, line)
        return True
