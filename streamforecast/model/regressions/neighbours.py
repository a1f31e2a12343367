"""Regressions that average the outputs of stored samples. They differ only in how distance gives weight."""

from abc import abstractmethod

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, kernel
from streamforecast.model.regressions.base import KEPT_SAMPLES, MOST_SCALES, Regression, robust_weight


class Neighbours(Regression):
    def _forget(self) -> None:
        self.stored = 0
        self.points = np.zeros((self.inputs, KEPT_SAMPLES))
        self.targets = np.zeros((KEPT_SAMPLES, self.outputs))

    def _learn(self, x: Array, y: Array) -> None:
        self.stored = _store(self.points, self.targets, self.stored, x[:-1], y[:-1])
        if self.stored:
            self._calibrate(x[-1], y[-1])
        self.stored = _store(self.points, self.targets, self.stored, x[-1:], y[-1:])

    def _predict(self, x: Array) -> Array:
        if not self.stored:
            return np.zeros(self.outputs)
        distances = self._distances(x)
        estimate = weighted_mean(self.targets, self._weights(distances))
        for j in np.isnan(estimate).nonzero()[0]:  # No neighbour has this output: ask the samples that do.
            have = np.abs(self.targets[: len(distances), j]) < MOST_SCALES
            others = self.targets[: len(distances)][have]
            estimate[j] = weighted_mean(others, self._weights(distances[have]))[j] if len(others) else 0
        return estimate

    def _distances(self, x: Array) -> Array:
        return squared_distances(self.points, min(self.stored, KEPT_SAMPLES), x)

    def _calibrate(self, x: Array, y: Array) -> None:
        """Tune on a sample that is not stored yet."""

    @abstractmethod
    def _weights(self, distances: Array) -> Array:
        """Each stored sample's weight, given its squared distance."""


class KNearest(Neighbours):
    """The mean output of the k nearest samples, and of those that tie with the last of them."""

    K = 12

    def _weights(self, distances: Array) -> Array:
        return (distances <= _kth_smallest(distances, self.K)).astype(float)


class Closest(KNearest):
    """The output of the nearest sample."""

    K = 1


class Similarity(Neighbours):
    """The mean output within a radius, or the nearest sample's if none is that close.

    The radius follows the usual distance to the 24th nearest sample.
    """

    USUAL_COUNT, RATE = 24, 0.02

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.radius = 0.0

    def _calibrate(self, x: Array, y: Array) -> None:
        reach = _kth_smallest(self._distances(x), self.USUAL_COUNT) ** 0.5
        self.radius += max(self.RATE, 1 / self.count) * (min(reach, 2 * self.radius or reach) - self.radius)

    def _weights(self, distances: Array) -> Array:
        return (distances <= max(self.radius**2, distances.min())).astype(float)


class KernelRegression(Neighbours):
    """The Gaussian-weighted mean (Nadaraya-Watson).

    Each new sample is first estimated from the stored ones with a narrower and a wider bandwidth, and the
    bandwidth moves toward the one that erred less.
    """

    TRIAL, RATE, NARROWEST, WIDEST = 1.25, 0.1, 1e-3, 10.0

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.bandwidth = 0.25 * inputs**0.5
        self.usual_gain = 0.0

    def _calibrate(self, x: Array, y: Array) -> None:
        distances = self._distances(x)
        narrow, wide = (
            np.nansum(np.abs(y - weighted_mean(self.targets, gaussian(distances, bandwidth))))
            for bandwidth in (self.bandwidth / self.TRIAL, self.bandwidth * self.TRIAL)
        )
        gain = float(narrow - wide)
        self.usual_gain += self.RATE * (abs(gain) - self.usual_gain)
        if gain:
            step = self.TRIAL ** (self.RATE * gain / self.usual_gain)
            self.bandwidth = min(max(self.bandwidth * step, self.NARROWEST), self.WIDEST)

    def _weights(self, distances: Array) -> Array:
        return gaussian(distances, self.bandwidth)


def _kth_smallest(distances: Array, k: int) -> float:
    """While few samples are stored, k is at most a quarter of them."""
    rank = min(k - 1, len(distances) // 4)
    return float(np.partition(distances, rank)[rank])


def gaussian(distances: Array, bandwidth: float) -> Array:
    """Weights relative to the nearest sample's, so that they cannot all underflow."""
    return np.exp((distances.min() - distances) / (2 * bandwidth**2))


@allocating_kernel
def squared_distances(points: Array, count: int, x: Array) -> Array:
    """From x (inputs,) to the first `count` columns of points (inputs, capacity)."""
    distances = np.zeros(count)
    for i in range(len(x)):
        value, coordinates = x[i], points[i]
        for n in range(count):
            distances[n] += (coordinates[n] - value) ** 2
    return distances


@allocating_kernel
def weighted_mean(targets: Array, weights: Array) -> Array:
    """Each output's mean over the samples that have it; NaN where none has."""
    outputs = targets.shape[1]
    mean, total = np.zeros(outputs), np.zeros(outputs)
    for n in range(len(weights)):
        if weights[n] > 1e-9:
            for j in range(outputs):
                weight = weights[n] * robust_weight(targets[n, j])
                if weight > 0:
                    mean[j] += weight * targets[n, j]
                    total[j] += weight
    for j in range(outputs):
        mean[j] /= total[j]
    return mean


@kernel
def _store(points: Array, targets: Array, stored: int, x: Array, y: Array) -> int:
    """Overwrite the oldest samples, and return the new count. A sample with no output takes no place."""
    for n in range(len(x)):
        known = False
        for j in range(y.shape[1]):
            known |= robust_weight(y[n, j]) > 0
        if known:
            for i in range(x.shape[1]):
                points[i, stored % KEPT_SAMPLES] = x[n, i]
            for j in range(y.shape[1]):
                targets[stored % KEPT_SAMPLES, j] = y[n, j]
            stored += 1
    return stored
