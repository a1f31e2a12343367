"""When a stream has been quiet for too long, by its own habits."""

from streamforecast.core.state import Stateful
from streamforecast.streams.timing.pace import FIRST_FEW

LEAST_SECONDS, LEAST_INTERVALS, ON_CHANGE_INTERVALS = 10.0, 10, 100
OVER_LONGEST = 3  # Times the longest recent pause.


class Silence(Stateful):
    def __init__(self, after: float | None) -> None:
        self._after = after
        self.last: float | None = None
        self.listening_since: float | None = None
        self.asleep_at: float | None = None  # The latest time at which the present pause was a nightly habit.
        self.readings = 0
        self.longest = 0.0
        self.raised = False

    def hear(self, now: float) -> None:
        if self.last is not None and self.listening_since is None:
            pause = now - self.last
            if self.asleep_at is not None:  # A night is allowed for already, but a weekend is not.
                pause *= self.raised
            elif self.raised:  # One outage raises the bar only so far, or the next would pass unnoticed.
                pause = min(pause, OVER_LONGEST * self.longest)
            self.longest = max(pause, 0.999 * self.longest)
        self.last, self.listening_since, self.asleep_at, self.raised = now, None, None, False
        self.readings += 1

    def is_usual(self, now: float) -> bool:
        """Whether the stream has lately had pauses as long as the present one. Then no deadline has passed."""
        return not self._after and self.last is not None and now - self.last <= self.longest

    def deadline(self, interval: float | None, on_change: bool) -> float | None:
        """`interval` is the usual one between readings."""
        if self.raised or self.last is None or not (self._after or self.readings > FIRST_FEW):
            return None
        intervals = ON_CHANGE_INTERVALS if on_change else LEAST_INTERVALS
        patience = self._after or max(LEAST_SECONDS, intervals * (interval or 0), OVER_LONGEST * self.longest)
        return max(self.last, self.listening_since or self.last, self.asleep_at or self.last) + patience
