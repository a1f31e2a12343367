"""The monitor as users meet it."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from numbers import Real
from typing import Any, Self

import numpy as np

from streamforecast.core import archive
from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model import Forecast, Forecaster
from streamforecast.model.forecaster import FEW_ROWS
from streamforecast.model.plans import Plan
from streamforecast.model.regressions import REGRESSIONS
from streamforecast.model.rows import Row
from streamforecast.model.settings import Bounds, check_choice, check_count
from streamforecast.monitor.alerts import KINDS, Alert
from streamforecast.monitor.detectors import DETECTORS
from streamforecast.monitor.detectors.base import Detector
from streamforecast.monitor.detectors.rule import clock_of
from streamforecast.monitor.ledger import Description, Finding, Ledger, Moment
from streamforecast.monitor.report import Report
from streamforecast.monitor.rules import Rules
from streamforecast.monitor.stages import Stages
from streamforecast.monitor.table import READING, WARM_UP

VERSION = 2
_ALL_KINDS = frozenset({*KINDS, *(detector.kind for detector in DETECTORS.values())})  # A new detector brings its own.
RULED = ("limit", "alarm", "finished")  # The kinds that the user's rules raise.
SILENCE = Description("The stream has gone silent: readings were expected, and none has come")

Time = float | datetime | None


class Monitor:
    """Feeds a model, and says when its stream needs attention. Give rows to the monitor in place of the model.

    Parameters
    ----------
    model          The `Forecaster` to feed. If it has a past, the monitor learns from its stored rows.
    limits         {channel: (low, high)}, with None for an open end, or {channel: {"high": 80, "for": "5m"}}.
    alarms         Contacts that signal an alarm while they are not 0; or {channel: False} for one that does at 0.
    cycles         {channel: level}: say when a machine that worked above the level has finished.
    ignore_alerts  Kinds of alert to leave out; or {kind: [channels]}.
    virtual        The regression behind the virtual sensors, or None for none.

    Examples
    --------
    >>> monitor = Monitor(Forecaster(["temp"]), limits={"temp": (None, 80)})
    >>> monitor.update([85]).opened[0].message
    'temp reads 85, above its limit of 80.'
    """

    def __init__(
        self,
        model: Forecaster,
        limits: Mapping[str, Any] | None = None,
        *,
        alarms: Collection[str] | None = None,
        cycles: Mapping[str, Any] | None = None,
        ignore_alerts: Collection[str] | None = None,
        virtual: str | None = "linear",
    ) -> None:
        if not isinstance(model, Forecaster):
            raise TypeError(f"a Monitor watches a Forecaster, not {type(model).__name__}")
        self.model, self.virtual = model, _checked_virtual(virtual)
        self.rules = self._checked(Rules({} if limits is None else limits, alarms, cycles or {}, ignore_alerts))
        self._ledger = Ledger()
        self._muted_until: float = 0
        self._silent_since: int | None = None
        self.awaits_reading = False  # While this is set, no row ends a silence.
        self._started = model.steps_seen
        self._build({})

    def __repr__(self) -> str:
        return f"<Monitor of {self.model!r} open_alerts={len(self.alerts)}>"

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._ledger.open

    @property
    def issued(self) -> int:
        """How many alerts it has opened, which is the last one's id."""
        return self._ledger.issued

    @property
    def limits(self) -> dict[str, Bounds]:
        return self.rules.ranges

    @property
    def muted(self) -> bool:
        return self.model.steps < self._muted_until

    @property
    def warming_up(self) -> bool:
        """Whether it is too early to know the stream's habits. Rules are watched meanwhile."""
        return self.model.steps_seen - self._started < WARM_UP

    @property
    def deadline(self) -> float | None:
        """The time at which a rule's `for` runs out. If no reading has come by then, call `judge({}, time)`."""
        return min((time for rule in self._stages.rules for time in rule.deadlines()), default=None)

    def update(
        self,
        row: Row,
        ahead: Plan = None,
        *,
        held: Sequence[bool] | Array | None = None,
        time: Time = None,
        period: float | None = None,
    ) -> Report:
        """Take the next row, and any plan, as the model does.

        `held` marks values that are only carried over, and so say nothing of being stuck.
        `time`, as epoch seconds or a datetime, and `period` are needed only where the model has not been told them.
        """
        model, stages, time = self.model, self._stages, None if time is None else _epoch(time)
        if stages.blank or stages.incomplete or model.settings.columns != stages.columns:
            stages = self._prepared()
        if held is not None and len(held) not in (len(model.channels), len(stages.columns)):
            raise ValueError(f"held needs {len(model.channels)} booleans, one for each channel")
        period, forecast = period or model.settings.period, model.update(row, ahead)
        if model.kind_codes != stages.kind_codes:
            self._build(stages.state())
            self._prime(end=-1)
            stages = self._stages
        stages.hold(held)
        step, ledger, table = forecast.step, self._ledger, stages.row.table
        if stages.rules:
            stages.row.time[()] = math.nan if time is None else time
        raised = stages.step(forecast, period, model.time)
        if self._silent_since is not None and not self.awaits_reading:
            self._silent_since = None if np.isfinite(table[READING, ~stages.row.held]).any() else self._silent_since

        events: tuple[Alert, ...] = ()
        if (raised or ledger.open) and step >= self._muted_until:
            events = self._settle(_ALL_KINDS, self._moment(step, time, period), raised, stages.present, forecast)
        self._orphans: tuple[int, ...] = ()
        mode = "muted" if step < self._muted_until else "warming_up" if self.warming_up else "watching"
        return Report(forecast, ledger.open, events, self.rules.ranges, mode, table.copy())

    def judge(self, values: Mapping[str, float], time: Time = None) -> tuple[Alert, ...]:
        """Judge one reading by the rules as it arrives, between rows. Returns what closed, escalated or opened."""
        if not self._stages.rules:
            return ()
        step, time, touched = self.model.steps, _epoch(time), False
        clock = clock_of(self.model, step, self.model.period) if time is None else time
        for rule in self._stages.rules:
            touched |= rule.judge(values, clock, step)
        if not touched or self.muted:
            return ()
        return self._settle(
            RULED, self._moment(step, time), self._stages.of_kinds(RULED), lambda a: values.get(a.channel)
        )

    def skip(self, steps: int) -> None:
        """Cross an outage. Open alerts stay open."""
        self.model.skip(steps)

    def silence(self, time: Time = None) -> tuple[Alert, ...]:
        """Say that no reading has come since `time`. The next reading closes the alert."""
        if self.muted:
            return ()
        now = self._latest(time)
        self._silent_since = now.step if self._silent_since is None else self._silent_since
        return self._settle(["silent"], now, self._stages.of_kinds(["silent"]))

    def end_silence(self, time: Time = None) -> tuple[Alert, ...]:
        """Say that a reading has come, ahead of its row."""
        if self._silent_since is None:
            return ()
        self._silent_since = None
        return self._settle(["silent"], self._latest(time), self._stages.of_kinds(["silent"]))

    def accept(self, time: Time = None) -> tuple[Alert, ...]:
        """Take the present as normal, and return the alerts that this closes. Rules stay as they were set."""
        for detector in self._stages.detectors.values():
            detector.accept()
        return self._close([kind for kind in _ALL_KINDS if kind not in RULED], "accepted", time)

    def mute(self, steps: int | None = None, time: Time = None) -> tuple[Alert, ...]:
        """Close all alerts and open none for `steps`, or until `unmute`. What is still wrong then opens anew."""
        if steps is not None:
            check_count("steps", steps, 0, 10**15)
        self._muted_until = math.inf if steps is None else self.model.steps + steps
        return self._close(_ALL_KINDS, "muted", time)

    def unmute(self) -> None:
        self._muted_until = 0

    def reset(self, time: Time = None) -> tuple[Alert, ...]:
        """Forget what was normal and warm up again, as after maintenance. The model keeps what it has learned."""
        self._build({"scores": self._stages.state()["scores"]})
        self._stages.blank = False
        self._started = self.model.steps_seen
        return self._close(_ALL_KINDS, "reset", time)

    def add_channel(self, name: str, kind: str | None = None, bounds: Bounds | None = None, limits: Any = None) -> None:
        """Append a channel, which has a warm-up of its own."""
        rules = self.rules if limits is None else replace(self.rules, limits={**self.rules.limits, name: limits})
        self._checked(rules, name)
        self.model.add_channel(name, kind, bounds)
        self.set_rules(rules)

    def add_channels(
        self, names: Iterable[str], kinds: Mapping[str, str] | None = None, bounds: Mapping[str, Bounds] | None = None
    ) -> None:
        self.model.add_channels(names, kinds, bounds)
        self._build(self._stages.state())

    def set_limits(self, limits: Mapping[str, Any] | None) -> None:
        """Replace all limits. The alert of one that has gone closes on the next row."""
        self.set_rules(replace(self.rules, limits={} if limits is None else limits))

    def set_rules(self, rules: Rules) -> None:
        self.rules = self._checked(rules)
        self._build(self._stages.state())

    def set_model(self, model: Forecaster) -> None:
        """Watch another model of the same stream, such as a relearned one. Baselines and alerts stay."""
        if model.channels[: len(self.model.channels)] != self.model.channels:
            raise ValueError(f"the new model must begin with the channels {', '.join(self.model.channels)}")
        self.model = model
        self._build(self._stages.state())

    def set_virtual(self, virtual: str | None) -> None:
        """Choose the regression behind the virtual sensors, which then learn anew."""
        if _checked_virtual(virtual) != self.virtual:
            self.virtual = virtual
            self._build({name: state for name, state in self._stages.state().items() if name != "disagreement"})

    def adopt_alerts(self, alerts: Iterable[Alert | Mapping[str, Any]], issued: int) -> None:
        """Make these the open alerts, of `issued` so far. The next row closes or opens whatever differs."""
        own = {(alert.id, alert.kind, alert.channel, alert.limit): alert for alert in self.alerts}
        given = [alert if isinstance(alert, Alert) else Alert.from_dict(alert) for alert in alerts]
        self._ledger.open = tuple(own.get((alert.id, alert.kind, alert.channel, alert.limit), alert) for alert in given)
        self._ledger.issued = max(issued, self._ledger.issued)
        self._silent_since = next((alert.since for alert in given if alert.channel is None), None)
        self._note_orphans()

    def _checked(self, rules: Rules, *joining: str) -> Rules:
        for key, names in rules.names().items():
            for name in names:
                check_choice(f"channel in {key}", name, (*self.model.settings.columns, *joining))
        return rules

    def _build(self, learned: State) -> None:
        self._stages = Stages(self.model, self.rules, self.virtual, learned)
        self._note_orphans()

    def _prepared(self) -> Stages:
        """The stream may have outgrown its first rows, or a channel may have been added to the model itself."""
        model, stages = self.model, self._stages
        if model.settings.columns != stages.columns or (stages.incomplete and model.steps_seen >= FEW_ROWS):
            self._build(stages.state())
        if self._stages.blank:
            self._prime()
        return self._stages

    def _prime(self, end: int | None = None) -> None:
        """Learn what is normal from the rows that the model took before it was watched, to spare a warm-up."""
        model, stages = self.model, self._stages
        stages.learn_past(model, end)
        for detector in stages.detectors.values():
            if detector.findings() and not any(alert.kind == detector.kind for alert in self.alerts):
                detector.accept()
        self._started = min(self._started, max(model.steps_seen - len(model.row_steps()), 0))
        self._note_orphans()

    def _findings(self, detectors: Iterable[Detector]) -> list[Finding]:
        found = [finding for detector in detectors for finding in detector.findings()]
        if self._silent_since is not None:
            told = [alert for alert in self.alerts if alert.kind == "silent"]  # Its channels' silence is no news.
            found = [each for each in found if each.kind != "silent" or any(map(each.belongs_to, told))]
            found.append(Finding("silent", None, self._silent_since, lambda _: SILENCE))
        return [finding for finding in found if not self.rules.ignores(finding.kind, finding.channel)]

    def _note_orphans(self) -> None:
        """Alerts that have lost their rule or their detector's flag. Nothing says that they have recovered."""
        found = self._findings(self._stages.detectors.values())
        self._orphans = tuple(alert.id for alert in self.alerts if not any(each.belongs_to(alert) for each in found))

    def _settle(
        self,
        kinds: Collection[str],
        now: Moment,
        detectors: Iterable[Detector],
        present: Callable[[Any], float | None] = lambda _: None,
        forecast: Forecast | None = None,
    ) -> tuple[Alert, ...]:
        def ending(alert: Alert) -> tuple[str, float | None]:
            value = present(alert)
            return self._ending(alert), float(value) if value is not None and math.isfinite(value) else None

        found = [finding for finding in self._findings(detectors) if finding.kind in kinds]
        return tuple(self._ledger.settle(found, kinds, ending, now, forecast))

    def _ending(self, alert: Alert) -> str:
        endings = (detector.ending(alert) for detector in self._stages.of_kinds([alert.kind]))
        return "reset" if alert.id in self._orphans else next(filter(None, endings), "recovered")

    def _close(self, kinds: Collection[str], ending: str, time: Time) -> tuple[Alert, ...]:
        self._silent_since = None
        return tuple(self._ledger.settle([], kinds, lambda _: (ending, None), self._latest(time)))

    def _moment(self, step: int, time: float | None, period: float | None = None) -> Moment:
        latest, period = self.model.time, period or self.model.period
        if latest is None:
            return Moment(step, time, period)
        return Moment(step, latest.timestamp() if time is None else time, period, latest.tzinfo)

    def _latest(self, time: Time) -> Moment:
        return self._moment(max(self.model.steps - 1, 0), _epoch(time))

    def state(self) -> State:
        """The model's state and our own. Ours does not depend on the model's internals, and outlives them."""
        return {
            "monitor_version": VERSION,
            "model": self.model.state(),
            **self.rules.as_dict(),
            "virtual": self.virtual,
            "alerts": self._ledger.state(),
            "muted_until": None if math.isinf(self._muted_until) else self._muted_until,
            "started": self._started,
            "baselines": self._stages.state(),
        }

    @classmethod
    def from_state(cls, state: State, experts: Sequence[Any] | None = None, model: Forecaster | None = None) -> Self:
        """Resume. `model` replaces the stored one, and must begin with the same channels.

        The baselines of an earlier format are learned again from the model's stored rows.
        """
        if "monitor_version" not in state:
            raise ValueError("this is not a saved Monitor")
        if state["monitor_version"] > VERSION:
            raise archive.NewerFormat("a later release saved this monitor: upgrade streamforecast")
        choices = {
            key: state[key] for key in ("limits", "alarms", "cycles", "ignore_alerts", "virtual") if key in state
        }
        monitor = cls(model or Forecaster.from_state(state["model"], experts), **choices)
        monitor._build(state["baselines"] if state["monitor_version"] == VERSION else {})
        monitor.adopt_alerts(state["alerts"]["open"], state["alerts"]["issued"])
        monitor._muted_until = math.inf if state["muted_until"] is None else state["muted_until"]
        monitor._started = state["started"]
        return monitor

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go by way of the state, as the model's do."""
        return self.from_state, (self.state() | {"model": None}, None, self.model)

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], experts: Sequence[Any] | None = None) -> Self:
        return cls.from_state(archive.load(path), experts)


def _checked_virtual(virtual: str | None) -> str | None:
    if virtual is not None:
        check_choice("regression for virtual", virtual, REGRESSIONS)
    return virtual


def _epoch(time: Time) -> float | None:
    if time is None or type(time) is float:
        return time
    if isinstance(time, datetime):
        return time.timestamp()
    if not isinstance(time, Real):
        raise TypeError(f"time must be epoch seconds or a datetime, not {time!r:.40}")
    return float(time)
