"""Epsilon-SVR on a sliding window of samples, continued from its last solution on every row."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, clip, dot, exp_negative, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import LANES, aligned, load, store, total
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
PROBES = 1 + SWEPT + NEAREST
BLOCK = LANES  # Samples whose features lie side by side.
TREND_RATE = 0.02
TREND_CLIP = 0.7
SIZE_MEMORY = 4096
OUTLIER = 10.0
LIKENESS_BITS, SLOT_BITS = 18, 12  # Of a score in the search for the nearest sample.
GOLDEN = (5**0.5 - 1) / 2


class SvrState(NamedTuple):
    inputs: Array  # The samples' features and half their squared length, (sources, blocks, COMPONENTS + 1, BLOCK).
    units: Array  # Those in which their targets are learned.
    duals: Array  # (sources, outputs, slots).
    trends: Array
    sizes: Array  # The typical size of each output's targets, over `counts` of them.
    counts: Array
    swept: Array
    window: int


class SlidingSvr(Stateful):
    """For each source, several outputs over one set of samples: a linear trend, and an SVR of what that leaves.

    The SVR has a Gaussian kernel and no bias, and minimises b'Kb / 2 - y'b + EPSILON |b| over the `duals` b, within
    |b| <= COST * unit, by coordinate descent. K is not stored: computing a row is as quick as fetching it from main
    memory, serves every output, and leaves nothing to go stale or to gather rounding errors.
    """

    def __init__(self, sources: int, slots: int, outputs: int, window: int) -> None:
        """There are as many `slots` as the `window` has, unless they will never all be filled."""
        self.arrays = SvrState(
            inputs=aligned((sources, -(-slots // BLOCK), COMPONENTS + 1, BLOCK)),
            units=np.ones((sources, slots), np.float32),
            duals=aligned((sources, outputs, slots)),
            trends=aligned((sources, outputs, COMPONENTS)),
            sizes=np.zeros((sources, outputs)),
            counts=np.zeros((sources, outputs)),
            swept=np.zeros(sources, np.int64),
            window=window,
        )

    def calls(self, batch: Windows, samples: Samples, drifting: Array, out: Array) -> Steps:
        """Store the batch's vectors, improve the solution, and write the outputs for its first one."""
        yield call(_step, self.arrays, batch, samples, drifting, out)


