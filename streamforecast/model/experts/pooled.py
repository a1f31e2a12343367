"""One network for all channels, which learns when to follow which expert and what to add."""

from collections.abc import Mapping

import numpy as np

from streamforecast.core.kernel import (
    Array,
    Single,
    clip,
    copy,
    kernel,
    scratch,
)
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.context_features import UPRIGHT
from streamforecast.model.learners.knots import Knots, between, place_knots
from streamforecast.model.learners.perceptron import Perceptron, new_perceptron, predict
from streamforecast.model.learners.replay_buffer import (
    BatchRate,
    ReplayBuffer,
    Sample,
    new_replay_buffer,
    settle,
    store_sample,
    train,
)
from streamforecast.model.prepare.history import FARTHEST, History, HistoryView

f32 = np.float32
ADVISER_NAMES = ("separated_svr", "seasonal", "profile", "analog", "autoregression", "fast_autoregression")
ADVISERS = len(ADVISER_NAMES)
SHOWN_AT = (0, 2, 5, 9, 14)  # The network sees advice at these fourteenths of the way through the knots.
ADVICE_GATE = 0.3  # How far a unit of output moves an adviser's share.
LOSS_SHARPNESS = 20.0  # The absolute error is rounded off within the inverse of this.
BATCH_RATE = BatchRate(draws=8, fewest_rows=1, slowdown=4)
MOST_WEIGHT = 3.0  # Of a sample.
TARGET_SIZE_MEMORY, LARGEST_OUTCOME = 300, 6.0
PRIOR_SAMPLES, LEAST_SIZE, MOST_SIZE = 6, 0.01, 1000.0  # What the first guess at a size counts for, and its bounds.


