"""A time that is spread over columns of numbers: year, month, day, hour and so on."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise

from ...text.times import DAY, WALL_EPOCH, midnight, month_number
from ..layout.table import Layout
from .axis import TimeFormat
from .written import checked, time_of_day

Parts = dict[str, int]
"""The column of each part."""

_RANGES = {
    "year": (0, 2099),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 240_000),
    "minute": (0, 59),
    "second": (0, 60),
}
_DATES = (
    ("year", "day of year", "month", "day"),  # first, since it checks itself
    ("year", "month", "day"),
    ("year", "day of year"),
    ("day", "month", "year"),
    ("month", "day", "year"),
)
_PART_OF = {"%Y": "year", "%y": "year", "%m": "month", "%d": "day", "%j": "day of year", "%M": "minute", "%S": "second"}
_HOUR_DIGITS = {"%H": 2, "%H%M": 4, "%H%M%S": 6}
_PACKED = re.compile(r"[0-2]?\d([0-5]\d){0,2}")


def in_parts(parts: Parts, hour_digits: int, stamp: TimeFormat | None = None) -> TimeFormat:
    """The parts add to `stamp`, if given. The hour may be packed: 18, 1800 or 180000."""

    def parse(cells: list[str]) -> tuple[float, float | None]:
        value = {part: _number(cells[index]) for part, index in parts.items()}
        start, offset = stamp.parse(cells) if stamp else (_start_of_day(value), None) if dated else (0, 0)
        clock = _packed_clock(value.get("hour", 0), hour_digits) + value.get("minute", 0) * 60 + value.get("second", 0)
        return checked(start + value.get("time of day", clock) + value.get("millisecond", 0) / 1000), offset

    dated = stamp.dated if stamp else "year" in parts
    description = f"{stamp.description}, with " if stamp else "a time in parts: "
    columns = (*(stamp.columns if stamp else ()), *parts.values())
    return TimeFormat(columns, description + ", ".join(parts), parse, dated, wraps=0 if dated else DAY)


def by_pattern(pattern: str, columns: list[int]) -> TimeFormat | None:
    """For a strptime format that has a number for each column. strptime itself would read 130 as 13:00."""
    codes = re.findall(r"(?:%\w)+", pattern)
    parts = dict(zip(("hour" if code in _HOUR_DIGITS else _PART_OF.get(code, "") for code in codes), columns))  # noqa: B905
    if len(codes) == len(parts) == len(columns) > 1 and "year" in parts and "" not in parts:
        return in_parts(parts, max(_HOUR_DIGITS.get(code, 2) for code in codes))
    return None


def by_position(layout: Layout, columns: list[int], *, use_all: bool) -> Iterator[TimeFormat]:
    """The ways to read columns as a time, whatever their names: the fewest that put each row after the one before."""
    numbers = [whole_numbers(layout, index) for index in columns]
    for date in _DATES:
        parts, digits = Parts(), 2
        clock = iter(("hour", "minute", "second"))
        for position, values in enumerate(numbers):
            part = date[position] if position < len(date) else next(clock, None)
            if not (part and values and _RANGES[part][0] <= min(values) and max(values) <= _RANGES[part][1]):
                break
            parts[part] = columns[position]
            if part == "hour":
                if not (digits := hour_digits(layout, columns[position])):
                    break
                clock = iter(("minute", "second")[digits // 2 - 1 :])
            if "year" not in parts or len(parts) < (len(columns) if use_all else len(date)):
                continue
            found = in_parts(parts.copy(), digits)
            steps = steps_of(found, layout.rows)
            if steps and (use_all or sum(step > 0 for step in steps) >= 0.98 * len(steps)):
                yield found
                break


def steps_of(spelling: TimeFormat, rows: list[list[str]]) -> list[float]:
    """From row to row, in the direction that most go. Empty if a row cannot be read."""
    with suppress(ValueError):
        steps = [after - before for before, after in pairwise(spelling.parse(row)[0] for row in rows)]
        return steps if sum(steps) >= 0 else [-step for step in steps]
    return []


def is_regular(spelling: TimeFormat, rows: list[list[str]]) -> bool:
    """Whether nearly all steps are equal, which readings that were taken for the hour would hardly bring about."""
    steps = steps_of(spelling, rows)
    return any(step > 0 and count >= 0.95 * len(steps) > 3 for step, count in Counter(steps).most_common(1))


def whole_numbers(layout: Layout, index: int) -> list[int]:
    """Empty unless each cell is one."""
    with suppress(ValueError):
        values = [float(cell) for cell in layout.column(index)]
        return list(map(int, values)) if all(value.is_integer() for value in values) else []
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


def _start_of_day(value: dict[str, float]) -> float:
    year = f"{value['year']:02.0f}"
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
