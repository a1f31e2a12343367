"""The probability of crossing a limit within the horizon, by online logistic regression on the forecast.

The interval gives a chance of being past the limit at each step ahead. If the errors at all steps moved together, the
chance of a crossing would be the largest of these; if they were independent, it would be their union. The regression
starts between the two, nearer the first the longer the horizon, and so works before any crossing. Outcomes correct it.
"""

import math
from functools import partial

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, dot, kernel
from streamforecast.core.state import State
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.ledger import Description, Finding, Moment, Prospect
from streamforecast.monitor.table import CROSSING, CROSSING_STEPS, OBSERVED, TRIPPED, WARM_UP, records

OPEN_AT, CLOSE_AT = 0.6, 0.2
OPEN_EARLY_AT = 0.9  # During the warm-up, when the model is new and often too sure.
CALM = 12  # Rows under CLOSE_AT that end a warning.
LEAST_READINGS = 50  # Before these, intervals are guesses.
PROVEN = 10  # Horizons. Until then a warning also needs the forecast itself to cross.
PRIOR_WEIGHTS = (0.0, 1.0, 1.5)  # Of a constant, the largest chance, and what the union adds (for a horizon of 1).
PRIOR_VARIANCES = (2.0, 0.3, 0.1)
MOST_ADDED = 3.0  # In log-odds.
OVERLAP = 0.75  # A row's outcome is worth the horizon to the power of minus this.
FADE = 0.002  # The share of the way back to the prior's uncertainty, for each unit of evidence.
SUREST = 12.0  # In log-odds.
TAIL = 0.05  # The chance of being past the limit at the earliest date, and of not being at the latest.
SIDES = (-1.0, 1.0)


class CrossingDetector(Detector):
    """Arrays are (channels, 2, ...), for the low and the high limit."""

    kind = "limit"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        model, shape = context.model, (len(self._names), 2)
        self._edge = math.log((1 + model.level) / (1 - model.level))  # The log-odds at the end of an interval.
        self._rules = records(shape, limit=np.nan, delay=0, holds=1)
        self._severities = {(end.channel, end.level): end.severity for end in context.rules.ends}
        for end in context.rules.ends:
            if end.channel in self._names:  # Whether `when` will hold is not known, so such a limit gives no warning.
                rule = end.level, math.inf if end.when else end.delay, end.clear is None
                self._rules[self._names.index(end.channel), int(end.side > 0)] = rule
        prospect = dict.fromkeys(("chance", "steps", "earliest", "latest", "lasting", "expected"), 0)
        self.stats = records(shape, value=np.nan, seen=0, crossed=-1, blind=-1, calm=0, since=-1, **prospect)
        self.limits = self._rules["limit"].copy()
        self.weights = np.full((*shape, len(PRIOR_WEIGHTS)), PRIOR_WEIGHTS)
        self.weights[..., 2] /= math.sqrt(model.horizon)
        self.covariance = np.full((*shape, *[len(PRIOR_WEIGHTS)] * 2), np.diag(PRIOR_VARIANCES))
        self.pending = np.full((*shape, model.horizon, len(PRIOR_WEIGHTS)), np.nan)
        self.next_step, self._used = 0, bool(self._severities)

    def restore(self, state: State) -> None:
        """What was learned for another horizon is dropped, and so is what was under way for another limit."""
        if state["pending"].shape[2:] != self.pending.shape[2:]:
            state = {name: value for name, value in state.items() if name not in ("weights", "covariance", "pending")}
        super().restore(state)
        moved = self.limits != self._rules["limit"]
        self.limits[:], self.stats["since"][moved], self.pending[moved] = self._rules["limit"], -1, np.nan

    def step(self, row: Measurement) -> bool:
        if row.forecast is None:
            return False
        if row.step != self.next_step:
            self.pending[:] = np.nan
        self.next_step = row.step + 1
        band = row.forecast.point, row.forecast.lower, row.forecast.upper
        learned = self.weights, self.covariance, self.pending
        return _step(self.stats, self._rules, learned, band, self._edge, row.table, row.step, row.period or 1.0)

    def findings(self) -> list[Finding]:
        found = []
        for c, side in np.argwhere(self.stats["since"] >= 0).tolist():
            stat, name, limit = self.stats[c, side], self._names[c], float(self.limits[c, side])
            chance, latest = float(stat["chance"]), int(stat["latest"]) or None
            prospect = Prospect(chance, int(stat["steps"]), int(stat["earliest"]), latest)
            severity = "info" if self._severities[name, limit] == "info" else "warning"
            facts = min(chance, 0.99), float(stat["value"]), SIDES[side], severity, limit, prospect
            found.append(Finding(self.kind, name, int(stat["since"]), partial(self.describe, 2 * c + side), *facts))
        return found

    def describe(self, c: int, now: Moment) -> Description:
        """`c` counts the ends of the channels."""
        stat, limit = self.stats.flat[c], figures(self.limits.flat[c])[0]
        steps, first, last = (int(stat[name]) for name in ("steps", "earliest", "latest"))
        when = f"in about {steps} step{'s' * (steps > 1)}"
        if date := now.date_of(now.step + steps):
            when = f"around {date}, at the earliest {now.date_of(now.step + first)}"
            when += f" and at the latest {now.date_of(now.step + last)}" if last else ""
        message = f"{self._names[c // 2]} is likely to {('fall below', 'rise above')[c % 2]} {limit} {when}"
        message += f" ({min(stat['chance'], 0.99):.0%} within the horizon)"
        return Description(message, float(stat["expected"]), float(stat["value"]))

    def accept(self) -> None:
        """Limits stay as they were set."""


