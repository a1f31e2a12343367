"""Everyday devices and mishaps, through the whole pipeline with the default model."""

import numpy as np
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.streams import Block, Pipeline, StreamSettings

MIDNIGHT, HOUR, DAY = 1_780_012_800, 3600, 86400


def pipeline(model=None, recorded=False, **settings):
    return Pipeline("s", StreamSettings(timezone="UTC", **settings), model, recorded)


def replay(stream, seconds, values):
    readings = (Reading("s", {"x": float(x)}, MIDNIGHT + float(t)) for t, x in zip(seconds, values, strict=True))
    results = list(stream.replay(readings))
    return [step for result in results for step in result.steps], [e for result in results for e in result.alerts]


def office(seconds):
    return 5 + 30.0 * (np.abs(seconds / HOUR % 24 - 12) < 4)


@pytest.mark.parametrize("period", [None, "5m"])
def test_a_sensor_that_reports_on_change_has_rows_at_its_readings(period):
    random = np.random.default_rng(0)
    seconds = np.cumsum(random.choice([20, 160, 170, 290, 300, 3600], 800, p=[0.2, 0.2, 0.2, 0.19, 0.2, 0.01]))
    stream = pipeline(recorded=True, period=period, experts=["last"])
    steps, _ = replay(stream, seconds, seconds)
    assert 0 <= MIDNIGHT + seconds[-1] - steps[-1].time < stream.period
    assert max(step.values[0] + MIDNIGHT - step.time for step in steps) < stream.period


