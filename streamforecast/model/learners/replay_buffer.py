"""A store of recent situations and what came of them, from which a network shared by all channels is trained.

A lesson's columns are [signed inputs | even inputs | notes | targets]. The network sees the inputs;
notes are for the loss. Some lessons are drawn upside down, as a guard against learning them by heart.
"""

from collections.abc import Callable

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.learners import context_features
from streamforecast.model.learners.knots import Anchors
from streamforecast.model.learners.perceptron import BATCH, Perceptron
from streamforecast.model.prepare.history import FARTHEST, History

f32 = np.float32
KEPT = 1536
FLIPPED = 0.2
UNKNOWN = -128
CACHE_LINE = 64
STUCK = 512  # A channel that has been still this long has nothing more to teach, and would crowd out what it had.


class Lessons(Stateful):
    """On each row, call `settle`, fill in your part of the row, and call `keep`.

    Your part is the views `signed`, `even` and `notes`, and the `centres` and `units` by which each anchor's target
    will be measured. All are (channels, columns).
    """

    def __init__(self, channels: int, anchors: Anchors, signed: int, even: int, notes: int) -> None:
        self._anchors, self._flipped = anchors, context_features.SIGNED + signed
        own_even = self._flipped + context_features.EVEN
        self.inputs = own_even + even
        self.rows = np.zeros((channels, self.inputs + notes), f32)
        self.signed, self.even = (
            self.rows[:, context_features.SIGNED : self._flipped],
            self.rows[:, own_even : self.inputs],
        )
        self.notes = self.rows[:, self.inputs :]
        self._context = self.rows[:, : context_features.SIGNED], self.rows[:, self._flipped : own_even]
        self._batch = np.empty((BATCH, self.inputs + notes + len(anchors)), f32)
        self._drawn = np.empty(BATCH, np.int64)
        self.liveliness = np.ones(channels)
        self.centres, self.units = np.zeros((2, channels, len(anchors)))
        self.waiting = np.zeros((channels, anchors.horizon + 1, 2, len(anchors)))  # Past centres, and units or 0.
        self.outcomes = np.zeros((channels, len(anchors)))  # The targets that this row settled; NaN for none.
        self.kept = np.zeros((channels, KEPT, self._batch.shape[1]), np.int8)
        self.count = 0

    def settle(self, history: History) -> None:
        """Complete the lessons that were waiting for the newest row, and portray that row."""
        h, ahead = history, self._anchors.settled(history.steps)
        _settle(h.values, h.measured, h.end, ahead, self.count, self.waiting, self.outcomes, self.kept)
        context_features.portray(
            h.values, h.end, h.steps, h.boxes, h.scale, h.swing, h.centre, h.spread, h.seasons, *self._context,
            self.liveliness,
        )  # fmt: skip

    def keep(self, history: History) -> None:
        _keep(
            self.rows,
            self.centres,
            self.units,
            history.age,
            history.gap,
            history.still,
            self.count,
            self.waiting,
            self.kept,
        )
        self.count += 1

    def skip(self) -> None:
        self.waiting[:] = 0

    def teach(self, network: Perceptron, history: History, slopes: Callable[[Array, Array], Array], draws: int) -> None:
        """Train on a batch, if one is due. Recent lessons are drawn more often, and unknown targets are NaN.

        `slopes(outputs, batch)` differentiates the loss. A lesson is drawn `draws` times, or fewer in a wide stream.
        """
        every = max(BATCH // (draws * max(int(np.count_nonzero(history.age)), 1)), 1)
        if self.count % every == every // 2:  # Networks with other intervals then train on other rows.
            batch, channels = self._batch, self._drawn
            _draw(
                self.kept, self.count, history.age, history.drifting, self._flipped, len(self._anchors), batch, channels
            )
            network.learn(slopes(network.attempt(batch, channels), batch), channels)


@kernel
def _pack(value: float) -> int:
    """One byte, finest near zero: the signed square root in sixteenths."""
    return np.int8(np.copysign(np.sqrt(min(abs(f32(value)), f32(FARTHEST))) * f32(16) + f32(0.5), f32(value)))  # type: ignore[return-value]


@kernel
def _settle(
    values: Array, measured: Array, end: int, ahead: Array, count: int, waiting: Array, outcomes: Array, kept: Array
) -> None:
    for a in range(len(ahead)):
        slot, lesson = (count - ahead[a]) % waiting.shape[1], (count - ahead[a]) % KEPT
        for c in range(len(values)):
            outcomes[c, a] = np.nan
            if measured[c, end - 1] and waiting[c, slot, 1, a] > 0:
                outcomes[c, a] = clip((values[c, end - 1] - waiting[c, slot, 0, a]) / waiting[c, slot, 1, a], 1e9)
                kept[c, lesson, a - len(ahead)] = _pack(outcomes[c, a])


@kernel
def _keep(
    rows: Array,
    centres: Array,
    units: Array,
    age: Array,
    gap: Array,
    still: Array,
    count: int,
    waiting: Array,
    kept: Array,
) -> None:
    slot, targets = count % waiting.shape[1], centres.shape[1]
    for c in range(len(rows)):
        lesson, row = kept[c, count % KEPT], rows[c]
        instructive = age[c] > 0 and gap[c] == 0 and still[c] < STUCK
        for i in range(len(row)):
            lesson[i] = _pack(row[i])
        for a in range(targets):
            lesson[a - targets] = UNKNOWN
            waiting[c, slot, 0, a], waiting[c, slot, 1, a] = centres[c, a], units[c, a] * instructive


@kernel
def _uniform(seed: int) -> float:
    """A number in [0, 1) that depends on the seed alone (SplitMix64), so a resumed model draws the same lessons."""
    bits = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53


@allocating_kernel
def _draw(
    kept: Array, count: int, age: Array, drifting: Array, flipped: int, targets: int, batch: Array, channels: Array
) -> None:
    started, total = np.zeros(len(age), np.int64), 0
    for c in range(len(age)):
        started[total] = c
        total += age[c] > 0
    moments = np.empty(BATCH, np.int64)
    for b in range(BATCH):
        seed = 3 * (count * BATCH + b)
        channels[b] = c = started[int(_uniform(seed) * total)]
        span = min(count, age[c], KEPT // 16 if drifting[c] else KEPT) - 1
        moments[b] = (count - 1 - (span > 0) - int(max(span, 0) * _uniform(seed + 1) ** 2)) % KEPT
    _unpack(kept, channels, moments, 3 * count * BATCH + 2, flipped, targets, batch)


@kernel
def _unpack(kept: Array, channels: Array, moments: Array, seed: int, flipped: int, targets: int, batch: Array) -> None:
    for b in range(BATCH):  # Touching every cache line first lets the waits for memory overlap.
        for i in range(0, kept.shape[2], CACHE_LINE):
            batch[b, i] = kept[channels[b], moments[b], i]
        batch[b, -1] = kept[channels[b], moments[b], -1]
    for b in range(BATCH):
        lesson, row = kept[channels[b], moments[b]], batch[b]
        for i in range(len(lesson)):
            row[i] = f32(lesson[i]) * abs(f32(lesson[i])) * f32(1 / 256)
        sign = f32(-1 if _uniform(seed + 3 * b) < FLIPPED else 1)
        for i in range(flipped):
            row[i] *= sign
        for i in range(len(lesson) - targets, len(lesson)):
            row[i] = f32(np.nan) if lesson[i] == UNKNOWN else sign * row[i]
