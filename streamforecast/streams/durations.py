"""The times that a forecast is for."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from streamforecast.core.durations import DAY, MONTH, advance


def target_times(time: float, period: float, horizon: int, timezone: str | None = None) -> list[float]:
    """The times of the steps after `time`. Whole days keep the local time of day, and whole months the date."""
    steps = range(1, horizon + 1)
    if period % DAY and period % MONTH:
        return [time + step * period for step in steps]
    try:
        start = datetime.fromtimestamp(time, ZoneInfo(timezone) if timezone else None)
        if time % DAY == 0 and (start.hour or start.minute):  # Dates at midnight UTC stay there.
            start = datetime.fromtimestamp(time, UTC)
        return [advance(start, period, step).timestamp() for step in steps]
    except (ValueError, OverflowError):  # Past the calendar's last year.
        return [time + step * period for step in steps]
