"""Which columns hold the time, and how they spell it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from statistics import median

from streamforecast_connectors.files import time_formats, vocabulary
from streamforecast_connectors.files.cells import DOTTED_CLOCK, Kind
from streamforecast_connectors.files.decimals import Decimals
from streamforecast_connectors.files.layout import Layout, names_time
from streamforecast_connectors.files.numbers import NumberReader
from streamforecast_connectors.files.options import FileError, FileOptions
from streamforecast_connectors.files.stamps import DAY, ORDERS, is_stamp, month_number, split_stamp
from streamforecast_connectors.files.timeline import TimeFormat
from streamforecast_connectors.files.vocabulary import SECONDS_IN, words_of

_EPOCH_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_EPOCH_RANGE = (6e8, 4.2e9)  # 1989 to 2103
_EXCEL_RANGE = (20_000, 70_000)  # 1954 to 2091
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?")
_NAMED_FORMATS = ("epoch", "excel", *ORDERS, *SECONDS_IN)


class TimeColumns:
    """Looks through a layout's columns for the time. `later_rows` is read only while dates stay ambiguous."""

    def __init__(self, layout: Layout, kinds: list[Kind], decimals: Decimals, options: FileOptions) -> None:
        self._layout, self._kinds, self._decimals, self._options = layout, kinds, decimals, options
        self._given = options.time_format
        if self._given and "%" not in self._given and self._given not in _NAMED_FORMATS:
            raise FileError(
                f"--time-format {self._given} is unknown: give day-first, month-first, epoch, ms, %d%m%Y..."
            )
        spoken_for = {layout.find(name) for name in (*options.channels, *options.ignore)}
        self._columns = [layout.require("--time", name) for name in options.time if options.time != ("none",)]
        self._chosen = bool(options.time)
        if not self._chosen:
            self._columns = [index for index in range(len(kinds)) if index not in spoken_for]

    def find(self, later_rows: Iterable[list[str]]) -> TimeFormat | None:
        found = self._written(later_rows) or self._in_parts() or self._counted()
        for index in self._columns if found is None else ():
            cell = self._cell(index)
            unread = self._kinds[index] is Kind.TEXT and names_time(self._name(index)) and re.search(r"\d", cell)
            if unread or self._chosen:
                raise FileError(
                    f"{cell!r} in column {self._layout.title(index)} is not a time that is known here: "
                    "give its strptime format with --time-format, or `--time none`"
                )
        if found is None and self._given:
            raise FileError("--time-format was given, but no time column was found: name it with --time")
        return found

    def is_time(self, index: int) -> bool:
        """Whether a column is a time of some sort, and so no channel."""
        return self._kinds[index] is Kind.TIME or self._count_format(index) is not None

    def _name(self, index: int) -> str:
        return self._layout.names[index]

    def _cell(self, index: int) -> str:
        """A typical cell."""
        cells = [cell for cell in self._layout.column(index) if re.search(r"\d", cell)]
        return cells[len(cells) // 2] if cells else ""

    def _numbers(self, index: int) -> list[float]:
        read, values = NumberReader(self._decimals.of(index)), []
        for cell in self._layout.column(index):
            with suppress(ValueError):
                values.append(read(cell))
        return [value for value in values if value == value]

    def _written(self, later_rows: Iterable[list[str]]) -> TimeFormat | None:
        if self._given and "%" in self._given:
            texts = [i for i in self._columns if self._kinds[i] is Kind.TIME or names_time(self._name(i))]
            columns = self._columns if self._chosen else texts[: 2 if self._is_split(texts) else 1]
            return self._format(columns, later_rows) if columns else None
        if self._given and self._given not in ORDERS:
            return None
        texts = [index for index in self._columns if self._kinds[index] is Kind.TIME or self._is_compact(index)]
        texts.sort(key=lambda i: (len(set(self._layout.column(i))), names_time(self._name(i))), reverse=True)
        clocks = [index for index in texts if self._is_clock(index, texts)]
        dates = [index for index in texts if index not in clocks and is_stamp(self._cell(index))]
        hour = (
            self._hour_beside(dates[0]) if dates and not clocks and not split_stamp(self._cell(dates[0]))[1] else None
        )
        if hour is not None:
            return time_formats.with_hour(self._format(dates[:1], later_rows), hour, self._hour_digits(hour))
        if not texts or (self._is_still(texts) and self._counted()):
            return None
        if dates and split_stamp(self._cell(dates[0]))[1] and not (clocks and self._is_still(dates)):
            return self._format(dates[:1], later_rows)
        if clocks:
            return self._format([*dates[:1], *clocks[:1]], later_rows) if dates or not self._counted() else None
        return self._format(dates[:1], later_rows) if dates else None

    def _is_split(self, columns: list[int]) -> bool:
        """Whether the given strptime format spans two columns."""
        return len(columns) > 1 and (self._given or "").count(" ") > self._cell(columns[0]).count(" ")

    def _format(self, columns: list[int], later_rows: Iterable[list[str]]) -> TimeFormat:
        after = columns[-1] + 1
        if after < len(self._kinds) and set(self._layout.column(after)) <= {"AM", "PM", "am", "pm"}:
            columns = [*columns, after]
        return time_formats.written(tuple(columns), self._layout.rows, later_rows, self._given)

    def _is_still(self, columns: list[int]) -> bool:
        """Whether these columns hardly change from row to row, as the date of a run does."""
        stamps = {tuple(row[index] for index in columns) for row in self._layout.rows}
        return len(stamps) == 1 < len(self._layout.rows)

    def _is_clock(self, index: int, texts: list[int]) -> bool:
        cell = self._cell(index)
        if DOTTED_CLOCK.fullmatch(cell):  # 10.12.14 may be a date too
            named_date = vocabulary.DATE.fullmatch(words_of(self._name(index)))
            return not is_stamp(cell) or (not named_date and (index > min(texts) or names_time(self._name(index))))
        return is_stamp(cell) and not split_stamp(cell)[0]

    def _is_compact(self, index: int) -> bool:
        """Whether numbers are dates, as 20240131 is."""
        if not self._chosen and not vocabulary.TIME_HINT.search(words_of(self._name(index))):
            return False
        cells = [cell for cell in self._layout.column(index) if cell]
        return self._kinds[index] is Kind.NUMBER and all(map(_COMPACT.fullmatch, cells))

    def _hour_beside(self, date: int) -> int | None:
        """A column of numbers that are the time of day: 18, 1800 or 180000."""
        days = self._layout.column(date)
        for index in self._columns if len(set(days)) < len(days) else ():
            name, cells = self._name(index), self._layout.column(index)
            if index == date or not all(re.fullmatch(r"\d{1,6}", cell) for cell in cells):
                continue
            packed = all(re.fullmatch(r"[0-2]?\d([0-5]\d){0,2}", cell) for cell in cells)
            plain_time = names_time(name) and not _unit_in(name) and (len(set(days)) > 1 or len(cells[0]) > 3)
            if packed and (plain_time or vocabulary.TIME_PARTS["hour"].fullmatch(words_of(name))):
                return index
        return None

    def _hour_digits(self, index: int) -> int:
        longest = max(map(len, self._layout.column(index)))
        return 2 if max(self._numbers(index)) <= 24 and longest != 4 else 4 if longest <= 4 else 6

    def _in_parts(self) -> TimeFormat | None:
        """Columns for the year, the month and so on: each part counts only after the one before it."""
        parts: dict[str, int] = {}
        for choices in (("year",), ("month", "day of year"), ("day",), ("hour",), ("minute",), ("second",)):
            found = [
                (part, index)
                for part in choices
                for index in self._columns
                if index not in parts.values()
                if self._kinds[index] is Kind.NUMBER or month_number(self._layout.rows[0][index])
                if vocabulary.TIME_PARTS[part].fullmatch(words_of(self._name(index)))
                if part == "second" or all(value % 1 == 0 for value in self._numbers(index))
            ]
            if choices == ("day",) and "day of year" in parts:
                continue
            if not found:
                break
            parts.update(found[:1])
        if not parts or self._given or (self._is_still(list(parts.values())) and self._counted()):
            return None
        if len(parts) == 1 and len(set(self._layout.column(parts["year"]))) < len(self._layout.rows) / 20:
            return None
        digits = self._hour_digits(parts["hour"]) if "hour" in parts else 2
        return time_formats.in_parts(parts, digits)

    def _counted(self) -> TimeFormat | None:
        formats = [found for index in self._columns if (found := self._count_format(index, self._chosen))]
        return max(formats, key=lambda found: found.dated, default=None)

    def _count_format(self, index: int, chosen: bool = False) -> TimeFormat | None:
        name = self._name(index)
        words = words_of(name)
        named = chosen or names_time(name) or (words == "t" and (index == 0 or name[0] == "t"))
        hinted = named or vocabulary.TIME_HINT.search(words) is not None
        if self._kinds[index] is not Kind.NUMBER or not (hinted or (index == 0 and not name)):
            return None
        values = self._numbers(index)
        steps = [after - before for before, after in pairwise(values)]
        if not values or (not named and not _is_steady(steps)) or (len(self._kinds) == 1 and not chosen):
            return None
        read, middle = NumberReader(self._decimals.of(index)), median(values)
        given = self._given if self._given not in ORDERS else None
        for units, unit in _EPOCH_UNITS.items() if given in (None, "epoch") else ():
            if _EPOCH_RANGE[0] < middle * unit < _EPOCH_RANGE[1] and not _is_elapsed(name, unit):
                return time_formats.counted(index, read, unit, 0, f"epoch {units}")
        if given == "epoch":
            return time_formats.counted(index, read, 1, 0, "epoch seconds")
        if given == "excel" or (not given and _is_excel(name, middle, steps)):
            return time_formats.counted(index, read, DAY, time_formats.EXCEL_EPOCH, "a spreadsheet's serial date")
        if (name and not named) or (not name and not chosen and set(steps) <= {1}):
            return None
        if not chosen and not _runs_one_way(steps, strictly=words == "t"):
            return None
        if not chosen and words == "t" and name[0] == "T" and values[0] > steps[0]:  # a temperature that is rising
            return None
        unit_name = given or _unit_in(name) or _unit_in(self._cell(index)) or self._unit_below(index)
        if unit_name:
            return time_formats.counted(index, read, SECONDS_IN[unit_name], None, f"elapsed time in {unit_name}")
        doubt = (
            f"Column {self._layout.title(index)} was taken as elapsed seconds: "
            "if it is not, give --time-format (ms, min, excel...) or `--time none`"
        )
        return replace(time_formats.counted(index, read, 1, None, "elapsed time in s"), doubt=doubt)

    def _unit_below(self, index: int) -> str | None:
        below = (cells for line, cells in self._layout.preamble if line > (self._layout.header_line or 0))
        return next((unit for cells in below if index < len(cells) and (unit := _unit_in(cells[index]))), None)


def _unit_in(text: str) -> str | None:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
    return next((word for word in reversed(words) if word in SECONDS_IN), None)


def _is_elapsed(name: str, epoch_unit: float) -> bool:
    """Whether the name rules out an epoch: a billion microseconds are a quarter of an hour, not a day in 2001."""
    unit = _unit_in(name)
    return (
        re.search("elapsed|uptime", name, re.IGNORECASE) is not None
        or SECONDS_IN.get(unit or "", epoch_unit) != epoch_unit
    )


def _is_excel(name: str, middle: float, steps: list[float]) -> bool:
    if not _EXCEL_RANGE[0] < middle < _EXCEL_RANGE[1] or _unit_in(name) not in (None, "day"):
        return False
    step = median([abs(step) for step in steps if step] or [1])
    part_of_day = step < 1 and abs(step * 1000 - round(step * 1000)) > 1e-3  # a logger counts in round milliseconds
    return part_of_day or any(vocabulary.DATE.match(word) for word in words_of(name).split())


def _runs_one_way(steps: list[float], *, strictly: bool) -> bool:
    forward, back = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    if strictly:
        return _is_steady(steps) and steps[0] > 0
    return not steps or max(forward, back) > 0.9 * (forward + back)


def _is_steady(steps: list[float]) -> bool:
    step = median(steps) if len(steps) > 1 else 0
    forward = sum(other * step > 0 for other in steps)
    return forward > 0.95 * len(steps) and sum(0.5 < other / step < 1.5 for other in steps) > 0.7 * len(steps)
