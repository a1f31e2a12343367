"""What a row goes through after the model: it becomes signals, inputs explain what they can, and detectors judge."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np

from streamforecast.core.durations import DAY
from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model import Forecast, Forecaster
from streamforecast.model.prepare.kinds import KINDS, STATE
from streamforecast.monitor.alerts import Alert
from streamforecast.monitor.detectors import DETECTORS
from streamforecast.monitor.detectors.base import Context, Detector, Measurement, Rule
from streamforecast.monitor.estimates.response import InputEffects
from streamforecast.monitor.rules import Rules
from streamforecast.monitor.scores import RecentScores
from streamforecast.monitor.signals import ASLEEP, Conditioner, no_verdicts
from streamforecast.monitor.table import OBSERVED, READING, SIGNAL

# Spans of time, and the rows that stand for them where the period is unknown.
ACCEPT_AFTER, ACCEPT_ROWS, LEAST_ACCEPT_ROWS = 4 * DAY, 1500.0, 100.0  # Whichever is sooner.
YOUTH, YOUTH_ROWS = 7 * DAY, 10_000  # In which a machine may yet have to start for the first time.
FIRST_DAYS, FIRST_DAYS_ROWS = 2 * DAY, 1000  # The warm-up lasts so long, if that takes no more rows than these.
FROM_FORECASTS = ("scores", "limit", "crossing", "alarm", "finished")  # What stored rows cannot teach again.


class Stages:
    """Made for a model's present channels and rules, with what an earlier one has `learned`."""

    def __init__(self, model: Forecaster, rules: Rules, virtual: str | None, learned: State) -> None:
        names, inputs = model.channels, model.inputs
        kinds = np.array([KINDS.index(model.kinds.get(name, "gauge")) for name in names])
        bounds = np.array([model.bounds.get(name, (None, None)) for name in names], float)
        bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
        contacts = np.isin(names, list(rules.alarms))
        context = Context(model, inputs, kinds, (kinds != STATE) & ~contacts, bounds, rules, virtual)
        self.columns, self.none, self._no_verdicts = (
            model.settings.columns,
            np.zeros(len(names), bool),
            no_verdicts(len(names)),
        )
        self._signals, self._scores = Conditioner(kinds), RecentScores(kinds)
        self._response = InputEffects(kinds, len(inputs), contacts)
        self.detectors = {name: make(context) for name, make in DETECTORS.items()}
        self.rules = [each for each in self.detectors.values() if isinstance(each, Rule) and each.in_use]
        self._active = [each for each in self.detectors.values() if each.in_use]
        self._peers = {each.kind: self.of_kinds([each.kind]) for each in self._active}
        if learned.get("response", {}).get("inputs") != self._response.inputs:  # Other inputs leave other residuals.
            learned = {name: state for name, state in learned.items() if name in FROM_FORECASTS}
        for name, part in self._parts().items():
            if name in learned:
                part.restore(learned[name])
        self.blank = "signals" not in learned  # Whether it has yet to learn from the model's stored rows.

    def state(self) -> State:
        return {name: part.state() for name, part in self._parts().items() if name != "signals" or not self.blank}

    def _parts(self) -> dict[str, Stateful]:
        return {"signals": self._signals, "scores": self._scores, "response": self._response, **self.detectors}

    def of_kinds(self, kinds: Iterable[str]) -> list[Detector]:
        return [detector for detector in self._active if detector.kind in kinds]

    def present(self, table: Array, inputs: Array, alert: Alert) -> float | None:
        """The value of an alert's channel in a row, in the units in which its kind speaks."""
        line = {"anomaly": SIGNAL, "disagreement": SIGNAL, "stuck": READING}.get(alert.kind, OBSERVED)
        return dict(zip(self.columns, (*table[line], *inputs), strict=True)).get(alert.channel or "")

    def step(
        self,
        readings: Array,
        inputs: Array,
        held: Array,
        step: int,
        clock: float,
        period: float | None,
        time: datetime | None,
        forecast: Forecast | None,
    ) -> tuple[Array, list[Detector]]:
        """Returns the row's table, and the detectors that have a flag raised."""
        verdicts = forecast.verdicts if forecast else self._no_verdicts
        young = self._signals.rows < (YOUTH / period if period else YOUTH_ROWS)
        settling = self._signals.rows < FIRST_DAYS / period <= FIRST_DAYS_ROWS if period else False
        patience = min(max(ACCEPT_AFTER / period, LEAST_ACCEPT_ROWS), ACCEPT_ROWS) if period else ACCEPT_ROWS
        offset = time.utcoffset() if time else None
        local_time = None if time is None or offset is None else time.timestamp() + offset.total_seconds()

        table = self._signals.step(readings, verdicts, step, young)
        self._response.explain(inputs, table)
        seen = Measurement(
            table, inputs, held, verdicts[ASLEEP], step, clock, period, local_time, young, settling, patience, forecast
        )
        raised = [detector for detector in self._active if detector.step(seen)]
        self._response.learn(table)
        for holder in raised:  # A change is not accepted while another detector still sees it.
            for other in self._peers[holder.kind]:
                if other is not holder:
                    other.flags["accepted"][holder.flags["since"] >= 0] = -1
        if forecast:
            self._scores.step(table, forecast, step)
        self.blank = False
        return table, raised