@kernel
def _step(
    stats: Array,
    rules: Array,
    learned: tuple[Array, Array, Array],
    band: tuple[Array, Array, Array],
    edge: float,
    table: Array,
    step: int,
    period: float,
) -> bool:
    (weights, covariance, pending), (point, lower, upper) = learned, band
    raised, horizon = False, len(point)
    for c in range(len(stats)):
        for side in range(2):
            stat, rule, value = stats[c, side], rules[c, side], table[OBSERVED, c]
            if np.isnan(rule.limit) or np.isnan(point[0, c]):
                continue
            past = SIDES[side] * (value - rule.limit) > 0
            if np.isnan(value):
                stat.blind = step
            else:
                stat.seen, stat.value = stat.seen + 1, value
                stat.crossed = step if past else stat.crossed

            features = pending[c, side, step % horizon]  # Those of a horizon ago, whose outcome is now known.
            crossed = stat.crossed > step - horizon
            if not np.isnan(features[0]) and (crossed or stat.blind <= step - horizon):
                learn(weights[c, side], covariance[c, side], features, crossed, float(horizon) ** -OVERLAP)
            _look_ahead(stat, point[:, c], lower[:, c], upper[:, c], rule.limit, SIDES[side], edge, features)
            stat.chance = _sigmoid(dot(weights[c, side], features))
            if past or np.isnan(value) or stat.seen < LEAST_READINGS:
                features[0] = np.nan
            if not np.isnan(value):
                _flag(stat, rule, past, table[TRIPPED, c] == SIDES[side], step, period, horizon)
            if past or not stat.chance <= table[CROSSING, c]:
                table[CROSSING, c], table[CROSSING_STEPS, c] = (1.0, 0.0) if past else (stat.chance, stat.steps)
            raised |= stat.since >= 0
    return raised


@kernel
def _flag(stat: np.record, rule: np.record, past: bool, tripped: bool, step: int, period: float, horizon: int) -> None:
    """After a crossing the flag stays up while another is plausible, so that a hovering value has one alert."""
    stat.calm = stat.calm + 1 if stat.chance < CLOSE_AT else 0
    if tripped:
        holds = rule.holds and not rule.delay and stat.chance >= CLOSE_AT
        stat.since = step if holds else -1
    elif stat.calm >= CALM:
        stat.since = -1
    elif stat.since < 0 and not past and stat.seen >= LEAST_READINGS:
        likely = stat.chance >= (OPEN_AT if stat.seen > WARM_UP else OPEN_EARLY_AT)
        forecast = (stat.lasting - 1) * period >= rule.delay
        stat.since = step if likely and (forecast or (not rule.delay and stat.seen > PROVEN * horizon)) else -1


@kernel
def _look_ahead(
    stat: np.record, point: Array, lower: Array, upper: Array, limit: float, side: float, edge: float, features: Array
) -> None:
    """Fill in the features and the dates. `lasting` is the longest stay past the limit that is forecast."""
    largest, inside, stay = 0.0, 1.0, 0
    stat.earliest = stat.latest = stat.lasting = 0
    for h in range(len(point)):
        chance = _chance(point[h], lower[h], upper[h], limit, side, edge)
        largest, inside, stay = max(largest, chance), inside * (1 - chance), stay + 1 if chance > 0.5 else 0
        stat.lasting = max(stat.lasting, stay)
        stat.earliest = stat.earliest or (h + 1) * (chance >= TAIL)
        stat.latest = stat.latest or (h + 1) * (chance >= 1 - TAIL)
    features[0], features[1] = 1.0, _log_odds(largest)
    features[2] = min(_log_odds(1 - inside) - features[1], MOST_ADDED)
    for h in range(len(point)):
        stat.steps, stat.expected = h + 1, point[h]
        if _chance(point[h], lower[h], upper[h], limit, side, edge) >= largest / 2:
            break
    stat.earliest = min(stat.earliest or stat.steps, stat.steps)


@kernel
def _chance(point: float, lower: float, upper: float, limit: float, side: float, edge: float) -> float:
    """Of being past the limit at one step, if the error is logistic with this interval."""
    width = upper - point if limit >= point else point - lower
    excess = side * (point - limit)
    return _sigmoid(edge * excess / width) if width > 0 else 1.0 * (excess > 0)


@allocating_kernel
def learn(weights: Array, covariance: Array, features: Array, happened: bool, worth: float) -> None:
    """One Newton step of Bayesian logistic regression. Overlapping horizons make a sample `worth` less than one."""
    chance, gain = _sigmoid(dot(weights, features)), np.empty(len(weights))
    for i in range(len(gain)):
        gain[i] = dot(covariance[i], features)
    # A surprise counts as evidence too; else a confident mistake would move the weights without bound.
    evidence = worth * max(chance * (1 - chance), (happened - chance) ** 2 / 4)
    damping = 1 / (1 + evidence * dot(gain, features))
    for i in range(len(gain)):
        weights[i] += worth * (happened - chance) * damping * gain[i]
        for j in range(len(gain)):
            covariance[i, j] -= evidence * damping * gain[i] * gain[j]
            covariance[i, j] += FADE * evidence * ((i == j) * PRIOR_VARIANCES[i] - covariance[i, j])


@kernel
def _sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-clip(x, 3 * SUREST)))


@kernel
def _log_odds(chance: float) -> float:
    return clip(np.log(chance / (1 - chance)), SUREST)
