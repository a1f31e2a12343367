"""Robust online ridge regression from a row's inputs straight to each step ahead."""

import numpy as np

from streamforecast.core.kernel import Array, clip, fade_and_add, kernel
from streamforecast.core.simd import LANES, Lanes, filled, load, padded, store
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Anchors, between
from streamforecast.model.prepare.history import FARTHEST, History

f32 = np.float32
COORDINATES = 8  # Weights solved for in one row; the rest wait their turn.
INPUT_SIGMAS = 8.0
DRIFT_MEMORY = 50
MASS, COUNT = range(2)


class Ridge(Stateful):
    """Corrects a forecast by a linear function of `inputs`, which the caller fills before each step in whole lanes.

    Samples are weighted by the inverse of their error, which approximates least absolute error. The penalty is
    relative to each input's own size, and counts as that many samples.
    """

    def __init__(self, channels: int, horizon: int, inputs: int, memory: int, penalty: float) -> None:
        self._anchors = Anchors(horizon)
        self._memory, self._penalty = memory, penalty
        self.inputs = np.zeros((channels, inputs), f32)
        self.past_inputs = np.zeros((channels, horizon, inputs), f32)
        self.past_forecasts = np.zeros(
            (channels, horizon, len(self._anchors) + 1)
        )  # Uncorrected; then their unit, or 0.
        self.gram = np.zeros((channels, inputs, inputs), f32)
        self.moments = np.zeros((channels, inputs, padded(len(self._anchors))), f32)
        self.weights = np.zeros_like(self.moments)
        self.typical_error = np.zeros((channels, len(self._anchors)))
        self.totals = np.zeros((channels, 2))
        self._by_anchor = np.zeros(padded(len(self._anchors)), f32)

    def skip(self) -> None:
        self.past_forecasts[:] = 0

    def step(self, history: History, out: Array) -> None:
        """Learn from the forecast whose last step has just come true, and correct `out`, (channels, horizon)."""
        h, anchors = history, self._anchors
        slot, then = h.steps % anchors.horizon, anchors.scored(h.steps - anchors.horizon)
        _learn(
            h.values, h.measured, h.end, h.drifting, self._memory, then, slot, self.past_inputs, self.past_forecasts,
            self.weights, self.typical_error, self.gram, self.moments, self.totals, self._by_anchor,
        )  # fmt: skip
        _solve(self.gram, self.moments, self.totals, self._penalty, h.steps * COORDINATES, self.weights)
        _correct(
            self.inputs, self.gram, self.totals, self.weights, h.swing, h.gap, h.age, anchors.scored(h.steps),
            anchors.places, slot, self.past_inputs, self.past_forecasts, self._by_anchor, out,
        )  # fmt: skip


@kernel
def _learn(
    values: Array,
    measured: Array,
    end: int,
    drifting: Array,
    memory: int,
    ahead: Array,
    slot: int,
    past_inputs: Array,
    past_forecasts: Array,
    weights: Array,
    typical_error: Array,
    gram: Array,
    moments: Array,
    totals: Array,
    targets: Array,
) -> None:
    origin = end - 1 - past_inputs.shape[1]
    for c in range(len(values)):
        inputs, forecast = past_inputs[c, slot], past_forecasts[c, slot]
        if forecast[-1] == 0:
            continue
        surprise, known = 0.0, 0
        for a in range(0, len(targets), LANES):  # A target that was not measured teaches nothing.
            store(targets, a, _apply(weights[c], inputs, a))
        for a in range(len(ahead)):
            if measured[c, origin + ahead[a]]:
                target = clip((values[c, origin + ahead[a]] - forecast[a]) / forecast[-1], FARTHEST)
                error, typical = abs(target - targets[a]), typical_error[c, a]
                typical += (min(error, 10 * typical + 0.1) - typical) / min(totals[c, COUNT] + 1, 300.0)
                targets[a], typical_error[c, a] = target, typical
                surprise += error / (typical + 1e-3)
                known += 1
        if known:
            weight, keep = 1 / (surprise / known + 0.2), 1 - 1 / (DRIFT_MEMORY if drifting[c] else memory)
            totals[c, MASS], totals[c, COUNT] = keep * totals[c, MASS] + weight, keep * totals[c, COUNT] + 1
            for i in range(len(inputs)):
                fade_and_add(gram[c, i], inputs, weight * inputs[i], keep)
                fade_and_add(moments[c, i], targets, weight * inputs[i], keep)


@kernel
def _apply(weights: Array, inputs: Array, first: int) -> Lanes:
    """`inputs @ weights` for a lane of anchors. Two sums halve the wait for each addition."""
    even = odd = filled(0)
    for i in range(0, len(inputs), 2):
        even, odd = even + inputs[i] * load(weights[i], first), odd + inputs[i + 1] * load(weights[i + 1], first)
    return even + odd


@kernel
def _solve(gram: Array, moments: Array, totals: Array, penalty: float, turn: int, weights: Array) -> None:
    """Continue Gauss-Seidel on the normal equations from the last solution."""
    inputs = gram.shape[1]
    for k in range(COORDINATES):
        i = (turn + k) % inputs
        for c in range(len(gram)):  # Innermost, so that no turn has to wait for the one before.
            age = totals[c, COUNT] + 10
            least = 0.002 + 10 / (age * np.sqrt(age))  # An input that has hardly moved yet may be about to.
            damping = penalty * (gram[c, i, i] + least * totals[c, MASS]) / (totals[c, COUNT] + 1e-9) + 1e-6
            for a in range(0, moments.shape[2], LANES):
                weight = load(weights[c, i], a)
                slope = load(moments[c, i], a) - _apply(weights[c], gram[c, i], a) - damping * weight
                store(weights[c, i], a, weight + slope / (gram[c, i, i] + damping))


@kernel
def _correct(
    inputs: Array,
    gram: Array,
    totals: Array,
    weights: Array,
    swing: Array,
    gap: Array,
    age: Array,
    ahead: Array,
    places: Array,
    slot: int,
    past_inputs: Array,
    past_forecasts: Array,
    corrections: Array,
    out: Array,
) -> None:
    for c in range(len(inputs)):
        tamed = past_inputs[c, slot]
        share = f32(INPUT_SIGMAS**2 / (totals[c, MASS] + 1e-9))
        for i in range(len(tamed)):  # The model says nothing of inputs far beyond those that it has seen.
            tamed[i] = clip(inputs[c, i], np.sqrt(gram[c, i, i] * share) + f32(1))
        for a in range(len(ahead)):
            past_forecasts[c, slot, a] = out[c, ahead[a] - 1]
        for a in range(0, len(corrections), LANES):
            store(corrections, a, max(min(_apply(weights[c], tamed, a), FARTHEST), -FARTHEST))
        past_forecasts[c, slot, -1] = swing[c] if age[c] and not gap[c] else 0.0
        for h in range(len(places)):
            out[c, h] += between(corrections, places[h]) * swing[c]
