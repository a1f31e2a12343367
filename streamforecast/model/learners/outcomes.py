"""What followed a set of earlier moments, summed up robustly. Each SIMD lane is a step ahead."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch
from streamforecast.core.simd import LANES, Vector, filled, load, store
from streamforecast.model.prepare.history import FARTHEST, HistoryView

SLOPE_PRECISION = 20.0  # The inverse of a slope's variance before any evidence.
STEEPEST = 0.5
LEAST_NOISE = 0.02  # The share of the variance that no slope is believed to explain.
MEDIAN_SOFTNESS = 0.3  # In mean distances from the median; nearer values weigh about alike.
PULSE_UNITS = 20  # A recurring pulse is at most this many units high, so that it is never clipped.


@kernel
def median_outcome(past: HistoryView, c: int, lags: Array, weights: Array, deviations: Array, out: Array) -> None:
    """Forecast channel c by the weighted median of the changes that followed the moments `lags` rows ago.

    `deviations`, (channels, 2, horizon), gets the mean distance of the outcomes below and above the forecast.
    """
    series, measured, now, count = past.values[c], past.measured[c], past.end - 1, len(lags)
    changes, shares = scratch((count, LANES), np.float32), scratch((count, LANES), np.float32)
    heights, summary = scratch(count, np.float32), scratch((3, LANES), np.float32)
    unit = max(past.swing[c], past.pulse[c] / PULSE_UNITS)
    per_unit = 1 / unit
    for k in range(count):
        heights[k] = clip((series[now - lags[k]] - series[now]) * per_unit, FARTHEST)
    for first in range(0, len(out), LANES):
        for k in range(count):
            then = now - lags[k]
            _read_outcome(series[then : now + 1], measured[then:], first, per_unit, weights[k], changes[k], shares[k])
        limit = FARTHEST * (2 + 2 * first / LANES)
        for k in range(count):
            store(changes[k], 0, max(min(load(changes[k], 0), limit), -limit))
        slope = _height_slope(heights, changes, shares)
        for k in range(count):
            store(changes[k], 0, load(changes[k], 0) - slope * heights[k])
        weighted_median(changes, shares, summary)
        for lane in range(min(LANES, len(out) - first)):
            out[first + lane] = series[now] + summary[0, lane] * unit
            for side in range(2):
                deviations[c, side, first + lane] = summary[1 + side, lane] * unit


@kernel
def _read_outcome(
    since: Array, measured: Array, first: int, per_unit: float, weight: float, changes: Array, shares: Array
) -> None:
    """A moment whose sequel catches up with the present goes round again, from the height that it has reached."""
    lag, origin = len(since) - 1, since[0]
    direct, later, known = min(max(lag - first, 0), LANES), since[first + 1 :], measured[first + 1 :]
    for lane in range(direct):
        changes[lane] = (later[lane] - origin) * per_unit
    for lane in range(direct):  # Apart, as a loop with both does not vectorise.
        shares[lane] = weight * np.float32(np.int32(known[lane]))
    if direct < LANES:
        laps, rest = divmod(first + direct, lag)
        for lane in range(direct, LANES):
            changes[lane] = (since[rest + 1] - origin + laps * (since[lag] - origin)) * per_unit
            shares[lane] = weight * measured[rest + 1]
            laps, rest = (laps + 1, 0) if rest + 1 == lag else (laps, rest + 1)


@kernel
def _height_slope(heights: Array, changes: Array, weights: Array) -> Vector:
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
    noise, spare_samples = max((1 + LEAST_NOISE) * yy - xy / xx * xy, 0), max(mass / squares * mass - 2, 0.01)
    return min(max(xy / (xx + SLOPE_PRECISION * noise / spare_samples), -1), STEEPEST)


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
        softness, weighted, divisor = MEDIAN_SOFTNESS * (below + above) / mass + 1e-9, filled(0), filled(1e-20)
        for k in range(len(values)):
            value = load(values[k], 0)
            weight = load(weights[k], 0) / (max(value - middle, middle - value) + softness)
            weighted, divisor = weighted + weight * value, divisor + weight
        middle = weighted / divisor
    store(summary[0], 0, middle)
    store(summary[1], 0, below / mass)
    store(summary[2], 0, above / mass)
