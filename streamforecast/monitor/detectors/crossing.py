"""A warning that a limit is likely to be crossed within the horizon, with its dates. See estimates/exceedance.py."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import State
from streamforecast.model import Forecaster
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.estimates.exceedance import LEAST_READINGS, Exceedance, estimate, new_exceedance
from streamforecast.monitor.ledger import Description, Finding, Moment, Prospect
from streamforecast.monitor.signals import WILDEST
from streamforecast.monitor.table import AGE, CROSSING, CROSSING_STEPS, OBSERVED, TRIPPED, WARM_UP, records

OPEN_AT, CLOSE_AT = 0.6, 0.2
OPEN_EARLY_AT = 0.9  # During the warm-up, when the model is new and often too sure.
CALM = 12  # Rows under CLOSE_AT that end a warning.
PROVEN = 10  # Horizons. Until then a warning also needs the forecast itself to cross.


class CrossingDetector(Detector):
    """Its arrays have a line for each end of a channel's limits."""

    kind = "limit"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ends = [end for end in context.rules.ends if end.channel in self._names]
        self._used, self._rules = (
            bool(self._ends),
            records(len(self._ends), "column", "limit", "side", "delay", "holds"),
        )
        for i, end in enumerate(self._ends):  # Whether `when` will hold is not known, so such a limit gives no warning.
            delay = math.inf if end.when else end.delay
            self._rules[i] = self._names.index(end.channel), end.level, end.side, delay, end.clear is None
        self.watched = [[end.channel, end.side, end.level] for end in self._ends]
        self.warnings = records(len(self._ends), "calm", "age", since=-1)  # `age` counts readings before the limit too.
        self.odds = new_exceedance(len(self._ends), context.model.horizon, context.model.level)
        if self._ends and context.model.steps_seen:
            self._recall(context.model)

    def _recall(self, model: Forecaster) -> None:
        """A new limit begins with the readings of the last horizon."""
        steps, rows = model.row_steps(), model.rows()
        recent = steps >= model.steps - model.horizon
        for ring, end in zip(self.odds.recent, self._ends, strict=True):
            values = rows[recent, self._names.index(end.channel)]
            sound = (np.abs(values) < WILDEST) & ~np.isin(values, model.error_values.get(end.channel, ()))
            if model.kinds.get(end.channel) != "rate":  # Its rows hold counts.
                ring[steps[recent][sound] % model.horizon] = end.side * values[sound]

    def restore(self, state: State) -> None:
        """What was learned for another horizon is dropped, and a warning of another limit."""
        before = {(name, side): (i, level) for i, (name, side, level) in enumerate(state.get("watched", ()))}
        arrays = {name: own for name, own in self.state().items() if name.startswith(("warnings.", "odds."))}
        for name, own in arrays.items():
            for end, (channel, side, limit) in enumerate(self.watched):
                i, level = before.get((channel, side), (None, None))
                if (
                    i is not None
                    and name in state
                    and (state["odds.recent"].shape[1] == self.odds.recent.shape[1] or own.ndim == 1)
                ):
                    own[end] = state[name][i] if level == limit or name.startswith("odds.") else own[end]

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        yield call(_step, self.warnings, self._rules, self.odds, *row.band, row.table, row.step, row.period).then(
            raised
        )

    def findings(self) -> list[Finding]:
        found = []
        for i in np.flatnonzero(self.warnings["since"] >= 0).tolist():
            stat, end, since = self.odds.stats[i], self._ends[i], int(self.warnings["since"][i])
            chance, latest = float(stat["chance"]), int(stat["latest"]) or None
            prospect = Prospect(chance, int(stat["steps"]), int(stat["earliest"]), latest)
            severity = "info" if end.severity == "info" else "warning"
            facts = min(chance, 0.99), float(stat["value"]), end.side, severity, end.level, prospect
            inside = not end.side * (stat["value"] - end.level) > 0  # Once past, it is for the limit to open an alert.
            found.append(Finding(self.kind, end.channel, since, partial(self.describe, i), *facts, opens=inside))
        return found

    def describe(self, c: int, now: Moment) -> Description:
        """`c` counts the ends."""
        stat, end = self.odds.stats[c], self._ends[c]
        limit = figures(end.level)[0]
        steps, first, last = (int(stat[name]) for name in ("steps", "earliest", "latest"))
        when = f"in about {steps} step{'s' * (steps > 1)}"
        if date := now.date_of(now.step + steps):
            when = f"around {date}, at the earliest {now.date_of(now.step + first)}"
            when += f" and at the latest {now.date_of(now.step + last)}" if last else ""
        message = f"{end.channel} is likely to {('fall below', 'rise above')[end.side > 0]} {limit} {when}"
        message += f" ({min(stat['chance'], 0.99):.0%} within the horizon)"
        return Description(message, float(stat["expected"]), float(stat["value"]))

    def accept(self) -> None:
        """Limits stay as they were set."""


@kernel
def _step(
    warnings: Array,
    rules: Array,
    odds: Exceedance,
    point: Array,
    lower: Array,
    upper: Array,
    table: Array,
    step: int,
    period: float,
) -> bool:
    raised = False
    for i in range(len(rules)):
        warning, rule, stat, c = warnings[i], rules[i], odds.stats[i], int(rules[i].column)
        if np.isnan(point[0, c]):
            continue
        value = table[OBSERVED, c]
        estimate(odds, i, value, (point[:, c], lower[:, c], upper[:, c]), rule.limit, rule.side, step)
        past = rule.side * (value - rule.limit) > 0
        if not np.isnan(value):
            warning.age = max(stat.seen, table[AGE, c])
            _flag(warning, stat, rule, past, table[TRIPPED, c] == rule.side, step, period or 1.0, len(point))
        if past or not stat.chance <= table[CROSSING, c]:
            table[CROSSING, c], table[CROSSING_STEPS, c] = (1.0, 0.0) if past else (stat.chance, stat.steps)
        raised |= warning.since >= 0
    return raised


@kernel
def _flag(
    warning: np.record,
    stat: np.record,
    rule: np.record,
    past: bool,
    tripped: bool,
    step: int,
    period: float,
    horizon: int,
) -> None:
    """After a crossing the flag stays up while another is plausible, so that a hovering value has one alert."""
    warning.calm = warning.calm + 1 if stat.chance < CLOSE_AT else 0
    if tripped:
        holds = rule.holds and not rule.delay and stat.chance >= CLOSE_AT
        warning.since = step if holds else -1
    elif warning.calm >= CALM:
        warning.since = -1
    elif warning.since < 0 and not past and warning.age >= LEAST_READINGS:
        likely = stat.chance >= (OPEN_AT if warning.age > WARM_UP else OPEN_EARLY_AT)
        forecast = (stat.lasting - 1) * period >= rule.delay
        warning.since = step if likely and (forecast or (not rule.delay and stat.seen > PROVEN * horizon)) else -1
