"""One network for all channels, which learns when to follow which expert and what to add."""

from collections.abc import Mapping

import numpy as np

from streamforecast.model.anchors import anchors, between
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.history import FARTHEST, History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.lessons import OWN, Lessons
from streamforecast.model.perceptron import Perceptron

f32 = np.float32
ADVISERS = ("seasonal", "profile", "analog", "autoregression", "fast_autoregression")
COUNT = len(ADVISERS)
GATE = 0.3  # How far a unit of output moves an adviser's share.
DECAY = 0.2


class Pooled(Expert):
    """Its outputs are a change for each anchor, and each adviser's share at the nearest and at the furthest one."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._ahead, self._places = anchors(setup.horizon)
        count = len(self._ahead)
        self.lessons = Lessons(setup.channels, self._ahead, signed=COUNT * count, even=0, notes=1)
        self.network = Perceptron(self.lessons.inputs, count + 2 * COUNT, DECAY)
        self.size = np.tile(np.sqrt(self._ahead / 8), (setup.channels, 1))  # Of a typical change, in swings.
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
        _resize(lessons.outcomes, self._ahead, history.age, self.size)
        _hear(
            history.values, history.end, history.swing, lessons.liveliness, self._heard, self._ahead, self.size,
            self._advice, lessons.signed, lessons.notes, lessons.centres, lessons.units,
        )  # fmt: skip
        lessons.keep(history)
        batch = lessons.draw(history)
        network.learn(_slopes(network.attempt(batch), batch))
        _forecast(network.predict(lessons.rows), self._advice, lessons.centres, lessons.units, self._places, out)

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
    """Turn the advisers' forecasts into changes, and write those at the anchors among the inputs."""
    count = len(ahead)
    for c in range(len(inputs)):
        now, notes[c, 0] = values[c, end - 1], min(liveliness[c], 3.0)
        for a in range(count):
            centres[c, a], units[c, a] = now, swing[c] * liveliness[c] * size[c, a]
        for e in range(COUNT):
            for h in range(advice.shape[2]):
                advice[e, c, h] = advice[e, c, h] - now if heard[e] else 0.0
            for a in range(count):
                inputs[c, e * count + a] = clip(advice[e, c, ahead[a] - 1] / (2 * units[c, a]), FARTHEST / 2)


@kernel
def _share(outputs: Array, adviser: int, far: float) -> float:
    near_share, far_share = outputs[len(outputs) - 2 * COUNT + adviser], outputs[len(outputs) - COUNT + adviser]
    return f32(1 / COUNT) + f32(GATE) * (near_share + far * (far_share - near_share))


@kernel
def _slopes(outputs: Array, batch: Array) -> Array:
    """The slope of the absolute error in each output. Lively lessons count for more, as their errors do."""
    count, slopes = outputs.shape[1] - 2 * COUNT, np.zeros(outputs.shape, f32)
    for b in range(len(batch)):
        advice, targets, output = batch[b, OWN:], batch[b, batch.shape[1] - count :], outputs[b]
        weight = batch[b, -count - 1]
        for a in range(count):
            far, error = f32(a / max(count - 1, 1)), output[a] - targets[a]
            if np.isnan(error):
                continue
            for e in range(COUNT):
                error += _share(output, e, far) * f32(2) * advice[e * count + a]
            slopes[b, a] = slope = weight * min(max(f32(20) * error, f32(-1)), f32(1))
            for e in range(COUNT):
                pull = f32(2 * GATE) * slope * advice[e * count + a]
                slopes[b, count + e] += pull - far * pull
                slopes[b, count + COUNT + e] += far * pull
    return slopes


@kernel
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
