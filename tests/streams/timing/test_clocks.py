"""The choice of clock, joined topics, partial updates and held values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core import archive
from streamforecast.streams import replayable_times
from tests.fixtures.timing import EPOCH


def irregular(count, seed=0):
    return np.cumsum(np.random.default_rng(seed).exponential(60, count)).tolist()


@pytest.mark.parametrize(
    "arrivals",
    [
        [50 * (step // 10) + step / 1000 for step in range(100)],
        [time / 10_000 for time in irregular(100)],
        [0.0] * 100,
    ],
    ids=["bunched", "burst", "one batch"],
)
def test_each_message_of_a_sequence_is_a_step(driver, arrivals):
    stream = driver()
    assert all(len(stream.send(index, None, arrival)) == 1 for index, arrival in enumerate(arrivals))
    assert stream.numbers == list(range(100))
    assert (stream.assembler.clock, stream.assembler.deadline) == ("sequence", None)


def test_a_bunched_sequence_has_its_average_period(driver):
    stream = driver()
    for step in range(200):
        stream.send(step, None, 20 * (step // 4) + step / 1000)
    assert stream.assembler.period == 5


@pytest.mark.parametrize("period", [1, 5, 300])
@pytest.mark.parametrize("pause", [1, 7, 5000])
def test_an_untimed_device_that_pauses_leaves_a_gap(driver, period, pause):
    stream, steps = driver(), [*range(50), *range(50 + pause, 100 + pause)]
    for step in steps:
        stream.send(step, None, period * step)
    assert stream.numbers == stream.column() == steps


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("lost", [0, 20])
def test_untimed_readings_that_were_held_up_go_to_their_own_steps(driver, restart, lost):
    stream, steps = driver(), [*range(80 - lost), *range(80, 120)]
    for step in steps:
        if restart and step == 30:
            stream.resume(797)
        stream.send(step, None, 797 + step / 100 if 30 <= step < 80 else 10 * step)
    assert stream.numbers == stream.column() == steps


def test_an_untimed_reading_that_is_nearly_a_step_late_is_kept(driver):
    stream = driver()
    for step in range(100):
        stream.send(step, None, 5 * step + 4 * (step % 7 == 3))
    assert stream.numbers == stream.column() == list(range(100))


def test_a_file_without_times_is_a_sequence(driver):
    stream = driver(True)
    assert [stream.send(step)[0][:2] for step in range(3)] == [(0, None), (1, None), (2, None)]
    assert (stream.assembler.clock, stream.assembler.period) == ("sequence", None)


def test_the_sequence_clock_takes_every_row_whatever_its_time(driver):
    assert driver(True, clock="sequence").file([0, 0, 0, 60, 60, 30, 9000]).numbers == list(range(7))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("timestamped", [False, True])
def test_report_on_change_is_held_on_a_grid(driver, seed, timestamped):
    stream, times = driver(), irregular(300, seed)
    for index, time in enumerate(times):
        stream.send(index, time if timestamped else None, time)
    assert (stream.assembler.clock, stream.assembler.held) == ("grid", ["x"])
    period, late = stream.assembler.period, slice(-150, None)
    assert set(np.diff(stream.numbers[late])) == {1}
    assert np.diff(stream.times[late]) == pytest.approx(period)
    for time, value in zip(stream.times[late], stream.column()[late], strict=True):
        assert np.searchsorted(times, time) <= value + 1 <= np.searchsorted(times, time + period)


@pytest.mark.parametrize(("stale_after", "held"), [("1m", 6), (None, 100)])
def test_a_held_value_goes_stale(driver, stale_after, held):
    stream = driver(period=10, hold=True, stale_after=stale_after)
    stream.send(7, None, 0)
    stream.send(8, None, 5000)
    assert stream.numbers == [*range(held + 1), 500]
    assert stream.column() == [7] * (held + 1) + [8]
    assert [row.held for row in stream.rows] == [None] + [[True]] * held + [None]


def test_a_held_value_ends_when_its_device_goes_offline(driver):
    stream = driver(period=10, clock="grid")
    stream.send(7, None, 0)
    stream.offline(36)
    stream.send(8, None, 100)
    assert (stream.numbers[:4], stream.numbers[-1], len(stream.rows)) == ([0, 1, 2, 3], 10, 5)


def test_a_held_value_ends_with_a_missing_one(driver):
    stream = driver(period=10, hold=True)
    for value, arrival in [(7, 0), (np.nan, 20), (8, 60)]:
        stream.send(value, None, arrival)
    assert (stream.numbers, stream.column()) == ([0, 1, 2, 6], [7, 7, None, 8])


def test_a_change_after_its_step_has_gone_is_in_the_next(driver):
    stream = driver(period=10, hold=True)
    for value, arrival in [(1, 0), (2, 1), (3, 40)]:
        stream.send(value, None, arrival)
    assert stream.flush().column() == [1, 2, 2, 2, 3]


@pytest.mark.parametrize(("hold", "expected"), [(None, 5), (False, None), (["a"], None), (["b"], 5)])
def test_a_field_left_out_of_an_update_is_held(driver, hold, expected):
    stream = driver(hold=hold)
    stream.send({"a": 0, "b": 5}, None, 0)
    for step in range(1, 40):
        stream.send({"a": step}, None, 10 * step)
    stream.wait(396)
    assert stream.assembler.clock == "grid"
    assert (stream.column(0), stream.column(1)) == (list(range(40)), [5] + [expected] * 39)


def send_joined(stream, steps, timestamped=False, period=10, names="abc"):
    for step in steps:
        for index, name in enumerate(names):
            time = period * (step + index / 50)
            made = stream.send({name: step}, period * step if timestamped else None, time)
    return made


@pytest.mark.parametrize("timestamped", [False, True])
@pytest.mark.parametrize("period", [0.002, 1, 10])
@pytest.mark.parametrize("settings", [{}, {"channels": ["a", "b", "c"]}])
def test_joined_topics_make_whole_rows_that_go_at_once(driver, timestamped, period, settings):
    stream = driver(joined=True, **settings)
    assert len(send_joined(stream, range(100), timestamped, period)) == 1
    assert [row.values for row in stream.rows] == [[step] * 3 for step in range(100)]
    assert stream.numbers == list(range(100))


def test_an_incomplete_row_goes_at_its_deadline_and_a_steady_channel_is_missing_from_it(driver):
    stream = driver(joined=True)
    send_joined(stream, range(30))
    assert send_joined(stream, [30], names="ab") == []
    assert stream.assembler.deadline - EPOCH == pytest.approx(306)
    stream.wait(1000)
    assert (stream.numbers[-1], stream.column(0)[-1], stream.column(2)[-1]) == (30, 30, None)


def test_rows_stop_waiting_for_a_channel_that_has_died(driver):
    stream = driver(joined=True)
    send_joined(stream, range(30))
    assert len(send_joined(stream, range(30, 140), names="ab")) == 1
    assert stream.column(2)[30:] == [None] * 110
    send_joined(stream, range(140, 145))
    assert stream.rows[-1].values == [144] * 3


def test_a_slow_channel_is_held_between_its_readings_but_not_through_an_outage(driver):
    stream = driver(joined=True)
    steps = [*range(60), *range(90, 120)]
    for step in steps:
        send_joined(stream, [step], names="a" if step % 6 else "ab")
    stream.flush()
    assert (stream.numbers, stream.column(1)) == (steps, [step // 6 * 6 for step in steps])


def test_a_topic_whose_clock_is_behind_still_counts(driver):
    stream = driver(joined=True)
    for step in range(100):
        stream.send({"a": step}, 10 * step, 10 * step)
        stream.send({"b": step}, 10 * step - 3600 * (step >= 30), 10 * step + 0.1)
    stream.flush()
    assert stream.column(0) == list(range(100))
    assert stream.column(1)[-20:] == list(range(80, 100))


@pytest.mark.parametrize("timestamped", [False, True])
def test_a_channel_that_appears_later_is_appended(driver, timestamped):
    stream = driver()
    for step in range(60):
        stream.send(
            {"b": -step, "a": step} if step >= 30 else {"a": step}, 10 * step if timestamped else None, 10 * step
        )
    assert stream.assembler.channels == ("a", "b")
    assert [row.values for row in stream.rows] == [[step] if step < 30 else [step, -step] for step in range(60)]


def test_channels_are_chosen_and_renamed(driver):
    stream = driver(channels=["t", "h"], rename={"t": "temperature"})
    stream.send({"rssi": -70})
    stream.send({"h": 50, "rssi": -70, "t": 21})
    assert (stream.assembler.channels, stream.rows[0].values) == (("temperature", "h"), [21, 50])


def test_too_many_channels_are_refused_and_change_nothing(driver):
    stream = driver()
    stream.send(1)
    with pytest.raises(ValueError, match="1,024 channels"):
        stream.send({f"c{index}": 0.0 for index in range(1024)})
    assert stream.send(2)[0].values == [2]


def test_of_an_untimed_backlog_the_newest_counts_and_the_downtime_is_a_gap(driver):
    stream = driver(period=10, hold=True)
    for step in range(20):
        stream.send(step, None, 10 * step)
    stream.resume(500)
    for index in range(30):
        stream.send(100 + index, None, 500 + index / 100)
    stream.wait(506)
    assert (stream.numbers[-2:], stream.column()[-2:]) == ([19, 50], [19, 129])


def test_a_restart_does_not_close_a_row_whose_rest_is_in_the_backlog(driver):
    stream = driver(joined=True)
    send_joined(stream, range(30), timestamped=True)
    stream.send({"a": 30}, 300, 300)
    stream.resume(900)
    stream.send({"b": 30, "c": 30}, 300, 900.5)
    assert stream.rows[-1].values == [30] * 3


def test_a_restart_while_the_clock_is_being_chosen_loses_no_reading(driver):
    stream = driver()
    for step in range(40):
        if step == 5:
            stream.resume(100)
        stream.send(step, None, 100 + step / 1000 if 5 <= step < 20 else 5 * step)
    assert stream.numbers == stream.column() == list(range(40))


EVENTS = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", "ab", "ab", "abc", "resume", "offline"]),
        st.sampled_from([10, 10, 10, 10, 0, 0.001, 3, 17, 900, -30]),
        st.sampled_from([0, 0, 0, 0, 0, 0, None, -3600, 3600, -25, -EPOCH, 3e9]),
        st.integers(1, 20),
    ),
    max_size=25,
)


@given(EVENTS, st.sampled_from([{}, {"joined": True}, {"period": 10}, {"hold": True}]), st.booleans())
def test_any_input_gives_rising_rows_and_the_same_after_a_restore(driver, events, settings, timestamped):
    unbroken, restored, now = driver(**settings), driver(**settings), 0.0
    for names, pause, error, repeats in events:
        for _ in range(repeats):
            now += pause
            for stream in (unbroken, restored):
                if names in ("resume", "offline"):
                    getattr(stream, names)(now)
                else:
                    stream.send(
                        dict.fromkeys(names, now), now + error if timestamped and error is not None else None, now
                    )
        state = archive.loads(archive.dumps(restored.assembler.state()))
        restored.assembler = driver(**settings).assembler
        restored.assembler.restore(state)
    assert repr(unbroken.flush().rows) == repr(restored.flush().rows)
    assert (np.diff(unbroken.numbers) > 0).all()
    assert (np.diff(unbroken.times) > 0).all() or 3e9 in [error for _, _, error, _ in events]


@pytest.mark.parametrize("shift", [0, -3600])
def test_exported_times_replay_as_the_same_steps(driver, shift):
    live = driver()
    for step in [*range(100), *range(130, 300)]:
        live.send(step, 10 * step + shift * (step >= 200), 10 * step)
    times = replayable_times(live.numbers, live.times, live.assembler.period)
    assert driver(True).file(times).numbers == live.numbers
    assert times[-1] == live.times[-1]
    assert times == sorted(times)
    assert shift or times == live.times


@pytest.mark.parametrize("settings", [{}, {"joined": True}, {"period": 30}, {"hold": True}], ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_a_timestamped_backlog_gives_the_rows_of_an_unbroken_run(driver, settings, seed):
    random, unbroken, broken = np.random.default_rng(seed), driver(**settings), driver(**settings)
    pauses = [random.exponential(60, 300), random.choice([20, 20, 20, 20, 40, 700], 300)][seed % 2]
    times, (down, up) = np.cumsum(pauses).tolist(), sorted(random.integers(1, 300, 2))
    for index, time in enumerate(times):
        values = dict.fromkeys(["ab", "ab", "a", "b"][random.integers(4) if index and seed > 3 else 0], float(index))
        unbroken.send(values, time, time + 0.1)
        if index == down:
            broken.resume(times[up])
        broken.send(values, time, times[up] + index / 10_000 if down <= index <= up else time + 0.1)
    assert repr(broken.flush().rows) == repr(unbroken.flush().rows)


@pytest.mark.parametrize("first_time", [0, None])
def test_readings_that_lack_their_time_and_arrive_together_set_no_pace(driver, first_time):
    made = driver(hold=True)
    made.send(0, first_time, 0)
    for value in range(20):
        made.send(value, None, 0)
    made.live(range(10, 300, 10))
    assert made.assembler.period == 10
    assert len(made.rows) < 60
    assert (np.diff(made.times) > 0).all()
