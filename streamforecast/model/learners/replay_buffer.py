"""A store of recent situations and what came of them, from which a network shared by all channels is trained.

A sample's columns are [odd inputs | even inputs | extras | targets], and both kinds of input start with the context
features. The network sees the inputs; extras are for the loss. Some samples are drawn upside down, which negates
their odd inputs and targets, as a guard against learning them by heart.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, entry_kernel, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.learners.context_features import EVEN_CONTEXT, ODD_CONTEXT, describe_context
from streamforecast.model.learners.knots import Knots
from streamforecast.model.learners.perceptron import MINI_BATCH, Perceptron
from streamforecast.model.prepare.history import FARTHEST, HistoryView

f32 = np.float32
REPLAYED, REPLAYED_IN_DRIFT = 1536, 96  # Each channel's newest samples, from which batches are drawn.
FLIPPED_SHARE = 0.2
QUANTA = 16  # A stored number is one byte, finest near zero: its signed square root in sixteenths.
NO_TARGET = -128
CACHE_LINE = 64
STILL_ROWS = 512  # A channel that has been still this long has nothing more to teach, and would crowd out what it had.


class Sample(NamedTuple):
    """The newest row's sample for each channel. The buffer's owner fills the first five, each (channels, columns)."""

    odd: Array
    even: Array
    extras: Array
    centres: Array  # Each knot's target will be the reading less its centre, over its unit.
    units: Array
    volatility: Array  # By what factor each channel moves more than usual.
    outcomes: Array  # The earlier samples' targets that this row has settled; NaN for none.
    rows: Array  # The context features, and after `store` all the columns but the targets.


class ReplayBuffer(Stateful):
    """On each row, call `settle`, fill in your part of `sample`, and call `store`."""

    def __init__(self, channels: int, knots: Knots, odd: int, even: int, extras: int) -> None:
        self._knots, self._odd = knots, ODD_CONTEXT + odd
        self.inputs = self._odd + EVEN_CONTEXT + even
        own = (np.zeros((channels, columns), f32) for columns in (odd, even, extras))
        centres, units, outcomes = np.zeros((3, channels, len(knots)))
        rows = np.zeros((channels, self.inputs + extras), f32)
        self.sample = Sample._make((*own, centres, units, np.ones(channels), outcomes, rows))
        self.pending = np.zeros((channels, knots.horizon + 1, 2, len(knots)))  # Past centres, and units or 0.
        self.stored = np.zeros((channels, REPLAYED, self.inputs + extras + len(knots)), np.int8)
        self.count = 0
        self._batch, self._channels = np.empty((MINI_BATCH, self.stored.shape[2]), f32), np.empty(MINI_BATCH, np.int64)

    def settle(self, past: HistoryView) -> None:
        """Complete the samples that were waiting for the newest row, and describe that row's context."""
        _settle(past, self.sample, self._knots.settled(past.steps), self.count, self.pending, self.stored)

    def store(self, past: HistoryView) -> None:
        _store(past, self.sample, self.count, self.pending, self.stored)
        self.count += 1

    def skip(self) -> None:
        self.pending[:] = 0

    def train(self, network: Perceptron, past: HistoryView, loss: Callable[..., None], *args: Any, draws: int) -> None:
        """Train on a batch, if one is due. Recent samples are drawn more often, and unknown targets are NaN.

        `loss(*args, outputs, batch, slopes)` adds the loss's slope in each output to `slopes`, which are zero.
        A sample is drawn `draws` times, or fewer in a wide stream.
        """
        every = max(MINI_BATCH // (draws * max(int(np.count_nonzero(past.age)), 1)), 1)
        if self.count % every == every // 2:  # Networks with other intervals then train on other rows.
            batch, channels = self._batch, self._channels
            _draw(self.stored, self.count, past.age, past.drifting, self._odd, len(self._knots), batch, channels)
            outputs = network.forward(batch, channels)
            slopes = np.zeros(outputs.shape, f32)
            loss(*args, outputs, batch, slopes)
            network.learn(slopes, channels)


@kernel
def _pack(value: float) -> Any:
    return np.int8(np.copysign(np.sqrt(min(abs(f32(value)), f32(FARTHEST))) * f32(QUANTA) + f32(0.5), f32(value)))


@entry_kernel
def _settle(past: HistoryView, sample: Sample, ahead: Array, count: int, pending: Array, stored: Array) -> None:
    for a in range(len(ahead)):
        slot, earlier = (count - ahead[a]) % pending.shape[1], (count - ahead[a]) % REPLAYED
        for c in range(len(stored)):
            sample.outcomes[c, a], centre, unit = np.nan, pending[c, slot, 0, a], pending[c, slot, 1, a]
            if past.measured[c, past.end - 1] and unit > 0:
                sample.outcomes[c, a] = clip((past.values[c, past.end - 1] - centre) / unit, 1e9)
                stored[c, earlier, a - len(ahead)] = _pack(sample.outcomes[c, a])
    for c in range(len(stored)):
        row = sample.rows[c]
        sample.volatility[c] = describe_context(past, c, row, row[ODD_CONTEXT + sample.odd.shape[1] :])


@entry_kernel
def _store(past: HistoryView, sample: Sample, count: int, pending: Array, stored: Array) -> None:
    slot, knots = count % pending.shape[1], pending.shape[3]
    for c in range(len(stored)):
        packed, row, column = stored[c, count % REPLAYED], sample.rows[c], 0
        for context, own in ((ODD_CONTEXT, sample.odd[c]), (EVEN_CONTEXT, sample.even[c]), (0, sample.extras[c])):
            place, column = row[column + context :], column + context + len(own)
            for i in range(len(own)):
                place[i] = own[i]
        for i in range(len(row)):
            packed[i] = _pack(row[i])
        instructive = past.age[c] > 0 and past.gap[c] == 0 and past.still[c] < STILL_ROWS
        for a in range(knots):
            packed[a - knots] = NO_TARGET
            pending[c, slot, 0, a], pending[c, slot, 1, a] = sample.centres[c, a], sample.units[c, a] * instructive


@kernel
def _uniform(seed: int) -> float:
    """A number in [0, 1) that depends on the seed alone (SplitMix64), so a resumed model draws the same samples."""
    bits = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53


@allocating_kernel
def _draw(
    stored: Array, count: int, age: Array, drifting: Array, odd: int, targets: int, batch: Array, channels: Array
) -> None:
    """Each of the batch's samples takes three random numbers: for its channel, its moment and its sign."""
    started, total = np.zeros(len(age), np.int64), 0
    for c in range(len(age)):
        started[total] = c
        total += age[c] > 0
    moments = np.empty(MINI_BATCH, np.int64)
    for b in range(MINI_BATCH):
        seed = 3 * (count * MINI_BATCH + b)
        channels[b] = c = started[int(_uniform(seed) * total)]
        span = min(count, age[c], REPLAYED_IN_DRIFT if drifting[c] else REPLAYED) - 1
        moments[b] = (count - 1 - (span > 0) - int(max(span, 0) * _uniform(seed + 1) ** 2)) % REPLAYED
    _unpack(stored, channels, moments, 3 * count * MINI_BATCH + 2, odd, targets, batch)


@kernel
def _unpack(stored: Array, channels: Array, moments: Array, seed: int, odd: int, targets: int, batch: Array) -> None:
    for b in range(MINI_BATCH):  # Touching every cache line first lets the waits for memory overlap.
        for i in range(0, stored.shape[2], CACHE_LINE):
            batch[b, i] = stored[channels[b], moments[b], i]
        batch[b, -1] = stored[channels[b], moments[b], -1]
    for b in range(MINI_BATCH):
        packed, row = stored[channels[b], moments[b]], batch[b]
        for i in range(len(packed)):
            row[i] = f32(packed[i]) * abs(f32(packed[i])) * f32(1 / QUANTA**2)
        sign = f32(-1 if _uniform(seed + 3 * b) < FLIPPED_SHARE else 1)
        for i in range(odd):
            row[i] *= sign
        for i in range(len(packed) - targets, len(packed)):
            row[i] = f32(np.nan) if packed[i] == NO_TARGET else sign * row[i]
