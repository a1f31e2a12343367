import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfoNotFoundError

import numpy as np
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.model.experts.base import Expert
from streamforecast.streams import (
    Block,
    Pipeline,
    StreamSettings,
    alert_message,
    forecast_message,
    learner,
    replayable_times,
)
from tests.fixtures.timing import EPOCH


def waves(rows):
    steps = np.arange(rows)[:, None]
    return np.sin(steps / [5, 9]) + np.random.default_rng(0).normal(0, 0.05, (rows, 2))


def cheap(model=None, recorded=False, **settings):
    return Pipeline("s", StreamSettings(**{"experts": ["last"]} | settings), model, recorded)


def feed(pipeline, rows, first=0, stamped=True, live=True, names="ab"):
    steps = []
    for step, row in enumerate(rows, first):
        time = EPOCH + 10 * step
        reading = Reading("s", dict(zip(names, map(float, row), strict=True)), time if stamped else None)
        steps += pipeline.take(reading, time if live else None).steps
    return steps if live else steps + pipeline.flush().steps


def bands(forecasts):
    return np.array([(forecast.point, forecast.lower, forecast.upper) for forecast in forecasts])


def forecasts(steps):
    return bands(step.forecast for step in steps)


def restarted(pipeline, settings=None):
    return Pipeline.from_state(archive.loads(archive.dumps(pipeline.state())), settings)


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("live", [False, True])
def test_a_regular_stream_gives_the_forecasts_of_the_model_alone(stamped, live):
    rows = waves(200)
    rows[50:53], rows[:5, 0] = np.nan, np.nan
    model = Forecaster(
        ["a", "b"], **{"period": 10, "start": datetime.fromtimestamp(EPOCH, UTC)} if stamped or live else {}
    )
    steps = feed(Pipeline("s", StreamSettings(timezone="UTC"), recorded=not live), rows, stamped=stamped, live=live)
    sure = 13 if live else 0  # From here on the period is known.
    np.testing.assert_array_equal(forecasts(steps)[sure:], bands(map(model.update, rows))[sure:])
    assert [step.row for step in steps] == list(range(200))
    assert steps[-1].steps_seen == 197


@pytest.mark.parametrize("cut", [0, 1, 5, 100])
@pytest.mark.parametrize("stamped", [False, True])
def test_a_restart_goes_on_to_the_same_messages(cut, stamped):
    rows, settings = waves(150), StreamSettings(limits={"a": (None, 0.8)}, bounds={"b": (-2, 2)})
    unbroken, pipeline = feed(Pipeline("s", settings), rows, stamped=stamped), Pipeline("s", settings)
    feed(pipeline, rows[:cut], stamped=stamped)
    resumed = feed(restarted(pipeline), rows[cut:], cut, stamped=stamped)
    assert list(map(forecast_message, resumed)) == list(map(forecast_message, unbroken[cut:]))


def test_stored_rows_replay_as_the_live_forecasts():
    live, steps, random = Pipeline("s", StreamSettings()), [], np.random.default_rng(1)
    for step, (a, b) in enumerate(waves(260).tolist()):
        time = EPOCH + 10 * step + random.uniform(-1, 1)
        values = {"a": a, "b": b} if step % 10 != 9 else {"a": a}
        if not 100 <= step < 130:
            steps += live.take(Reading("s", values, time - 3600 * (step > 200)), time).steps
    replay, replayed = Pipeline("s", StreamSettings(), recorded=True), []
    times = replayable_times([step.row for step in steps], [step.time for step in steps], live.period)
    for step, time in zip(steps, times, strict=True):
        replayed += replay.take(Reading("s", dict(zip("ab", step.values.tolist(), strict=True)), time)).steps
    replayed += replay.flush().steps
    assert [step.row for step in replayed] == [step.row for step in steps]
    np.testing.assert_array_equal(forecasts(replayed), forecasts(steps))


def test_an_outage_is_skipped_at_once():
    pipeline = cheap()
    feed(pipeline, waves(20))
    (step,) = feed(pipeline, waves(1), first=10**6)
    assert (step.row, step.steps_seen) == (10**6, 21)


@pytest.mark.parametrize("stamped", [False, True])
def test_a_horizon_that_is_a_span_follows_the_period(stamped):
    steps = feed(cheap(horizon="5m"), waves(20), stamped=stamped)
    assert [len(step.forecast.point) for step in steps] == [30] * 20
    assert steps[-1].steps_seen == 20


@pytest.mark.parametrize(
    ("settings", "stamped", "words"),
    [
        ({}, False, "needs times or a period"),
        ({"clock": "sequence"}, True, "8,640 steps of 10s.*shorten it"),
        ({"period": 10}, True, "8,640 steps of 10s.*set a longer period, or none"),
    ],
)
def test_a_horizon_that_cannot_be_met_is_refused_with_the_cure(settings, stamped, words):
    with pytest.raises(ValueError, match=words):
        feed(cheap(recorded=True, horizon="1d", **settings), waves(20), stamped=stamped, live=False)


