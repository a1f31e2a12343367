"""How often a stream reports, and how evenly."""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate
from statistics import fmean, median_low
from typing import NamedTuple

from streamforecast.core.durations import DAY, HOUR, MONTH, parse_duration
from streamforecast.core.limits import MAX_HORIZON
from streamforecast.core.state import State, Stateful
from streamforecast.streams.settings import StreamSettings

FIRST_FEW = 12  # Intervals from which the clock and the period are chosen.
REVIEW = 64  # Intervals between later looks at the period.
BURST = 0.5  # Arrivals less than this many seconds apart say more about the network than about the device.
NEW_PACE = 1.9  # A settled period gives way only to a pace that differs by this factor,
LASTING = 4 * REVIEW  # for this many intervals in a row. Each change doubles the number.
SEVERAL = 1.25  # A step this many times as long as the intervals sums up readings.
ROOMY_HORIZON = 300  # Steps in a horizon at most, where the period is chosen to fit it.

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
    # No beat. Outages must not lengthen the steps, nor may bursts make nearly every step an empty one.
    typical = max(median, fmean(ordered[: count - math.ceil(count / 40)]), _mean_without_longest(ordered) / 4)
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


def typical_phase(times: Sequence[float], period: float, jitter: float) -> float:
    """A time at which a steady device's reading is due: a whole period if it is that near, else the most typical."""
    typical = sorted(times, key=lambda time: math.remainder(time - times[0], period))[len(times) // 2]
    whole = typical - math.remainder(typical, period)
    return whole if abs(typical - whole) <= 2 * jitter else typical


class Pace(Stateful):
    """The intervals of a stream's quickest channel, and the period that follows from them unless one is set."""

    def __init__(self, settings: StreamSettings) -> None:
        self._settings = settings
        self.leader: str | None = None  # The quickest channel.
        self.reports: dict[str, float] = {}  # Of each channel, lately.
        self.heard: float | None = None  # When the leader last reported.
        self.intervals: list[float] = []
        self.count = 0
        self.burst = 0.0  # Seconds for which readings have come far quicker than the beat.
        self.beat: float | None = None  # The device's present pace.
        self.average: float | None = None  # The same, for readings that are each a step however they are bunched.
        self.median = 0.0  # Of the intervals, at the last look.
        self.steady = True
        self.jitter = 0.0
        self.phase: float | None = None
        self.found: float | None = None  # The pace that the steps keep to.
        self.differing, self.patience = 0, LASTING  # Intervals at another pace: so far, and before it counts.
        self._choose()

    def restore(self, state: State) -> None:
        super().restore(state)
        self._choose()

    @property
    def known(self) -> bool:
        return self.count >= FIRST_FEW

    def hear(self, channels: Collection[str], time: float, timely: bool = True) -> None:
        """Note a reading. If it is not `timely`, the time since the last one says nothing about the pace."""
        reports = self.reports
        if self.leader not in channels or len(channels) < len(reports):  # Whole readings change no ranks.
            for name in channels:
                reports[name] = reports.get(name, 0) + 1
        if self.leader not in channels:
            rival = max(channels, key=reports.__getitem__)
            if self.leader in reports and reports[rival] <= 1.25 * reports[self.leader] + 1:
                return
            self.leader, self.heard = rival, None
            if not self.known:
                self.intervals, self.count = [], 0
        heard, self.heard = self.heard, time
        if not (timely and heard is not None and (interval := time - heard) > 0):
            return
        if self.beat and 8 * interval < self.beat and self.steady and self.known:
            self.burst += interval  # A steady device's burst says nothing of its pace, until it lasts for some beats.
            if self.burst < 4 * self.beat:
                return
        else:
            self.burst = 0.0
        self._observe(interval)

    def adopt(self, beat: Beat, times: Sequence[float]) -> None:
        """Keep to this beat. `times` are those of some of its readings."""
        self._follow(beat)
        self.found, self.differing = beat.period, 0
        self._choose()
        self.phase = typical_phase(times, self.period or beat.period, beat.jitter)

    def forget(self) -> None:
        self.restore(Pace(self._settings).state())

    def _observe(self, interval: float) -> None:
        self.intervals.append(interval)
        self.count += 1
        if self.count <= FIRST_FEW:
            self.median = median_low(self.intervals)
            self.adopt(find_beat(self.intervals), self._times())
        elif len(self.intervals) >= REVIEW:
            self._review()
            self.intervals, self.reports = [], {name: count / 2 for name, count in self.reports.items()}

    def _times(self) -> list[float]:
        return list(accumulate(reversed(self.intervals), operator.sub, initial=self.heard or 0.0))

    def _review(self) -> None:
        """Change the period only on clear and lasting evidence, since all that is learned is in steps of it."""
        assert self.found
        ordered = sorted(self.intervals)
        self.median, on_beat = ordered[len(ordered) // 2], len(_around(ordered, self.found, 0.05))
        if self.count > REVIEW and self.steady and self.beat == self.found and on_beat > 0.9 * len(ordered):
            self.differing = 0
            return
        beat = find_beat(ordered)
        change = max(beat.period / self.found, self.found / beat.period)
        self.differing = self.differing + REVIEW if change > (NEW_PACE if beat.steady else 10) else 0
        if self.count == REVIEW and change > (1 if beat.steady else 3):
            self.adopt(beat, self._times())  # The first estimate came from few intervals.
        elif self.differing >= self.patience:
            self.patience *= 2
            self.adopt(beat, self._times())
        elif beat.steady or 3 * len(_around(ordered, self.beat or 0.0, 0.25)) < REVIEW:
            self._follow(beat)
            self._choose()

    def _follow(self, beat: Beat) -> None:
        self.beat, self.steady, self.jitter = beat
        mean = _mean_without_longest(sorted(self.intervals or [beat.period]))
        self.average = beat.period if beat.steady and mean < 2 * beat.period else _rounded(mean, mean / 10)

    def _choose(self) -> None:
        """Work out `period`, whether the horizon has `lengthened` it, and whether a step `summarises` readings."""
        settings, period = self._settings, self._settings.period or self.found
        self.lengthened = not settings.period and (settings.horizon_steps(period) or 0) > MAX_HORIZON
        if self.lengthened:
            shortest = parse_duration(settings.horizon or 0) / ROOMY_HORIZON
            period = next((float(f"{p:.6g}") for p in _ROUND if p >= shortest), math.ceil(shortest / MONTH) * MONTH)
        self.period: float | None = period
        several = bool(period and self.beat and period > self.beat * (SEVERAL if self.known else 2))
        self.summarises = several or (self.known and not self.steady)
