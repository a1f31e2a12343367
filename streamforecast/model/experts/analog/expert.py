"""What followed the moments that looked most like this one."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.analog.search import ANALOGS, NeighbourSearch
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.outcomes import median_outcome
from streamforecast.model.learners.ridge import Ridge
from streamforecast.model.prepare.history import FARTHEST, History, HistoryView

LOOKBACKS = (1, 2, 4, 8, 16, 24)
OWN_BOXES = (0, 2, 4, 7, 11, 13)
CORRECTORS = len(LOOKBACKS) + len(OWN_BOXES) + 4  # The last are the forecast at three steps, and the gap in level.


class Analog(Expert):
    """A ridge regression then allows for the ways in which the present differs from those moments."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.search = NeighbourSearch(setup.channels, setup.room)
        self.ridge = Ridge(setup.channels, setup.horizon, CORRECTORS, memory=1000, penalty=20.0)
        self._deviations = np.zeros((setup.channels, 2, setup.horizon))

    def calls(self, history: History, out: Array) -> Steps:
        search = self.search
        yield from search.calls(history)
        yield call(_forecast, history.view, search.lags, search.weights, self._deviations, out, self.ridge.inputs)
        yield from self.ridge.calls(history, out)

    def skip(self, history: History, steps: int) -> None:
        self.ridge.skip()

    def deviations(self) -> Array:
        return self._deviations


@kernel
def _forecast(past: HistoryView, lags: Array, weights: Array, deviations: Array, out: Array, inputs: Array) -> None:
    now, horizon, swing, boxes = past.end - 1, out.shape[1], past.swing, past.boxes
    for c in range(len(out)):
        series, row, limit = past.values[c], inputs[c], FARTHEST * swing[c]
        for i in range(CORRECTORS):
            row[i] = 0
        for k in range(ANALOGS):
            then, weight = now - lags[c, k], weights[c, k] / swing[c]
            apart = series[then] - series[now]
            row[-1] += weight * clip(apart, limit)
            for i, back in enumerate(LOOKBACKS):
                row[i] += weight * clip(series[then - back] - series[now - back] - apart, limit)
        median_outcome(past, c, lags[c], weights[c], deviations, out[c])
        nearer = 0.0
        for i, box in enumerate(OWN_BOXES):
            row[len(LOOKBACKS) + i], nearer = boxes[c, box] - nearer, boxes[c, box]
        for i, h in enumerate((0, horizon // 3, horizon - 1)):
            row[-2 - i] = (out[c, h] - series[now]) / swing[c]
