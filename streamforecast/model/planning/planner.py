"""One step of the second stage: learn from the row, then forecast with a plan."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.durations import DAY, HOUR
from streamforecast.core.kernel import Array, copy, kernel
from streamforecast.core.program import Program, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import place_knots
from streamforecast.model.planning.inputs import Inputs
from streamforecast.model.planning.response import PLAIN, Filters, Response
from streamforecast.model.planning.scaling import LOW, UNIT
from streamforecast.model.planning.similar_days import TimelineView, new_search, recall
from streamforecast.model.planning.stacking import BLEND, MEMBERS, SIMILAR_DAYS, Stacking
from streamforecast.model.planning.terms import CALENDAR
from streamforecast.model.planning.timeline import FIRST_INPUT, ROWS, WHAT_IF, PlannerClock, PlannerTimeline
from streamforecast.model.planning.widths import Margins, Situation
from streamforecast.model.prepare.calendar import COLUMNS
from streamforecast.model.prepare.history import History, HistoryView
from streamforecast.model.settings import Settings

LONGEST_DAY = ROWS // 3
FINEST_PROFILE, SHORTEST_REACH = 5 * 60, 2 * HOUR  # A quicker stream needs a profile only to look further ahead.
SPAN_WITHOUT_DAY = 144
SOONEST_REVIEW, LATEST_REVIEW = 4, 128


class Design(NamedTuple):
    day: float  # Rows in a day, or 0 if the time of day is of no use.
    profiled: bool  # Whether the response has terms for the calendar.
    dated: bool  # Whether the weekdays are known.


def choose_design(settings: Settings, dated: bool) -> Design | None:
    """None for a stream that has nothing to gain from a second stage."""
    period = settings.period or 0.0
    reach = settings.horizon * period
    if DAY / LONGEST_DAY <= period <= DAY and (dated or settings.inputs or reach >= DAY):
        return Design(DAY / period, period >= FINEST_PROFILE or reach >= SHORTEST_REACH, dated)
    return Design(0.0, False, False) if settings.inputs else None


class StackedForecast(NamedTuple):
    band: Array  # Point, lower and upper, (3, channels, horizon).
    weights: Array  # Of the members.
    parts: Array  # Of the calendar, and then of each input.


class Planner(Stateful):
    def __init__(
        self, settings: Settings, design: Design, timeline: PlannerTimeline, history: History, blend: Array
    ) -> None:
        """`blend` is where the first stage leaves its band."""
        channels, knots = len(settings.channels), place_knots(settings.horizon, per_octave=1)
        self.design, day = design, round(design.day) * design.profiled
        span = float(day if day >= 7 else 7 * day or SPAN_WITHOUT_DAY)
        self.inputs = Inputs(len(settings.inputs), settings.horizon)
        self.response = Response(channels, len(settings.inputs), span, day, design.dated)
        self.stacking = Stacking(channels, knots, span, design.profiled)
        # With neither inputs nor a profile, errors are much like the blend's, and its own intervals do better.
        self.margins = Margins(channels, knots, span, settings.level) if day or settings.inputs else None
        self.until_review, horizon, inputs = 0, settings.horizon, len(settings.inputs)
        self._timeline, self._history, self._clock = timeline, history, np.zeros(4, np.int64)
        self._calendar = np.zeros((1 + horizon, COLUMNS), np.float32)  # For the present, and each step ahead.
        self._plan, self._readings = np.zeros((horizon, inputs), np.float32), np.zeros(inputs, np.float32)
        parts, weights = (np.zeros((count, channels, horizon)) for count in (CALENDAR + 1 + inputs, len(MEMBERS)))
        self._made = StackedForecast(np.zeros_like(blend), weights, parts[CALENDAR:])
        step, start, end, newest = (self._clock[place, ...] for place in range(len(self._clock)))
        self._scoring = Program(self.inputs.scoring(self._readings, history.view.steps))
        self._responding = Program(self.response.learning(timeline, newest, end))
        self._forecasting = Program(self._calls(PlannerClock(step, start, end), blend, parts))
        self._weighing = Program(self._learning())

    def _learning(self) -> Steps:
        past, truth = self._history.view, np.zeros(len(self._history.age))
        yield call(_read_truth, past, truth)
        yield from self.stacking.learning(truth, past.steps)
        if self.margins:
            yield from self.margins.learning(truth, self._calendar[0], past.steps)

    def _calls(self, now: PlannerClock, blend: Array, parts: Array) -> Steps:
        """From the first stage's band, the calendar and the plan, to `_made`."""
        timeline, history, filters, calendar = self._timeline, self._history, self.response.filters, self._calendar[1:]
        (band, weights, _), (channels, horizon), inputs = self._made, blend.shape[1:], len(self._readings)
        members, spread, doubt = np.zeros_like(weights), np.zeros((channels, 2, horizon)), np.zeros((channels, horizon))
        floor, heard = np.zeros(channels), np.zeros(channels, np.bool_)
        values, input_doubt = np.zeros((2, horizon, inputs), np.float32)
        known = np.zeros((horizon, FIRST_INPUT + inputs), np.float32)
        situation = Situation(members, weights, blend, spread, doubt, calendar, floor, heard, history.gap, history.calm)

        yield from self.inputs.forecasting(timeline, now, self._plan, values, input_doubt)
        yield call(_begin, situation, values, known)
        yield from self.response.forecasting(known, timeline.counters, members[BLEND + 1 : SIMILAR_DAYS], parts)
        if self.design.day:
            view = TimelineView(timeline.known, timeline.targets, now.start, now.end, self.response.scalings)
            search = new_search(self.design.day, horizon, inputs)
            yield call(recall, search, view, filters, known, members[SIMILAR_DAYS], spread)
        yield call(_gauge_doubt, filters, input_doubt, doubt, floor)
        yield call(_finish, history.view, timeline.counters, situation, parts)
        yield from self.stacking.mixing(members, calendar, now.step, band[0], weights)
        yield call(_confine, band[:1], history.saturation)
        yield from self.margins.surrounding(situation, band, now.step) if self.margins else [call(_shift, blend, band)]
        yield call(_confine, band, history.saturation)

    def complete(self, readings: Array) -> Array:
        """The inputs' readings of the newest row, with what was expected in place of missing ones."""
        self._readings[:] = readings
        self._scoring.run()
        return self._readings

    def step(self, calendar: Array, plan: Array) -> StackedForecast:
        """Learn from the row that the history and the timeline have just taken, and forecast with a plan."""
        timeline = self._timeline
        self._set(self._history.steps, calendar, plan)
        self._responding.run()
        self.until_review -= 1
        if self.until_review <= 0:
            self.until_review = min(max(timeline.count // 8, SOONEST_REVIEW), LATEST_REVIEW)
            self.response.review(timeline)
            self.inputs.review(timeline, round(self.design.day))
        self._weighing.run()
        return self._forecast()

    def what_if(self, calendar: Array, plan: Array) -> StackedForecast:
        self._set(WHAT_IF, calendar, plan)
        return self._forecast()

    def _set(self, step: int, calendar: Array, plan: Array) -> None:
        end = self._timeline.end
        self._clock[:] = step, end - self._timeline.count, end, end - 1
        self._calendar[:], self._plan[:] = calendar, plan

    def _forecast(self) -> StackedForecast:
        self._forecasting.run()
        band, weights, parts = self._made
        return StackedForecast(band.copy(), weights.copy(), parts.copy())

    def skip(self, rows: int) -> None:
        """Cross an outage, for which the timeline has just got so many empty rows."""
        empty = self._timeline.past(rows)
        Program(self.response.learning(self._timeline, empty.start, empty.stop)).run()
        self.inputs.skip()
        self.stacking.skip()
        if self.margins:
            self.margins.skip()


@kernel
def _read_truth(past: HistoryView, truth: Array) -> None:
    for c in range(len(truth)):
        truth[c] = past.values[c, past.end - 1] if past.measured[c, past.end - 1] else np.nan


@kernel
def _begin(now: Situation, values: Array, known: Array) -> None:
    """Put the calendar and the inputs' values side by side, and start the members."""
    for h in range(len(known)):
        copy(now.calendar[h, :FIRST_INPUT], known[h])
        copy(values[h], known[h, FIRST_INPUT:])
        for c in range(now.members.shape[1]):
            now.members[BLEND, c, h], now.members[SIMILAR_DAYS, c, h] = now.blend[0, c, h], np.nan


@kernel
def _finish(past: HistoryView, counters: Array, now: Situation, parts: Array) -> None:
    """Add up what was forecast for a counter, which so far are increases, and note who has a forecast."""
    for c in range(len(counters)):
        if counters[c]:
            now.floor[c] = past.values[c, past.end - 1]
            for i in range(BLEND + 1, len(now.members)):
                _add_up(now.members[i, c], now.floor[c])
            for owner in range(len(parts)):
                _add_up(parts[owner, c], 0.0)
            for increases in (now.spread[c, 0], now.spread[c, 1], now.doubt[c]):
                _add_up(increases, 0.0)
        now.heard[c] = False
        for i in range(BLEND + 1, len(now.members)):
            now.heard[c] |= not np.isnan(now.members[i, c, -1])


@kernel
def _add_up(increases: Array, start: float) -> None:
    for h in range(len(increases)):
        increases[h] = start = start + increases[h]


@kernel
def _shift(blend: Array, band: Array) -> None:
    """Move the blend's bounds along with the point."""
    for side in range(1, len(band)):
        for c in range(band.shape[1]):
            for h in range(band.shape[2]):
                band[side, c, h] = band[0, c, h] + (blend[side, c, h] - blend[0, c, h])


@kernel
def _gauge_doubt(filters: Filters, input_doubt: Array, doubt: Array, floor: Array) -> None:
    """The error that guessed inputs bring to each channel and step, and each channel's lowest value."""
    for c in range(len(doubt)):
        floor[c] = filters.scalings[c, PLAIN, LOW]
        for h in range(len(input_doubt)):
            power = 0.0
            for i in range(input_doubt.shape[1]):
                power += (filters.influence[c, CALENDAR + 1 + i] * input_doubt[h, i]) ** 2
            doubt[c, h] = filters.scalings[c, PLAIN, UNIT] * np.sqrt(power)


@kernel
def _confine(band: Array, limits: Array) -> None:
    for part in range(len(band)):
        for c in range(len(limits)):
            for h in range(band.shape[2]):
                band[part, c, h] = min(max(band[part, c, h], limits[c, 0]), limits[c, 1])
