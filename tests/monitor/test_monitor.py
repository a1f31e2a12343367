import copy
import gc
import json
import pickle
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast import Alert, Forecaster, Monitor
from streamforecast.core import archive
from streamforecast.monitor import stages
from streamforecast.monitor.table import CROSSING, ESTIMATE, OBSERVED, SKILL, VALUE
from tests.fixtures.monitors import changes, monitor_for, noise, related, story


def alerting():
    """A monitor with an anomaly open on a, and the rows on which the fault goes on."""
    values = noise(1500)
    values[600:, 0] += 10
    monitor = monitor_for("ab")
    assert story(changes(monitor, values[:700])) == [("anomaly", "a", None)]
    return monitor, values[700:]


def test_the_forecast_is_the_models_own():
    monitor, model = monitor_for("ab"), Forecaster(["a", "b"], experts=["last"])
    for row in [{"a": 1}, [None, 2], np.array([3, np.inf]), *noise(30)]:
        np.testing.assert_array_equal(monitor.update(row).forecast.upper, model.update(row).upper)


def test_skill_and_coverage_match_a_count_by_hand():
    values, monitor = related(400, 1), Monitor(Forecaster(["a"], horizon=1, experts=["svr"]))
    reports = [monitor.update(row) for row in values]
    point, lower, upper = np.array([[r.forecast.point, r.forecast.lower, r.forecast.upper] for r in reports[:-1]]).T[
        0, 0
    ]
    truth = values[1:, 0]
    assert reports[-1].skill[0] == pytest.approx(1 - abs(truth - point).sum() / abs(np.diff(values[:, 0])).sum())
    assert reports[-1].coverage[0] == pytest.approx(np.mean((lower <= truth) & (truth <= upper)))


def test_nothing_is_raised_during_the_warm_up():
    values = noise(399)
    values[200:, 0] += 100
    values[300:, 1] = 3
    monitor = monitor_for("ab")
    assert changes(monitor, values) == []
    assert monitor.warming_up


def test_a_model_that_has_history_needs_no_warm_up():
    values, model = noise(650), Forecaster(["a", "b"], experts=["last"])
    values[610:, 0] += 10
    for row in values[:600]:
        model.update(row)
    assert story(changes(Monitor(model), values[600:])) == [("anomaly", "a", None)]


def test_accept_takes_the_present_as_normal_and_goes_on_watching():
    monitor, rest = alerting()
    assert story(monitor.accept()) == [("anomaly", "a", "accepted")]
    assert changes(monitor, rest[:300]) == []
    assert story(changes(monitor, rest[300:] + np.array([10, 0]))) == [("anomaly", "a", None)]


def test_accept_also_covers_a_change_that_has_not_been_reported_yet():
    values, monitor = noise(1200), monitor_for("ab")
    values[800:, 0] += 2
    assert changes(monitor, values[:807]) == []
    monitor.accept()
    assert changes(monitor, values[807:]) == []


def test_mute_closes_alerts_and_what_is_still_wrong_opens_again():
    monitor, rest = alerting()
    assert story(monitor.mute(100)) == [("anomaly", "a", "muted")]
    assert monitor.silence() == ()
    assert changes(monitor, rest[:100]) == []
    (again,) = monitor.update(rest[100]).opened
    assert (again.id, again.since) == (2, pytest.approx(600, abs=5))


def test_reset_forgets_what_was_normal():
    monitor, rest = alerting()
    assert story(monitor.reset()) == [("anomaly", "a", "reset")]
    assert monitor.update(rest[0]).mode == "warming_up"
    assert changes(monitor, rest[1:]) == []


def test_silence_opens_once_and_only_a_fresh_reading_closes_it():
    monitor = monitor_for("a")
    monitor.update([1])
    assert monitor.silence(100.0)[0].since_time == 100
    assert monitor.silence(200.0) == ()
    monitor = Monitor.from_state(monitor.state())
    assert monitor.update([None]).changes == monitor.update([1], held=[True]).changes == ()
    (closed,) = monitor.update([2], time=300.0).changes
    assert (closed.closed, closed.until_time) == ("recovered", 300)


def test_alerts_are_dated_from_their_start_and_are_strict_json():
    values, monitor = noise(650), monitor_for("ab")
    values[600:, 0] = 0.5
    (alert,) = [a for t, row in enumerate(values) for a in monitor.update(row, time=10.0 * t, period=10).opened]
    assert alert.since_time == 6000
    assert Alert.from_dict(json.loads(json.dumps(alert.as_dict(), allow_nan=False))) == alert


@pytest.mark.parametrize("virtual", ["linear", "knn"])
def test_a_saved_monitor_goes_on_exactly(tmp_path, virtual):
    values = related(1000)
    values[600:800, 0] += 30
    monitor = monitor_for("abc", {"b": (-6, 6)}, virtual)
    changes(monitor, values[:700])
    monitor.save(tmp_path / "monitor")
    loaded = Monitor.load(tmp_path / "monitor")
    assert loaded.alerts == monitor.alerts != ()
    for row in values[700:]:
        ours, theirs = monitor.update(row), loaded.update(row)
        assert ours.changes == theirs.changes
        np.testing.assert_array_equal(
            [ours.estimates, ours.crossing, ours.skill], [theirs.estimates, theirs.crossing, theirs.skill]
        )


def test_alerts_and_baselines_outlive_the_models_internals():
    monitor, rest = alerting()
    state = monitor.state()
    del state["model"][archive.LEARNED]
    rebuilt = Monitor.from_state(state)
    assert changes(rebuilt, rest) == []
    assert story(changes(rebuilt, noise(100))) == [("anomaly", "a", "recovered")]


