"""The second stage's life: it begins once a stream has inputs or a calendar, and again if its period changes."""

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model.planning.planner import Design, Planner, StackedForecast, choose_design
from streamforecast.model.planning.timeline import FIRST_INPUT, ROWS, PlannerTimeline
from streamforecast.model.plans import single_precision
from streamforecast.model.prepare.calendar import COLUMNS, Calendar
from streamforecast.model.prepare.history import History
from streamforecast.model.settings import Settings
from streamforecast.model.times import StepTimes

FIRST_ROWS = 16  # Until then a live stream may only be guessing its period, and a replay must not differ.


class SecondStage(Stateful):
    """`wanted` is False where only inputs call for it, as the user has chosen the experts."""

    def __init__(
        self, settings: Settings, history: History, blend: Array, kinds: Array, times: StepTimes, wanted: bool
    ) -> None:
        self._blend = blend
        self._history, self._kinds, self._times, self._wanted = history, kinds, times, wanted
        self._calendar = Calendar(settings.holidays)
        self.timeline: PlannerTimeline | None = None
        self.planner: Planner | None = None
        self.plan = np.full((settings.horizon, len(settings.inputs)), np.nan, np.float32)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings, wanted = settings, self._wanted or settings.inputs
        self._designs = [choose_design(settings, dated) if wanted else None for dated in (False, True)]
        if not self.possible:
            self.timeline = self.planner = None

    @property
    def possible(self) -> bool:
        return self._designs[True] is not None

    def step(self, readings: Array, plan: Array | None) -> StackedForecast | None:
        """Take the inputs' `readings` for the history's newest row, and improve on the first stage's band, `blend`."""
        history, step = self._history, self._history.steps - 1
        design = self._designs[self._times.anchor(step) is not None] if step >= FIRST_ROWS else None
        if design is None and not len(readings):
            return None
        self.plan[:] = np.nan if plan is None else plan
        if self.timeline is None:
            self.timeline = self._new_timeline()
        timeline, calendar = self.timeline, self._describe(step, 1 + len(self.plan))
        readings = single_precision(readings)
        if self.planner:
            readings = self.planner.complete(readings)
        timeline.extend(np.concatenate([calendar[0, :FIRST_INPUT], readings])[None])
        timeline.copy_targets(history, self._kinds)
        if design is None:
            return None
        if self.planner is None or self.planner.design != design:
            self.planner = Planner(self._settings, design, timeline, history, self._blend)
            past = self._describe(step + 1 - timeline.count, timeline.count)
            timeline.known[timeline.past(), :FIRST_INPUT] = past[:, :FIRST_INPUT]
        return self.planner.step(calendar, self.plan)

    def what_if(self, plan: Array | None) -> StackedForecast | None:
        """The newest forecast again, for another plan or else for the same."""
        if self.planner is None:
            return None
        calendar = self._describe(self._history.steps - 1, 1 + len(self.plan))
        return self.planner.what_if(calendar, self.plan if plan is None else plan)

    def skip(self, steps: int) -> None:
        """Follow the history across an outage. Whole weeks of a long one are left out, so the days before it count."""
        if (timeline := self.timeline) is None:
            return
        self.plan[:] = np.nan
        week = round(7 * self.planner.design.day) if self.planner else 0
        rows = steps % week if week else min(steps, ROWS // 24)
        rows = rows if rows < ROWS // 2 else rows % round(week / 7)
        known = np.repeat(timeline.known[timeline.past(1)], rows, axis=0)
        known[:, :FIRST_INPUT] = self._describe(self._history.steps - rows, rows)[:, :FIRST_INPUT]
        timeline.extend(known)
        timeline.unbroken = 0
        if self.planner:
            self.planner.skip(rows)

    def amend(self) -> None:
        if self.timeline:
            self.timeline.copy_targets(self._history, self._kinds, ROWS)

    def _describe(self, first: int, count: int) -> Array:
        if not any(design and design.day for design in self._designs):
            return np.zeros((count, COLUMNS), np.float32)
        return self._calendar.describe(self._times.anchor(self._history.steps - 1), self._settings.period, first, count)

    def _new_timeline(self) -> PlannerTimeline:
        """With what the history knows of the rows before its newest."""
        history, timeline = self._history, PlannerTimeline(len(self._kinds), self.plan.shape[1])
        rows = max(min(history.age.max(), history.steps - history.unbroken_from.max(), ROWS), 1)
        timeline.extend(np.full((rows, timeline.known.shape[1]), np.nan))
        timeline.copy_targets(history, self._kinds, rows)
        timeline.end, timeline.count = timeline.end - 1, timeline.count - 1
        return timeline

    def state(self) -> State:
        return super().state() | {"design": self.planner and list(self.planner.design)}

    def restore(self, state: State) -> None:
        if state["timeline"]:
            self.timeline = PlannerTimeline(len(self._kinds), self.plan.shape[1])
        if state["design"] and self.timeline:
            self.planner = Planner(self._settings, Design(*state["design"]), self.timeline, self._history, self._blend)
        if self.planner and not state["planner"]["margins"]:  # A first input calls for them, and they begin afresh.
            state = state | {"planner": {name: part for name, part in state["planner"].items() if name != "margins"}}
        super().restore(state)
        if self.planner and self.timeline and state["plan"].shape != self.plan.shape:
            self.planner.response.review(self.timeline)
