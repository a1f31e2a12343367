"""Duplicates, late readings, impossible dates, clock steps and outages."""

import numpy as np
import pytest

from tests.fixtures.timing import EPOCH

UNSET, FAR_AHEAD = -EPOCH, 4_070_908_800 - EPOCH


def ticks(first, last, period=10, shift=0):
    return [period * step + shift for step in range(first, last)]


def test_duplicates_are_left_out_however_many_come_together(driver):
    stream = driver()
    for step in [*range(100), *range(60, 200), 199]:
        stream.send(step, 10 * step)
    assert stream.flush().numbers == stream.column() == list(range(200))
    assert stream.assembler.notes() == ["41 readings repeated earlier ones, and were left out"]


def test_the_first_of_two_values_for_one_time_stands(driver):
    stream = driver().file([*ticks(0, 30), *ticks(29, 60)])
    assert stream.column() == [*range(30), *range(31, 61)]
    assert stream.assembler.counts == {"same_time": 1}


@pytest.mark.parametrize("size", [600, 5000])
@pytest.mark.parametrize("mode", ["file", "fed", "live"])
def test_a_resend_is_recognised_however_long_it_is(driver, size, mode):
    stream = driver(mode == "file")
    for index, step in enumerate([*range(5000), *range(5000 - size, 5100)]):
        resent = 5000 <= index < 5000 + size
        live = 300 * 4999 + index / 1000 if resent else 300 * step
        stream.send(step, 300 * step, {"file": None, "fed": 1e7 + index / 1000, "live": live}[mode])
    assert stream.flush().numbers == stream.column() == list(range(5100))
    assert stream.assembler.counts == {"duplicate": size}


def test_a_reading_that_was_overtaken_fills_its_gap(driver):
    stream = driver().file([*ticks(0, 30), 310, 300, *ticks(32, 40)])
    assert stream.numbers == [*range(30), *range(31, 40)]
    assert [(row.number, row.values) for row in stream.amended] == [(30, [31])]


def test_a_logger_that_counts_from_zero_again_loses_nothing(driver):
    stream = driver(True).file([time - EPOCH for time in [*ticks(0, 700), *ticks(0, 300)]])
    assert stream.numbers == stream.column() == list(range(1000))


def test_a_clock_that_is_set_for_the_first_time_gives_the_rows_their_dates_with_no_gap(driver):
    stream = driver()
    for step in range(100):
        stream.send(step, 10 * step + UNSET * (step < 50), 10 * step)
    assert (stream.numbers, stream.times[50:]) == (list(range(100)), ticks(50, 100))


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_clock_that_was_wrong_from_the_start_is_believed_once_it_is_right(driver, error):
    stream = driver()
    for step in range(100):
        stream.send(step, 300 * step + error * (step < 50), 300 * step)
    assert stream.times[-30:] == ticks(70, 100, 300)
    assert np.diff(stream.times).min() > 0


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("size", [5, 50, 5000])
def test_a_buffer_sent_after_newer_readings_fills_its_gap(driver, order, size):
    stream, end = driver(), 30 + size
    for step in [*range(30), *range(end, end + 5), *range(30, end)[::order], *range(end + 5, end + 10)]:
        stream.send(step, 10 * step)
    assert stream.numbers == [*range(30), *range(end, end + 10)]
    assert sorted((row.number, *row.values) for row in stream.amended) == [(step, step) for step in range(30, end)]
    assert stream.assembler.counts == {"filled": size}


@pytest.mark.parametrize("mode", ["file", "pipe", "live"])
@pytest.mark.parametrize("wrong", [UNSET, FAR_AHEAD])
@pytest.mark.parametrize("position", [0, 1, 2, 5, 50, 98, 99])
def test_one_impossible_date_costs_at_most_its_own_reading(driver, mode, wrong, position):
    stream = driver(mode == "file")
    for step in range(100):
        stream.send(step, wrong if step == position else 10 * step, 10 * step if mode == "live" else None)
    stream.flush()
    assert set(stream.column()) >= set(range(100)) - {position}
    assert stream.numbers[-1] in (98, 99)
    assert stream.times[-1] in (980, 990)
    assert stream.assembler.period == 10


@pytest.mark.parametrize("wrong", [UNSET, FAR_AHEAD, 1e300, float("nan"), 86_400])
def test_an_extra_reading_with_an_impossible_date_is_left_out(driver, wrong):
    stream = driver().file([*ticks(0, 30), wrong, *ticks(30, 60)])
    assert stream.numbers == list(range(60))
    assert stream.assembler.counts.total() == 1


