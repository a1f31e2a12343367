"""The online blend of the experts, for each channel and step ahead."""

import numpy as np

from streamforecast.model.history import History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.state import Stateful

DISCOUNT = 0.998


class Blend(Stateful):
    def __init__(self, experts: int, channels: int, horizon: int) -> None:
        self.pending = np.zeros((channels, horizon, experts + 1, horizon))
        self.regret = np.zeros((channels, experts, horizon))
        self.energy = np.zeros((channels, experts, horizon))

    def step(self, history: History, forecasts: Array, point: Array) -> Array:
        weights = np.empty(forecasts.shape)
        _step(
            history.values,
            history.end,
            history.steps,
            history.age,
            history.gap,
            history.spread,
            forecasts,
            self.pending,
            self.regret,
            self.energy,
            weights,
            point,
        )
        return weights


@kernel
def _step(
    values: Array,
    end: int,
    steps: int,
    age: Array,
    gap: Array,
    spread: Array,
    forecasts: Array,
    pending: Array,
    regret: Array,
    energy: Array,
    weights: Array,
    point: Array,
) -> None:
    experts, channels, horizon = forecasts.shape
    for c in range(channels):
        now = values[c, end - 1]
        for h in range(horizon):
            due = pending[c, steps % horizon]
            total = 0.0
            for e in range(experts):
                if gap[c] == 0 and age[c] > h + 1:
                    gain = clip(np.sign(due[experts, h] - now) * (due[experts, h] - due[e, h]) / spread[c], 5.0)
                    regret[c, e, h] = DISCOUNT * regret[c, e, h] + gain
                    energy[c, e, h] = DISCOUNT * energy[c, e, h] + gain * gain
                weights[e, c, h] = max(regret[c, e, h], 0.0) / (energy[c, e, h] + 1e-30) + 1e-9
                total += weights[e, c, h]
            change = 0.0
            made = pending[c, (steps + h + 1) % horizon]
            for e in range(experts):
                if not np.isfinite(forecasts[e, c, h]):
                    forecasts[e, c, h] = now
                weights[e, c, h] /= total
                change += weights[e, c, h] * (forecasts[e, c, h] - now)
                made[e, h] = forecasts[e, c, h]
            made[experts, h] = point[c, h] = now + change