def test_a_plug_that_is_forecast_by_the_hour_adds_up_to_its_day():
    seconds = np.arange(500, 8 * DAY, 20)
    power = 80 + seconds % 7 + 2000 * np.isin(seconds // 300 % 288, [85, 86, 150, 220, 221, 222])
    last = replay(pipeline(recorded=True, period="1h", horizon="24h"), seconds, power)[0][-1]
    assert last.time % HOUR == 0
    assert last.forecast.point.mean() == pytest.approx(power.mean(), rel=0.1)


@pytest.mark.parametrize("mishap", ["late", "resend", "ahead", "behind", "untimed outage"])
def test_no_mishap_shifts_the_time_of_day(mishap):
    order = {
        "late": [*range(480), 500, *range(480, 500), *range(501, 720)],
        "resend": [*range(480), *range(720)],
        "untimed outage": [*range(480), *range(491, 720)],
    }.get(mishap, range(720))
    stream, steps, arrival = pipeline(horizon=4), [], 0
    for step in order:
        time, wrong = 1800.0 * step, {"ahead": HOUR, "behind": -HOUR}.get(mishap, 0) * (480 <= step < 500)
        stamp, arrival = None if mishap == "untimed outage" else MIDNIGHT + time + wrong, max(arrival + 0.01, time)
        steps += stream.take(Reading("s", {"x": office(time) + step % 3 / 10}, stamp), MIDNIGHT + arrival).steps
    assert [step.row for step in steps] == [round((step.time - MIDNIGHT) / 1800) for step in steps]
    errors = [step.forecast.point[-1, 0] - office(step.time - MIDNIGHT + 4 * 1800) for step in steps[-200:]]
    assert np.abs(errors).mean() < 0.5
    assert stream.model.steps_seen == len(set(order))


@pytest.mark.parametrize("gap", [0, 11, 24 * 40 + 5])
@pytest.mark.parametrize("minute", [0, 42])
def test_a_saved_model_crosses_the_gap_to_its_first_reading(gap, minute):
    seconds = HOUR * np.arange(24 * 14) + 60 * minute
    before = pipeline(recorded=True, horizon=24)
    replay(before, seconds, office(seconds))
    stream = pipeline(Forecaster.from_state(archive.loads(archive.dumps(before.model.state()))))
    time = seconds[-1] + HOUR * (gap + 1.0)
    (step,), alerts, _ = stream.take(Reading("s", {"x": office(time)}, MIDNIGHT + time), MIDNIGHT + time)
    assert (step.row, step.time, alerts) == (len(seconds) + gap, MIDNIGHT + time, [])
    assert np.abs(step.forecast.point[:, 0] - office(time + HOUR * np.arange(1, 25))).mean() < 1.5


@pytest.mark.parametrize("period", [None, "1h"])
def test_a_minute_past_a_limit_between_two_steps_is_an_alert(period):
    seconds = np.sort([*range(0, 42000, 300), *range(36040, 36140, 10)])
    values = np.where((seconds > 36050) & (seconds < 36120), 11, 6 + seconds % 7 / 100)
    _, alerts = replay(pipeline(recorded=True, period=period, limits={"x": (None, 8.5)}), seconds, values)
    limits = [(event.time - MIDNIGHT, event.alert.closed) for event in alerts if event.alert.kind == "limit"]
    assert [closed for _, closed in limits] == [None, "recovered"]
    assert limits[0][0] == 36060


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("settings", [{}, {"hold": True}, {"period": "1h"}], ids=str)
def test_a_backlog_after_a_restart_is_judged_reading_by_reading(timed, settings):
    stream, alerts = pipeline(limits={"x": (None, 8.5)}, experts=["last"], **settings), []
    for step in range(100):
        if step == 50:
            stream.resume(MIDNIGHT + 6000)
        reading = Reading("s", {"x": 12.0 if step == 70 else 6.0}, MIDNIGHT + 60 * step if timed else None)
        alerts += stream.take(reading, MIDNIGHT + (60 * step if step < 50 else 6000 + step / 1000)).alerts
    assert [event.alert.seen for event in alerts if event.alert.kind == "limit" and not event.alert.closed] == [12]


def alerts_of(stream, seconds, values, recorded=False):
    """Each one's kind, ending and second."""
    if recorded:
        events = replay(stream, seconds, values)[1]
    else:
        events = []
        for time, value in zip((MIDNIGHT + seconds).tolist(), values.tolist(), strict=True):
            while (deadline := stream.deadline) and deadline <= time:
                events += stream.tick(deadline).alerts
            events += stream.take(Reading("s", {"x": value}, time), time).alerts
    return [(event.alert.kind, event.alert.closed, event.time - MIDNIGHT) for event in events]


@pytest.mark.parametrize("recorded", [False, True])
def test_long_steps_delay_neither_end_of_a_silence(recorded):
    seconds = np.r_[np.arange(0, 5 * HOUR + 1201, 60), np.arange(9 * HOUR + 300, 11 * HOUR, 60)]
    stream = pipeline(recorded=recorded, period="1h", experts=["last"])
    alerts = alerts_of(stream, seconds, seconds % 7, recorded)
    assert alerts == [("silent", None, 5 * HOUR + 1800), ("silent", "recovered", 9 * HOUR + 300)]


@pytest.mark.parametrize("period", [None, "1h"])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_night_is_no_silence_once_it_is_a_habit_but_a_missing_dawn_is(period, recorded):
    seconds = np.arange(0, 9 * DAY, 300)
    power = (4000 * np.sin((seconds / HOUR % 24 - 6) * np.pi / 12)).round()
    sent = (power > 0) & (seconds // DAY != 7)
    alerts = alerts_of(
        pipeline(recorded=recorded, period=period, experts=["last"]), seconds[sent], power[sent], recorded
    )
    (opened,) = [time for kind, closed, time in alerts if kind == "silent" and not closed and time > 2 * DAY]
    assert 6 < opened / HOUR - 7 * 24 < 14


def test_an_open_alert_goes_on_under_its_channels_new_name():
    seconds = 60 * np.arange(60)
    values = np.where(seconds > 1200, 9.0, 1.0)
    before = pipeline(experts=["last"], limits={"x": (None, 5)})
    alerts_of(before, seconds[:40], values[:40])
    settings = StreamSettings(experts=["last"], rename={"x": "bar"}, limits={"bar": (None, 5)})
    after = Pipeline.from_state(archive.loads(archive.dumps(before.state())), settings)
    assert alerts_of(after, seconds[40:], values[40:]) == []
    assert [(alert.id, alert.channel) for alert in after.alerts] == [(1, "bar")]


@pytest.mark.parametrize("interval", [0.25, 10])
@pytest.mark.parametrize("start", [150, 599.5])
@pytest.mark.parametrize("past", [0, 50])
def test_the_first_readings_of_an_untimed_device_end_up_in_their_steps(interval, start, past):
    made = {}
    for timed in (True, False):
        stream = pipeline(period="10m", experts=["last"], aggregate={"x": "sum"})
        earlier = np.arange(-past, 0)
        list(stream.relearn([Block(["x"], np.c_[earlier, MIDNIGHT + 600.0 * earlier, -earlier], -1, 1)] * (past > 0)))
        for count, time in enumerate((MIDNIGHT + np.arange(start, 1300, interval)).tolist()):
            stream.take(Reading("s", {"x": 1.0}, time if timed else None), time)
            if count == 20:
                stream = Pipeline.from_state(archive.loads(archive.dumps(stream.state())))
        model = stream.model
        made[timed] = [
            (model.time_of(step).timestamp(), x)
            for step, (x,) in zip(model.row_steps().tolist(), model.rows(), strict=True)
        ]
    counts = np.bincount((np.arange(start, 1200, interval) // 600).astype(int))
    assert made[False][past:] == [(MIDNIGHT + 600 * step, count) for step, count in enumerate(counts)]
    assert made[False][:past] == made[True][:past]
