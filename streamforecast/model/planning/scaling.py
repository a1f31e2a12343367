"""Where a series usually lies, so that one set of priors suits every unit."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array

WILD = 5.0  # A value this many times further out than nine in ten of the others does not set the scale.
TINY = 1e-100


class Standardisation(NamedTuple):
    centre: float
    unit: float  # 0 for a series that has not varied.
    low: float
    high: float
    binary: float  # 1 for one with only two values, whose centre is the commoner and whose unit is their distance.

    def suits(self, other: "Standardisation") -> bool:
        """Whether a model that was fitted with this scaling can go on, now that the series has the other."""
        reach = 1.5 * self.unit
        return (
            self.binary == other.binary
            and self.unit <= 1.4 * other.unit <= 2 * self.unit
            and abs(other.centre - self.centre) <= self.unit
            and self.low - reach <= other.low
            and other.high <= self.high + reach
        )


CENTRE, UNIT, LOW, HIGH, BINARY = range(len(Standardisation._fields))


def measure(series: Array) -> Standardisation:
    values = np.sort(series[~np.isnan(series)]).astype(float)
    if not len(values):
        return Standardisation(0, 0, 0, 0, 0)
    median, low, high = values[len(values) // 2], values[0], values[-1]
    if high - low < TINY:
        return Standardisation(median, 0, low, high, 0)
    if np.all((values == low) | (values == high)):
        return Standardisation(median, high - low, low, high, 1)
    distances = np.sort(np.abs(values[values != median] - median))
    reach = WILD * distances[int(0.9 * (len(distances) - 1))]
    values = values.clip(median - reach, median + reach)
    return Standardisation(values.mean(), reach * (values / reach).std(), values[0], values[-1], 0)
