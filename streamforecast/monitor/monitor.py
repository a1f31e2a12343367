"""The monitor as users meet it."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from streamforecast.core import archive
from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model import Forecaster
from streamforecast.model.prepare.kinds import KINDS as CHANNEL_KINDS
from streamforecast.model.regressions import REGRESSIONS
from streamforecast.model.rows import Row
from streamforecast.model.settings import Bounds, check_choice, check_count
from streamforecast.monitor.alerts import KINDS, Alert, Ledger, Moment
from streamforecast.monitor.detectors import DETECTORS
from streamforecast.monitor.detectors.base import ACCEPTED, WARM_UP, Observation, Setup
from streamforecast.monitor.detectors.limit import LimitDetector, check_limits, spread
from streamforecast.monitor.report import READING, Report
from streamforecast.monitor.scores import RecentScores

VERSION = 1
PRIMING_ROWS = 2000

Time = float | datetime | None


class Monitor:
    """Feeds a model, and says when its stream needs attention. Give rows to the monitor in place of the model.

    `limits` are {channel: (low, high)}, with None for an open end. `virtual` names the regression behind the virtual
    sensors, or is None for none. A `time`, as epoch seconds or a datetime, only ever stamps alerts.
    """

    def __init__(
        self, model: Forecaster, limits: Mapping[str, Bounds] | None = None, *, virtual: str | None = "linear"
    ) -> None:
        if not isinstance(model, Forecaster):
            raise TypeError(f"a Monitor watches a Forecaster, not {type(model).__name__}")
        if virtual is not None:
            check_choice("regression for virtual", virtual, REGRESSIONS)
        self.model, self.virtual = model, virtual
        self.limits = check_limits(limits, model.channels)
        self._ledger = Ledger()
        self._muted_until: float = 0
        self._silent = False
        self._started = model.steps_seen
        self._build({})

    def __repr__(self) -> str:
        return f"<Monitor of {self.model!r} open_alerts={len(self.alerts)}>"

    def _build(self, learned: State) -> None:
        """Make the parts for the model's present channels, and give them what was learned."""
        model = self.model
        kinds = np.array([CHANNEL_KINDS.index(model.kinds.get(name, "gauge")) for name in model.channels])
        bounds = np.array([spread(model.bounds.get(name)) for name in model.channels])
        self._none_held = np.zeros(len(kinds), bool)
        self._scores, setup = RecentScores(kinds), Setup(model, kinds, bounds, self.virtual)
        self._detectors = {name: make(setup) for name, make in DETECTORS.items()}
        self._limits = cast(LimitDetector, self._detectors["limit"])
        for name, part in self._parts().items():
            if name in learned:
                part.restore(learned[name])
        self.set_limits(self.limits)
        self._unprimed = self._scores.stats["step"].max() < 0

    def _prime(self) -> None:
        """Learn what is normal from the rows that the model took before it was watched, to spare a warm-up."""
        steps, rows = self.model.row_steps()[-PRIMING_ROWS:], self.model.rows()[-PRIMING_ROWS:]
        no_forecast = np.full((1, rows.shape[1]), np.nan)
        for step, readings in zip(steps.tolist(), rows, strict=True):
            table = self._scores.step(readings, no_forecast, no_forecast, no_forecast, step)
            self._detect(Observation(table, self._none_held, step, None))
        self._accept_flags()
        self._started, self._unprimed = self.model.steps_seen - len(rows), False

    def _detect(self, row: Observation) -> list[int]:
        return [detector.step(row) for detector in self._detectors.values()]

    def _parts(self) -> dict[str, Stateful]:
        return {"scores": self._scores, **self._detectors}

    def _learned(self) -> State:
        return {name: part.state() for name, part in self._parts().items()}

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._ledger.open

    @property
    def muted(self) -> bool:
        return self.model.steps < self._muted_until

    @property
    def warming_up(self) -> bool:
        """Whether it is too early to know the stream's habits. Limits are watched meanwhile."""
        return self.model.steps_seen - self._started < WARM_UP

    def update(
        self,
        row: Row,
        *,
        held: Sequence[bool] | Array | None = None,
        time: Time = None,
        period: float | None = None,
    ) -> Report:
        """Take the next row. `held` marks values that are only carried over, and so say nothing of being stuck.

        `period` dates an alert's start where the model has not been told the length of a step.
        """
        model, time = self.model, _epoch(time)
        if len(model.channels) != len(self._none_held):  # A channel was added to the model itself.
            self._build(self._learned())
        step = model.steps
        held = self._none_held if held is None else np.array(held, bool)
        if held.shape != self._none_held.shape:
            raise ValueError(f"held needs {len(model.channels)} booleans, one for each channel")
        if self._unprimed:
            self._prime()

        forecast = model.update(row)
        table = self._scores.step(forecast.row, forecast.point, forecast.lower, forecast.upper, step)
        outcomes = self._detect(Observation(table, held, step, forecast))

        changes: list[Alert] = []
        if self._silent and np.isfinite(table[READING, ~held]).any():
            self._silent = False
            changes += self._close(["silent"], "recovered", time)
        if step < self._muted_until:
            self._review = True
        elif self._review or any(outcomes):
            now = Moment(step, time, period or model.period)
            for detector, outcome in zip(self._detectors.values(), outcomes, strict=True):
                if outcome or self._review:
                    ongoing = [alert.since for alert in self.alerts if alert.kind == detector.kind]
                    findings = detector.findings(forecast, ongoing)
                    ending = "accepted" if outcome == ACCEPTED else "recovered" if outcome else "reset"
                    changes += self._ledger.settle(detector.kind, findings, ending, now)
            self._review = False
        mode = "muted" if step < self._muted_until else "warming_up" if self.warming_up else "watching"
        return Report(forecast, self._ledger.open, tuple(changes), self.limits, mode, table)

    def judge(self, values: Mapping[str, float], time: Time = None) -> tuple[Alert, ...]:
        """Judge one reading against the limits as it arrives, between rows. Returns the alerts opened or closed."""
        if not self.limits or not self._limits.judge(values, self.model.steps) or self.muted:
            return ()
        now = Moment(self.model.steps, _epoch(time), self.model.period)
        findings = self._limits.findings(None, ())
        return tuple(self._ledger.settle("limit", findings, "recovered", now))

    def skip(self, steps: int) -> None:
        """Cross an outage. Open alerts stay open."""
        self.model.skip(steps)
        if steps:
            self._limits.skip()

    def add_channel(
        self, name: str, kind: str | None = None, bounds: Bounds | None = None, limits: Bounds | None = None
    ) -> None:
        """Append a channel, which has a warm-up of its own."""
        added = check_limits(None if limits is None else {name: limits}, [name])
        self.model.add_channel(name, kind, bounds)
        self.limits = self.limits | added
        self._build(self._learned())

    def add_channels(
        self,
        names: Iterable[str],
        kinds: Mapping[str, str] | None = None,
        bounds: Mapping[str, Bounds] | None = None,
    ) -> None:
        """Append several channels."""
        self.model.add_channels(names, kinds, bounds)
        self._build(self._learned())

    def set_model(self, model: Forecaster) -> None:
        """Watch another model of the same stream, such as a relearned one. Baselines and alerts stay."""
        if model.channels[: len(self.model.channels)] != self.model.channels:
            raise ValueError(f"the new model must begin with the channels {', '.join(self.model.channels)}")
        self.model = model
        self._build(self._learned())

    def set_virtual(self, virtual: str | None) -> None:
        """Choose the regression behind the virtual sensors, which then learn anew."""
        if virtual is not None:
            check_choice("regression for virtual", virtual, REGRESSIONS)
        if virtual != self.virtual:
            self.virtual = virtual
            self._build({name: state for name, state in self._learned().items() if name != "disagreement"})

    def adopt_alerts(self, alerts: Iterable[Alert | Mapping[str, Any]], issued: int) -> None:
        """Make these the open alerts, of `issued` so far. The next row closes or opens whatever differs."""
        own = {(alert.id, alert.kind, alert.channel, alert.limit): alert for alert in self.alerts}
        given = [alert if isinstance(alert, Alert) else Alert.from_dict(alert) for alert in alerts]
        self._ledger.open = tuple(own.get((alert.id, alert.kind, alert.channel, alert.limit), alert) for alert in given)
        self._ledger.issued = max(issued, self._ledger.issued)
        self._silent, self._review = any(alert.kind == "silent" for alert in given), True

    def set_limits(self, limits: Mapping[str, Bounds] | None) -> None:
        """Replace all limits. The alert of one that has gone closes on the next row."""
        self.limits = check_limits(limits, self.model.channels)
        self._limits.set_limits(np.array([spread(self.limits.get(name)) for name in self.model.channels]))
        self._review = True

    def silence(self, time: Time = None) -> tuple[Alert, ...]:
        """Say that no reading has come since `time`. The next reading closes the alert."""
        if self.muted:
            return ()
        self._silent, now = True, self._now(time)
        finding = Alert("silent", "The stream has gone silent: readings were expected, and none has come.", now.step)
        return tuple(self._ledger.settle("silent", [finding], "recovered", now))

    def accept(self, time: Time = None) -> tuple[Alert, ...]:
        """Take the present as normal, and return the alerts that this closes. Limits stay as they were set."""
        self._accept_flags()
        return self._close([kind for kind in KINDS if kind != "limit"], "accepted", time)

    def _accept_flags(self) -> None:
        for detector in self._detectors.values():
            detector.accept()

    def mute(self, steps: int | None = None, time: Time = None) -> tuple[Alert, ...]:
        """Close all alerts and open none for `steps`, or until `unmute`. What is still wrong then opens anew."""
        if steps is not None:
            check_count("steps", steps, 0, 10**15)
        self._muted_until = math.inf if steps is None else self.model.steps + steps
        self._review = True
        return self._close(KINDS, "muted", time)

    def unmute(self) -> None:
        self._muted_until = 0

    def reset(self, time: Time = None) -> tuple[Alert, ...]:
        """Forget what was normal and warm up again, as after maintenance. The model keeps what it has learned."""
        self._build({"scores": self._scores.state()})
        self._started = self.model.steps_seen
        return self._close(KINDS, "reset", time)

    def _close(self, kinds: Iterable[str], ending: str, time: Time) -> tuple[Alert, ...]:
        return tuple(alert for kind in kinds for alert in self._ledger.settle(kind, [], ending, self._now(time)))

    def _now(self, time: Time) -> Moment:
        return Moment(max(self.model.steps - 1, 0), _epoch(time), self.model.period)

    def state(self) -> State:
        """The model's state and our own. Ours does not depend on the model's internals, and outlives them."""
        return {
            "monitor_version": VERSION,
            "model": self.model.state(),
            "limits": self.limits,
            "virtual": self.virtual,
            "alerts": self._ledger.state(),
            "muted_until": None if math.isinf(self._muted_until) else self._muted_until,
            "started": self._started,
            "baselines": self._learned(),
        }

    @classmethod
    def from_state(cls, state: State, experts: Sequence[Any] | None = None, model: Forecaster | None = None) -> Self:
        """Resume. `model` replaces the stored one, and must begin with the same channels."""
        if "monitor_version" not in state:
            raise ValueError("this is not a saved Monitor")
        if state["monitor_version"] > VERSION:
            raise archive.NewerFormat("a later release saved this monitor: upgrade streamforecast")
        monitor = cls(
            model or Forecaster.from_state(state["model"], experts), state["limits"], virtual=state["virtual"]
        )
        monitor._build({part: _renamed(learned) for part, learned in state["baselines"].items()})
        monitor._ledger.restore(state["alerts"])
        monitor._silent = any(alert.kind == "silent" for alert in monitor.alerts)
        monitor._muted_until = math.inf if state["muted_until"] is None else state["muted_until"]
        monitor._started = state["started"]
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], experts: Sequence[Any] | None = None) -> Self:
        return cls.from_state(archive.load(path), experts)


def _renamed(learned: State) -> State:
    """Format 1 had other names for two arrays."""
    return {name.replace("cells.", "stats.").replace("watches.", "bank."): value for name, value in learned.items()}


def _epoch(time: Time) -> float | None:
    if time is None or type(time) is float:
        return time
    if isinstance(time, datetime):
        return time.timestamp()
    if not isinstance(time, Real):
        raise TypeError(f"time must be epoch seconds or a datetime, not {time!r:.40}")
    return float(time)
