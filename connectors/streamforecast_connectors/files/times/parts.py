"""A time that is spread over columns of numbers: year, month, day, hour and so on."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta, tzinfo
from functools import lru_cache

from ...text.times import DAY, WALL_EPOCH, midnight, month_number
from ..layout.days import SLOTS_A_DAY
from ..layout.table import Layout
from .axis import TimeFormat
from .written import checked, time_of_day
from .yearless import LEAP_YEAR, with_a_year
from .zones import offset_at

Parts = dict[str, int]
"""The column of each part."""

_PART_OF = {"%Y": "year", "%y": "year", "%m": "month", "%d": "day", "%j": "day of year", "%M": "minute", "%S": "second"}
_HOUR_DIGITS = {"%H": 2, "%H%M": 4, "%H%M%S": 6}
_SLOT = re.compile(r"(\d{1,3})(?: ?- ?\d\d?)?")
_PACKED = re.compile(r"[0-2]?\d([0-5]\d){0,2}")


def in_parts(parts: Parts, hour_digits: int, stamp: TimeFormat | None = None, year: int = LEAP_YEAR) -> TimeFormat:
    """The parts add to `stamp`, if given. The hour may be packed: 18, 1800 or 180000. `year` is for parts with none."""

    def parse(cells: list[str]) -> tuple[float, float | None]:
        value = {part: _number(cells[index]) for part, index in parts.items()}
        start, offset = stamp.parse(cells) if stamp else (_start_of_day(value, year), None) if dated else (0, 0)
        clock = _packed_clock(value.get("hour", 0), hour_digits) + value.get("minute", 0) * 60 + value.get("second", 0)
        return checked(start + value.get("time of day", clock) + value.get("millisecond", 0) / 1000), offset

    dated = stamp.dated if stamp else not parts.keys().isdisjoint(("year", "month", "day of year"))
    description = f"{stamp.description}, with " if stamp else "a time in parts: "
    columns = (*(stamp.columns if stamp else ()), *parts.values())
    return TimeFormat(columns, description + ", ".join(parts), parse, dated, 0 if dated else DAY)


def from_parts(parts: Parts, hour_digits: int, rows: Iterable[list[str]]) -> TimeFormat:
    """As `in_parts`, with a year that suits the rows if the parts are a date with none."""
    if "year" in parts or parts.keys().isdisjoint(("month", "day of year")):
        return in_parts(parts, hour_digits)
    return with_a_year(lambda year: in_parts(parts, hour_digits, year=year), rows)


def by_pattern(pattern: str, columns: list[int], rows: Iterable[list[str]]) -> TimeFormat | None:
    """For a strptime format that has a number for each column. strptime itself would read 130 as 13:00."""
    codes = re.findall(r"(?:%\w)+", pattern)
    parts = dict(zip(("hour" if code in _HOUR_DIGITS else _PART_OF.get(code, "") for code in codes), columns))  # noqa: B905
    if len(codes) == len(parts) == len(columns) > 1 and "" not in parts:
        return from_parts(parts, max(_HOUR_DIGITS.get(code, 2) for code in codes), rows)
    return None


def in_slots(layout: Layout, index: int, read_date: Callable[[], TimeFormat], zone: tzinfo) -> TimeFormat | None:
    """A day's hours or parts of them by number, as markets count them: 1 to 48 with no break for daylight saving."""
    found = [_SLOT.fullmatch(cell) for cell in layout.column(index)]
    numbers = {int(match[1]) for match in found if match}
    slots = next((slots for slots in SLOTS_A_DAY if abs(len(numbers) - slots) <= slots / 24), None)
    if not (all(found) and slots and (first := min(numbers)) <= 1 and max(numbers) - first < len(numbers)):
        return None
    date = read_date()

    def parse(cells: list[str]) -> tuple[float, float | None]:
        day, slot = date.parse(cells)[0], int(cells[index].partition("-")[0])
        return checked(day + (slot - first) * DAY / slots), offset_at(zone, day, 0)

    return TimeFormat((*date.columns, index), f"{date.description}, with {slots} intervals a day", parse, zone=zone)


def whole_numbers(layout: Layout, index: int) -> list[int]:
    """Empty unless each cell is one."""
    with suppress(ValueError):
        if all(float(row[index]).is_integer() for row in layout.rows):
            return [int(float(row[index])) for row in layout.rows]
    return []


def hour_digits(layout: Layout, index: int) -> int:
    """2, 4 or 6 for a column like 18, 1800 or 180000; 0 if it is no time of day."""
    values, cells = whole_numbers(layout, index), layout.column(index)
    if not values or not all(_PACKED.fullmatch(str(value)) or 0 <= value < 60 for value in values):
        return 0
    longest = max(map(len, cells)) if all(map(str.isdecimal, cells)) else len(str(max(values)))
    return 2 if max(values) <= 24 and longest < 4 else 4 if longest <= 4 else 6


def is_decimal_time(layout: Layout, index: int, spelling: TimeFormat) -> bool:
    """Whether a column gives the time again, as an hour or a day of the year with decimals."""

    def repeats(row: list[str]) -> bool:
        moment, value = WALL_EPOCH + timedelta(seconds=(seconds := spelling.parse(row)[0])), float(row[index])
        day = moment.timetuple().tm_yday + seconds % DAY / DAY
        return abs(value - seconds % DAY / 3600) < 0.01 or abs(value - day) < 0.001

    with suppress(ValueError):
        return not whole_numbers(layout, index) and len(layout.rows) > 5 and all(map(repeats, layout.rows))
    return False


@lru_cache(maxsize=4096)
def _number(cell: str) -> float:
    return time_of_day(cell)[0] if ":" in cell else month_number(cell) or float(cell.replace(",", "."))


def _start_of_day(value: dict[str, float], usual_year: int) -> float:
    year = f"{value.get('year', usual_year):02.0f}"
    dated = midnight(f"{year}-{value.get('month', 1):.0f}-{value.get('day', 1):.0f}", "ymd")
    if dated is None:
        raise ValueError(value)
    if "day of year" not in value:
        return dated
    counted = (midnight(f"{year}-1-1", "ymd") or 0) + (value["day of year"] - 1) * DAY
    if "day" in value and counted != dated:
        raise ValueError(value)
    return counted


def _packed_clock(value: float, digits: int) -> float:
    if digits == 2:
        return value * 3600
    hours, rest = divmod(value * 10 ** (6 - digits), 10_000)
    return hours * 3600 + rest // 100 * 60 + rest % 100
