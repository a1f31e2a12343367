"""Finds the past moments that look most like the present.

Each candidate's distance is updated as it and the present move on together, so a search costs one pass over them.
"""

import numpy as np

from streamforecast.core.kernel import Array, Single, clear, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import LANES, filled, load, store, tagged
from streamforecast.core.state import State, Stateful, pad_left
from streamforecast.model.prepare.history import FARTHEST, GROUP, History, HistoryView, have_settled

f32 = np.float32
# Candidates are dealt into buckets, and only the best of each compete, which vectorises. The number of buckets has no
# factor in common with most seasons, so that moments at the same phase seldom meet.
BUCKETS, DEPTH_BITS = 129, 5
SEARCHED, NEWEST = 2**DEPTH_BITS * BUCKETS, 12
OLDEST = SEARCHED + NEWEST - 1  # Candidate j is the moment OLDEST - j rows ago.
ANALOGS = 32
SHAPE_MEMORY = 14  # The memory of the comparison, in rows.
LEVEL_WEIGHT, LATEST_WEIGHT = 0.05, 0.2  # What a difference in level, and in the newest row, add to that in shape.
GROUP_SHARE = 0.7  # How much of a distance is that of the whole group of channels.
EDGE_FACTOR, EDGE_MARGIN = 1.02, 0.1  # Weights reach zero this far beyond the furthest neighbour.
# A score is a rounded distance with its candidate in the low bits, so one minimum finds both.
INDEX_BITS, RESOLUTION, EXCLUDED = 13, 2**16, 2**18 - 1
UNMEASURED = 1e30  # The distance of a candidate that is a fill.


class NeighbourSearch(Stateful):
    def __init__(self, channels: int, room: int = SEARCHED) -> None:
        shape = channels, min(room + 2 * BUCKETS, SEARCHED)  # The newest candidates.
        self.offsets = np.zeros(shape, f32)  # The running mean of the present less each candidate,
        self.shapes = np.zeros(shape, f32)  # and the running deviation from it, both in `unit`.
        self.unit = np.ones(channels)
        self.lags, self.weights = np.zeros((channels, ANALOGS), np.int64), np.zeros((channels, ANALOGS), f32)

    def restore(self, state: State) -> None:
        super().restore(state | {name: pad_left(state[name], self.offsets) for name in ("offsets", "shapes")})

    def calls(self, history: History) -> Steps:
        """Write how many rows ago each neighbour was, and weights that sum to one or zero."""
        yield call(_search, history.view, self.unit, self.offsets, self.shapes, self.lags, self.weights)


@kernel
def _search(past: HistoryView, unit: Array, offsets: Array, shapes: Array, lags: Array, weights: Array) -> None:
    age, calm, oldest = past.age, past.calm, past.end - 1 - OLDEST
    distances, means = scratch((min(GROUP, len(age)), SEARCHED + LANES), f32), scratch(GROUP, f32)
    shared, best = scratch(SEARCHED + LANES, f32), scratch(BUCKETS, np.int32)
    for first in range(0, len(age), GROUP):
        members, started, reach = min(GROUP, len(age) - first), 0, 0
        # Neighbours then keep their lags on three rows in seven. On every other row, a season of two would fool them.
        if past.steps % 7 % 2 and have_settled(past, first, members):
            continue
        for c in range(first, first + members):
            started, reach = started + (age[c] > 0), max(reach, age[c])
        start = max(SEARCHED - reach - BUCKETS, 0) // BUCKETS * BUCKETS  # Older moments lie well before the first row.
        clear(shared[start:])
        for m in range(members):
            c, own = first + m, distances[m, start:]
            rescale, unit[c] = f32(min(unit[c] / calm[c], 2.0)), calm[c]
            series = past.values[c, oldest + start : past.end]
            total = _compare(
                series, calm[c], rescale, offsets[c, start - SEARCHED :], shapes[c, start - SEARCHED :], own
            )
            means[m] = total / (SEARCHED - start) + 1e-3
            _pool(own, f32(1) / means[m], past.measured[c, oldest + start :], shared[start:SEARCHED])
        for m in range(members):
            own_share, group_share = f32((1 - GROUP_SHARE) / means[m]), f32(GROUP_SHARE / max(started, 1))
            best_of_buckets(distances[m], own_share, shared, group_share, start, best)
            choose(best, lags[first + m], weights[first + m])


