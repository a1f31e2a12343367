"""The separation method: separate, describe each source's window, forecast it with an SVR, and remix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.experts.svr.features import Features, new_windows
from streamforecast.model.experts.svr.samples import cut, new_samples
from streamforecast.model.experts.svr.separation import Separation, Unseparated
from streamforecast.model.experts.svr.solver import SlidingSvr
from streamforecast.model.experts.svr.whitening import ICA_GROUP
from streamforecast.model.learners.knots import Knots, between, place_knots
from streamforecast.model.prepare.history import History, HistoryView

DEFAULT_WINDOW = 512
SHRINK_RATE = 0.004
SHRINK_CEILING = 1.2  # Above one, so that chance does not shrink a forecast that is right.
MOVE_MEMORY = 100
SHRINK_CLIP = 3.0


class Shrinkage(NamedTuple):
    """Remixing carries the errors of noisy channels into quiet ones, so forecast changes that have not paid shrink."""

    factors: Array  # (channels, knots). Each follows the factor that gives the least absolute error.
    typical: Array  # The typical size of a forecast change, in steps.
    pending: Array


class Svr(Expert):
    """The method without its separation: each channel is a source."""

    separator = Unseparated

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        channels, window = setup.channels, setup.window or DEFAULT_WINDOW
        self._knots = knots = place_knots(
            setup.horizon, per_octave=1, furthest=window // 2
        )  # Half the samples have targets.
        self.separation = self.separator(channels)
        self.samples = new_samples(channels, min(window, setup.room), knots.size)
        self.features = Features(channels)
        self.svr = SlidingSvr(channels, min(window, setup.room), knots.size, window)
        shape = channels, knots.size
        pending = np.zeros((*shape, knots.ahead[-1]), np.float32)
        self.shrinkage = Shrinkage(np.full(shape, SHRINK_CEILING), np.zeros(shape), pending)

    def calls(self, history: History, out: Array) -> Steps:
        past, separation, knots, batch = history.view, self.separation, self._knots, new_windows(len(out))
        moves = np.zeros((len(out), knots.size))
        yield from separation.calls(history)
        yield call(cut, past, self.samples, separation.unmixing, knots.ahead, batch)
        yield from self.features.calls(batch)
        yield from self.svr.calls(batch, self.samples, past.drifting, moves)
        yield call(_remix, past, self.shrinkage, separation.mixing, moves, knots, out)

    def skip(self, history: History, steps: int) -> None:
        self.shrinkage.pending[:] = 0

    def shown(self) -> dict[str, tuple[Array, Callable[[Array], Array]]]:
        return self.separation.shown()


class SeparatedSvr(Svr):
    separator = Separation


@kernel
def _remix(past: HistoryView, shrinkage: Shrinkage, mixing: Array, moves: Array, knots: Knots, out: Array) -> None:
    """Turn the sources' moves into each channel's changes, shrink those, and interpolate between the knots."""
    factors, typical, pending = shrinkage
    ahead, places, changes = knots.ahead, knots.places, scratch(knots.size, np.float64)
    for c in range(len(out)):
        first, newest, series, scale = c - c % ICA_GROUP, past.end - 1, past.values[c], past.scale[c]
        for a in range(len(ahead)):
            move, slot = 0.0, past.steps % ahead[a]
            for s in range(first, min(first + ICA_GROUP, len(out))):
                move += mixing[c, s - first] * moves[s, a]
            due, pending[c, a, slot] = pending[c, a, slot], move / scale
            if due != 0 and past.measured[c, newest]:
                typical[c, a] += (abs(due) - typical[c, a]) / MOVE_MEMORY
                error = (series[newest] - series[newest - ahead[a]]) / scale - factors[c, a] * due
                gradient = np.sign(error) * clip(due / typical[c, a], SHRINK_CLIP)
                factors[c, a] = min(max(factors[c, a] + SHRINK_RATE * gradient, 0.0), SHRINK_CEILING)
            changes[a] = move * min(factors[c, a], 1.0)
        for h in range(len(places)):
            out[c, h] = series[newest] + between(changes, places[h])
