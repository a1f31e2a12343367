from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamforecast import Monitor
from streamforecast.core import archive
from streamforecast.monitor import Rules
from tests.fixtures.monitors import changes, monitor_for, noise, story


def events(monitor, rows):
    """(row, kind, ending) of each alert that opens or closes."""
    return [(t, alert.kind, alert.closed) for t, row in enumerate(rows) for alert in monitor.update(row).changes]


def runs(*pairs):
    return np.repeat(*zip(*pairs, strict=True), axis=0).astype(float)


def test_for_lets_a_short_excursion_pass():
    monitor = monitor_for("a", {"a": {"high": -12, "for": "15m"}}, period=300)
    values = runs((-18, 60), (-5, 3), (-18, 30), (-5, 10), (-18, 20))
    assert events(monitor, values) == [(96, "limit", None), (114, "limit", "recovered")]


def test_for_runs_out_while_a_sensor_that_reports_on_change_says_nothing():
    monitor = monitor_for("a", {"a": {"high": 5, "for": "10m"}}, period=300)
    assert monitor.judge({"a": 9}, 100.0) == ()
    monitor = Monitor.from_state(archive.loads(archive.dumps(monitor.state())))
    assert [len(monitor.update([9], held=[True], time=time).opened) for time in (300, 600, 900)] == [0, 0, 1]


def test_a_limit_clears_at_its_level_and_not_before():
    monitor = monitor_for("a", {"a": {"high": 80, "clear": 70}})
    assert events(monitor, runs((60, 5), (85, 5), (75, 30), (69, 5))) == [
        (5, "limit", None),
        (40, "limit", "recovered"),
    ]


@pytest.mark.parametrize(("when", "on", "off"), [("b", 1, 0), ("not b", 0, 1), ("b >= 2.5", 3, 2)])
def test_a_stopped_pump_trips_no_low_flow_limit(when, on, off):
    monitor = monitor_for("ab", {"a": {"low": 10, "when": when}})
    rows = runs(((30, on), 60), ((0, off), 60), ((30, on), 60), ((0, on), 5), ((0, off), 5))
    assert events(monitor, rows) == [(180, "limit", None), (185, "limit", "ended")]


def test_an_open_alert_shows_its_present_and_worst_value():
    monitor = monitor_for("a", {"a": {"low": 0, "severity": "warning"}})
    changes(monitor, [1, -2, -7, -3])
    (alert,) = monitor.alerts
    assert (alert.seen, alert.worst, alert.value, alert.severity, alert.score) == (-2, -7, -3, "warning", 1)


def test_the_models_own_time_dates_an_alert():
    start = datetime(2026, 3, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    (alert,) = changes(monitor_for("a", {"a": (None, 5)}, period=60, start=start), [1, 1, 9])
    assert alert.since_time == alert.crossing_time == start.timestamp() + 120


@pytest.mark.parametrize(("alarms", "quiet"), [(["a"], 0), ({"a": False}, 1)])
def test_an_alarm_contact_alerts_while_it_is_tripped(alarms, quiet):
    monitor = monitor_for("a", rules={"alarms": alarms})
    assert monitor.judge({"a": quiet}) == ()
    (alert,) = monitor.judge({"a": 1 - quiet})
    assert (alert.kind, alert.severity) == ("alarm", "critical")
    assert monitor.accept() == monitor.update([0.5]).changes == monitor.judge({}) == ()
    assert story(monitor.judge({"a": quiet})) == [("alarm", "a", "recovered")]


def test_a_cycle_finishes_once_despite_its_pauses_and_a_blip_is_none():
    monitor = monitor_for("a", rules={"cycles": {"a": 10}}, period=60)
    power = runs((1, 20), (50, 1), (1, 19), (2000, 30), (2, 4), (300, 26), (1, 30))
    assert events(monitor, power) == [(105, "finished", None), (106, "finished", "ended")]
    assert changes(monitor, power)[0].message == "a has finished a cycle of 1h."


@pytest.mark.parametrize(("ignore", "named"), [(["anomaly"], []), ({"anomaly": ["a"]}, [("b",)])])
def test_a_kind_is_switched_off_for_a_stream_or_a_channel(ignore, named):
    values = noise(700)
    values[600:] += 20
    alerts = changes(monitor_for("ab", rules={"ignore_alerts": ignore}), values)
    assert [alert.channels for alert in alerts if alert.kind == "anomaly"] == named


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ({"limits": {"a": {"max": 1}}}, "limits: 'a': has no key 'max'"),
        ({"limits": {"a": {"for": "5m"}}}, "needs a low or a high"),
        ({"limits": {"a": {"high": 1, "for": "soon"}}}, "not a span of time"),
        ({"limits": {"a": {"high": 1, "clear": 2}}}, "inside the limits"),
        ({"limits": {"a": {"low": 0, "high": 2, "clear": 1}}}, "one level for each end"),
        ({"limits": {"a": {"high": 1, "when": "b = 1"}}}, "when must be like"),
        ({"limits": {"a": {"high": 1, "severity": "dire"}}}, "severity must be"),
        ({"alarms": "a"}, "alarms: must be a table or a list"),
        ({"cycles": {"a": {"for": "5m"}}}, "above must be a number"),
        ({"ignore_alerts": ["anomalies"]}, "not a kind of alert"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rules, complaint):
    with pytest.raises(ValueError, match=complaint):
        Rules(**rules)


def test_a_rule_on_an_unknown_channel_is_refused():
    with pytest.raises(ValueError, match="unknown channel in limits: 'pump'"):
        monitor_for("a", {"a": {"low": 1, "when": "pump"}})
