"""Which columns hold the time, and how they spell it."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ...text.times import ORDERS, is_stamp, is_suffix, month_number, split_stamp
from .. import vocabulary
from ..layout.cells import DOTTED_CLOCK, Cell
from ..layout.decimals import Decimals
from ..layout.table import Layout
from ..options import FileError, FileOptions
from ..vocabulary import SECONDS_IN, names_time, words_of
from . import positional
from .axis import TimeFormat
from .counts import count_format, unit_in
from .joined import DAY_ZERO
from .parts import (
    by_pattern,
    from_parts,
    hour_digits,
    in_parts,
    in_slots,
    is_decimal_time,
    whole_numbers,
)
from .written import written
from .zones import find_zone, zone_in

_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])(\d\d){0,2})?)?")
_HOUR_DOT_MINUTE = re.compile(r"[0-2]?\d\.[0-5]\d")
_NAMED_FORMATS = ("epoch", "excel", *ORDERS, *SECONDS_IN)


class TimeFinder:
    """Looks through a layout's columns for the time. `later_rows` is read only while dates stay ambiguous."""

    def __init__(self, layout: Layout, kinds: list[Cell], decimals: Decimals, options: FileOptions) -> None:
        self._layout, self._kinds, self._decimals = layout, kinds, decimals
        self._given, self._zone = options.time_format, find_zone(options.timezone) if options.timezone else None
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
        found = self._written(later_rows) or self._in_parts(later_rows) or self._counted()
        for index in self._columns if found is None else ():
            cell = self._cell(index)
            unread = self._kinds[index] is Cell.TEXT and names_time(self._name(index)) and re.search(r"\d\D+\d", cell)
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
        return self._kinds[index] is Cell.TIME or self._is_compact(index) or self._count_format(index) is not None

    def is_part(self, index: int, spelling: TimeFormat) -> bool:
        """Whether a column repeats a part of the time, such as its year."""
        if vocabulary.CALENDAR.fullmatch(words_of(self._name(index))):
            return bool(whole_numbers(self._layout, index))
        follows = len(spelling.columns) > 2 and index == max(spelling.columns) + 1
        return follows and is_decimal_time(self._layout, index, spelling)

    def unread_date(self) -> list[int]:
        """Columns that look like a date in parts, for a table in which no date was found."""
        return [] if self._chosen else positional.suspects(self._layout, self._columns)

    def _name(self, index: int) -> str:
        return self._layout.names[index]

    def _cell(self, index: int) -> str:
        """A typical cell."""
        cells = self._layout.column(index)
        return next(filter(re.compile(r"\d").search, cells[len(cells) // 2 :] + cells), "")

    def _written(self, later_rows: Iterable[list[str]]) -> TimeFormat | None:
        if self._given and "%" in self._given:
            numeric = self._chosen and all(self._kinds[index] is Cell.NUMBER for index in self._columns)
            if numeric and (found := by_pattern(self._given, self._columns, later_rows)):
                return found
            texts = [i for i in self._columns if self._kinds[i] is Cell.TIME or names_time(self._name(i))]
            columns = self._columns if self._chosen else texts[: 2 if self._is_split(texts) else 1]
            return self._format(columns, later_rows) if columns else None
        if self._given and self._given not in ORDERS:
            return None
        texts = [index for index in self._columns if self._kinds[index] is Cell.TIME or self._is_compact(index)]
        texts.sort(key=self._merit, reverse=True)
        clocks = [index for index in texts if self._is_clock(index, texts)]
        date = next((index for index in texts if index not in clocks and is_stamp(self._cell(index))), None)
        if date is None:
            if not clocks or self._counted():
                return None
            return self._in_parts(later_rows, clocks[0]) or self._format(clocks[:1], later_rows)
        columns = [date]
        if not split_stamp(self._cell(date))[1] or self._distinct(columns) == 1:
            columns += self._clock_beside(date, clocks)
            if len(columns) == 1 and (hour := self._hour_beside(date)) is not None:
                parts = self._parts({"hour": hour}, ("minute",), ("second",))
                rest = [index for index in self._columns if self._chosen and index not in (date, *parts.values())]
                parts |= dict(zip((part for part in ("minute", "second") if part not in parts), rest, strict=False))
                return in_parts(parts, self._hour_digits(hour), self._format(columns, later_rows))
            if len(columns) == 1 and (found := self._with_slots(date, later_rows)):
                return found
        if self._holds_milliseconds(after := max(columns) + 1):
            return in_parts({"millisecond": after}, 2, self._format(columns, later_rows))
        return None if self._has_finer_count(columns) else self._format(columns, later_rows)

    def _merit(self, index: int) -> tuple[float, bool, bool]:
        """An interval counts from its start, though its end may reach one more day."""
        name = self._name(index)
        is_end = vocabulary.END.search(words_of(name)) is not None
        return self._distinct([index]) - 1.5 * is_end, zone_in(name) is not None, names_time(name)

    def _clock_beside(self, date: int, clocks: list[int]) -> list[int]:
        """A day's sunrise is not its time; 18.30 in a column called Time is."""
        daily = self._distinct([date]) == len(self._layout.rows)
        named = [index for index in self._columns if index != date and names_time(self._name(index))]
        dotted = [index for index in named if all(map(_HOUR_DOT_MINUTE.fullmatch, self._layout.column(index)))]
        clocks = sorted(clocks, key=lambda index: index not in named)
        return [index for index in clocks + dotted if index in named or not daily or self._chosen][:1]

    def _holds_milliseconds(self, index: int) -> bool:
        named = index in self._columns and (self._chosen or SECONDS_IN.get(words_of(self._name(index))) == 1e-3)
        return named and all(re.fullmatch(r"\d{1,3}", cell) for cell in self._layout.column(index))

    def _is_split(self, columns: list[int]) -> bool:
        """Whether the given strptime format spans two columns."""
        return len(columns) > 1 and (self._given or "").count(" ") > self._cell(columns[0]).count(" ")

    def _format(self, columns: list[int], later_rows: Iterable[list[str]]) -> TimeFormat:
        layout, after = self._layout, columns[-1] + 1
        clocked = ":" in self._cell(columns[-1])
        if clocked and after < len(self._kinds) and all(map(is_suffix, set(layout.column(after)))):
            columns = [*columns, after]
        heading = " ".join([self._name(columns[0]), *layout.below_header(columns[0])])
        return written(tuple(columns), layout.rows, later_rows, self._given, heading)

    def _distinct(self, columns: Sequence[int]) -> int:
        return len({tuple(row[index] for index in columns) for row in self._layout.rows})

    def _has_finer_count(self, columns: Sequence[int]) -> bool:
        """Whether a counter tells apart rows that these columns do not, as milliseconds do beside the date of a run."""
        counter = self._counted()
        return counter is not None and self._distinct(counter.columns) > 1.5 * self._distinct(columns)

    def _is_clock(self, index: int, texts: list[int]) -> bool:
        cell = self._cell(index)
        if DOTTED_CLOCK.fullmatch(cell):  # 10.12.14 may be a date too
            named_date = vocabulary.DATE.fullmatch(words_of(self._name(index)))
            return not is_stamp(cell) or (not named_date and (index > min(texts) or names_time(self._name(index))))
        return is_stamp(cell) and not split_stamp(DAY_ZERO.sub("", cell))[0]

    def _is_compact(self, index: int) -> bool:
        """Whether numbers are dates, as 20240131 is."""
        chosen = self._chosen and index in self._columns
        unnamed = not self._name(index) and index < 2 and len(self._cell(index)) in (8, 12, 14) and len(self._kinds) > 1
        if not (chosen or unnamed or vocabulary.TIME_HINT.search(words_of(self._name(index)))):
            return False
        cells = [cell for cell in self._layout.column(index) if cell]
        return self._kinds[index] is Cell.NUMBER and all(map(_COMPACT.fullmatch, cells))

    def _hour_beside(self, date: int) -> int | None:
        """A column of numbers that are the time of day: 18, 1800 or 180000."""
        days = self._layout.column(date)
        for index in self._columns if len(set(days)) < len(days) else ():
            name, cells = self._name(index), self._layout.column(index)
            if index == date or not all(re.fullmatch(r"\d{1,6}", cell) for cell in cells):
                continue
            packed = hour_digits(self._layout, index) > 0
            plain_time = names_time(name) and not unit_in(name) and (len(set(days)) > 1 or len(cells[0]) > 3)
            counted = vocabulary.SLOT.fullmatch(words_of(name)) and max(map(int, cells)) > 24
            chosen = self._chosen and not counted and split_stamp(self._cell(date))[1] is None
            if packed and (plain_time or chosen or vocabulary.TIME_PARTS["hour"].fullmatch(words_of(name))):
                return index
            if packed and not name and index == date + 1 and len(set(cells)) > 12 and self._rises(date, index):
                return index
        return None

    def _with_slots(self, date: int, later_rows: Iterable[list[str]]) -> TimeFormat | None:
        for index in self._columns if 10 * self._distinct([date]) < len(self._layout.rows) else ():
            if index != date and (self._chosen or vocabulary.SLOT.fullmatch(words_of(self._name(index)))):
                zone = self._zone or zone_in(f"{self._name(date)} {self._name(index)}") or find_zone(None)
                if found := in_slots(self._layout, index, lambda: self._format([date], later_rows), zone):
                    return found
        return None

    def _rises(self, date: int, hour: int) -> bool:
        """Whether a column rises through each day."""
        pairs = pairwise(self._layout.rows)
        return all(int(old[hour]) < int(new[hour]) for old, new in pairs if old[date] == new[date])

    def _hour_digits(self, index: int) -> int:
        if self._has_fractions(index):
            return 2
        longest = max(map(len, self._layout.column(index)))
        return 2 if max(self._decimals.numbers(index)) <= 24 and longest != 4 else 4 if longest <= 4 else 6

    def _has_fractions(self, index: int) -> bool:
        return any(value % 1 for value in self._decimals.numbers(index))

    def _fits(self, part: str, index: int) -> bool:
        """Hours may have decimals, unless those could be minutes: 18.30."""
        if part in ("second", "day of year") or not self._has_fractions(index):
            return True
        return part == "hour" and not all(map(_HOUR_DOT_MINUTE.fullmatch, self._layout.column(index)))

    def _parts(self, parts: dict[str, int], *wanted: tuple[str, ...]) -> dict[str, int]:
        """Add the columns that are named as parts of a time: each counts only after the one before it."""
        for choices in wanted:
            found = [
                (part, index)
                for part in choices
                for index in self._columns
                if index not in parts.values()
                if self._kinds[index] is Cell.NUMBER or month_number(self._layout.rows[0][index])
                if vocabulary.TIME_PARTS[part].fullmatch(words_of(self._name(index)))
                if self._fits(part, index)
            ]
            if choices == ("day",) and "day of year" in parts:
                continue
            if choices == ("minute",) and not found and self._hour_digits(parts["hour"]) == 4:
                continue
            if not found:
                break
            parts.update(found[:1])
            if self._has_fractions(found[0][1]):  # They hold the smaller parts.
                break
        return parts

    def _in_parts(self, later_rows: Iterable[list[str]], clock: int | None = None) -> TimeFormat | None:
        """Columns for the year, the month and so on, or for the hour and the minute alone."""
        of_day = (("hour",), ("minute",), ("second",))
        parts = self._parts({}, ("year",), ("month", "day of year"), ("day",), *of_day)
        loose = clock is None and not self._given
        if loose and not self._chosen and (found := positional.find(self._layout, self._columns, parts)):
            return found
        yearless = {} if parts else self._parts({}, ("month", "day of year"), ("day",), *of_day)
        if len(yearless) > 1 and positional.steps_of(in_parts(yearless, 2), self._layout.rows):
            parts = yearless
        if not parts and clock is None and len(clock_parts := self._parts({}, *of_day)) > 1:
            parts = clock_parts
        if loose and self._chosen and len(self._columns) > max(len(parts), 1):
            return positional.read_chosen(self._layout, self._columns)
        if not parts or self._given or self._has_finer_count(list(parts.values())):
            return None
        if len(parts) == 1 and len(set(self._layout.column(parts["year"]))) < len(self._layout.rows) / 20:
            return None
        digits = self._hour_digits(parts["hour"]) if "hour" in parts else 2
        if clock is not None and "hour" not in parts:
            return from_parts(parts | {"time of day": clock}, digits, later_rows) if len(parts) > 1 else None
        return from_parts(parts, digits, later_rows)

    def _counted(self) -> TimeFormat | None:
        chosen = self._chosen and len(self._columns) == 1
        formats = [found for index in self._columns if (found := self._count_format(index, chosen))]
        return max(formats, key=lambda found: found.dated, default=None)

    def _count_format(self, index: int, chosen: bool = False) -> TimeFormat | None:
        if self._kinds[index] is not Cell.NUMBER or self._given in ORDERS or "%" in (self._given or ""):
            return None
        return count_format(self._layout, index, self._decimals, self._given, chosen)
