"""Epsilon-SVR on a sliding window of samples, continued from its last solution on every row."""

import numpy as np

from streamforecast.model.features import COMPONENTS
from streamforecast.model.kernel import Array, clip, dot, exp_negative, kernel
from streamforecast.model.state import Stateful

# Targets are divided by their typical size, and features have a mean square length near one.
COST = 0.3
EPSILON = 0.05
GAMMA = 1.6
FADING, FADING_IN_DRIFT = 0.1, 1.0  # The oldest share of the window, over which a sample's cost falls to zero.
SWEPT, NEAREST = 8, 4  # Samples visited on each row: spread over the window, and like the present.
TREND_RATE = 0.02
TREND_CLIP = 1.0
SIZE_MEMORY = 4096
OUTLIER = 10.0
GOLDEN = (5**0.5 - 1) / 2


class SlidingSvr(Stateful):
    """For each source, several outputs over one set of samples: a linear trend, and an SVR of what that leaves.

    The SVR has a Gaussian kernel and no bias, and minimises b'Kb / 2 - y'b + EPSILON |b| over the `duals` b, within
    |b| <= COST * unit, by coordinate descent. K is not stored: computing a row is as quick as fetching it from main
    memory, serves every output, and leaves nothing to go stale or to gather rounding errors.
    """

    def __init__(self, sources: int, slots: int, outputs: int) -> None:
        self.inputs = np.zeros((sources, COMPONENTS, slots), np.float32)
        self.norms = np.zeros((sources, slots), np.float32)
        self.units = np.ones((sources, slots), np.float32)
        self.duals = np.zeros((sources, outputs, slots), np.float32)
        self.trends = np.zeros((sources, outputs, COMPONENTS), np.float32)
        self.sizes = np.zeros((sources, outputs))
        self.counts = np.zeros((sources, outputs), np.int64)
        self.swept = np.zeros(sources, np.int64)
        self._rows = np.zeros((2, slots), np.float32)
        self._vector = np.zeros(COMPONENTS, np.float32)

    def step(
        self, slots: Array, vectors: Array, units: Array, targets: Array, added: Array, drifting: Array, out: Array
    ) -> None:
        """Store a batch of samples, improve the solution, and write the outputs for the batch's first vector.

        slots     (sources, batch): where each vector and unit goes; negative for nowhere. The first is a new sample,
                  and the others are old ones, described afresh.
        targets   (sources, outputs, slots), NaN where unknown. A sample's targets are learned in its own unit.
        added     Each source's count of samples; the newest is in slot (added - 1) % slots.
        """
        _step(
            slots,
            vectors,
            units,
            targets,
            added,
            drifting,
            self.inputs,
            self.norms,
            self.units,
            self.duals,
            self.trends,
            self.sizes,
            self.counts,
            self.swept,
            self._rows,
            self._vector,
            out,
        )


@kernel
def _step(
    slots: Array,
    vectors: Array,
    new_units: Array,
    targets: Array,
    added: Array,
    drifting: Array,
    inputs: Array,
    norms: Array,
    units: Array,
    duals: Array,
    trends: Array,
    sizes: Array,
    counts: Array,
    swept: Array,
    rows: Array,
    vector: Array,
    out: Array,
) -> None:
    likeness, row, window = rows[0], rows[1], rows.shape[1]
    for s in range(len(slots)):
        _store(slots[s], vectors[s], new_units[s], inputs[s], norms[s], units[s], duals[s])
        query, held = vectors[s, 0], min(added[s], window)
        _kernel_row(inputs[s], norms[s], query, likeness)
        fading = window * (FADING_IN_DRIFT if drifting[s] else FADING)
        for visit in range(SWEPT + NEAREST if slots[s, 0] >= 0 else 0):
            if visit < SWEPT:
                swept[s] += 1
                slot = int(swept[s] * GOLDEN % 1 * held)
            else:
                part = visit - SWEPT
                slot = _nearest(likeness, targets[s, 0], part * held // NEAREST, (part + 1) * held // NEAREST)
            for k in range(COMPONENTS):
                vector[k] = inputs[s, k, slot]
            _kernel_row(inputs[s], norms[s], vector, row)
            life = window - (added[s] - 1 - slot) % window
            cost = COST * units[s, slot] * min(life / fading, 1.0)
            for a in range(duals.shape[1]):
                target = targets[s, a, slot] / units[s, slot]
                if np.isnan(target):
                    duals[s, a, slot] = 0
                    continue
                if visit < SWEPT:  # Only these are a fair draw from the window.
                    counts[s, a] += 1
                    size = min(abs(target), OUTLIER * sizes[s, a] + 1)
                    sizes[s, a] = max(sizes[s, a] + (size - sizes[s, a]) / min(counts[s, a], SIZE_MEMORY), 1e-6)
                if sizes[s, a] > 0:
                    residual = _detrend(target / sizes[s, a], vector, trends[s, a], TREND_RATE * (visit < SWEPT))
                    free = duals[s, a, slot] + residual - dot(row, duals[s, a])
                    duals[s, a, slot] = clip(free - clip(free, EPSILON), cost)
        for a in range(duals.shape[1]):
            out[s, a] = (dot(query, trends[s, a]) + dot(likeness, duals[s, a])) * sizes[s, a] * new_units[s, 0]


@kernel
def _store(
    slots: Array, vectors: Array, new_units: Array, inputs: Array, norms: Array, units: Array, duals: Array
) -> None:
    for b in range(len(slots)):
        slot = slots[b]
        if slot >= 0:
            for k in range(COMPONENTS):
                inputs[k, slot] = vectors[b, k]
            norms[slot], units[slot] = dot(vectors[b], vectors[b]), new_units[b]
    if slots[0] >= 0:
        for a in range(len(duals)):
            duals[a, slots[0]] = 0


@kernel
def _kernel_row(inputs: Array, norms: Array, vector: Array, row: Array) -> None:
    """The kernel between a vector and every sample."""
    own = dot(vector, vector)
    for i in range(len(row)):
        row[i] = norms[i] + own
    # Four components at a time: more would not stay in registers, and fewer would wait on stores.
    for k in range(0, COMPONENTS, 4):
        twice = np.float32(2)
        a, b, c, d = twice * vector[k], twice * vector[k + 1], twice * vector[k + 2], twice * vector[k + 3]
        for i in range(len(row)):
            row[i] -= a * inputs[k, i] + b * inputs[k + 1, i] + c * inputs[k + 2, i] + d * inputs[k + 3, i]
    for i in range(len(row)):
        row[i] = exp_negative(np.float32(GAMMA) * row[i])


@kernel
def _nearest(likeness: Array, targets: Array, start: int, stop: int) -> int:
    """The slot in a range that is most like the present, of those with a target."""
    best, most = start, np.float32(0)
    for slot in range(start, stop):
        if likeness[slot] > most and not np.isnan(targets[slot]):
            best, most = slot, likeness[slot]
    return best


@kernel
def _detrend(target: float, vector: Array, trend: Array, rate: float) -> float:
    """Return what the trend leaves of a target, and move the trend down the gradient of Huber's loss."""
    fitted = np.float32(0)
    for k in range(COMPONENTS):
        fitted += trend[k] * vector[k]
    step = np.float32(rate * clip(target - fitted, TREND_CLIP))
    for k in range(COMPONENTS):
        trend[k] += step * vector[k]
    return target - fitted
