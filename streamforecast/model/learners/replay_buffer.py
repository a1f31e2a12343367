"""A store of recent situations and what came of them, from which a network shared by all channels is trained.

A sample's columns are [odd inputs | even inputs | extras | targets], and both kinds of input start with the context
features. The network sees the inputs; extras are for the loss. Some samples are drawn upside down, which negates
their odd inputs and targets, as a guard against learning them by heart.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, clip, copy, kernel, scratch
from streamforecast.core.simd import CACHE_LINE
from streamforecast.model.learners.context_features import EVEN_CONTEXT, ODD_CONTEXT, describe_context
from streamforecast.model.learners.knots import Knots
from streamforecast.model.learners.matmul import WIDTH
from streamforecast.model.learners.perceptron import MINI_BATCH, Perceptron, backward, descend, forward
from streamforecast.model.prepare.history import FARTHEST, HistoryView, have_settled

f32 = np.float32
# A channel keeps its newest samples, beside those that still wait for targets, and one from each older run of rows.
NEWEST, RUNS, RUN = 96, 288, 4
REPLAYED_IN_DRIFT = 96
FLIPPED_SHARE = 0.2
NOISE = np.random.default_rng(0).normal(0, 0.1, 1024).astype(f32)  # For the inputs, so no sample is learned by heart.
QUANTA = 16  # A stored number is one byte, finest near zero: its signed square root in sixteenths.
NO_TARGET = -128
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
    rows: Array  # The context features, and after `store_sample` all the columns but the targets.


class BatchRate(NamedTuple):
    draws: int  # How often a sample is drawn, on average,
    fewest_rows: int  # unless a wide stream would then have batches closer together than this.
    slowdown: int  # Batches are so many times rarer once every channel has settled.


class ReplayBuffer(NamedTuple):
    """On each row, call `settle`, fill in your part of `sample`, and call `store_sample` and `train`."""

    sample: Sample
    pending: Array  # Past centres, and units or 0.
    stored: Array  # A ring of the newest samples, and then one of the runs.
    rows: Array  # How many have been stored.
    ring: int  # The slots of the first.
    odd: int  # The number of inputs that change sign with the signal,
    inputs: int  # and of all.


def new_replay_buffer(channels: int, knots: Knots, odd: int, even: int, extras: int, room: int) -> ReplayBuffer:
    inputs = ODD_CONTEXT + odd + EVEN_CONTEXT + even
    own = (np.zeros((channels, columns), f32) for columns in (odd, even, extras))
    centres, units, outcomes = np.zeros((3, channels, knots.size))
    sample = Sample._make(
        (*own, centres, units, np.ones(channels), outcomes, np.zeros((channels, inputs + extras), f32))
    )
    pending = np.zeros((channels, knots.horizon + 1, 2, knots.size))
    ring = knots.horizon + NEWEST
    slots = min(room, ring + min(RUNS, max(room - ring, 0) // RUN + 1))
    stored = np.zeros((channels, slots, inputs + extras + knots.size), np.int8)
    return ReplayBuffer(sample, pending, stored, np.zeros(1, np.int64), ring, ODD_CONTEXT + odd, inputs)


@kernel
def train(
    past: HistoryView,
    buffer: ReplayBuffer,
    network: Perceptron,
    rate: BatchRate,
    loss: Callable[..., None],
    settings: Any,
) -> None:
    """Train on a batch, if one is due. Its samples come from all channels.

    The kernel `loss(settings, outputs, batch, slopes)` adds its slope in each output to `slopes`, which are zero.
    """
    started = 0
    for c in range(len(past.age)):
        started += past.age[c] > 0
    every = max(MINI_BATCH // (rate.draws * max(started, 1)), rate.fewest_rows)
    every *= rate.slowdown if have_settled(past, 0, len(past.age)) else 1
    if buffer.rows[0] % every != every // 2:  # Networks with other intervals then train on other rows.
        return
    batch, channels = scratch((MINI_BATCH, buffer.stored.shape[2]), f32), scratch(MINI_BATCH, np.int64)
    inputs, squashed = scratch((MINI_BATCH, network.inputs), f32), scratch((MINI_BATCH, network.inputs), f32)
    hidden = scratch((2, MINI_BATCH, WIDTH), f32)
    outputs, slopes = scratch((MINI_BATCH, network.outputs), f32), scratch((MINI_BATCH, network.outputs), f32)
    gradient = scratch(network.weights.shape, f32)
    draw(past, buffer, batch, channels)
    for b in range(MINI_BATCH):
        noise = NOISE[int(_uniform(buffer.rows[0] << 32 | b) * (len(NOISE) - network.inputs)) :]
        for i in range(network.inputs):
            inputs[b, i] = batch[b, i] + noise[i]
    forward(network.weights, inputs, channels, squashed, hidden, outputs)
    clear(slopes)
    loss(settings, outputs, batch, slopes)
    backward(network.weights, squashed, channels, hidden, slopes, gradient)
    descend(network, gradient)


@kernel
def _pack(value: float) -> Any:
    return np.int8(np.copysign(np.sqrt(min(abs(f32(value)), f32(FARTHEST))) * f32(QUANTA) + f32(0.5), f32(value)))


@kernel
def settle(past: HistoryView, buffer: ReplayBuffer, knots: Knots) -> None:
    """Complete the samples that were waiting for the newest row, and describe that row's context."""
    sample, pending, stored, count = buffer.sample, buffer.pending, buffer.stored, buffer.rows[0]
    ahead = knots.settled[past.steps % len(knots.settled)]
    for a in range(len(ahead)):
        slot, earlier = (count - ahead[a]) % pending.shape[1], (count - ahead[a]) % buffer.ring
        for c in range(len(stored)):
            sample.outcomes[c, a], centre, unit = np.nan, pending[c, slot, 0, a], pending[c, slot, 1, a]
            if past.measured[c, past.end - 1] and unit > 0:
                sample.outcomes[c, a] = clip((past.values[c, past.end - 1] - centre) / unit, 1e9)
                stored[c, earlier, a - len(ahead)] = _pack(sample.outcomes[c, a])
    for c in range(len(stored)):
        row = sample.rows[c]
        sample.volatility[c] = describe_context(past, c, row, row[ODD_CONTEXT + sample.odd.shape[1] :])


