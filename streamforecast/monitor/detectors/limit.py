"""The probability of crossing a limit within the horizon, by online logistic regression on the forecast.

The interval gives a chance of being past the limit at each step ahead. If the errors at all steps moved together, the
chance of a crossing would be the largest of these; if they were independent, it would be their union. The regression
starts halfway between the two, in log-odds, and so works before the first crossing. Outcomes then correct it.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, dot, kernel
from streamforecast.model import Forecast
from streamforecast.model.rows import LARGEST
from streamforecast.model.settings import Bounds, check_choice
from streamforecast.monitor.alerts import Alert, figures
from streamforecast.monitor.detectors.base import CHANGED, UNCHANGED, WARM_UP, Detector, Observation, Setup, records
from streamforecast.monitor.report import CROSSING, CROSSING_STEPS, VALUE

OPEN_AT, CLOSE_AT = 0.6, 0.2
OPEN_EARLY_AT = 0.9  # During the warm-up, when the model is new and often too sure.
CALM = 12  # Rows under CLOSE_AT that close an alert.
LEAST_READINGS = 50  # Before these, intervals are guesses, and only a reading past the limit opens an alert.
PRIOR_WEIGHTS = (0.0, 0.5, 0.5)  # Of a constant, the largest chance and the union.
PRIOR_VARIANCES = (1.0, 0.1, 0.1)
FADE = 0.002  # The share of the way back to the prior's uncertainty, for each unit of evidence.
SUREST = 12.0  # In log-odds.
SUMMARIES = 2  # Rows after a judged reading that may still summarise it.
SIDES = (-1.0, 1.0)


def check_limits(limits: Mapping[str, Bounds] | None, channels: Sequence[str]) -> dict[str, Bounds]:
    if not isinstance(limits, Mapping | None):
        raise TypeError("limits are given by channel, such as limits={'temperature': (None, 80)}")
    checked = {}
    for name, pair in dict(limits or {}).items():
        check_choice("channel in limits", name, channels)
        ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
        numbers = len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends)
        low, high = spread((ends[0], ends[1])) if numbers else (0, 0)
        if not low < high:
            raise ValueError(f"the limits of {name!r} must be (low, high), with None for an open end, not {pair!r}")
        checked[name] = (low if low > -math.inf else None, high if high < math.inf else None)
    return checked


def spread(pair: Bounds | None) -> tuple[float, float]:
    """(low, high), with infinities for open ends."""
    low, high = pair or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


class LimitDetector(Detector):
    """Arrays are (channels, 2, ...), for the low and the high limit."""

    kind = "limit"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        model = setup.model
        shape = (len(model.channels), 2)
        self._edge = math.log((1 + model.level) / (1 - model.level))  # The log-odds at the end of an interval.
        self.stats = records(
            shape, limit=np.nan, value=np.nan, seen=0, chance=0, steps=0, crossed=-1, blind=-1, calm=0, since=-1
        )
        self.readings = records(shape, past=0, inside=0)  # Of those judged on arrival: the latest, and the run inside.
        self.summaries = np.zeros(1)
        self._kinds = model.kinds
        self.weights = np.full((*shape, 3), PRIOR_WEIGHTS)
        self.covariance = np.full((*shape, 3, 3), np.diag(PRIOR_VARIANCES))
        self._pending = np.full((*shape, model.horizon, 3), np.nan)

    def state(self) -> dict[str, Array]:
        return super().state() | {"pending": self._pending.copy()}

    def restore(self, state: dict[str, Array]) -> None:
        """What was learned for another horizon is dropped."""
        pending = state["pending"]
        if pending.shape[2] == self._pending.shape[2]:
            self._pending[: len(pending)] = pending
        else:
            state = {name: array for name, array in state.items() if name.startswith("stats.")}
        super().restore(state)

    def set_limits(self, limits: Array) -> None:
        """Take (channels, 2), with infinities for none."""
        moved = self.stats["limit"] != limits
        self.stats["limit"], self.stats["since"][moved], self._pending[moved] = limits, -1, np.nan
        self.readings[moved], self._any = 0, bool(np.isfinite(limits).any())
        self._ranges = {
            name: (c, *limits[c].tolist())
            for c, name in enumerate(self._names)
            if np.isfinite(limits[c]).any() and self._kinds.get(name) != "rate"  # Its limit is on a step's increase.
        }
        self._note_open()

    def _note_open(self) -> None:
        self._open = set(np.nonzero(self.stats["since"] >= 0)[0].tolist())

    def judge(self, values: Mapping[str, float], step: int) -> bool:
        """Take one reading, and say whether a flag has changed."""
        self.summaries[0], changed = SUMMARIES, False
        for name, (c, low, high) in self._ranges.items():
            value = values.get(name)
            if value is None or (low <= value <= high and c not in self._open) or not abs(value) < LARGEST:
                continue
            for stat, reading, past in zip(self.stats[c], self.readings[c], (value < low, value > high), strict=True):
                reading["past"], reading["inside"] = past, 0 if past else reading["inside"] + 1
                if past and stat["since"] < 0:
                    stat["since"], stat["value"], stat["steps"], changed = step, value, 0, True
                elif stat["since"] >= 0 and reading["inside"] >= CALM and stat["steps"] == 0:
                    stat["since"], changed = -1, True
                stat["calm"] *= not past
            self._note_open()
        return changed

    def accept(self) -> None:
        """Limits stay as they were set."""

    def skip(self) -> None:
        self._pending[:] = np.nan

    def step(self, row: Observation) -> int:
        table, _, step, forecast = row
        if forecast is None or not self._any:
            return UNCHANGED
        band = forecast.point, forecast.lower, forecast.upper
        summary, self.summaries[0] = self.summaries[0] > 0, max(self.summaries[0] - 1, 0)
        learned = self.weights, self.covariance, self._pending
        outcome = _step(self.stats, self.readings, summary, *learned, *band, self._edge, table, step)
        if outcome:
            self._note_open()
        return outcome

    def findings(self, forecast: Forecast | None, ongoing: Sequence[int]) -> list[Alert]:
        found = []
        for c, side in np.argwhere(self.stats["since"] >= 0):
            stat, name = self.stats[c, side], self._names[c]
            seen = float(stat["value"])
            limit, chance, steps = float(stat["limit"]), float(stat["chance"]), int(stat["steps"])
            chance = chance if steps else 1.0
            reads, bound = figures(seen, limit)
            if steps:
                message = (
                    f"{name} is likely to {('fall below', 'rise above')[side]} {bound} in about {steps} "
                    f"step{'s' * (steps > 1)} ({min(chance, 0.99):.0%} within the horizon)."
                )
            else:
                message = f"{name} reads {reads}, {('below', 'above')[side]} its limit of {bound}."
            expected = None if forecast is None else float(forecast.point[max(steps - 1, 0), c])
            found.append(
                Alert("limit", message, int(stat["since"]), name, (name,), expected, seen, None, limit, chance, steps)
            )
        return found


@kernel
def _step(
    stats: Array,
    readings: Array,
    summary: bool,
    weights: Array,
    covariance: Array,
    pending: Array,
    point: Array,
    lower: Array,
    upper: Array,
    edge: float,
    table: Array,
    step: int,
) -> int:
    outcome, horizon = UNCHANGED, len(point)
    for c in range(len(stats)):
        for side in range(2):
            stat, value = stats[c, side], table[VALUE, c]
            if np.isinf(stat.limit) or np.isnan(point[0, c]):
                continue
            past = SIDES[side] * (value - stat.limit) > 0
            if np.isnan(value):
                stat.blind = step
            else:
                stat.seen, stat.value = stat.seen + 1, value
                stat.crossed = step if past else stat.crossed

            features = pending[c, side, step % horizon]  # Those of a horizon ago, whose outcome is now known.
            crossed = stat.crossed > step - horizon
            if not np.isnan(features[0]) and (crossed or stat.blind <= step - horizon):
                learn(weights[c, side], covariance[c, side], features, crossed, 1 / np.sqrt(horizon))
            stat.steps = _features(point[:, c], lower[:, c], upper[:, c], stat.limit, SIDES[side], edge, features)
            stat.chance = _sigmoid(dot(weights[c, side], features))
            if past:
                stat.chance, stat.steps = 1.0, 0
            if past or np.isnan(value) or stat.seen < LEAST_READINGS:
                features[0] = np.nan

            if not stat.chance <= table[CROSSING, c]:
                table[CROSSING, c], table[CROSSING_STEPS, c] = stat.chance, stat.steps
            if np.isnan(value):
                continue
            if not summary and not past:
                readings[c, side].past = 0
            if readings[c, side].past:
                stat.chance, stat.steps = 1.0, 0
            elif summary and past and readings[c, side].inside:
                continue  # Its readings have had their alert.
            outcome = max(outcome, _flag(stat, past, step))
    return outcome


@kernel
def _flag(stat: np.record, past: bool, step: int) -> int:
    stat.calm = stat.calm + 1 if stat.chance < CLOSE_AT else 0
    likely = stat.seen >= LEAST_READINGS and stat.chance >= (OPEN_AT if stat.seen > WARM_UP else OPEN_EARLY_AT)
    if stat.since < 0 and (past or likely):
        stat.since = step
    elif stat.since >= 0 and stat.calm >= CALM:
        stat.since = -1
    else:
        return UNCHANGED
    return CHANGED


@kernel
def _features(point: Array, lower: Array, upper: Array, limit: float, side: float, edge: float, out: Array) -> int:
    """Fill in the features, and return the step by which half of the largest chance is reached."""
    largest, inside = 0.0, 1.0
    for h in range(len(point)):
        chance = _chance(point[h], lower[h], upper[h], limit, side, edge)
        largest, inside = max(largest, chance), inside * (1 - chance)
    out[0], out[1], out[2] = 1.0, _log_odds(largest), _log_odds(1 - inside)
    for h in range(len(point)):
        if _chance(point[h], lower[h], upper[h], limit, side, edge) >= largest / 2:
            return h + 1
    return len(point)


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
