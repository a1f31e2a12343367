"""What a row goes through after the model: it becomes signals, inputs explain what they can, and detectors judge."""

import math
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from functools import partial

import numpy as np

from streamforecast.core.durations import DAY, HOUR
from streamforecast.core.kernel import Array
from streamforecast.core.program import Program, Steps
from streamforecast.core.state import State, Stateful
from streamforecast.model import Forecast, Forecaster
from streamforecast.model.forecaster import FEW_ROWS
from streamforecast.model.prepare.kinds import STATE
from streamforecast.monitor.alerts import Alert
from streamforecast.monitor.detectors import DETECTORS
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.detectors.rule import Rule
from streamforecast.monitor.estimates.response import InputEffects
from streamforecast.monitor.rules import Rules
from streamforecast.monitor.scores import RecentScores
from streamforecast.monitor.signals import ASLEEP, Conditioner, no_verdicts
from streamforecast.monitor.table import LINES, OBSERVED, READING, SIGNAL

# Spans of time, and the rows that stand for them where the period is unknown.
ACCEPT_AFTER, ACCEPT_ROWS, LEAST_ACCEPT_ROWS = 4 * DAY, 1500.0, 100.0  # Whichever is sooner.
YOUTH, YOUTH_ROWS = 7 * DAY, 10_000  # In which a machine may yet have to start for the first time.
FIRST_DAYS, FIRST_DAYS_ROWS = 2 * DAY, 1000  # The warm-up lasts so long, if that takes no more rows than these.
FROM_FORECASTS = ("scores", "limit", "crossing", "alarm", "finished")  # What stored rows cannot teach again.
# Many streams never send a second message. So these detectors are made only after a few rows, and then learn from them.
LEARNING = ("anomaly", "disagreement", "stuck", "silent")
EPOCH_DAY = date(1970, 1, 1).toordinal()


