"""One stream from readings to forecasts and alerts, alike in replay, backtest, the daemon and its workers."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import inf, isfinite
from typing import TYPE_CHECKING, Self

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.core.archive import NewerFormat
from streamforecast.core.state import State
from streamforecast.streams import past, upgrades
from streamforecast.streams.messages import alert_state
from streamforecast.streams.outputs import AlertEvent, Result, Step
from streamforecast.streams.past import Block
from streamforecast.streams.settings import StreamSettings, stored_settings
from streamforecast.streams.timing.assembler import SHORTEST_PACE, Amendment, Assembler
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.lattice import Lattice
from streamforecast.streams.timing.silence import Silence
from streamforecast.streams.timing.timeline import Placed

if TYPE_CHECKING:
    from streamforecast.model import Forecaster
    from streamforecast.monitor import Alert, Monitor

VERSION = 2
COMMANDS = ("accept", "mute", "reset")
EARLY_READINGS = 8  # A file's channel that starts within these is there from the first row.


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
        self._eras = [dict(settings.rename)]  # The renaming of each.
        self._era = 0  # That of the model. If a later one has begun, the model has yet to relearn.
        self._last_time: float | None = None

    def _build(self) -> None:
        settings = self._given
        self.settings = replace(settings, period=settings.period or self._learner.base.get("period"))
        self.assembler = Assembler(self.settings, self._recorded)
        self.assembler.use_kinds(self._learner.base["kinds"])
        self.assembler.pace.phase = self.model.time.timestamp() if self.model and self.model.time else None
        self._silence = Silence(settings.silent_after)
        self._lattice: Lattice | None = None  # That of the last row.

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
    def on_grid(self) -> bool:
        """Whether its rows are known by their times. Those of a stream that has only an imported past are."""
        return self.clock == "grid" or self._last_time is None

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
                self.assembler.use_kinds(self._learner.base["kinds"])
        self.assembler.take(reading, arrival, on_change)
        if arrival is not None:
            self._unmute_by(arrival)
            self._silence.hear(arrival)
        return self._run(live=arrival is not None)

    def replay(self, readings: Iterable[Reading]) -> Iterator[Result]:
        """All of a recording, with a result for each row or alert."""
        first = list(islice(readings := iter(readings), EARLY_READINGS if self._recorded else 0))
        valued = (name for reading in first for name, value in reading.values.items() if isfinite(value))
        self._early = {self.settings.rename.get(name, name) for name in valued}
        result = Result([], [], [])
        for reading in chain(first, readings, [None]):
            self.assembler.take(reading) if reading else self.assembler.flush()
            for event in self.assembler.events:
                self._handle(event, result, live=False)
                if result.steps or result.alerts:
                    yield result
                    result = Result([], [], [])

    def tick(self, now: float) -> Result:
        """Let time pass: rows at their deadline go, and a long silence is reported."""
        self._unmute_by(now)
        self.assembler.tick(now)
        result = self._run()
        result.alerts.extend(self._check_silence(now))
        return result

    def offline(self, now: float, channels: Iterable[str] | None = None) -> Result:
        """The device has said that it is gone, so what is held of these channels, or of all, no longer stands."""
        self.assembler.offline(now, channels)
        return self._run()

    def resume(self, now: float, backlog: bool = True) -> Result:
        """We were not listening until `now`: the stream is not to blame, and a backlog may follow."""
        self._silence.listening_since = now
        self.assembler.resume(now, backlog)
        return self._run()

    def settle(self) -> Result:
        """Fill gaps now with the late readings that were waiting for more."""
        self.assembler.settle()
        return self._run()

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
        return Result([], self._events(closed, now), [])

    def adopt_alerts(self, messages: Sequence[State], issued: int) -> None:
        """These alerts are known to be open, of `issued` so far, whatever this pipeline would have said."""
        if self.monitor:
            self.monitor.adopt_alerts(map(alert_state, messages), issued)

    def flush(self) -> Result:
        """The input has ended for good."""
        self.assembler.flush()
        return self._run(live=False)

    @property
    def outdated(self) -> bool:
        """Whether the settings have changed so that the stream must `relearn`. If need be, the next reading does it."""
        return self._era < len(self._eras) - 1

    @property
    def era(self) -> int:
        return len(self._eras) - 1

    def past(self, stored: Iterable[Block]) -> Block:
        """Stored and imported rows as one table, with the present names, on the present steps."""
        blocks, grid = list(stored), self.assembler.grid
        lattice = grid.lattice
        newest = max((block.table[-1, 1] for block in blocks if len(block.table)), default=np.nan)
        if lattice is None and self.clock == "grid" and self.period and self._last_time is not None:
            lattice = Lattice(self.period, self._last_time, self._next_number - 1)
        elif self._last_time is None and self.period and isfinite(newest):
            lattice = Lattice(self.period, newest)
        summarises = grid.summarises or grid.lattice is None
        return past.combine(blocks, self._name_now, lattice, summarises, self.assembler.methods)._replace(era=self.era)

    def relearn(self, stored: Iterable[Block] | None = None) -> Iterator[float]:
        """Have the model and the monitor learn anew from stored and imported rows, or else from the model's own.

        It yields the share that is done after each row. Call nothing else until it ends.
        """
        blocks = self._own_rows() if stored is None else list(stored)
        if self._last_time is None and not self.settings.period and blocks:  # A new stream keeps its past's steps.
            self._learner.base["period"] = period = past.period_of(*blocks[-1].table[:, :2].T)
            self.settings = replace(self.settings, period=period)
            self.assembler = Assembler(self.settings, self._recorded)
        names, table, _, _ = self.past(blocks)
        known = [self._name_now(name, self._era) for name in self.model.channels] if self.model else []
        wanted = dict.fromkeys([*known, *self.assembler.channels] if self.assembler.rows else [*known, *names])
        columns = [names.index(name) for name in wanted if name in names and self.settings.chooses(name)]
        if stored is None and self.assembler.grid.lattice:
            table = table[table[:, 0] < self._next_number]
        if not self.outdated:
            self._eras.append(dict(self.settings.rename))
        base = self._learner.base
        for key in ("kinds", "bounds"):
            base[key] = {self._name_now(name, self._era): value for name, value in base[key].items()}
        self.assembler.use_kinds(base["kinds"])
        if columns:
            chosen = Block([names[column] for column in columns], table[:, [0, 1, *(2 + c for c in columns)]])
            yield from self._learner.relearn(chosen, *self._periods(self.period), self._dated(table[-1:, 1]))
            self._go_on_after(*table[-1, :2].tolist()) if len(table) else None
        else:
            self._learner = type(self._learner)(self._given)
        self._era, self._joined = self.era, 0

    def state(self) -> State:
        """For `archive.dumps`. It shares arrays with the model, so write it out before the next call."""
        return {
            "pipeline_version": VERSION,
            "stream": self.stream,
            "settings": self._given.stored(),
            "recorded": self._recorded,
            "base": self._learner.state(),
            "assembler": self.assembler.state(),
            "silence": self._silence.state(),
            "next_number": self._next_number,
            "last_time": self._last_time,
            "eras": self._eras,
            "era": self._era,
            "muted_until": self._muted_until,
            "monitor": self.monitor.state() if self.monitor else None,
        }

    @classmethod
    def from_state(cls, state: State, settings: StreamSettings | None = None, model: Forecaster | None = None) -> Self:
        """Resume, perhaps with new settings. `model` is the stored one, if that has been loaded already."""
        from streamforecast.monitor import Monitor

        if "pipeline_version" not in state:
            raise ValueError("this is not a saved stream")
        if state["pipeline_version"] > VERSION:
            raise NewerFormat("a later release saved this stream: upgrade streamforecast")
        if state["pipeline_version"] == 1:
            state = upgrades.from_version_1(state)
        before = stored_settings(state["settings"])
        pipeline = cls(state["stream"], settings or before, recorded=state["recorded"])
        pipeline._learner.restore(state["base"])
        if state["monitor"]:
            pipeline._learner.monitor = Monitor.from_state(state["monitor"], model=model)
        pipeline._build()
        pipeline._silence.restore(state["silence"])
        pipeline._next_number, pipeline._muted_until = state["next_number"], state["muted_until"]
        pipeline._eras, pipeline._era, pipeline._last_time = list(state["eras"]), state["era"], state["last_time"]
        pipeline._take_over(state["assembler"], before)
        return pipeline

    @staticmethod
    def may_relearn(state: State, settings: StreamSettings) -> bool:
        """Whether a stream that resumes from this state may be `outdated`, and so need its stored rows."""
        before, keys = stored_settings(state["settings"]), ("rename", "channels", "kinds", "period", "horizon")
        unfinished = state.get("era", 0) < len(state.get("eras", ())) - 1
        return unfinished or any(getattr(before, key) != getattr(settings, key) for key in keys)

    def _take_over(self, assembler: State, before: StreamSettings) -> None:
        """Restore the assembler, and begin a new era if the settings make the model's rows mean something else."""
        settings, era, model = self.settings, self.era, self.model

        def name_now(name: str) -> str | None:
            return now if settings.chooses(now := self._name_now(name, era)) else None

        self.assembler.restore(upgrades.rename_channels(assembler, name_now))
        if (before.period, before.horizon) != (self._given.period, settings.horizon) or "lattice" not in assembler[
            "grid"
        ]:
            self.assembler.lay_anew()
        self._lattice = self.assembler.grid.lattice
        names = {*assembler["grid"]["holds"]["habits"], *(model.channels if model and not self.outdated else ())}
        changed = any(name_now(name) != name or settings.kinds.get(name) != before.kinds.get(name) for name in names)
        if model and (
            changed or (self._has_other_steps(self.period) and self._learner.is_settled(bool(before.period)))
        ):
            self._eras.append({})
        self._eras[-1] = dict(settings.rename)

    def _name_now(self, name: str, era: int) -> str:
        source = next((source for source, renamed in self._eras[era].items() if renamed == name), name)
        return self.settings.rename.get(source, source)

    def _own_rows(self) -> list[Block]:
        if not (model := self.model):
            return []
        steps, last = model.row_steps(), model.time.timestamp() if model.time else self._last_time
        times = np.nan * steps if last is None or not model.period else last - (model.steps - 1 - steps) * model.period
        return [Block(model.channels, np.column_stack([steps, times, model.rows()]), self._era)]

    def _go_on_after(self, number: float, time: float) -> None:
        """The past may end before the last step that was taken, or after it."""
        if self._last_time is None:
            self.assembler.pace.phase = time if isfinite(time) else None
        elif self.clock == "grid" and isfinite(time):
            if number >= self._next_number:
                self.assembler.pass_until(int(number), time)
                self._last_time = time
            self._next_number = int(number) + 1

    def _has_other_steps(self, period: float | None) -> bool:
        model = self.model
        return bool(self.clock == "grid" and period and model and model.period and model.period != period)

    def _dated(self, times: np.ndarray) -> bool:
        return bool(np.isfinite(times).all()) and self.on_grid

    def _run(self, live: bool = True) -> Result:
        result = Result([], [], [])
        for event in self.assembler.events:
            self._handle(event, result, live)
        return result

    def _handle(self, event: Row | Placed | Amendment, result: Result, live: bool) -> None:
        if self._era < len(self._eras) - 1:
            deque(self.relearn(), 0)
        if isinstance(event, Row):
            self._learn(event, result)
        elif isinstance(event, Placed):
            if not (live or event.late):
                result.alerts.extend(self._check_silence(event.time))
                self._silence.hear(event.time)
            if self.settings.limits:
                result.alerts.extend(self._judge(event))
        elif self.model:
            offset = self.model.steps - self._next_number
            rows = [row for row in event.rows if 0 <= row.number + offset < self.model.steps]
            result.amended.extend(
                [self._learner.amend(rows, offset, self.assembler.channels)._replace(era=self.era)] if rows else []
            )

    def _judge(self, reading: Placed) -> list[AlertEvent]:
        """A reading that is out of date can open an alert, but not close one."""
        values, limits = reading.values, self.settings.limits
        if reading.late:
            values = {
                name: value for name, value in values.items() if name in limits and _outside(value, *limits[name])
            }
        if not (self.model and all(name in self.model.channels for name in limits.keys() & values.keys())):
            if not self._join([values.get(name, np.nan) for name in self.assembler.channels]) and not self.model:
                return []
            self._fit(self.model.period if self.model else self.period)
        elif self.monitor and not self.monitor.limits:
            self._fit(self.period)
        assert self.monitor
        return self._events(self.monitor.judge(values, reading.time), reading.time)

    def _learn(self, row: Row, result: Result) -> None:
        learner, missed, lattice = self._learner, row.number - self._next_number, self.assembler.grid.lattice
        if self._has_other_steps(row.period) and learner.is_settled(saved=self._last_time is None):
            deque(self.relearn(), 0)
            missed = row.number - self._next_number
        if self._last_time is None:
            missed = learner.steps_since_saved(row.time)
        self._join(row.values)
        monitor = self._fit(row.period)
        if lattice is not self._lattice and self._last_time is not None:
            learner.align(row.time, missed)
        report = learner.update(row, missed, self.assembler.channels[: self._joined], self.clock == "grid")
        self._next_number, self._last_time, self._lattice, model = (
            row.number + 1,
            row.time or 0.0,
            lattice,
            monitor.model,
        )
        step = Step(self.stream, model.steps - 1, row.time, row.period, model.steps_seen, model.level, report, self.era)
        result.steps.append(step)
        if report.events:
            result.alerts.extend(self._events(report.events, row.time))

    def _join(self, values: Sequence[float]) -> bool:
        """A channel joins once it or a later one has a value, so that a file's late column joins as it did live."""
        if (before := self._joined) >= len(values):
            return False
        channels = self.assembler.channels
        known = self.model.channels if self.model else channels[:1]
        for index in range(before, len(values)):
            if isfinite(values[index]) or channels[index] in self._early or channels[index] in known:
                self._joined = index + 1
        return self._joined > before

    def _periods(self, period: float | None) -> tuple[float | None, float | None]:
        """What the model is told of the period, and what sizes a horizon that is a span."""
        assembler, settings = self.assembler, self.settings
        believed = settings.period or assembler.timestamped or (period or 0) >= SHORTEST_PACE
        # A sequence's forecasts must not depend on when its readings happened to arrive.
        told = period if believed and self.clock == "grid" else settings.period
        if self.model and self.model.period and not (assembler.pace.known or settings.period):
            told = self.model.period  # The first guess will do until the period is sure.
        return told, period if believed and isinstance(settings.horizon, str) else None

    def _fit(self, period: float | None) -> Monitor:
        if self._recorded and not self._next_number:
            self.settings.check_horizon(period)
        self._learner.fit(self.assembler.channels[: self._joined], *self._periods(period))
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
        on_change = self.clock == "grid" and self.assembler.grid.holds.may_pause
        return self._silence.deadline(self.period, on_change) if self.monitor else None

    def _check_silence(self, now: float) -> list[AlertEvent]:
        deadline = self._silent_at()
        if deadline is None or now < deadline or self._muted_until or not self.monitor:
            return []
        self._silence.raised = True
        return self._events(self.monitor.silence(self._silence.last), deadline)

    def _events(self, alerts: Iterable[Alert], time: float | None) -> list[AlertEvent]:
        row = max(self.model.steps - 1, 0) if self.model else 0
        # A recording's alerts are a list of openings and closings. There is nobody to tell again.
        told = (alert for alert in alerts if alert.closed or not (alert.escalated and self._recorded))
        return [AlertEvent(self.stream, time, row, alert) for alert in told]


def _outside(value: float, low: float | None, high: float | None) -> bool:
    return (low is not None and value < low) or (high is not None and value > high)
