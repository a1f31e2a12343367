"""Which columns hold the time, and how they spell it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count, pairwise, takewhile

from ...text.times import ORDERS, is_stamp, is_suffix, month_number, split_stamp
from .. import vocabulary
from ..layout.cells import DOTTED_CLOCK, Cell
from ..layout.decimals import Decimals
from ..layout.table import Layout
from ..options import FileError, FileOptions
from ..vocabulary import SECONDS_IN, names_entity, names_time, words_of
from .axis import TimeFormat
from .counts import count_format, unit_in
from .joined import DAY_ZERO
from .parts import (
    Parts,
    by_pattern,
    by_position,
    hour_digits,
    in_parts,
    is_decimal_time,
    is_regular,
    steps_of,
    whole_numbers,
)
from .written import written
from .zones import zone_in

_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])(\d\d){0,2})?)?")
_HOUR_DOT_MINUTE = re.compile(r"[0-2]?\d\.[0-5]\d")
_FIRST_COLUMNS, _LEAST_ROWS = 10, 6  # for a date that is known by its numbers alone
_NAMED_FORMATS = ("epoch", "excel", *ORDERS, *SECONDS_IN)


class TimeFinder:
    """Looks through a layout's columns for the time. `later_rows` is read only while dates stay ambiguous."""

    def __init__(self, layout: Layout, kinds: list[Cell], decimals: Decimals, options: FileOptions) -> None:
        self._layout, self._kinds, self._decimals = layout, kinds, decimals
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
        for start in self._columns[:_FIRST_COLUMNS] if not self._chosen else ():
            run = [index for index in self._columns if start <= index < start + 7]
            years, name = whole_numbers(self._layout, start), words_of(self._name(start))
            if not years or max(years) - min(years) > len(years) / 20 + 1:
                continue
            if vocabulary.TIME_PARTS["year"].fullmatch(name) or (not name and _are_years(years)):
                return [start]
            if (not name or _are_years(years)) and len(years) > 3:
                for found in by_position(self._layout, run, use_all=False):
                    if len(found.columns) > 2 and is_regular(found, self._layout.rows):
                        return list(found.columns)
        return []

    def _name(self, index: int) -> str:
        return self._layout.names[index]

    def _cell(self, index: int) -> str:
        """A typical cell."""
        cells = self._layout.column(index)
        return next(filter(re.compile(r"\d").search, cells[len(cells) // 2 :] + cells), "")

    def _written(self, later_rows: Iterable[list[str]]) -> TimeFormat | None:
        if self._given and "%" in self._given:
            numeric = self._chosen and all(self._kinds[index] is Cell.NUMBER for index in self._columns)
            if numeric and (found := by_pattern(self._given, self._columns)):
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
            return self._in_parts(clocks[0]) or self._format(clocks[:1], later_rows)
        columns = [date]
        if not split_stamp(self._cell(date))[1] or self._distinct(columns) == 1:
            columns += self._clock_beside(date, clocks)
            if len(columns) == 1 and (hour := self._hour_beside(date)) is not None:
                parts = self._parts({"hour": hour}, ("minute",), ("second",))
                rest = [index for index in self._columns if self._chosen and index not in (date, *parts.values())]
                parts |= dict(zip((part for part in ("minute", "second") if part not in parts), rest, strict=False))
                return in_parts(parts, self._hour_digits(hour), self._format(columns, later_rows))
        if self._holds_milliseconds(after := max(columns) + 1):
            return in_parts({"millisecond": after}, 2, self._format(columns, later_rows))
        return None if self._has_finer_count(columns) else self._format(columns, later_rows)

    def _merit(self, index: int) -> tuple[int, bool, bool]:
        name = self._name(index)
        return self._distinct([index]), zone_in(name) is not None, names_time(name)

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
            chosen = self._chosen and split_stamp(self._cell(date))[1] is None
            if packed and (plain_time or chosen or vocabulary.TIME_PARTS["hour"].fullmatch(words_of(name))):
                return index
            if packed and not name and index == date + 1 and len(set(cells)) > 12 and self._rises(date, index):
                return index
        return None

    def _rises(self, date: int, hour: int) -> bool:
        """Whether a column rises through each day."""
        pairs = pairwise(self._layout.rows)
        return all(int(old[hour]) < int(new[hour]) for old, new in pairs if old[date] == new[date])

    def _hour_digits(self, index: int) -> int:
        longest = max(map(len, self._layout.column(index)))
        return 2 if max(self._decimals.numbers(index)) <= 24 and longest != 4 else 4 if longest <= 4 else 6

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
                if part == "second" or all(value % 1 == 0 for value in self._decimals.numbers(index))
            ]
            if choices == ("day",) and "day of year" in parts:
                continue
            if choices == ("minute",) and not found and self._hour_digits(parts["hour"]) == 4:
                continue
            if not found:
                break
            parts.update(found[:1])
        return parts

    def _in_parts(self, clock: int | None = None) -> TimeFormat | None:
        """Columns for the year, the month and so on, or for the hour and the minute alone."""
        of_day = (("hour",), ("minute",), ("second",))
        parts = self._parts({}, ("year",), ("month", "day of year"), ("day",), *of_day)
        if not parts and clock is None and len(clock_parts := self._parts({}, *of_day)) > 1:
            parts = clock_parts
        if clock is None and not self._given and (found := self._by_position(parts)):
            return found
        if not parts or self._given or self._has_finer_count(list(parts.values())):
            return None
        if len(parts) == 1 and len(set(self._layout.column(parts["year"]))) < len(self._layout.rows) / 20:
            return None
        digits = self._hour_digits(parts["hour"]) if "hour" in parts else 2
        if clock is not None and "hour" not in parts:
            return in_parts(parts | {"time of day": clock}, digits) if len(parts) > 1 else None
        return in_parts(parts, digits)

    def _by_position(self, named: Parts) -> TimeFormat | None:
        """For parts that have no names, or none that are known. `named` are those that have."""
        layout, rows = self._layout, self._layout.rows
        if self._chosen:
            if len(self._columns) in (1, len(named)):
                return None
            fits = list(by_position(layout, self._columns, use_all=True))
            return self._one_of(fits) if fits else None
        if len(rows) < _LEAST_ROWS or (named and self._distinct(list(named.values())) > 0.9 * len(rows)):
            return None
        for start in [min(named.values())] if named else self._columns[:_FIRST_COLUMNS]:
            run = [
                *takewhile(lambda index: index in self._columns and bool(named or not self._name(index)), count(start))
            ]
            fits = [
                found
                for found in by_position(layout, run[:7], use_all=False)
                if any(_are_years(whole_numbers(layout, index)) for index in found.columns[:3])
                if not named or (set(named.values()) < set(found.columns) and is_regular(found, rows))
                if not any(names_entity(self._name(index)) for index in found.columns)
            ]
            if fits:
                return self._one_of(fits)
        return None

    def _one_of(self, fits: list[TimeFormat]) -> TimeFormat:
        """The steadiest. If another is as steady, the user is told or, for the day against the month, asked."""
        rows = self._layout.rows

        def leap(found: TimeFormat) -> float:
            steps = [abs(step) for step in steps_of(found, rows) if step] or [1]
            return max(steps) / min(steps)

        best, *others = [found for found in fits if leap(found) <= 3 * min(map(leap, fits))]
        if all(other.parse(row) == best.parse(row) for other in others for row in (rows[0], rows[-1])):
            return best
        cure = flags_for(best.columns)
        if not best.description.partition(": ")[2].startswith("year"):
            raise FileError(f"the columns of the date can be read day-first or month-first: {cure}")
        return replace(best, doubt=f"The first columns were read as {best.description}. If they are not, {cure}")

    def _counted(self) -> TimeFormat | None:
        chosen = self._chosen and len(self._columns) == 1
        formats = [found for index in self._columns if (found := self._count_format(index, chosen))]
        return max(formats, key=lambda found: found.dated, default=None)

    def _count_format(self, index: int, chosen: bool = False) -> TimeFormat | None:
        if self._kinds[index] is not Cell.NUMBER or self._given in ORDERS or "%" in (self._given or ""):
            return None
        return count_format(self._layout, index, self._decimals, self._given, chosen)


def flags_for(columns: Sequence[int]) -> str:
    times = " ".join(f"--time {index + 1}" for index in columns) + " --time ..." * (len(columns) == 1)
    return f"name each with `{times}`, and say what they hold, as in `--time-format '%Y %m %d %H %M'`"


def _are_years(values: list[int]) -> bool:
    return (
        bool(values)
        and min(values) >= 1900
        and max(values) < 2100
        and max(values) - min(values) <= len(values) / 12 + 1
    )
