"""Duplicates, late readings, impossible dates, clock steps and outages."""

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
    assert stream.assembler.notes() == ["41 readings repeated an earlier one exactly, and were left out"]


def test_the_first_of_two_values_for_one_time_stands(driver):
    stream = driver().file([*ticks(0, 30), *ticks(29, 60)])
    assert stream.column() == [*range(30), *range(31, 61)]
    assert stream.assembler.counts == {"same_time": 1}


def test_a_reading_that_was_overtaken_is_left_out(driver):
    stream = driver().file([*ticks(0, 30), 310, 300, *ticks(32, 40)])
    assert stream.numbers == [*range(30), *range(31, 40)]
    assert stream.assembler.counts == {"late": 1}


def test_a_buffer_sent_after_an_outage_is_late_and_no_clock_step(driver):
    stream = driver().file([*ticks(0, 30), *ticks(80, 85), *ticks(30, 80), *ticks(85, 90)])
    assert stream.numbers == [*range(30), *range(80, 90)]
    assert stream.assembler.counts == {"late": 50}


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
    assert stream.times[-2:] in ([980, 990], [970, 980])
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
    assert stream.times[-1] == pytest.approx(1990 + shift)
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


def test_a_gap_never_has_more_steps_than_the_model_can_count(driver):
    stream = driver(period=1e-6).file([0, 10**8, 10**8 + 1e-6])
    assert stream.numbers[1] == 10**12 + 1


def test_a_device_that_returns_in_another_phase_is_followed(driver):
    times = [*ticks(0, 50), *ticks(70, 170, shift=4.9)]
    stream = driver().file(times)
    assert stream.numbers == [*range(50), *range(70, 170)]
    assert stream.times == pytest.approx(times)


def test_a_backlog_with_an_outage_in_it_is_no_clock_step(driver):
    stream = driver()
    stream.live(ticks(0, 50))
    stream.resume(5000)
    for step in [*range(50, 60), *range(400, 500)]:
        stream.send(step, 10 * step, 5000 + step / 1000)
    assert stream.numbers == [*range(60), *range(400, 500)]
