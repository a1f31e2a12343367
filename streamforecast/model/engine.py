"""One step of the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model.combine.blend import Blend
from streamforecast.model.combine.distribution import ErrorPaths
from streamforecast.model.combine.drift import Drift
from streamforecast.model.combine.intervals import Intervals
from streamforecast.model.combine.ranges import NEAR, Ranges
from streamforecast.model.combine.shrinkage import MedianShrinkage
from streamforecast.model.experts import Factory
from streamforecast.model.experts.base import Setup
from streamforecast.model.forecast import Forecast, Workings
from streamforecast.model.planning.planner import StackedForecast
from streamforecast.model.planning.stage import SecondStage
from streamforecast.model.prepare import gaps
from streamforecast.model.prepare.history import History
from streamforecast.model.prepare.kinds import ANGLE, COUNTER
from streamforecast.model.prepare.seasons import Seasons
from streamforecast.model.prepare.signals import Signals
from streamforecast.model.settings import Settings
from streamforecast.model.times import StepTimes

SHORT_OUTAGE = 4  # Crossed row by row, so that a feed that often drops a reading still has its forecasts scored.
LONGEST_NIGHT = 2048  # So is this much of a night through which a channel rests, so that its dusk is learned.


class Engine(Stateful):
    """All that a model has learned."""

    _containers = ()  # The experts are saved apart, as some cannot resume.

    def __init__(self, settings: Settings, experts: Mapping[str, Factory], times: StepTimes, chosen: bool) -> None:
        """`chosen` says that the experts are the user's own choice."""
        channels, horizon = len(settings.channels), settings.horizon
        self.settings, self._times = settings, times
        self.signals = Signals(settings.channels, settings.kinds, settings.bounds)
        self.history = History(channels)
        self.history.seasons[:, 0], self.history.day = settings.season or 0, settings.day
        self.seasons = Seasons(channels, settings.season)
        self.experts = {name: make(Setup(channels, horizon, settings.window)) for name, make in experts.items()}
        self.forecasts = np.zeros((len(experts), channels, horizon))
        self._outputs = list(zip(self.experts.values(), self.forecasts, strict=True))
        for e, expert in enumerate(self.experts.values()):
            expert.consult(dict(zip(experts, self.forecasts[:e], strict=False)))
        deviations = {e: own for e, (expert, _) in enumerate(self._outputs) if (own := expert.deviations()) is not None}
        self.blend = Blend(len(experts), channels, horizon)
        median = list(experts).index("long_level") if "long_level" in experts else None
        self.shrinkage = None if median is None else MedianShrinkage(median, channels, horizon)
        self.drift = Drift(channels)
        self.intervals = Intervals(channels, horizon, settings.level, deviations)
        self.ranges = Ranges(channels, settings.level) if horizon > NEAR else None
        self.second_stage = SecondStage(settings, self.history, self.signals.channels.kinds, times, not chosen)
        self.error_paths = ErrorPaths(channels, horizon, settings.level)
        self.expected = np.zeros(channels)
        # What a what-if starts from: the newest row, and the first stage's band and weights.
        self.row, self.present = np.full(channels, np.nan), np.full(len(settings.inputs), np.nan)
        self.band, self.weights = np.zeros((3, channels, horizon)), np.zeros(self.forecasts.shape, np.float32)

    def step(self, row: Array, plan: Array | None = None) -> tuple[Forecast, bool]:
        """The forecast after a row of channels and inputs, and whether the row held any channel's reading."""
        stacked, any_reading = self._learn(row, plan)
        if self.history.steps >= self.error_paths.due:
            self._follow(self.band if stacked is None else stacked.band)
        return self._forecast(stacked, *self.signals.report()), any_reading

    def predict(self, plan: Array | None) -> Forecast:
        """The newest forecast, for another plan or else for the same. Nothing changes."""
        channels = self.signals.channels
        stacked = self._limited(self.second_stage.what_if(self.band, plan))
        return self._forecast(stacked, channels.offset - channels.shift, self.signals.verdicts.copy())

    def _learn(self, row: Array, plan: Array | None) -> tuple[StackedForecast | None, bool]:
        history, settings, forecasts, band = self.history, self.settings, self.forecasts, self.band
        self.row, self.present = row[: len(self.row)], row[len(self.row) :]
        fills = gaps.fills(settings.fill, history, self.expected)
        signals, any_reading = self.signals.encode(self.row, history, fills)
        if self.signals.was_reset:
            self.signals.date_resets(lambda step: self._times.at(step, settings.period), settings.period)
        history.push(signals, fills)
        gaps.repair(settings.fill, history)
        self.seasons.step(history)

        for expert, out in self._outputs:
            expert.step(history, out)

        if self.ranges:
            self.ranges.step(history, forecasts if len(forecasts) > 1 else forecasts[:0])  # One alone is left as it is.
        self.weights = self.blend.step(history, forecasts, band[0])
        if self.shrinkage:
            self.shrinkage.step(history, self.blend.unbroken - 1, forecasts, self.weights, band[0])
        self.drift.step(history, self.blend.arrays.errors)
        self.intervals.step(history, forecasts, band)
        self.expected[:] = band[0, :, 0]
        if self.ranges:
            self.ranges.limit(history, band)
        return self._limited(self.second_stage.step(band, self.present, plan)), any_reading

    def _limited(self, stacked: StackedForecast | None) -> StackedForecast | None:
        if self.ranges and stacked:
            self.ranges.limit(self.history, stacked.band)
        return stacked

    def _forecast(self, stacked: StackedForecast | None, offset: Array, verdicts: Array) -> Forecast:
        details: dict[str, Any] = {}
        for expert in self.experts.values():
            details |= expert.details()
        step, settings = self.history.steps - 1, self.settings
        readings = self.signals.decode(self.band if stacked is None else stacked.band, self.history)
        workings = Workings(
            settings, self._times.anchor(step), tuple(self.experts), self.forecasts.copy(), self.weights, offset,
            self.present, self.error_paths.shape, stacked,
        )  # fmt: skip
        point, lower, upper = readings[0], readings[1], readings[2]
        return Forecast(settings.channels, self.row.copy(), point, lower, upper, workings, verdicts, step, details)

    def _follow(self, band: Array) -> None:
        """Note how the forecast that was followed has erred, and follow this one."""
        history, paths = self.history, self.error_paths
        if history.steps - paths.due < history.end // 2:  # Short outages can make it late.
            end = history.end - (history.steps - paths.due)
            paths.settle(history.values[:, :end], history.measured[:, :end])
        readings, wide = self.signals.decode(band, history), band + np.array([0, -1e200, 1e200])[:, None, None]
        widest = self.signals.decode(wide, history)
        shifted = np.isin(self.signals.channels.kinds, (COUNTER, ANGLE))  # Their signals are not their readings.
        limits = np.where(shifted[:, None], (-np.inf, np.inf), np.stack([widest[1].min(0), widest[2].max(0)], 1))
        paths.follow(history.steps, np.where(shifted[:, None], band[0], readings[0].T), readings, limits)

    def set_period(self, settings: Settings) -> None:
        self.settings, self.history.day = settings, settings.day
        self.second_stage.configure(settings)

    def skip(self, steps: int) -> None:
        history, end = self.history, self.history.steps + steps
        for _ in range(min(steps, LONGEST_NIGHT)):
            if end - history.steps > SHORT_OUTAGE and not self.signals.awaits_row(history):
                break
            self._learn(np.full(len(self.settings.columns), np.nan), None)
        if not (steps := end - history.steps):
            return
        history.skip(steps, gaps.outage(history, steps))
        self.expected[:] = gaps.fills("previous", history, self.expected)
        self.seasons.skip(history, steps)
        for expert in self.experts.values():
            expert.skip(history, steps)
        self.blend.skip()
        self.intervals.skip(steps)
        self.second_stage.skip(steps)
        self.error_paths.skip()
        self.row, self.present = np.full_like(self.row, np.nan), np.full_like(self.present, np.nan)
        self.band[0] = self.forecasts[:] = self.expected[:, None]
        self.intervals.surround(history, self.band)

    def amend(self, steps: Array, rows: Array) -> None:
        """Show the experts rows that came late, as inputs to what they forecast next."""
        for c in range(len(self.row)):
            self.signals.amend(self.history, c, steps, rows[:, c])
        self.second_stage.amend()

    def state(self) -> State:
        experts = {name: expert.state() if expert.resumable else None for name, expert in self.experts.items()}
        return {"parts": super().state(), "experts": experts}

    def restore(self, state: State) -> None:
        super().restore(state["parts"])
        for name, learned in state["experts"].items():
            if learned is not None:
                self.experts[name].restore(learned)
