"""One network for all channels, which learns when to follow which expert and what to add."""

from collections.abc import Mapping

import numpy as np

from streamforecast.model.anchors import between
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.history import FARTHEST, History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.lessons import EVEN, SIGNED, Lessons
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
        anchors = min(setup.horizon, 16)
        self.lessons = Lessons(setup.channels, setup.horizon, signed=COUNT * anchors, even=0)
        self.network = Perceptron(self.lessons.inputs, anchors + 2 * COUNT, DECAY)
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
        _hear(
            history.values, history.end, history.swing, self._heard, lessons.ahead, lessons.size, self._advice,
            lessons.rows, lessons.centres, lessons.units,
        )  # fmt: skip
        lessons.keep(history)
        batch = lessons.draw(history)
        network.learn(_slopes(network.attempt(batch), batch))
        _forecast(network.predict(lessons.rows), self._advice, lessons.centres, lessons.units, lessons.places, out)

    def skip(self, history: History, steps: int) -> None:
        self.lessons.skip()


@kernel
def _hear(
    values: Array,
    end: int,
    swing: Array,
    heard: Array,
    ahead: Array,
    size: Array,
    advice: Array,
    rows: Array,
    centres: Array,
    units: Array,
) -> None:
    """Turn the advisers' forecasts into changes, and write those at the anchors among the inputs."""
    anchors = len(ahead)
    for c in range(len(rows)):
        now, factor = values[c, end - 1], rows[c, SIGNED + COUNT * anchors + EVEN - 1]
        for a in range(anchors):
            centres[c, a], units[c, a] = now, swing[c] * factor * size[c, a]
        for e in range(COUNT):
            for h in range(advice.shape[2]):
                advice[e, c, h] = advice[e, c, h] - now if heard[e] else 0.0
            for a in range(anchors):
                rows[c, SIGNED + e * anchors + a] = clip(advice[e, c, ahead[a] - 1] / (2 * units[c, a]), FARTHEST / 2)


@kernel
def _share(outputs: Array, adviser: int, far: float) -> float:
    near_share, far_share = outputs[len(outputs) - 2 * COUNT + adviser], outputs[len(outputs) - COUNT + adviser]
    return f32(1 / COUNT) + f32(GATE) * (near_share + far * (far_share - near_share))


@kernel
def _slopes(outputs: Array, batch: Array) -> Array:
    """The slope of the absolute error in each output. Lively lessons count for more, as their errors do."""
    anchors, slopes = outputs.shape[1] - 2 * COUNT, np.zeros(outputs.shape, f32)
    for b in range(len(batch)):
        advice, targets, output = batch[b, SIGNED:], batch[b, batch.shape[1] - anchors :], outputs[b]
        weight = min(advice[COUNT * anchors + EVEN - 1], f32(3))
        for a in range(anchors):
            far, error = f32(a / max(anchors - 1, 1)), output[a] - targets[a]
            if np.isnan(error):
                continue
            for e in range(COUNT):
                error += _share(output, e, far) * f32(2) * advice[e * anchors + a]
            slopes[b, a] = slope = weight * min(max(f32(20) * error, f32(-1)), f32(1))
            for e in range(COUNT):
                pull = f32(2 * GATE) * slope * advice[e * anchors + a]
                slopes[b, anchors + e] += pull - far * pull
                slopes[b, anchors + COUNT + e] += far * pull
    return slopes


@kernel
def _forecast(outputs: Array, advice: Array, centres: Array, units: Array, places: Array, out: Array) -> None:
    anchors = units.shape[1]
    own = np.empty(anchors)
    for c in range(len(out)):
        for a in range(anchors):
            own[a] = outputs[c, a] * units[c, a]
        for h in range(len(places)):
            change = between(own, places[h])
            for e in range(COUNT):
                change += _share(outputs[c], e, f32(places[h] / max(anchors - 1, 1))) * advice[e, c, h]
            out[c, h] = centres[c, 0] + change
