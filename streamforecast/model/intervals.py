"""Intervals that calibrate themselves."""

import numpy as np

from streamforecast.model.history import History
from streamforecast.model.kernel import Array, kernel
from streamforecast.model.state import Stateful


class Intervals(Stateful):
    def __init__(self, channels: int, horizon: int, level: float) -> None:
        self._level = level
        self.pending = np.zeros((channels, horizon, 2, horizon))
        self.factor = np.tile(2.0 * np.sqrt(np.arange(1, horizon + 1)), (channels, 1))

    def step(self, history: History, band: Array) -> None:
        _step(
            history.values,
            history.end,
            history.steps,
            history.age,
            history.gap,
            history.scale,
            self._level,
            self.pending,
            self.factor,
            band,
        )


@kernel
def _step(
    values: Array,
    end: int,
    steps: int,
    age: Array,
    gap: Array,
    scale: Array,
    level: float,
    pending: Array,
    factor: Array,
    band: Array,
) -> None:
    channels, horizon = factor.shape
    for c in range(channels):
        for h in range(horizon):
            due = pending[c, steps % horizon]
            if gap[c] == 0 and age[c] > h + 1:
                missed = abs(values[c, end - 1] - due[0, h]) > due[1, h]
                factor[c, h] = min(max(factor[c, h] * (1 + 0.05 * (missed - 1 + level)), 0.01), 1000.0)
            made = pending[c, (steps + h + 1) % horizon]
            made[0, h], made[1, h] = band[0, c, h], factor[c, h] * scale[c] * np.sqrt(1 + gap[c] / (h + 1))
            band[1, c, h], band[2, c, h] = made[0, h] - made[1, h], made[0, h] + made[1, h]
