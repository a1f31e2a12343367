"""Readings as the detectors want them."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, NEVER, RATE, STATE, Verdicts
from streamforecast.monitor.table import AGE, EXPLAINED, OBSERVED, READING, RESIDUAL, SIGNAL, TOLERANCE, VALUE, records

WILDEST = 1e30  # Larger readings are clipped, so that sums of their powers stay finite.
RESET = 0.5  # A counter that falls to less than this share of its count has not run backwards.
GLITCH, DOUBTFUL, WAS_RESET, ASLEEP, RETRACTED_FROM = map(
    Verdicts._fields.index, ("glitch", "doubtful", "reset", "asleep", "retracted_from")
)


def no_verdicts(channels: int) -> Array:
    """For a stored row, which has no forecast."""
    verdicts = np.zeros((len(Verdicts._fields), channels), np.int64)
    verdicts[RETRACTED_FROM] = NEVER
    return verdicts


class Conditioner(Stateful):
    def __init__(self, kinds: Array) -> None:
        self.kinds = kinds
        self.stats = records(len(kinds), "age", reading=np.nan, step=-1)
        self.rows = 0

    def calls(self, readings: Array, verdicts: Array, step: Cell, young: Cell, table: Array) -> Steps:
        """Start the row's table. In a `young` stream, a channel that has only read 0 has yet to begin its warm-up."""
        yield call(_step, self.stats, self.kinds, readings, verdicts, step, young, table)


@kernel
def _step(stats: Array, kinds: Array, readings: Array, verdicts: Array, step: int, young: bool, table: Array) -> None:
    table[:] = np.nan
    for c in range(len(stats)):
        stat, kind = stats[c], kinds[c]
        if verdicts[RETRACTED_FROM, c] != NEVER:
            stat.reading = np.nan
        if np.isfinite(readings[c]) and not verdicts[GLITCH, c]:
            table[READING, c] = readings[c]
            value, signal = readings[c], clip(readings[c], WILDEST)
            if kind in (COUNTER, RATE):
                rise = (value - stat.reading) / (step - stat.step)
                signal = min(rise, WILDEST) if rise >= 0 else np.nan
                backwards = abs(value) > RESET * abs(stat.reading) and not verdicts[DOUBTFUL, c]
                value = value if kind == COUNTER else rise if backwards else signal
            elif kind == STATE:
                value = signal = 1.0 * (value != 0)
            elif kind == ANGLE:
                signal = np.nan
            table[OBSERVED, c] = table[VALUE, c] = value
            table[SIGNAL, c] = table[RESIDUAL, c] = signal
            stat.age += stat.age > 0 or abs(signal) > 0 or kind == ANGLE or not young
            stat.reading, stat.step = readings[c], step
        table[AGE, c], table[EXPLAINED, c], table[TOLERANCE, c] = stat.age, 0, 0
