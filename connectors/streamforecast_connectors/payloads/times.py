"""Timestamps in their usual spellings."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

from ..text.times import EPOCH_UNITS, ORDERS, WALL_EPOCH, midnight, split_stamp

# In order of preference, as `devices.plain` spells them.
TIME_NAMES = (
    *("timestamp", "time_stamp", "@timestamp", "ts", "time", "_time", "datetime", "date_time", "epoch", "unixtime"),
    *("unix_time", "unix", "timestamp_ms", "time_ms", "ts_ms", "epoch_ms", "timestamp_utc", "time_utc", "dateutc"),
    *("utc", "measured_at", "observed_at", "sampled_at", "recorded_at", "source_timestamp", "sample_time"),
    *("event_time", "date", "t", "dt"),
)
# These may as well be temperatures, so they are channels unless they hold a time.
DOUBTFUL_NAMES = ("t", "dt")

_YEAR_2000, _YEAR_2286 = 946_684_800, 1e10
_FIRST_SET_YEAR, _LAST_YEAR = 1972, 9000
_LONGEST = 96
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_TIME_OF_DAY = re.compile(r"[0-9]:[0-9]{2}|[0-9]T[0-9]{4}")


def from_epoch(number: float) -> float | None:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size. None for a count since power-on."""
    for per_second in EPOCH_UNITS.values():
        if _YEAR_2000 <= number / per_second < _YEAR_2286:
            return number / per_second
    return None


def read_time(value: object, zone: tzinfo | None, near: float) -> float | None:
    """Epoch seconds, or None if this is no time or the device's clock is not set.

    Of two ways to read it (the hour that daylight saving repeats; 03/10 against 10/03), that closer to `near` wins.
    """
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if isinstance(value, float):
        if not 2e13 <= value < 2.1e13:
            return from_epoch(value)
        digits = f"{value:.0f}"
        value = f"{digits[:8]}T{digits[8:]}"
    if not isinstance(value, str) or len(value) > _LONGEST or not _TIME_OF_DAY.search(value):
        return None
    candidates = []
    for moment in _parse(value.strip()):
        if not _FIRST_SET_YEAR <= moment.year < _LAST_YEAR:
            continue
        if moment.tzinfo:
            candidates.append(moment.timestamp())
        else:
            candidates += [moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
    return min(candidates, key=lambda time: abs(time - near), default=None)


def _parse(text: str) -> list[datetime]:
    try:
        return [datetime.fromisoformat(text)]
    except ValueError:
        return _parse_loosely(text)


def _parse_loosely(text: str) -> list[datetime]:
    with suppress(ValueError):
        day, clock, offset = split_stamp(text)
        zone = None if offset is None else timezone(timedelta(seconds=offset))
        starts = filter(None, {midnight(day, order) for order in (["dmy"] if "." in day else ORDERS.values())})
        if clock is not None:
            return [WALL_EPOCH.replace(tzinfo=zone) + timedelta(seconds=start + clock) for start in starts]
    return []
