"""A store of recent situations and what came of them, from which a network shared by all channels is trained.

A row is laid out as [signed inputs | even inputs | the channel's mark | targets]. Turning a signal upside down
negates its signed inputs and its targets; some lessons are drawn that way, as a guard against learning them by heart.
"""

import numpy as np

from streamforecast.model.anchors import anchors
from streamforecast.model.history import BOXES, FARTHEST, History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.perceptron import BATCH
from streamforecast.model.state import Stateful

f32 = np.float32
KEPT = 2048
MARKS = 24
FLIPPED = 0.2
UNKNOWN = -128
# The inputs that `portray` writes come first among the signed ones, and last among the even ones.
SIGNED, EVEN = BOXES + 7, 12
RECENT = 24


class Lessons(Stateful):
    """The caller fills its own inputs in `rows`, and `centres` and `units`, by which each target will be measured."""

    def __init__(self, channels: int, horizon: int, signed: int, even: int) -> None:
        self._ahead, self._places = anchors(horizon)
        count = len(self.ahead)
        self._signed, self._stored = SIGNED + signed, SIGNED + signed + even + EVEN
        self._batch = np.empty((BATCH, self.inputs + count), f32)
        self.rows = np.zeros((channels, self.inputs), f32)
        self.rows[np.arange(channels), self._stored + np.arange(channels) % MARKS] = 2
        self.centres, self.units = np.zeros((2, channels, count))
        self.waiting = np.zeros((channels, horizon + 1, 2, count))  # Past centres, and units or 0.
        self.outcomes = np.zeros((channels, count))  # The targets that this row settled; NaN for none.
        self.size = np.tile(np.sqrt(self.ahead / 8), (channels, 1))  # Multiply units by it, and targets average 1.
        self.kept = np.zeros((channels, KEPT, self._stored + count), np.int8)  # Square roots, in sixteenths.
        self.count = 0

    @property
    def ahead(self) -> Array:
        return self._ahead

    @property
    def places(self) -> Array:
        return self._places

    @property
    def inputs(self) -> int:
        return self._stored + MARKS

    def settle(self, history: History) -> None:
        """Complete the lessons that were waiting for the newest row, and describe that row in `rows`."""
        h = history
        _settle(
            h.values, h.measured, h.end, h.age, self.ahead, self.count, self.waiting, self.size,
            self.outcomes, self.kept,
        )  # fmt: skip
        portray(
            h.values, h.end, h.steps, h.boxes, h.scale, h.swing, h.centre, h.spread, h.seasons, self._stored, self.rows
        )

    def keep(self, history: History) -> None:
        _keep(self.rows, self.centres, self.units, history.age, history.gap, self.count, self.waiting, self.kept)
        self.count += 1

    def skip(self) -> None:
        self.waiting[:] = 0

    def draw(self, history: History) -> Array:
        """A batch of lessons, the recent ones more often. Targets that are not known are NaN."""
        _draw(self.kept, self.count, history.age, history.drifting, self._signed, self._stored, self._batch)
        return self._batch


@kernel
def portray(
    values: Array,
    end: int,
    steps: int,
    boxes: Array,
    scale: Array,
    swing: Array,
    centre: Array,
    spread: Array,
    seasons: Array,
    stop: int,
    rows: Array,
) -> None:
    """Describe each channel's recent shape, liveliness and phase. Column `stop - 1` gets its present swing's factor."""
    for c in range(len(rows)):
        now, row, even = values[c, end - 1], rows[c], rows[c, stop - EVEN : stop]
        recent, earlier = values[c, end - RECENT : end], values[c, end - RECENT - 8 : end]
        lively, low, high = 0.0, now, now
        for t in range(RECENT):
            lively += min(abs(recent[t] - earlier[t]), FARTHEST * swing[c]) * (t + 0.5)
            low, high = min(low, recent[t]), max(high, recent[t])
        factor = 0.4 + 0.6 * lively / (RECENT**2 / 2 * swing[c])
        for i in range(BOXES):
            row[i] = boxes[c, i] / factor
        jitter = 0.0
        for i in range(3):
            row[BOXES + i] = clip((values[c, end - 1 - i] - values[c, end - 2 - i]) / (2 * factor * scale[c]), FARTHEST)
            jitter += abs(row[BOXES + i])
        row[BOXES + 3] = clip((now - centre[c]) / spread[c], FARTHEST)
        row[BOXES + 4] = min((high - now) / (factor * swing[c]), FARTHEST)
        row[BOXES + 5] = max((low - now) / (factor * swing[c]), -FARTHEST)
        row[BOXES + 6] = 1  # Negative in a flipped lesson, so the network can still tell up from down.
        for rank in range(2):
            season = seasons[c, rank]
            angle = f32(2 * np.pi * (steps % max(season, 1)) / max(season, 1))
            sine, cosine, on = np.sin(angle), np.cos(angle), 0.7 * (season > 0)
            even[4 * rank], even[4 * rank + 1] = on * sine, on * cosine
            even[4 * rank + 2], even[4 * rank + 3] = on * 2 * sine * cosine, on * (1 - 2 * sine * sine)
        even[8], even[9], even[10], even[11] = 1, np.log(f32(jitter + 0.1)), np.log(f32(factor)), factor


