"""Intervals that calibrate themselves.

A network shared by all channels learns, by the pinball loss, how far the truth may fall on each side of the blend in
a situation like this one. A factor for each channel and step then tracks the coverage that is really had.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from streamforecast.model.anchors import between
from streamforecast.model.history import FARTHEST, History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.lessons import SIGNED, Lessons
from streamforecast.model.perceptron import Perceptron
from streamforecast.model.state import Stateful

f32 = np.float32
DECAY = 0.4
KNOTS = 4  # The network gives each side's width at this many steps, and one term for all of them.
CALIBRATION = 0.003
# Rows remembered by the running sizes of the errors: first those one step ahead, then those at all steps.
MEMORIES = (1.0, 3.0, 12.0, 40.0, 4.0, 12.0, 100.0)
NEAREST, ALL, PRESENT = 4, 5, 2
RANGES = 3  # Near, middle and far steps.


class Intervals(Stateful):
    def __init__(self, channels: int, horizon: int, level: float, doubts: Sequence[Array]) -> None:
        self._miss = (1 - level) / 2
        self._typical = NormalDist().inv_cdf(1 - self._miss) * (np.pi / 2) ** 0.5  # In mean absolute errors.
        self._doubts = doubts
        self._doubt = np.zeros((len(doubts), channels, 2, horizon))
        by_range = RANGES * (1 + len(doubts))
        self.lessons = Lessons(channels, horizon, signed=2 + by_range, even=len(MEMORIES) + 3 + by_range)
        self.network = Perceptron(self.lessons.inputs, 2 * (KNOTS + 1), DECAY)
        count = len(self.lessons.ahead)
        self._knots = np.linspace(0, 1, count) ** (2 / 3) * (KNOTS - 1)
        self.errors = np.ones((channels, len(MEMORIES)))
        self.bias = np.zeros((channels, 2))
        self.factors = np.ones((channels, count))
        self.promised = np.zeros((channels, horizon + 1, count, 3))  # Below, above, and the liveliness then.
        self.widths = np.zeros((channels, 2, count))

    def step(self, history: History, forecasts: Array, band: Array) -> None:
        """Write the bounds around `band[0]` into `band[1]` and `band[2]`, each (channels, horizon)."""
        h, lessons, network = history, self.lessons, self.network
        for copy, doubt in zip(self._doubt, self._doubts, strict=True):
            copy[:] = doubt
        lessons.settle(history)
        _review(
            lessons.outcomes,
            lessons.ahead,
            h.steps,
            h.age,
            self.promised,
            self._miss,
            self.errors,
            self.bias,
            self.factors,
        )
        _describe(
            h.values, h.end, h.swing, lessons.ahead, lessons.size, self.errors, self.bias, forecasts, self._doubt, band,
            lessons.rows, lessons.centres, lessons.units,
        )  # fmt: skip
        lessons.keep(history)
        batch = lessons.draw(history)
        network.learn(_slopes(network.attempt(batch), batch, self._knots, self._typical, self._miss))
        _promise(
            network.predict(lessons.rows), self._knots, self._typical, h.steps, h.age, h.gap, lessons.units,
            self.errors, self.factors, self.promised, self.widths,
        )  # fmt: skip
        _surround(self.widths, lessons.places, h.gap, h.spread, self._typical, band)

    def skip(self) -> None:
        self.lessons.skip()


@kernel
def _liveliness(errors: Array) -> float:
    """How large errors are just now, relative to their usual size."""
    return 0.2 + 0.4 * (errors[PRESENT] + errors[ALL])


@kernel
def _review(
    outcomes: Array,
    ahead: Array,
    steps: int,
    age: Array,
    promised: Array,
    miss: float,
    errors: Array,
    bias: Array,
    factors: Array,
) -> None:
    """Count the misses of the intervals that the newest row settles, and update the running errors."""
    for c in range(len(outcomes)):
        nearest, total, known = np.nan, 0.0, 0
        rate = CALIBRATION * (1 + 1000 / (age[c] + 100)) * np.sqrt(0.05 / miss)
        for a in range(len(ahead)):
            if not np.isnan(outcomes[c, a]):
                below, above, liveliness = promised[c, (steps - ahead[a]) % promised.shape[1], a]
                missed = not -below <= outcomes[c, a] <= above
                factors[c, a] = min(max(factors[c, a] * (1 + rate * (missed - 2 * miss)), 0.3), 5.0)
                error = clip(outcomes[c, a] * liveliness, FARTHEST)
                nearest, total, known = nearest if known else error, total + abs(error), known + 1
        if known:
            bias[c, 0], bias[c, 1] = nearest / 2, bias[c, 1] + (nearest - bias[c, 1]) / 6 + 1e-9
            for i in range(len(MEMORIES)):
                errors[c, i] += ((abs(nearest) if i < NEAREST else total / known) + 1e-9 - errors[c, i]) / MEMORIES[i]


@kernel
def _log(size: float) -> float:
    return np.log(f32(min(size, 1e6) + 0.1))


@kernel
def _describe(
    values: Array,
    end: int,
    swing: Array,
    ahead: Array,
    size: Array,
    errors: Array,
    bias: Array,
    forecasts: Array,
    doubt: Array,
    band: Array,
    rows: Array,
    centres: Array,
    units: Array,
) -> None:
    """Add the recent errors, the forecast's shape, and the experts' dissent and doubts to the network's inputs."""
    count, by_range, unrest = len(ahead), RANGES * (1 + len(doubt)), 0.0
    for c in range(len(rows)):
        unrest += errors[c, 1] / _liveliness(errors[c]) / len(rows)
    for c in range(len(rows)):
        signed, even, liveliness = rows[c, SIGNED:], rows[c, SIGNED + 2 + by_range :], _liveliness(errors[c])
        for a in range(count):
            centres[c, a], units[c, a] = band[0, c, ahead[a] - 1], swing[c] * size[c, a] * liveliness
        for r in range(RANGES):
            a = (count - 1) * (2 * r * r + r + 1) // 11
            h, dissent = ahead[a] - 1, 0.0
            for e in range(len(forecasts)):
                dissent += abs(forecasts[e, c, h] - centres[c, a]) / len(forecasts)
            signed[r] = clip((centres[c, a] - values[c, end - 1]) / (2 * units[c, a]), FARTHEST)
            even[r] = _log(dissent / units[c, a])
            for d in range(len(doubt)):
                below, above = _log(doubt[d, c, 0, h] / units[c, a]), _log(doubt[d, c, 1, h] / units[c, a])
                signed[RANGES * (d + 1) + r], even[RANGES * (d + 1) + r] = above - below, (above + below) / 2 + 0.7
        for i in range(2):
            signed[by_range + i] = bias[c, i] / liveliness
        for i in range(len(MEMORIES)):
            even[by_range + i] = _log(errors[c, i] / liveliness)
        rest = even[by_range + len(MEMORIES) :]
        rest[0], rest[1], rest[2] = _log(liveliness), _log(unrest), _log(size[c, 0] / size[c, count - 1]) + 0.5


