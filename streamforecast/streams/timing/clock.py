"""Whether a stream's steps are spans of time or simply its readings, and what its arrival times are worth."""

from collections.abc import Collection, Set

from streamforecast.core.state import Stateful
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.holds import LEAST_INTERVALS, Holds
from streamforecast.streams.timing.pace import BURST, Pace

SHORTEST_PACE = 0.05  # Seconds. Untimed readings that come faster are a burst, and show no pace.
CATCH_UP = 2.0  # Seconds after a reconnection in which a backlog begins to arrive.


class ClockChoice(Stateful):
    """A stream is a sequence until something calls for a grid, and then stays on that."""

    def __init__(self, settings: StreamSettings, pace: Pace, holds: Holds) -> None:
        self._settings, self._pace, self._holds = settings, pace, holds
        self._given = "grid" if settings.joined else settings.clock
        self.called_for = False
        self.timestamped = False
        self.backlog_until: float | None = None

    @property
    def on_grid(self) -> bool:
        return self._given == "grid" if self._given else self.called_for

    @property
    def credible(self) -> bool:
        """Whether the period is more than the pace of a burst."""
        pace = self._pace
        return bool(self.timestamped or self._settings.period or pace.lengthened) or (pace.period or 0) >= BURST

    @property
    def keeps_beat(self) -> bool:
        """Whether untimed readings are so steady that those of a backlog can be given their times."""
        pace = self._pace
        steady = pace.known and pace.steady and (pace.beat or 0) >= BURST
        return steady and self.on_grid and not (self.timestamped or self._holds.may_pause)

    def consider(self, channels: Set[str], heard: Collection[str], stamped: bool, live: bool) -> None:
        """Call for a grid if this reading shows the need. `heard` are the channels of those before it."""
        settings, pace = self._settings, self._pace
        if stamped:
            self.called_for = not (pace.known and heard)
        elif live:
            partial = not pace.known and not channels >= set(heard)
            slow = pace.known and (pace.median >= BURST or pace.lengthened)
            sure = pace.count >= LEAST_INTERVALS and pace.median >= (SHORTEST_PACE if pace.known else BURST)
            several = sure and 2 * pace.median < (settings.period or 0)
            self.called_for = bool(partial or slow or several or self._holds.on_change or settings.hold)

    def resume(self, now: float, backlog: bool) -> None:
        self.backlog_until = now + CATCH_UP if backlog or self.timestamped else None

    def in_backlog(self, arrival: float | None) -> bool:
        """A backlog lasts for as long as readings come much faster than the device sends them."""
        if arrival is None or self.backlog_until is None or arrival > self.backlog_until:
            self.backlog_until = None
            return False
        self.backlog_until = max(self.backlog_until, arrival + min((self._pace.beat or 0.0) / 4, 1.0))
        return True
