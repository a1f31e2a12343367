"""When a stream has been quiet for too long, by its own habits."""

from streamforecast.core.state import Stateful
from streamforecast.streams.timing.pace import FIRST_FEW

LEAST_SECONDS, LEAST_PERIODS, ON_CHANGE_PERIODS = 10.0, 10, 100
OVER_LONGEST = 3  # Times the longest recent pause.


class Silence(Stateful):
    def __init__(self, after: float | None) -> None:
        self._after = after
        self.last: float | None = None
        self.listening_since: float | None = None
        self.readings = 0
        self.longest = 0.0
        self.raised = False

    def hear(self, now: float) -> None:
        if self.last is not None and self.listening_since is None:
            # One outage raises the bar only so far, or the next would pass unnoticed.
            pause = min(now - self.last, OVER_LONGEST * self.longest) if self.raised else now - self.last
            self.longest = max(pause, 0.999 * self.longest)
        self.last, self.listening_since, self.raised = now, None, False
        self.readings += 1

    def deadline(self, period: float | None, on_change: bool) -> float | None:
        if self.raised or self.last is None or not (self._after or self.readings > FIRST_FEW):
            return None
        periods = ON_CHANGE_PERIODS if on_change else LEAST_PERIODS
        patience = self._after or max(LEAST_SECONDS, periods * (period or 0), OVER_LONGEST * self.longest)
        return max(self.last, self.listening_since or self.last) + patience
