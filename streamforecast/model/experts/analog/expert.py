"""What followed the moments that looked most like this one."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.experts.analog.search import NEIGHBOURS, Lookalikes
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.outcomes import follow, new_scratch
from streamforecast.model.learners.ridge import Ridge
from streamforecast.model.prepare.history import FARTHEST, History

LOOKBACKS = (1, 2, 4, 8, 16, 24)
OWN_BOXES = (0, 2, 4, 7, 11, 13)
INPUTS = len(LOOKBACKS) + len(OWN_BOXES) + 4


class Analog(Expert):
    """A ridge regression then allows for the ways in which the present differs from those moments."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.lookalikes = Lookalikes(setup.channels)
        self.ridge = Ridge(setup.channels, setup.horizon, INPUTS, memory=1000, penalty=20.0)
        self._scratch = new_scratch(NEIGHBOURS)
        self._doubt = np.zeros((setup.channels, 2, setup.horizon))

    def step(self, history: History, out: Array) -> None:
        h, found = history, self.lookalikes.step(history)
        _recall(
            h.values,
            h.measured,
            h.end,
            h.swing,
            h.spikes.pulse,
            h.boxes,
            *found,
            self._scratch,
            out,
            self._doubt,
            self.ridge.inputs,
        )
        self.ridge.step(history, out)

    def skip(self, history: History, steps: int) -> None:
        self.ridge.skip()

    def doubt(self) -> Array:
        return self._doubt


@kernel
def _recall(
    values: Array,
    measured: Array,
    end: int,
    swing: Array,
    pulse: Array,
    boxes: Array,
    lags: Array,
    weights: Array,
    scratch: Array,
    out: Array,
    doubt: Array,
    inputs: Array,
) -> None:
    now, horizon = end - 1, out.shape[1]
    for c in range(len(out)):
        series, row, limit = values[c, :end], inputs[c], FARTHEST * swing[c]
        for i in range(INPUTS):
            row[i] = 0
        for k in range(NEIGHBOURS):
            then, weight = now - lags[c, k], weights[c, k] / swing[c]
            apart = series[then] - series[now]
            row[-1] += weight * clip(apart, limit)
            for i, back in enumerate(LOOKBACKS):
                row[i] += weight * clip(series[then - back] - series[now - back] - apart, limit)
        follow(series, measured[c, :end], lags[c], weights[c], max(swing[c], pulse[c] / 20), scratch, out[c], doubt[c])
        nearer = 0.0
        for i, box in enumerate(OWN_BOXES):
            row[len(LOOKBACKS) + i], nearer = boxes[c, box] - nearer, boxes[c, box]
        for i, h in enumerate((0, horizon // 3, horizon - 1)):
            row[-2 - i] = (out[c, h] - series[now]) / swing[c]
