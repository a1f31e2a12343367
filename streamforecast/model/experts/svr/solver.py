"""Epsilon-SVR on a sliding window of samples, continued from its last solution on every row."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, dot, entry_kernel, exp_negative, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.experts.svr.features import COMPONENTS, Windows
from streamforecast.model.experts.svr.samples import Samples

# Targets are divided by their typical size, and features have a mean square length near one.
COST = 0.25
EPSILON = 0.05
GAMMA = 2.0
FADING, FADING_IN_DRIFT = 0.05, 1.0  # The oldest share of the window, over which a sample's cost falls to zero.
# Samples visited on each row: spread over the window, and like the present. Kernel rows are computed in threes, and
# the present's own row goes with the first kind.
SWEPT, NEAREST = 5, 3
TREND_RATE = 0.02
TREND_CLIP = 0.7
SIZE_MEMORY = 4096
OUTLIER = 10.0
LIKENESS_BITS, SLOT_BITS = 18, 12  # Of a score in the search for the nearest sample.
GOLDEN = (5**0.5 - 1) / 2


def aligned(shape: tuple[int, ...]) -> Array:
    """Float32 zeros that start on a cache line. Loads that straddle two lines slow a kernel row by a quarter."""
    count = math.prod(shape)
    spare = np.zeros(count + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + count].reshape(shape)


class SvrState(NamedTuple):
    inputs: Array  # The samples' features, (sources, COMPONENTS, slots),
    norms: Array  # their squared lengths,
    units: Array  # and the units in which their targets are learned.
    duals: Array  # (sources, outputs, slots).
    trends: Array
    sizes: Array  # The typical size of each output's targets, over `counts` of them.
    counts: Array
    swept: Array


class Visits(NamedTuple):
    """Scratch space for the present and the samples that a row visits."""

    slots: Array
    probes: Array  # Their features.
    rows: Array  # Their rows of K.


class SlidingSvr(Stateful):
    """For each source, several outputs over one set of samples: a linear trend, and an SVR of what that leaves.

    The SVR has a Gaussian kernel and no bias, and minimises b'Kb / 2 - y'b + EPSILON |b| over the `duals` b, within
    |b| <= COST * unit, by coordinate descent. K is not stored: computing a row is as quick as fetching it from main
    memory, serves every output, and leaves nothing to go stale or to gather rounding errors.
    """

    def __init__(self, sources: int, slots: int, outputs: int) -> None:
        self.arrays = SvrState(
            inputs=aligned((sources, COMPONENTS, slots)),
            norms=aligned((sources, slots)),
            units=np.ones((sources, slots), np.float32),
            duals=aligned((sources, outputs, slots)),
            trends=np.zeros((sources, outputs, COMPONENTS), np.float32),
            sizes=np.zeros((sources, outputs)),
            counts=np.zeros((sources, outputs)),
            swept=np.zeros(sources, np.int64),
        )
        visits = 1 + SWEPT + NEAREST
        probes = np.zeros((visits, COMPONENTS), np.float32)
        self._visits = Visits(np.zeros(visits, np.int64), probes, aligned((visits, slots)))

    def step(self, batch: Windows, samples: Samples, drifting: Array, out: Array) -> None:
        """Store the batch's vectors, improve the solution, and write the outputs for its first one."""
        _step(self.arrays, batch, samples, drifting, self._visits, out)


