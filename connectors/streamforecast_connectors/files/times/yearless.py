"""Dates that do not say their year."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ...text.times import DAY, WALL_EPOCH
from .axis import TimeFormat

# Plainly made up, and from before daylight saving, which would have to be guessed too.
COMMON_YEAR, LEAP_YEAR = 1900, 1904
_MARCH = (datetime(LEAP_YEAR, 3, 1) - WALL_EPOCH).total_seconds()
_DOUBT = "The dates have no year, so one was made up: weekdays and holidays will not be the true ones"


def with_a_year(in_year: Callable[[int], TimeFormat], rows: Iterable[list[str]]) -> TimeFormat:
    """A leap year if the rows have a 29 February."""
    common, leap, first = in_year(COMMON_YEAR), in_year(LEAP_YEAR), None
    for row in rows:
        first = first or _time(leap, row)
        if any("29" in row[index] for index in leap.columns) and not _time(common, row) and _time(leap, row):
            break
    else:
        return replace(common, wraps=365 * DAY, doubt=_DOUBT)

    def parse(cells: list[str]) -> tuple[float, float | None]:
        wall, offset = leap.parse(cells)
        is_year_before = first is not None and _MARCH <= first <= wall
        return wall - 366 * DAY * is_year_before, offset

    return replace(leap, parse=parse, wraps=366 * DAY, doubt=_DOUBT)


def _time(spelling: TimeFormat, row: list[str]) -> float | None:
    with suppress(ValueError):
        return spelling.parse(row)[0]
    return None
