"""Readings as the detectors want them, and the recent skill and coverage of the forecasts."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model import Forecast
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, NEVER, RATE, STATE, TURN, Verdicts
from streamforecast.monitor.detectors.base import records
from streamforecast.monitor.report import COVERAGE, LINES, OBSERVED, READING, SIGNAL, SKILL, VALUE

MEMORY = 500  # Rows over which the scores fade.
LEAST_SCORED = 10
LARGEST_MISS = 100.0  # In usual errors: one absurd reading must not decide the skill for ever.
LARGEST = 1e100  # Larger readings are clipped, so that sums of their squares stay finite.
RESET = 0.5  # A counter that falls to less than this share of its count has not run backwards.
GLITCH, DOUBTFUL, WAS_RESET, RETRACTED_FROM = map(
    Verdicts._fields.index, ("glitch", "doubtful", "reset", "retracted_from")
)


class RecentScores(Stateful):
    def __init__(self, kinds: Array) -> None:
        self._kinds = kinds
        nan = np.nan
        self.stats = records(
            len(kinds), reading=nan, step=-1, value=nan, point=nan, lower=nan, upper=nan, n=0, error=0, naive=0, hits=0
        )
        self.undoubted = records(len(kinds), n=0, error=0, naive=0, hits=0)  # The scores before the readings in doubt.

    def step(self, forecast: Forecast) -> Array:
        """Start the row's table. A channel's signal is what should stay level: for a counter, its increase."""
        f = forecast
        return self._table(f.row, f.verdicts, f.point, f.lower, f.upper, f.step)

    def recall(self, readings: Array, step: int) -> Array:
        """The same for a stored row, which has no forecast."""
        unknown, verdicts = np.full((1, len(readings)), np.nan), np.zeros((len(Verdicts._fields), len(readings)), int)
        verdicts[RETRACTED_FROM] = NEVER
        return self._table(readings, verdicts, unknown, unknown, unknown, step)

    def _table(self, readings: Array, verdicts: Array, point: Array, lower: Array, upper: Array, step: int) -> Array:
        table = np.empty((LINES, len(readings)))
        _step(self.stats, self.undoubted, self._kinds, readings, verdicts, point, lower, upper, step, table)
        return table


@kernel
def _step(
    stats: Array,
    undoubted: Array,
    kinds: Array,
    readings: Array,
    verdicts: Array,
    point: Array,
    lower: Array,
    upper: Array,
    step: int,
    table: Array,
) -> None:
    table[:] = np.nan
    for c in range(len(stats)):
        stat, kind = stats[c], kinds[c]
        if verdicts[RETRACTED_FROM, c] != NEVER:
            _copy_scores(undoubted[c], stat)
            stat.reading = stat.value = np.nan
        if np.isfinite(readings[c]) and not verdicts[GLITCH, c]:
            table[READING, c] = readings[c]
            value = signal = reading = clip(readings[c], LARGEST)
            if kind in (COUNTER, RATE):
                increase = (reading - stat.reading) / (step - stat.step)
                signal = increase if increase >= 0 else np.nan
                backwards = abs(reading) > RESET * abs(stat.reading) and not verdicts[DOUBTFUL, c]
                value = reading if kind == COUNTER else increase if backwards else signal
            elif kind == STATE:
                value = signal = 1.0 * (reading != 0)
            elif kind == ANGLE:
                signal = np.nan
            if stat.step == step - 1 and not np.isnan(value + stat.value + stat.point) and not verdicts[WAS_RESET, c]:
                _score(stat, value, kind == ANGLE)
            table[SIGNAL, c], table[VALUE, c], table[OBSERVED, c] = signal, value, value
            stat.reading, stat.value, stat.step = reading, value, step
        stat.point, stat.lower, stat.upper = point[0, c], lower[0, c], upper[0, c]
        if not verdicts[DOUBTFUL, c]:
            _copy_scores(stat, undoubted[c])
        if undoubted[c].n >= LEAST_SCORED:
            table[SKILL, c] = 1 - undoubted[c].error / undoubted[c].naive if undoubted[c].naive > 0 else 0.0
            table[COVERAGE, c] = undoubted[c].hits


@kernel
def _copy_scores(source: np.record, target: np.record) -> None:
    target.n, target.error, target.naive, target.hits = source.n, source.error, source.naive, source.hits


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
