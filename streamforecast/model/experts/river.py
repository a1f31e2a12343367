"""Any river regressor as an expert."""

from functools import partial
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.regression import CHANGE_LAGS, OnLags
from streamforecast.model.prepare.history import History

FEATURE_NAMES = ("level", *(f"change_{lag}" for lag in CHANGE_LAGS))
LARGEST_SEEN = 5.0  # Gradient descent diverges on large values, so it sees none.


class _Clones:
    """A fresh clone of the regressor for each output."""

    def __init__(self, regressor: Any, inputs: int, outputs: int) -> None:
        self.clones = [regressor.clone() for _ in range(outputs)]

    def learn(self, x: Array, y: Array) -> None:
        for clone, target in zip(self.clones, y.clip(-LARGEST_SEEN, LARGEST_SEEN).tolist(), strict=True):
            if not np.isnan(target):
                clone.learn_one(_named(x), target)

    def predict(self, x: Array) -> Array:
        return np.array([clone.predict_one(_named(x)) for clone in self.clones], float)


def _named(x: Array) -> dict[str, float]:
    return dict(zip(FEATURE_NAMES, x.tolist(), strict=True))


class RiverExpert(OnLags):
    """Inputs and targets are scaled to about one, so the regressor needs no scaler of its own."""

    resumable = False

    def __init__(self, regressor: Any, setup: Setup) -> None:
        super().__init__(partial(_Clones, regressor), setup)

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
