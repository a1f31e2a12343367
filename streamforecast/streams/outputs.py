"""What a pipeline returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from streamforecast.core.kernel import Array
    from streamforecast.model import Forecast
    from streamforecast.monitor import Alert, Report
    from streamforecast.streams.past import Block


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

    @property
    def forecast(self) -> Forecast:
        return self.report.forecast

    @property
    def channels(self) -> tuple[str, ...]:
        return self.report.forecast.channels

    @property
    def values(self) -> Array:
        """The row, with NaN for what is missing."""
        return self.report.readings


class AlertEvent(NamedTuple):
    """An alert that has just opened, or has closed if `alert.closed` says how."""

    stream: str
    time: float | None
    row: int
    alert: Alert

    @property
    def since(self) -> float | None:
        return self.alert.since_time


class Result(NamedTuple):
    steps: list[Step]
    alerts: list[AlertEvent]
    amended: list[Block]  # Rows that came late, for steps that have passed.
