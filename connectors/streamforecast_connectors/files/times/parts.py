"""A time that is spread over columns of numbers: year, month, day, hour and so on."""

from functools import lru_cache
from itertools import pairwise

from ...text.times import DAY, midnight, month_number
from ..layout.table import Layout
from .axis import TimeFormat
from .written import checked, time_of_day

_LEAST_ROWS = 20
_RANGES = {
    "year": (1970, 2099),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 2400),
    "minute": (0, 59),
    "second": (0, 59),
}
_ORDERS = (("year", "month", "day", "hour", "minute", "second"), ("year", "day of year", "hour", "minute", "second"))


def unnamed_parts(layout: Layout, columns: list[int]) -> dict[str, int]:
    """The shortest run of columns, from a year on, that are in range and put every row after the one before."""
    free = [
        index for index in columns[:10] if not layout.names[index] and all(map(str.isdecimal, layout.column(index)))
    ]
    numbers = {index: [int(cell[:9]) for cell in layout.column(index)] for index in free}
    for start in free if len(layout.rows) >= _LEAST_ROWS else ():
        for order in _ORDERS:
            parts: dict[str, int] = {}
            for index, part in enumerate(order, start):
                low, high = _RANGES[part]
                if index not in numbers or not low <= min(numbers[index]) <= max(numbers[index]) <= high:
                    break
                parts[part] = index
                times = zip(*(numbers[index] for index in parts.values()), strict=True)
                if len(parts) > 1 and all(before < after for before, after in pairwise(times)):
                    return parts
    return {}


def in_parts(parts: dict[str, int], hour_digits: int, stamp: TimeFormat | None = None) -> TimeFormat:
    """`parts` has each part's column. They add to `stamp`, if given. The hour may be packed: 18, 1800 or 180000."""

    def parse(cells: list[str]) -> tuple[float, float | None]:
        value = {part: _number(cells[index]) for part, index in parts.items()}
        start, offset = stamp.parse(cells) if stamp else (_start_of_day(value), None) if dated else (0, 0)
        clock = _packed_clock(value.get("hour", 0), hour_digits) + value.get("minute", 0) * 60 + value.get("second", 0)
        return checked(start + value.get("time of day", clock) + value.get("millisecond", 0) / 1000), offset

    dated = stamp.dated if stamp else "year" in parts
    description = f"{stamp.description}, with " if stamp else "a time in parts: "
    columns = (*(stamp.columns if stamp else ()), *parts.values())
    return TimeFormat(columns, description + ", ".join(parts), parse, dated, wraps=not dated)


@lru_cache(maxsize=4096)
def _number(cell: str) -> float:
    return time_of_day(cell)[0] if ":" in cell else month_number(cell) or float(cell.replace(",", "."))


def _start_of_day(value: dict[str, float]) -> float:
    day = midnight(f"{value['year']:02.0f}-{value.get('month', 1):.0f}-{value.get('day', 1):.0f}", "ymd")
    if day is None:
        raise ValueError(value)
    return day + (value.get("day of year", 1) - 1) * DAY


def _packed_clock(value: float, digits: int) -> float:
    if digits == 2:
        return value * 3600
    hours, rest = divmod(value * 10 ** (6 - digits), 10_000)
    return hours * 3600 + rest // 100 * 60 + rest % 100
