"""Levenberg-Marquardt training of the network, carried on from row to row.

Patterns of earlier rows live on as a fading quadratic model of their loss: a curvature matrix (the sum of JᵀJ) and a
descent (the downhill gradient at the present weights). A row adds its own patterns, and takes a few damped steps.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, clip, fade_and_add, kernel
from streamforecast.core.simd import LANES, load, store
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
    shapes = (rows, INPUTS), (rows, PARAMETERS), rows, rows, rows, PARAMETERS, PARAMETERS, PARAMETERS, rows
    return Patterns(*(np.zeros(shape, np.float32) for shape in shapes))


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
            line, by_a, by_b = curvature[i], importance[row] * a[i], importance[row + 1] * b[i]
            by_c, by_d = paired * importance[other] * c[i], paired * importance[other + 1] * d[i]
            for j in range(0, PARAMETERS, LANES):
                added = by_a * load(a, j) + (by_b * load(b, j) + (by_c * load(c, j) + (by_d * load(d, j) + TRACE)))
                store(line, j, keep * load(line, j) + added)
            line[i] += np.float32(DIAGONAL_MARGIN) * (by_a * a[i] + by_b * b[i] + by_c * c[i] + by_d * d[i])


@kernel
def improve(
    batch: Patterns, patterns: int, curvature: Array, descent: Array, start: Array, weights: Array, damping: float
) -> float:
    """Try one damped step, keep it if the loss falls, and return the next damping.

    The step is one Gauss-Seidel sweep over the normal equations. What that leaves unsolved stays in `descent`.
    """
    inputs, jacobian, targets, errors, importance, step, rest, trial, linear = batch
    decay, stiffness = np.float32(WEIGHT_DECAY), np.float32(1 + damping)
    for i in range(PARAMETERS):
        rest[i] = descent[i]
    for i in range(PARAMETERS):
        move = (rest[i] - decay * (weights[i] - start[i])) / (stiffness * (curvature[i, i] + decay))
        step[i] = move
        fade_and_add(rest, curvature[i], -move, 1)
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