def test_a_newer_or_foreign_state_is_refused():
    monitor = monitor_for("a")
    with pytest.raises(archive.NewerFormat):
        Monitor.from_state(monitor.state() | {"monitor_version": 99})
    with pytest.raises(ValueError, match="not a saved Monitor"):
        Monitor.from_state(monitor.model.state())


def test_a_new_channel_joins_without_disturbing_the_others():
    monitor, rest = alerting()
    monitor.add_channel("c", limits=(None, 50))
    assert changes(monitor, np.column_stack([rest, noise(len(rest), 1, seed=1)])) == []
    assert story(monitor.update([10, 0, 60]).alerts) == [("anomaly", "a", None), ("limit", "c", None)]


def test_a_bad_row_changes_nothing():
    monitor, _ = alerting()
    before = archive.dumps(monitor.state())
    for row, held in ([1], None), (["x", 1], None), ([1, 2], [True]):
        with pytest.raises((ValueError, TypeError)):
            monitor.update(row, held=held)
    assert archive.dumps(monitor.state()) == before


@given(
    st.lists(st.tuples(st.floats(), st.integers(1, 60), st.sampled_from(["", "accept", "mute", "unmute", "silence"])))
)
def test_whatever_comes_each_alert_opens_once_and_closes_once(settled, events):
    monitor, rows, alerts = Monitor.from_state(settled), iter(np.tile(related(500, seed=2), (20, 1))), []
    for value, length, command in events:
        alerts += (getattr(monitor, command)() or ()) if command else ()
        alerts += changes(monitor, [next(rows) + np.array([value, 0, 0]) for _ in range(length)])
    opened, closed = ([alert.id for alert in alerts if bool(alert.closed) == end] for end in (False, True))
    assert len(set(opened)) == len(opened)
    assert sorted(closed + [alert.id for alert in monitor.alerts]) == sorted(opened)
    json.dumps([alert.as_dict() for alert in alerts], allow_nan=False)
    assert np.isfinite(monitor.update([0, 0, 0]).estimates).all()


@pytest.fixture(scope="module")
def settled():
    monitor = monitor_for("abc", {"a": (-50, 50)})
    changes(monitor, related(500, seed=2))
    return monitor.state()


def test_a_time_may_be_a_datetime_and_anything_else_is_refused_before_the_row_is_taken():
    monitor = Monitor(Forecaster(["a"]), limits={"a": (None, 1)})
    with pytest.raises(TypeError, match="epoch seconds or a datetime"):
        monitor.update([5], time="2024-01-01")
    assert monitor.model.steps == 0
    reports = [monitor.update([5], time=datetime.fromtimestamp(60 * t, UTC)) for t in range(30)]
    (alert,) = reports[-1].alerts
    assert alert.since_time == 60 * alert.since


def test_alerts_and_baselines_outlive_a_change_of_model_channels_and_virtual_sensors():
    monitor, rest = alerting()
    monitor.set_model(monitor.model.relearn(horizon=3))
    monitor.set_virtual("knn")
    monitor.add_channels(["c", "d"], {"d": "state"})
    assert changes(monitor, np.column_stack([rest, rest[:, 1], 0 * rest[:, 1]])[:100]) == []
    assert story(monitor.alerts) == [("anomaly", "a", None)]
    with pytest.raises(ValueError, match="must begin with"):
        monitor.set_model(Forecaster(["b"]))


def test_adopted_alerts_are_closed_if_nothing_is_wrong():
    monitor = monitor_for("ab")
    monitor.adopt_alerts([alert.as_dict() for alert in alerting()[0].alerts], 7)
    assert story(monitor.update([0, 0]).changes) == [("anomaly", "a", "reset")]
    assert monitor.silence()[0].id == 8


def test_the_detectors_that_are_made_late_miss_nothing(monkeypatch):
    def report():
        monitor = monitor_for("abc", {"a": (-6, 6)}, kinds={"c": "rate"})
        for row in related(40).cumsum(0) ** [1, 1, 2]:
            monitor = Monitor.from_state(archive.loads(archive.dumps(monitor.state())))
            yield monitor.update(row)._table

    late = list(report())
    monkeypatch.setattr(stages, "FEW_ROWS", 0)
    shown = [OBSERVED, VALUE, ESTIMATE, CROSSING, SKILL]
    np.testing.assert_equal([t[shown] for t in late], [t[shown] for t in report()])


def test_a_monitor_of_one_row_is_small():
    monitor_for("a").update([1])
    models = [Forecaster(["a"], experts=["last"]) for _ in range(2)]
    sizes = []
    for make in (lambda: models[0], lambda: Monitor(models[1])):
        tracemalloc.start()
        (learner := make()).update([1])
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert learner.alerts == () and sizes[1] - sizes[0] < 12_000


def test_a_gauge_that_turns_out_to_be_a_daily_counter_is_judged_by_its_increase():
    increases = np.random.default_rng(0).uniform(0.5, 1.5, (4, 1440))
    increases[3, 600:700] *= 4
    monitor = Monitor(Forecaster(["energy"], experts=["last"], period=60))
    opened = []
    for step, value in enumerate(increases.cumsum(1).ravel()):
        opened += [step for alert in monitor.update([value]).changes if not alert.closed]
        monitor = Monitor.from_state(monitor.state()) if step == 2000 else monitor
    assert len(opened) == 1
    assert 3 * 1440 + 600 <= opened[0] < 3 * 1440 + 620


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    values = noise(700)
    values[600:, 0] += 8
    monitor = monitor_for("ab")
    changes(monitor, values[:550])
    twin, model = duplicate((monitor, monitor.model))
    assert twin.model is model is not monitor.model
    assert changes(twin, values[550:]) == changes(monitor, values[550:]) != []