@kernel
def _step(state: SvrState, batch: Windows, samples: Samples, drifting: Array, out: Array) -> None:
    inputs, units, duals, trends, sizes, counts, swept, window = state
    # For the present and the samples that are visited: their slots, their features, and their rows of K.
    visits, probes = scratch(PROBES, np.int64), scratch((PROBES, COMPONENTS), np.float32)
    rows = scratch((PROBES, inputs.shape[1] * BLOCK), np.float32)
    fits, column = scratch((duals.shape[1], LANES), np.float32), scratch(LANES, np.float32)  # A lane for each probe.
    clear(fits)
    clear(column)
    slots, vectors, targets, added = batch.slots, batch.vectors, samples.changes, samples.added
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
                probes[v, k] = inputs[s, visits[v] // BLOCK, k, visits[v] % BLOCK]
            if v % 3 == 2:
                _kernel_rows(inputs[s], probes[v - 2 :], rows[v - 2 :])

        # Minimise exactly along each visited sample's coordinate.
        for a in range(len(fits)):
            _fit(duals[s, a], rows, fits[a])
        fading = window * (FADING_IN_DRIFT if drifting[s] else FADING)
        for v in range(1, len(visits)):
            slot = visits[v]
            for other in range(PROBES):
                column[other] = rows[other, slot]
            # Averages would be biased by the nearest samples, by an idle window, and by the tiny units of a lull.
            weight = min(2 * units[s, slot], 1.0) if v <= SWEPT and slots[s, 0] >= 0 else 0.0
            life = window - (added[s] - 1 - slot) % window
            cost = COST * units[s, slot] * min(life / fading, 1.0)
            for a in range(duals.shape[1]):
                target, dual = targets[s, a, slot] / units[s, slot], duals[s, a, slot]
                if np.isnan(target):
                    duals[s, a, slot] = 0
                elif weight > 0:
                    counts[s, a] += weight
                    surprise = min(abs(target), OUTLIER * sizes[s, a] + 1) - sizes[s, a]
                    sizes[s, a] = max(sizes[s, a] + surprise * weight / min(counts[s, a] + 1, SIZE_MEMORY), 1e-6)
                if sizes[s, a] > 0 and not np.isnan(target):
                    residual = _detrend(target / sizes[s, a], probes[v], trends[s, a], TREND_RATE * weight)
                    free = dual + residual - fits[a, v]
                    duals[s, a, slot] = clip(free - clip(free, EPSILON), cost)
                store(fits[a], 0, load(fits[a], 0) + (duals[s, a, slot] - dual) * load(column, 0))

        for a in range(duals.shape[1]):
            out[s, a] = (dot(probes[0], trends[s, a]) + fits[a, 0]) * sizes[s, a] * batch.units[s, 0]


@kernel
def _store(state: SvrState, batch: Windows, s: int) -> None:
    for b, slot in enumerate(batch.slots[s]):
        if slot >= 0:
            vector, block = batch.vectors[s, b], state.inputs[s, slot // BLOCK]
            for k in range(COMPONENTS):
                block[k, slot % BLOCK] = vector[k]
            block[COMPONENTS, slot % BLOCK], state.units[s, slot] = dot(vector, vector) / 2, batch.units[s, b]
    if batch.slots[s, 0] >= 0:
        for a in range(state.duals.shape[1]):
            state.duals[s, a, batch.slots[s, 0]] = 0


@kernel
def _kernel_rows(inputs: Array, probes: Array, rows: Array) -> None:
    """The kernel between the first three probes and every sample. Most of the method's time is spent here."""
    a, b, c, half, scale = probes[0], probes[1], probes[2], np.float32(0.5), np.float32(2 * GAMMA)
    own_a, own_b, own_c = half * dot(a, a), half * dot(b, b), half * dot(c, c)
    for i in range(len(inputs)):
        block = inputs[i]
        lengths = load(block[COMPONENTS], 0)
        to_a, to_b, to_c = lengths + own_a, lengths + own_b, lengths + own_c
        for k in range(COMPONENTS):
            feature = load(block[k], 0)
            to_a, to_b, to_c = to_a - a[k] * feature, to_b - b[k] * feature, to_c - c[k] * feature
        for v, distances in enumerate((to_a, to_b, to_c)):
            store(rows[v], i * BLOCK, distances)
    for v in range(3):
        for i in range(0, rows.shape[1], LANES):
            store(rows[v], i, exp_negative(scale * load(rows[v], i)))


@kernel
def _fit(duals: Array, rows: Array, fits: Array) -> None:
    """rows @ duals. Nine sums at once keep the processor busy."""
    f0 = f1 = f2 = f3 = f4 = f5 = f6 = f7 = f8 = np.float32(0)
    for i in range(len(duals)):
        dual = duals[i]
        f0, f1, f2 = f0 + dual * rows[0, i], f1 + dual * rows[1, i], f2 + dual * rows[2, i]
        f3, f4, f5 = f3 + dual * rows[3, i], f4 + dual * rows[4, i], f5 + dual * rows[5, i]
        f6, f7, f8 = f6 + dual * rows[6, i], f7 + dual * rows[7, i], f8 + dual * rows[8, i]
    for v, fit in enumerate((f0, f1, f2, f3, f4, f5, f6, f7, f8)):
        fits[v] = fit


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
    features, slopes = load(vector, 0), load(trend, 0)
    residual = target - total(slopes * features)
    store(trend, 0, slopes + rate * clip(residual, TREND_CLIP) * features)
    return residual