@pytest.mark.parametrize(("stamped", "live"), [(True, True), (False, True), (True, False)])
def test_steps_are_chosen_long_enough_for_the_horizon(stamped, live):
    pipeline = cheap(recorded=not live, horizon="24h")
    steps = feed(pipeline, waves(200), stamped=stamped, live=live)
    assert {(step.period, len(step.forecast.point), step.time % 300) for step in steps} == {(300, 288, 0)}
    assert pipeline.assembler.notes() == ["steps of 5m sum up readings 10s apart, so as to reach the horizon of 24h"]


def test_new_settings_apply_to_a_stored_stream():
    pipeline = cheap(horizon=3, limits={"a": (None, 9)})
    feed(pipeline, waves(300))
    pipeline = restarted(pipeline, StreamSettings(horizon=5, experts=["last"], bounds={"a": (0, None)}))
    (step,) = feed(pipeline, [[-1, 0]], first=300)
    assert (step.row, step.steps_seen, step.forecast.point[:, 0].tolist()) == (300, 301, [0] * 5)
    assert pipeline.monitor.limits == {}


def test_a_late_channel_gets_its_own_settings_and_the_devices_hint():
    pipeline = cheap(kinds={"b": "angle"}, limits={"b": (None, 300)}, rename={"kwh": "energy"})
    feed(pipeline, [[1]] * 20, names="a")
    reading = Reading("s", {"a": 1, "b": 2, "kwh": 3}, EPOCH + 200)
    pipeline.take(reading, EPOCH + 200, kinds=dict.fromkeys(["a", "b", "kwh"], "counter"))
    pipeline = restarted(pipeline)
    feed(pipeline, [[1, 2, 3]], first=21, names=["a", "b", "kwh"])
    assert pipeline.model.kinds == {"b": "angle", "energy": "counter"}
    assert (pipeline.monitor.limits, pipeline.model.steps_seen) == ({"b": (None, 300)}, 22)


def test_a_stream_goes_on_from_a_saved_model_in_that_models_order():
    rows, model = waves(60), Forecaster(["a", "b"], 4, period=10, kinds={"b": "angle"})
    for row in rows[:40]:
        model.update(row)
    pipeline = Pipeline("s", StreamSettings(), Forecaster.from_state(archive.loads(archive.dumps(model.state()))))
    steps = feed(restarted(pipeline), rows[40:, ::-1], names="ba")
    assert (steps[0].row, steps[0].steps_seen, steps[0].channels) == (40, 41, ("a", "b"))
    np.testing.assert_array_equal(forecasts(steps), bands(map(model.update, rows[40:])))


def test_silence_opens_one_alert_and_the_next_reading_closes_it():
    pipeline = cheap()
    feed(pipeline, waves(20))
    assert pipeline.deadline == EPOCH + 290
    assert pipeline.tick(EPOCH + 289).alerts == []
    (opened,) = map(alert_message, pipeline.tick(EPOCH + 290).alerts)
    assert (opened["kind"], opened["state"], opened["since_time"]) == ("silent", "open", "2025-06-15T15:09:50+00:00")
    pipeline = restarted(pipeline)
    assert pipeline.deadline is None
    (closed,) = map(alert_message, pipeline.take(Reading("s", {"a": 0, "b": 0}, EPOCH + 900), EPOCH + 900).alerts)
    assert (closed["id"], closed["state"]) == (opened["id"], "closed")


def test_our_own_downtime_is_not_the_streams_silence():
    pipeline = cheap()
    feed(pipeline, waves(20))
    pipeline.resume(EPOCH + 9000)
    assert pipeline.tick(EPOCH + 9099).alerts == []
    assert len(pipeline.tick(EPOCH + 9100).alerts) == 1


def test_a_long_gap_in_a_file_is_a_silence():
    pipeline, alerts = cheap(recorded=True), []
    for step in [*range(600), *range(603, 700), *range(900, 1000)]:
        alerts += pipeline.take(Reading("s", {"a": step}, EPOCH + 10 * step)).alerts
    assert [(event.alert.kind, event.alert.closed) for event in alerts] == [("silent", None), ("silent", "recovered")]


def test_a_mute_closes_alerts_until_its_time_is_up():
    pipeline = cheap(limits={"a": (None, 1)})
    feed(pipeline, [[5, 0]] * 20)
    assert [event.alert.closed for event in pipeline.command("mute", EPOCH + 195, 50).alerts] == ["muted"]
    steps = feed(restarted(pipeline), [[5, 0]] * 7, first=20)
    assert [len(step.report.alerts) for step in steps] == [0] * 5 + [1] * 2


