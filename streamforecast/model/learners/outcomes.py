"""What followed a set of earlier moments, summed up robustly. Each lane is a step ahead."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.simd import LANES, Lanes, filled, load, store
from streamforecast.model.prepare.history import FARTHEST

SCEPTICISM = 20.0  # The inverse of a slope's variance before any evidence.
STEEPEST = 0.5


def new_scratch(precedents: int) -> Array:
    return np.zeros((4, max(precedents, LANES), LANES), np.float32)


@kernel
def follow(
    series: Array, measured: Array, lags: Array, weights: Array, unit: float, scratch: Array, out: Array, doubt: Array
) -> None:
    """Forecast the weighted median of the changes that followed the moments `lags` rows before the end of `series`.

    `out` is (horizon,). `doubt`, (2, horizon), gets the mean distance of the outcomes below and above it.
    """
    now, count, per_unit = len(series) - 1, len(lags), 1 / unit
    changes, shares, heights, summary = scratch[0, :count], scratch[1, :count], scratch[2, :count, 0], scratch[3]
    for k in range(count):
        heights[k] = clip((series[now - lags[k]] - series[now]) * per_unit, FARTHEST)
    for first in range(0, len(out), LANES):
        _read_sequels(series, measured, lags, weights, first, per_unit, changes, shares)
        limit = FARTHEST * (2 + first / LANES)
        for k in range(count):
            store(changes[k], 0, max(min(load(changes[k], 0), limit), -limit))
        slope = _height_slope(heights, changes, shares)
        for k in range(count):
            store(changes[k], 0, load(changes[k], 0) - slope * heights[k])
        weighted_median(changes, shares, summary)
        for lane in range(min(LANES, len(out) - first)):
            out[first + lane] = series[now] + summary[0, lane] * unit
            doubt[0, first + lane], doubt[1, first + lane] = summary[1, lane] * unit, summary[2, lane] * unit


@kernel
def _read_sequels(
    series: Array,
    measured: Array,
    lags: Array,
    weights: Array,
    first: int,
    per_unit: float,
    changes: Array,
    shares: Array,
) -> None:
    """A precedent that catches up with the present goes round again, from the height that it has reached."""
    now = len(series) - 1
    for k in range(len(lags)):
        start, weight = now - lags[k], weights[k]
        origin, lap = series[start], series[now] - series[start]
        if first + LANES <= lags[k]:
            for lane in range(LANES):
                t = np.uint64(start + first + lane + 1)
                changes[k, lane], shares[k, lane] = (series[t] - origin) * per_unit, weight if measured[t] else 0
        else:
            for lane in range(LANES):
                laps, since = divmod(first + lane, lags[k])
                changes[k, lane] = (series[start + since + 1] - origin + laps * lap) * per_unit
                shares[k, lane] = weight * measured[start + since + 1]


@kernel
def _height_slope(heights: Array, changes: Array, weights: Array) -> Lanes:
    """How the changes depend on the heights that they began at, shrunk toward zero as far as the evidence is weak.

    It is -1 where all end at one level, as solar power does at dusk, and positive where changes scale with the level.
    """
    mass = squares = filled(1e-20)
    x = y = xx = xy = yy = filled(0)
    for k in range(len(heights)):
        weight = load(weights[k], 0)
        mass, squares = mass + weight, squares + weight * weight
        x, y = x + weight * heights[k], y + weight * load(changes[k], 0)
    x, y = x / mass, y / mass
    for k in range(len(heights)):
        weight, dx, dy = load(weights[k], 0), heights[k] - x, load(changes[k], 0) - y
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
    xx += 1e-6 * mass
    noise, spare_samples = max(1.02 * yy - xy / xx * xy, 0), max(mass / squares * mass - 2, 0.01)
    return min(max(xy / (xx + SCEPTICISM * noise / spare_samples), -1), STEEPEST)


@kernel
def weighted_median(values: Array, weights: Array, summary: Array) -> None:
    """Write the rows' smooth median, two reweightings from the mean, and the mean distances below and above it."""
    mass, middle = filled(1e-20), filled(0)
    for k in range(len(values)):
        mass, middle = mass + load(weights[k], 0), middle + load(weights[k], 0) * load(values[k], 0)
    middle = middle / mass
    for reweighting in range(3):
        below = above = filled(0)
        for k in range(len(values)):
            weight, offset = load(weights[k], 0), load(values[k], 0) - middle
            below, above = below - weight * min(offset, 0), above + weight * max(offset, 0)
        if reweighting == 2:
            break
        softness, pull, grip = 0.3 * (below + above) / mass + 1e-9, filled(0), filled(1e-20)
        for k in range(len(values)):
            value = load(values[k], 0)
            weight = load(weights[k], 0) / (max(value - middle, middle - value) + softness)
            pull, grip = pull + weight * value, grip + weight
        middle = pull / grip
    store(summary[0], 0, middle)
    store(summary[1], 0, below / mass)
    store(summary[2], 0, above / mass)
