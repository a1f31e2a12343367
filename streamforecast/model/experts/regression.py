"""Any regression as an expert: from a channel's lags straight to its change at each step ahead."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.knots import place_knots
from streamforecast.model.prepare.history import History
from streamforecast.model.regressions import REGRESSIONS

CHANGE_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
LARGEST_MOVE = 6.0  # No forecast moves further from the last value than this many spreads.
LARGEST_SEEN = 5.0  # Gradient descent diverges on large values, so it sees none.


class OnLags(Expert):
    """One regression for each channel. Its inputs are the last value, and its change over each of CHANGE_LAGS."""

    def __init__(self, make: Callable[[int, int], Any], setup: Setup) -> None:
        super().__init__(setup)
        knots = place_knots(setup.horizon, per_octave=2)
        self._steps = knots.ahead
        self._interpolation = np.maximum(1 - abs(knots.places - np.arange(knots.size)[:, None]), 0)
        self._models = [make(1 + len(CHANGE_LAGS), len(self._steps)) for _ in range(setup.channels)]

    def step(self, history: History, out: Array) -> None:
        self._learn(history)
        inputs = self._inputs(history, history.end - 1)
        changes = np.array([model.predict(x) for model, x in zip(self._models, inputs, strict=True)])
        changes = np.where(np.isfinite(changes), changes * self._units(history), 0)
        reach = LARGEST_MOVE * history.spread[:, None]
        out[:] = history.recent(1) + changes.clip(-reach, reach) @ self._interpolation

    def _learn(self, history: History) -> None:
        """Learn what followed the row that lies a horizon before the newest."""
        origin = history.end - 1 - self.setup.horizon
        targets = origin + self._steps
        changes = (history.values[:, targets] - history.values[:, origin, None]) / self._units(history)
        changes[~history.measured[:, targets]] = np.nan
        inputs = self._inputs(history, origin)
        for c in np.flatnonzero(history.measured[:, origin]):
            self._models[c].learn(inputs[c], changes[c])

    def _inputs(self, history: History, origin: int) -> Array:
        last = history.values[:, origin, None]
        return np.hstack((last, last - history.values[:, origin - CHANGE_LAGS]))

    def _units(self, history: History) -> Array | float:
        """What the changes are measured in. Our regressions find their own units."""
        return 1.0

    def state(self) -> State:
        return {str(c): model.state() for c, model in enumerate(self._models)}

    def restore(self, state: State) -> None:
        for c, learned in state.items():
            self._models[int(c)].restore(learned)


class OnScaledLags(OnLags):
    """For another library's regressor. Inputs and targets are scaled to about one, so it needs no scaler."""

    resumable = False

    def _inputs(self, history: History, origin: int) -> Array:
        inputs = super()._inputs(history, origin)
        inputs[:, 0] = (inputs[:, 0] - history.centre) / history.spread
        inputs[:, 1:] /= _usual_changes(history, CHANGE_LAGS)
        return inputs.clip(-LARGEST_SEEN, LARGEST_SEEN)

    def _units(self, history: History) -> Array:
        return _usual_changes(history, self._steps)


def _usual_changes(history: History, steps: Array) -> Array:
    """Roughly how far each channel moves in so many steps, (channels, steps)."""
    return 2 * np.minimum(history.scale[:, None] * steps, history.spread[:, None])


BY_NAME = SimpleNamespace(**{name: partial(OnLags, regression) for name, regression in REGRESSIONS.items()})
