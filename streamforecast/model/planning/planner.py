"""One step of the second stage: learn from the row, then forecast with a plan."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.durations import DAY, HOUR
from streamforecast.core.kernel import Array
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Knots
from streamforecast.model.planning.inputs import Inputs
from streamforecast.model.planning.response import PLAIN, Response
from streamforecast.model.planning.scaling import LOW, UNIT
from streamforecast.model.planning.similar_days import Days, recall
from streamforecast.model.planning.stacking import BLEND, MEMBERS, SIMILAR_DAYS, Stacking
from streamforecast.model.planning.terms import CALENDAR
from streamforecast.model.planning.timeline import FIRST_INPUT, ROWS, Timeline
from streamforecast.model.planning.widths import Margins, Situation
from streamforecast.model.prepare.calendar import TIME_OF_DAY, UNUSUAL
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


class Outlook(NamedTuple):
    band: Array  # Point, lower and upper, (3, channels, horizon).
    weights: Array  # Of the members.
    parts: Array  # Of the calendar, and then of each input.


class Planner(Stateful):
    def __init__(self, settings: Settings, design: Design) -> None:
        channels, knots = len(settings.channels), Knots(settings.horizon, per_octave=1)
        self.design, day = design, round(design.day) * design.profiled
        span = float(day if day >= 7 else 7 * day or SPAN_WITHOUT_DAY)
        self.inputs = Inputs(len(settings.inputs), settings.horizon)
        self.response = Response(channels, len(settings.inputs), span, day, design.dated)
        self.stacking = Stacking(channels, knots, span)
        self.margins = Margins(channels, knots, span, settings.level)
        self.until_review = 0

    def learn(self, timeline: Timeline, history: History) -> None:
        """From the row that both have just taken."""
        self.response.learn(timeline)
        self.until_review -= 1
        if self.until_review <= 0:
            self.until_review = min(max(timeline.count // 8, SOONEST_REVIEW), LATEST_REVIEW)
            self.response.review(timeline)
            self.inputs.review(timeline, round(self.design.day))
        truth = np.where(history.measured[:, history.end - 1], history.values[:, history.end - 1], np.nan)
        self.stacking.learn(truth, history.steps)
        self.margins.learn(truth, float(timeline.known[timeline.end - 1, TIME_OF_DAY]), history.steps)

    def skip(self, timeline: Timeline, rows: int) -> None:
        """Cross an outage, for which the timeline has just got so many empty rows."""
        self.response.learn(timeline, rows)
        for part in (self.inputs, self.stacking, self.margins):
            part.skip()

    def forecast(
        self, timeline: Timeline, history: History, blend: Array, calendar: Array, plan: Array, remember: bool
    ) -> Outlook:
        """Improve on the first stage's band, `blend`. Unless it is to `remember` this forecast, nothing changes."""
        step, filters = history.steps if remember else None, self.response.filters
        values, input_doubt = self.inputs.forecast(timeline, plan, step)
        known = np.concatenate([calendar[:, :FIRST_INPUT], values], axis=1)
        units, influence = filters.scalings[:, PLAIN, UNIT], filters.influence[:, CALENDAR + 1 :]

        members, spread = np.full((len(MEMBERS), *blend.shape[1:]), np.nan), np.zeros((len(units), 2, len(plan)))
        members[BLEND], parts = blend[0], self.response.forecast(known, members[BLEND + 1 : SIMILAR_DAYS])[CALENDAR:]
        if self.design.day:
            past, relative = timeline.past(), influence / (filters.error[:, None] + 1e-9)
            trend, scalings = filters.slope[:, PLAIN] * units, self.response.scalings
            days = Days(
                timeline.known, timeline.targets, past.start, past.stop, self.design.day, scalings, relative, trend
            )
            recall(days, known, members[SIMILAR_DAYS], spread)
        doubt = units[:, None] * np.sqrt(influence**2 @ input_doubt.T**2)
        floor, now = filters.scalings[:, PLAIN, LOW].copy(), history.values[:, history.end - 1]
        for c in np.flatnonzero(timeline.counters):  # So far these are increases.
            members[BLEND + 1 :, c] = now[c] + members[BLEND + 1 :, c].cumsum(-1)
            parts[:, c], spread[c], doubt[c], floor[c] = (
                parts[:, c].cumsum(-1),
                spread[c].cumsum(-1),
                doubt[c].cumsum(),
                now[c],
            )

        band = np.empty_like(blend)
        weights = self.stacking.mix(members, calendar[:, UNUSUAL], band[0], step)
        low, high = history.saturation[:, :1], history.saturation[:, 1:]
        np.minimum(np.maximum(band[0], low), high, out=band[0])
        heeded, times = 1 - weights[BLEND], calendar[:, TIME_OF_DAY]
        situation = Situation(members, weights, blend, spread, doubt * heeded, times, floor, history.gap, history.calm)
        if remember:
            self.margins.note(situation, band)
        self.margins.surround(situation, band, step)
        parts[1:] *= heeded
        return Outlook(np.minimum(np.maximum(band, low), high), weights, parts)
