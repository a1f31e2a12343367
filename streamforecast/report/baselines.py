"""The simple forecasts that the model has to beat. Like the model, they know only the past."""

import math

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.durations import DAY, MONTH, YEAR
from streamforecast.core.kernel import Array, allocating_kernel, kernel
from streamforecast.model.prepare.kinds import ANGLE

BASELINES = ("last", "typical", "seasonal")
LAST, TYPICAL, SEASONAL = range(len(BASELINES))
WINDOW = 1024  # The typical value is the median of this many readings,
REFRESH = 16  # and is found again this many times while they are replaced.
MAX_PROFILE = 20_000_000  # Values in a cycle of all channels. Past that, the seasonal forecast is the last value.


def cycle_of(period: float) -> float:
    """The span after which a channel may repeat itself: a day, a week for daily rows, a year for longer ones."""
    return DAY if period < DAY else 7 * DAY if period < 7 * DAY else YEAR if period <= 6 * MONTH else period


class Baselines:
    def __init__(self) -> None:
        self._period = 0.0
        self._window, self._profile = np.empty((WINDOW, 0)), np.empty((0, 0))
        self._counts = np.empty(0, np.int64)
        self.latest = np.empty((2, 0))  # The last and the typical value.

    def widen(self, channels: int) -> None:
        self._window, self._counts = widened(self._window, channels, np.nan), widened(self._counts, channels, 0)
        self._profile, self.latest = widened(self._profile, channels, np.nan), widened(self.latest, channels, np.nan)

    def learn(self, values: Array, kinds: Array, time: float, period: float | None) -> None:
        if period and not math.isclose(period, self._period, rel_tol=0.1):
            slots = math.ceil(cycle_of(period) / period)
            self._period = period
            self._profile = np.full((slots * (slots * len(values) <= MAX_PROFILE), len(values)), np.nan)
        self._place = time / self._period if self._period else 0.0
        self._cycle = cycle_of(self._period) / self._period if self._period else 1.0
        _learn(values, kinds, self._window, self._counts, self.latest, self._profile, self._place, self._cycle)

    def forecast(self, out: Array) -> None:
        """`out` is (baselines, horizon, channels)."""
        _forecast(self.latest, self._profile, self._place, self._cycle, out)


def widened(array: Array, channels: int, fill: float) -> Array:
    """The array with its last axis grown to `channels`."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, channels - array.shape[-1])], constant_values=fill)


@allocating_kernel
def _learn(
    values: Array, kinds: Array, window: Array, counts: Array, latest: Array, profile: Array, place: float, cycle: float
) -> None:
    for c in range(len(values)):
        if np.isnan(values[c]):
            continue
        latest[LAST, c] = window[counts[c] % WINDOW, c] = values[c]
        counts[c] += 1
        if len(profile):
            profile[_slot(place, cycle), c] = values[c]
        known = min(counts[c], WINDOW)
        if counts[c] % (known // REFRESH + 1) == 0:
            latest[TYPICAL, c] = _median(window[:known, c].copy(), kinds[c] == ANGLE)


@allocating_kernel
def _median(values: Array, wraps: bool) -> float:
    if wraps:  # The circle is cut opposite the mean direction.
        east = north = 0.0
        for value in values:
            east, north = east + math.sin(math.radians(value)), north + math.cos(math.radians(value))
        cut = math.degrees(math.atan2(east, north)) - TURN / 2
        for i in range(len(values)):
            values[i] = cut + (values[i] - cut) % TURN
    return float(np.median(values))


@kernel
def _forecast(latest: Array, profile: Array, place: float, cycle: float, out: Array) -> None:
    for h in range(out.shape[1]):
        slot = _slot(place + h + 1, cycle)
        for c in range(out.shape[2]):
            before = profile[slot, c] if len(profile) else np.nan
            out[LAST, h, c], out[TYPICAL, h, c] = latest[LAST, c], latest[TYPICAL, c]
            out[SEASONAL, h, c] = latest[LAST, c] if np.isnan(before) else before


@kernel
def _slot(place: float, cycle: float) -> int:
    """The margin keeps a step that begins a little early, as a month may, in its slot."""
    return int((place + 0.25) % cycle)
