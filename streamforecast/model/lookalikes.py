"""Finds the past moments that look most like the present.

Each candidate's distance is updated as it and the present move on together, so a search costs one pass over them.
"""

import numpy as np

from streamforecast.model.history import FARTHEST, GROUP, History
from streamforecast.model.kernel import Array, Single, allocating_kernel, kernel
from streamforecast.model.state import Stateful

f32 = np.float32
SEARCHED, NEWEST = 4096, 12
OLDEST = SEARCHED + NEWEST - 1  # Candidate j is the moment OLDEST - j rows ago.
NEIGHBOURS = 32
BLOCK = 32
COMPARED = 14  # The memory of the comparison, in rows.
LEVEL, LATEST = 0.05, 0.2  # What a difference in level, and one in the newest row, add to that in shape.
SHARED = 0.7  # How much of a distance is that of the whole group of channels.
NEVER = 1e30


class Lookalikes(Stateful):
    """`chosen` and `weights`, (channels, NEIGHBOURS), hold the result. The weights sum to one, or are all zero."""

    def __init__(self, channels: int) -> None:
        self.offsets = np.zeros((channels, SEARCHED), f32)  # The running mean of the present less each candidate,
        self.shapes = np.zeros((channels, SEARCHED), f32)  # and the running deviation from it, both in `unit`.
        self.unit = np.ones(channels)
        self.chosen = np.tile(np.arange(SEARCHED - NEIGHBOURS, SEARCHED), (channels, 1))
        self.weights = np.zeros((channels, NEIGHBOURS), f32)

    def step(self, history: History) -> None:
        h = history
        _search(
            h.values, h.measured, h.end, h.age, h.calm, self.unit, self.offsets, self.shapes, self.chosen, self.weights
        )


@allocating_kernel
def _search(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    calm: Array,
    unit: Array,
    offsets: Array,
    shapes: Array,
    chosen: Array,
    weights: Array,
) -> None:
    distances, shared, means = np.empty((GROUP, SEARCHED), f32), np.empty(SEARCHED, f32), np.empty(GROUP, f32)
    oldest = end - 1 - OLDEST
    for first in range(0, len(age), GROUP):
        members, started = min(GROUP, len(age) - first), 0
        for j in range(SEARCHED):
            shared[j] = 0
        for m in range(members):
            c, own = first + m, distances[m]
            rescale, unit[c] = f32(min(unit[c] / calm[c], 2.0)), calm[c]
            total = _compare(values[c, oldest:end], calm[c], rescale, offsets[c], shapes[c], own)
            means[m] = total / SEARCHED + 1e-3
            started += age[c] > 0
            share = f32(1) / means[m]
            for j in range(SEARCHED):
                shared[j] += share * own[j]
        for m in range(members):
            c, own, real = first + m, distances[m], measured[first + m, oldest:end]
            own_share, group_share = f32((1 - SHARED) / means[m]), f32(SHARED / max(started, 1))
            for j in range(SEARCHED):
                own[j] = own_share * own[j] + group_share * shared[j] + f32(NEVER) * f32(not real[j])
            choose(own, chosen[c], weights[c])


@kernel
def _compare(series: Array, unit: float, rescale: Single, offsets: Array, shapes: Array, distances: Array) -> Single:
    now, inverse, total = series[len(series) - 1], 1 / unit, f32(0)
    for j in range(SEARCHED):
        apart = min(max(f32((now - series[j]) * inverse), f32(-FARTHEST)), f32(FARTHEST))
        offset, shape = rescale * offsets[j], rescale * shapes[j]
        deviation = apart - offset + f32(1e-9)  # Never subnormal, which is slow.
        offsets[j] = offset + deviation * f32(1 / COMPARED)
        shapes[j] = shape = shape + (abs(deviation) + f32(1e-9) - shape) * f32(1 / COMPARED)
        distances[j] = distance = shape + f32(LEVEL) * abs(apart) + f32(LATEST) * abs(deviation)
        total += distance
    return total


@kernel
def choose(distances: Array, chosen: Array, weights: Array) -> None:
    """Turn `chosen` into the indices of the least distances. Most stay from row to row, so most blocks are skipped."""
    worst = 0
    for k in range(NEIGHBOURS):
        weights[k], distances[chosen[k]] = distances[chosen[k]], np.inf
        worst = k if weights[k] > weights[worst] else worst
    bar = weights[worst]
    for start in range(0, len(distances), BLOCK):
        block, nearer = distances[start : start + BLOCK], np.int32(0)
        for j in range(len(block)):
            nearer = np.int32(nearer + np.int32(block[j] < bar))
        for j in range(BLOCK if nearer else 0):
            if block[j] < bar:
                chosen[worst], weights[worst], bar = start + j, block[j], f32(0)
                for k in range(NEIGHBOURS):
                    if weights[k] >= bar:
                        worst, bar = k, weights[k]
    edge, total = 0.0, 1e-30
    for k in range(NEIGHBOURS):
        edge = max(edge, 1.02 * weights[k] + 1e-6) if weights[k] < NEVER / 2 else edge
    for k in range(NEIGHBOURS):
        weights[k] = max(edge - weights[k], 0.0) ** 2
        total += weights[k]
    for k in range(NEIGHBOURS):
        weights[k] /= total
