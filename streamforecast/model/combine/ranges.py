"""Far ahead there are few errors to learn from, so forecasts are also held to what the channel's range allows."""

from statistics import NormalDist

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.history import CAPACITY, History

NEAR = 12  # Steps that are left alone. No later one is made narrower than the last of them.
REFRESH = 256
LEAST_SHARE = 0.8  # The ratio of the steps ahead to the channel's age counts as at least this.


class Ranges(Stateful):
    """A random walk's range over n rows is about 1.6 of its deviations at n steps, and little else strays as far."""

    def __init__(self, channels: int, level: float) -> None:
        self._share = NormalDist().inv_cdf(0.5 + level / 2) / 1.6
        self.extremes = np.zeros((channels, 2))

    def calls(self, history: History, forecasts: Array) -> Steps:
        """Take the newest row, and rein in the experts' forecasts, (experts, channels, horizon)."""
        yield call(_widen, history.values, history.view.end, history.age, self.extremes)
        yield call(_rein_in, self.extremes, history.age, history.gap, forecasts)

    def limiting(self, history: History, band: Array) -> Steps:
        yield call(_limit, self.extremes, history.age, history.gap, self._share, band)


@kernel
def _widen(values: Array, end: int, age: Array, extremes: Array) -> None:
    for c in range(len(age)):
        afresh = age[c] < NEAR or age[c] % REFRESH == 0
        if afresh:
            extremes[c, 0] = extremes[c, 1] = values[c, end - 1]
        for value in values[c, end - (min(age[c], CAPACITY) if afresh else 2) : end]:
            extremes[c, 0], extremes[c, 1] = min(extremes[c, 0], value), max(extremes[c, 1], value)


@kernel
def _rein_in(extremes: Array, age: Array, gap: Array, forecasts: Array) -> None:
    """To a range beyond the extremes, or to twice as far as a steady ramp would go."""
    for c in range(len(age)):
        low, high, lived = extremes[c, 0], extremes[c, 1], min(max(age[c] - gap[c], 1), CAPACITY)
        for e in range(len(forecasts)):
            for h in range(NEAR, forecasts.shape[2]):
                beyond, forecast = (high - low) * max(2 * (h + 1) / lived, 1.0), forecasts[e, c, h]
                if forecast < low - beyond or forecast > high + beyond:
                    forecasts[e, c, h] = low - beyond if forecast < low else high + beyond


@kernel
def _limit(extremes: Array, age: Array, gap: Array, share: float, band: Array) -> None:
    for c in range(len(age)):
        lived, reach = min(max(age[c] - gap[c], 1), CAPACITY), share * (extremes[c, 1] - extremes[c, 0])
        below, above = band[0, c, NEAR - 1] - band[1, c, NEAR - 1], band[2, c, NEAR - 1] - band[0, c, NEAR - 1]
        for h in range(NEAR, band.shape[2]):
            most = reach * np.sqrt(max((h + 1 + gap[c]) / lived, LEAST_SHARE))
            band[1, c, h] = max(band[1, c, h], band[0, c, h] - max(most, below))
            band[2, c, h] = min(band[2, c, h], band[0, c, h] + max(most, above))