class Pooled(Expert):
    """Its outputs are a change for each knot, and each adviser's share at the nearest and at the furthest one."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._knots = knots = place_knots(setup.horizon)
        shown, extras = ADVISERS * len(SHOWN_AT), ADVISERS * knots.size + 1
        self.buffer = new_replay_buffer(setup.channels, knots, shown, 0, extras, setup.room)
        self.network = new_perceptron(setup.channels, self.buffer.inputs, knots.size + 2 * ADVISERS, decay=0.15)
        self.size = np.tile(np.sqrt(knots.ahead / 8), (setup.channels, 1))  # Of a typical change, in swings.
        self._advice = np.zeros((ADVISERS, setup.channels, setup.horizon))
        self._copies: list[tuple[Array, Array]] = []
        self._present = np.zeros(ADVISERS, np.bool_)

    def consult(self, forecasts: Mapping[str, Array]) -> None:
        self._present[:] = [name in forecasts for name in ADVISER_NAMES]
        self._copies = [(self._advice[e], forecasts[ADVISER_NAMES[e]]) for e in np.flatnonzero(self._present)]

    def calls(self, history: History, out: Array) -> Steps:
        past, knots, buffer, sample = history.view, self._knots, self.buffer, self.buffer.sample
        outputs = np.zeros((len(out), self.network.outputs), f32)
        yield from (call(copy, forecast, advice) for advice, forecast in self._copies)
        yield call(settle, past, buffer, knots)
        yield call(_resize, sample.outcomes, knots.ahead, past.age, self.size)
        yield call(_describe, past, self._present, knots, self.size, self._advice, sample)
        yield call(store_sample, past, buffer)
        yield call(_train, past, buffer, self.network, knots.size)
        yield call(predict, self.network, sample.rows, outputs)
        yield call(_forecast, outputs, self._advice, sample.centres, sample.units, knots.places, out)

    def skip(self, history: History, steps: int) -> None:
        self.buffer.pending[:] = 0


@kernel
def _resize(outcomes: Array, ahead: Array, age: Array, size: Array) -> None:
    """Keep the targets at each knot about one in size."""
    for c in range(len(size)):
        for a in range(len(ahead)):
            if not np.isnan(outcomes[c, a]):
                memory = min(age[c] - ahead[a] + PRIOR_SAMPLES, TARGET_SIZE_MEMORY)
                growth = (min(abs(outcomes[c, a]), LARGEST_OUTCOME) - 1) / memory
                size[c, a] = min(max(size[c, a] * (1 + growth), LEAST_SIZE), MOST_SIZE)


@kernel
def _describe(past: HistoryView, present: Array, knots: Knots, size: Array, advice: Array, sample: Sample) -> None:
    """Turn the advisers' forecasts into changes. The extras are those at the knots, and the sample's weight."""
    count, ahead = knots.size, knots.scored[past.steps % len(knots.scored)]
    extras, units = sample.extras, sample.units
    for c in range(len(size)):
        now, extras[c, -1] = past.values[c, past.end - 1], min(sample.volatility[c], MOST_WEIGHT)
        for a in range(count):
            sample.centres[c, a], units[c, a] = now, past.swing[c] * sample.volatility[c] * size[c, a]
        for e in range(ADVISERS):
            for h in range(advice.shape[2]):
                advice[e, c, h] = advice[e, c, h] - now if present[e] else 0.0
            for a in range(count):
                extras[c, e * count + a] = clip(advice[e, c, ahead[a] - 1] / units[c, a], FARTHEST)
            for i, share in enumerate(SHOWN_AT):
                sample.odd[c, e * len(SHOWN_AT) + i] = extras[c, e * count + (count - 1) * share // SHOWN_AT[-1]] / 2


@kernel
def _share(outputs: Array, adviser: int, far: Single) -> Single:
    near_share, far_share = outputs[len(outputs) - 2 * ADVISERS + adviser], outputs[len(outputs) - ADVISERS + adviser]
    return f32(1 / ADVISERS) + f32(ADVICE_GATE) * (near_share + far * (far_share - near_share))


@kernel
def _train(past: HistoryView, buffer: ReplayBuffer, network: Perceptron, knots: int) -> None:
    train(past, buffer, network, BATCH_RATE, _slopes, knots)


@kernel
def _slopes(count: int, outputs: Array, batch: Array, slopes: Array) -> None:
    """The slope of the absolute error in each output. Volatile times count for more, as their errors do."""
    errors, far = scratch(count, f32), f32(1 / max(count - 1, 1))
    for b in range(len(batch)):
        advice, targets = batch[b, -(ADVISERS + 1) * count - 1 :], batch[b, -count:]
        weight, sign = advice[ADVISERS * count], batch[b, UPRIGHT]
        for a in range(count):
            errors[a] = outputs[b, a] - targets[a]
        for e in range(ADVISERS):
            nearest, furthest = sign * _share(outputs[b], e, f32(0)), sign * _share(outputs[b], e, f32(1))
            for a in range(count):
                errors[a] += (nearest + (furthest - nearest) * far * f32(a)) * advice[e * count + a]
        for a in range(count):
            slope = min(max(f32(LOSS_SHARPNESS) * errors[a], f32(-1)), f32(1))
            slopes[b, a] = f32(0) if np.isnan(errors[a]) else weight * slope
        for e in range(ADVISERS):
            total = far_total = f32(0)
            for a in range(count):
                total += slopes[b, a] * advice[e * count + a]
                far_total += slopes[b, a] * advice[e * count + a] * far * f32(a)
            slopes[b, count + e] = f32(ADVICE_GATE) * sign * (total - far_total)
            slopes[b, count + ADVISERS + e] = f32(ADVICE_GATE) * sign * far_total


@kernel
def _forecast(outputs: Array, advice: Array, centres: Array, units: Array, places: Array, out: Array) -> None:
    count = units.shape[1]
    own = scratch(count, np.float64)
    for c in range(len(out)):
        for a in range(count):
            own[a] = outputs[c, a] * units[c, a]
        for h in range(len(places)):
            change = between(own, places[h])
            for e in range(ADVISERS):
                change += _share(outputs[c], e, f32(places[h] / max(count - 1, 1))) * advice[e, c, h]
            out[c, h] = centres[c, 0] + change