@kernel
def store_sample(past: HistoryView, buffer: ReplayBuffer) -> None:
    sample, pending, stored, count = buffer.sample, buffer.pending, buffer.stored, buffer.rows[0]
    buffer.rows[0] += 1
    slot, knots, ring = count % pending.shape[1], pending.shape[3], buffer.ring
    retained = count >= ring and count - ring == _chosen((count - ring) // RUN)
    for c in range(len(stored)):
        packed, row, column = stored[c, count % ring], sample.rows[c], 0
        if retained:
            copy(packed, stored[c, ring + (count - ring) // RUN % RUNS])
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


@kernel
def _chosen(run: int) -> int:
    """The sample that stands for a run of rows. It is a random one, as a fixed place could keep step with a season."""
    return run * RUN + int(RUN * _uniform(~run))


@kernel
def draw(past: HistoryView, buffer: ReplayBuffer, batch: Array, channels: Array) -> None:
    """Recent samples are drawn more often, and unknown targets are NaN.

    Each of the batch's samples takes three random numbers: for its channel, its moment and its sign.
    """
    stored, count, age, drifting = buffer.stored, buffer.rows[0], past.age, past.drifting
    started, total = scratch(len(age), np.int64), 0
    for c in range(len(age)):
        started[total] = c
        total += age[c] > 0
    slots, ring = scratch(MINI_BATCH, np.int64), buffer.ring
    for b in range(MINI_BATCH):
        seed = 3 * (count * MINI_BATCH + b)
        channels[b] = c = started[int(_uniform(seed) * total)]
        span = min(count, age[c], REPLAYED_IN_DRIFT if drifting[c] else ring + (RUNS - 1) * RUN) - 1
        moment = count - 1 - (span > 0) - int(max(span, 0) * _uniform(seed + 1) ** 2)
        moment = moment if count - moment <= ring else _chosen(moment // RUN)
        slots[b] = moment % ring if count - moment <= ring else ring + moment // RUN % RUNS
    _unpack(stored, channels, slots, 3 * count * MINI_BATCH + 2, buffer.odd, buffer.pending.shape[3], batch)


@kernel
def _unpack(stored: Array, channels: Array, slots: Array, seed: int, odd: int, targets: int, batch: Array) -> None:
    for b in range(MINI_BATCH):  # Touching every cache line first lets the waits for memory overlap.
        for i in range(0, stored.shape[2], CACHE_LINE):
            batch[b, i] = stored[channels[b], slots[b], i]
        batch[b, -1] = stored[channels[b], slots[b], -1]
    for b in range(MINI_BATCH):
        packed, row = stored[channels[b], slots[b]], batch[b]
        for i in range(len(packed)):
            row[i] = f32(packed[i]) * abs(f32(packed[i])) * f32(1 / QUANTA**2)
        sign = f32(-1 if _uniform(seed + 3 * b) < FLIPPED_SHARE else 1)
        for i in range(odd):
            row[i] *= sign
        for i in range(len(packed) - targets, len(packed)):
            row[i] = f32(np.nan) if packed[i] == NO_TARGET else sign * row[i]
