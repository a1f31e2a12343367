"""Intervals that calibrate themselves.

A network shared by all channels learns, by the pinball loss, how far the truth may fall on each side of the blend in
a situation like this one. It has hints to go by: the edges of the recent range, and of what followed similar moments.
A factor for each channel and step then tracks the coverage that is really had.
"""

from statistics import NormalDist

import numpy as np

from streamforecast.core.kernel import Array, Single, allocating_kernel, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.combine.calibration import MEMORIES, Errors
from streamforecast.model.learners.context_features import UPRIGHT
from streamforecast.model.learners.knots import Anchors, between
from streamforecast.model.learners.perceptron import Perceptron
from streamforecast.model.learners.replay_buffer import Lessons
from streamforecast.model.prepare.history import FARTHEST, History

f32 = np.float32
DECAY, DRAWS = 0.3, 4
TRUST = 0.9  # The network is surer of its lessons than it should be of new rows.
KNOTS = 4  # A side's outputs are its width at this many steps, a term for all steps, and a share for each hint.
GATE = 0.5
GAIN, SOFTNESS = 0.6, 0.4  # A width follows the outputs in a straight line until it is nearly zero.
FURTHEST_HINT = 30.0
SPANS = (32, 256)  # Rows in the recent ranges.
DOUBTS = 4.0  # An expert's edge is this many of its doubts from its forecast.
LIVELINESS = -4  # Its logarithm's place among the inputs.
THIRDS = 3  # The inputs sum up the near, middle and far steps.


class Intervals(Stateful):
    """`doubts` maps the index of each expert that has them to its array of doubts."""

    def __init__(self, channels: int, horizon: int, level: float, doubts: dict[int, Array]) -> None:
        self._anchors = anchors = Anchors(horizon)
        self._miss = (1 - level) / 2
        self._typical = NormalDist().inv_cdf(1 - self._miss) * (np.pi / 2) ** 0.5  # In mean absolute errors.
        self._doubters, self._doubt = np.array(list(doubts), np.int64), np.zeros((len(doubts), channels, 2, horizon))
        self._copies = list(zip(self._doubt, doubts.values(), strict=True))
        count, hints = len(anchors), len(doubts) + len(SPANS)
        self._knots = np.linspace(0, 1, count, dtype=f32) ** f32(2 / 3) * f32(KNOTS - 1)
        summary = THIRDS * (1 + hints)
        self.lessons = Lessons(channels, anchors, summary + 2, summary + len(MEMORIES) + 4, 2 * hints * count)
        self.network = Perceptron(channels, self.lessons.inputs, 2 * (KNOTS + 1 + hints), DECAY)
        self.errors = Errors(channels, anchors, level)
        self.widths = np.zeros((channels, 2, count))

    def step(self, history: History, forecasts: Array, band: Array) -> None:
        """Write the bounds around `band[0]` into `band[1]` and `band[2]`, each (channels, horizon)."""
        h, anchors, lessons, network, errors = history, self._anchors, self.lessons, self.network, self.errors
        for copy, doubt in self._copies:
            copy[:] = doubt
        lessons.settle(history)
        errors.review(history, lessons.outcomes)
        _hint(
            h.values, h.end, anchors.ahead, anchors.scored(h.steps), errors.usual, errors.liveliness, forecasts,
            self._doubters, self._doubt, band, lessons.centres, lessons.units, lessons.notes,
        )  # fmt: skip
        _describe(
            h.values, h.end, h.age, h.scale, anchors.ahead, errors.usual, errors.recent, errors.bias, errors.liveliness,
            forecasts, band, lessons.units, lessons.notes, lessons.signed, lessons.even,
        )  # fmt: skip
        lessons.keep(history)
        lessons.teach(network, history, self._slopes, DRAWS)
        _promise(
            network.predict(lessons.rows), lessons.rows, lessons.inputs, self._knots, self._typical, h.steps, h.age,
            h.gap, lessons.units, errors.factors, errors.promised, self.widths,
        )  # fmt: skip
        _surround(self.widths, anchors.places, h.gap, h.spread, h.walls, self._typical, band)

    def _slopes(self, outputs: Array, batch: Array) -> Array:
        return _slopes(outputs, batch, self.lessons.inputs, self._knots, self._typical, self._miss)

    def skip(self, steps: int) -> None:
        self.lessons.skip()
        self.errors.skip(steps)


