"""Rows that a clock's mishaps put out of order: the hour that autumn repeats, and a clock that was unset or off."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

from ...text.times import DAY
from ..skips import SkipLog
from .axis import TimeAxis

TimedRow = tuple[int, float, list[str]]

_YEAR = 365 * DAY
_POWER_ON = (0, 315_532_800, 946_684_800)  # 1970, 1980 and 2000, where clocks start
_LONGEST_UNSET = 30 * DAY
_MOST_HELD = 100_000  # rows
_LONGEST_OFF, _MOST_CELLS = 4096, 100_000  # rows for which a clock may be off, and their cells
_LEAST_OFF = 300  # seconds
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
        last = time
        yield row
    yield from doubled
    if unset:
        yield from _redated(unset, last + axis.step - unset[0][1], (last, math.inf), axis, skips)


def on_time(rows: Iterable[TimedRow], axis: TimeAxis, skips: SkipLog, most_held: int) -> Iterator[TimedRow]:
    """If time jumps, and its next jump is as far the other way, the clock was off for the rows between."""
    step, least = axis.step, max(1.5 * axis.step, _LEAST_OFF)
    recent: deque[TimedRow] = deque(maxlen=2 * most_held)
    held: list[TimedRow] = []
    off, last = 0.0, math.nan
    for row in rows:
        recent.append(row)
        back, jump, last = row[1] < last, row[1] - last - step, row[1]
        if held and abs(jump + off) < step / 2 and not _is_resent(row if back else held[0], recent):
            skips.add(
                "lines whose clock was off were dated by the lines around them", held[0][0], axis.text(held[0][1])
            )
            yield from ((line, time - off, cells) for line, time, cells in held)
            held = []
        elif back or jump > least or len(held) >= most_held > 0:
            yield from _as_written(held, off, skips)
            held, off = [], jump
            if most_held and abs(jump) > least:
                held = [row]
                continue
            if back:
                skips.add(_GOES_BACK, row[0])
        if held:
            held.append(row)
        else:
            yield row
    yield from _as_written(held, off, skips)


def most_held(width: int) -> int:
    return min(_LONGEST_OFF, _MOST_CELLS // width)


def _is_resent(row: TimedRow, recent: Iterable[TimedRow]) -> bool:
    return sum(other[1:] == row[1:] for other in recent) > 1


def _as_written(rows: list[TimedRow], jump: float, skips: SkipLog) -> list[TimedRow]:
    if rows and jump < 0:
        skips.add(_GOES_BACK, rows[0][0])
    return rows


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
