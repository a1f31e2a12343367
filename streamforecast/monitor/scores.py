"""Readings as the detectors want them, and the recent skill and coverage of the forecasts."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, RATE, STATE, TURN
from streamforecast.monitor.cells import Part, cells
from streamforecast.monitor.report import COVERAGE, LINES, OBSERVED, READING, SIGNAL, SKILL, VALUE

MEMORY = 500  # Rows over which the scores fade.
LEAST_SCORED = 10
LARGEST_MISS = 100.0  # In usual errors: one absurd reading must not decide the skill for ever.
LARGEST = 1e100  # Larger readings are clipped, so that sums of their squares stay finite.


class RecentScores(Part):
    def __init__(self, kinds: Array) -> None:
        self._kinds = kinds
        nan = np.nan
        self.cells = cells(
            len(kinds), reading=nan, step=-1, value=nan, point=nan, lower=nan, upper=nan, n=0, error=0, naive=0, hits=0
        )

    def step(self, readings: Array, point: Array, lower: Array, upper: Array, step: int) -> Array:
        """Start the row's table. A channel's signal is what should stay level: for a counter, its increase."""
        table = np.empty((LINES, len(readings)))
        _step(self.cells, self._kinds, readings, point, lower, upper, step, table)
        return table


@kernel
def _step(
    cells: Array, kinds: Array, readings: Array, point: Array, lower: Array, upper: Array, step: int, table: Array
) -> None:
    table[:] = np.nan
    for c in range(len(cells)):
        cell, kind = cells[c], kinds[c]
        if np.isfinite(readings[c]):
            table[READING, c] = readings[c]
            value = signal = reading = clip(readings[c], LARGEST)
            if kind in (COUNTER, RATE):
                signal = (reading - cell.reading) / (step - cell.step) if reading >= cell.reading else np.nan
                value = signal if kind == RATE else reading
            elif kind == STATE:
                value = signal = 1.0 * (reading != 0)
            elif kind == ANGLE:
                signal = np.nan
            if cell.step == step - 1 and not np.isnan(value + cell.value + cell.point):
                _score(cell, value, kind == ANGLE)
            table[SIGNAL, c], table[VALUE, c], table[OBSERVED, c] = signal, value, value
            cell.reading, cell.value, cell.step = reading, value, step
        cell.point, cell.lower, cell.upper = point[0, c], lower[0, c], upper[0, c]
        if cell.n >= LEAST_SCORED:
            table[SKILL, c] = 1 - cell.error / cell.naive if cell.naive > 0 else 0.0
            table[COVERAGE, c] = cell.hits


@kernel
def _score(cell: np.record, value: float, wraps: bool) -> None:
    error, naive = value - cell.point, value - cell.value
    if wraps:
        error, naive = (error + TURN / 2) % TURN - TURN / 2, (naive + TURN / 2) % TURN - TURN / 2
    hit = cell.lower - cell.point <= error <= cell.upper - cell.point
    largest = LARGEST_MISS * cell.naive if cell.naive > 0 and cell.n >= LEAST_SCORED else np.inf
    shrink = min(largest / max(abs(error), abs(naive), 1e-300), 1.0)
    cell.n = min(cell.n + 1, MEMORY)
    cell.error += (shrink * abs(error) - cell.error) / cell.n
    cell.naive += (shrink * abs(naive) - cell.naive) / cell.n
    cell.hits += (hit - cell.hits) / cell.n
