"""Readings as the detectors want them, and the recent skill and coverage of the forecasts."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, RATE, STATE, TURN
from streamforecast.monitor.detectors.base import records
from streamforecast.monitor.report import COVERAGE, LINES, OBSERVED, READING, SIGNAL, SKILL, VALUE

MEMORY = 500  # Rows over which the scores fade.
LEAST_SCORED = 10
LARGEST_MISS = 100.0  # In usual errors: one absurd reading must not decide the skill for ever.
LARGEST = 1e100  # Larger readings are clipped, so that sums of their squares stay finite.


class RecentScores(Stateful):
    def __init__(self, kinds: Array) -> None:
        self._kinds = kinds
        nan = np.nan
        self.stats = records(
            len(kinds), reading=nan, step=-1, value=nan, point=nan, lower=nan, upper=nan, n=0, error=0, naive=0, hits=0
        )

    def step(self, readings: Array, point: Array, lower: Array, upper: Array, step: int) -> Array:
        """Start the row's table. A channel's signal is what should stay level: for a counter, its increase."""
        table = np.empty((LINES, len(readings)))
        _step(self.stats, self._kinds, readings, point, lower, upper, step, table)
        return table


@kernel
def _step(
    stats: Array, kinds: Array, readings: Array, point: Array, lower: Array, upper: Array, step: int, table: Array
) -> None:
    table[:] = np.nan
    for c in range(len(stats)):
        stat, kind = stats[c], kinds[c]
        if np.isfinite(readings[c]):
            table[READING, c] = readings[c]
            value = signal = reading = clip(readings[c], LARGEST)
            if kind in (COUNTER, RATE):
                signal = (reading - stat.reading) / (step - stat.step) if reading >= stat.reading else np.nan
                value = signal if kind == RATE else reading
            elif kind == STATE:
                value = signal = 1.0 * (reading != 0)
            elif kind == ANGLE:
                signal = np.nan
            if stat.step == step - 1 and not np.isnan(value + stat.value + stat.point):
                _score(stat, value, kind == ANGLE)
            table[SIGNAL, c], table[VALUE, c], table[OBSERVED, c] = signal, value, value
            stat.reading, stat.value, stat.step = reading, value, step
        stat.point, stat.lower, stat.upper = point[0, c], lower[0, c], upper[0, c]
        if stat.n >= LEAST_SCORED:
            table[SKILL, c] = 1 - stat.error / stat.naive if stat.naive > 0 else 0.0
            table[COVERAGE, c] = stat.hits


@kernel
def _score(stat: np.record, value: float, wraps: bool) -> None:
    error, naive = value - stat.point, value - stat.value
    if wraps:
        error, naive = (error + TURN / 2) % TURN - TURN / 2, (naive + TURN / 2) % TURN - TURN / 2
    hit = stat.lower - stat.point <= error <= stat.upper - stat.point
    largest = LARGEST_MISS * stat.naive if stat.naive > 0 and stat.n >= LEAST_SCORED else np.inf
    shrink = min(largest / max(abs(error), abs(naive), 1e-300), 1.0)
    stat.n = min(stat.n + 1, MEMORY)
    stat.error += (shrink * abs(error) - stat.error) / stat.n
    stat.naive += (shrink * abs(naive) - stat.naive) / stat.n
    stat.hits += (hit - stat.hits) / stat.n
