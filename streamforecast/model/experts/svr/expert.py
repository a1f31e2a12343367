"""The separation method: separate, describe each source's window, forecast it with an SVR, and remix."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.experts.svr.features import COMPONENTS, LAGS, Features
from streamforecast.model.experts.svr.samples import BATCH, Samples
from streamforecast.model.experts.svr.separation import Separation, Unseparated
from streamforecast.model.experts.svr.solver import SlidingSvr
from streamforecast.model.experts.svr.whitening import GROUP
from streamforecast.model.prepare.history import History

DEFAULT_WINDOW = 512
TRUST_RATE = 0.004
TRUST_CEILING = 1.2  # Above one, so that chance does not shrink a forecast that is right.
TRUST_MEMORY = 100
TRUST_CLIP = 3.0


def anchor_steps(horizon: int, window: int) -> Array:
    """The steps ahead that have a model of their own. None is so far that under half the samples have a target."""
    furthest = min(horizon, window // 2)
    return np.array([*(2**power for power in range((furthest - 1).bit_length())), furthest])


class Svr(Expert):
    """The method without its separation: each channel is a source."""

    separator = Unseparated

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        channels, window = setup.channels, setup.window or DEFAULT_WINDOW
        self._anchors = anchors = anchor_steps(setup.horizon, window)
        self.separation = self.separator(channels)
        self.samples = Samples(channels, window, anchors)
        self.features = Features(channels)
        self.svr = SlidingSvr(channels, window, len(anchors))
        self.trust = np.full((channels, len(anchors)), TRUST_CEILING)
        self.boldness = np.zeros((channels, len(anchors)))  # The typical size of a forecast change, in steps.
        self.pending = np.zeros((channels, len(anchors), anchors[-1]), np.float32)
        self._slots = np.zeros((channels, BATCH), np.int64)
        self._windows = np.zeros((channels, BATCH, LAGS), np.float32)
        self._vectors = np.zeros((channels, BATCH, COMPONENTS), np.float32)
        self._levels, self._units = np.zeros((2, channels, BATCH), np.float32)
        self._moves = np.zeros((channels, len(anchors)))

    def step(self, history: History, out: Array) -> None:
        separation, samples, slots = self.separation, self.samples, self._slots
        separation.update(history)
        samples.cut(history, separation.unmixing, slots, self._windows, self._levels)
        self.features.extract(self._windows, self._levels, slots, self._vectors, self._units)
        self.svr.step(slots, self._vectors, self._units, samples.changes, samples.added, history.drifting, self._moves)
        _remix(
            history.values,
            history.measured,
            history.end - 1,
            history.steps,
            history.scale,
            separation.mixing,
            self._moves,
            self._anchors,
            self.trust,
            self.boldness,
            self.pending,
            out,
        )

    def skip(self, history: History, steps: int) -> None:
        self.pending[:] = 0

    def details(self) -> dict[str, Array]:
        return self.separation.details()


class SeparatedSvr(Svr):
    separator = Separation


@kernel
def _remix(
    values: Array,
    measured: Array,
    newest: int,
    now: int,
    scale: Array,
    mixing: Array,
    moves: Array,
    anchors: Array,
    trust: Array,
    boldness: Array,
    pending: Array,
    out: Array,
) -> None:
    """Turn the sources' moves into each channel's, shrink those that have not paid, and join the anchors by lines.

    Remixing carries the errors of noisy channels into quiet ones. `trust` follows the factor on a channel's forecast
    change that gives the least absolute error.
    """
    for c in range(len(out)):
        first, value = c - c % GROUP, values[c, newest]
        reached, previous = 0, 0.0
        for a in range(len(anchors)):
            ahead, move = anchors[a], 0.0
            for s in range(first, min(first + GROUP, len(out))):
                move += mixing[c, s - first] * moves[s, a]
            promised = pending[c, a, now % ahead]
            pending[c, a, now % ahead] = move / scale[c]
            if promised != 0 and measured[c, newest]:
                boldness[c, a] += (abs(promised) - boldness[c, a]) / TRUST_MEMORY
                error = (value - values[c, newest - ahead]) / scale[c] - trust[c, a] * promised
                gradient = np.sign(error) * clip(promised / boldness[c, a], TRUST_CLIP)
                trust[c, a] = min(max(trust[c, a] + TRUST_RATE * gradient, 0.0), TRUST_CEILING)
            move *= min(trust[c, a], 1.0)
            for step in range(reached, ahead):
                out[c, step] = value + previous + (move - previous) * (step + 1 - reached) / (ahead - reached)
            reached, previous = ahead, move
        for step in range(reached, out.shape[1]):
            out[c, step] = value + previous
