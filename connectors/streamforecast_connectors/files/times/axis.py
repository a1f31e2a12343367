"""How a table tells the time, once that is known."""

import calendar
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import groupby, pairwise
from statistics import median

from ...text.times import WALL_EPOCH
from ..options import FileError
from .zones import WallClock, find_zone, is_repeated, zone_in

_EPOCH = WALL_EPOCH.replace(tzinfo=UTC)  # on Windows, fromtimestamp fails before it

Parse = Callable[[list[str]], tuple[float, float | None]]
"""From a row to seconds on the clock, and that clock's offset from UTC if the row says. Raises ValueError."""


@dataclass(frozen=True)
class TimeFormat:
    columns: tuple[int, ...]
    description: str
    parse: Parse
    dated: bool = True
    wraps: float = 0
    """The seconds after which it starts again, if it is a time of day alone or a date with no year."""
    doubt: str | None = None
    zone: tzinfo | None = None
    """The zone from which `parse` takes its offsets, if the rows do not state them."""


class TimeAxis:
    """A time format, with what the first rows show: their zone, their direction, and whether they step by months."""

    def __init__(self, spelling: TimeFormat, rows: list[list[str]], title: str, zone: str | None) -> None:
        self.format, self._rows = spelling, list[list[str]]()
        parsed = []
        for row in rows:
            with suppress(ValueError):
                parsed.append(spelling.parse(row))
                self._rows.append(row)
        if 2 * len(parsed) < len(rows):
            example = " ".join(rows[len(rows) // 2][index] for index in spelling.columns)
            raise FileError(
                f"{example!r} in column {title} is not {spelling.description}: give --time-format, or `--time none`"
            )
        walls = [wall for wall, _ in parsed]
        if spelling.wraps:
            walls = list(map(_unwrapper(spelling.wraps), walls))
        steps = [after - before for before, after in pairwise(walls)]
        forward, back = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        self.newest_first = back > forward
        self.out_of_order = back > 0.25 * (forward + back) and (back > 3 or self.newest_first)
        self.sample = walls
        self.step = median([abs(step) for step in steps if step] or [1])
        offset = parsed[0][1]
        stated = None if offset is None else timezone(timedelta(seconds=offset))
        self.zone: tzinfo = find_zone(zone) if zone else spelling.zone or stated or zone_in(title) or find_zone(None)
        self.months = _months_apart(sorted(set(walls))) if spelling.dated else None
        self._clock = WallClock(self.zone)

    @property
    def doubled(self) -> bool:
        """Whether the last row was of the repeated hour's second pass, and stood beside that of the first."""
        return self._clock.doubled

    @property
    def zone_in_force(self) -> tzinfo:
        """Differs from `zone` once the file has ignored that zone's daylight saving."""
        return self._clock.zone

    def reader(self, sensor_columns: Sequence[int] = ()) -> Callable[[list[str]], float]:
        """A function from each row in turn, from the first, to its time in seconds."""

        def sensor(cells: list[str]) -> tuple[str, ...]:
            return tuple(cells[index] for index in sensor_columns)

        repeats = 0
        for wall, run in groupby(zip(self.sample, map(sensor, self._rows), strict=True), lambda pair: pair[0]):
            if (count := len(pairs := list(run)) - len(set(pairs))) and not is_repeated(self.zone, wall):
                repeats += count
        self._clock = WallClock(self.zone, newest_first=self.newest_first, sensor=None if repeats > 1 else sensor)
        parse, place = self.format.parse, self._clock.place
        unwrap = _unwrapper(self.format.wraps) if self.format.wraps else None

        def read(cells: list[str]) -> float:
            wall, offset = parse(cells)
            if unwrap:
                wall = unwrap(wall)
            return place(wall, cells) if offset is None else wall - offset

        return read

    def text(self, seconds: float) -> str:
        if not self.format.dated:
            return repr(round(seconds, 9))
        return (_EPOCH + timedelta(seconds=seconds)).astimezone(self._clock.zone).isoformat()


def _unwrapper(period: float) -> Callable[[float], float]:
    last: float | None = None

    def unwrap(seconds: float) -> float:
        nonlocal last
        last = seconds if last is None else seconds + round((last - seconds) / period) * period
        return last

    return unwrap


def _months_apart(walls: list[float]) -> int | None:
    """The step in months, if all dates are the same day of their months, or all the last."""
    dates = [WALL_EPOCH + timedelta(seconds=wall) for wall in walls]
    steps = [(after.year - before.year) * 12 + after.month - before.month for before, after in pairwise(dates)]
    last_days = all(date.day == calendar.monthrange(date.year, date.month)[1] for date in dates)
    return min(steps) or None if steps and (last_days or len({date.day for date in dates}) == 1) else None
