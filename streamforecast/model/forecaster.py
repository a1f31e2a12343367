"""The model as users meet it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np

from streamforecast.core import archive
from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model.engine import Engine
from streamforecast.model.experts import DEFAULTS, EXPERTS, Factory, resolve
from streamforecast.model.forecast import Forecast
from streamforecast.model.plans import Plan, PlanLog, parse_plan, single_precision
from streamforecast.model.prepare.history import CAPACITY, LONGEST_SEASON
from streamforecast.model.prepare.signals import Signals
from streamforecast.model.rows import STORED_ROWS, Row, RowBuffer, parse, parse_many
from streamforecast.model.settings import Bounds, Settings, check_count
from streamforecast.model.times import StepTimes

Period = float | str | timedelta | None

MAX_SKIP = 10**15
FEW_ROWS = 3  # A model with no more keeps only these, so that streams that never come back take no room.
CAUGHT_UP_ROWS = LONGEST_SEASON
LEARNED_VERSION = 9  # Raise this when learned arrays change their layout or meaning. Stored models then relearn.


class Forecaster:
    """Forecasts `horizon` steps of each channel after every row, learning as it goes.

    Parameters
    ----------
    channels  The names of a row's values.
    horizon   How many steps to forecast.
    inputs    The names of values that explain the channels, such as the weather. They follow the channels in a row.
    level     The share of readings that the intervals should hold.
    period    The length of a step: seconds, a timedelta, or a span such as "10m".
    start     The time of the first row, with its zone, which sets the calendar.
    holidays  Whose public holidays count as days off: a country such as "DE", or a part of one such as "DE-BY".
    kinds     By channel: "gauge" (the default), "counter", "rate", "angle" or "state".
    bounds    By channel: (low, high), with None for an open end. Forecasts stay inside.
    window    How many samples an SVR holds.
    experts   What to blend in place of the defaults: names, `Expert` subclasses, or other libraries' regressors.
    fill      What stands in for a missing value: "forecast", "previous", "next", "mean" or "zero".
    season    Rows in the main season, for a series too short to show it.

    Examples
    --------
    >>> model = Forecaster(["flow", "pressure"], horizon=3)
    >>> model.update([20.0, 1.5]).point.shape
    (3, 2)
    """

    def __init__(
        self,
        channels: Iterable[str],
        horizon: int = 12,
        *,
        inputs: Iterable[str] = (),
        level: float = 0.9,
        period: Period = None,
        start: datetime | None = None,
        holidays: str | None = None,
        kinds: Mapping[str, str] | None = None,
        bounds: Mapping[str, Bounds] | None = None,
        window: int | None = None,
        experts: Sequence[Any] | None = None,
        fill: str = "forecast",
        season: int | None = None,
    ) -> None:
        _check_shapes(channels, experts, kinds, bounds)
        _check_shapes(inputs, None, None, None)
        self.settings = Settings(
            tuple(channels), horizon, level, period, dict(kinds or {}), dict(bounds or {}), window, fill, season,
            tuple(inputs), holidays,
        )  # fmt: skip
        self.experts = None if experts is None else list(experts)
        self._factories: dict[str, Factory] = {}
        for name, factory in map(resolve, DEFAULTS if self.experts is None else self.experts):
            if name in EXPERTS and name in self._factories:
                raise ValueError(f"expert {name!r} is named twice")
            self._factories[f"{name} {len(self._factories) + 1}" if name in self._factories else name] = factory
        if not self._factories:
            raise ValueError("experts is empty: name at least one, or leave it out for the defaults")
        self._times = StepTimes()
        self._rows = RowBuffer(len(self.settings.columns))
        self._plans = PlanLog(self.horizon, len(self.inputs))
        self.steps_seen = self._steps = 0
        self._engine: Engine | None = None
        # What outlasts the engine of a model with few rows.
        self._signals = Signals(self.channels, self.kinds, self.bounds)
        self._seasons = np.tile([self.settings.season or 0, 0], (len(self.channels), 1))
        if not all(
            isinstance(expert, str) for expert in self.experts or ()
        ):  # An expert of the user's own is made once.
            self._keep(self._new_engine(0))
        if start is not None:
            self.set_time(start)

    def __repr__(self) -> str:
        return f"<Forecaster channels={list(self.channels)} horizon={self.horizon} steps_seen={self.steps_seen}>"

    @property
    def channels(self) -> tuple[str, ...]:
        return self.settings.channels

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def horizon(self) -> int:
        return self.settings.horizon

    @property
    def level(self) -> float:
        return self.settings.level

    @property
    def period(self) -> float | None:
        return self.settings.period

    @property
    def kinds(self) -> dict[str, str]:
        return self.settings.kinds

    @property
    def bounds(self) -> dict[str, Bounds]:
        return self.settings.bounds

    @property
    def steps(self) -> int:
        """Steps so far, with the empty and the skipped ones; `steps_seen` counts those that held a reading."""
        return self._steps

    @property
    def room(self) -> int:
        """Its memory takes a step up when it passes so many steps."""
        return self._engine.room if self._engine else 0

    @property
    def time(self) -> datetime | None:
        """The time of the last step. None before the first, and while the start or the period is unknown."""
        return self._times.at(self.steps - 1, self.period) if self.steps else None

    def time_of(self, step: int) -> datetime | None:
        """The time of any step, past or to come."""
        return self._times.at(step, self.period)

    @property
    def seasons(self) -> Array:
        """The lengths in steps of each channel's two seasons, the stronger first; 0 for none."""
        return self._seasons.copy()

    @property
    def expert_names(self) -> tuple[str, ...]:
        """As in `Forecast.experts`. `experts` is what was asked for, and None for the defaults."""
        return tuple(self._factories)

    @property
    def error_values(self) -> dict[str, tuple[float, ...]]:
        """By channel, the values that keep coming in place of a reading. They are taken as missing."""
        return {self.channels[c]: values for c, values in self._signals.error_values().items()}

    @property
    def kind_codes(self) -> bytes:
        """Each channel's place in KINDS, as int64. A gauge that behaves as a counter is one here."""
        return self._signals.channels.kinds.tobytes()

    @property
    def glitch_counts(self) -> dict[str, int]:
        """How many readings were glitches, for each channel that has had any."""
        counts = self._signals.screen.channels["glitches"].tolist()
        return {name: count for name, count in zip(self.channels, counts, strict=True) if count}

    def signals(self, steps: int) -> Array:
        """The last steps as the experts see them, (steps, channels): no gap, no glitch, and no counter's reset."""
        check_count("steps", steps, 0, CAPACITY)
        signals = self._running().history.recent(steps).T.copy()
        for c in np.flatnonzero(self._signals.channels.offset):
            if self.kinds.get(self.channels[c], "gauge") == "gauge":  # It was taken for a counter, and carried on.
                stored, readings = self.row_steps(), self.rows()[:, c]
                good = np.isfinite(readings) & ~np.isin(readings, self.error_values.get(self.channels[c], ()))
                if good.any():
                    signals[:, c] = np.interp(np.arange(self.steps - steps, self.steps), stored[good], readings[good])
        return signals

    def plans(self) -> Iterator[tuple[int, Array]]:
        """The steps of the stored rows that came with a plan, each with that plan as it was then."""
        return iter(self._plans)

    def asleep(self, ahead: int = 1) -> Array:
        """For each channel, whether it is its nightly habit to have no reading so many steps on."""
        check_count("ahead", ahead, 0, MAX_SKIP)
        return self._signals.asleep(self.steps - 1 + ahead)

    def update(self, row: Row, ahead: Plan = None) -> Forecast:
        """Take the next row, and forecast those after it. None, NaN and infinities are missing.

        `ahead` is the plan: the inputs' next values, as (steps, inputs) or by name. What it leaves out is unknown.
        """
        values = parse(row, self.settings.columns)
        plan = None if ahead is None else self._plan_after(self._steps, ahead)
        engine = self._running(self._steps + 1)
        engine.row[:] = values
        forecast = engine.step(plan)
        self._store(engine, plan)
        return forecast

    def _store(self, engine: Engine, plan: Array | None) -> None:
        """Note the row that the engine has just taken."""
        self._steps = engine.history.steps  # It may be further on, if an expert has raised an error.
        self._rows.append(self._steps - 1, engine.row)
        if plan is not None and plan.size:
            self._plans.append(self._steps - 1, plan, self._rows.first_step())
        self.steps_seen += engine.signals.any_reading.item()
        if engine is not self._engine:
            self._keep(engine, self._rows.count > FEW_ROWS)

    def _new_engine(self, steps: int) -> Engine:
        return Engine(self.settings, self._factories, self._times, self.experts is not None, steps)

    def _keep(self, engine: Engine, whole: bool = True) -> None:
        self._engine, self._signals, self._seasons = engine if whole else None, engine.signals, engine.history.seasons

    def _running(self, steps: int = 0) -> Engine:
        """The engine, with room for so many steps in all. A model that keeps none yet gets one that has its rows."""
        if not (engine := self._engine):
            for _ in self._replay(engine := self._new_engine(max(steps, self._steps)), self._steps):
                pass
        elif steps > engine.room:
            learned, engine = engine.state(), self._new_engine(steps)
            engine.restore(learned)
            self._keep(engine)
        return engine

    def _replay(self, engine: Engine, end: int) -> Iterator[int]:
        """Take a new engine through the stored rows and on to step `end`. Yields its steps after each row."""
        steps, rows = self._rows.latest()
        for step, row, plan in zip(steps.tolist(), rows, self._plans.at(steps.tolist()), strict=True):
            engine.skip(step - engine.history.steps)
            engine.row[:] = row
            engine.learn(plan)
            yield step + 1
        engine.skip(end - engine.history.steps)

    def learn(self, data: Any, ahead: Plan = None, *, planned: bool = True) -> Forecast:
        """Take the rows of a DataFrame or an array, and return the last one's forecast, whose plan is `ahead`.

        A DatetimeIndex gives the times, the gaps and, if it is not known, the period. With `planned`, each row's plan
        is the inputs of the rows after it, as if they had been known in advance. Rows before the last 8,192 only go
        to the seasons, and to what is known of glitches and counters.
        """
        from streamforecast.model import tables  # It brings in pandas.

        first, anchor = self.steps, self._times.anchor(self.steps)
        table = tables.read_rows(
            data, self.settings.columns, self.period, self.time, anchor[1].tzinfo if anchor else None
        )
        steps, last = (first + table.steps).tolist(), len(table.rows) - 1
        last_time = table.times.get(table.steps[last]) or self.time_of(first + last)
        last_plan = parse_plan(tables.by_step(ahead, last_time, table.period, self.horizon), self.inputs, self.horizon)
        if table.times and last_time:
            StepTimes().set(0, last_time, None)  # A zone that cannot be saved is refused before any change.
            if table.period != self.period:
                self.set_period(table.period)
        for step, time in table.times.items():
            self._times.set(first + step, time, self.period)
        skimmed = max(len(steps) - STORED_ROWS, 0)
        self.skim(steps[:skimmed], table.rows[:skimmed])

        def plan_of(index: int) -> Array | None:
            if planned and self.inputs:
                return single_precision(tables.later_inputs(table, index, len(self.inputs), self.horizon, last_plan))
            return last_plan if ahead is not None and index == last else None

        for index in range(skimmed, last):
            if steps[index] > self._steps:
                self.skip(steps[index] - self._steps)
            engine = self._running(self._steps + 1)
            engine.row[:] = table.rows[index]
            engine.learn(plan := plan_of(index))
            self._store(engine, plan)
        self.skip(steps[last] - self._steps)
        return self.update(table.rows[last], plan_of(last))

    def skim(self, steps: Sequence[int], rows: Array) -> None:
        """Take rows, at their rising steps, as `learn` takes those before the last 8,192."""
        if len(steps):
            if steps[0] < self._steps:
                raise ValueError(f"step {steps[0]} has passed: give late rows to amend")
            self._keep(engine := self._running(steps[-1] + 1))
            self.steps_seen += engine.skim(steps, rows)
            self._steps = engine.history.steps

    def catch_up(self, steps: Array, rows: Array) -> None:
        """Store the rows since the last step, and skim the last of them. To the experts the others are an outage."""
        self.skim(steps[-CAUGHT_UP_ROWS:].tolist(), rows[-CAUGHT_UP_ROWS:])
        self._rows.merge(steps, rows)

    def predict(self, ahead: Plan = None) -> Forecast:
        """The newest forecast again, or a what-if for another plan. It learns nothing and takes no step."""
        return self._running().predict(None if ahead is None else self._plan_after(self.steps - 1, ahead))

    def _plan_after(self, step: int, ahead: Plan) -> Array:
        if hasattr(ahead, "iloc"):
            from streamforecast.model import tables

            ahead = tables.by_step(ahead, self.time_of(step), self.period, self.horizon)
        return parse_plan(ahead, self.inputs, self.horizon)

    def skip(self, steps: int) -> None:
        """Cross an outage at once, keeping the phase of the seasons."""
        check_count("steps", steps, 0, MAX_SKIP)
        if self._engine:
            self._running(self._steps + steps).skip(int(steps))
        self._steps += int(steps)

    def amend(self, steps: Iterable[int], rows: Iterable[Row]) -> None:
        """Take rows that came late, for steps that have passed. A missing value leaves a stored one alone.

        They are stored, and the experts see them in their past. Nothing is retrained, and no step is taken.
        """
        late = RowBuffer(len(self.settings.columns))
        steps = steps.tolist() if isinstance(steps, np.ndarray) else list(steps)
        values = parse_many(rows, self.settings.columns)
        if len(steps) != len(values):
            raise ValueError(f"amend needs a step for each row: it got {len(steps)} for {len(values)}")
        for step in steps:
            if type(step) is not int or not 0 <= step < self._steps:
                check_count("the step of a late row", step, 0, self.steps - 1)
        late.merge(steps, values)
        self._keep(engine := self._running())
        self.steps_seen += self._rows.merge(*late.latest())
        engine.amend(*late.latest())

    def add_channel(self, name: str, kind: str | None = None, bounds: Bounds | None = None) -> None:
        """Append a channel. The others forget nothing."""
        self.add_channels([name], {name: kind} if kind else None, None if bounds is None else {name: bounds})

    def add_channels(
        self, names: Iterable[str], kinds: Mapping[str, str] | None = None, bounds: Mapping[str, Bounds] | None = None
    ) -> None:
        """Append several channels, for the cost of one."""
        _check_shapes(names, None, kinds, bounds)
        state = self.state()
        names = tuple(names)
        state["settings"]["channels"] += names
        state["rows"] = np.insert(state["rows"], [len(self.channels)] * len(names), np.nan, axis=1)
        state["settings"]["kinds"].update(kinds or {})
        state["settings"]["bounds"].update(bounds or {})
        vars(self).update(vars(self.from_state(state, self.experts)))

    def add_inputs(self, names: Iterable[str]) -> None:
        """Append inputs. Their past is unknown, and nothing is forgotten."""
        _check_shapes(names, None, None, None)
        state = self.state()
        state["settings"]["inputs"] += tuple(names)
        vars(self).update(vars(self.from_state(state, self.experts)))

    def set_period(self, period: Period) -> None:
        """Say how long a step is, once that is known."""
        time, self.settings = self.time, replace(self.settings, period=period)
        if self._engine:
            self._engine.set_period(self.settings)
        if time:
            self._times.set(self.steps - 1, time, self.period)

    def set_time(self, when: datetime) -> None:
        """Say that the next row has this time and zone. Nothing is forgotten."""
        self._times.set(self.steps, when, self.period)

    def relearn(self, **changes: Any) -> Self:
        """A model with other settings, such as `horizon=24`, that has learned from this one's stored rows."""
        if "channels" in changes or "inputs" in changes:
            raise ValueError("relearn cannot change the channels or inputs: add them, or feed rows() to a new model")
        experts, start = changes.pop("experts", self.experts), changes.pop("start", None)
        state = self.state() | {"experts": None, "settings": asdict(self.settings) | changes, archive.LEARNED: {}}
        if start is not None:
            (times := StepTimes()).set(0, start, None)
            state["times"] = times.state()
        return self.from_state(state, experts)

    def rows(self) -> Array:
        """The stored rows, (n, channels + inputs), oldest first. Skipped steps have none: see `row_steps`."""
        return self._rows.latest()[1]

    def row_steps(self) -> Array:
        """The step of each stored row, counted from 0."""
        return self._rows.latest()[0]

    def scenarios(self, count: int, seed: int = 0) -> Array:
        """Possible courses of the newest forecast, (count, horizon, channels), which agree with its intervals."""
        check_count("count", count, 1, 100_000)
        engine = self._running()
        network: Any = engine.experts.get("neural")
        return engine.predict(None).scenarios(count, seed, network and network.scenarios(engine.history, count, seed))

    def state(self) -> State:
        """Settings, counts and rows, which every later release reads, and what this release has learned from them."""
        row_steps, rows = self._rows.latest()
        return {
            "settings": asdict(self.settings),
            "experts": None if self.experts is None else list(self._factories),
            "steps": self.steps,
            "steps_seen": self.steps_seen,
            "row_steps": row_steps.astype(np.int32) if self.steps < 2**31 else row_steps,
            "rows": rows,
            "plans": self._plans.state() if self.inputs else None,
            "times": self._times.state(),
            archive.LEARNED: {"internals": LEARNED_VERSION, "engine": self._engine and self._engine.state()},
        }

    @classmethod
    def from_state(cls, state: State, experts: Sequence[Any] | None = None) -> Self:
        """Resume exactly, or else relearn from the stored rows. Experts of your own must be given again."""
        *_, model = cls.relearning(state, experts)
        return model

    @staticmethod
    def needs_relearning(state: State) -> bool:
        """Whether resuming, with the experts that it was saved with, means going through the stored rows again."""
        learned = _learned(state)
        return not _is_lean(state) if learned is None else None in learned["experts"].values()

    @classmethod
    def relearning(cls, state: State, experts: Sequence[Any] | None = None) -> Iterator[Self]:
        """`from_state` in turns: yields the model after each row that it relearns, and once more when ready."""
        if "row_steps" not in state:
            raise ValueError("this is not a saved Forecaster")
        if experts is None and (foreign := set(state["experts"] or ()) - set(EXPERTS)):
            raise ValueError(f"the model was saved with the expert {min(foreign)!r}: pass the same experts= again")
        model = cls(**state["settings"], experts=experts or state["experts"])
        model._times.restore(state.get("times", []))
        model._rows.restore(state["row_steps"], state["rows"])
        if state.get("plans"):
            model._plans = PlanLog.from_state(state["plans"], model.horizon, len(model.inputs))
        learned = _learned(state)
        if learned and tuple(learned["experts"]) != model.expert_names:
            learned = None
        room = max(state["steps"], learned["room"] if learned else 0)
        engine, lean = model._engine or model._new_engine(room), model._rows.count <= FEW_ROWS and not model._engine
        if learned is None or None in learned["experts"].values():
            for taken in model._replay(engine, state["steps"]):
                model._steps = taken
                yield from () if _is_lean(state) else [model]
        if learned:  # The parts that can resume remember more than the stored rows.
            engine.restore(learned)
        model._steps, model.steps_seen = state["steps"], state["steps_seen"]
        model._keep(engine, whole=bool(learned) or not lean)
        yield model

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go by way of the state, since a plain copy would part the arrays from their views."""
        return self.from_state, (self.state(), self.experts)

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], experts: Sequence[Any] | None = None) -> Self:
        return cls.from_state(archive.load(path), experts)


def _learned(state: State) -> State | None:
    """The engine's state, unless another version learned it, to which alone it means something."""
    learned = state.get(archive.LEARNED, {})
    return learned["engine"] if learned.get("internals") == LEARNED_VERSION else None


def _is_lean(state: State) -> bool:
    """Whether the model had so few rows that it kept nothing else."""
    return _learned(state) is None and state.get(archive.LEARNED, {}).get("internals") == LEARNED_VERSION


def _check_shapes(channels: Any, experts: Any, kinds: Any, bounds: Any) -> None:
    if isinstance(channels, str | set) or not isinstance(channels, Iterable) or isinstance(experts, str):
        raise TypeError("channels, inputs and experts are lists of names, even of one: write ['name']")
    if not all(option is None or isinstance(option, Mapping) for option in (kinds, bounds)):
        raise TypeError("kinds and bounds are given by channel, such as bounds={'level': (0, 100)}")
