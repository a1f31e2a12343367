"""One step of the method."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Program, Steps, call
from streamforecast.core.state import State, Stateful
from streamforecast.model.combine.blend import Blend
from streamforecast.model.combine.distribution import ErrorPaths
from streamforecast.model.combine.drift import Drift
from streamforecast.model.combine.intervals import Intervals
from streamforecast.model.combine.ranges import NEAR, Ranges
from streamforecast.model.combine.shrinkage import MedianShrinkage
from streamforecast.model.experts import Factory
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.experts.last import repeat_last
from streamforecast.model.experts.profile import Profile
from streamforecast.model.forecast import Forecast
from streamforecast.model.planning.planner import StackedForecast
from streamforecast.model.planning.stage import SecondStage
from streamforecast.model.prepare import gaps
from streamforecast.model.prepare.history import CAPACITY, History
from streamforecast.model.prepare.kinds import ANGLE, COUNTER
from streamforecast.model.prepare.seasons import Seasons
from streamforecast.model.prepare.signals import Signals
from streamforecast.model.settings import Settings
from streamforecast.model.times import StepTimes
from streamforecast.model.workings import Workings, WorkingsLayout, lay_out

SHORT_OUTAGE = 4  # Crossed row by row, so that a feed that often drops a reading still has its forecasts scored.
LONGEST_NIGHT = 2048  # So is this much of a night through which a channel rests, so that its dusk is learned.
# The steps that a young engine has room for, so that its memory grows with them. Its forecasts are the same.
ROOMS, UNLIMITED = (128, 512, 2048), 2**62
LEAST_LEAD = 384  # Rows before the first that the default experts may look at.
WIDENING = np.array([0, -1e200, 1e200])[:, None, None]  # Makes a band as wide as its channel allows.


class Engine(Stateful):
    """All that a model has learned."""

    _containers = ()  # The experts are saved apart, as some cannot resume.

    def __init__(
        self, settings: Settings, experts: Mapping[str, Factory], times: StepTimes, chosen: bool, steps: int
    ) -> None:
        """`chosen` says that the experts are the user's own choice. Otherwise it may have room for few more `steps`."""
        channels, horizon = len(settings.channels), settings.horizon
        self.settings, self._times = settings, times
        self._room = next((room for room in ROOMS if steps <= room and not chosen), UNLIMITED)
        room = min(self._room, CAPACITY)
        self.signals = Signals(settings.channels, settings.kinds, settings.bounds)
        self.history = History(channels, min(room + max(room, LEAST_LEAD) + horizon, CAPACITY))
        self.history.seasons[:, 0], self.history.day = settings.season or 0, settings.day
        self.seasons = Seasons(channels, settings.season, room)
        setup = Setup(channels, horizon, settings.window, room)
        self.experts = {name: make(setup) for name, make in experts.items()}
        self.forecasts = np.zeros((len(experts), channels, horizon))
        for e, expert in enumerate(self.experts.values()):
            expert.consult(dict(zip(experts, self.forecasts[:e], strict=False)))
        deviations = {
            e: own for e, expert in enumerate(self.experts.values()) if (own := expert.deviations()) is not None
        }
        self.blend = Blend(len(experts), channels, horizon)
        median = list(experts).index("long_level") if "long_level" in experts else None
        self.shrinkage = None if median is None else MedianShrinkage(median, channels, horizon)
        self.drift = Drift(channels)
        self.intervals = Intervals(channels, horizon, settings.level, deviations, room)
        self.ranges = Ranges(channels, settings.level) if horizon > NEAR else None
        self.error_paths = ErrorPaths(channels, horizon, settings.level)
        self.expected = np.zeros(channels)  # What stands in for a reading that the next row lacks.
        # What a what-if starts from: the newest row, and the first stage's band and weights.
        self.row, self.mean_weights = np.full(len(settings.columns), np.nan), np.zeros(len(experts))
        self.band, self.weights = np.zeros((3, channels, horizon)), np.zeros(self.forecasts.shape, np.float32)
        kinds = self.signals.channels.kinds
        self.second_stage = SecondStage(settings, self.history, self.band, kinds, times, not chosen)
        self._readings = np.zeros((3, horizon, channels))
        self._first_stage = Program(self._calls())
        self._other_band = np.zeros_like(self.band)
        self._decoding = Program(self.signals.decoding(self._other_band, self.history, self._readings))
        self._limiting = Program(self.ranges.limiting(self.history, self._other_band) if self.ranges else ())

        shown = {name: pair for expert in self.experts.values() for name, pair in expert.shown().items()}
        noted = {
            "row": self.row, "forecasts": self.forecasts, "mean_weights": self.mean_weights,
            "offset": self.signals.channels.offset, "shift": self.signals.channels.shift,
            **{name: array for name, (array, _) in shown.items()}, "weights": self.weights,
        }  # fmt: skip
        self._layout = WorkingsLayout(tuple(experts), lay_out(noted), {name: make for name, (_, make) in shown.items()})
        self._noted = [array.data for array in noted.values()]
        self._detailed = [expert for expert in self.experts.values() if type(expert).details is not Expert.details]

    @property
    def room(self) -> int:
        """The steps in all after which a larger engine must take over its state."""
        return self._room

    def _preparing(self) -> Steps:
        """From `row` into the history."""
        history, settings, signals = self.history, self.settings, self.signals
        if settings.fill != "forecast":
            yield partial(gaps.fill, settings.fill, history, self.expected)
        date_resets = partial(signals.date_resets, self._times.at, settings.period)
        yield from signals.encoding(self.row[: len(settings.channels)], history, self.expected, date_resets)
        yield from history.calls(signals.encoded, self.expected)
        if settings.fill != "forecast":
            yield partial(gaps.repair, settings.fill, history)
        yield from self.seasons.calls(history)

    def _calls(self) -> Steps:
        """The first stage: from `row` to `band`, and to the readings that it stands for."""
        history, forecasts, weights, band = self.history, self.forecasts, self.weights, self.band
        yield from self._preparing()
        for expert, out in zip(self.experts.values(), forecasts, strict=True):
            compiled = type(expert).step is Expert.step
            yield from expert.calls(history, out) if compiled else [partial(expert.step, history, out)]

        if self.ranges:  # One expert alone is left as it is.
            yield from self.ranges.calls(history, forecasts if len(forecasts) > 1 else forecasts[:0])
        yield from self.blend.calls(history, forecasts, weights, band[0])
        if self.shrinkage:
            yield from self.shrinkage.calls(history, self.blend.arrays.unbroken[0, ...], forecasts, weights, band[0])
        yield from self.drift.calls(history, self.blend.arrays.errors)
        yield from self.intervals.calls(history, forecasts, band)
        yield call(_sum_up, band[0], weights, self.expected, self.mean_weights)
        if self.ranges:
            yield from self.ranges.limiting(history, band)
        yield from self.signals.decoding(band, history, self._readings)

    def step(self, plan: Array | None) -> Forecast:
        """Learn from `row`, the channels and the inputs, and forecast what follows."""
        forecast = self._forecast(self._learn(plan))
        self.signals.mark_reported()
        return forecast

    def learn(self, plan: Array | None) -> None:
        """The same, with no forecast to show."""
        self._learn(plan)
        self.signals.mark_reported()

    def predict(self, plan: Array | None) -> Forecast:
        """The newest forecast, for another plan or else for the same. Nothing that was learned changes."""
        stacked = self._limited(self.second_stage.what_if(plan))
        self._decode(self.band if stacked is None else stacked.band)
        return self._forecast(stacked)

    def _learn(self, plan: Array | None) -> StackedForecast | None:
        stacked = self._both_stages(plan)
        if self.history.steps >= self.error_paths.due:
            self._follow(self.band if stacked is None else stacked.band)
        return stacked

    def _both_stages(self, plan: Array | None) -> StackedForecast | None:
        self._first_stage.run()
        if not self.second_stage.possible:
            return None
        stacked = self._limited(self.second_stage.step(self.row[len(self.expected) :], plan))
        if stacked:
            self._decode(stacked.band)
        return stacked

    def _limited(self, stacked: StackedForecast | None) -> StackedForecast | None:
        if self.ranges and stacked:
            self._other_band[:] = stacked.band
            self._limiting.run()
            stacked.band[:] = self._other_band
        return stacked

    def _decode(self, band: Array) -> Array:
        """Into `_readings`."""
        self._other_band[:] = band
        self._decoding.run()
        return self._readings

    def _forecast(self, stacked: StackedForecast | None) -> Forecast:
        details: dict[str, Array] = {}
        for expert in self._detailed:
            details |= expert.details()
        step, settings, readings = self.history.steps - 1, self.settings, self._readings.copy()
        anchor, noted = self._times.anchor(step), b"".join(self._noted)
        workings = Workings(settings, anchor, self._layout, noted, self.error_paths.shape, stacked, details)
        row, verdicts = self.row[: len(settings.channels)].copy(), self.signals.verdicts.copy()
        return Forecast(settings.channels, row, readings[0], readings[1], readings[2], workings, verdicts, step)

    def _follow(self, band: Array) -> None:
        """Note how the forecast that was followed has erred, and follow this one."""
        history, paths = self.history, self.error_paths
        if history.steps - paths.due < history.end // 2:  # Short outages can make it late.
            end = history.end - (history.steps - paths.due)
            paths.settle(history.values[:, :end], history.measured[:, :end])
        widest = self._decode(band + WIDENING).copy()
        readings, kinds = self._decode(band), self.signals.channels.kinds[:, None]
        shifted = (kinds == COUNTER) | (kinds == ANGLE)  # Their signals are not their readings.
        limits = np.where(shifted, (-np.inf, np.inf), np.array([widest[1].min(0), widest[2].max(0)]).T)
        paths.follow(history.steps, np.where(shifted, band[0], readings[0].T), readings, limits)

    def set_period(self, settings: Settings) -> None:
        self.settings, self.history.day = settings, settings.day
        self.second_stage.configure(settings)
        self._first_stage = Program(self._calls())

    def skip(self, steps: int) -> None:
        if not steps:
            return
        history, end = self.history, self.history.steps + steps
        self.row[:] = np.nan
        for _ in range(min(steps, LONGEST_NIGHT)):
            if end - history.steps > SHORT_OUTAGE and not self.signals.awaits_row(history):
                break
            self._both_stages(None)
        if not (steps := end - history.steps):
            return
        self._cross(steps)
        self._resume(steps)

    def skim(self, steps: Iterable[int], rows: Array) -> int:
        """Take old rows quickly, only into the history and the profile of the seasons.

        To all else they are an outage. Returns how many held a reading.
        """
        history, start, seen = self.history, self.history.steps, 0
        profile = own.calls(history, self.forecasts[0]) if type(own := self.experts.get("profile")) is Profile else ()
        program = Program([*self._preparing(), *profile, call(repeat_last, history.view, self.expected[:, None])])
        for step, self.row[:] in zip(steps, rows, strict=True):
            if step > history.steps:
                self._cross(step - history.steps)
            program.run()
            seen += self.signals.any_reading.item()
        self.signals.mark_reported()
        self._resume(history.steps - start)
        return seen

    def _cross(self, steps: int) -> None:
        self.history.skip(steps, gaps.outage(self.history, steps))
        gaps.fill("previous", self.history, self.expected)
        self.seasons.skip(self.history, steps)

    def _resume(self, steps: int) -> None:
        """After steps that the history has taken alone."""
        history = self.history
        for expert in self.experts.values():
            expert.skip(history, steps)
        self.blend.skip()
        self.intervals.skip(steps)
        self.second_stage.skip(steps)
        self.error_paths.skip()
        self.band[0] = self.forecasts[:] = self.expected[:, None]
        Program(self.intervals.surrounding(history, self.band)).run()

    def amend(self, steps: Array, rows: Array) -> None:
        """Show the experts rows that came late, as inputs to what they forecast next."""
        for c in range(len(self.expected)):
            self.signals.amend(self.history, c, steps, rows[:, c])
        self.second_stage.amend()

    def state(self) -> State:
        experts = {name: expert.state() if expert.resumable else None for name, expert in self.experts.items()}
        return {"room": self._room, "parts": super().state(), "experts": experts}

    def restore(self, state: State) -> None:
        super().restore(state["parts"])
        for name, learned in state["experts"].items():
            if learned is not None:
                self.experts[name].restore(learned)


@kernel
def _sum_up(point: Array, weights: Array, expected: Array, mean_weights: Array) -> None:
    for c in range(len(point)):
        expected[c] = point[c, 0]
    for e in range(len(weights)):
        own, total = weights[e].flat, 0.0
        for i in range(point.size):
            total += own[i]
        mean_weights[e] = total / point.size
