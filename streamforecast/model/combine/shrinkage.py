"""Leans the blend towards the channel's median, for as long as the median alone has done better.

The blend counts each row about alike. The error of rain or a burst of load lies in a few rows, so there it can lose to
the median for ever, as it does by a little on noise. Here rows count by their size.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, kernel
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Knots, between, place_knots
from streamforecast.model.prepare.history import History, HistoryView

DISCOUNT, WINS_DISCOUNT = 0.998, 0.95
YOUNG = 64  # Rows in which the experts have learned too little to be judged.
LEAST_EVIDENCE = 0.02  # As a share of what is now at stake. Tiny past errors say nothing of a first step.
CLEAR_WINS = 0.3  # Wins less losses, as a share of recent rows, above which they begin to count.


class ShrinkageState(NamedTuple):
    pending: Array  # Past forecasts of the blend and of the median, (channels, slots, knots, 2).
    saved: Array  # The error that the blend has saved, (channels, knots), as are the rest.
    variance: Array
    wins: Array
    shares: Array  # What the blend keeps.
    latest: Array  # What it saved one step ahead on the last two rows, (channels, 2).


class MedianShrinkage(Stateful):
    def __init__(self, median: int, channels: int, horizon: int) -> None:
        """`median` is the index of the expert that forecasts it."""
        self._median, self._knots = median, place_knots(horizon, per_octave=1)
        knots = self._knots.size
        saved, variance, wins, shares = np.zeros((4, channels, knots))
        pending, latest = np.zeros((channels, horizon + 1, knots, 2)), np.zeros((channels, 2))
        self.arrays = ShrinkageState(pending, saved, variance, wins, shares, latest)

    def calls(self, history: History, unbroken: Cell, forecasts: Array, weights: Array, point: Array) -> Steps:
        """Changes `weights` and `point`. `unbroken` counts the rows since the last outage, this one included."""
        yield call(_step, history.view, self.arrays, self._knots, unbroken, self._median, forecasts, weights, point)


@kernel
def _step(
    past: HistoryView,
    state: ShrinkageState,
    knots: Knots,
    unbroken: int,
    median: int,
    forecasts: Array,
    weights: Array,
    point: Array,
) -> None:
    turn, places = past.steps % len(knots.scored), knots.places
    settled, scored = knots.settled[turn], knots.scored[turn]
    for c in range(len(point)):
        if past.measured[c, past.end - 1] and past.age[c] > YOUNG:
            _score(past, state, settled, min(unbroken, past.age[c]) - 1, c)
        kept = state.pending[c, past.steps % state.pending.shape[1]]
        for a in range(len(scored)):
            kept[a, 0], kept[a, 1] = point[c, scored[a] - 1], forecasts[median, c, scored[a] - 1]
        if _share(state, kept, c) < 1:
            for h in range(len(places)):
                share = between(state.shares[c], places[h])
                point[c, h] = share * point[c, h] + (1 - share) * forecasts[median, c, h]
                for e in range(len(weights)):
                    weights[e, c, h] = share * weights[e, c, h] + (1 - share) * (e == median)


@kernel
def _score(past: HistoryView, state: ShrinkageState, ahead: Array, reach: int, c: int) -> None:
    truth = past.values[c, past.end - 1]
    for a in range(len(ahead)):
        if ahead[a] <= reach:
            said = state.pending[c, (past.steps - ahead[a]) % state.pending.shape[1], a]
            saved = abs(truth - said[1]) - abs(truth - said[0])
            state.saved[c, a] = DISCOUNT * state.saved[c, a] + saved
            state.variance[c, a] = DISCOUNT**2 * state.variance[c, a] + saved**2
            state.wins[c, a] += (1 - WINS_DISCOUNT) * (np.sign(saved) - state.wins[c, a] + TRACE)
            if a == 0:
                state.latest[c, 0], state.latest[c, 1] = state.latest[c, 1], saved


@kernel
def _share(state: ShrinkageState, kept: Array, c: int) -> float:
    """The blend keeps nothing once it is a standard deviation behind. Returns the least that it keeps.

    One wild reading could put it that far behind, so winning most recent rows restores it. The nearest knot learns
    first that the channel has moved to a new level, so its wins count for all, and so does what it saved twice running.
    """
    least, moved = 1.0, 2 * max(min(state.latest[c, 0], state.latest[c, 1]), 0.0)
    for a in range(state.shares.shape[1]):
        saved = state.saved[c, a] + moved
        deviation = max(np.sqrt(state.variance[c, a]), LEAST_EVIDENCE * abs(kept[a, 0] - kept[a, 1]))
        by_size = 1 + saved / deviation if saved < 0 < deviation else 1.0
        by_wins = max(state.wins[c, a], state.wins[c, 0]) / CLEAR_WINS - 1
        state.shares[c, a] = min(max(by_size, by_wins, 0.0), 1.0)
        least = min(least, state.shares[c, a])
    return least
