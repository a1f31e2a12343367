"""Times that name no zone, placed in one."""

import re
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


class WallClock:
    """Turns a column's wall-clock seconds into epoch seconds, row after row."""

    def __init__(self, zone: tzinfo, *, newest_first: bool, repeats: bool) -> None:
        self.zone = zone
        self._direction = -1 if newest_first else 1
        self._repeats = repeats
        self._day = -1e18
        self._offset: float | None = None
        self._last: float | None = None

    def place(self, wall: float) -> float:
        if not 0 <= wall - self._day < DAY:
            self._day = wall - wall % DAY
            offsets = {self._offset_at(self._day, 0), self._offset_at(self._day + DAY, 1)}
            self._offset = offsets.pop() if len(offsets) == 1 else None
        if self._offset is not None:
            return wall - self._offset
        self._last = self._on_day_of_change(wall)
        return self._last

    def _offset_at(self, wall: float, fold: int) -> float:
        moment = (WALL_EPOCH + timedelta(seconds=wall)).replace(tzinfo=self.zone, fold=fold)
        return (moment.utcoffset() or timedelta()).total_seconds()

    def _on_day_of_change(self, wall: float) -> float:
        before, after = self._offset_at(wall, 0), self._offset_at(wall, 1)
        if before < after:
            # The zone skips this hour and the logger did not, so the logger never changes its clock.
            self._offset = before if self._direction > 0 else after
            self.zone = timezone(timedelta(seconds=self._offset))
            return wall - self._offset
        first, second = (wall - before, wall - after)[:: self._direction]
        if self._last is None:
            return first
        went_back = (self._last - first) * self._direction
        return second if 0 < went_back <= 2 * (before - after) or (went_back == 0 and not self._repeats) else first
