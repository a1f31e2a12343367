"""Intervals that calibrate themselves.

A network shared by all channels learns, by the pinball loss, how far the truth may fall on each side of the blend in
a situation like this one. It has hints to go by: the edges of the recent range, and of what followed similar moments.
A factor for each channel and step then tracks the coverage that is really had.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, Single, clip, copy, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.combine.calibration import (
    MEMORIES,
    Calibration,
    calibrate,
    new_calibration,
    widen_after_outage,
)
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
WIDTH_SHRINKAGE = 0.9  # The network is surer of its samples than it should be of new rows.
CONTROLS = 4  # A side's outputs are its width at so many control points, a term for all steps, and each hint's share.
HINT_GATE = 0.5  # How far a unit of output moves a hint's share.
WIDTH_GAIN, SOFTNESS = 0.6, 0.4  # A width follows the outputs in a straight line until it is nearly zero.
NEAREST_HINT, FURTHEST_HINT = -2.0, 30.0
RANGE_ROWS = (32, 256)  # Rows in the recent ranges.
EDGE_DEVIATIONS = 4.0  # An expert's edge is this many of its deviations from its forecast.
VOLATILITY = -4  # Its logarithm's place among the inputs. The recent errors come before it.
BATCH_RATE = BatchRate(draws=4, fewest_rows=2, slowdown=2)
HEAVIEST_SAMPLE = 4.0
PARTS, PART_EDGES = 3, (0, 1, 3, 6)  # The inputs sum up the near, middle and far knots: a sixth, a third and a half.


class WidthModel(NamedTuple):
    """How the network's outputs become widths."""

    controls: Array  # Each knot's place among the control points.
    first_hint: int  # The column of a sample at which its hints start.
    typical: float  # The width for normal errors, in mean absolute errors.
    miss: float  # The share of readings that should fall beyond each side.


class Intervals(Stateful):
    """`deviations` maps the index of each expert that has them to its array of deviations."""

    def __init__(self, channels: int, horizon: int, level: float, deviations: dict[int, Array], room: int) -> None:
        self._knots = knots = place_knots(horizon)
        self._hinting = np.array(list(deviations), np.int64)
        self._deviations = np.zeros((len(deviations), channels, 2, horizon))
        self._copies = list(zip(self._deviations, deviations.values(), strict=True))
        count, hints, miss = knots.size, len(deviations) + len(RANGE_ROWS), (1 - level) / 2
        odd, even = PARTS * (1 + hints) + 2, PARTS * (1 + hints) + len(MEMORIES) + 4
        self.buffer = new_replay_buffer(channels, knots, odd, even, 2 * hints * count, room)
        self.network = new_perceptron(channels, self.buffer.inputs, 2 * (CONTROLS + 1 + hints), decay=0.4)
        self.calibration = new_calibration(channels, knots)
        self.widths = np.zeros((channels, 2, count))
        controls = np.linspace(0, 1, count, dtype=f32) ** f32(2 / 3) * f32(CONTROLS - 1)
        typical = NormalDist().inv_cdf(1 - miss) * (np.pi / 2) ** 0.5
        self._model = WidthModel(controls, self.buffer.inputs, typical, miss)

    def calls(self, history: History, forecasts: Array, band: Array) -> Steps:
        """Write the bounds around `band[0]` into `band[1]` and `band[2]`, each (channels, horizon)."""
        past, knots, buffer, model = history.view, self._knots, self.buffer, self._model
        sample, calibration, point = buffer.sample, self.calibration, band[0]
        outputs = np.zeros((len(point), self.network.outputs), f32)
        yield from (call(copy, deviations, own) for own, deviations in self._copies)
        yield call(settle, past, buffer, knots)
        yield call(calibrate, past, calibration, knots, sample.outcomes, 2 * model.miss)
        yield call(_centre, past.steps, calibration, knots, point, sample)
        yield call(_hint, past, knots.ahead, forecasts, self._hinting, self._deviations, point, sample)
        yield call(_describe, past, calibration, knots.ahead, forecasts, point, sample)
        yield call(store_sample, past, buffer)
        yield call(_train, past, buffer, self.network, model)
        yield call(predict, self.network, sample.rows, outputs)
        yield call(_issue, past, calibration, model, sample, outputs, self.widths)
        yield from self.surrounding(history, band)

    def surrounding(self, history: History, band: Array) -> Steps:
        """The same with the widths as they stand, grown for the rows that have been missing since."""
        places, typical = self._knots.places, self._model.typical
        yield call(_surround, history.gap, history.spread, history.saturation, self.widths, places, typical, band)

    def skip(self, steps: int) -> None:
        self.buffer.pending[:] = 0
        widen_after_outage(self.calibration, steps)


