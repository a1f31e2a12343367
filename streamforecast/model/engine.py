"""One step of the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model.combine.blend import Blend
from streamforecast.model.combine.drift import Drift
from streamforecast.model.combine.intervals import Intervals
from streamforecast.model.experts import Factory
from streamforecast.model.experts.base import Setup
from streamforecast.model.forecast import Forecast
from streamforecast.model.prepare import gaps, late
from streamforecast.model.prepare.history import History
from streamforecast.model.prepare.kinds import KINDS, Kinds
from streamforecast.model.prepare.seasons import Seasons
from streamforecast.model.settings import Settings

SHORT_OUTAGE = 4  # Crossed row by row, so that a feed that often drops a reading still has its forecasts scored.


class Engine(Stateful):
    """All that a model has learned."""

    _containers = ()  # The experts are saved apart, as some cannot resume.

    def __init__(self, settings: Settings, experts: Mapping[str, Factory]) -> None:
        channels, horizon = len(settings.channels), settings.horizon
        self.settings = settings
        self.kinds = Kinds(settings.channels, settings.kinds, settings.bounds)
        self.history = History(channels)
        self.history.seasons[:, 0], self.history.day = settings.season or 0, settings.day
        self.seasons = Seasons(channels, settings.season)
        self.experts = {name: make(Setup(channels, horizon, settings.window)) for name, make in experts.items()}
        self._forecasts = np.zeros((len(experts), channels, horizon))
        self._outputs = list(zip(self.experts.values(), self._forecasts, strict=True))
        for e, expert in enumerate(self.experts.values()):
            expert.consult(dict(zip(experts, self._forecasts[:e], strict=False)))
        deviations = {e: own for e, (expert, _) in enumerate(self._outputs) if (own := expert.deviations()) is not None}
        self.blend = Blend(len(experts), channels, horizon)
        self.drift = Drift(channels)
        self.intervals = Intervals(channels, horizon, settings.level, deviations)
        self.expected = np.zeros(channels)
        self.unbroken_from = np.zeros(channels, np.int64)  # The history has a row for each step from this one on.

    def step(self, row: Array) -> tuple[Forecast, bool]:
        """The forecast after a row, and whether the row held any reading."""
        history, settings, forecasts = self.history, self.settings, self._forecasts
        signals, any_reading = self.kinds.encode(row)
        history.push(signals, gaps.fills(settings.fill, history, self.expected))
        gaps.repair(settings.fill, history)
        self.seasons.step(history)

        details: dict[str, Any] = {}
        for expert, out in self._outputs:
            expert.step(history, out)
            details |= expert.details()

        band = np.empty((3, len(row), settings.horizon))
        weights = self.blend.step(history, forecasts, band[0])
        self.drift.step(history, self.blend.arrays.errors)
        self.intervals.step(history, forecasts, band)
        self.expected[:] = band[0, :, 0]

        readings = self.kinds.decode(band)
        behind = tuple(self.experts), forecasts.copy(), weights, self.kinds.offset.copy()
        return Forecast(settings.channels, row, readings[0], readings[1], readings[2], *behind, details), any_reading

    def skip(self, steps: int) -> None:
        history = self.history
        if steps <= SHORT_OUTAGE:
            for _ in range(steps):
                self.step(np.full(len(self.expected), np.nan))
            return
        fills = list(gaps.outage(history, steps))
        history.skip(steps, fills)
        for c, fill in enumerate(fills):
            if len(fill) < steps:
                self.unbroken_from[c] = history.steps - len(fill)
        self.expected[:] = gaps.fills("previous", history, self.expected)
        self.kinds.skip(steps)
        self.seasons.skip(history, steps)
        for expert in self.experts.values():
            expert.skip(history, steps)
        self.blend.skip()
        self.intervals.skip(steps)

    def amend(self, steps: Array, rows: Array) -> None:
        """Show the experts rows that came late, as inputs to what they forecast next."""
        for c, name in enumerate(self.settings.channels):
            kind, reach = (
                KINDS.index(self.settings.kinds.get(name, "gauge")),
                self.history.steps - self.unbroken_from[c],
            )
            late.amend(self.history, c, kind, self.kinds.offset[c], steps, rows[:, c], reach)

    def state(self) -> State:
        experts = {name: expert.state() if expert.resumable else None for name, expert in self.experts.items()}
        return {"parts": super().state(), "experts": experts}

    def restore(self, state: State) -> None:
        super().restore(state["parts"])
        for name, learned in state["experts"].items():
            if learned is not None:
                self.experts[name].restore(learned)
