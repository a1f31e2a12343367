"""One step of the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model.combine.blend import Blend
from streamforecast.model.combine.drift import Drift
from streamforecast.model.combine.intervals import Intervals
from streamforecast.model.combine.shrinkage import Shrinkage
from streamforecast.model.experts import Factory
from streamforecast.model.experts.base import Setup
from streamforecast.model.forecast import Forecast
from streamforecast.model.prepare import gaps
from streamforecast.model.prepare.history import History
from streamforecast.model.prepare.seasons import Seasons
from streamforecast.model.prepare.signals import Signals
from streamforecast.model.settings import Settings

SHORT_OUTAGE = 4  # Crossed row by row, so that a feed that often drops a reading still has its forecasts scored.
LONGEST_NIGHT = 2048  # So is this much of a night through which a channel rests, so that its dusk is learned.


class Engine(Stateful):
    """All that a model has learned."""

    _containers = ()  # The experts are saved apart, as some cannot resume.

    def __init__(self, settings: Settings, experts: Mapping[str, Factory]) -> None:
        channels, horizon = len(settings.channels), settings.horizon
        self.settings = settings
        self.signals = Signals(settings.channels, settings.kinds, settings.bounds)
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
        median = list(experts).index("long_level") if "long_level" in experts else None
        self.shrinkage = None if median is None else Shrinkage(median, channels, horizon)
        self.drift = Drift(channels)
        self.intervals = Intervals(channels, horizon, settings.level, deviations)
        self.expected = np.zeros(channels)

    def step(self, row: Array) -> tuple[Forecast, bool]:
        """The forecast after a row, and whether the row held any reading."""
        band, weights, details, any_reading = self._learn(row)
        readings = self.signals.decode(band, self.history)
        behind = tuple(self.experts), self._forecasts.copy(), weights, *self.signals.report(), self.history.steps - 1
        return Forecast(
            self.settings.channels, row, readings[0], readings[1], readings[2], *behind, details
        ), any_reading

    def _learn(self, row: Array) -> tuple[Array, Array, dict[str, Any], bool]:
        history, settings, forecasts = self.history, self.settings, self._forecasts
        fills = gaps.fills(settings.fill, history, self.expected)
        signals, any_reading = self.signals.encode(row, history, fills)
        history.push(signals, fills)
        gaps.repair(settings.fill, history)
        self.seasons.step(history)

        details: dict[str, Any] = {}
        for expert, out in self._outputs:
            expert.step(history, out)
            details |= expert.details()

        band = np.empty((3, len(row), settings.horizon))
        weights = self.blend.step(history, forecasts, band[0])
        if self.shrinkage:
            self.shrinkage.step(history, self.blend.unbroken - 1, forecasts, weights, band[0])
        self.drift.step(history, self.blend.arrays.errors)
        self.intervals.step(history, forecasts, band)
        self.expected[:] = band[0, :, 0]
        return band, weights, details, any_reading

    def skip(self, steps: int) -> None:
        history, end = self.history, self.history.steps + steps
        for _ in range(min(steps, LONGEST_NIGHT)):
            if end - history.steps > SHORT_OUTAGE and not self.signals.awaits_row(history):
                break
            self._learn(np.full(len(self.expected), np.nan))
        if not (steps := end - history.steps):
            return
        history.skip(steps, gaps.outage(history, steps))
        self.expected[:] = gaps.fills("previous", history, self.expected)
        self.seasons.skip(history, steps)
        for expert in self.experts.values():
            expert.skip(history, steps)
        self.blend.skip()
        self.intervals.skip(steps)

    def amend(self, steps: Array, rows: Array) -> None:
        """Show the experts rows that came late, as inputs to what they forecast next."""
        for c in range(rows.shape[1]):
            self.signals.amend(self.history, c, steps, rows[:, c])

    def state(self) -> State:
        experts = {name: expert.state() if expert.resumable else None for name, expert in self.experts.items()}
        return {"parts": super().state(), "experts": experts}

    def restore(self, state: State) -> None:
        super().restore(state["parts"])
        for name, learned in state["experts"].items():
            if learned is not None:
                self.experts[name].restore(learned)
