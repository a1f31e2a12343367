"""A time in parts, in columns that have no names."""

from itertools import pairwise

from streamforecast_connectors.files.layout import Layout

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