class Stages:
    """Made for a model's present channels and rules, with what an earlier one has `learned`."""

    def __init__(self, model: Forecaster, rules: Rules, virtual: str | None, learned: State) -> None:
        self.columns, context = model.settings.columns, _context(model, rules, virtual)
        self.kind_codes, earlier = model.kind_codes, learned.get("signals", {}).get("kinds", ())
        is_outdated = np.any(earlier != context.kinds[: len(earlier)])  # A gauge has turned out to be a counter.
        self._signals, self._scores = Conditioner(context.kinds), RecentScores(context.kinds)
        self.incomplete = model.steps_seen < FEW_ROWS and (is_outdated or "signals" not in learned)
        self._response = None
        if not self.incomplete:
            self._response = InputEffects(context.kinds, len(model.inputs), np.isin(model.channels, list(rules.alarms)))
            is_outdated |= learned.get("response", {}).get("inputs") != self._response.inputs  # So are the residuals.
        if is_outdated:
            learned = {name: state for name, state in learned.items() if name in FROM_FORECASTS}
        wanted = {name: make for name, make in DETECTORS.items() if not (self.incomplete and make.kind in LEARNING)}
        self.detectors = {name: each for name, make in wanted.items() if (each := make(context)).in_use}
        self.rules = [each for each in self.detectors.values() if isinstance(each, Rule)]
        for name, part in self._parts().items():
            if name in learned and (name in FROM_FORECASTS or not self.incomplete):
                part.restore(learned[name])
        self.blank = "signals" not in learned  # Whether it has yet to learn from the model's stored rows.

        size, depth = len(model.channels), model.horizon if "crossing" in self.detectors else 1
        self._readings, self._verdicts, self._depth = np.zeros(size), no_verdicts(size), slice(depth)
        point, lower, upper = np.zeros((3, depth, size))
        self.row = Measurement(
            np.zeros((LINES, size)), np.zeros(len(model.inputs)), np.zeros(size, bool), self._verdicts[ASLEEP],
            (point, lower, upper), *(np.zeros((), kind) for kind in (np.int64, float, float, float, bool, bool, float)),
        )  # fmt: skip
        self._holding, self._raised = False, list[Detector]()
        self._set_period(None)
        self._program: Program | None = None

    def state(self) -> State:
        untaught = self.blank or self.incomplete
        return {name: part.state() for name, part in self._parts().items() if name != "signals" or not untaught}

    def _parts(self) -> dict[str, Stateful]:
        response = {"response": self._response} if self._response else {}
        return {"signals": self._signals, "scores": self._scores, **response, **self.detectors}

    def of_kinds(self, kinds: Iterable[str]) -> list[Detector]:
        return [detector for detector in self.detectors.values() if detector.kind in kinds]

    def present(self, alert: Alert) -> float | None:
        """The value of an alert's channel in the latest row, in the units in which its kind speaks."""
        line = {"anomaly": SIGNAL, "disagreement": SIGNAL, "stuck": READING}.get(alert.kind, OBSERVED)
        return dict(zip(self.columns, (*self.row.table[line], *self.row.inputs), strict=True)).get(alert.channel or "")

    def hold(self, held: Sequence[bool] | Array | None) -> None:
        """Mark the next row's values that are only carried over."""
        if held is not None or self._holding:
            self.row.held[:], self._holding = False if held is None else held[: len(self._readings)], held is not None

    def step(self, forecast: Forecast, period: float | None, time: datetime | None) -> list[Detector]:
        """Fill in the row's table, and return the detectors that have a flag raised."""
        row, depth, (point, lower, upper) = self.row, self._depth, self.row.band
        self._readings[:], self._verdicts[:] = forecast.row, forecast.verdicts
        point[:], lower[:], upper[:] = forecast.point[depth], forecast.lower[depth], forecast.upper[depth]
        if len(row.inputs):
            row.inputs[:] = list(forecast.inputs.values())
        if not self._program:
            self._program = Program([*self._calls(self.detectors), *self._scores.calls(row, self._verdicts)])
        return self._run(self._program, forecast.step, period, time)

    def learn_past(self, model: Forecaster, end: int | None = None) -> None:
        """Take the model's stored rows, or those up to the index `end`."""
        if steps := model.row_steps()[:end].tolist():
            program, size = Program(self._calls(self.detectors.keys() - FROM_FORECASTS)), len(self._readings)
            for step, values in zip(steps, model.rows()[:end], strict=True):
                self._readings[:], self.row.inputs[:] = values[:size], values[size:]
                self._run(program, step, model.period, model.time_of(step))
        self.blank = False

    def _calls(self, names: Collection[str]) -> Steps:
        row, response = self.row, self._response
        yield from self._signals.calls(self._readings, self._verdicts, row.step, row.young, row.table)
        if response:
            yield from response.explaining(row.inputs, row.table)
        for name, detector in self.detectors.items():
            if name in names:
                yield from detector.calls(row, partial(self._raised.append, detector))
        if response:
            yield from response.learning(row.table)

    def _run(self, program: Program, step: int, period: float | None, time: datetime | None) -> list[Detector]:
        row, rows, raised = self.row, self._signals.rows, self._raised
        if period != self._period:
            self._set_period(period)
        row.step[()], row.young[()], row.settling[()] = step, rows < self._youth, rows < self._first_days
        row.local_time[()] = _local_seconds(time) if time else math.nan
        self._signals.rows = rows + 1
        raised.clear()
        program.run()
        for holder in raised:  # A change is not accepted while another detector still sees it.
            for other in self.of_kinds([holder.kind]):
                if other is not holder:
                    other.flags["accepted"][holder.flags["since"] >= 0] = -1
        return raised

    def _set_period(self, period: float | None) -> None:
        self._period, self._youth = period, YOUTH / period if period else YOUTH_ROWS
        self._first_days = FIRST_DAYS / period if period and FIRST_DAYS / period <= FIRST_DAYS_ROWS else 0
        patience = min(max(ACCEPT_AFTER / period, LEAST_ACCEPT_ROWS), ACCEPT_ROWS) if period else ACCEPT_ROWS
        self.row.period[()], self.row.patience[()] = period or 0, patience


def _context(model: Forecaster, rules: Rules, virtual: str | None) -> Context:
    names = model.channels
    kinds = np.frombuffer(model.kind_codes, np.int64).copy()
    bounds = np.array([model.bounds.get(name, (None, None)) for name in names], float)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
    continuous = (kinds != STATE) & [name not in rules.alarms for name in names]
    return Context(model, model.inputs, kinds, continuous, bounds, rules, virtual)


def _local_seconds(time: datetime) -> float:
    days = time.toordinal() - EPOCH_DAY
    return days * DAY + time.hour * HOUR + time.minute * 60 + time.second + time.microsecond / 1e6
