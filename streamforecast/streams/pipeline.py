"""One stream from readings to forecasts and alerts, alike in replay, backtest, the daemon and its workers."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice, tee
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, Self

from streamforecast_connectors.reading import Reading

from streamforecast.core.archive import NewerFormat
from streamforecast.core.durations import DAY
from streamforecast.core.state import State
from streamforecast.streams import upgrades
from streamforecast.streams.messages import alert_state
from streamforecast.streams.newcomers import EARLY_READINGS
from streamforecast.streams.outputs import AlertEvent, Result, Step
from streamforecast.streams.past import Block
from streamforecast.streams.planning.totals import totals
from streamforecast.streams.settings import StreamSettings, stored_settings
from streamforecast.streams.timing.assembler import Assembler, Event
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.silence import Silence
from streamforecast.streams.timing.timeline import Placed

if TYPE_CHECKING:
    from streamforecast_connectors.payloads.plans import Plan

    from streamforecast.model import Forecaster
    from streamforecast.monitor import Alert, Monitor, Report

VERSION = 2
COMMANDS = ("accept", "mute", "reset")
OVERDUE = 1.5  # Usual intervals between readings.
LONGEST_SLEEP = DAY


class Pipeline:
    """Puts one stream's readings on a time grid, and runs the model and the monitor on each row.

    It reads no clock and does no I/O, so the same calls give the same results. Times are epoch seconds.

    Parameters
    ----------
    stream    The stream's name.
    settings  Its `StreamSettings`.
    model     A saved `Forecaster` to start from.
    recorded  True for a file, whose first readings may wait for later ones.

    Examples
    --------
    >>> from streamforecast_connectors.reading import Reading
    >>> pipeline = Pipeline("pump", StreamSettings(period="10s"))
    >>> readings = [Reading("pump", {"flow": 3.1}, 1_750_000_000 + seconds) for seconds in (0, 10, 20, 50)]
    >>> [step.row for reading in readings for step in pipeline.take(reading).steps]
    [0, 1, 2, 5]
    """

    def __init__(
        self, stream: str, settings: StreamSettings, model: Forecaster | None = None, recorded: bool = False
    ) -> None:
        from streamforecast.streams.trainer import Trainer  # It brings in Numba.

        self.stream, self._recorded = stream, recorded
        self._trainer = Trainer(settings, model, recorded)
        self._silence, self._judges_readings = Silence(settings.silent_after), settings.rules.judge_readings
        self.muted_until: float | None = None
        self._units: dict[str, str] = {}  # As the source gives them, and by its names.

    @property
    def settings(self) -> StreamSettings:
        return self._trainer.settings

    @property
    def assembler(self) -> Assembler:
        return self._trainer.assembler

    @property
    def monitor(self) -> Monitor | None:
        return self._trainer.learner.monitor

    @property
    def model(self) -> Forecaster | None:
        return self.monitor.model if self.monitor else None

    @property
    def channels(self) -> tuple[str, ...]:
        """The model's with its inputs, and then those that have yet to join it."""
        return tuple(dict.fromkeys((*(self.model.settings.columns if self.model else ()), *self.assembler.channels)))

    @property
    def clock(self) -> str:
        return self.assembler.clock

    @property
    def on_grid(self) -> bool:
        return self._trainer.on_grid

    @property
    def period(self) -> float | None:
        return self.assembler.period

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self.monitor.alerts if self.monitor else ()

    @property
    def error_values(self) -> dict[str, tuple[float, ...]]:
        """By channel, those that have been recognised."""
        return self._trainer.error_values

    @property
    def glitch_counts(self) -> Counter[str]:
        """By channel, the readings that were left out as error values or misreads."""
        return Counter(self.assembler.grid.screen.counts) + Counter(self.model.glitch_counts if self.model else {})

    @property
    def unheard(self) -> list[str]:
        """The channels that the model has learned elsewhere, and that no reading has had."""
        heard = self.assembler.timeline.heard
        return list(filterfalse(heard.__contains__, model.channels)) if heard and (model := self.model) else []

    @property
    def renames(self) -> Sequence[Mapping[str, str]]:
        """Of each era."""
        return self._trainer.eras.renames

    @property
    def unplanned(self) -> list[str]:
        """Says of each input that should have a plan why it has none."""
        return self._trainer.unplanned

    @property
    def deadline(self) -> float | None:
        """When `tick` is next needed."""
        step, other = self._trainer.assembler.deadline, self.muted_until or self._silent_at()
        deadline = min(inf if step is None else step, inf if other is None else other)
        if self._judges_readings:
            deadline = min(deadline, self._rules_due())
        return deadline if deadline < inf else None

    def take(self, reading: Reading, arrival: float | None = None, **hints: Any) -> Result:
        """`hints` are as for `receive`."""
        self.receive(reading, arrival, **hints)
        return self.run(live=arrival is not None)

    def receive(
        self,
        reading: Reading,
        arrival: float | None = None,
        kinds: Mapping[str, str] | None = None,
        on_change: bool = False,
        units: Mapping[str, str] | None = None,
        historical: bool = False,
    ) -> None:
        """The first half of `take`. Call `run` next.

        `kinds`, `on_change` and `units` are what the payload's format suggests; the settings come first. A `historical`
        reading can only fill a gap.
        """
        trainer = self._trainer
        if historical:
            trainer.assembler.fill(reading, arrival)
            return
        if trainer.inherits:
            trainer.follow_slower_device()
        if units:
            self._units.update(units)
        if kinds:
            named = {self.settings.rename.get(name, name): kind for name, kind in kinds.items()}
            if new := (named.keys() - self.assembler.channels):
                self.assembler.use_kinds(trainer.learner.hint({name: named[name] for name in sorted(new)}))
        trainer.assembler.receive(reading, arrival, on_change)
        if arrival is not None:
            if self.muted_until is not None:
                self._unmute_by(arrival)
            self._silence.hear(arrival)

    def run(self, live: bool = True) -> Result:
        """Learn and judge what the assembler has just made. A recording is not `live`."""
        return self._handle(self._trainer.assembler.events, live)

    def plan(self, name: str, plan: Plan) -> None:
        """Replace an input's plan, from the new one's first time on. Raises ValueError if it is stale."""
        self._trainer.revise(name, plan)

    def replay(self, readings: Iterable[Reading]) -> Iterator[Result]:
        """All of a recording, with a result for each row or alert. The inputs' future is taken as known."""
        if self._trainer.learner.inputs:
            readings, later = tee(readings)
            self._trainer.look_ahead(later)
        first = list(islice(readings := iter(readings), EARLY_READINGS if self._recorded else 0))
        valued = (name for reading in first for name, value in reading.values.items() if isfinite(value))
        self._trainer.early = {self.settings.rename.get(name, name) for name in valued}
        for event in self.assembler.replay(chain(first, readings)):
            if any(result := self._handle([event], live=False)):
                yield result
        self._trainer.admit_waiting()

    def tick(self, now: float) -> Result:
        """Let time pass: rows at their deadline go, and a long silence is reported."""
        self._unmute_by(now)
        self.assembler.tick(now)
        result = self.run()
        result.alerts.extend(self._check_rules(now) + self._check_silence(now))
        return result

    def offline(self, now: float, channels: Iterable[str] | None = None) -> Result:
        """The device has said that it is gone, so what is held of these channels, or of all, no longer stands."""
        self.assembler.offline(now, channels)
        return self.run()

    def resume(self, now: float, backlog: bool = True) -> Result:
        """We were not listening until `now`: the stream is not to blame, and a backlog may follow."""
        self._silence.listening_since = now
        self.assembler.resume(now, backlog)
        return self.run()

    def settle(self) -> Result:
        """Fill gaps now with the late readings that were waiting for more."""
        self.assembler.settle()
        return self.run()

    def command(self, name: str, now: float, seconds: float | None = None) -> Result:
        """Accept, mute or reset. A mute lasts `seconds`, or with None until one of 0 seconds ends it."""
        if name not in COMMANDS:
            raise ValueError(f"unknown command {name!r}: choose from {', '.join(COMMANDS)}")
        monitor = self.monitor
        closed: tuple[Alert, ...] = ()
        if name == "mute":
            self._mute_until(now + (inf if seconds is None else seconds))
            self._silence.raised = False
            if monitor and seconds != 0:
                closed = monitor.mute(time=now)
            self._unmute_by(now)
        elif monitor:
            closed = monitor.accept(now) if name == "accept" else monitor.reset(now)
        return Result([], self._events(closed, now), [])

    def adopt_alerts(self, messages: Sequence[State], issued: int) -> None:
        """These alerts are known to be open, of `issued` so far, whatever this pipeline would have said."""
        if self.monitor:
            self.monitor.adopt_alerts(map(alert_state, messages), issued)

    def flush(self) -> Result:
        """The input has ended for good."""
        self.assembler.flush()
        result = self.run(live=False)
        self._trainer.admit_waiting()
        return result

    @property
    def outdated(self) -> bool:
        """Whether the settings have changed so that the stream must `relearn`. If need be, the next reading does it."""
        return self._trainer.eras.outdated

    def past(self, stored: Iterable[Block]) -> Block:
        """Stored and imported rows as one table, with the present names, on the present steps."""
        return self._trainer.past(stored)

    def relearn(self, stored: Iterable[Block] | None = None) -> Iterator[float]:
        """Have the model and the monitor learn anew from stored and imported rows, or else from the model's own.

        It yields the share that is done, after each short stretch of work. Call nothing else until it ends.
        """
        return self._trainer.relearn(stored)

    def state(self) -> State:
        """For `archive.dumps`. It shares arrays with the model, so write it out before the next call."""
        return self._trainer.state() | {
            "pipeline_version": VERSION,
            "stream": self.stream,
            "recorded": self._recorded,
            "silence": self._silence.state(),
            "muted_until": self.muted_until,
            "units": self._units,
        }

    @classmethod
    def from_state(cls, state: State, settings: StreamSettings | None = None, model: Forecaster | None = None) -> Self:
        """Resume, perhaps with new settings. `model` is the stored one, if that has been loaded already."""
        if "pipeline_version" not in state:
            raise ValueError("this is not a saved stream")
        if state["pipeline_version"] > VERSION:
            raise NewerFormat("a later release saved this stream: upgrade streamforecast")
        if state["pipeline_version"] == 1:
            state = upgrades.from_version_1(state)
        pipeline = cls(state["stream"], settings or stored_settings(state["settings"]), recorded=state["recorded"])
        pipeline._trainer.restore(state, model)
        pipeline._silence.restore(state["silence"])
        pipeline._mute_until(state["muted_until"])
        pipeline._units = dict(state.get("units", {}))
        return pipeline

    def _handle(self, events: Sequence[Event], live: bool) -> Result:
        trainer, result = self._trainer, Result([], [], [])
        if events and trainer.eras.outdated:
            deque(trainer.relearn(), 0)
        for event in events:
            monitor, summarises = trainer.learner.monitor, trainer.assembler.grid.summarises
            if isinstance(event, Row):
                if monitor:  # A long step's row may be made of readings from before the silence.
                    monitor.awaits_reading = summarises and self._silence.raised
                if report := trainer.learn(event):
                    result.steps.append(self._step(event, report))
                    if report.events:
                        result.alerts.extend(self._events(report.events, event.time))
            elif isinstance(event, Placed):
                if not (live or event.late):
                    result.alerts.extend(self._check_rules(event.time) + self._check_silence(event.time))
                    self._silence.hear(event.time)
                if summarises and monitor and (closed := monitor.end_silence(event.time)):
                    result.alerts.extend(self._events(closed, event.time))
                if self._judges_readings and (alerts := trainer.judge(event)):
                    result.alerts.extend(self._events(alerts, event.time))
            else:
                result.amended.extend(trainer.amend(*event))
        return result

    def _step(self, row: Row, report: Report) -> Step:
        trainer, model, settings = self._trainer, self._trainer.model, self._trainer.settings
        assert model
        step = Step(
            self.stream, report.forecast.step, row.time, row.period, model.steps_seen, model.level, report,
            trainer.eras.learned, settings.timezone, trainer.outlook.plan, trainer.outlook.times, trainer.waiting,
        )  # fmt: skip
        if settings.totals:
            units = {settings.rename.get(name, name): unit for name, unit in self._units.items()} | {**settings.units}
            step.totals = totals(model, report.forecast, settings, units, self.assembler.grid.summarises)
        return step

    def _mute_until(self, time: float | None) -> None:
        self.muted_until, self._trainer.learner.muted = time, time is not None

    def _unmute_by(self, now: float) -> None:
        if self.muted_until is not None and now >= self.muted_until:
            self._mute_until(None)
            if self.monitor:
                self.monitor.unmute()

    def _silent_at(self) -> float | None:
        assembler = self._trainer.assembler
        if not self._trainer.learner.monitor:
            return None
        return self._silence.deadline(self._interval(), assembler.grid.holds.may_pause and assembler.choice.on_grid)

    def _interval(self) -> float | None:
        assembler = self._trainer.assembler
        return assembler.pace.beat if assembler.grid.summarises else assembler.period

    def _rules_due(self) -> float:
        """When a rule's `for` has run out, and the reading that would have shown it is overdue."""
        silence, due = self._silence, self.monitor.deadline if self.monitor else None
        if due is None or silence.last is None:
            return inf
        heard = max(silence.last, silence.listening_since or silence.last)
        return max(due + self.assembler.timeline.lag, heard + OVERDUE * (self._interval() or 0))

    def _check_rules(self, now: float) -> list[AlertEvent]:
        events = []
        while self._judges_readings and (due := self._rules_due()) <= now and self.monitor:
            time = due - self.assembler.timeline.lag + 1e-3  # Just past it, whatever the rounding.
            events += self._events(self.monitor.judge({}, time), time)
        return events

    def _is_asleep(self, now: float) -> bool:
        """Whether it is the habit of every channel to have no reading at this time of day."""
        model = self.model
        if self.settings.silent_after or not (model and model.period and (last := model.time)):
            return False
        elapsed = now - self.assembler.timeline.lag - last.timestamp()
        return 0 <= elapsed <= LONGEST_SLEEP and bool(model.asleep(round(elapsed / model.period)).all())

    def _check_silence(self, now: float) -> list[AlertEvent]:
        if self._silence.is_usual(now):
            return []
        while (deadline := self._silent_at()) is not None and now >= deadline and self._is_asleep(deadline):
            self._silence.asleep_at = deadline
        if deadline is None or now < deadline or self.muted_until or not self.monitor:
            return []
        self._silence.raised = True
        return self._events(self.monitor.silence(self._silence.last), deadline)

    def _events(self, alerts: Iterable[Alert], time: float | None) -> list[AlertEvent]:
        row = max(self.model.steps - 1, 0) if self.model else 0
        # A recording's alerts are a list of openings and closings. There is nobody to tell again.
        told = (alert for alert in alerts if alert.closed or not (alert.escalated and self._recorded))
        return [AlertEvent(self.stream, time, row, alert) for alert in told]
