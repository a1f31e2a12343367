"""How often a stream reports, and how evenly."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from streamforecast.core.durations import DAY, HOUR, MONTH
from streamforecast.streams.stored import Stored

FIRST_FEW = 12  # Intervals from which the clock and the period are chosen.
REVIEW = 64  # Intervals between later looks at the period.
BURST = 0.5  # Arrivals less than this many seconds apart say more about the network than about the device.

_ROUND = sorted(
    {digit * 10.0**power for power in range(-6, 0) for digit in (1, 2, 2.5, 4, 5)}
    | {count * unit for unit in (1.0, 60.0) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)}
    | {count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)}
    | {count * DAY for count in (1, 2, 7, 14)}
)


class Beat(NamedTuple):
    period: float
    steady: bool  # Most readings come one period after the one before.
    jitter: float  # Seconds by which a reading typically misses its time.


def find_beat(intervals: Sequence[float]) -> Beat:
    """The period of some positive intervals, through jitter, lost readings and outages."""
    ordered = sorted(intervals)
    count, median = len(ordered), ordered[(len(ordered) - 1) // 2]
    if len(near := _around(ordered, median, 0.5)) >= 0.75 * count:
        return _beat(near, steady=True)
    shortest = _around(ordered, ordered[(count - 1) // 8], 0.15)
    base = sum(shortest) / len(shortest)
    on_lattice = sum(abs(math.remainder(interval, base)) < 0.15 * base < interval for interval in ordered)
    if on_lattice >= 0.9 * count and len(shortest) >= 0.2 * count:
        return _beat(shortest, steady=2 * len(shortest) > count)
    if 2 * len(exact := _around(ordered, median, 0.05)) > count:
        return _beat(exact, steady=True)
    # No beat. Where readings come in bursts the median is tiny, and would make nearly every step an empty one.
    typical = max(median, _mean_without_longest(ordered) / 4)
    return Beat(_nearest_round(typical) if typical < 21 * DAY else _rounded(typical, typical / 4), False, 0.0)


def _around(ordered: list[float], centre: float, share: float) -> list[float]:
    return ordered[bisect_right(ordered, (1 - share) * centre) : bisect_left(ordered, (1 + share) * centre)]


def _mean_without_longest(ordered: list[float]) -> float:
    return sum(ordered[:-1]) / (len(ordered) - 1) if len(ordered) > 1 else ordered[0]


def _beat(intervals: list[float], steady: bool) -> Beat:
    mean = sum(intervals) / len(intervals)
    spread = sum(abs(interval - mean) for interval in intervals) / len(intervals)
    return Beat(_rounded(mean, 2.5 * spread / math.sqrt(len(intervals))), steady, spread / math.sqrt(2))


def _nearest_round(seconds: float) -> float:
    return float(f"{min(_ROUND, key=lambda candidate: abs(math.log(candidate / seconds))):.6g}")


def _rounded(seconds: float, doubt: float) -> float:
    """The period that someone most likely configured, given a measurement and how far it may be off."""
    months = round(seconds / MONTH)
    if months and abs(seconds - months * MONTH) < 2.6 * DAY and (doubt or seconds % (7 * DAY)):
        return months * MONTH
    if abs((nearest := _nearest_round(seconds)) - seconds) <= max(doubt, 0.005 * seconds):
        return nearest
    candidates = (float(f"{seconds:.{digits}g}") for digits in range(2, 18))
    return next(c for c in candidates if abs(c - seconds) <= max(doubt, 1e-7 * seconds))


class Pace(Stored):
    """The intervals between a stream's readings, and the period that follows from them unless one is set."""

    def __init__(self, period: float | None) -> None:
        self._set = period
        self.intervals: list[float] = []
        self.count = 0
        self.beat: float | None = None  # The device's own period.
        self.average: float | None = None  # The same, for readings that are each a step however they are bunched.
        self.steady = True
        self.jitter = 0.0

    @property
    def period(self) -> float | None:
        return self._set or self.beat

    @property
    def known(self) -> bool:
        return self.count >= FIRST_FEW

    @property
    def median(self) -> float:
        """Of the latest intervals."""
        return median_low(self.intervals) if self.intervals else self.beat or 0.0

    @property
    def in_step(self) -> bool:
        """Whether the device sends one reading a period, so that the grid should follow its clock."""
        return self.steady and not (self._set and self.beat and abs(self.beat / self._set - 1) > self._leeway)

    @property
    def _leeway(self) -> float:
        return 0.1 if self.known else 0.25

    def observe(self, interval: float) -> None:
        self.intervals.append(interval)
        self.count += 1
        if self.count <= FIRST_FEW or self.count == REVIEW:
            self.adopt(find_beat(self.intervals))
        elif len(self.intervals) >= REVIEW:
            self._review()
        if len(self.intervals) >= REVIEW:
            self.intervals = []

    def adopt(self, beat: Beat) -> None:
        self.beat, self.steady, self.jitter = beat
        mean = _mean_without_longest(sorted(self.intervals or [beat.period]))
        self.average = beat.period if beat.steady and mean < 2 * beat.period else _rounded(mean, mean / 10)

    def _review(self) -> None:
        """Change the period only on clear evidence, since what the model has learned is in steps of it."""
        assert self.beat
        ratio = self.median / self.beat
        if self.steady and 0.9 < ratio < 1.1:
            return
        found = find_beat(self.intervals)
        change = max(found.period / self.beat, self.beat / found.period)
        if change > (1.1 if self.steady and found.steady else 10):
            self.adopt(found)
        elif found.steady and change < 1.1:
            self.steady = True
        elif not found.steady and 3 * len(_around(sorted(self.intervals), self.beat, 0.25)) < REVIEW:
            self.steady = False
