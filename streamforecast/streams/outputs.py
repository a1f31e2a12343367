"""What a pipeline returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, NamedTuple

from streamforecast.streams.timing.lattice import target_times

if TYPE_CHECKING:
    from streamforecast.core.kernel import Array
    from streamforecast.model import Forecast
    from streamforecast.monitor import Alert, Report
    from streamforecast.streams.past import Block
    from streamforecast.streams.planning.totals import WindowTotal


@dataclass(eq=False, slots=True)
class Step:
    """One row and what came of it. `row` counts steps from 0, with those in gaps."""

    stream: str
    row: int
    time: float | None
    period: float | None
    steps_seen: int
    level: float
    report: Report
    era: int = 0  # See `eras.py`.
    timezone: str | None = None
    plan: Array | None = None  # The inputs' next values, (horizon, inputs). None if there are no inputs.
    _times: list[float] | None = None
    waiting: Mapping[str, float] | None = None  # The values of channels that have yet to join the model.
    totals: Mapping[str, Mapping[str, WindowTotal]] | None = None  # By channel and name.

    @property
    def forecast(self) -> Forecast:
        return self.report.forecast

    @property
    def channels(self) -> tuple[str, ...]:
        return self.report.forecast.channels

    @property
    def times(self) -> list[float] | None:
        """Of the steps ahead."""
        if self._times is None and self.time is not None and self.period:
            self._times = target_times(self.time, self.period, len(self.report.forecast.point), self.timezone)
        return self._times

    @property
    def inputs(self) -> dict[str, float]:
        return {} if self.plan is None else self.forecast.inputs

    @property
    def values(self) -> Array:
        """The row, with NaN for what is missing."""
        return self.report.readings

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the values that are stored."""
        return (*self.channels, *self._others) if self.waiting or self.plan is not None else self.channels

    def numbers(self) -> list[float]:
        """The row as a `Block` has it."""
        numbers = [self.row, nan if self.time is None else self.time, *self.report.readings.tolist()]
        return [*numbers, *self._others.values()] if self.waiting or self.plan is not None else numbers

    @property
    def _others(self) -> dict[str, float]:
        return {**self.inputs, **(self.waiting or {})}


class AlertEvent(NamedTuple):
    """An alert that has just opened, or has closed if `alert.closed` says how."""

    stream: str
    time: float | None
    row: int
    alert: Alert


class Result(NamedTuple):
    steps: list[Step]
    alerts: list[AlertEvent]
    amended: list[Block]  # Rows that came late, for steps that have passed.
