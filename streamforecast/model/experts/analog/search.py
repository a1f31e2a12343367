"""Finds the past moments that look most like the present.

Each candidate's distance is updated as it and the present move on together, so a search costs one pass over them.
"""

import numpy as np

from streamforecast.core.kernel import Array, Single, allocating_kernel, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.history import FARTHEST, GROUP, History

f32 = np.float32
# Candidates are dealt into buckets, and only the best of each compete, which vectorises. The number of buckets has no
# factor in common with most seasons, so that moments at the same phase seldom meet.
BUCKETS = 129
SEARCHED, NEWEST = 32 * BUCKETS, 12
OLDEST = SEARCHED + NEWEST - 1  # Candidate j is the moment OLDEST - j rows ago.
ANALOGS = 32
SHAPE_MEMORY = 14  # The memory of the comparison, in rows.
LEVEL_WEIGHT, LATEST_WEIGHT = 0.05, 0.2  # What a difference in level, and in the newest row, add to that in shape.
GROUP_SHARE = 0.7  # How much of a distance is that of the whole group of channels.
EDGE_FACTOR, EDGE_MARGIN = 1.02, 0.1  # Weights reach zero this far beyond the furthest neighbour.
# A score is a rounded distance with its candidate in the low bits, so one minimum finds both.
INDEX_BITS, RESOLUTION, EXCLUDED = 13, 2**16, 2**18 - 1


class NeighbourSearch(Stateful):
    def __init__(self, channels: int) -> None:
        self.offsets = np.zeros((channels, SEARCHED), f32)  # The running mean of the present less each candidate,
        self.shapes = np.zeros((channels, SEARCHED), f32)  # and the running deviation from it, both in `unit`.
        self.unit = np.ones(channels)

    def step(self, history: History) -> tuple[Array, Array]:
        """How many rows ago each neighbour was, and weights that sum to one or zero; both (channels, ANALOGS)."""
        h = history
        return _search(h.values, h.measured, h.end, h.age, h.calm, self.unit, self.offsets, self.shapes)


@allocating_kernel
def _search(
    values: Array, measured: Array, end: int, age: Array, calm: Array, unit: Array, offsets: Array, shapes: Array
) -> tuple[Array, Array]:
    lags, weights = np.empty((len(age), ANALOGS), np.int64), np.empty((len(age), ANALOGS), f32)
    distances, means = np.empty((min(GROUP, len(age)), SEARCHED), f32), np.empty(GROUP, f32)
    shared, best, oldest = np.empty(SEARCHED, f32), np.empty(BUCKETS, np.int32), end - 1 - OLDEST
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
            c = first + m
            own_share, group_share = f32((1 - GROUP_SHARE) / means[m]), f32(GROUP_SHARE / max(started, 1))
            best_of_buckets(distances[m], own_share, shared, group_share, measured[c, oldest:end], best)
            choose(best, lags[c], weights[c])
    return lags, weights


@kernel
def _compare(series: Array, unit: float, rescale: Single, offsets: Array, shapes: Array, distances: Array) -> Single:
    now, inverse, total = series[len(series) - 1], 1 / unit, f32(0)
    for j in range(SEARCHED):
        apart = min(max(f32((now - series[j]) * inverse), f32(-FARTHEST)), f32(FARTHEST))
        offset, shape = rescale * offsets[j], rescale * shapes[j]
        deviation = apart - offset + f32(1e-9)  # Never subnormal, which is slow.
        offsets[j] = offset + deviation * f32(1 / SHAPE_MEMORY)
        shapes[j] = shape = shape + (abs(deviation) + f32(1e-9) - shape) * f32(1 / SHAPE_MEMORY)
        distances[j] = distance = shape + f32(LEVEL_WEIGHT) * abs(apart) + f32(LATEST_WEIGHT) * abs(deviation)
        total += distance
    return total


@kernel
def best_of_buckets(
    own: Array, own_share: Single, shared: Array, group_share: Single, real: Array, best: Array
) -> None:
    """Write the best score of each bucket. Candidate j is in bucket j % BUCKETS."""
    for bucket in range(BUCKETS):
        best[bucket] = EXCLUDED << INDEX_BITS | bucket
    for start in range(0, len(own), BUCKETS):
        for bucket in range(BUCKETS):
            j = np.uint64(start + bucket)
            distance = min(f32(RESOLUTION) * (own_share * own[j] + group_share * shared[j]), f32(EXCLUDED - 1))
            score = np.int32(np.int32(distance if real[j] else f32(EXCLUDED)) << INDEX_BITS | start + bucket)
            best[bucket] = min(best[bucket], score)


@kernel
def choose(best: Array, lags: Array, weights: Array) -> None:
    """Keep the nearest of the buckets' best, and weigh them by how far they are inside the furthest."""
    edge, total = 0.0, 1e-30
    for bucket in range(BUCKETS):
        place = np.int32(0)
        for other in range(BUCKETS):
            place = np.int32(place + np.int32(best[other] < best[bucket]))
        if place < ANALOGS:
            distance = best[bucket] >> INDEX_BITS
            lags[place], weights[place] = OLDEST - best[bucket] % 2**INDEX_BITS, distance
            edge = max(edge, min(EDGE_FACTOR * distance + EDGE_MARGIN, EXCLUDED)) if distance < EXCLUDED else edge
    for k in range(ANALOGS):
        weights[k] = max(edge - weights[k], 0.0) ** 2
        total += weights[k]
    for k in range(ANALOGS):
        weights[k] /= total
