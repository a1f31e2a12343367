"""Any scikit-learn regressor as an expert."""

import warnings
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from streamforecast.core.kernel import Array
from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.regression import LARGEST_SEEN, OnScaledLags

FIRST_FIT, WINDOW, LONGEST_WAIT = 32, 1024, 256  # In samples.
GROWTH = 0.25  # By which the samples grow between two fits.


class _Refitted:
    """A clone of the regressor, which is fitted anew on the latest samples as they come."""

    def __init__(self, regressor: Any, inputs: int, outputs: int) -> None:
        regressor = clone(regressor)
        # Relearning and recovery must repeat the forecasts.
        unseeded = [
            key for key, seed in regressor.get_params().items() if key.endswith("random_state") and seed is None
        ]
        regressor.set_params(**dict.fromkeys(unseeded, 0))
        at_once = outputs > 1 and get_tags(regressor).target_tags.multi_output
        self._regressor = regressor if at_once else MultiOutputRegressor(regressor)
        self._samples: deque[Array] = deque(maxlen=WINDOW)
        self._fitted: Any = None
        self._outputs, self._wait = outputs, FIRST_FIT

    def learn(self, x: Array, y: Array) -> None:
        if np.isnan(y).any():
            return
        self._samples.append(np.r_[y.clip(-LARGEST_SEEN, LARGEST_SEEN), x])
        self._wait -= 1
        if self._wait <= 0:
            self._wait = min(round(GROWTH * len(self._samples)), LONGEST_WAIT)
            self._fit(*np.hsplit(np.array(self._samples), [self._outputs]))

    def _fit(self, targets: Array, inputs: Array) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = clone(self._regressor).fit(inputs, targets)
                fitted.predict(inputs[-1:])  # Some only find out here that the samples are too few.
            self._fitted = fitted
        except ValueError as error:
            warnings.warn(f"{self._regressor} could not be fitted, and is tried again later: {error}", stacklevel=1)

    def predict(self, x: Array) -> Array:
        return np.zeros(self._outputs) if self._fitted is None else np.ravel(self._fitted.predict(x[None]))


class SklearnExpert(OnScaledLags):
    def __init__(self, regressor: Any, setup: Setup) -> None:
        super().__init__(partial(_Refitted, regressor), setup)
