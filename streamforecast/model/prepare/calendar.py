"""What the local calendar says of each step: the time of day, the weekday, and whether it is a day off."""

import threading
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Any

import numpy as np

from streamforecast.core.durations import DAY, advance
from streamforecast.core.kernel import Array
from streamforecast.extras import require_extra

TIME_OF_DAY, WEEKDAY, DAY_OFF, UNUSUAL = range(4)
COLUMNS = 4
WEEKEND = (5, 6)
ADJUSTMENT = timedelta(days=4)  # How long the recent past misleads after the clocks have changed.
BLOCK = 64  # Steps worked out beyond those that were asked for.
_looking_up = threading.Lock()  # Streams share a region's holidays, which fill in a year when it is first asked for.


class Calendar:
    """Describes steps as rows of float32:

    TIME_OF_DAY  The share of the local day that has passed.
    WEEKDAY      Monday is 0. A public holiday counts as the weekend's last day.
    DAY_OFF      1 at weekends and on public holidays.
    UNUSUAL      1 on public holidays, and for a few days after the clocks have changed.
    """

    def __init__(self, region: str | None) -> None:
        self._region = region
        self._key: Any = None
        self._first, self._rows = 0, np.empty((0, COLUMNS), np.float32)

    def describe(self, anchor: tuple[int, datetime] | None, period: float | None, first: int, count: int) -> Array:
        """Steps from `first` on. `anchor` is a step and its time; with none, days are counted from step 0."""
        key = anchor, anchor and anchor[1].tzinfo, period
        if key != self._key or not self._first <= first <= self._first + len(self._rows) - count:
            steps = range(first, first + count + BLOCK + min(count, 4 * BLOCK))
            self._key, self._first = key, first
            self._rows = np.array([self._describe(anchor, period or 0.0, step) for step in steps], np.float32)
        return self._rows[first - self._first :][:count]

    def _describe(self, anchor: tuple[int, datetime] | None, period: float, step: int) -> tuple[float, ...]:
        try:
            time = anchor and advance(anchor[1], period, step - anchor[0])
            shifted = time and time.utcoffset() != (time - ADJUSTMENT).utcoffset()
        except (OverflowError, ValueError):
            time = None
        if time is None:
            days, seconds = divmod(step * period, DAY)
            return seconds / DAY, days % 7, 0, 0
        weekday, off, holiday = _kind_of_day(time.date(), self._region)
        return (time.hour * 3600 + time.minute * 60 + time.second) / DAY, weekday, off, holiday or bool(shifted)


@lru_cache(4096)
def _kind_of_day(day: date, region: str | None) -> tuple[int, bool, bool]:
    weekend = WEEKEND if region is None else public_holidays(region).weekend
    with _looking_up:
        holiday = region is not None and day.weekday() not in weekend and day in public_holidays(region)
    return max(weekend) if holiday else day.weekday(), holiday or day.weekday() in weekend, holiday


@cache
def public_holidays(region: str) -> Any:
    """Those of a country such as "DE", or of a part of one such as "DE-BY". Raises ValueError for an unknown one."""
    require_extra("holidays")
    import holidays

    country, _, part = region.partition("-")
    known = holidays.list_supported_countries()
    if country.upper() not in known:
        raise ValueError(f"holidays needs a country's code, such as 'DE' or 'DE-BY', not {region!r:.40}")
    parts = {code.upper(): code for code in known[country.upper()]}
    if part and part.upper() not in parts:
        raise ValueError(f"holidays knows no region {region!r:.40}; {country} has: {', '.join(parts) or 'none'}")
    return holidays.country_holidays(country.upper(), subdiv=parts.get(part.upper()))