@kernel
def _centre(step: int, calibration: Calibration, knots: Knots, point: Array, sample: Sample) -> None:
    """Targets are the blend's errors, in units of the error that is to be expected now."""
    ahead = knots.scored[step % len(knots.scored)]
    for c in range(len(point)):
        for a in range(len(ahead)):
            sample.centres[c, a] = point[c, ahead[a] - 1]
            sample.units[c, a] = calibration.usual[c, a] * calibration.volatility[c]


@kernel
def _hint(
    past: HistoryView, ahead: Array, forecasts: Array, hinting: Array, deviations: Array, point: Array, sample: Sample
) -> None:
    """Note each hint's distance from the blend, by side, hint and knot. Two units count as zero."""
    count, hints = len(ahead), len(hinting) + len(RANGE_ROWS)
    for c in range(len(point)):
        low = high = past.values[c, past.end - 1]
        for k in range(hints):
            d = k - len(RANGE_ROWS)
            if d < 0:
                for value in past.values[c, past.end - RANGE_ROWS[k] : past.end]:
                    low, high = min(low, value), max(high, value)
            for a in range(count):
                h = ahead[a] - 1
                if d >= 0:
                    low = forecasts[hinting[d], c, h] - EDGE_DEVIATIONS * deviations[d, c, 0, h]
                    high = forecasts[hinting[d], c, h] + EDGE_DEVIATIONS * deviations[d, c, 1, h]
                below, above = (point[c, h] - low) / sample.units[c, a], (high - point[c, h]) / sample.units[c, a]
                sample.extras[c, k * count + a] = min(max(below, NEAREST_HINT), FURTHEST_HINT) / 2 - 1
                sample.extras[c, (hints + k) * count + a] = min(max(above, NEAREST_HINT), FURTHEST_HINT) / 2 - 1


@kernel
def _log(size: float) -> float:
    return np.log(f32(min(max(size, 0.0), 1e6) + 0.1))


