"""The channel will return to its level."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.prepare.history import History


class Level(Expert):
    """The median of the last few readings, which sees through noise."""

    span = 15

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.readings = np.full((setup.channels, self.span), np.inf)  # A ring, and the same values in order.
        self.ordered = self.readings.copy()
        self.count = np.zeros(setup.channels, np.int64)

    def calls(self, history: History, out: Array) -> Steps:
        yield call(
            _slide, history.values, history.measured, history.view.end, self.count, self.readings, self.ordered, out
        )


class LongLevel(Level):
    """The median of many, which is where rain or a burst of load comes back to."""

    span = 255


@kernel
def _slide(values: Array, measured: Array, end: int, count: Array, readings: Array, ordered: Array, out: Array) -> None:
    span = readings.shape[1]
    for c in range(len(out)):
        row = ordered[c]
        if measured[c, end - 1]:
            newest, oldest, hole = values[c, end - 1], readings[c, count[c] % span], 0
            readings[c, count[c] % span] = newest
            count[c] += 1
            for i in range(span):
                hole += row[i] < oldest
            while hole > 0 and row[hole - 1] > newest:
                row[hole], hole = row[hole - 1], hole - 1
            while hole < span - 1 and row[hole + 1] < newest:
                row[hole], hole = row[hole + 1], hole + 1
            row[hole] = newest
        held = min(count[c], span)
        for h in range(out.shape[1]):
            out[c, h] = (row[(held - 1) // 2] + row[held // 2]) / 2 if held else 0.0
