"""Robust recursive least squares, on the inputs themselves or on their squares and products too."""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, dot, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.regressions.base import FORGETTING, ORDINARY, Regression, robust_weight

HUBER_ERRORS = 2.0  # an error beyond this many usual errors pulls no harder
USUAL_ERROR_RATE = 0.05
MAX_PAIRED = 16  # products are formed among this many inputs, since the work grows with their fourth power


class LeastSquares(Stateful):
    """Ridge regression with exponential forgetting and Huber weights."""

    def __init__(self, features: int, outputs: int, ridge: float) -> None:
        self.ridge = ridge
        self.coefficients = np.zeros((outputs, features))
        self.covariance = np.eye(features) / ridge
        self.usual_error = 1.0
        self.count = 0

    def learn(self, features: Array, y: Array, weights: Array) -> None:
        """Take features (n, features) and y (n, outputs), weighted by weights (n,)."""
        self.usual_error = _fit(
            self.coefficients, self.covariance, self.ridge, self.usual_error, self.count, features, y, weights
        )
        self.count += len(y)

    def release(self, features: Array) -> None:
        """Forget what is known of features whose meaning has changed."""
        self.coefficients[:, features] = self.covariance[features] = self.covariance[:, features] = 0
        self.covariance[features, features] = 1 / self.ridge


class Linear(Regression):
    """Least squares on the inputs and a constant."""

    RIDGE = 0.1

    def _features(self, x: Array) -> Array:
        return _polynomial(x, False)

    def _forget(self) -> None:
        self.fit = LeastSquares(self._features(np.zeros((1, self.inputs))).shape[1], self.outputs, self.RIDGE)

    def _learn(self, x: Array, y: Array) -> None:
        self.fit.learn(self._features(x), y, sample_weights(x, y))

    def _predict(self, x: Array) -> Array:
        return self.fit.coefficients @ self._features(x[None])[0]


class Quadratic(Linear):
    """Least squares on the inputs, their squares and their pairwise products."""

    RIDGE = 1.0

    def _features(self, x: Array) -> Array:
        return _polynomial(x, True)


@allocating_kernel
def _polynomial(x: Array, quadratic: bool) -> Array:
    """A constant and the inputs; then squares and products, which stop growing outside the ordinary range."""
    count, inputs = x.shape
    paired = min(inputs, MAX_PAIRED)
    features = np.ones((count, 1 + inputs + quadratic * (inputs + paired * (paired - 1) // 2)))
    for n in range(count):
        column = 1 + inputs
        for i in range(inputs):
            features[n, 1 + i] = x[n, i]
            if quadratic:
                for j in range(0 if i < paired else i, i + 1):
                    features[n, column] = clip(x[n, i] * x[n, j], ORDINARY**2)
                    column += 1
    return features


@allocating_kernel
def sample_weights(x: Array, y: Array) -> Array:
    """A weight for each sample: the least among the values that it has."""
    weights = np.ones(len(x))
    for n in range(len(x)):
        for values in (x[n], y[n]):
            for value in values:
                if not np.isnan(value):
                    weights[n] = min(weights[n], robust_weight(value))
    return weights


@allocating_kernel
def _fit(
    coefficients: Array,
    covariance: Array,
    ridge: float,
    usual_error: float,
    count: int,
    features: Array,
    y: Array,
    weights: Array,
) -> float:
    """Take the samples in turn, and return the new usual error."""
    outputs, size = coefficients.shape
    errors, gain = np.empty(outputs), np.empty(size)
    for n in range(len(y)):
        squares, known = 0.0, 0
        for j in range(outputs):
            errors[j] = 0.0
            if not np.isnan(y[n, j]):
                errors[j] = y[n, j] - dot(coefficients[j], features[n])
                squares += errors[j] ** 2
                known += 1
        if known and weights[n] > 0:
            error, limit = np.sqrt(squares / known), HUBER_ERRORS * usual_error
            usual_error = max(usual_error + USUAL_ERROR_RATE * (min(error, limit) - usual_error), 1e-6)
            for i in range(size):
                gain[i] = dot(covariance[i], features[n])
            weight = weights[n] * limit / max(error, limit)
            _correct(coefficients, covariance, gain, errors, 1 / weight + dot(gain, features[n]), FORGETTING)
            # Forgetting wears the ridge away, and an unused direction's variance would grow for ever.
            # So observe that one coefficient is zero, a different one each time.
            turn = (count + n) % size
            for i in range(size):
                gain[i] = covariance[turn, i]
            for j in range(outputs):
                errors[j] = -coefficients[j, turn]
            _correct(coefficients, covariance, gain, errors, 1 / (ridge * size * (1 - FORGETTING)) + gain[turn], 1.0)
    return usual_error


@kernel
def _correct(coefficients: Array, covariance: Array, gain: Array, errors: Array, variance: float, fade: float) -> None:
    """The Kalman update for one observation."""
    root, growth = 1 / np.sqrt(variance), 1 / fade
    for i in range(len(gain)):
        gain[i] *= root  # shared between both factors, so that the covariance stays exactly symmetric
    for j in range(len(errors)):
        step, row = errors[j] * root, coefficients[j]
        for i in range(len(gain)):
            row[i] += step * gain[i]
    for j in range(len(gain)):
        step, row = gain[j], covariance[j]
        for i in range(len(gain)):
            row[i] = (row[i] - step * gain[i]) * growth
