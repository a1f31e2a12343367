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
from streamforecast.model.rows import Row, RowBuffer, parse
from streamforecast.model.settings import Bounds, Settings, check_count
from streamforecast.model.times import StepTimes

Period = float | str | timedelta | None

MAX_SKIP = 10**15
LEARNED_VERSION = 3  # Raise this when learned arrays change their layout or meaning. Stored models then relearn.


class Forecaster:
    """Forecasts `horizon` steps of each channel after every row, learning as it goes.

    Parameters
    ----------
    channels  The names of a row's values.
    horizon   How many steps to forecast.
    level     The share of readings that the intervals should hold.
    period    The length of a step: seconds, a timedelta, or a span such as "10m".
    start     The time of the first row, with its zone.
    kinds     By channel: "gauge" (the default), "counter", "rate", "angle" or "state".
    bounds    By channel: (low, high), with None for an open end. Forecasts stay inside.
    window    How many samples an SVR holds.
    experts   What to blend in place of the defaults: names, `Expert` subclasses or river regressors.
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
        level: float = 0.9,
        period: Period = None,
        start: datetime | None = None,
        kinds: Mapping[str, str] | None = None,
        bounds: Mapping[str, Bounds] | None = None,
        window: int | None = None,
        experts: Sequence[Any] | None = None,
        fill: str = "forecast",
        season: int | None = None,
    ) -> None:
        _check_shapes(channels, experts, kinds, bounds)
        self.settings = Settings(
            tuple(channels), horizon, level, period, dict(kinds or {}), dict(bounds or {}), window, fill, season
        )
        self.experts = None if experts is None else list(experts)
        self._factories: dict[str, Factory] = {}
        for name, factory in map(resolve, DEFAULTS if self.experts is None else self.experts):
            if name in EXPERTS and name in self._factories:
                raise ValueError(f"expert {name!r} is named twice")
            self._factories[f"{name} {len(self._factories) + 1}" if name in self._factories else name] = factory
        if not self._factories:
            raise ValueError("experts is empty: name at least one, or leave it out for the defaults")
        self._engine = Engine(self.settings, self._factories)
        self._rows = RowBuffer(len(self.channels))
        self._times = StepTimes()
        self.steps_seen = 0
        if start is not None:
            self.set_time(start)

    def __repr__(self) -> str:
        return f"<Forecaster channels={list(self.channels)} horizon={self.horizon} steps_seen={self.steps_seen}>"

    @property
    def channels(self) -> tuple[str, ...]:
        return self.settings.channels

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
        return self._engine.history.steps

    @property
    def time(self) -> datetime | None:
        """The time of the last step. None before the first, and while the start or the period is unknown."""
        return self._times.at(self.steps - 1, self.period) if self.steps else None

    @property
    def seasons(self) -> Array:
        """The lengths in steps of each channel's two seasons, the stronger first; 0 for none."""
        return self._engine.history.seasons.copy()

    @property
    def expert_names(self) -> tuple[str, ...]:
        """As in `Forecast.experts`. `experts` is what was asked for, and None for the defaults."""
        return tuple(self._factories)

    @property
    def error_values(self) -> dict[str, tuple[float, ...]]:
        """By channel, the values that keep coming in place of a reading. They are taken as missing."""
        return {self.channels[c]: values for c, values in self._engine.signals.error_values().items()}

    @property
    def glitch_counts(self) -> dict[str, int]:
        """How many readings were glitches, for each channel that has had any."""
        counts = self._engine.signals.screen.channels["glitches"].tolist()
        return {name: count for name, count in zip(self.channels, counts, strict=True) if count}

    def asleep(self, ahead: int = 1) -> Array:
        """For each channel, whether it is its nightly habit to have no reading so many steps on."""
        check_count("ahead", ahead, 0, MAX_SKIP)
        return self._engine.signals.asleep(self.steps - 1 + ahead)

    def update(self, row: Row) -> Forecast:
        """Take the next row, and forecast those after it. None, NaN and infinities are missing."""
        values, step = parse(row, self.channels), self.steps
        forecast, any_reading = self._engine.step(values)
        self._rows.append(step, values)
        self.steps_seen += any_reading
        return forecast

    def skip(self, steps: int) -> None:
        """Cross an outage at once, keeping the phase of the seasons."""
        check_count("steps", steps, 0, MAX_SKIP)
        if steps:
            self._engine.skip(int(steps))

    def amend(self, steps: Iterable[int], rows: Iterable[Row]) -> None:
        """Take rows that came late, for steps that have passed. A missing value leaves a stored one alone.

        They are stored, and the experts see them in their past. Nothing is retrained, and no step is taken.
        """
        late = RowBuffer(len(self.channels))
        steps, values = list(steps), [parse(row, self.channels) for row in rows]
        if len(steps) != len(values):
            raise ValueError(f"amend needs a step for each row: it got {len(steps)} for {len(values)}")
        for step in steps:
            check_count("the step of a late row", step, 0, self.steps - 1)
        late.merge(steps, values)
        self.steps_seen += self._rows.merge(*late.latest())
        self._engine.amend(*late.latest())

    def add_channel(self, name: str, kind: str | None = None, bounds: Bounds | None = None) -> None:
        """Append a channel. The others forget nothing."""
        self.add_channels([name], {name: kind} if kind else None, None if bounds is None else {name: bounds})

    def add_channels(
        self, names: Iterable[str], kinds: Mapping[str, str] | None = None, bounds: Mapping[str, Bounds] | None = None
    ) -> None:
        """Append several channels, for the cost of one."""
        _check_shapes(names, None, kinds, bounds)
        state = self.state()
        state["settings"]["channels"] += tuple(names)
        state["settings"]["kinds"].update(kinds or {})
        state["settings"]["bounds"].update(bounds or {})
        vars(self).update(vars(self.from_state(state, self.experts)))

    def set_period(self, period: Period) -> None:
        """Say how long a step is, once that is known."""
        time, self.settings = self.time, replace(self.settings, period=period)
        self._engine.history.day = self.settings.day
        if time:
            self._times.set(self.steps - 1, time, self.period)

    def set_time(self, when: datetime) -> None:
        """Say that the next row has this time and zone. Nothing is forgotten."""
        self._times.set(self.steps, when, self.period)

    def relearn(self, **changes: Any) -> Self:
        """A model with other settings, such as `horizon=24`, that has learned from this one's stored rows."""
        if "channels" in changes:
            raise ValueError("relearn cannot change the channels: use add_channel, or feed rows() to a new model")
        experts, start = changes.pop("experts", self.experts), changes.pop("start", None)
        state = self.state() | {"experts": None, "settings": asdict(self.settings) | changes, archive.LEARNED: {}}
        if start is not None:
            (times := StepTimes()).set(0, start, None)
            state["times"] = times.state()
        return self.from_state(state, experts)

    def rows(self) -> Array:
        """The stored rows, (n, channels), oldest first. Skipped steps have none: see `row_steps`."""
        return self._rows.latest()[1]

    def row_steps(self) -> Array:
        """The step of each stored row, counted from 0."""
        return self._rows.latest()[0]

    def scenarios(self, count: int, seed: int = 0) -> Array:
        """Monte Carlo paths from the network, (count, horizon, channels)."""
        check_count("count", count, 1, 100_000)
        network: Any = self._engine.experts.get("neural")
        if network is None:
            raise ValueError("scenarios come from the network: add 'neural' to experts")
        paths = network.scenarios(self._engine.history, count, seed)
        return np.array([self._engine.signals.decode(np.array([path] * 3), self._engine.history)[0] for path in paths])

    def state(self) -> State:
        """Settings, counts and rows, which every later release reads, and what this release has learned from them."""
        row_steps, rows = self._rows.latest()
        return {
            "settings": asdict(self.settings),
            "experts": None if self.experts is None else list(self._factories),
            "steps": self.steps,
            "steps_seen": self.steps_seen,
            "row_steps": row_steps,
            "rows": rows,
            "times": self._times.state(),
            archive.LEARNED: {"internals": LEARNED_VERSION, "engine": self._engine.state()},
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
        return learned is None or None in learned["experts"].values()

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
        learned = _learned(state)
        if learned and tuple(learned["experts"]) != model.expert_names:
            learned = None
        if learned is None or cls.needs_relearning(state):
            for step, row in zip(*model._rows.latest(), strict=True):
                model.skip(step - model.steps)
                model._engine.step(row)
                yield model
            model.skip(state["steps"] - model.steps)
        if learned:  # The parts that can resume remember more than the stored rows.
            model._engine.restore(learned)
        model.steps_seen = state["steps_seen"]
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


def _check_shapes(channels: Any, experts: Any, kinds: Any, bounds: Any) -> None:
    if isinstance(channels, str | set) or not isinstance(channels, Iterable) or isinstance(experts, str):
        raise TypeError("channels and experts are lists of names, even of one: write ['name']")
    if not all(option is None or isinstance(option, Mapping) for option in (kinds, bounds)):
        raise TypeError("kinds and bounds are given by channel, such as bounds={'level': (0, 100)}")