@kernel
def _width(outputs: Array, side: int, knot: float) -> tuple[float, float]:
    """A width that is 1 for outputs of 0 and stays positive, and its slope in the outputs."""
    own = outputs[side * (KNOTS + 1) :]
    raw = f32(between(own, knot)) + own[KNOTS]
    root = np.sqrt(raw * raw + f32(4))
    return (raw + root) / f32(2), (raw + root) / root


@kernel
def _slopes(outputs: Array, batch: Array, knots: Array, typical: float, miss: float) -> Array:
    """The slope of the pinball loss in each output."""
    slopes = np.zeros(outputs.shape, f32)
    for b in range(len(batch)):
        targets = batch[b, batch.shape[1] - len(knots) :]
        for a in range(len(knots)):
            if np.isnan(targets[a]):
                continue
            knot = min(int(knots[a]), KNOTS - 2)
            for side in range(2):
                width, steepness = _width(outputs[b], side, knots[a])
                slope, first = steepness * (miss - ((2 * side - 1) * targets[a] > typical * width)), side * (KNOTS + 1)
                slopes[b, first + knot] += slope * (knot + 1 - knots[a])
                slopes[b, first + knot + 1] += slope * (knots[a] - knot)
                slopes[b, first + KNOTS] += slope
    return slopes


@kernel
def _promise(
    outputs: Array,
    knots: Array,
    typical: float,
    steps: int,
    age: Array,
    gap: Array,
    units: Array,
    errors: Array,
    factors: Array,
    promised: Array,
    widths: Array,
) -> None:
    """Set the widths at the anchors. During a gap they stay those of the last measured row."""
    slot = steps % promised.shape[1]
    for c in range(len(outputs)):
        caution = typical * (1 + 8 / (age[c] + 1))  # A young channel has not shown all that it can do.
        for a in range(len(knots) if gap[c] == 0 else 0):
            for side in range(2):
                promised[c, slot, a, side] = caution * factors[c, a] * _width(outputs[c], side, knots[a])[0]
                widths[c, side, a] = promised[c, slot, a, side] * units[c, a]
            promised[c, slot, a, 2] = _liveliness(errors[c])


@kernel
def _surround(widths: Array, places: Array, gap: Array, spread: Array, typical: float, band: Array) -> None:
    """During a gap, widths grow as a random walk's would, until they take in the channel's whole range."""
    for c in range(len(widths)):
        for h in range(len(places)):
            for side in range(2):
                width = between(widths[c, side], places[h])
                if gap[c]:
                    walk, limit = width * np.sqrt(gap[c] / (h + 1)), 1.5 * typical * spread[c]
                    width = np.hypot(width, walk * (limit / np.hypot(walk, limit)))
                band[1 + side, c, h] = band[0, c, h] + (2 * side - 1) * width
