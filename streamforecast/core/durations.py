"""Spans of time as people write them, and steps on the calendar."""

import math
import re
from datetime import datetime, timedelta
from numbers import Real
from typing import Any, cast

from dateutil.relativedelta import relativedelta

HOUR, DAY = 3600.0, 86400.0
MONTH = 2_629_746.0  # The Gregorian mean. A period of whole months means calendar months.
YEAR = 12 * MONTH

_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": MONTH, "y": YEAR}
_SPELLED = {"microsecond": "us", "millisecond": "ms", "second": "s", "sec": "s", "minute": "m", "min": "m"}
_SPELLED |= {"hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}
_PART = r"(\d+(?:\.\d+)?|\.\d+) *([a-z]+) *"


def parse_duration(span: float | str | timedelta) -> float:
    """Seconds, from a number of them or from text such as `250ms`, `10s`, `1h30m` or `1mo`."""
    seconds = math.nan
    if isinstance(span, timedelta):
        seconds = span.total_seconds()
    elif isinstance(span, Real) and not isinstance(span, bool):
        seconds = float(span) if abs(span) < 1e300 else math.inf
    elif isinstance(span, str) and len(span) < 100:
        text = span.strip() if span.strip().endswith("M") else span.strip().lower()  # "1M" may mean a month.
        if re.fullmatch(r"[\d.]*\d(e-?\d+)?", text) and text.count(".") < 2:
            seconds = float(text)
        elif re.fullmatch(f"(?:{_PART})+", text):
            seconds = sum(
                float(count) * _UNITS.get(_SPELLED.get(unit.removesuffix("s"), unit), math.nan)
                for count, unit in re.findall(_PART, text)
            )
    if not 1e-6 <= seconds <= 1000 * YEAR:
        raise ValueError(f"{span!r:.40} is not a span of time: write one such as 250ms, 10s, 5m, 1h, 1d or 1mo")
    return seconds


def format_duration(seconds: float) -> str:
    """The span in the largest unit that it fills evenly, as `parse_duration` reads it."""
    for unit in ("y", "mo", "d", "h", "m"):
        if seconds % _UNITS[unit] == 0:
            return f"{seconds / _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.6g}s" if seconds >= 1 else f"{seconds * 1000:.6g}ms"


def advance(start: datetime, period: float, steps: int) -> datetime:
    """So many steps on, in `start`'s zone. Whole days keep the local time of day, and whole months the date."""
    if period % MONTH == 0:
        month_end = 31 if (start + timedelta(days=1)).day == 1 else None
        return start + relativedelta(months=steps * round(period / MONTH), day=month_end)
    if period % DAY == 0:
        return start + timedelta(seconds=steps * period)
    zone: Any = start.tzinfo
    return cast(datetime, zone.fromutc(start + (timedelta(seconds=steps * period) - zone.utcoffset(start))))
