"""Any river regressor as an expert."""

from functools import partial
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.regression import CHANGE_LAGS, LARGEST_SEEN, OnScaledLags

FEATURE_NAMES = ("level", *(f"change_{lag}" for lag in CHANGE_LAGS))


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


class RiverExpert(OnScaledLags):
    def __init__(self, regressor: Any, setup: Setup) -> None:
        super().__init__(partial(_Clones, regressor), setup)
