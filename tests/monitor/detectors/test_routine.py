from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.fixtures.monitors import changes, monitor_for, noise

DAY = 48
MONDAY = datetime(2026, 3, 2, tzinfo=ZoneInfo("Europe/Berlin"))  # The clocks go forward on its 28th day.


def office(days):
    """Half-hourly load, high from 8 to 18 o'clock local time on weekdays."""
    times = [datetime.fromtimestamp(MONDAY.timestamp() + 1800 * t, MONDAY.tzinfo) for t in range(days * DAY)]
    return np.array([[10.0 + 40 * (time.weekday() < 5 and 8 <= time.hour < 18)] for time in times]) + noise(
        len(times), 1
    )


def watch(values, **options):
    return changes(monitor_for("a", period=1800, start=MONDAY, **options), values)


def test_weekends_and_a_change_of_the_clocks_are_routine():
    assert watch(office(42)) == []


@pytest.mark.parametrize(("level", "word"), [(10, "low"), (50, "high")])
def test_a_building_left_off_or_on_for_a_day(level, word):
    values = office(26)
    values[23 * DAY : 24 * DAY] = level + noise(DAY, 1, seed=1)
    opened, closed = watch(values)
    assert opened.message.startswith(f"a is {word} for this time of day")
    assert 23 * DAY - 8 <= opened.since < 23.5 * DAY
    assert (closed.closed, closed.until // DAY) == ("recovered", 24)


def test_a_dead_inverter_does_not_recover_at_night():
    rows = np.arange(16 * DAY)
    sun = (
        4000
        * np.clip(-np.cos(2 * np.pi * rows / DAY), 0, None)
        * np.random.default_rng(0).uniform(0.6, 1, 16).repeat(DAY)
    )
    sun[12 * DAY : 15 * DAY] *= 0.01
    opened, closed = watch(sun[:, None])
    assert opened.since < 12.5 * DAY
    assert (closed.closed, closed.until // DAY) == ("recovered", 15)


def test_a_fault_that_recurs_alerts_each_time():
    values = office(26)
    for day in 15, 18, 23:
        values[day * DAY : day * DAY + 14] += 40
    assert [round(alert.since / DAY) for alert in watch(values) if alert.closed] == [15, 18, 23]


def test_a_holiday_that_is_an_input_explains_an_idle_day():
    values = np.column_stack([office(26), np.arange(26 * DAY) // DAY == 23])
    values[23 * DAY : 24 * DAY, 0] = 10 + noise(DAY, 1, seed=1)[:, 0]
    assert watch(values, inputs=["holiday"]) == []


def test_one_still_day_that_was_missed_does_not_excuse_the_next():
    values = office(32)
    for day in 2, 29:
        values[day * DAY : (day + 1) * DAY] = 30 + noise(DAY, 1, seed=day) / 10
    assert [alert.since // DAY for alert in watch(values) if alert.closed] in ([28], [29])


def test_a_small_steady_leak_shows_in_the_first_night():
    rng, hours = np.random.default_rng(0), np.arange(19 * DAY) % DAY / 2
    use = (hours >= 6) * (hours < 23) * rng.exponential(0.2, len(hours)) + 2.4 * (hours == 7)
    use[18 * DAY :] += 0.3
    *_, alert = watch(use[: 18 * DAY + 8, None])
    assert (alert.closed, alert.since // DAY) == (None, 18)
    assert alert.message.startswith("a is high for this time of day")
