"""One network for all channels, which learns when to follow which expert and what to add."""

from collections.abc import Mapping

import numpy as np

from streamforecast.core.kernel import Array, Single, allocating_kernel, clip, kernel
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.context_features import UPRIGHT
from streamforecast.model.learners.knots import Anchors, between
from streamforecast.model.learners.perceptron import Perceptron
from streamforecast.model.learners.replay_buffer import Lessons
from streamforecast.model.prepare.history import FARTHEST, History

f32 = np.float32
ADVISERS = ("separated_svr", "seasonal", "profile", "analog", "autoregression", "fast_autoregression")
COUNT = len(ADVISERS)
HEARD_AT = 5  # The network sees advice at this many anchors, closer together at the near ones.
GATE = 0.3  # How far a unit of output moves an adviser's share.
DECAY, DRAWS = 0.2, 8


class Pooled(Expert):
    """Its outputs are a change for each anchor, and each adviser's share at the nearest and at the furthest one."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._anchors = Anchors(setup.horizon)
        count = len(self._anchors)
        self.lessons = Lessons(setup.channels, self._anchors, signed=COUNT * HEARD_AT, even=0, notes=COUNT * count + 1)
        self.network = Perceptron(setup.channels, self.lessons.inputs, count + 2 * COUNT, DECAY)
        self.size = np.tile(np.sqrt(self._anchors.ahead / 8), (setup.channels, 1))  # Of a typical change, in swings.
        self._advice = np.zeros((COUNT, setup.channels, setup.horizon))
        self._advisers: list[tuple[Array, Array]] = []
        self._heard = np.zeros(COUNT, np.bool_)

    def consult(self, forecasts: Mapping[str, Array]) -> None:
        self._heard[:] = [name in forecasts for name in ADVISERS]
        self._advisers = [(self._advice[e], forecasts[name]) for e, name in enumerate(ADVISERS) if name in forecasts]

    def step(self, history: History, out: Array) -> None:
        lessons, network = self.lessons, self.network
        for advice, forecast in self._advisers:
            advice[:] = forecast
        lessons.settle(history)
        _resize(lessons.outcomes, self._anchors.ahead, history.age, self.size)
        _hear(
            history.values, history.end, history.swing, lessons.liveliness, self._heard,
            self._anchors.scored(history.steps), self.size, self._advice, lessons.signed, lessons.notes,
            lessons.centres, lessons.units,
        )  # fmt: skip
        lessons.keep(history)
        lessons.teach(network, history, _slopes, DRAWS)
        _forecast(
            network.predict(lessons.rows), self._advice, lessons.centres, lessons.units, self._anchors.places, out
        )

    def skip(self, history: History, steps: int) -> None:
        self.lessons.skip()


@kernel
def _resize(outcomes: Array, ahead: Array, age: Array, size: Array) -> None:
    """Keep the targets at each anchor about one in size."""
    for c in range(len(size)):
        for a in range(len(ahead)):
            if not np.isnan(outcomes[c, a]):
                growth = (min(abs(outcomes[c, a]), 6.0) - 1) / min(age[c] - ahead[a] + 6, 300)
                size[c, a] = min(max(size[c, a] * (1 + growth), 0.01), 1000.0)


@kernel
def _hear(
    values: Array,
    end: int,
    swing: Array,
    liveliness: Array,
    heard: Array,
    ahead: Array,
    size: Array,
    advice: Array,
    inputs: Array,
    notes: Array,
    centres: Array,
    units: Array,
) -> None:
    """Turn the advisers' forecasts into changes, and note those at the anchors."""
    count = len(ahead)
    for c in range(len(inputs)):
        now, notes[c, -1] = values[c, end - 1], min(liveliness[c], 3.0)
        for a in range(count):
            centres[c, a], units[c, a] = now, swing[c] * liveliness[c] * size[c, a]
        for e in range(COUNT):
            for h in range(advice.shape[2]):
                advice[e, c, h] = advice[e, c, h] - now if heard[e] else 0.0
            for a in range(count):
                notes[c, e * count + a] = clip(advice[e, c, ahead[a] - 1] / units[c, a], FARTHEST)
            for i in range(HEARD_AT):
                inputs[c, e * HEARD_AT + i] = notes[c, e * count + (count - 1) * i * (i + 3) // 28] / 2


@kernel
def _share(outputs: Array, adviser: int, far: Single) -> Single:
    near_share, far_share = outputs[len(outputs) - 2 * COUNT + adviser], outputs[len(outputs) - COUNT + adviser]
    return f32(1 / COUNT) + f32(GATE) * (near_share + far * (far_share - near_share))


@allocating_kernel
def _slopes(outputs: Array, batch: Array) -> Array:
    """The slope of the absolute error in each output. Lively lessons count for more, as their errors do."""
    count, slopes = outputs.shape[1] - 2 * COUNT, np.zeros(outputs.shape, f32)
    errors, far = np.empty(count, f32), f32(1 / max(count - 1, 1))
    for b in range(len(batch)):
        advice, targets = batch[b, -(COUNT + 1) * count - 1 :], batch[b, -count:]
        weight, sign = advice[COUNT * count], batch[b, UPRIGHT]
        for a in range(count):
            errors[a] = outputs[b, a] - targets[a]
        for e in range(COUNT):
            nearest, furthest = sign * _share(outputs[b], e, f32(0)), sign * _share(outputs[b], e, f32(1))
            for a in range(count):
                errors[a] += (nearest + (furthest - nearest) * far * f32(a)) * advice[e * count + a]
        for a in range(count):
            slopes[b, a] = f32(0) if np.isnan(errors[a]) else weight * min(max(f32(20) * errors[a], f32(-1)), f32(1))
        for e in range(COUNT):
            pull = far_pull = f32(0)
            for a in range(count):
                pull += slopes[b, a] * advice[e * count + a]
                far_pull += slopes[b, a] * advice[e * count + a] * far * f32(a)
            slopes[b, count + e] = f32(GATE) * sign * (pull - far_pull)
            slopes[b, count + COUNT + e] = f32(GATE) * sign * far_pull
    return slopes


@allocating_kernel
def _forecast(outputs: Array, advice: Array, centres: Array, units: Array, places: Array, out: Array) -> None:
    count = units.shape[1]
    own = np.empty(count)
    for c in range(len(out)):
        for a in range(count):
            own[a] = outputs[c, a] * units[c, a]
        for h in range(len(places)):
            change = between(own, places[h])
            for e in range(COUNT):
                change += _share(outputs[c], e, f32(places[h] / max(count - 1, 1))) * advice[e, c, h]
            out[c, h] = centres[c, 0] + change
