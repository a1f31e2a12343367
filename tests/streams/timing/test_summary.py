"""Steps that span several readings."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamforecast.streams import target_times
from tests.fixtures.timing import EPOCH

MIDNIGHT = 86400 - EPOCH % 86400


def send_all(stream, times, values, mode="file"):
    for time, value in zip(times, values, strict=True):
        stream.send(value, None if mode == "untimed" else time, None if mode == "file" else time)
    return stream.flush()


@pytest.mark.parametrize("mode", ["file", "live", "untimed"])
def test_a_gauge_has_its_time_weighted_mean_on_round_times(driver, mode):
    random = np.random.default_rng(0)
    seconds = np.cumsum(random.integers(1, 40, 1000))
    values = random.normal(size=1000)
    stream = send_all(driver(mode == "file", period="10m"), MIDNIGHT + seconds, values, mode)
    each_second = values[np.searchsorted(seconds, np.arange(seconds[-1]), "right") - 1]
    starts = (np.array(stream.times[-25:-1]) - MIDNIGHT).astype(int)
    assert (starts % 600 == 0).all()
    assert stream.column()[-25:-1] == pytest.approx([each_second[start : start + 600].mean() for start in starts])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 120),
        ({"kinds": {"x": "counter"}}, 10),
        ({"kinds": {"x": "state"}}, 1),
        ({"kinds": {"x": "angle"}}, 0),
        ({"aggregate": {"x": "min"}}, 0),
        ({"aggregate": {"x": "max"}}, 350),
        ({"aggregate": {"x": "sum"}}, 720),
        ({"aggregate": {"x": "last"}}, 10),
        ({"aggregate": {"x": "mean"}, "kinds": {"x": "counter"}}, 120),
        ({"missing": {"x": [350]}}, 5),
    ],
    ids=str,
)
def test_each_channel_is_summed_up_as_suits_it(driver, settings, expected):
    stream = send_all(driver(True, period=60, **settings), MIDNIGHT + 10 * np.arange(60), [0, 350, 10] * 20)
    assert stream.column() == pytest.approx([expected] * 10, abs=1e-9)


def test_the_first_live_row_goes_at_once_and_is_amended_when_its_step_ends(driver):
    stream = send_all(driver(period="1h"), MIDNIGHT + 1800 + 10 * np.arange(900), np.arange(900), "live")
    assert (stream.times, stream.column()[:2]) == ([MIDNIGHT + 3600 * hour for hour in range(3)], [0, 359.5])
    assert [(row.number, *row.values) for row in stream.amended] == [(0, pytest.approx(89.5))]


def test_an_outage_within_a_step_does_not_weigh_on_its_mean(driver):
    seconds = np.array([*range(0, 3610, 10), *range(7000, 10800, 10)])
    stream = send_all(driver(True, period="1h"), MIDNIGHT + seconds, np.where(seconds == 3600, 2100, 0))
    assert stream.column() == [0, pytest.approx(100), 0]


def test_a_step_with_no_event_sums_to_zero(driver):
    stream = driver(True, period=60, hold=True, aggregate={"x": "sum"})
    send_all(stream, MIDNIGHT + np.cumsum([0, 5, 9, 3, 200, 1, 14]), [1] * 7)
    assert stream.column() == [4, 0, 0, 3]


def test_a_late_buffer_is_summed_up_too(driver):
    stream, steps = driver(True, period=60), [*range(600), *range(720, 730), *range(600, 720), *range(730, 780)]
    send_all(stream, MIDNIGHT + 10 * np.array(steps), steps)
    assert [(row.number, *row.values) for row in stream.amended] == [(n, 6 * n + 2.5) for n in range(100, 120)]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata"])
@pytest.mark.parametrize(("period", "hours"), [("1h", 1), ("6h", 6), ("1d", 24), ("1w", 24), ("1mo", 24)])
def test_steps_keep_to_the_local_clock_all_year(driver, zone, period, hours):
    times = np.arange(1000, 365 * 86400, 1700 * hours)
    stream = send_all(driver(True, period=period, timezone=zone), times, times)
    starts = [datetime.fromtimestamp(row.time, ZoneInfo(zone)) for row in stream.rows]
    assert {(start.hour % hours, start.minute, start.second) for start in starts} == {(0, 0, 0)}
    assert stream.numbers == list(range(len(starts)))
    assert len({"1w": {s.weekday() for s in starts}, "1mo": {s.day for s in starts}}.get(period, [0])) == 1
    first, *others = (row.time for row in stream.rows)
    assert target_times(first, stream.assembler.period, len(others), zone) == others


@pytest.mark.parametrize("error", [-127, 85, 327.7, -200, 1e6, 4e9])
def test_an_error_value_leaves_no_trace_in_a_mean_and_is_named(driver, error):
    values = 21 + np.sin(np.arange(900) / 9)
    values[[100, 400, 401, 402, 700]] = error
    stream = send_all(driver(True, period="10m"), MIDNIGHT + 10 * np.arange(900), values)
    clean = np.where(values == error, np.nan, values).reshape(-1, 60)
    assert stream.column() == pytest.approx(np.nanmean(clean, 1))
    assert stream.assembler.grid.screen.error_values == {"x": (error,)}


@pytest.mark.parametrize("pulse", [[2400] * 5, [-900, -950, -910, -905, -890], [85] * 60])
def test_a_real_pulse_counts_in_a_mean(driver, pulse):
    values = np.concatenate([20 + np.arange(600) % 3, pulse, np.full(120 - len(pulse), 20), pulse, np.full(200, 20)])
    stream = send_all(driver(True, period="10m"), MIDNIGHT + 10 * np.arange(len(values)), values)
    assert stream.column()[12] == pytest.approx(values[720:780].mean())


def test_a_kettle_is_no_error_value_however_small_its_standby(driver):
    made = driver(period="1h")
    for second in range(0, 5 * 3600, 60):
        made.send(2001 if 600 <= second % 3600 < 780 else 1, second + 3200)
    assert made.column()[1:] == pytest.approx([101] * 3)