@kernel
def _hint(
    values: Array,
    end: int,
    ahead: Array,
    scored: Array,
    usual: Array,
    liveliness: Array,
    forecasts: Array,
    doubters: Array,
    doubt: Array,
    band: Array,
    centres: Array,
    units: Array,
    notes: Array,
) -> None:
    """Note each hint's distance from the blend, by side, hint and anchor. Two units count as zero."""
    count, hints = len(ahead), len(doubters) + len(SPANS)
    for c in range(len(notes)):
        for a in range(count):
            centres[c, a], units[c, a] = band[0, c, scored[a] - 1], usual[c, a] * liveliness[c]
        low = high = values[c, end - 1]
        for k in range(hints):
            d = k - len(SPANS)
            if d < 0:
                for value in values[c, end - SPANS[k] : end]:
                    low, high = min(low, value), max(high, value)
            for a in range(count):
                h = ahead[a] - 1
                if d >= 0:
                    forecast = forecasts[doubters[d], c, h]
                    low, high = forecast - DOUBTS * doubt[d, c, 0, h], forecast + DOUBTS * doubt[d, c, 1, h]
                below, above = (band[0, c, h] - low) / units[c, a], (high - band[0, c, h]) / units[c, a]
                notes[c, k * count + a] = min(max(below, -2.0), FURTHEST_HINT) / 2 - 1
                notes[c, (hints + k) * count + a] = min(max(above, -2.0), FURTHEST_HINT) / 2 - 1


@kernel
def _log(size: float) -> float:
    return np.log(f32(min(max(size, 0.0), 1e6) + 0.1))


