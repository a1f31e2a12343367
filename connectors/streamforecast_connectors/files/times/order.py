"""Rows that a clock's mishaps put out of order: the hour that autumn repeats, and a clock that was never set."""

import math
from collections.abc import Iterable, Iterator

from ...text.times import DAY
from ..skips import SkipLog
from .axis import TimeAxis

TimedRow = tuple[int, float, list[str]]

_YEAR = 365 * DAY
_POWER_ON = (0, 315_532_800, 946_684_800)  # 1970, 1980 and 2000, where clocks start
_LONGEST_UNSET = 30 * DAY
_MOST_HELD = 100_000  # rows
_USUAL_STEP = 1800  # less than daylight saving moves a clock
_GOES_BACK = (
    "time goes back: `--order time` sorts the rows, --timezone accounts for daylight saving, "
    "and sections for different sensors need a file each"
)


def in_order(rows: Iterable[TimedRow], axis: TimeAxis, skips: SkipLog, *, will_sort: bool) -> Iterator[TimedRow]:
    """Holds rows back until their turn, or until a later row tells their time."""
    origins, last = _unlikely_origins(axis), -math.inf
    doubled: list[TimedRow] = []
    unset: list[TimedRow] = []
    for row in rows:
        line, time, _ = row
        if 0 <= time - last < _USUAL_STEP and not (doubled or unset):
            last = time
            yield row
            continue
        if abs(time - last) > _YEAR and any(_is_near(origin, time) for origin in origins):
            if will_sort or len(unset) >= _MOST_HELD:
                skips.add("a line was skipped because its clock was not set", line, axis.text(time))
            else:
                unset.append(row)
            continue
        if not will_sort:
            if axis.doubled:
                doubled.append(row)
                continue
            if unset:
                yield from _redated(unset, time - axis.step - unset[-1][1], (last, time), axis, skips)
                unset = []
            while doubled and doubled[0][1] <= time:
                yield doubled.pop(0)
            if time < last:
                skips.add(_GOES_BACK, line)
        last = time
        yield row
    yield from doubled
    if unset:
        yield from _redated(unset, last + axis.step - unset[0][1], (last, math.inf), axis, skips)


def _redated(
    rows: list[TimedRow], shift: float, between: tuple[float, float], axis: TimeAxis, skips: SkipLog
) -> Iterator[TimedRow]:
    last, end = between
    for line, time, cells in rows:
        if last < time + shift < end:
            skips.add("a line whose clock was not set was dated by the lines beside it", line, axis.text(time))
            yield line, (last := time + shift), cells
        else:
            skips.add("a line was skipped because its clock was not set", line, axis.text(time))


def _is_near(origin: float, time: float) -> bool:
    return -DAY < time - origin < _LONGEST_UNSET


def _unlikely_origins(axis: TimeAxis) -> list[int]:
    """Those that lie years from the file's other times. A daily series may well reach back to any."""
    others = [wall for wall in axis.sample if not any(_is_near(origin, wall) for origin in _POWER_ON)]
    if not (others and axis.format.dated and axis.step < DAY):
        return []
    return [origin for origin in _POWER_ON if not min(others) - _YEAR < origin < max(others) + _YEAR]