def test_a_stream_can_be_muted_before_its_first_reading_and_unmuted_later():
    pipeline = cheap(limits={"a": (None, 1)})
    pipeline.command("mute", EPOCH)
    feed(pipeline, [[5, 0]] * 20)
    assert (pipeline.alerts, pipeline.deadline) == ((), None)
    pipeline.command("mute", EPOCH + 195, 0)
    feed(pipeline, [[5, 0]], first=20)
    assert [alert.kind for alert in pipeline.alerts] == ["limit"]


@pytest.mark.parametrize(("command", "ending"), [("accept", "accepted"), ("reset", "reset")])
def test_a_command_closes_an_alert_with_its_own_word(command, ending):
    pipeline = cheap(silent_after="1m")
    feed(pipeline, waves(2))
    pipeline.tick(EPOCH + 70)
    assert [event.alert.closed for event in pipeline.command(command, EPOCH + 80).alerts] == [ending]


def test_a_forecast_message_is_strict_json():
    step = feed(cheap(horizon=2, limits={"b": (None, 9)}), [[np.nan, 3]] * 2)[-1]
    message = json.loads(json.dumps(forecast_message(step), allow_nan=False))
    assert (message["stream"], message["time"]) == ("s", "2025-06-15T15:06:50+00:00")
    assert (message["steps_seen"], message["period_seconds"]) == (2, 10)
    assert (message["weights"], message["level"], message["channels"]["b"]["limits"]) == ({"last": 1}, 0.9, [None, 9])
    assert (message["channels"]["b"]["point"], message["channels"]["a"]["upper"]) == ([3, 3], [None, None])


def test_a_newer_state_is_refused():
    with pytest.raises(archive.NewerFormat):
        Pipeline.from_state(cheap().state() | {"pipeline_version": 99})


class Zero(Expert):
    def step(self, history, out):
        out[:] = 0


def test_a_channel_joins_a_model_that_has_an_expert_of_the_users():
    pipeline = Pipeline("s", StreamSettings(), Forecaster(["a"], experts=["last", Zero]))
    assert list(feed(pipeline, waves(20))[-1].forecast.experts) == ["last", "Zero"]


def test_a_forecast_message_names_the_open_alerts_of_each_channel():
    message = forecast_message(feed(cheap(limits={"b": (None, 5)}), waves(40) + 10)[-1])
    assert [message["channels"][name]["alerts"] for name in "ab"] == [[], ["limit"]]
    assert message["weights"] == {"last": 1}


def test_a_machine_whose_zone_is_a_posix_rule_can_forecast(monkeypatch):
    def unnamed():
        raise ZoneInfoNotFoundError("CET-1CEST,M3.5.0,M10.5.0/3")

    monkeypatch.setattr("tzlocal.get_localzone", unnamed)
    pipeline = Pipeline("s", StreamSettings(period="1m", experts=["last"]))
    [step] = pipeline.take(Reading("s", {"x": 1.0}, 1_750_000_020)).steps
    assert step.forecast.time.timestamp() == 1_750_000_020


def test_an_imported_past_lets_the_first_row_warn_of_a_limit():
    pipeline, steps = cheap(experts=None, limits={"a": (0, None)}), np.arange(-300, 0)
    level = 5 - steps + np.random.default_rng(0).normal(0, 0.05, 300)
    assert list(pipeline.relearn([Block(["a"], np.c_[steps, EPOCH + 10.0 * steps, level], -1, 1)]))[-1] == 1
    assert pipeline.alerts == ()
    (step,) = feed(pipeline, [[5]], names="a")
    assert [(alert.kind, alert.probability > 0.9) for alert in step.report.opened] == [("limit", True)]


def test_the_oldest_rows_of_a_long_past_are_skimmed_and_keep_their_steps(monkeypatch):
    steps, day = np.r_[-900:-750, -743:-400, -395:0], np.abs(np.arange(24) - 12.0)

    def after_import():
        pipeline = cheap(experts=["profile"], horizon=24, timezone="UTC")
        done = list(pipeline.relearn([Block(["a"], np.c_[steps, EPOCH + 3600.0 * steps, day[steps % 24]], -1, 1)]))
        return done, *pipeline.take(Reading("s", {"a": day[0]}, EPOCH), EPOCH).steps

    _, thorough = after_import()
    monkeypatch.setattr(learner, "STORED_ROWS", 100)
    monkeypatch.setattr(learner, "SKIMMED_AT_ONCE", 150)
    done, step = after_import()
    assert (done == sorted(done), done[-1], len(done)) == (True, 1, 6 + 100)
    assert (step.row, step.steps_seen, step.forecast.time.timestamp()) == (900, len(steps) + 1, EPOCH)
    np.testing.assert_allclose(step.forecast.point, thorough.forecast.point, atol=0.1)
