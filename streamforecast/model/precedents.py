"""What followed a set of earlier moments, summed up robustly."""

import numpy as np

from streamforecast.model.history import FARTHEST
from streamforecast.model.kernel import Array, Single, allocating_kernel, clip, kernel

f32 = np.float32


@allocating_kernel
def follow(series: Array, measured: Array, lags: Array, weights: Array, unit: float, out: Array, doubt: Array) -> None:
    """Forecast the weighted median of the changes that followed the moments `lags` rows before the end of `series`.

    `out` is (horizon,). `doubt`, (2, horizon), gets the mean distance of the outcomes below and above it.
    """
    now, count = len(series) - 1, len(lags)
    changes, shares = np.empty((len(out), count), f32), np.empty((len(out), count), f32)
    for k in range(count):
        start, laps = now - lags[k], 0.0
        sequel, real, t = series[start:], measured[start:], 0
        for h in range(len(out)):
            if t == lags[k]:  # The precedent has caught up with the present: go round again.
                t, laps = 0, laps + sequel[t] - sequel[0]
            t += 1
            changes[h, k] = clip((laps + sequel[t] - sequel[0]) / unit, FARTHEST * (1 + h / 8))
            shares[h, k] = weights[k] * real[t]
    for h in range(len(out)):
        median, below, above = weighted_median(changes[h], shares[h])
        out[h], doubt[0, h], doubt[1, h] = series[now] + median * unit, below * unit, above * unit


@kernel
def weighted_median(values: Array, weights: Array) -> tuple[Single, Single, Single]:
    """A smooth median, two reweightings away from the mean, and the mean distances below and above it."""
    total, middle = f32(1e-20), f32(0)
    for k in range(len(values)):
        total += weights[k]
        middle += weights[k] * values[k]
    middle /= total
    for reweighting in range(3):
        below = above = f32(0)
        for k in range(len(values)):
            below += weights[k] * max(middle - values[k], f32(0))
            above += weights[k] * max(values[k] - middle, f32(0))
        if reweighting == 2:
            break
        softness, pull, mass = f32(0.3) * (below + above) / total + f32(1e-9), f32(0), f32(1e-20)
        for k in range(len(values)):
            weight = weights[k] / (abs(values[k] - middle) + softness)
            pull += weight * values[k]
            mass += weight
        middle = pull / mass
    return middle, below / total, above / total
