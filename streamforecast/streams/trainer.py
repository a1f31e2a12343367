"""Brings a stream's rows to its learner: new ones, late ones, and all its past when it must relearn."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import isfinite, nan

import numpy as np
from streamforecast_connectors.payloads.plans import Plan
from streamforecast_connectors.reading import Reading

from streamforecast.core.error_codes import ERROR_CODES
from streamforecast.core.limits import MAX_HORIZON
from streamforecast.core.state import State
from streamforecast.model import Forecaster
from streamforecast.monitor import Alert, Monitor, Report
from streamforecast.streams import past, upgrades
from streamforecast.streams.eras import Eras
from streamforecast.streams.learner import LONGEST_GAP, Learner
from streamforecast.streams.past import Block
from streamforecast.streams.planning.hindsight import LookAhead
from streamforecast.streams.planning.outlook import Outlook
from streamforecast.streams.settings import StreamSettings, stored_settings
from streamforecast.streams.timing.assembler import Assembler
from streamforecast.streams.timing.clock import SHORTEST_PACE
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.lattice import Lattice
from streamforecast.streams.timing.pace import FIRST_FEW, NEW_PACE, SEVERAL
from streamforecast.streams.timing.timeline import Placed


class Trainer:
    """It relates the assembler's row numbers and channels to the model's, which a saved model or a past may lead."""

    def __init__(self, given: StreamSettings, model: Forecaster | None, recorded: bool) -> None:
        self._given, self._recorded = given, recorded
        self.learner, self.eras = Learner(given, model), Eras(given.rename)
        self.early: set[str] = set()  # Channels that join at once, as they are known to have a value soon.
        self.outlook = Outlook(given)
        self.waiting: dict[str, float] = {}  # The last row's values of the channels that have yet to join.
        self._next_number = 0
        self._last_time: float | None = None  # None before the first row; 0 for one with no time.
        self._joined = 0  # Of the assembler's channels, from the first on.
        self._lattice: Lattice | None = None  # That of the last row.
        self._fits: tuple[object, ...] = ()  # The kind of row that the model is ready for.
        self._channels: tuple[str, ...] = ()
        self._dated = False
        self._build()

    def _build(self) -> None:
        """Where no period is set, a stream keeps that of its saved model or its past, if the horizon allows."""
        given, inherited = self._given, self.learner.base.get("period")
        fits = (given.horizon_steps(inherited) or 0) <= MAX_HORIZON
        self.inherits = bool(inherited and fits and not given.period)
        self.settings = replace(given, period=inherited) if self.inherits else given
        self.assembler, self._fits = self._new_assembler(), ()

    def _inherit(self, period: float | None) -> None:
        self.learner.base["period"], state = period, self.assembler.state()
        self._build()
        self.assembler.restore(state)

    def follow_slower_device(self) -> None:
        """Give up an inherited period once the device shows that it would leave most steps empty."""
        pace = self.assembler.pace
        if pace.known and pace.steady and (pace.found or 0) > NEW_PACE * self.settings.period:
            self._inherit(None)
            self.assembler.lay_anew()
            self._lattice = self.assembler.grid.lattice
            self.eras.begin()

    def _new_assembler(self) -> Assembler:
        assembler = Assembler(self.settings, self._recorded)
        assembler.use_kinds(self.learner.base["kinds"])
        assembler.pace.phase = self.model.time.timestamp() if self.model and self.model.time else None
        return assembler

    def look_ahead(self, readings: Iterable[Reading]) -> None:
        """Take each row's plan from these, which are all the readings to come."""
        self.outlook.look_ahead = LookAhead(readings, self._new_assembler(), self.learner.inputs)

    def revise(self, name: str, plan: Plan) -> None:
        if name not in self.learner.inputs:
            raise ValueError(f"{name!r} is not among its inputs")
        is_state = self.assembler.methods.get(name) == "state"
        if not self.outlook.schedules.revise(name, plan, self._last_time, is_state):
            raise ValueError(f"the plan of {name!r} is stale: it ends before the stream's newest row")

    @property
    def unplanned(self) -> list[str]:
        """Says of each input that should have a plan for the next step why it has none."""
        if not (self.learner.inputs and self._last_time):
            return []
        time, heard = self._last_time + (self.assembler.period or 0), self.assembler.channels
        notes = (
            self.outlook.lack(name, time, name not in heard and self._next_number > 1) for name in self.learner.inputs
        )
        return list(filter(None, notes))

    @property
    def model(self) -> Forecaster | None:
        return self.learner.monitor.model if self.learner.monitor else None

    @property
    def on_grid(self) -> bool:
        """Whether rows are known by their times. Those of a stream that has only an imported past are."""
        return self.assembler.clock == "grid" or self._last_time is None

    @property
    def error_values(self) -> dict[str, tuple[float, ...]]:
        return self.assembler.grid.screen.error_values | (self.model.error_values if self.model else {})

    def learn(self, row: Row) -> Report | None:
        """None while only inputs have been heard."""
        learner, assembler, missed = self.learner, self.assembler, row.number - self._next_number
        choice, known = assembler.choice, assembler.pace.count >= FIRST_FEW
        kind = (len(row.values), row.period, assembler.grid.lattice, known, choice.called_for, choice.timestamped)
        if kind != self._fits:
            if (prepared := self._prepare(row)) is None:
                return None
            missed, settled = prepared, not self._has_other_steps(row.period, settled=True)
            self._fits = kind if settled and self._joined >= len(row.values) else ()
        self._next_number, self._last_time = row.number + 1, row.time or 0.0
        if not learner.inputs:
            return learner.update(row, missed, self._channels, self._dated)
        assert self.model
        plan = self.outlook.advance(row, learner.inputs, self.model.horizon, assembler)
        return learner.update(row, missed, self._channels, self._dated, plan, self._planned(row))

    def _prepare(self, row: Row) -> int | None:
        """Have a model for this row, if one can be had, and give the steps that it has missed."""
        learner, lattice, first = self.learner, self.assembler.grid.lattice, self._last_time is None
        if self._has_other_steps(row.period, settled=first) or (first and self._has_other_inputs):
            deque(self.relearn(), 0)
        missed = learner.steps_since_saved(row.time) if first else row.number - self._next_number
        if not (self._join(row.values) or self._joined):
            return None
        self._fit(row.period)
        if lattice is not self._lattice and not first:
            learner.align(row.time, missed)
        self._lattice, self._dated = lattice, self.assembler.choice.on_grid
        channels, joined = self.assembler.channels, self._joined
        others = zip(channels[joined:], row.values[joined:], strict=False)
        self._channels, self.waiting = channels[:joined], {name: value for name, value in others if isfinite(value)}
        if self.waiting and self.model:
            learner.newcomers.keep(self.model.steps + min(missed, LONGEST_GAP), self.waiting)
        return missed

    def admit_waiting(self) -> None:
        """Have the channels that wait for their batch join now."""
        if self.learner.newcomers.rows and not self.eras.outdated:
            self._join([nan] * len(self.assembler.channels), at_once=True)
            self._fit(self.assembler.period, keep_period=True)

    def _planned(self, row: Row) -> dict[str, float]:
        return self.outlook.planned(row, self.learner.inputs, self.assembler)

    def amend(self, rows: Sequence[Row], loose: Sequence[float]) -> list[Block]:
        """Take rows for steps that have passed, and give them as they are to be stored."""
        if len(loose) > 1 and self.model:
            self._gather(loose[-self.model.steps :])
        steps = self.model.steps if self.model else 0
        if not (rows := [row for row in rows if 0 < self._next_number - row.number <= steps]):
            return []
        self.admit_waiting()
        block = self.learner.amend(
            rows, steps - self._next_number, self.assembler.channels, list(map(self._planned, rows))
        )
        return [block._replace(era=self.eras.current)]

    def judge(self, reading: Placed) -> tuple[Alert, ...]:
        """Judge by the rules. A known error value counts for nothing, and an old reading can close no alert."""
        values = reading.values
        if reading.late:
            values = {name: value for name, value in values.items() if self.settings.rules.is_breach(name, value)}
        if not ERROR_CODES.isdisjoint(values.values()):
            errors = self.error_values
            values = {name: value for name, value in values.items() if value not in errors.get(name, ())}
        if self._joined < len(channels := self.assembler.grid.holds.habits):
            ruled = not (self._joined and self._named.isdisjoint(values))  # Others can wait for their row.
            if ruled and self._join([values.get(name, nan) for name in channels]):
                self._fit(self.assembler.period, keep_period=True)
            if not self._joined:
                return ()
        return self.learner.monitor.judge(values, reading.time) if self.learner.monitor else ()

    def past(self, stored: Iterable[Block]) -> Block:
        """Stored and imported rows as one table, with the present names, on the present steps."""
        blocks, assembler = list(stored), self.assembler
        lattice, period = assembler.grid.lattice, assembler.period
        dated = (block.table for block in blocks if len(block.table) and isfinite(block.table[-1, 1]))
        newest = max(dated, key=lambda table: table[-1, 1], default=None)
        if period and self._last_time is None and newest is not None and not lattice:
            last, several = float(newest[-1, 1]), period > SEVERAL * (past.period_of(*newest[:, :2].T) or period)
            lattice = Lattice.round(period, last, self.settings.timezone) if several else Lattice(period, last)
        elif period and self._last_time is not None and self.on_grid and not lattice:
            lattice = Lattice(period, self._last_time, self._next_number - 1)
        summarises = assembler.grid.summarises or not assembler.grid.lattice
        return past.combine(blocks, self.eras.name_now, lattice, summarises, assembler.methods)

    def relearn(self, stored: Iterable[Block] | None = None) -> Iterator[float]:
        """Learn anew from stored and imported rows, or else from the model's own. Yields the share that is done."""
        blocks, learner, eras = self._own_rows() if stored is None else list(stored), self.learner, self.eras
        if (imported := [block for block in blocks if block.imported]) and not self.assembler.period:
            self._inherit(past.period_of(*imported[-1].table[:, :2].T))
        rows = self.past(blocks)
        known = [eras.name_now(name, eras.learned) for name in self.model.channels] if self.model else []
        wanted = dict.fromkeys(
            [*known, *(self.assembler.channels if self.assembler.rows else rows.channels), *learner.inputs]
        )
        rows = rows.select([name for name in wanted if name in rows.channels and self.settings.chooses(name)])
        if stored is None and self._last_time is not None and self.on_grid:
            rows = rows._replace(table=rows.table[rows.table[:, 0] < self._next_number])
        for key in ("kinds", "bounds"):
            learner.base[key] = {eras.name_now(name, eras.learned): value for name, value in learner.base[key].items()}
        self.assembler.use_kinds(learner.base["kinds"])
        if set(rows.channels).difference(learner.inputs) and len(rows.table):
            number, time = rows.table[-1, :2].tolist()
            dated, name_now = self.on_grid and isfinite(time), partial(eras.name_now, era=eras.learned)
            yield from learner.relearn(rows, *self._periods(self.assembler.period), dated, name_now)
            if dated:
                self._go_on_after(int(number), time)
        else:
            learner.forget()
        if not eras.outdated:
            eras.begin()
        eras.learned, self._joined, self._fits = eras.current, 0, ()

    def state(self) -> State:
        return {
            "settings": self._given.stored(),
            "base": self.learner.state(),
            "assembler": self.assembler.state(),
            "eras": self.eras.state(),
            "newcomers": self.learner.newcomers.state(),
            "schedules": self.outlook.schedules.state(),
            "next_number": self._next_number,
            "last_time": self._last_time,
            "monitor": self.learner.monitor.state() if self.learner.monitor else None,
        }

    def restore(self, state: State, model: Forecaster | None) -> None:
        """A new era begins if the present settings make the model's rows mean something else."""
        self.learner.restore(state["base"])
        self.learner.monitor = Monitor.from_state(state["monitor"], model=model) if state["monitor"] else None
        self._build()
        self.eras.restore(state["eras"])
        self.learner.newcomers.restore(state.get("newcomers", {}))
        self._next_number, self._last_time = state["next_number"], state["last_time"]
        before, now, eras, grid = stored_settings(state["settings"]), self._given, self.eras, state["assembler"]["grid"]

        def name_now(name: str) -> str | None:
            return renamed if now.chooses(renamed := eras.name_now(name, eras.current)) else None

        self.assembler.restore(upgrades.rename_channels(state["assembler"], name_now))
        if (before.period, before.horizon) != (now.period, now.horizon) or "lattice" not in grid:
            self.assembler.lay_anew()
        self._lattice = self.assembler.grid.lattice
        names = {*grid["holds"]["habits"], *(self.model.channels if self.model and not eras.outdated else ())}
        changed = any(name_now(name) != name or now.kinds.get(name) != before.kinds.get(name) for name in names)
        self.outlook.schedules.restore(state.get("schedules", {}), partial(eras.name_now, era=eras.current))
        changed |= self._has_other_inputs and not eras.outdated
        if self.model and (changed or self._has_other_steps(self.assembler.period, before.period != now.period)):
            eras.begin()
        eras.renames[-1] = dict(now.rename)

    def _own_rows(self) -> list[Block]:
        if not (model := self.model):
            return []
        steps, last = model.row_steps(), model.time.timestamp() if model.time else self._last_time
        last = self.assembler.timeline.last - (model.period or 0) if last is None else last
        times = last - (model.steps - 1 - steps) * model.period if model.period and isfinite(last) else nan * steps
        own, newcomers = np.column_stack([steps, times, model.rows()]), self.learner.newcomers
        blocks = Block(model.settings.columns, own), newcomers.block(list(newcomers.first_steps))
        return [block._replace(era=self.eras.learned) for block in blocks]

    def _gather(self, times: Sequence[float]) -> None:
        """The model's last rows were readings at these times, which steps are to sum up."""
        own, waiting = self._own_rows()
        earlier, loose = np.split(own.table, [-len(times)])
        loose[:, 1] = times
        deque(self.relearn([own._replace(table=earlier, imported=1), own._replace(table=loose), waiting]), 0)

    def _go_on_after(self, number: int, time: float) -> None:
        """The past may end before the last step that was taken, or after it."""
        if self._last_time is None:
            self.assembler.pace.phase = time
            return
        if number >= self._next_number:
            self.assembler.pass_until(number, time)
        self._next_number, self._last_time = number + 1, time

    @property
    def _named(self) -> set[str]:
        """The channels that the settings speak of."""
        return {*self.learner.inputs, *(name for _, name in self.settings.named), *self.settings.rename.values()}

    @property
    def _has_other_inputs(self) -> bool:
        return self.model is not None and self.model.inputs != self.learner.inputs

    def _has_other_steps(self, period: float | None, settled: bool) -> bool:
        """A young model's period is a guess, unless it is known to be `settled`."""
        model = self.model
        if not (period and model and model.period and model.period != period and model.steps):
            return False
        return self.on_grid and (settled or not self.learner.young)

    def _join(self, values: Sequence[float], at_once: bool = False) -> bool:
        """A channel joins once it or a later one has a value, so that a file's late column joins as it did live.

        If many come, they wait for their batch, except those that the settings speak of.
        """
        if (before := self._joined) >= len(values):
            return False
        channels, model, learner = self.assembler.channels[: len(values)], self.model, self.learner
        if not (known := model.channels if model else [name for name in channels if name not in learner.inputs][:1]):
            return False
        valued = {*compress(channels, map(isfinite, values)), *learner.newcomers.first_steps}
        if model and not (at_once or learner.newcomers.may_join(model.steps)):
            valued &= self._named
        due = valued.union(known, self.early)
        self._joined = max(before, 1, *(count for count, name in enumerate(channels, 1) if name in due))
        return self._joined > before

    def _periods(self, period: float | None) -> tuple[float | None, float | None]:
        """What the model is told of the period, and what sizes a horizon that is a span."""
        assembler, settings, model = self.assembler, self.settings, self.model
        believed = settings.period or assembler.choice.timestamped or (period or 0) >= SHORTEST_PACE
        # A sequence's forecasts must not depend on when its readings happened to arrive.
        told = period if believed and assembler.clock == "grid" else settings.period
        if model and model.period and not (assembler.pace.known or settings.period):
            told = model.period  # The first guess will do until the period is sure.
        return told, period if believed and isinstance(settings.horizon, str) else None

    def _fit(self, period: float | None, keep_period: bool = False) -> None:
        if self._recorded and not self._next_number:
            self.settings.check_horizon(period)
        (told, pace), self._fits = self._periods(period), ()
        if keep_period and self.model and self.model.steps:
            told = self.model.period
        self.learner.fit(self.assembler.channels[: self._joined], told, pace)