@kernel
def _compare(series: Array, unit: float, rescale: Single, offsets: Array, shapes: Array, distances: Array) -> Single:
    now, inverse, total = series[len(series) - 1], 1 / unit, f32(0)
    for j in range(len(offsets)):  # On its own, as a loop with any float64 gets vectors of half the length.
        distances[j] = (now - series[j]) * inverse
    for j in range(len(offsets)):
        apart = min(max(distances[j], f32(-FARTHEST)), f32(FARTHEST))
        offset, shape = rescale * offsets[j], rescale * shapes[j]
        deviation = apart - offset + f32(1e-9)  # Never subnormal, which is slow.
        offsets[j] = offset + deviation * f32(1 / SHAPE_MEMORY)
        shapes[j] = shape = shape + (abs(deviation) + f32(1e-9) - shape) * f32(1 / SHAPE_MEMORY)
        distances[j] = distance = shape + f32(LEVEL_WEIGHT) * abs(apart) + f32(LATEST_WEIGHT) * abs(deviation)
        total += distance
    return total


@kernel
def _pool(own: Array, share: Single, measured: Array, shared: Array) -> None:
    """Add a channel's distances to those of its group, and then rule out its fills."""
    for j in range(len(shared)):
        shared[j] += share * own[j]
        own[j] += f32(UNMEASURED) * f32(np.int32(not measured[j]))
    store(own, len(shared), filled(UNMEASURED))


@kernel
def best_of_buckets(own: Array, own_share: Single, shared: Array, group_share: Single, start: int, best: Array) -> None:
    """Write the best score of each bucket, of the candidates from `start` on. Candidate j is in bucket j % BUCKETS."""
    least = scratch(BUCKETS + LANES, f32)
    for first in range(0, BUCKETS, LANES):
        nearest = filled(np.inf)
        for depth in range(start // BUCKETS, 2**DEPTH_BITS):
            j = depth * BUCKETS + first
            distances = own_share * load(own, j) + group_share * load(shared, j)
            nearest = min(tagged(distances, depth, DEPTH_BITS), nearest)
        store(least, first, nearest)
    for bucket in range(BUCKETS):
        distance = EXCLUDED if least[bucket] > f32(1e10) else np.int32(min(RESOLUTION * least[bucket], EXCLUDED - 1))
        depth = f32(least[bucket]).view(np.int32) & 2**DEPTH_BITS - 1
        best[bucket] = distance << INDEX_BITS | depth * BUCKETS + bucket


@kernel
def _threshold(best: Array) -> int:
    """A score that exactly ANALOGS are below, by bisection. There is one, as no two buckets have the same."""
    low, high, below = -(2**31), 2**31, 0
    while below != ANALOGS:
        middle, count = (low + high) // 2, np.int32(0)
        for bucket in range(BUCKETS):
            count = np.int32(count + np.int32(best[bucket] < np.int32(middle)))
        below = int(count)
        low, high = (middle, high) if below < ANALOGS else (low, middle)
    return middle


@kernel
def choose(best: Array, lags: Array, weights: Array) -> None:
    """Keep the nearest of the buckets' best, and weigh them by how far they are inside the furthest."""
    chosen, count, limit = scratch(ANALOGS + 1, np.int32), 0, _threshold(best)
    for bucket in range(BUCKETS):
        chosen[np.uint64(count)] = best[bucket]
        count += best[bucket] < limit
    edge, total = 0.0, 1e-30
    for k in range(ANALOGS):
        distance = chosen[k] >> INDEX_BITS
        lags[k], weights[k] = OLDEST - chosen[k] % 2**INDEX_BITS, distance
        edge = max(edge, min(EDGE_FACTOR * distance + EDGE_MARGIN, EXCLUDED)) if distance < EXCLUDED else edge
    for k in range(ANALOGS):
        weights[k] = max(edge - weights[k], 0.0) ** 2
        total += weights[k]
    for k in range(ANALOGS):
        weights[k] /= total
