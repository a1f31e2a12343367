"""Finding the period, and keeping to it through jitter and drift."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast.core.durations import DAY, MONTH
from streamforecast.streams import Assembler, StreamSettings
from tests.fixtures.timing import EPOCH


@pytest.mark.parametrize("period", [0.001, 0.004, 1 / 256, 0.1, 1, 7, 60, 1234, 3600, DAY, 7 * DAY, 28 * DAY])
def test_each_regular_reading_is_a_row_at_once(driver, period):
    stream, times = driver(), [period * step for step in range(200)]
    assert [len(made) for made in stream.live(times)] == [1] * 200
    assert stream.numbers == stream.column() == list(range(200))
    assert stream.assembler.period == pytest.approx(period, rel=1e-4)
    assert stream.times == pytest.approx(times, abs=period * 0.031)


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("jitter", [0.02, 0.1, 0.2, 0.3])
@pytest.mark.parametrize("seed", range(10))
def test_jitter_neither_merges_readings_nor_opens_gaps(driver, recorded, jitter, seed):
    times = 10 * (np.arange(600) + np.random.default_rng(seed).uniform(-jitter, jitter, 600))
    stream = driver(recorded).file(times)
    assert stream.numbers == stream.column() == list(range(600))
    assert stream.assembler.period == 10
    assert np.abs(np.array(stream.times) - times).max() < 6.1


def test_slight_jitter_leaves_the_rows_on_whole_periods(driver):
    times = [60 * step - (step % 5 == 4) for step in range(300)]
    assert driver(True).file(times).times == [60 * step for step in range(300)]


@pytest.mark.parametrize("period", [None, 10])
@pytest.mark.parametrize("rate", [0.96, 0.9999, 1.003, 1.04])
def test_a_drifting_clock_costs_a_reading_or_a_step_only_when_it_has_drifted_by_one(driver, period, rate):
    times = 10 * rate * np.arange(3000) + np.random.default_rng(1).normal(0, 0.1, 3000)
    stream = driver(period=period).file(times)
    step = stream.assembler.period
    assert np.diff(stream.times[13:]) == pytest.approx(step * np.diff(stream.numbers[13:]))
    assert np.abs(stream.times - times[np.array(stream.column(), int)]).max() < step
    assert 3000 - len(stream.rows) + stream.assembler.missed <= abs(times[-1] / step - 2999) + 1


@pytest.mark.parametrize("loss", [0.05, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_lost_readings_are_gaps(driver, loss, seed):
    steps = [0, *(np.flatnonzero(np.random.default_rng(seed).random(1000) > loss) + 1).tolist()]
    assert driver(True).file([5 * step for step in steps]).numbers == steps


def test_an_early_gap_counts_live_as_in_a_file(driver):
    times = [0, 1, 3, 4, 5, 6, 7, 30, *range(31, 50)]
    live = driver()
    live.live(times)
    assert live.numbers == driver(True).file(times).numbers == times


@pytest.mark.parametrize(("before", "after"), [(60, 10), (10, 60)])
def test_a_new_pace_that_lasts_becomes_the_period(driver, before, after):
    stream = driver()
    stream.live([before * step for step in range(300)] + [before * 300 + after * step for step in range(500)])
    assert stream.assembler.period == after
    assert stream.column()[-100:] == list(range(700, 800))
    assert set(np.diff(stream.numbers[-100:])) == {1}
    assert np.diff(stream.times).min() > 0


@pytest.mark.parametrize("paces", [(10, 12), (10, 8), (10, 15), (10, 30)])
def test_a_pace_that_wavers_leaves_the_steps_as_they_are(driver, paces):
    stream = driver()
    stream.live(np.cumsum(np.tile(np.repeat(paces, 150), 10)).tolist())
    assert {row.period for row in stream.rows[1:]} == {10}
    assert np.abs(np.array(stream.times) - stream.times[0] - 10 * np.array(stream.numbers)).max() < 10


@pytest.mark.parametrize("steady", [False, True])
def test_the_period_does_not_depend_on_the_number_of_sensors(driver, steady):
    def period(sensors):
        random, stream = np.random.default_rng(sensors), driver(True)
        pauses = random.normal(60, 1, (sensors, 120)) if steady else random.exponential(60, (sensors, 120))
        times = random.uniform(0, 60, (sensors, 1)) + pauses.cumsum(1)
        for index in np.argsort(times, None).tolist():
            stream.send({f"s{index // 120}": 1.0}, times.flat[index])
        return stream.flush().assembler.period

    assert period(2) == period(20) == period(200) == 60


def test_a_period_that_is_set_is_kept_whatever_the_device_does(driver):
    stream = driver(period=60).file(range(0, 60_000, 40))
    assert set(np.diff(stream.times[13:])) == {60}


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("months", [1, 3, 12])
def test_calendar_months_are_steps(driver, recorded, months):
    steps = [step for step in range(150) if not 40 <= step < 47]
    dates = [datetime(1850 + step * months // 12, step * months % 12 + 1, 1, tzinfo=UTC) for step in steps]
    times = [date.timestamp() - EPOCH for date in dates]
    stream = driver(recorded).file(times)
    assert (stream.numbers, stream.times, stream.assembler.period) == (steps, times, months * MONTH)


@pytest.mark.parametrize("hours", [6, 24])
def test_local_days_keep_their_time_through_daylight_saving(driver, hours):
    start = datetime(2024, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))
    times = [(start + timedelta(hours=hours * step)).timestamp() - EPOCH for step in range(366 * 24 // hours)]
    stream = driver(True).file(times)
    assert (stream.numbers, stream.times) == (list(range(len(times))), times)


def test_a_regular_table_that_is_mostly_empty_keeps_its_rows(driver):
    stream = driver(True)
    for step in range(100):
        stream.send(np.nan if step % 10 else step, step)
    assert (stream.flush().numbers, stream.assembler.rows) == (list(range(100)), 10)


def test_a_table_with_one_channel_on_each_line_makes_whole_rows(driver):
    stream, nan = driver(True), float("nan")
    for step in range(100):
        stream.send({"a": step, "b": nan}, 10 * step)
        stream.send({"a": nan, "b": -step}, 10 * step + 0.2)
    assert [row.values for row in stream.flush().rows] == [[step, -step] for step in range(100)]


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_delays_that_add_up_leave_nearly_every_reading_a_row(driver, recorded, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(7, 13, 1000))
    stream = driver(recorded).file(times)
    assert len(stream.rows) > 950
    assert np.abs(stream.times - times[np.array(stream.column(), int)]).max() < 10


def test_a_sequence_whose_rows_share_one_time_has_no_period():
    assembler = Assembler(StreamSettings(clock="sequence"), recorded=True)
    for value in range(50):
        assembler.take(Reading("s", {"a": value}, 1.78e9))
    assembler.flush()
    assert (assembler.rows, assembler.period) == (50, None)
