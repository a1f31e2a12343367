"""One stream from readings to forecasts and alerts, alike in replay, backtest, the daemon and its workers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import inf, isfinite
from typing import TYPE_CHECKING, Self

from streamforecast_connectors.reading import Reading

from streamforecast.streams.assembler import Assembler
from streamforecast.streams.grid import Row
from streamforecast.streams.messages import alert_state
from streamforecast.streams.outputs import AlertEvent, Result, Step
from streamforecast.streams.settings import StreamSettings, stored_settings
from streamforecast.streams.silence import Silence
from streamforecast.streams.stored import State

if TYPE_CHECKING:
    from streamforecast.model import Forecaster
    from streamforecast.monitor import Alert, Monitor

VERSION = 1
COMMANDS = ("accept", "mute", "reset")
EARLY_READINGS = 8  # A file's channel that starts within these is there from the first row.
SHORTEST_PACE = 0.05  # Seconds. Untimed readings that come faster are a burst, and do not size the horizon.


class Pipeline:
    """It reads no clock and does no I/O, so the same calls give the same results. Times are epoch seconds.

    `model` is a saved one to start from. `recorded` is for files, whose first readings may wait for later ones.
    """

    def __init__(
        self, stream: str, settings: StreamSettings, model: Forecaster | None = None, recorded: bool = False
    ) -> None:
        from streamforecast.streams.learner import Learner  # It brings in Numba.

        self.stream, self._given, self._recorded = stream, settings, recorded
        self._learner = Learner(settings, model)
        self._build()
        self._next_number = 0
        self._joined = 0  # of the assembler's channels, from the first on
        self._early: set[str] = set()
        self._muted_until: float | None = None

    def _build(self) -> None:
        settings = self._given
        self.settings = replace(settings, period=settings.period or self._learner.base.get("period"))
        self.assembler = Assembler(self.settings, self._recorded)
        self._silence = Silence(settings.silent_after)

    @property
    def monitor(self) -> Monitor | None:
        return self._learner.monitor

    @property
    def model(self) -> Forecaster | None:
        return self.monitor.model if self.monitor else None

    @property
    def channels(self) -> tuple[str, ...]:
        """The model's, and then those that have yet to join it."""
        return tuple(dict.fromkeys((*(self.model.channels if self.model else ()), *self.assembler.channels)))

    @property
    def clock(self) -> str:
        return self.assembler.clock

    @property
    def period(self) -> float | None:
        return self.assembler.period

    @property
    def steps_seen(self) -> int:
        return self.model.steps_seen if self.model else 0

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self.monitor.alerts if self.monitor else ()

    @property
    def counts(self) -> Counter[str]:
        return self.assembler.counts

    @property
    def deadline(self) -> float | None:
        """When `tick` is next needed."""
        deadlines = (self.assembler.deadline, self._muted_until or self._silent_at())
        return min((deadline for deadline in deadlines if deadline is not None and deadline < inf), default=None)

    def take(
        self,
        reading: Reading,
        arrival: float | None = None,
        kinds: Mapping[str, str] | None = None,
        on_change: bool = False,
    ) -> Result:
        """`kinds` and `on_change` are what the payload's format suggests; the settings come first."""
        if kinds:
            named = {self.settings.rename.get(name, name): kind for name, kind in kinds.items()}
            if new := (named.keys() - self.assembler.channels):
                self._learner.hint({name: named[name] for name in sorted(new)})
        rows = self.assembler.take(reading, arrival, on_change)
        if arrival is not None:
            self._unmute_by(arrival)
            self._silence.hear(arrival)
        return self._run(rows, live=arrival is not None)

    def replay(self, readings: Iterable[Reading], batch: int = 1) -> Iterator[Result]:
        """All of a recording. Plain rows go `batch` at a time, which is faster, and others one at a time."""
        plain: list[Row] = []
        first = list(islice(readings := iter(readings), EARLY_READINGS if self._recorded else 0))
        valued = (name for reading in first for name, value in reading.values.items() if isfinite(value))
        self._early = {self.settings.rename.get(name, name) for name in valued}
        for reading in chain(first, readings):
            if taken := self.assembler.take_plain(reading):
                plain.append(taken)
            if plain and (not taken or len(plain) >= batch):
                yield self._run(plain, live=False)
                plain = []
            for row in () if taken else self.assembler.take(reading):
                yield self._run([row], live=False)
        if plain:
            yield self._run(plain, live=False)
        for row in self.assembler.flush():
            yield self._run([row], live=False)

    def tick(self, now: float) -> Result:
        """Let time pass: rows at their deadline go, and a long silence is reported."""
        self._unmute_by(now)
        result = self._run(self.assembler.tick(now))
        result.alerts.extend(self._check_silence(now))
        return result

    def offline(self, now: float, channels: Iterable[str] | None = None) -> Result:
        """The device has said that it is gone, so what is held of these channels, or of all, no longer stands."""
        return self._run(self.assembler.offline(now, channels))

    def resume(self, now: float, backlog: bool = True) -> Result:
        """We were not listening until `now`: the stream is not to blame, and a backlog may follow."""
        self._silence.listening_since = now
        return self._run(self.assembler.resume(now, backlog))

    def command(self, name: str, now: float, seconds: float | None = None) -> Result:
        """Accept, mute or reset. A mute lasts `seconds`, or with None until one of 0 seconds ends it."""
        if name not in COMMANDS:
            raise ValueError(f"unknown command {name!r}: choose from {', '.join(COMMANDS)}")
        monitor = self.monitor
        closed: tuple[Alert, ...] = ()
        if name == "mute":
            self._muted_until = now + (inf if seconds is None else seconds)
            self._silence.raised = False
            if monitor and seconds != 0:
                closed = monitor.mute(time=now)
            self._unmute_by(now)
        elif monitor:
            closed = monitor.accept(now) if name == "accept" else monitor.reset(now)
        return Result([], self._events(closed, now))

    def adopt_alerts(self, messages: Sequence[State], issued: int) -> None:
        """These alerts are known to be open, of `issued` so far, whatever this pipeline would have said."""
        self._learner.adopt_alerts([alert_state(message) for message in messages], issued)

    def flush(self) -> Result:
        """The input has ended for good."""
        return self._run(self.assembler.flush(), live=False)

    def state(self) -> State:
        """For `archive.dumps`. It shares arrays with the model, so write it out before the next call."""
        return {
            "pipeline_version": VERSION,
            "stream": self.stream,
            "settings": self._given.stored(),
            "recorded": self._recorded,
            "base": self._learner.base,
            "assembler": self.assembler.state(),
            "silence": self._silence.state(),
            "next_number": self._next_number,
            "muted_until": self._muted_until,
            "monitor": self.monitor.state() if self.monitor else None,
        }

    @classmethod
    def from_state(cls, state: State, settings: StreamSettings | None = None, model: Forecaster | None = None) -> Self:
        """Resume, perhaps with new settings. Where the model's have changed, it relearns from its stored rows."""
        from streamforecast.core.archive import NewerFormat
        from streamforecast.monitor import Monitor

        if "pipeline_version" not in state:
            raise ValueError("this is not a saved stream")
        if state["pipeline_version"] > VERSION:
            raise NewerFormat("a later release saved this stream: upgrade streamforecast")
        pipeline = cls(state["stream"], settings or stored_settings(state["settings"]), recorded=state["recorded"])
        pipeline._learner.base = dict(state["base"])
        pipeline._learner.monitor = Monitor.from_state(state["monitor"], model=model) if state["monitor"] else None
        pipeline._build()
        pipeline.assembler.restore(state["assembler"])
        pipeline._silence.restore(state["silence"])
        pipeline._next_number, pipeline._muted_until = state["next_number"], state["muted_until"]
        return pipeline

    def _run(self, rows: list[Row], live: bool = True) -> Result:
        result = Result([], [])
        if not rows:
            return result
        channels, period = self.assembler.channels, self.period
        for row in rows:
            if (self._joined < len(channels) and self._join(channels, row)) or row is rows[0]:
                monitor = self._fit(joined := channels[: self._joined])
            if not live and row.time is not None and not (row.held and all(row.held)):
                if row is rows[0] or self.settings.silent_after:  # The rest follow it a period apart.
                    result.alerts.extend(self._check_silence(row.time))
                self._silence.hear(row.time)
            report = self._learner.update(row, row.number - self._next_number, joined, period)
            self._next_number, model = row.number + 1, monitor.model
            result.steps.append(
                Step(self.stream, model.steps - 1, row.time, period, model.steps_seen, model.level, report)
            )
            if report.changes:
                result.alerts.extend(self._events(report.changes, row.time))
        return result

    def _join(self, channels: Sequence[str], row: Row) -> bool:
        """A channel joins once it or a later one has a value, so that a file's late column joins as it did live."""
        before, known = self._joined, self.model.channels if self.model else channels[:1]
        for index in range(before, len(channels)):
            if isfinite(row.values[index]) or channels[index] in self._early or channels[index] in known:
                self._joined = index + 1
        return self._joined > before

    def _fit(self, channels: Sequence[str]) -> Monitor:
        assembler, period = self.assembler, self.period
        if self._recorded and not self._next_number:
            self.settings.check_horizon(period)
        believed = self.settings.period or assembler.timestamped or (period or 0) >= SHORTEST_PACE
        pace = period if believed and isinstance(self.settings.horizon, str) else None
        # A sequence's forecasts must not depend on when its readings happened to arrive.
        told = period if believed and self.clock == "grid" else self.settings.period
        if self.model and self.model.period and not (assembler.pace.known or self.settings.period):
            told = self.model.period  # The first guess will do until the period is sure.
        self._learner.fit(channels, told, pace)
        assert self.monitor
        if self._muted_until and not self.monitor.muted:
            self.monitor.mute()
        return self.monitor

    def _unmute_by(self, now: float) -> None:
        if self._muted_until is not None and now >= self._muted_until:
            self._muted_until = None
            if self.monitor:
                self.monitor.unmute()

    def _silent_at(self) -> float | None:
        on_change = self.clock == "grid" and self.assembler.holds.may_pause
        return self._silence.deadline(self.period, on_change) if self.monitor else None

    def _check_silence(self, now: float) -> list[AlertEvent]:
        deadline = self._silent_at()
        if deadline is None or now < deadline or self._muted_until or not self.monitor:
            return []
        self._silence.raised = True
        return self._events(self.monitor.silence(self._silence.last), deadline)

    def _events(self, alerts: Iterable[Alert], time: float | None) -> list[AlertEvent]:
        row = max(self.model.steps - 1, 0) if self.model else 0
        return [AlertEvent(self.stream, time, row, alert) for alert in alerts]
