"""Times for the untimed readings of a steady device, which may have waited on their way."""

from collections.abc import Mapping
from math import inf

from streamforecast.core.state import Stateful
from streamforecast.streams.timing.grid import OVERDUE
from streamforecast.streams.timing.pace import Pace

LONGEST_WAIT = 2.0  # Seconds.

Timed = tuple[Mapping[str, float], float]


class Arrivals(Stateful):
    """A reading after a pause waits a moment. If more follow at once, they were held up, and lie a beat apart.

    If none does, the device was out, and the reading has the time of its arrival.
    """

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.waiting: list[Timed] = []
        self.backlog_until = -inf

    @property
    def deadline(self) -> float | None:
        return self.waiting[0][1] + self._window if self.waiting else None

    def take(self, values: Mapping[str, float], arrival: float, last: float) -> list[Timed]:
        """`last` is the time that the reading before was given."""
        leader, beat = self._pace.leader, self._pace.beat or 0.0
        in_backlog = arrival <= self.backlog_until
        if not (self.waiting or in_backlog) and arrival - last <= OVERDUE * beat:
            return [(values, arrival)]
        self.waiting.append((values, arrival))
        if not in_backlog and sum(leader in other for other, _ in self.waiting) < 2:
            return []
        timed, time = [], self._pace.heard or last
        for other, arrived in self.release():
            time = min(time + beat, arrived) if leader in other else time
            timed.append((other, time))
        self.backlog_until = arrival + self._window if time < arrival else -inf
        return timed

    def release(self) -> list[Timed]:
        waiting, self.waiting = self.waiting, []
        return waiting

    @property
    def _window(self) -> float:
        return min((self._pace.beat or inf) / 2, LONGEST_WAIT)
