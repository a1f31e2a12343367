"""Steps as spans of clock time: a step's number follows from its time, and its time from its number."""

from datetime import UTC, datetime, timedelta
from math import floor
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from streamforecast.core.durations import DAY, HOUR, MONTH, advance

_MONDAY = datetime(2001, 1, 1)  # It begins a week, a month and a year.


class Lattice(NamedTuple):
    """Step `first` is at `origin`. With `local`, steps are counted on the clock of `zone`, through daylight saving."""

    period: float
    origin: float
    first: int = 0
    local: bool = False
    zone: str | None = None

    @classmethod
    def round(cls, period: float, time: float, zone: str | None) -> Self:
        """The one whose steps begin at round local times, with step 0 around `time`."""
        wall = _wall(time, zone)
        if period % HOUR == 0 < period - HOUR or period % MONTH == 0:
            lattice = cls(period, _epoch(_MONDAY, zone), 0, True, zone)
            return lattice._replace(first=-floor(lattice.position(time)))
        return cls(period, round(time - (wall - _MONDAY).total_seconds() % period, 6))

    def position(self, time: float) -> float:
        """In steps, with a fraction."""
        if not self.local:
            return self.first + (time - self.origin) / self.period
        wall = _wall(time, self.zone)
        if self.period % MONTH:
            return self.first + (wall - _MONDAY).total_seconds() / self.period
        months = 12 * (wall.year - _MONDAY.year) + wall.month - 1 + (wall.day - 1) / 31
        return self.first + months * MONTH / self.period

    def containing(self, time: float) -> int:
        return floor(self.position(time) + 1e-6 / self.period)

    def time(self, step: int) -> float:
        steps = step - self.first
        if not self.local:
            time = self.origin + steps * self.period
            return round(time, 6) if time % 1 else time  # Rounding is slow.
        if self.period % MONTH:
            return _epoch(_MONDAY + timedelta(seconds=steps * self.period), self.zone)
        return _epoch(advance(_MONDAY, self.period, steps), self.zone)


def target_times(time: float, period: float, horizon: int, timezone: str | None = None) -> list[float]:
    """The times of the steps after `time`. Round local times stay round, days keep their hour and months their date."""
    steps = range(1, horizon + 1)
    try:
        if period % DAY == 0 or period % MONTH == 0:
            start = datetime.fromtimestamp(time, ZoneInfo(timezone) if timezone else None)
            if time % DAY == 0 and (start.hour or start.minute):  # Dates at midnight UTC stay there.
                start = datetime.fromtimestamp(time, UTC)
            return [advance(start, period, step).timestamp() for step in steps]
        if period > HOUR and (lattice := Lattice.round(period, time, timezone)).time(0) == time:
            return list(map(lattice.time, steps))
    except (ValueError, OverflowError):  # Past the calendar's last year.
        pass
    return [time + step * period for step in steps]


def _wall(time: float, zone: str | None) -> datetime:
    return datetime.fromtimestamp(time, ZoneInfo(zone) if zone else None).replace(tzinfo=None)


def _epoch(wall: datetime, zone: str | None) -> float:
    return wall.replace(tzinfo=ZoneInfo(zone) if zone else None).timestamp()
