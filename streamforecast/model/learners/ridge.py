"""Robust online ridge regression from a row's inputs straight to each step ahead."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, fade_and_add, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import LANES, Vector, aligned, filled, load, padded, store
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Knots, between, place_knots
from streamforecast.model.prepare.history import FARTHEST, History, HistoryView

f32 = np.float32
COORDINATES = 8  # Weights solved for in one row; the rest wait their turn.
INPUT_SIGMAS = 8.0
DRIFT_MEMORY, TYPICAL_ERROR_MEMORY = 50, 300.0
OUTLYING, ERROR_SLACK = 10, 0.1  # An error counts as at most so many typical ones, plus this.
LEAST_SQUARE, PRIOR_SAMPLES = 0.002, 10  # Of an input: one that has hardly moved yet may be about to.
LEAST_SURPRISE = 0.2  # Added to a sample's relative error, whose inverse is its weight.


class RidgeState(NamedTuple):
    past_inputs: Array  # (channels, horizon, inputs).
    past_forecasts: Array  # Uncorrected, at each knot; then their unit, or 0.
    gram: Array
    moments: Array  # (channels, inputs, knots), as are the weights.
    weights: Array
    typical_error: Array
    mass: Array  # The faded sum of the samples' weights,
    samples: Array  # and their faded count.


class Ridge(Stateful):
    """Corrects a forecast by a linear function of `inputs`, which the caller fills before each step.

    Their number is a multiple of eight. Samples are weighted by the inverse of their error, which approximates least
    absolute error. The penalty is relative to each input's own size, and counts as that many samples.
    """

    def __init__(self, channels: int, horizon: int, inputs: int, memory: int, penalty: float) -> None:
        self._knots = knots = place_knots(horizon)
        self._memory, self._penalty = int(memory), float(penalty)
        self.inputs = aligned((channels, inputs))
        self.arrays = RidgeState(
            past_inputs=aligned((channels, horizon, inputs)),
            past_forecasts=np.zeros((channels, horizon, knots.size + 1)),
            gram=aligned((channels, inputs, inputs)),
            moments=aligned((channels, inputs, padded(knots.size))),
            weights=aligned((channels, inputs, padded(knots.size))),
            typical_error=np.zeros((channels, knots.size)),
            mass=np.zeros(channels),
            samples=np.zeros(channels),
        )

    def skip(self) -> None:
        self.arrays.past_forecasts[:] = 0

    def calls(self, history: History, out: Array) -> Steps:
        """Learn from the forecast whose last step has just come true, and correct `out`, (channels, horizon)."""
        yield call(_step, history.view, self.arrays, self._knots, self._memory, self._penalty, self.inputs, out)


@kernel
def _step(
    past: HistoryView, state: RidgeState, knots: Knots, memory: int, penalty: float, inputs: Array, out: Array
) -> None:
    by_knot, scored = scratch(state.weights.shape[2], f32), knots.scored
    _learn(past, state, memory, scored[(past.steps - knots.horizon) % len(scored)], by_knot)
    _solve(state, penalty, past.steps * COORDINATES)
    _correct(past, state, inputs, scored[past.steps % len(scored)], knots.places, by_knot, out)


@kernel
def _learn(past: HistoryView, state: RidgeState, memory: int, ahead: Array, targets: Array) -> None:
    horizon = state.past_inputs.shape[1]
    origin, slot = past.end - 1 - horizon, past.steps % horizon
    for c in range(len(state.gram)):
        inputs, forecast = state.past_inputs[c, slot], state.past_forecasts[c, slot]
        if forecast[-1] == 0:
            continue
        surprise, known = 0.0, 0
        for a in range(0, len(targets), LANES):  # A target that was not measured teaches nothing.
            store(targets, a, _apply(state.weights[c], inputs, a))
        for a in range(len(ahead)):
            if past.measured[c, origin + ahead[a]]:
                target = clip((past.values[c, origin + ahead[a]] - forecast[a]) / forecast[-1], FARTHEST)
                error, typical = abs(target - targets[a]), state.typical_error[c, a]
                counted = min(error, OUTLYING * typical + ERROR_SLACK)
                typical += (counted - typical) / min(state.samples[c] + 1, TYPICAL_ERROR_MEMORY)
                targets[a], state.typical_error[c, a] = target, typical
                surprise += error / (typical + 1e-3)
                known += 1
        if known:
            weight = 1 / (surprise / known + LEAST_SURPRISE)
            keep = 1 - 1 / (DRIFT_MEMORY if past.drifting[c] else memory)
            state.mass[c], state.samples[c] = keep * state.mass[c] + weight, keep * state.samples[c] + 1
            for i in range(len(inputs)):
                fade_and_add(state.gram[c, i], inputs, weight * inputs[i], keep)
                fade_and_add(state.moments[c, i], targets, weight * inputs[i], keep)


@kernel
def _apply(weights: Array, inputs: Array, first: int) -> Vector:
    """`inputs @ weights` for LANES knots. Four sums shorten the wait for each addition."""
    a = b = c = d = filled(0)
    for quad in range(np.uint64(len(inputs) // 4)):
        i, j, k, n = 4 * quad, 4 * quad + 1, 4 * quad + 2, 4 * quad + 3
        a, b = a + inputs[i] * load(weights[i], first), b + inputs[j] * load(weights[j], first)
        c, d = c + inputs[k] * load(weights[k], first), d + inputs[n] * load(weights[n], first)
    return (a + b) + (c + d)


@kernel
def _solve(state: RidgeState, penalty: float, turn: int) -> None:
    """Continue Gauss-Seidel on the normal equations from the last solution."""
    gram, moments, weights = state.gram, state.moments, state.weights
    floors, shares = scratch(len(gram), np.float64), scratch(len(gram), np.float64)
    for c in range(len(gram)):
        age = state.samples[c] + PRIOR_SAMPLES
        floors[c] = (LEAST_SQUARE + PRIOR_SAMPLES / (age * np.sqrt(age))) * state.mass[c]
        shares[c] = penalty / (state.samples[c] + 1e-9)
    for k in range(COORDINATES):
        i = (turn + k) % gram.shape[1]
        for c in range(len(gram)):  # Innermost, so that no turn has to wait for the one before.
            damping = shares[c] * (gram[c, i, i] + floors[c]) + 1e-6
            for a in range(0, moments.shape[2], LANES):
                weight = load(weights[c, i], a)
                slope = load(moments[c, i], a) - _apply(weights[c], gram[c, i], a) - damping * weight
                store(weights[c, i], a, weight + slope / (gram[c, i, i] + damping))


@kernel
def _correct(
    past: HistoryView, state: RidgeState, inputs: Array, ahead: Array, places: Array, corrections: Array, out: Array
) -> None:
    slot = past.steps % len(places)
    for c in range(len(inputs)):
        clipped, forecast = state.past_inputs[c, slot], state.past_forecasts[c, slot]
        share = f32(INPUT_SIGMAS**2 / (state.mass[c] + 1e-9))
        for i in range(len(clipped)):  # The model says nothing of inputs far beyond those that it has seen.
            clipped[i] = clip(inputs[c, i], np.sqrt(state.gram[c, i, i] * share) + f32(1))
        for a in range(len(ahead)):
            forecast[a] = out[c, ahead[a] - 1]
        for a in range(0, len(corrections), LANES):
            store(corrections, a, max(min(_apply(state.weights[c], clipped, a), FARTHEST), -FARTHEST))
        forecast[-1] = past.swing[c] if past.age[c] and not past.gap[c] else 0.0
        for h in range(len(places)):
            out[c, h] += between(corrections, places[h]) * past.swing[c]
