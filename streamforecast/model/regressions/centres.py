"""Regressions on a small set of centres that online k-means places among the inputs."""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.regressions.base import FORGETTING, Regression, robust_weight
from streamforecast.model.regressions.least_squares import LeastSquares, sample_weights
from streamforecast.model.regressions.neighbours import squared_distances

MAX_UNITS = 32
MEAN_SPAN = 64  # members that a cluster's mean output remembers
UNUSED = 0.5  # a unit whose faded count of members falls below this is pruned
NOVEL = 1.5  # an input gets a unit of its own at this many times the usual squared distance from the nearest
FINEST = 1e-4  # the least squared distance that the units resolve


class Codebook(Stateful):
    """Online k-means that adds a unit for a novel input, and prunes units that win no inputs."""

    def __init__(self, inputs: int) -> None:
        self.centres = np.zeros((inputs, MAX_UNITS))
        self.members = np.zeros(MAX_UNITS)  # 0 marks a free place
        self.spreads = np.ones(MAX_UNITS)  # the members' mean squared distance

    def learn(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The unit that took each sample (-1 if it has no output), and whether the unit was made for it."""
        return _assign_all(self.centres, self.members, self.spreads, x, y)

    def distances(self, x: Array) -> Array:
        """From x (n, inputs) to each unit, (n, units): squared, and infinite to a free place."""
        return np.where(self.members > 0, ((x[:, :, None] - self.centres) ** 2).sum(1), np.inf)


class Cluster(Regression):
    """The mean output of the nearest centre's members."""

    def _forget(self) -> None:
        self.codebook = Codebook(self.inputs)
        self.means = np.zeros((MAX_UNITS, self.outputs))
        self.counts = np.zeros((MAX_UNITS, self.outputs))

    def _learn(self, x: Array, y: Array) -> None:
        _average(self.means, self.counts, y, *self.codebook.learn(x, y))

    def _predict(self, x: Array) -> Array:
        return self.means[self.codebook.distances(x[None]).argmin()]


class RbfNetwork(Regression):
    """Gaussian units on the centres, as wide as their members are spread, with least-squares output weights.

    The activations are normalised to sum to 1, so that the estimate does not sag between and beyond the centres.
    """

    RIDGE, OVERLAP = 0.3, 2.0

    def _forget(self) -> None:
        self.codebook = Codebook(self.inputs)
        self.fit = LeastSquares(MAX_UNITS, self.outputs, self.RIDGE)

    def _activations(self, x: Array) -> Array:
        exponents = self.codebook.distances(x) / (self.OVERLAP * self.codebook.spreads)
        activations = np.exp(exponents.min(1, keepdims=True) - exponents)
        return activations / activations.sum(1, keepdims=True)

    def _learn(self, x: Array, y: Array) -> None:
        units, new = self.codebook.learn(x, y)
        if new.any():
            self.fit.release(units[new])
        if self.codebook.members.any():
            self.fit.learn(self._activations(x), y, sample_weights(x, y))

    def _predict(self, x: Array) -> Array:
        return self.fit.coefficients @ self._activations(x[None])[0] if self.fit.count else np.zeros(self.outputs)


@kernel
def _average(means: Array, counts: Array, y: Array, units: Array, new: Array) -> None:
    for n in range(len(y)):
        for j in range(y.shape[1]):
            if new[n]:
                means[units[n], j] = counts[units[n], j] = 0.0
            weight = robust_weight(y[n, j])
            if weight > 0:
                counts[units[n], j] = min(counts[units[n], j] + weight, MEAN_SPAN)
                means[units[n], j] += weight * (y[n, j] - means[units[n], j]) / counts[units[n], j]


@allocating_kernel
def _assign_all(centres: Array, members: Array, spreads: Array, x: Array, y: Array) -> tuple[Array, Array]:
    units, new = np.full(len(x), -1), np.zeros(len(x), np.bool_)
    for n in range(len(x)):
        for value in y[n]:
            if not np.isnan(value):
                units[n], new[n] = _assign(centres, members, spreads, x[n])
                break
    return units, new


@kernel
def _assign(centres: Array, members: Array, spreads: Array, x: Array) -> tuple[int, bool]:
    distances = squared_distances(centres, MAX_UNITS, x)
    nearest, free, total, usual = -1, -1, 0.0, 0.0
    for unit in range(MAX_UNITS):
        members[unit] *= FORGETTING
        if members[unit] < UNUSED:
            members[unit], free = 0.0, unit
        else:
            total += members[unit]
            usual += members[unit] * spreads[unit]
            if nearest < 0 or distances[unit] < distances[nearest]:
                nearest = unit
    usual = usual / total if total else 0.5 * len(x)
    new = nearest < 0 or (free >= 0 and distances[nearest] > NOVEL * usual)
    unit = free if new else nearest
    members[unit] += 1
    for i in range(len(x)):
        centres[i, unit] += (x[i] - centres[i, unit]) / members[unit]
    if new:
        spreads[unit] = usual
    else:
        spreads[unit] = max(spreads[unit] + (min(distances[unit], 9 * usual) - spreads[unit]) / members[unit], FINEST)
    return unit, new
