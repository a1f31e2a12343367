"""Times that name no zone, placed in one."""

import math
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ...text.times import DAY, WALL_EPOCH, zone_offset
from ..options import FileError

_NAMED_OFFSET = re.compile(r"\b(?:UTC|GMT)(?: ?[-+\u2212]\d\d?(?::?\d\d)?)?\b|\b[A-Z]{2,3}[TZ]\b|^[-+]\d\d?:?\d\d$")


def zone_in(text: str) -> tzinfo | None:
    """The zone in a column's name, such as "Date Time, GMT-08:00"."""
    for place in re.findall(r"[A-Z][a-z]+(?:/[A-Z]\w+){1,2}", text):
        with suppress(ZoneInfoNotFoundError, OSError):
            return ZoneInfo(place)
    if re.search(r"[A-Z]{3}/[A-Z]{3}", text):  # "CET/CEST" is local time
        return None
    match = _NAMED_OFFSET.search(re.sub(r"(?i)(?<![a-z])utc", " UTC", text))
    offset = zone_offset(match[0]) if match else None
    return None if offset is None else timezone(timedelta(seconds=offset))


def find_zone(name: str | None) -> tzinfo:
    """The named zone, or the machine's."""
    if name is None:
        from tzlocal import get_localzone

        try:
            return get_localzone()
        except (ZoneInfoNotFoundError, ValueError):  # TZ may hold a POSIX rule in place of a name
            return datetime.now().astimezone().tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if zone := zone_in(name):
            return zone
        raise FileError(f"--timezone {name} is unknown: write it like Europe/Berlin, UTC or +05:30") from None


def is_repeated(zone: tzinfo, wall: float) -> bool:
    """Whether the zone's clocks show this time twice."""
    return offset_at(zone, wall, 0) > offset_at(zone, wall, 1)


def offset_at(zone: tzinfo, wall: float, fold: int) -> float:
    moment = (WALL_EPOCH + timedelta(seconds=wall)).replace(tzinfo=zone, fold=fold)
    return (moment.utcoffset() or timedelta()).total_seconds()


class WallClock:
    """Turns a column's wall-clock seconds into epoch seconds, row after row.

    `sensor` tells whose a row is. It is None if one sensor's rows often share a time, so that this means nothing.
    """

    def __init__(
        self, zone: tzinfo, *, newest_first: bool = False, sensor: Callable[[list[str]], Hashable] | None = None
    ) -> None:
        self.zone, self._sensor = zone, sensor
        self.doubled = False
        self._direction = -1 if newest_first else 1
        self._day = -1e18
        self._offset: float | None = None
        self._last = -self._direction * math.inf
        self._sensors_at_last: set[Hashable] = set()

    def place(self, wall: float, cells: list[str]) -> float:
        if not 0 <= wall - self._day < DAY:
            self._day, self.doubled = wall - wall % DAY, False
            offsets = {offset_at(self.zone, self._day, 0), offset_at(self.zone, self._day + DAY, 1)}
            self._offset = offsets.pop() if len(offsets) == 1 else None
        return self._on_day_of_change(wall, cells) if self._offset is None else wall - self._offset

    def _on_day_of_change(self, wall: float, cells: list[str]) -> float:
        before, after = offset_at(self.zone, wall, 0), offset_at(self.zone, wall, 1)
        if before < after:
            # The zone skips this hour and the logger did not, so the logger never changes its clock.
            self._offset = before if self._direction > 0 else after
            self.zone = timezone(timedelta(seconds=self._offset))
            return wall - self._offset
        first, second = (wall - before, wall - after)[:: self._direction]
        went_back = (self._last - first) * self._direction
        if went_back:
            self._sensors_at_last.clear()
        if self._sensor:
            self.doubled = first != second and self._sensor(cells) in self._sensors_at_last
            self._sensors_at_last.add(self._sensor(cells))
        if self.doubled:
            return second
        self._last = second if 0 < went_back <= 2 * (before - after) else first
        return self._last