@kernel
def _describe(
    values: Array,
    end: int,
    age: Array,
    scale: Array,
    ahead: Array,
    usual: Array,
    recent: Array,
    bias: Array,
    liveliness: Array,
    forecasts: Array,
    band: Array,
    units: Array,
    notes: Array,
    signed: Array,
    even: Array,
) -> None:
    """The network's inputs: the forecast's shape, the experts' dissent, the hints, and the recent errors."""
    count, unrest, started = len(ahead), 0.0, 1e-9
    hints = notes.shape[1] // (2 * count)
    for c in range(len(notes)):
        unrest, started = unrest + (age[c] > 0) * recent[c, 1] / liveliness[c], started + (age[c] > 0)
    for c in range(len(notes)):
        for third in range(THIRDS):
            start = count * third * (third + 1) // 12
            stop = max(count * (third + 1) * (third + 2) // 12, start + 1)
            change = dissent = 0.0
            for a in range(start, stop):
                point = band[0, c, ahead[a] - 1]
                change += (point - values[c, end - 1]) / (2 * units[c, a])
                for e in range(len(forecasts)):
                    dissent += abs(forecasts[e, c, ahead[a] - 1] - point) / units[c, a]
            signed[c, third] = clip(change / (stop - start), FARTHEST)
            even[c, third] = _log(dissent / (len(forecasts) * (stop - start)))
            for k in range(hints):
                below = above = 0.0
                for a in range(start, stop):
                    below, above = below + notes[c, k * count + a], above + notes[c, (hints + k) * count + a]
                below, above = _log(below / (stop - start) + 1), _log(above / (stop - start) + 1)
                column = THIRDS * (k + 1) + third
                signed[c, column], even[c, column] = (above - below) / 2, (above + below) / 2
        signed[c, -2], signed[c, -1] = bias[c, 0] / liveliness[c], bias[c, 1] / liveliness[c]
        for i in range(len(MEMORIES)):
            even[c, -5 - i] = _log(recent[c, i] / liveliness[c])
        even[c, LIVELINESS], even[c, -3] = _log(liveliness[c]), _log(unrest / started)
        even[c, -2], even[c, -1] = _log(usual[c, 0] / usual[c, -1]) + 0.5, _log(usual[c, 0] / scale[c])


@kernel
def _raw_widths(outputs: Array, hinted: Array, knots: Array, raw: Array) -> None:
    """One side's outputs and hints, put together at each anchor. `_soften` makes widths of them."""
    for a in range(len(raw)):
        knot = min(int(knots[a]), KNOTS - 2)
        raw[a] = outputs[knot] + (knots[a] - f32(knot)) * (outputs[knot + 1] - outputs[knot]) + outputs[KNOTS]
    for k in range(len(outputs) - KNOTS - 1):
        for a in range(len(raw)):
            raw[a] += f32(GATE) * outputs[KNOTS + 1 + k] * hinted[k * len(raw) + a]


@kernel
def _soften(raw: Single) -> tuple[float, float]:
    """A width that is 1 at 0 and stays positive, and twice its slope."""
    raw = f32(GAIN) * raw + f32(1 - SOFTNESS / 4)
    root = np.sqrt(raw * raw + f32(SOFTNESS))
    return (raw + root) / f32(2), f32(GAIN) * (raw + root) / root


@allocating_kernel
def _slopes(outputs: Array, batch: Array, first_note: int, knots: Array, typical: float, miss: float) -> Array:
    """The slope of the pinball loss in each output."""
    slopes, raw = np.zeros(outputs.shape, f32), np.empty(len(knots), f32)
    count, half = len(knots), outputs.shape[1] // 2
    hints = half - KNOTS - 1
    for b in range(len(batch)):
        targets = batch[b, batch.shape[1] - count :]
        weight = min(np.exp(batch[b, first_note + LIVELINESS]), f32(4))  # Lively times count as their errors do.
        for side in range(2):
            noted_side = side if batch[b, UPRIGHT] > 0 else 1 - side
            hinted, own = batch[b, first_note + noted_side * hints * count :], slopes[b, side * half :]
            _raw_widths(outputs[b, side * half : (side + 1) * half], hinted, knots, raw)
            for a in range(count):
                width, steepness = _soften(raw[a])
                missed = f32(2 * side - 1) * targets[a] > f32(typical) * width
                raw[a] = f32(0) if np.isnan(targets[a]) else weight * steepness * (f32(miss) - f32(missed))
            for a in range(count):
                knot = min(int(knots[a]), KNOTS - 2)
                own[knot] += raw[a] * (f32(knot + 1) - knots[a])
                own[knot + 1] += raw[a] * (knots[a] - f32(knot))
                own[KNOTS] += raw[a]
            for k in range(hints):
                pull = f32(0)
                for a in range(count):
                    pull += raw[a] * hinted[k * count + a]
                own[KNOTS + 1 + k] = f32(GATE) * pull
    return slopes


@allocating_kernel
def _promise(
    outputs: Array,
    rows: Array,
    first_note: int,
    knots: Array,
    typical: float,
    steps: int,
    age: Array,
    gap: Array,
    units: Array,
    factors: Array,
    promised: Array,
    widths: Array,
) -> None:
    """Set the widths at the anchors. During a gap they stay those of the last measured row."""
    slot, half, raw = steps % promised.shape[1], outputs.shape[1] // 2, np.empty(len(knots), f32)
    for c in range(len(outputs)):
        caution = typical * (1 + 8 / (age[c] + 1))  # A young channel has not shown all that it can do.
        for side in range(2 if gap[c] == 0 else 0):
            hinted = rows[c, first_note + side * (half - KNOTS - 1) * len(knots) :]
            _raw_widths(outputs[c, side * half : (side + 1) * half], hinted, knots, raw)
            for a in range(len(knots)):
                promised[c, slot, a, side] = caution * factors[c, a] * _soften(f32(TRUST) * raw[a])[0]
                promised[c, slot, a, 2] = units[c, a]
                widths[c, side, a] = promised[c, slot, a, side] * units[c, a]


@kernel
def _surround(
    widths: Array, places: Array, gap: Array, spread: Array, walls: Array, typical: float, band: Array
) -> None:
    """During a gap, widths grow as a random walk's would, and more slowly once they span the channel's range."""
    for c in range(len(widths)):
        for h in range(len(places)):
            for side in range(2):
                width = between(widths[c, side], places[h])
                if gap[c]:
                    walk, limit = width * np.sqrt(gap[c] / (h + 1)), typical * spread[c] * np.sqrt(2 + gap[c] / 100)
                    width = np.hypot(width, walk * (limit / np.hypot(walk, limit)))
                point, outward = band[0, c, h], 2 * side - 1
                room = outward * (walls[c, side] - point)
                band[1 + side, c, h] = walls[c, side] if 0 <= room < width else point + outward * width
