"""Exponential smoothing."""

import numpy as np

from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.history import History
from streamforecast.model.kernel import Array, clip, kernel

MEMORIES = (1, 3, 10, 40, 200)
JUDGED_OVER = 200
REACH = 10.0  # In spreads from the centre. A level further out than that was left there by a bad value.


class Level(Expert):
    """The channel will return to its level. Several memories compete, and the best of late is used."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.levels = np.zeros((setup.channels, len(MEMORIES)))
        self.losses = np.zeros_like(self.levels)

    def step(self, history: History, out: Array) -> None:
        h = history
        _smooth(h.values, h.end, h.age, h.gap, h.scale, h.centre, h.spread, self.levels, self.losses, out)


@kernel
def _smooth(
    values: Array,
    end: int,
    age: Array,
    gap: Array,
    scale: Array,
    centre: Array,
    spread: Array,
    levels: Array,
    losses: Array,
    out: Array,
) -> None:
    for c in range(len(out)):
        now, best = values[c, end - 1], 0
        for i in range(len(MEMORIES)):
            if age[c] <= 1:
                levels[c, i] = now
            elif gap[c] == 0:
                losses[c, i] += (min(abs(now - levels[c, i]) / scale[c], REACH) - losses[c, i]) / JUDGED_OVER
                level = centre[c] + clip(levels[c, i] - centre[c], REACH * spread[c])
                levels[c, i] = now if i == 0 else level + (now - level) / min(age[c], MEMORIES[i])
            best = i if losses[c, i] < losses[c, best] else best
        for h in range(out.shape[1]):
            out[c, h] = levels[c, best]
