"""A live stream's plans, which come at times of their own, and what they say of its steps."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from streamforecast_connectors.payloads.plans import MAX_TIMES, Plan

from streamforecast.core.durations import DAY
from streamforecast.core.state import State

KEPT_PAST = 2 * DAY  # For readings that come late.
LAST_SWITCH = DAY  # How long the last value stands, in a plan that only lists switches.
FEW_LEVELS = 3
INSTANT = 1e-4  # The seconds that a switch takes.
_WITHIN_STEP = (np.arange(24) + 0.5) / 24  # Where a step's mean is sampled.


class Schedules:
    """Each input's course is a line through some knots, (2, n): their times and their values. NaN breaks it."""

    def __init__(self) -> None:
        self._knots: dict[str, NDArray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._knots

    def revise(self, name: str, plan: Plan, now: float | None, is_state: bool) -> bool:
        """Replace the course from the plan's first time on, or all of it by an empty plan. False if it is stale."""
        if not len(plan.times):
            self._knots.pop(name, None)
            return True
        knots = _knots(plan._replace(hold=True) if is_state and plan.hold is None else plan)
        if now is not None and knots[0, -1] < now:
            return False
        if (old := self._knots.get(name)) is not None:
            switch = knots[0, 0] - INSTANT
            first = np.searchsorted(old[0], min(switch, switch if now is None else now) - KEPT_PAST)
            before = old[:, max(first - 1, 0) : np.searchsorted(old[0], switch)][:, -2 * MAX_TIMES :]
            knots = np.column_stack([before, (switch, _course(old, switch)), knots])
        self._knots[name] = knots
        return True

    def at(self, names: Sequence[str], times: Sequence[float], span: float, methods: Mapping[str, str]) -> NDArray:
        """(times, names): the mean over `span` from each time on, if most of that is known. A span of 0 is a moment."""
        table = np.full((len(times), len(names)), np.nan)
        for column, name in enumerate(names):
            if (knots := self._knots.get(name)) is not None:
                values = _step_means(knots, times, span) if span else _course(knots, times)
                table[:, column] = values.round() if methods.get(name) == "state" else values
        return table

    def ends_before(self, name: str, time: float) -> bool:
        return name in self._knots and self._knots[name][0, -1] < time

    def state(self) -> State:
        return {"names": list(self._knots), "knots": {str(n): knots for n, knots in enumerate(self._knots.values())}}

    def restore(self, state: State, name_now: Callable[[str], str]) -> None:
        self._knots = {name_now(name): state["knots"][str(n)] for n, name in enumerate(state.get("names", ()))}


def _course(knots: NDArray, times: Sequence[float] | NDArray) -> NDArray:
    return np.interp(times, knots[0], knots[1], np.nan, np.nan)


def _step_means(knots: NDArray, times: Sequence[float], span: float) -> NDArray:
    values = _course(knots, np.add.outer(times, span * _WITHIN_STEP))
    known = np.isfinite(values).sum(1)
    return np.nansum(values, 1) / np.where(2 * known >= len(_WITHIN_STEP), known, np.nan)


def _knots(plan: Plan) -> NDArray:
    times, values = np.array(plan.times, float), np.array(plan.values, float)
    intervals = np.diff(times)
    even = len(intervals) > 1 and np.isclose(intervals[1:], intervals[:-1], 0.05).mean() >= 0.5
    if not (plan.hold or (plan.hold is None and (not even or _has_levels(values)))):
        return np.array([times, values])
    end = times[-1] + (INSTANT if np.isnan(values[-1]) else intervals[-1] if even else LAST_SWITCH)
    ends = np.maximum(np.r_[times[1:], end] - INSTANT, times)
    return np.array([np.column_stack([times, ends]).ravel(), values.repeat(2)])


def _has_levels(values: NDArray) -> bool:
    """As a set point has, and the weather has not. The zeros of a night show neither."""
    repeats = (values[1:] == values[:-1])[values[1:] != 0]
    return len(set(values[np.isfinite(values)])) <= min(FEW_LEVELS, len(values) - 1) or 2 * repeats.sum() > len(repeats)
