"""A day on each line, with a column for each hour or part of one. It is read as a row for each of those times."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice, pairwise

from ...text.times import DAY, is_stamp, split_stamp
from ..io.records import Record
from ..vocabulary import names_entity
from .cells import Cell, kind_of, kind_of_column
from .header import unique
from .table import Layout, NoTable

SLOTS_A_DAY = (24, 48, 96, 144, 288)
_CLOCK = re.compile(r"\D{0,20}?(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?)(?: ?[-–] ?\d\d?:\d\d.*|\D*)")
_NUMBERED = re.compile(
    r"(?i)(?:h|he|hh|hr|hour|hour ending|stunde|period|interval|)[ _]?(\d+)(?: ?[-–] ?\d+)?(?: ?(?:h|uhr))?"
)
_LEAST_CLOCKS, _ROWS_JUDGED, _SAMPLE_ROWS = 3, 20, 2000


@dataclass(frozen=True)
class Days:
    wide: Layout
    date: int
    clocks: dict[int, str]
    """The time of day of each column of readings."""
    labels: list[int]
    """The columns that may say whose day it is."""
    section: re.Pattern[str] | None
    """Finds the sensor's name in a line above its days."""

    def layout(self, sample: Iterable[Record]) -> Layout:
        wide = self.wide
        names = [
            "date",
            "time",
            "value",
            *(wide.names[index] for index in self.labels),
            *["sensor"] * bool(self.section),
        ]
        rows = (cells for line, cells in self.records(sample) if line >= wide.first_line and len(cells) == len(names))
        stripped = [[cell.strip() for cell in cells] for cells in islice(rows, _SAMPLE_ROWS)]
        if not stripped:
            raise NoTable("no day holds a reading: check that the export holds data")
        return replace(wide, names=unique(names), rows=stripped, ragged=False, by_day=True)

    def records(self, table: Iterable[Record]) -> Iterator[Record]:
        """Any other line is passed on as one cell, to be skipped."""
        sensor = ["?"] * bool(self.section)
        for line, cells in table:
            text = self.wide.separator.join(cells)
            if self.section and (title := self.section.match(text)):
                sensor = ["/".join(title.groups())]
            elif self._is_day(cells):
                labels = [cells[index] for index in self.labels] + sensor
                for index, clock in self.clocks.items():
                    if cells[index].strip():
                        yield line, [cells[self.date].strip().partition(" 0")[0], clock, cells[index], *labels]
            else:
                yield line, [text] if text else []

    def _is_day(self, cells: list[str]) -> bool:
        after = max(self.clocks) + 1
        if len(cells) < max([after, self.date + 1, *(index + 1 for index in self.labels)]):
            return False
        longer = not self.wide.names[after - 1] and any(
            kind_of(cell) is Cell.NUMBER for cell in cells[after : after + 1]
        )
        return _is_date(cells[self.date]) and not longer


def find_days(layout: Layout, section: re.Pattern[str] | None) -> Days | None:
    columns = range(len(layout.names))
    judged = layout.rows[:: len(layout.rows) // _ROWS_JUDGED + 1]
    dated = (index for index in columns[:10] if 4 * sum(_is_date(row[index]) for row in judged) >= len(judged))
    if (date := next(dated, None)) is None:
        return None
    layout = replace(layout, rows=[row for row in layout.rows if _is_date(row[date])])
    daily = bool(section) or 2 * len(set(layout.column(date))) > len(layout.rows)
    if not (clocks := _named_clocks(layout) or _counted_clocks(layout, date, daily)):
        return None
    others = [index for index in columns if index != date and index not in clocks and layout.names[index]]
    labels = [i for i in others if names_entity(layout.names[i]) or kind_of_column(layout.column(i)) is Cell.TEXT]
    return Days(layout, date, clocks, labels, section)


def _is_date(cell: str) -> bool:
    cell = cell.strip()
    whole = len(cell) == 8 if cell.isdecimal() else kind_of(cell) is Cell.TIME
    return whole and is_stamp(cell) and bool(split_stamp(cell)[0]) and not split_stamp(cell)[1]


def _named_clocks(layout: Layout) -> dict[int, str]:
    found = {index: match[1] for index, name in enumerate(layout.names) if (match := _CLOCK.fullmatch(name))}
    seconds = [split_stamp(clock)[1] or 0 for clock in found.values() if is_stamp(clock)]
    if len(seconds) < max(len(found), _LEAST_CLOCKS):
        return {}
    if seconds[-1] == 0:  # the end of the day's last interval
        found[max(found)], seconds[-1] = "24:00", DAY
    return found if all(before < after for before, after in pairwise(seconds)) else {}


def _counted_clocks(layout: Layout, date: int, daily: bool) -> dict[int, str]:
    """As many columns as a day has hours or quarters, numbered or with no names."""
    if any(layout.names):
        numbers = {index: int(m[1]) for index, name in enumerate(layout.names) if (m := _NUMBERED.fullmatch(name))}
        columns = list(numbers) if [*numbers.values()] in ([*range(n, n + len(numbers))] for n in (0, 1)) else []
    else:
        later = range(date + 1, len(layout.names))
        runs = groupby(later, lambda index: kind_of_column(layout.column(index)) is Cell.NUMBER)
        columns = max(([*run] for numeric, run in runs if numeric and daily), key=len, default=[])
    if len(columns) not in SLOTS_A_DAY:
        return {}
    minutes = DAY // 60 // len(columns)
    return {index: "{:02}:{:02}".format(*divmod(slot * minutes, 60)) for slot, index in enumerate(columns)}
