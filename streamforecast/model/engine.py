"""One step of the method."""

from collections.abc import Mapping

import numpy as np

from streamforecast.model import gaps
from streamforecast.model.blend import Blend
from streamforecast.model.experts import Factory
from streamforecast.model.experts.base import Setup
from streamforecast.model.forecast import Forecast
from streamforecast.model.history import History
from streamforecast.model.intervals import Intervals
from streamforecast.model.kernel import Array
from streamforecast.model.kinds import Kinds
from streamforecast.model.settings import Settings
from streamforecast.model.state import State, Stateful


class Engine(Stateful):
    """All that a model has learned."""

    def __init__(self, settings: Settings, experts: Mapping[str, Factory]) -> None:
        channels, horizon = len(settings.channels), settings.horizon
        self.settings = settings
        self.kinds = Kinds(settings.channels, settings.kinds, settings.bounds)
        self.history = History(channels)
        self.history.seasons[:, 0] = settings.season or 0
        self.experts = {name: make(Setup(channels, horizon, settings.window)) for name, make in experts.items()}
        self.blend = Blend(len(experts), channels, horizon)
        self.intervals = Intervals(channels, horizon, settings.level)
        self.expected = np.zeros(channels)

    def step(self, row: Array) -> tuple[Forecast, bool]:
        history, settings = self.history, self.settings
        signals, any_reading = self.kinds.encode(row)
        history.push(signals, gaps.fills(settings.fill, history, self.expected))
        gaps.repair(settings.fill, history)

        forecasts, details = np.empty((len(self.experts), len(row), settings.horizon)), {}
        for e, expert in enumerate(self.experts.values()):
            expert.step(history, forecasts[e])
            details.update(expert.details())

        band = np.empty((3, len(row), settings.horizon))
        weights = self.blend.step(history, forecasts, band[0])
        self.intervals.step(history, band)
        self.expected[:] = band[0, :, 0]
        point, lower, upper = self.kinds.decode(band)
        behind = tuple(self.experts), forecasts, weights, self.kinds.offset.copy()
        return Forecast(settings.channels, point, lower, upper, *behind, **details), any_reading

    def skip(self, steps: int) -> None:
        self.kinds.skip(steps)
        self.history.skip(steps, gaps.outage(self.history, steps))
        self.expected[:] = self.history.recent(1)[:, 0]
        for expert in self.experts.values():
            expert.skip(self.history, steps)

    def state(self) -> State:
        experts = {name: expert.state() for name, expert in self.experts.items() if expert.resumable}
        return {"parts": super().state(), "experts": experts}

    def restore(self, state: State) -> None:
        super().restore(state["parts"])
        for name, learned in state["experts"].items():
            self.experts[name].restore(learned)
