"""From a window of a source to the input of its SVR: wavelet coefficients, then their principal components."""

import numpy as np
import pywt

from streamforecast.core.kernel import Array, fade_and_add, kernel, short_dot
from streamforecast.core.state import Stateful

LAGS = 32
COMPONENTS = 16
AGE_DECAY, OCTAVE_DECAY = 0.87, 0.9  # A coefficient's weight falls by these for each place back, and each octave up.
PRESENT_WEIGHT = 1.5  # A factor for the level, and for the newest detail of each octave.
MEMORY = 1024  # Windows over which sizes and moments are averaged.
PCA_STEP = 4.0  # Over the total variance.
SOFT_LIMIT = 8.0  # In typical sizes. No coefficient passes it, and no step counts for more in a window's unit.
UNIT_STEPS = 16
LULL = 4.0  # A window's unit is at most this many of its own steps, so that forecasts die down with the source.


def wavelet_basis() -> tuple[Array, Array]:
    """The matrix that takes a window to its details, (LAGS - 1, LAGS), and their weights, with the level's last.

    The weights leave PCA the fine details of the newest values, and only the coarse details of the older ones.
    Haar's wavelet is the one that neither wraps a window's ends together nor invents values beyond them.
    """
    _, *details = pywt.wavedec(np.eye(LAGS), "haar", axis=0)
    rows, weights = [], []
    for octave, level in enumerate(reversed(details)):
        for age, row in enumerate(level[::-1]):
            rows.append(row)
            weights.append(AGE_DECAY**age * OCTAVE_DECAY**octave * (1 if age else PRESENT_WEIGHT))
    emphasis = np.array([*weights, PRESENT_WEIGHT])
    return np.array(rows), emphasis / np.linalg.norm(emphasis)


class Features(Stateful):
    """For each source, the typical size of each coefficient, and `components`, which span their principal subspace."""

    def __init__(self, sources: int) -> None:
        basis, weights = wavelet_basis()
        self._basis, self._weights = basis.astype(np.float32), weights.astype(np.float32)
        heaviest = np.eye(LAGS, dtype=np.float32)[np.argsort(-weights, kind="stable")[:COMPONENTS]]
        self.seen = np.zeros(sources, np.int64)
        self.sizes = np.zeros((sources, LAGS), np.float32)
        self.moments = np.zeros((sources, LAGS, LAGS), np.float32)
        self.components = np.tile(heaviest, (sources, 1, 1))
        self._scratch = np.zeros((2, LAGS), np.float32)

    def extract(self, windows: Array, levels: Array, slots: Array, vectors: Array, units: Array) -> None:
        """Describe a batch of each source's windows, after learning from the first if it has a slot.

        windows   (sources, batch, LAGS), each less its newest value, which is in `levels`.
        vectors   Receives the features, (sources, batch, COMPONENTS).
        units     Receives the size of a step in each window, in which its shape and its future are measured.
        """
        _extract(
            windows,
            levels,
            slots,
            self._basis,
            self._weights,
            self.seen,
            self.sizes,
            self.moments,
            self.components,
            vectors,
            units,
            self._scratch,
        )


@kernel
def _extract(
    windows: Array,
    levels: Array,
    slots: Array,
    basis: Array,
    weights: Array,
    seen: Array,
    sizes: Array,
    moments: Array,
    components: Array,
    vectors: Array,
    units: Array,
    scratch: Array,
) -> None:
    coefficients, pull = scratch[0], scratch[1]
    for s in range(len(windows)):
        for b in range(windows.shape[1]):
            units[s, b] = _transform(windows[s, b], levels[s, b], basis, coefficients)
            # A flat window teaches nothing, and a long run of them would decay the moments into slow subnormals.
            learning = b == 0 and slots[s, 0] >= 0 and short_dot(windows[s, 0], windows[s, 0]) > 0
            seen[s] += learning
            rate = np.float32(1 / min(seen[s], MEMORY) if learning else 0.0)
            _standardise(coefficients, weights, sizes[s], rate)
            if learning:
                _track(coefficients, rate, moments[s], components[s], seen[s] % COMPONENTS, pull)
            for k in range(COMPONENTS):
                vectors[s, b, k] = short_dot(coefficients, components[s, k])


@kernel
def _transform(window: Array, level: float, basis: Array, coefficients: Array) -> float:
    """Write a window's coefficients, and return its unit: halfway from a typical step, 1, to its own recent steps."""
    steps = np.float32(0)
    for t in range(LAGS - UNIT_STEPS, LAGS):
        steps += min(abs(window[t] - window[t - 1]), np.float32(SOFT_LIMIT))
    recent = steps / UNIT_STEPS
    unit = min((1 + recent) / 2, LULL * recent + 1e-4)
    for j in range(LAGS - 1):
        coefficients[j] = short_dot(window, basis[j]) * np.float32(1 / unit)
    coefficients[LAGS - 1] = level
    return float(unit)


@kernel
def _standardise(coefficients: Array, weights: Array, sizes: Array, rate: np.float32) -> None:
    for j in range(len(sizes)):
        sizes[j] += rate * (min(abs(coefficients[j]), np.float32(SOFT_LIMIT) * sizes[j] + np.float32(1)) - sizes[j])
        sizes[j] = max(sizes[j], np.float32(1e-3))
        standard = coefficients[j] / sizes[j]
        softening = np.sqrt(np.float32(1) + standard * standard * np.float32(SOFT_LIMIT**-2))
        coefficients[j] = weights[j] * standard / softening


@kernel
def _track(coefficients: Array, rate: np.float32, moments: Array, components: Array, turn: int, pull: Array) -> None:
    """Update the second moments, and move one component toward the principal subspace by a damped power step.

    It moves at right angles to all the components, so they never spin within the subspace, which would put the
    stored samples out of date for nothing: a Gaussian kernel sees only the subspace.
    """
    trace = np.float32(1e-6)
    for i in range(LAGS):
        fade_and_add(moments[i], coefficients, rate * coefficients[i], 1 - rate)
        pull[i] = short_dot(moments[i], components[turn])
        trace += moments[i, i]
    for j in range(len(pull)):
        pull[j] = components[turn, j] + pull[j] * np.float32(PCA_STEP) / trace
    for k in range(COMPONENTS):
        overlap = short_dot(pull, components[k]) * np.float32(k != turn)
        fade_and_add(pull, components[k], -overlap, 1)
    length = np.sqrt(short_dot(pull, pull))
    for j in range(len(pull)):
        components[turn, j] = pull[j] / length