@kernel
def _pack(value: float) -> int:
    return np.int8(np.copysign(np.sqrt(min(abs(f32(value)), f32(FARTHEST))) * f32(16) + f32(0.5), f32(value)))  # type: ignore[return-value]


@kernel
def _settle(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    ahead: Array,
    count: int,
    waiting: Array,
    size: Array,
    outcomes: Array,
    kept: Array,
) -> None:
    for a in range(len(ahead)):
        slot, lesson = (count - ahead[a]) % waiting.shape[1], (count - ahead[a]) % KEPT
        for c in range(len(values)):
            outcomes[c, a] = np.nan
            if measured[c, end - 1] and waiting[c, slot, 1, a] > 0:
                outcomes[c, a] = clip((values[c, end - 1] - waiting[c, slot, 0, a]) / waiting[c, slot, 1, a], FARTHEST)
                kept[c, lesson, a - len(ahead)] = _pack(outcomes[c, a])
                growth = (min(abs(outcomes[c, a]), 6.0) - 1) / min(age[c] - ahead[a] + 6, 300)
                size[c, a] = min(max(size[c, a] * (1 + growth), 1e-3), 1e3)


@kernel
def _keep(rows: Array, centres: Array, units: Array, age: Array, gap: Array, count: int, waiting: Array, kept: Array) -> None:
    slot, targets = count % waiting.shape[1], centres.shape[1]
    for c in range(len(rows)):
        lesson, row = kept[c, count % KEPT], rows[c]
        for i in range(len(lesson) - targets):
            lesson[i] = _pack(row[i])
        for a in range(targets):
            lesson[a - targets] = UNKNOWN
            waiting[c, slot, 0, a], waiting[c, slot, 1, a] = centres[c, a], units[c, a] * (age[c] > 0 and gap[c] == 0)


@kernel
def _uniform(seed: int) -> float:
    """A number in [0, 1) that depends on the seed alone, so a resumed model draws the same lessons."""
    bits = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53  # type: ignore[return-value]


@kernel
def _draw(kept: Array, count: int, age: Array, drifting: Array, signed: int, stored: int, batch: Array) -> None:
    started, total = np.zeros(len(age), np.int64), 0
    for c in range(len(age)):
        started[total] = c
        total += age[c] > 0
    for b in range(BATCH):
        seed, row = 3 * (count * BATCH + b), batch[b]
        c = started[int(_uniform(seed) * total)]
        span = min(count, age[c], KEPT // 16 if drifting[c] else KEPT) - 1
        lesson = kept[c, (count - 2 + (span <= 0) - int(span * _uniform(seed + 1) ** 2)) % KEPT]
        sign = f32(-1 if _uniform(seed + 2) < FLIPPED else 1)
        for i in range(stored):
            row[i] = f32(lesson[i]) * abs(f32(lesson[i])) * (sign if i < signed else f32(1)) * f32(1 / 256)
        marks, targets, packed = row[stored : stored + MARKS], row[stored + MARKS :], lesson[stored:]
        for i in range(MARKS):
            marks[i] = 0
        marks[c % MARKS] = 2
        for a in range(len(targets)):
            target = f32(packed[a]) * abs(f32(packed[a])) * sign * f32(1 / 256)
            targets[a] = f32(np.nan) if packed[a] == UNKNOWN or span <= 0 else target
