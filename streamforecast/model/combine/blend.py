"""The online blend of the experts, for each channel and step ahead: ML-Poly on the absolute error.

An expert's weight is its regret, how much better the blend would have done by leaning its way, over the regret's
variance. There is no learning rate. Steps ahead share their evidence, and an expert that is failing just now is
damped before its regret has had time to fall.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, clip, exp_negative, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import MOST_KNOTS, Knots, place_knots
from streamforecast.model.prepare.history import History, HistoryView

f32 = np.float32
DISCOUNT, DRIFT_DISCOUNT = 0.998, 0.98
RECENT_RATE, DAMPING_POWER, WORST_RATIO = 0.1, 3.0, 10.0  # For recent errors, and their ratio to the blend's.
DISAGREEMENT_MEMORY = 500
LARGEST_GAIN = 100.0  # The most that one row counts for, in usual rows.
LARGEST_CHANGE, LARGEST_SUMMED = 1e6, 10.0  # In usual changes: of a forecast or outcome, and of a term of `errors`.
PRIOR_REGRET = 0.1  # In standard deviations. Every expert is credited with it.
DISTINCT_KNOTS = 3  # The nearest steps are the least like the rest: this knot takes half of the common evidence.
ALIKE = np.arange(MOST_KNOTS) / (np.arange(MOST_KNOTS) + DISTINCT_KNOTS)
FORECAST_REACH, GAP_REACH = 30.0, 3.5  # How many spreads from the centre a forecast may go, and one made during a gap.


class BlendState(NamedTuple):
    pending: Array  # Past forecasts as changes, (channels, slots, knots, experts + 1). The blend's own is last.
    origins: Array  # The value and the unit that they are changes from.
    regret: Array  # (channels, knots, experts), as is its variance.
    variance: Array
    disagreement: Array  # The experts' typical distance from the blend, (channels, knots).
    recent_error: Array  # The blend's.
    error_ratio: Array  # Each expert's recent error over the blend's, (channels, experts).
    errors: Array  # The blend's and the last value's, summed until someone clears them.
    unbroken: Array  # Rows since the last outage.


class Blend(Stateful):
    def __init__(self, experts: int, channels: int, horizon: int) -> None:
        self._knots = place_knots(horizon)
        knots = self._knots.size
        self.arrays = BlendState(
            pending=np.zeros((channels, horizon + 1, knots, experts + 1), np.float32),
            origins=np.zeros((channels, horizon + 1, 2)),
            regret=np.zeros((channels, knots, experts)),
            variance=np.zeros((channels, knots, experts)),
            disagreement=np.zeros((channels, knots)),
            recent_error=np.zeros((channels, knots)),
            error_ratio=np.zeros((channels, experts)),
            errors=np.zeros((channels, 2)),
            unbroken=np.zeros(1, np.int64),
        )

    def calls(self, history: History, forecasts: Array, weights: Array, point: Array) -> Steps:
        """Blend `forecasts`, (experts, channels, horizon), into `point`, and write the weights in the same shape."""
        past, state, knots = history.view, self.arrays, self._knots
        yield call(_score, past, state, knots)
        yield call(_weigh, state.regret, state.variance, state.error_ratio, knots.places, weights)
        yield call(_mix, past, state, knots, forecasts, weights, point)

    def skip(self) -> None:
        self.arrays.unbroken[0] = 0


@kernel
def _score(past: HistoryView, state: BlendState, knots: Knots) -> None:
    """Update the regrets with the forecasts that the newest row settles."""
    ahead, unbroken = knots.settled[past.steps % len(knots.settled)], state.unbroken[0]
    state.unbroken[0] += 1
    regret, variance, ratio, origins = state.regret, state.variance, state.error_ratio, state.origins
    usual, recent, experts = state.disagreement, state.recent_error, ratio.shape[1]
    gains = scratch((len(ahead), experts), np.float64)
    for c in range(len(origins)):
        if not past.measured[c, past.end - 1]:
            continue
        keep, known = DRIFT_DISCOUNT if past.drifting[c] else DISCOUNT, 0
        while known < len(ahead) and ahead[known] <= min(unbroken, past.age[c] - 1):
            a, known = known, known + 1
            slot = (past.steps - ahead[a]) % origins.shape[1]
            said = state.pending[c, slot, a]
            truth = clip((past.values[c, past.end - 1] - origins[c, slot, 0]) / origins[c, slot, 1], LARGEST_CHANGE)
            blend, apart, memory = said[experts], f32(0), min(past.age[c] - ahead[a], DISAGREEMENT_MEMORY)
            for e in range(experts):
                apart += abs(said[e] - blend)
            distance = 1e-9 + apart / experts
            usual[c, a] += (min(distance, 10 * usual[c, a] + 0.1) - usual[c, a]) / memory
            error, slope = abs(blend - truth), np.sign(blend - truth) / max(usual[c, a], distance / LARGEST_GAIN)
            recent[c, a] += RECENT_RATE * (min(error, 30 * recent[c, a] + 1) + 1e-4 - recent[c, a])
            per_error = 2 / (error + recent[c, a])
            for e in range(experts):
                gains[a, e], latest = slope * (blend - said[e]), min(abs(said[e] - truth) * per_error, WORST_RATIO)
                ratio[c, e] += RECENT_RATE / len(ahead) * (latest + 1e-9 - ratio[c, e])
            state.errors[c, 0] += min(error, LARGEST_SUMMED)
            state.errors[c, 1] += min(abs(truth), LARGEST_SUMMED)
        gain, regrets, variances = gains.flat, regret[c].flat, variance[c].flat
        for i in range(known * experts):  # On its own, so that the roots vectorise.
            variances[i] = keep * variances[i] + gain[i] * gain[i] + 1e-9
            regrets[i] = max(keep * regrets[i] + gain[i], -np.sqrt(variances[i]))


@kernel
def _weigh(regret: Array, variance: Array, error_ratio: Array, places: Array, weights: Array) -> None:
    channels, knots, experts = regret.shape
    merits, noises = scratch(knots * experts, f32), scratch(knots * experts, f32)
    shares, dampings = scratch((knots + 1, experts), f32), scratch(experts, f32)
    clear(shares[knots])
    for c in range(channels):
        for e in range(experts):
            common_regret, common_variance = 0.0, 0.0
            dampings[e] = exp_negative(f32(DAMPING_POWER * error_ratio[c, e]))
            for a in range(knots):
                common_regret += regret[c, a, e] / knots
                common_variance += variance[c, a, e] / knots
            for a in range(knots):
                merits[a * experts + e] = max(regret[c, a, e] + ALIKE[a] * common_regret, 0.0)
                noises[a * experts + e] = variance[c, a, e] + ALIKE[a] * common_variance + 0.01
        for i in range(len(merits)):  # On its own, so that the roots and divisions vectorise.
            merits[i] = (merits[i] + f32(PRIOR_REGRET) * np.sqrt(noises[i])) / noises[i]
        for a in range(knots):
            total = 0.0  # In float64, so that one expert alone gets exactly 1.
            for e in range(experts):
                shares[a, e] = dampings[e] * merits[a * experts + e]
                total += shares[a, e]
            for e in range(experts):
                shares[a, e] /= total
        for h in range(len(places)):
            a = int(places[h])
            for e in range(experts):
                weights[e, c, h] = shares[a, e] + f32(places[h] - a) * (shares[a + 1, e] - shares[a, e])


@kernel
def _mix(past: HistoryView, state: BlendState, knots: Knots, forecasts: Array, weights: Array, point: Array) -> None:
    """Rein in the forecasts, average them, and keep them for scoring."""
    experts, channels, horizon = forecasts.shape
    slot, ahead = past.steps % state.pending.shape[1], knots.scored[past.steps % len(knots.scored)]
    for c in range(channels):
        now, gap, calm, centre = past.values[c, past.end - 1], past.gap[c], past.calm[c], past.centre[c]
        reach = (GAP_REACH if gap else FORECAST_REACH) * past.spread[c] + 2 * past.pulse[c]
        margin = 0.0 if gap else reach + horizon * calm
        low = max(min(centre - reach, now - margin), past.saturation[c, 0])
        high = min(max(centre + reach, now + margin), past.saturation[c, 1])
        state.origins[c, slot, 0], state.origins[c, slot, 1] = now, calm
        for h in range(horizon):
            change = 0.0
            for e in range(experts):
                if not np.isfinite(forecasts[e, c, h]):
                    forecasts[e, c, h] = now
                elif experts > 1 or gap:  # One expert gone wild must not carry the others, or its own fills, away.
                    forecasts[e, c, h] = min(max(forecasts[e, c, h], low), high)
                change += weights[e, c, h] * (forecasts[e, c, h] - now)
            point[c, h] = now + change
        for a in range(len(ahead)):
            for e in range(experts):
                state.pending[c, slot, a, e] = clip((forecasts[e, c, ahead[a] - 1] - now) / calm, LARGEST_CHANGE)
            state.pending[c, slot, a, experts] = clip((point[c, ahead[a] - 1] - now) / calm, LARGEST_CHANGE)