@kernel
def _describe(
    past: HistoryView, calibration: Calibration, ahead: Array, forecasts: Array, point: Array, sample: Sample
) -> None:
    """The network's inputs: the forecast's shape, the experts' disagreement, the hints, and the recent errors."""
    usual, recent, bias, volatility = calibration.usual, calibration.recent, calibration.bias, calibration.volatility
    odd, even, hinted, units = sample.odd, sample.even, sample.extras, sample.units
    count, all_recent, started = len(ahead), 0.0, 1e-9
    hints = hinted.shape[1] // (2 * count)
    for c in range(len(point)):
        all_recent += (past.age[c] > 0) * recent[c, 1] / volatility[c]
        started += past.age[c] > 0
    for c in range(len(point)):
        for part in range(PARTS):
            start = count * PART_EDGES[part] // PART_EDGES[-1]
            stop = max(count * PART_EDGES[part + 1] // PART_EDGES[-1], start + 1)
            change = disagreement = 0.0
            for a in range(start, stop):
                blend = point[c, ahead[a] - 1]
                change += (blend - past.values[c, past.end - 1]) / (2 * units[c, a])
                for e in range(len(forecasts)):
                    disagreement += abs(forecasts[e, c, ahead[a] - 1] - blend) / units[c, a]
            odd[c, part] = clip(change / (stop - start), FARTHEST)
            even[c, part] = _log(disagreement / (len(forecasts) * (stop - start)))
            for k in range(hints):
                below = above = 0.0
                for a in range(start, stop):
                    below, above = below + hinted[c, k * count + a], above + hinted[c, (hints + k) * count + a]
                below, above = _log(below / (stop - start) + 1), _log(above / (stop - start) + 1)
                column = PARTS * (k + 1) + part
                odd[c, column], even[c, column] = (above - below) / 2, (above + below) / 2
        odd[c, -2], odd[c, -1] = bias[c, 0] / volatility[c], bias[c, 1] / volatility[c]
        for i in range(len(MEMORIES)):
            even[c, VOLATILITY - 1 - i] = _log(recent[c, i] / volatility[c])
        even[c, VOLATILITY], even[c, -3] = _log(volatility[c]), _log(all_recent / started)
        even[c, -2], even[c, -1] = _log(usual[c, 0] / usual[c, -1]) + 0.5, _log(usual[c, 0] / past.scale[c])


@kernel
def _raw_widths(outputs: Array, hinted: Array, controls: Array, raw: Array) -> None:
    """One side's outputs and hints, put together at each knot. `_soften` makes widths of them."""
    for a in range(len(raw)):
        left = min(int(controls[a]), CONTROLS - 2)
        raw[a] = outputs[left] + (controls[a] - f32(left)) * (outputs[left + 1] - outputs[left]) + outputs[CONTROLS]
    for k in range(len(outputs) - CONTROLS - 1):
        for a in range(len(raw)):
            raw[a] += f32(HINT_GATE) * outputs[CONTROLS + 1 + k] * hinted[k * len(raw) + a]


@kernel
def _soften(raw: Single) -> tuple[float, float]:
    """A width that is 1 at 0 and stays positive, and twice its slope."""
    raw = f32(WIDTH_GAIN) * raw + f32(1 - SOFTNESS / 4)
    root = np.sqrt(raw * raw + f32(SOFTNESS))
    return (raw + root) / f32(2), f32(WIDTH_GAIN) * (raw + root) / root


@kernel
def _train(past: HistoryView, buffer: ReplayBuffer, network: Perceptron, model: WidthModel) -> None:
    train(past, buffer, network, BATCH_RATE, _slopes, model)


@kernel
def _slopes(model: WidthModel, outputs: Array, batch: Array, slopes: Array) -> None:
    """The slope of the pinball loss in each output. Volatile times count for more, as their errors do."""
    controls, count, half = model.controls, len(model.controls), outputs.shape[1] // 2
    raw, hints = scratch(count, f32), half - CONTROLS - 1
    for b in range(len(batch)):
        targets = batch[b, batch.shape[1] - count :]
        weight = min(np.exp(batch[b, model.first_hint + VOLATILITY]), f32(HEAVIEST_SAMPLE))
        for side in range(2):
            noted_side = side if batch[b, UPRIGHT] > 0 else 1 - side
            hinted, own = batch[b, model.first_hint + noted_side * hints * count :], slopes[b, side * half :]
            _raw_widths(outputs[b, side * half : (side + 1) * half], hinted, controls, raw)
            for a in range(count):
                width, steepness = _soften(raw[a])
                missed = f32(2 * side - 1) * targets[a] > f32(model.typical) * width
                raw[a] = f32(0) if np.isnan(targets[a]) else weight * steepness * (f32(model.miss) - f32(missed))
            for a in range(count):
                left = min(int(controls[a]), CONTROLS - 2)
                own[left] += raw[a] * (f32(left + 1) - controls[a])
                own[left + 1] += raw[a] * (controls[a] - f32(left))
                own[CONTROLS] += raw[a]
            for k in range(hints):
                total = f32(0)
                for a in range(count):
                    total += raw[a] * hinted[k * count + a]
                own[CONTROLS + 1 + k] = f32(HINT_GATE) * total


@kernel
def _issue(
    past: HistoryView, calibration: Calibration, model: WidthModel, sample: Sample, outputs: Array, widths: Array
) -> None:
    """Set the widths at the knots. During a gap they stay those of the last measured row."""
    half, raw = outputs.shape[1] // 2, scratch(len(model.controls), f32)
    for c in range(len(outputs)):
        issued = calibration.issued[c, past.steps % calibration.issued.shape[1]]
        caution = model.typical * (1 + 8 / (past.age[c] + 1))  # A young channel has not shown all that it can do.
        for side in range(2 if past.gap[c] == 0 else 0):
            hinted = sample.extras[c, side * (half - CONTROLS - 1) * len(raw) :]
            _raw_widths(outputs[c, side * half : (side + 1) * half], hinted, model.controls, raw)
            for a in range(len(raw)):
                issued[a, side] = caution * calibration.factors[c, a] * _soften(f32(WIDTH_SHRINKAGE) * raw[a])[0]
                issued[a, 2] = sample.units[c, a]
                widths[c, side, a] = issued[a, side] * sample.units[c, a]


@kernel
def _surround(
    gaps: Array, spread: Array, saturations: Array, widths: Array, places: Array, typical: float, band: Array
) -> None:
    """During a gap, widths grow as a random walk's would, and more slowly once they span the channel's range."""
    for c in range(len(widths)):
        gap, saturation = gaps[c], saturations[c]
        for h in range(len(places)):
            for side in range(2):
                width = between(widths[c, side], places[h])
                if gap:
                    walk, limit = width * np.sqrt(gap / (h + 1)), typical * spread[c] * np.sqrt(2 + gap / 100)
                    width = np.hypot(width, walk * (limit / np.hypot(walk, limit)))
                point, outward = band[0, c, h], 2 * side - 1
                room = outward * (saturation[side] - point)
                band[1 + side, c, h] = saturation[side] if 0 <= room < width else point + outward * width
