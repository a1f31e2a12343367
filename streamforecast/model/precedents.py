"""What followed a set of earlier moments, summed up robustly."""

import numpy as np

from streamforecast.model.history import FARTHEST
from streamforecast.model.kernel import Array, Single, allocating_kernel, clip, kernel

f32 = np.float32
SCEPTICISM = 20.0  # The inverse of a slope's variance before any evidence.
STEEPEST = 0.5
LANES = 32


@allocating_kernel
def follow(series: Array, measured: Array, lags: Array, weights: Array, unit: float, out: Array, doubt: Array) -> None:
    """Forecast the weighted median of the changes that followed the moments `lags` rows before the end of `series`.

    `out` is (horizon,). `doubt`, (2, horizon), gets the mean distance of the outcomes below and above it.
    """
    now, count, horizon, per_unit = len(series) - 1, -(-len(lags) // LANES) * LANES, len(out), 1 / unit
    table = np.zeros((2 * horizon + 1, count), f32)  # Padded with no weight, to whole vector registers.
    changes, shares, heights = table[:horizon], table[horizon:-1], table[-1]
    for k in range(len(lags)):
        start = t = np.uint64(now - lags[k])
        origin, weight = series[start], weights[k]
        heights[k] = clip((origin - series[now]) * per_unit, FARTHEST)
        for h in range(horizon):
            if t == np.uint64(now):  # The precedent has caught up with the present: go round again.
                t, origin = start, origin - (series[now] - series[start])
            t += np.uint64(1)
            changes[h, k], shares[h, k] = (series[t] - origin) * per_unit, weight * measured[t]
    for h in range(horizon):
        row, limit = changes[h], f32(FARTHEST * (1 + h / 8))
        for k in range(count):
            row[k] = min(max(row[k], -limit), limit)
        slope = height_slope(heights, row, shares[h])
        for k in range(count):
            row[k] -= slope * heights[k]
        median, below, above = weighted_median(row, shares[h])
        out[h], doubt[0, h], doubt[1, h] = series[now] + median * unit, below * unit, above * unit


@kernel
def height_slope(heights: Array, changes: Array, weights: Array) -> Single:
    """How the changes depend on the heights that they began at, shrunk toward zero as far as the evidence is weak.

    It is -1 where all end at one level, as solar power does at dusk, and positive where changes scale with the level.
    """
    mass = squares = f32(1e-20)
    x = y = xx = xy = yy = f32(0)
    for k in range(len(heights)):
        mass += weights[k]
        squares += weights[k] * weights[k]
        x += weights[k] * heights[k]
        y += weights[k] * changes[k]
    x, y = x / mass, y / mass
    for k in range(len(heights)):
        xx += weights[k] * (heights[k] - x) * (heights[k] - x)
        xy += weights[k] * (heights[k] - x) * (changes[k] - y)
        yy += weights[k] * (changes[k] - y) * (changes[k] - y)
    xx += f32(1e-6) * mass
    noise, spare_samples = max(f32(1.02) * yy - xy / xx * xy, f32(0)), max(mass / squares * mass - f32(2), f32(0.01))
    return min(max(xy / (xx + f32(SCEPTICISM) * noise / spare_samples), f32(-1)), f32(STEEPEST))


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
