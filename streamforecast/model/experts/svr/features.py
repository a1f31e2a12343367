"""From a window of a source to the input of its SVR: wavelet coefficients, then their principal components."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pywt

from streamforecast.core.kernel import Array, fade_and_add, kernel, scratch, short_dot
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import LANES, aligned
from streamforecast.core.state import Stateful
from streamforecast.model.learners.matmul import WIDTH, multiply, multiply_transposed

WINDOW_ROWS = WIDTH
COMPONENTS = LANES
CUTS = 4  # Windows cut on each row: the newest, and old ones again, as the separation and the features move.
AGE_DECAY, OCTAVE_DECAY = 0.87, 0.9  # A coefficient's weight falls by these for each place back, and each octave up.
PRESENT_WEIGHT = 1.5  # A factor for the level, and for the newest detail of each octave.
PCA_MEMORY = 1024  # Windows over which sizes and moments are averaged.
PCA_STEP = 4.0  # Over the total variance.
SOFT_LIMIT = 8.0  # In typical sizes. No coefficient passes it, and no step counts for more in a window's unit.
UNIT_STEPS = 16
LULL = 4.0  # A window's unit is at most this many of its own steps, so that forecasts die down with the source.


@cache
def wavelet_basis() -> tuple[Array, Array]:
    """The matrix whose columns take a window to its details, and their weights. The last place is left for the level.

    The weights leave PCA the fine details of the newest values, and only the coarse details of the older ones.
    Haar's wavelet is the one that neither wraps a window's ends together nor invents values beyond them.
    """
    _, *details = pywt.wavedec(np.eye(WINDOW_ROWS), "haar", axis=0)
    rows, weights = [], []
    for octave, level in enumerate(reversed(details)):
        for age, row in enumerate(level[::-1]):
            rows.append(row)
            weights.append(AGE_DECAY**age * OCTAVE_DECAY**octave * (1 if age else PRESENT_WEIGHT))
    basis = aligned((WINDOW_ROWS, WINDOW_ROWS), np.column_stack([*rows, np.zeros(WINDOW_ROWS)]))
    emphasis = np.array([*weights, PRESENT_WEIGHT])
    return basis, (emphasis / np.linalg.norm(emphasis)).astype(np.float32)


class Windows(NamedTuple):
    """A row's batch for each source, (sources, CUTS, ...), as it goes from the history to the SVR."""

    slots: Array  # Where each goes among the samples; negative for nowhere. The first is the newest window.
    shapes: Array  # Each window less its newest value,
    levels: Array  # and that value.
    vectors: Array  # Its features.
    units: Array  # The size of a step in it, in which its shape and its future are measured.


def new_windows(sources: int, batch: int = CUTS) -> Windows:
    shapes, vectors = (aligned((sources, batch, length)) for length in (WINDOW_ROWS, COMPONENTS))
    levels, units = np.zeros((2, sources, batch), np.float32)
    return Windows(np.zeros((sources, batch), np.int64), shapes, levels, vectors, units)


class Pca(NamedTuple):
    seen: Array
    sizes: Array  # The typical size of each of a source's coefficients.
    moments: Array
    components: Array  # They span the principal subspace.


class Features(Stateful):
    def __init__(self, sources: int) -> None:
        weights = wavelet_basis()[1]
        heaviest = np.eye(WINDOW_ROWS, dtype=np.float32)[np.argsort(-weights, kind="stable")[:COMPONENTS]]
        sizes, moments = aligned((sources, WINDOW_ROWS)), aligned((sources, WINDOW_ROWS, WINDOW_ROWS))
        self.pca = Pca(np.zeros(sources, np.int64), sizes, moments, aligned((sources, *heaviest.shape), heaviest))

    def calls(self, batch: Windows) -> Steps:
        """Write the batch's vectors and units, after learning from each source's first window if it has a slot."""
        yield call(_extract, batch, self.pca, *wavelet_basis())


@kernel
def _extract(batch: Windows, pca: Pca, basis: Array, weights: Array) -> None:
    windows, moved = batch.shapes, scratch(WINDOW_ROWS, np.float32)
    transformed = scratch((windows.shape[1], WINDOW_ROWS), np.float32)
    for s in range(len(windows)):
        multiply(windows[s], basis, transformed)
        for b in range(windows.shape[1]):
            coefficients = transformed[b]
            batch.units[s, b] = _rescale(windows[s, b], batch.levels[s, b], coefficients)
            # A flat window teaches nothing, and a long run of them would decay the moments into slow subnormals.
            learning = b == 0 and batch.slots[s, 0] >= 0 and short_dot(windows[s, 0], windows[s, 0]) > 0
            pca.seen[s] += learning
            rate = np.float32(1 / min(pca.seen[s], PCA_MEMORY) if learning else 0.0)
            _standardise(coefficients, weights, pca.sizes[s], rate)
            if learning:
                _track(coefficients, rate, pca.moments[s], pca.components[s], pca.seen[s] % COMPONENTS, moved)
        multiply_transposed(transformed, pca.components[s], batch.vectors[s])


@kernel
def _rescale(window: Array, level: float, coefficients: Array) -> float:
    """Put a window's details into its unit, and return that: halfway from a typical step, 1, to its recent steps."""
    steps = np.float32(0)
    for t in range(WINDOW_ROWS - UNIT_STEPS, WINDOW_ROWS):
        steps += min(abs(window[t] - window[t - 1]), np.float32(SOFT_LIMIT))
    recent = steps / UNIT_STEPS
    unit = min((1 + recent) / 2, LULL * recent + 1e-4)
    for j in range(len(coefficients)):
        coefficients[j] *= np.float32(1 / unit)
    coefficients[WINDOW_ROWS - 1] = level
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
def _track(coefficients: Array, rate: np.float32, moments: Array, components: Array, turn: int, moved: Array) -> None:
    """Update the second moments, and move one component toward the principal subspace by a damped power step.

    It moves at right angles to all the components, so they never spin within the subspace, which would put the
    stored samples out of date for nothing: a Gaussian kernel sees only the subspace.
    """
    trace = np.float32(1e-6)
    for i in range(WINDOW_ROWS):
        fade_and_add(moments[i], coefficients, rate * coefficients[i], 1 - rate)
        moved[i] = short_dot(moments[i], components[turn])
        trace += moments[i, i]
    for j in range(len(moved)):
        moved[j] = components[turn, j] + moved[j] * np.float32(PCA_STEP) / trace
    for k in range(COMPONENTS):
        overlap = short_dot(moved, components[k]) * np.float32(k != turn)
        fade_and_add(moved, components[k], -overlap, 1)
    length = np.sqrt(short_dot(moved, moved))
    for j in range(len(moved)):
        components[turn, j] = moved[j] / length
