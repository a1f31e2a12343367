"""Levenberg-Marquardt training of the network, carried on from row to row.

Patterns of earlier rows live on as a fading quadratic model of their loss: a curvature matrix (the sum of JᵀJ) and a
descent (the downhill gradient at the present weights). A row adds its own patterns, and takes a few damped steps.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, Single, clip, fade_and_add, kernel, scratch, short_dot
from streamforecast.core.simd import HALF, aligned, load_half, store
from streamforecast.model.experts.neural.network import (
    AREA_ROWS,
    INPUTS,
    NEXT_STEP,
    PARAMETERS,
    Scaling,
    differentiate,
    read_inputs,
    respond,
)

MOST_PATTERNS = 3
WEIGHT_DECAY = 3.0  # The pull of each weight back to where it started.
HUBER = 0.7  # Beyond this many usual errors the loss is the absolute error, so that forecasts are near medians.
ERROR_RATE = 0.004
LEAST_ERROR = 0.02
LEAST_DAMPING = 0.01
MOST_DAMPING = 100.0
AREA_WEIGHT = 0.5
TARGET_LIMIT = 1e3
PATTERN_STRIDE = 0.6180339887  # The golden ratio, whose multiples spread evenly.
DIAGONAL_MARGIN = 1e-4  # Added to the curvature's diagonal, relatively, so that rounding cannot make it indefinite.
# The curvature is symmetric, so a row is stored only from the half vector that holds its diagonal on.
# Element (i, j) is at ROW_ORIGINS[i] + j.
_lengths = PARAMETERS - np.arange(PARAMETERS) // HALF * HALF
ROW_ORIGINS, CURVATURE_SIZE = _lengths.cumsum() - PARAMETERS, int(_lengths.sum())


class Patterns(NamedTuple):
    """Scratch space. A pattern takes two rows, one for each output."""

    inputs: Array
    jacobian: Array
    targets: Array
    errors: Array
    importance: Array
    step: Array
    rest: Array  # The descent that is left after the step.
    trial: Array
    linear: Array  # The errors after the step, as the Jacobian predicts them.


def new_patterns() -> Patterns:
    rows = 2 * MOST_PATTERNS
    by_row, by_weight = (rows,), (PARAMETERS,)
    shapes = (rows, INPUTS), (rows, PARAMETERS), by_row, by_row, by_row, by_weight, by_weight, by_weight, by_row
    return Patterns(*map(aligned, shapes))


@kernel
def draw(
    series: Array,
    measured: Array,
    age: int,
    span: int,
    scaling: Scaling,
    patterns: int,
    weights: Array,
    usual: Array,
    batch: Patterns,
) -> None:
    """Linearise the newest pattern whose target is known, and older ones spread evenly over the last `span` rows.

    `usual` holds each output's usual error, and follows the newest pattern's. Only measured values are targets.
    """
    inputs, jacobian, targets, errors, importance = batch[:5]
    for row in range(2 * patterns):
        output = row % 2
        ahead = 1 if output == NEXT_STEP else AREA_ROWS
        choices = span - ahead
        back = 0
        if row >= 2 and choices > 0:
            back = int((age % 2**32 * PATTERN_STRIDE + row // 2 / (patterns - 1)) % 1 * choices)
        origin = len(series) - 1 - ahead - back
        total, known = 0.0, 0
        for t in range(origin + 1, origin + ahead + 1):
            if measured[np.uint64(t)]:
                total += series[np.uint64(t)] - series[origin]
                known += 1
        unit = read_inputs(series, origin, scaling, inputs, row)[output]
        targets[row] = clip(total / (max(known, 1) * unit), TARGET_LIMIT)
        errors[row] = targets[row] - differentiate(weights, inputs, row, output, jacobian)
        importance[row] = 0
        if choices > 0 and 2 * known >= ahead and (output == NEXT_STEP or scaling.energy):
            size = abs(errors[row])
            if row < 2:
                rate = max(ERROR_RATE, 1 / (choices + 1))
                usual[output] = max(usual[output] + rate * (min(size, 10 * usual[output]) - usual[output]), LEAST_ERROR)
            share = (1.0 if output == NEXT_STEP else AREA_WEIGHT) / patterns
            importance[row] = share / (usual[output] * max(size, HUBER * usual[output]))


@kernel
def absorb(batch: Patterns, patterns: int, fade: float, curvature: Array, descent: Array) -> None:
    """Fade the quadratic model, and add the batch to it."""
    jacobian, errors, importance = batch.jacobian, batch.errors, batch.importance
    for row in range(2 * patterns):
        fade_and_add(descent, jacobian[row], importance[row] * errors[row], np.float32(fade if row == 0 else 1.0))
    for row in range(0, 2 * patterns, 4):  # Two patterns share a pass. An odd one is paired with itself, for nothing.
        other, paired = min(row + 2, 2 * patterns - 2), np.float32(row + 2 < 2 * patterns)
        a, b, c, d = jacobian[row], jacobian[row + 1], jacobian[other], jacobian[other + 1]
        keep = np.float32(1.0 if row else fade)
        for i in range(PARAMETERS):
            line, by_a, by_b = curvature[ROW_ORIGINS[i] :], importance[row] * a[i], importance[row + 1] * b[i]
            by_c, by_d = paired * importance[other] * c[i], paired * importance[other + 1] * d[i]
            for j in range(i // HALF * HALF, PARAMETERS, HALF):
                added = by_c * load_half(c, j) + (by_d * load_half(d, j) + TRACE)
                added = by_a * load_half(a, j) + (by_b * load_half(b, j) + added)
                store(line, j, keep * load_half(line, j) + added)
            line[i] += np.float32(DIAGONAL_MARGIN) * (by_a * a[i] + by_b * b[i] + by_c * c[i] + by_d * d[i])


@kernel
def _sweep(
    curvature: Array, descent: Array, start: Array, weights: Array, stiffness: Single, step: Array, rest: Array
) -> None:
    """Solve for each weight's `step` in turn. `rest` gets descent - curvature @ step."""
    decay, gains = np.float32(WEIGHT_DECAY), scratch(PARAMETERS, np.float32)
    for i in range(PARAMETERS):
        gains[i], rest[i] = np.float32(1) / (stiffness * (curvature[ROW_ORIGINS[i] + i] + decay)), descent[i]
        step[i] = decay * (weights[i] - start[i])
    for first in range(0, PARAMETERS, HALF):
        for i in range(first, first + HALF):
            line = curvature[ROW_ORIGINS[i] :]
            step[i] = move = (rest[i] - step[i]) * gains[i]
            for j in range(first, PARAMETERS, HALF):
                store(rest, j, load_half(rest, j) - move * load_half(line, j))
    for first in range(HALF, PARAMETERS, HALF):  # What is not stored, from its mirror image.
        for i in range(first - HALF, first):
            rest[i] -= short_dot(step[first:], curvature[ROW_ORIGINS[i] + first :])


