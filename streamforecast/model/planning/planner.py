"""One step of the second stage: learn from the row, then forecast with a plan."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.durations import DAY, HOUR
from streamforecast.core.kernel import Array, entry_kernel, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import place_knots
from streamforecast.model.planning.inputs import Inputs
from streamforecast.model.planning.response import PLAIN, Filters, Response
from streamforecast.model.planning.scaling import LOW, UNIT
from streamforecast.model.planning.similar_days import TimelineView, new_search, recall
from streamforecast.model.planning.stacking import BLEND, MEMBERS, SIMILAR_DAYS, Stacking
from streamforecast.model.planning.terms import CALENDAR
from streamforecast.model.planning.timeline import FIRST_INPUT, ROWS, PlannerTimeline
from streamforecast.model.planning.widths import Margins, Situation
from streamforecast.model.prepare.calendar import TIME_OF_DAY
from streamforecast.model.prepare.history import History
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
    def __init__(self, settings: Settings, design: Design) -> None:
        channels, knots = len(settings.channels), place_knots(settings.horizon, per_octave=1)
        self.design, day = design, round(design.day) * design.profiled
        span = float(day if day >= 7 else 7 * day or SPAN_WITHOUT_DAY)
        self.inputs = Inputs(len(settings.inputs), settings.horizon)
        self.response = Response(channels, len(settings.inputs), span, day, design.dated)
        self.stacking = Stacking(channels, knots, span, design.profiled)
        # With neither inputs nor a profile, errors are much like the blend's, and its own intervals do better.
        self.margins = Margins(channels, knots, span, settings.level) if day or settings.inputs else None
        self.until_review, horizon = 0, settings.horizon
        self._search = new_search(design.day, horizon, len(settings.inputs)) if design.day else None
        shapes = (len(MEMBERS), channels, horizon), (channels, 2, horizon), (channels, horizon), (channels,)
        self._scratch = [np.zeros(shape) for shape in shapes]

    def learn(self, timeline: PlannerTimeline, history: History) -> None:
        """From the row that both have just taken."""
        self.response.learn(timeline)
        self.until_review -= 1
        if self.until_review <= 0:
            self.until_review = min(max(timeline.count // 8, SOONEST_REVIEW), LATEST_REVIEW)
            self.response.review(timeline)
            self.inputs.review(timeline, round(self.design.day))
        truth = np.where(history.measured[:, history.end - 1], history.values[:, history.end - 1], np.nan)
        self.stacking.learn(truth, history.steps)
        if self.margins:
            self.margins.learn(truth, float(timeline.known[timeline.end - 1, TIME_OF_DAY]), history.steps)

    def skip(self, timeline: PlannerTimeline, rows: int) -> None:
        """Cross an outage, for which the timeline has just got so many empty rows."""
        self.response.learn(timeline, rows)
        self.inputs.skip()
        self.stacking.skip()
        if self.margins:
            self.margins.skip()

    def forecast(
        self, timeline: PlannerTimeline, history: History, blend: Array, calendar: Array, plan: Array, step: int
    ) -> StackedForecast:
        """Improve on the first stage's band, `blend`. `step` is the present one, or WHAT_IF to change nothing."""
        filters, members, spread, doubt, floor = self.response.filters, *self._scratch
        values, input_doubt = self.inputs.forecast(timeline, plan, step)
        known = np.concatenate([calendar[:, :FIRST_INPUT], values], axis=1)
        members[BLEND], members[SIMILAR_DAYS] = blend[0], np.nan
        parts = self.response.forecast(known, timeline.counters, members[BLEND + 1 : SIMILAR_DAYS])[CALENDAR:]
        if self._search:
            view = TimelineView(
                timeline.known, timeline.targets, timeline.end - timeline.count, timeline.end, self.response.scalings
            )
            recall(self._search, view, filters, known, members[SIMILAR_DAYS], spread)
        _gauge_doubt(filters, input_doubt, doubt, floor)
        for c in timeline.counters.nonzero()[0]:  # So far these are increases.
            floor[c] = history.values[c, history.end - 1]
            for increases in (members[BLEND + 1 :, c], parts[:, c], spread[c], doubt[c]):
                increases.cumsum(-1, out=increases)
            members[BLEND + 1 :, c] += floor[c]

        band = np.empty_like(blend)
        heard = ~np.isnan(np.fmax.reduce(members[BLEND + 1 :, :, -1]))
        weights = self.stacking.mix(members, calendar, band[0], step)
        _confine(band[:1], history.saturation)
        if self.margins:
            situation = Situation(
                members, weights, blend, spread, doubt, calendar, floor, heard, history.gap, history.calm
            )
            self.margins.surround(situation, band, step)
        else:
            band[1:] = blend[1:] - blend[0] + band[0]
        _confine(band, history.saturation)
        return StackedForecast(band, weights, parts)


@entry_kernel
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
