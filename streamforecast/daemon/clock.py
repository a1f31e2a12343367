"""The time of arrivals and deadlines."""

import time

SLEW = 0.001  # While it is ahead of the machine's clock, it runs slow by this share.


class Clock:
    """The machine's clock, except that it never runs backwards or stands still.

    When that one is set back, this goes on from where it was, so no deadline is put off and no step comes twice.
    """

    def __init__(self) -> None:
        self._last = (time.time(), time.monotonic())
        self.ahead = 0.0  # seconds, of the machine's clock, when it was last read

    def now(self) -> float:
        before, then = self._last
        wall, steady = time.time(), time.monotonic()
        self._last = (now := max(wall, before + (steady - then) * (1 - SLEW)), steady)
        self.ahead = now - wall
        return now

    def not_before(self, moment: float) -> None:
        """An earlier run has used this time."""
        self._last = (max(self.now(), moment), time.monotonic())