@pytest.mark.parametrize("shift", [-3600, 3600, -500, 86_400 * 40, UNSET, FAR_AHEAD])
def test_a_live_clock_step_loses_no_reading_and_opens_no_gap(driver, shift):
    stream = driver()
    for step in range(200):
        stream.send(step, 10 * step + shift * (step >= 100), 10 * step)
    assert stream.numbers == stream.column() == list(range(200))
    assert stream.times == ticks(0, 200)
    assert stream.assembler.counts == {"clock_step": 1}


def test_a_device_that_reboots_into_1970_keeps_its_outage(driver):
    stream, steps = driver(), [*range(50), *range(80, 150)]
    for step in steps:
        stream.send(step, UNSET + 10 * (step - 80) if 80 <= step < 85 else 10 * step, 10 * step)
    assert stream.numbers == stream.column() == steps


def test_a_clock_that_has_stopped_gives_way_to_arrival_times(driver):
    stream = driver()
    for step in range(100):
        stream.send(step, 10 * min(step, 40), 10 * step)
    assert stream.numbers == stream.column() == list(range(100))


@pytest.mark.parametrize("period", [10, 60, 600, 1800, 3600])
def test_the_hour_that_repeats_in_autumn_is_kept(driver, period):
    hour = 3600 // period
    times = [period * step - 3600 * (500 <= step < 500 + hour) for step in range(1000)]
    stream = driver(True).file(times)
    assert stream.numbers == stream.column() == list(range(1000))
    assert stream.times[-1] == times[-1]


@pytest.mark.parametrize(("period", "missed"), [(10, 3), (10, 8640), (0.01, 10**8), (3600, 20_000)])
def test_an_outage_is_one_gap(driver, period, missed):
    stream, steps = driver(), [*range(50), *range(50 + missed, 100 + missed)]
    assert all(stream.live([period * step for step in steps]))
    assert stream.numbers == steps
    assert driver(True).file([period * step for step in steps]).numbers == steps
    assert (stream.assembler.gaps, stream.assembler.missed) == (1, missed)


def test_a_device_that_returns_in_another_phase_keeps_a_row_for_each_reading(driver):
    times = [*ticks(0, 50), *ticks(70, 170, shift=4.9)]
    stream = driver().file(times)
    assert stream.numbers == [*range(50), *range(70, 170)]
    assert stream.times == pytest.approx(times, abs=5)


def test_a_backlog_with_an_outage_in_it_is_no_clock_step(driver):
    stream = driver()
    stream.live(ticks(0, 50))
    stream.resume(5000)
    for step in [*range(50, 60), *range(400, 500)]:
        stream.send(step, 10 * step, 5000 + step / 1000)
    assert stream.numbers == [*range(60), *range(400, 500)]


@pytest.mark.parametrize("newer", [1, 20])
def test_a_buffer_of_days_that_begins_within_a_long_step_is_no_step_of_the_clock(driver, newer):
    order = [*range(601), *range(1400, 1400 + newer), *range(601, 1400), *range(1400 + newer, 1500)]
    made = driver(recorded=True, period="4h")
    for index in order:
        made.send(300 * index, 300 * index)
    rows = made.flush().rows + made.amended
    assert "clock_step" not in made.assembler.counts
    assert {row.number for row in rows} == set(range(made.numbers[-1] + 1))
    assert all(0 <= row.values[0] + EPOCH - row.time < 4 * 3600 for row in rows)


@pytest.mark.parametrize("after", [5, 30, 200])
def test_a_late_buffer_of_one_joined_topic_fills_its_own_gap(driver, after):
    sent = [(60 * step + 7 * k, name) for step in range(120) for k, name in enumerate("abc")]
    buffered = {(time, name) for time, name in sent if name == "b" and 3000 < time < 4800}
    arrivals = {
        message: 4800 + after + 2.5 + message[0] / 1e5 if message in buffered else message[0] for message in sent
    }
    made = driver(joined=True)
    for time, name in sorted(sent, key=arrivals.get):
        made.send({name: time}, time, arrivals[time, name])
    assert [row.values[1] for row in made.amended] == sorted(time for time, _ in buffered)
    assert all(abs(row.values[1] + EPOCH - row.time) < 30 for row in made.amended)
