"""The online blend of the experts, for each channel and step ahead: ML-Poly on the absolute error.

An expert's weight is its regret, how much better the blend would have done by leaning its way, over the regret's
variance. There is no learning rate. Steps ahead share their evidence, and an expert that is failing just now is
damped before its regret has had time to fall.
"""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Anchors, between
from streamforecast.model.prepare.history import History

DISCOUNT, DRIFT_DISCOUNT = 0.998, 0.98
FORM_RATE, FORM_POWER, WORST_FORM = 0.1, 3.0, 10.0
LARGEST_STAKE = 100.0  # The most that one row counts for, in usual rows.
FLOOR = 0.1  # The regret, in standard deviations, that every expert is credited with.
REACH, BLIND_REACH = 30.0, 3.5  # How many spreads from the centre a forecast may go, and one made during a gap.


class Blend(Stateful):
    def __init__(self, experts: int, channels: int, horizon: int) -> None:
        self._anchors = Anchors(horizon)
        count = len(self._anchors)
        self.pending = np.zeros((channels, horizon + 1, count, experts + 1), np.float32)  # The blend's own is last.
        self.origins = np.zeros((channels, horizon + 1, 2))  # The value and the unit that they are changes from.
        self.unbroken = 0
        self.regret = np.zeros((channels, count, experts))
        self.variance = np.zeros_like(self.regret)
        self.dissent = np.zeros((channels, count))  # The experts' typical distance from the blend.
        self.lately = np.zeros((channels, count))  # The blend's recent error.
        self.form = np.zeros((channels, experts))  # Recent error, relative to the blend's.
        self.errors = np.zeros((channels, 2))  # The blend's and the last value's, summed until someone clears them.

    def step(self, history: History, forecasts: Array, point: Array) -> Array:
        """Blend `forecasts`, (experts, channels, horizon), into `point`, and return the weights in the same shape."""
        h, anchors, weights = history, self._anchors, np.empty(forecasts.shape, np.float32)
        _score(
            h.values, h.measured, h.end, h.steps, h.age, h.drifting, anchors.settled(h.steps), self.unbroken,
            self.pending, self.origins, self.dissent, self.lately, self.regret, self.variance, self.form, self.errors,
        )  # fmt: skip
        _weigh(self.regret, self.variance, self.form, anchors.places, weights)
        _mix(
            h.values, h.end, h.steps, h.gap, h.calm, h.centre, h.spread, h.spikes.pulse, h.walls,
            anchors.scored(h.steps), forecasts, weights, self.pending, self.origins, point,
        )  # fmt: skip
        self.unbroken += 1
        return weights

    def skip(self) -> None:
        self.unbroken = 0


@kernel
def _score(
    values: Array,
    measured: Array,
    end: int,
    steps: int,
    age: Array,
    drifting: Array,
    ahead: Array,
    unbroken: int,
    pending: Array,
    origins: Array,
    dissent: Array,
    lately: Array,
    regret: Array,
    variance: Array,
    form: Array,
    errors: Array,
) -> None:
    experts = form.shape[1]
    for a in range(len(ahead)):
        slot = (steps - ahead[a]) % pending.shape[1]
        for c in range(len(values)):
            if not measured[c, end - 1] or ahead[a] > min(unbroken, age[c] - 1):
                continue
            said, truth = (
                pending[c, slot, a],
                clip((values[c, end - 1] - origins[c, slot, 0]) / origins[c, slot, 1], 1e6),
            )
            blend, apart = said[experts], 1e-9
            for e in range(experts):
                apart += abs(said[e] - blend) / experts
            dissent[c, a] += (min(apart, 10 * dissent[c, a] + 0.1) - dissent[c, a]) / min(age[c] - ahead[a], 500)
            lean = np.sign(blend - truth) / max(dissent[c, a], apart / LARGEST_STAKE)
            lately[c, a] += FORM_RATE * (min(abs(blend - truth), 30 * lately[c, a] + 1) + 1e-4 - lately[c, a])
            keep, fairness = DRIFT_DISCOUNT if drifting[c] else DISCOUNT, 2 / (abs(blend - truth) + lately[c, a])
            for e in range(experts):
                gain = lean * (blend - said[e])
                variance[c, a, e] = keep * variance[c, a, e] + gain * gain + 1e-9
                regret[c, a, e] = max(keep * regret[c, a, e] + gain, -np.sqrt(variance[c, a, e]))
                form[c, e] += (
                    FORM_RATE / len(ahead) * (min(abs(said[e] - truth) * fairness, WORST_FORM) + 1e-9 - form[c, e])
                )
            errors[c, 0] += min(abs(blend - truth), 10.0)
            errors[c, 1] += min(abs(truth), 10.0)


@allocating_kernel
def _weigh(regret: Array, variance: Array, form: Array, places: Array, weights: Array) -> None:
    channels, count, experts = regret.shape
    shares, totals = np.empty((experts, count)), np.empty(count)
    for c in range(channels):
        for a in range(count):
            totals[a] = 0
        for e in range(experts):
            common_regret, common_variance, damping = 0.0, 0.0, np.exp(-FORM_POWER * form[c, e])
            for a in range(count):
                common_regret += regret[c, a, e] / count
                common_variance += variance[c, a, e] / count
            for a in range(count):
                alike = a / (a + 3)  # The nearest steps are the least like the rest.
                noise = variance[c, a, e] + alike * common_variance + 0.01
                shares[e, a] = (
                    damping * (max(regret[c, a, e] + alike * common_regret, 0.0) + FLOOR * np.sqrt(noise)) / noise
                )
                totals[a] += shares[e, a]
        for e in range(experts):
            for a in range(count):
                shares[e, a] /= totals[a]
            for h in range(len(places)):
                weights[e, c, h] = between(shares[e], places[h])


@kernel
def _mix(
    values: Array,
    end: int,
    steps: int,
    gap: Array,
    calm: Array,
    centre: Array,
    spread: Array,
    pulse: Array,
    walls: Array,
    ahead: Array,
    forecasts: Array,
    weights: Array,
    pending: Array,
    origins: Array,
    point: Array,
) -> None:
    experts, channels, horizon = forecasts.shape
    slot = steps % pending.shape[1]
    for c in range(channels):
        now, reach = values[c, end - 1], (BLIND_REACH if gap[c] else REACH) * spread[c] + 2 * pulse[c]
        margin = 0.0 if gap[c] else reach + horizon * calm[c]
        low, high = min(centre[c] - reach, now - margin), max(centre[c] + reach, now + margin)
        low, high = max(low, walls[c, 0]), min(high, walls[c, 1])
        origins[c, slot, 0], origins[c, slot, 1] = now, calm[c]
        for h in range(horizon):
            change = 0.0
            for e in range(experts):
                if not np.isfinite(forecasts[e, c, h]):
                    forecasts[e, c, h] = now
                elif experts > 1 or gap[c]:  # One expert gone wild must not carry the others, or its own fills, away.
                    forecasts[e, c, h] = min(max(forecasts[e, c, h], low), high)
                change += weights[e, c, h] * (forecasts[e, c, h] - now)
            point[c, h] = now + change
        for a in range(len(ahead)):
            for e in range(experts):
                pending[c, slot, a, e] = clip((forecasts[e, c, ahead[a] - 1] - now) / calm[c], 1e6)
            pending[c, slot, a, experts] = clip((point[c, ahead[a] - 1] - now) / calm[c], 1e6)
