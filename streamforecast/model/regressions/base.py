"""What the regressions share: the recent samples, and the robust units that they work in."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel
from streamforecast.core.state import Stateful

KEPT_SAMPLES = 1024
FORGETTING = 1 - 1 / KEPT_SAMPLES
MOST_SCALES = 25.0  # no value counts as further than this many scales from its centre
ORDINARY = 5.0  # a value beyond this many scales loses its weight fast
CHECK_EVERY = 4  # samples between two checks of a column's units
NORMAL_RANGE = 3.29  # from the 5th to the 95th percentile of a standard normal


class Regression(Stateful, ABC):
    """Learns to map `inputs` numbers to `outputs` numbers, one sample at a time.

    A subclass sees every column centred on its median and divided by a robust scale. These units stay
    put while they fit the stored samples. Once they do not, they are renewed and the samples learned again.

    Parameters
    ----------
    inputs, outputs  How many numbers go in, and how many come out.

    Examples
    --------
    >>> from streamforecast.model.regressions import REGRESSIONS
    >>> line = REGRESSIONS["linear"](inputs=1, outputs=1)
    >>> for x in range(50):
    ...     line.learn([x], [2 * x])
    >>> line.predict([20]).round()
    array([40.])
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        if inputs < 1 or outputs < 1:
            raise ValueError(f"a regression needs at least one input and one output, not {inputs} and {outputs}")
        self.inputs, self.outputs = inputs, outputs
        self.count = 0
        self.samples = np.full((KEPT_SAMPLES, inputs + outputs), np.nan)
        self.centre = np.full(inputs + outputs, np.nan)
        self.scale = np.zeros(inputs + outputs)
        self._forget()

    def learn(self, x: ArrayLike, y: ArrayLike) -> None:
        """Take one sample. An output that is not finite is not learned; such an input counts as its median."""
        sample = np.concatenate((_vector(x, self.inputs, "x"), _vector(y, self.outputs, "y")))
        self.samples[self.count % KEPT_SAMPLES] = sample
        self.count += 1
        if self._units_fit():
            batch = sample[None]
        else:
            batch = self.samples[np.arange(max(self.count - KEPT_SAMPLES, 0), self.count) % KEPT_SAMPLES]
            self.centre, self.scale = np.array([_units(column) for column in batch.T]).T.copy()
            self._forget()
        self._learn(*standardise(batch, self.centre, self.scale, self.inputs))

    def predict(self, x: ArrayLike) -> Array:
        """The estimate for `x`, of shape (outputs,). It is NaN for an output that has had no value."""
        point, _ = standardise(_vector(x, self.inputs, "x")[None], self.centre, self.scale, self.inputs)
        return self.centre[self.inputs :] + self.scale[self.inputs :] * self._predict(point[0])

    def _units_fit(self) -> bool:
        if self.count <= KEPT_SAMPLES and self.count.bit_count() == 1:
            return False  # the data have doubled
        if self.count % CHECK_EVERY:
            return True
        column = self.count // CHECK_EVERY % len(self.scale)
        centre, scale = _units(self.samples[:, column])
        if np.isnan(centre):
            return True
        return abs(centre - self.centre[column]) <= 2 * scale and scale / 2 <= self.scale[column] <= 2 * scale

    @abstractmethod
    def _forget(self) -> None:
        """Start again with nothing learned."""

    @abstractmethod
    def _learn(self, x: Array, y: Array) -> None:
        """Learn x (n, inputs) and y (n, outputs), oldest first, in standard units. y may hold NaN."""

    @abstractmethod
    def _predict(self, x: Array) -> Array:
        """The finite estimate (outputs,) for x (inputs,), in standard units."""


def _vector(values: ArrayLike, length: int, name: str) -> Array:
    vector = np.array(values, dtype=float, ndmin=1)
    if vector.shape != (length,):
        raise ValueError(f"{name} must hold {length} numbers, but its shape is {vector.shape}")
    return vector


def _units(column: Array) -> tuple[float, float]:
    """The median and a robust scale. A column that seldom leaves one value is scaled by its usual departure."""
    ordered = np.sort(column[np.isfinite(column)])
    if not len(ordered):
        return np.nan, 0.0
    tail, centre = (len(ordered) + 12) // 20, ordered[len(ordered) // 2]
    scale = (ordered[-1 - tail] - ordered[tail]) / NORMAL_RANGE
    if scale == 0 and ordered[0] < ordered[-1]:
        scale = np.median(np.abs(ordered[ordered != centre] - centre))
    return float(centre), float(scale)


@allocating_kernel
def standardise(samples: Array, centre: Array, scale: Array, inputs: int) -> tuple[Array, Array]:
    """Split samples into inputs (0 where missing) and outputs (NaN where missing), in standard units."""
    count, columns = samples.shape
    x, y = np.empty((count, inputs)), np.empty((count, columns - inputs))
    for n in range(count):
        for i in range(columns):
            known = np.isfinite(samples[n, i])
            value = 0.0
            if known and scale[i] > 0:
                value = clip((samples[n, i] - centre[i]) / scale[i], MOST_SCALES)
            if i < inputs:
                x[n, i] = value
            else:
                y[n, i - inputs] = value if known else np.nan
    return x, y


@kernel
def robust_weight(value: float) -> float:
    """The weight of a value in standard units: 1 if it is ordinary, less further out, and 0 if wild or missing."""
    size = abs(value)
    return 1.0 if size <= ORDINARY else (ORDINARY / size) ** 6 if size < MOST_SCALES else 0.0
