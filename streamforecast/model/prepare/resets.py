"""Learns when a counter goes back to zero, if it does so on a schedule."""

from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np
from dateutil.relativedelta import relativedelta

from streamforecast.core.durations import DAY, MONTH
from streamforecast.core.kernel import kernel

HOURS_A_DAY, DAYS_A_WEEK = 24, 7
LEEWAY = 0.05  # The share of a cycle by which a reset may be early or late, as when the clocks change.
MISSES = 2  # So many resets that fail to come end a schedule.
JUST = 0.01  # Of a step.
INERTIA = 8  # The first estimate of a cycle counts for so many resets.
MONTHLY = 3  # Resets in a row on one date of the month, which prove it even after others that were not.

# Times are in steps. They have fractions, since an hour need not be a whole number of them.
SCHEDULE = np.dtype(
    [
        ("cycle", "f8"),  # 0 while there is no schedule.
        ("due", "f8"),  # The next reset. It shows in the first row at or after this.
        ("start", "f8"),  # What the counter reads just after a reset.
        ("misses", "i8"),
        ("resets", "i8"),
        ("last_step", "i8"),
        ("last_wait", "i8"),  # The steps without a reading in which the last reset may have happened.
        ("interval", "i8"),
        ("monthly", "i8"),  # The latest intervals that were whole months.
        ("noted", "?"),  # A reset that `follow_calendar` has yet to see.
    ],
    align=True,
)


@kernel
def is_near(schedule: np.record, step: int, waited: int) -> bool:
    """Whether a reset in the `waited` steps up to this one is on schedule."""
    return schedule.cycle > 0 and abs(_nearest(schedule, step) - step) <= max(LEEWAY * schedule.cycle, waited + 0.5)


@kernel
def note_reset(schedule: np.record, step: int, waited: int, reading: float, day: int) -> None:
    """`day` is the steps in one, or 0."""
    interval, slack = step - schedule.last_step, waited + schedule.last_wait - 1
    repeats = schedule.resets > 1 and abs(interval - schedule.interval) <= min(slack, interval // 4)
    if is_near(schedule, step, waited) and not (repeats and schedule.misses and interval > 1.5 * schedule.cycle):
        _keep_in_step(schedule, step, waited)
    elif schedule.resets:
        cycle = _calendar_cycle(interval, slack, day)
        if repeats and abs(cycle - interval) > slack:
            cycle = (interval + schedule.interval) / 2
        if cycle:
            schedule.cycle, schedule.due, schedule.misses = cycle, step + cycle, 0
    if waited == 1:
        schedule.start = reading if schedule.resets == 0 else min(reading, (schedule.start + reading) / 2)
    schedule.resets, schedule.interval = schedule.resets + 1, interval
    schedule.last_step, schedule.last_wait, schedule.noted = step, waited, True


def follow_calendar(schedule: np.record, time_of: Callable[[int], datetime | None], period: float | None) -> None:
    """Date the next reset by the local calendar, whose months and days are not all of one length."""
    step, interval, schedule["noted"] = int(schedule["last_step"]), int(schedule["interval"]), False
    if not (period and schedule["resets"] > 1 and (time := time_of(step)) and (before := time_of(step - interval))):
        return
    months, days = round(interval * period / MONTH), schedule["cycle"] * period / DAY
    schedule["monthly"] = schedule["monthly"] + 1 if months and time.day == before.day else 0
    at_midnight = 3600 * time.hour + 60 * time.minute <= period and schedule["last_wait"] == 1
    if schedule["monthly"] >= min(schedule["resets"] - 1, MONTHLY):
        schedule["cycle"], schedule["misses"] = schedule["cycle"] or interval, 0
        following = time + relativedelta(months=months)
    elif at_midnight and days and abs(days - round(days)) < JUST < round(days):
        following = time + timedelta(days=round(days))
        if following.utcoffset() == time.utcoffset():
            return
    else:
        return
    schedule["due"] = step + round((following.timestamp() - time.timestamp()) / period)


@kernel
def pass_due(schedule: np.record, step: int, missed: bool) -> None:
    """Move on to the next reset, now that this one's time has passed without a sign of it."""
    schedule.due += schedule.cycle * (np.floor((step - schedule.due) / schedule.cycle) + 1)
    schedule.misses += missed
    if schedule.misses >= MISSES:
        schedule.cycle = 0


@kernel
def _nearest(schedule: np.record, step: int) -> float:
    return float(schedule.due + schedule.cycle * np.rint((step - schedule.due) / schedule.cycle))


@kernel
def _keep_in_step(schedule: np.record, step: int, waited: int) -> None:
    """A reset that is less than a step off corrects the cycle, and one that is further off moves the whole schedule."""
    expected = _nearest(schedule, step)
    time = min(max(expected, step - waited + JUST), step)
    if abs(time - expected) < 1 - JUST:
        schedule.cycle += (time - expected) / (schedule.resets + INERTIA)
    schedule.due, schedule.misses = time + schedule.cycle, 0


@kernel
def _calendar_cycle(interval: int, slack: int, day: int) -> float:
    """An hour, a day or a week needs no second interval. A dry day hides a reset, so a few days count as one."""
    hour, days = day / HOURS_A_DAY, np.rint(interval / max(day, 1))
    if hour >= 2 and abs(interval - hour) < min(slack, hour / 2):
        return hour
    if day >= 2 and 1 <= days <= DAYS_A_WEEK and abs(interval - days * day) <= min(slack, day // 4):
        return DAYS_A_WEEK * day if days == DAYS_A_WEEK else day
    return 0.0
