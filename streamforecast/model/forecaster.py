"""The model as users meet it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np

from streamforecast.core import archive
from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model.engine import Engine
from streamforecast.model.experts import DEFAULTS, EXPERTS, Factory, resolve
from streamforecast.model.forecast import Forecast
from streamforecast.model.rows import Record, Row, parse
from streamforecast.model.settings import Bounds, Settings, check_count

MAX_SKIP = 10**15
LEARNED_VERSION = 1  # Raise this when learned arrays change their layout or meaning. Stored models then relearn.


class Forecaster:
    """Forecasts `horizon` steps of each channel after every row, learning as it goes."""

    def __init__(
        self,
        channels: Iterable[str],
        horizon: int = 12,
        *,
        level: float = 0.9,
        period: float | timedelta | None = None,
        kinds: Mapping[str, str] | None = None,
        bounds: Mapping[str, Bounds] | None = None,
        window: int | None = None,
        experts: Sequence[Any] | None = None,
        fill: str = "forecast",
        season: int | None = None,
    ) -> None:
        if isinstance(channels, str | set) or not isinstance(channels, Iterable) or isinstance(experts, str):
            raise TypeError("channels and experts are lists of names, even of one: write ['name']")
        if not all(option is None or isinstance(option, Mapping) for option in (kinds, bounds)):
            raise TypeError("kinds and bounds are given by channel, such as bounds={'level': (0, 100)}")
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
        self._record = Record(len(self.channels))
        self.steps_seen = 0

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

    def update(self, row: Row) -> Forecast:
        """Take the next row, and forecast those after it. None, NaN and infinities are missing."""
        values, step = parse(row, self.channels), self.steps
        forecast, any_reading = self._engine.step(values)
        self._record.append(step, values)
        self.steps_seen += any_reading
        return forecast

    def skip(self, steps: int) -> None:
        """Cross an outage at once, keeping the phase of the seasons."""
        check_count("steps", steps, 0, MAX_SKIP)
        if steps:
            self._engine.skip(int(steps))

    def add_channel(self, name: str, kind: str | None = None, bounds: Bounds | None = None) -> None:
        """Append a channel. The others forget nothing."""
        settings = replace(
            self.settings,
            channels=(*self.channels, name),
            kinds=self.kinds | ({name: kind} if kind else {}),
            bounds=self.bounds | ({} if bounds is None else {name: bounds}),
        )
        engine, record = Engine(settings, self._factories), Record(len(settings.channels))
        engine.restore(self._engine.state())
        record.restore(*self._record.latest())
        self.settings, self._engine, self._record = settings, engine, record

    def set_period(self, period: float | timedelta | None) -> None:
        """Say how long a step is, once that is known."""
        self.settings = replace(self.settings, period=period)
        self._engine.history.day = self.settings.day

    def relearn(self, **changes: Any) -> Self:
        """A model with other settings, such as `horizon=24`, that has learned from this one's stored rows."""
        if "channels" in changes:
            raise ValueError("relearn cannot change the channels: use add_channel, or feed rows() to a new model")
        experts = changes.pop("experts", self.experts)
        records = {**self.state(), "experts": None, "settings": asdict(self.settings) | changes, archive.LEARNED: {}}
        return self.from_state(records, experts)

    def rows(self) -> Array:
        """The stored rows, (n, channels), oldest first. Skipped steps have none: see `row_steps`."""
        return self._record.latest()[1]

    def row_steps(self) -> Array:
        """The step of each stored row, counted from 0."""
        return self._record.latest()[0]

    def scenarios(self, count: int, seed: int = 0) -> Array:
        """Monte Carlo paths from the network, (count, horizon, channels)."""
        check_count("count", count, 1, 100_000)
        network: Any = self._engine.experts.get("neural")
        if network is None:
            raise ValueError("scenarios come from the network: add 'neural' to experts")
        paths = network.scenarios(self._engine.history, count, seed)
        return np.array([self._engine.kinds.decode(np.array([path] * 3))[0] for path in paths])

    def state(self) -> State:
        """Settings, counts and rows, which every later release reads, and what this release has learned from them."""
        row_steps, rows = self._record.latest()
        return {
            "settings": asdict(self.settings),
            "experts": None if self.experts is None else list(self._factories),
            "steps": self.steps,
            "steps_seen": self.steps_seen,
            "row_steps": row_steps,
            "rows": rows,
            archive.LEARNED: {"internals": LEARNED_VERSION, "engine": self._engine.state()},
        }

    @classmethod
    def from_state(cls, state: State, experts: Sequence[Any] | None = None) -> Self:
        """Resume exactly, or else relearn from the stored rows. Experts of your own must be given again."""
        if "row_steps" not in state:
            raise ValueError("this is not a saved Forecaster")
        if experts is None and (foreign := set(state["experts"] or ()) - set(EXPERTS)):
            raise ValueError(f"the model was saved with the expert {min(foreign)!r}: pass the same experts= again")
        model = cls(**state["settings"], experts=experts or state["experts"])
        learned = state.get(archive.LEARNED, {})
        # Learned arrays mean something only to the code that learned them.
        if learned.get("internals") == LEARNED_VERSION and list(learned["engine"]["experts"]) == list(model._factories):
            model._engine.restore(learned["engine"])
            model._record.restore(state["row_steps"], state["rows"])
        else:
            for step, row in zip(state["row_steps"].tolist(), state["rows"], strict=True):
                model.skip(step - model.steps)
                model.update(row)
            model.skip(state["steps"] - model.steps)
        model.steps_seen = state["steps_seen"]
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go by way of the state, since a plain copy would part the arrays from their views."""
        return self.from_state, (self.state(), self.experts)

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], experts: Sequence[Any] | None = None) -> Self:
        return cls.from_state(archive.load(path), experts)