@kernel
def improve(
    batch: Patterns, patterns: int, curvature: Array, descent: Array, start: Array, weights: Array, damping: float
) -> float:
    """Try one damped step, keep it if the loss falls, and return the next damping.

    The step is one Gauss-Seidel sweep over the normal equations. What that leaves unsolved stays in `descent`.
    """
    inputs, jacobian, targets, errors, importance, step, rest, trial, linear = batch
    decay = np.float32(WEIGHT_DECAY)
    _sweep(curvature, descent, start, weights, np.float32(1 + damping), step, rest)
    promised = np.float32(0)
    for i in range(PARAMETERS):
        trial[i] = weights[i] + step[i]
        promised += step[i] * (descent[i] + rest[i] - decay * (weights[i] + trial[i] - start[i] - start[i]))
    if not promised > 1e-9:
        return damping

    # The batch's true loss replaces its linearised share of the promise.
    gained = float(promised)
    for row in range(2 * patterns):
        change = np.float32(0)
        for i in range(PARAMETERS):
            change += jacobian[row, i] * step[i]
        linear[row] = errors[row] - change
        gained += importance[row] * (linear[row] ** 2 - (targets[row] - respond(trial, inputs, row, row % 2)) ** 2)
    if gained > 0:
        for i in range(PARAMETERS):
            weights[i], descent[i] = trial[i], rest[i]
        for row in range(2 * patterns):
            errors[row] = linear[row]
    return max(damping / 3, LEAST_DAMPING) if gained > promised / 2 else min(damping * 4, MOST_DAMPING)