@entry_kernel
def _step(state: SvrState, batch: Windows, samples: Samples, drifting: Array, scratch: Visits, out: Array) -> None:
    inputs, norms, units, duals, trends, sizes, counts, swept = state
    visits, probes, rows = scratch
    slots, vectors, targets, added, window = batch.slots, batch.vectors, samples.changes, samples.added, rows.shape[1]
    for s in range(len(slots)):
        _store(state, batch, s)
        held = min(added[s], window)
        for k in range(COMPONENTS):
            probes[0, k] = vectors[s, 0, k]
        # Choose the samples to visit. Probe 0 is the present.
        for v in range(1, len(visits)):
            if v <= SWEPT:
                swept[s] += held > 0
                phase = swept[s] * GOLDEN
                visits[v] = int((phase - np.floor(phase)) * held)
            else:
                part = v - SWEPT - 1
                visits[v] = _nearest(rows[0], targets[s, 0], part * held // NEAREST, (part + 1) * held // NEAREST)
            for k in range(COMPONENTS):
                probes[v, k] = inputs[s, k, visits[v]]
            if v % 3 == 2:
                _kernel_rows(inputs[s], norms[s], probes[v - 2 : v + 1], rows[v - 2], rows[v - 1], rows[v])

        # Minimise exactly along each visited sample's coordinate.
        fading = window * (FADING_IN_DRIFT if drifting[s] else FADING)
        for v in range(1, len(visits)):
            slot = visits[v]
            # Averages would be biased by the nearest samples, by an idle window, and by the tiny units of a lull.
            weight = min(2 * units[s, slot], 1.0) if v <= SWEPT and slots[s, 0] >= 0 else 0.0
            life = window - (added[s] - 1 - slot) % window
            cost = COST * units[s, slot] * min(life / fading, 1.0)
            for a in range(duals.shape[1]):
                target = targets[s, a, slot] / units[s, slot]
                if np.isnan(target):
                    duals[s, a, slot] = 0
                    continue
                if weight > 0:
                    counts[s, a] += weight
                    surprise = min(abs(target), OUTLIER * sizes[s, a] + 1) - sizes[s, a]
                    sizes[s, a] = max(sizes[s, a] + surprise * weight / min(counts[s, a] + 1, SIZE_MEMORY), 1e-6)
                if sizes[s, a] > 0:
                    residual = _detrend(target / sizes[s, a], probes[v], trends[s, a], TREND_RATE * weight)
                    free = duals[s, a, slot] + residual - dot(rows[v], duals[s, a])
                    duals[s, a, slot] = clip(free - clip(free, EPSILON), cost)

        for a in range(duals.shape[1]):
            out[s, a] = (dot(probes[0], trends[s, a]) + dot(rows[0], duals[s, a])) * sizes[s, a] * batch.units[s, 0]


@kernel
def _store(state: SvrState, batch: Windows, s: int) -> None:
    for b, slot in enumerate(batch.slots[s]):
        if slot >= 0:
            vector = batch.vectors[s, b]
            for k in range(COMPONENTS):
                state.inputs[s, k, slot] = vector[k]
            state.norms[s, slot], state.units[s, slot] = dot(vector, vector), batch.units[s, b]
    if batch.slots[s, 0] >= 0:
        for a in range(state.duals.shape[1]):
            state.duals[s, a, batch.slots[s, 0]] = 0


@kernel
def _kernel_rows(inputs: Array, norms: Array, probes: Array, first: Array, second: Array, third: Array) -> None:
    """The kernel between three vectors and every sample.

    Most of the method's time is spent here. Three vectors by four components is what AVX2's registers hold.
    """
    half = np.float32(0.5)
    for row, probe in ((first, probes[0]), (second, probes[1]), (third, probes[2])):
        own = dot(probe, probe)
        for i in range(len(row)):
            row[i] = half * (norms[i] + own)
    for k in range(0, COMPONENTS, 4):
        a0, a1, a2, a3 = probes[0, k], probes[0, k + 1], probes[0, k + 2], probes[0, k + 3]
        b0, b1, b2, b3 = probes[1, k], probes[1, k + 1], probes[1, k + 2], probes[1, k + 3]
        c0, c1, c2, c3 = probes[2, k], probes[2, k + 1], probes[2, k + 2], probes[2, k + 3]
        for i in range(len(first)):
            x0, x1, x2, x3 = inputs[k, i], inputs[k + 1, i], inputs[k + 2, i], inputs[k + 3, i]
            first[i] = first[i] - a0 * x0 - a1 * x1 - a2 * x2 - a3 * x3
            second[i] = second[i] - b0 * x0 - b1 * x1 - b2 * x2 - b3 * x3
            third[i] = third[i] - c0 * x0 - c1 * x1 - c2 * x2 - c3 * x3
    for row in (first, second, third):
        for i in range(len(row)):
            row[i] = exp_negative(np.float32(2 * GAMMA) * row[i])


@kernel
def _nearest(likeness: Array, targets: Array, start: int, stop: int) -> int:
    """The slot in a range that is most like the present, of those with a target."""
    likeness, targets, best = likeness[start:stop], targets[start:stop], np.int32(0)
    for i in range(len(likeness)):
        # With the index in the low bits of the score, the search is one maximum, which vectorises.
        score = np.int32(np.int32(likeness[i] * np.float32(2**LIKENESS_BITS)) << SLOT_BITS | i)
        best = max(best, np.int32(0) if np.isnan(targets[i]) else score)
    return start + int(best) % 2**SLOT_BITS


@kernel
def _detrend(target: float, vector: Array, trend: Array, rate: float) -> float:
    """Return what the trend leaves of a target, and move the trend down the gradient of Huber's loss."""
    fitted: Any = np.float32(0)
    for k in range(COMPONENTS):
        fitted += trend[k] * vector[k]
    step = np.float32(rate * clip(target - fitted, TREND_CLIP))
    for k in range(COMPONENTS):
        trend[k] += step * vector[k]
    return target - fitted
