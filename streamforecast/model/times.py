"""The time of each step, from the times that the model was told. It reads no clock."""

from bisect import bisect_right
from datetime import datetime, timedelta, timezone, tzinfo
from operator import itemgetter
from typing import Any
from zoneinfo import ZoneInfo

from streamforecast.core.durations import advance
from streamforecast.model.rows import STORED_ROWS


class StepTimes:
    """Steps whose time was given, in order. The others are whole periods from the nearest one before them.

    Older ones are kept, so that stored rows are learned again at the times that they had.
    """

    def __init__(self) -> None:
        self._anchors: list[tuple[int, datetime]] = []

    def at(self, step: int, period: float | None) -> datetime | None:
        """None if it cannot be told, or lies outside the calendar."""
        if not (self._anchors and period):
            return None
        known, time = self._anchors[max(bisect_right(self._anchors, step, key=itemgetter(0)) - 1, 0)]
        try:
            return advance(time, period, step - known)
        except (OverflowError, ValueError):
            return None

    def anchor(self, step: int) -> tuple[int, datetime] | None:
        """The last step up to this one whose time was given, and that time: what was known then."""
        if not self._anchors:
            return None
        place = bisect_right(self._anchors, step, key=itemgetter(0))
        return self._anchors[place - 1] if place else None

    def set(self, step: int, when: datetime, period: float | None) -> None:
        if not isinstance(when, datetime) or when.tzinfo is None:
            raise TypeError(f"a time needs its zone, as datetime(2026, 3, 2, tzinfo=ZoneInfo('UTC')) has, not {when!r}")
        when = datetime.fromtimestamp(when.timestamp(), _zone(_zone_key(when.tzinfo)))
        expected = self.at(step, period)
        if expected and (expected.timestamp(), expected.tzinfo) == (when.timestamp(), when.tzinfo):
            return
        place = bisect_right(self._anchors, step - 1, key=itemgetter(0))
        replaces = place < len(self._anchors) and self._anchors[place][0] == step
        self._anchors[place : place + replaces] = [(step, when)]
        del self._anchors[: -STORED_ROWS - 1]

    def state(self) -> list[Any]:
        return [[step, time.timestamp(), _zone_key(time.tzinfo)] for step, time in self._anchors]

    def restore(self, state: list[Any]) -> None:
        self._anchors = [(step, datetime.fromtimestamp(time, _zone(key))) for step, time, key in state]


def _zone_key(zone: Any) -> str | float:
    """The name of a zone from zoneinfo or pytz, or the seconds of a fixed offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError(f"the zone {zone!r} cannot be saved: give it as ZoneInfo('Europe/Berlin'), or a fixed offset")
    return float(offset.total_seconds())


def _zone(key: str | float) -> tzinfo:
    return ZoneInfo(key) if isinstance(key, str) else timezone(timedelta(seconds=key))
