"""Alerts through restarts and outages, and the commands that act on them."""

import json
import time

import pytest
from click.testing import CliRunner

from streamforecast import Daemon
from streamforecast.cli import main
from streamforecast.daemon import timers
from streamforecast.daemon.sources import mqtt
from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, crash_copy, feed, parsed
from tests.fixtures.mosquitto import wait_until

ALERTS = "streamforecast/alert/#"
LIMITS = {"level": {"high": 100}}


def fill(daemon, steps, level):
    for step in steps:
        daemon.feed("tank", {"level": level + step * 7 % 10 / 10}, time=START + 60 * step)
    daemon.flush()


def overflow(daemon):
    fill(daemon, range(100), 50)
    fill(daemon, range(100, 110), 120)


def limit_alerts(messages):
    return [message["closed"] or "open" for message in messages if message["kind"] == "limit"]


@pytest.mark.parametrize("crash", [False, True])
def test_an_alert_opens_once_and_closes_once_across_a_restart(make_daemon, tmp_path, crash):
    with make_daemon(limits=LIMITS) as first:
        overflow(first)
        folder = crash_copy(first, tmp_path / "crashed") if crash else first.config.state_dir
    with make_daemon(limits=LIMITS, state_dir=folder) as second:
        assert limit_alerts(second.alerts) == ["open"]
        fill(second, range(110, 250), 50)
        assert limit_alerts(second.alerts) == []
    assert limit_alerts(first.changes) == ["open"]
    assert limit_alerts(second.changes) == ["recovered"]


@pytest.mark.parametrize("limit", [40, 200])
def test_no_alert_is_lost_or_left_open_when_the_settings_change_after_a_crash(make_daemon, tmp_path, limit):
    """An upgrade does the same: the entries since the snapshot raise other alerts than they did."""
    with make_daemon(limits=LIMITS) as first:
        overflow(first)
        folder = crash_copy(first, tmp_path / "crashed")
    with make_daemon(limits={"level": {"high": limit}}, state_dir=folder) as second:
        fill(second, range(110, 130), 250)
        assert [(alert["id"], alert["limit"]) for alert in second.alerts] == [(2, limit)]
    changes = [(alert["id"], alert["limit"], alert["state"]) for alert in first.changes + second.changes]
    assert changes == [(1, 100, "open"), (1, 100, "closed"), (2, limit, "open")]
    assert second.changes[0]["since_time"] == first.changes[0]["since_time"]


def test_no_alert_is_lost_while_the_broker_is_away(make_daemon, mosquitto):
    client = mosquitto.client(ALERTS)
    mosquitto.stop()
    with make_daemon(broker=mosquitto.url, limits=LIMITS) as offline:
        overflow(offline)
        fill(offline, range(110, 250), 50)
    assert limit_alerts(offline.changes) == ["open", "recovered"]
    mosquitto.start()
    with make_daemon(broker=mosquitto.url, limits=LIMITS):
        assert parsed(client.wait_for(ALERTS, len(offline.changes))) == offline.changes
    with make_daemon(broker=mosquitto.url, limits=LIMITS) as later:
        later.wait_ready()
        later.flush()
    assert len(client.payloads(ALERTS)) == len(offline.changes)


def test_a_silent_stream_is_reported_even_when_out_of_memory(make_daemon):
    with make_daemon(silent_after=1, capacity={"idle_after": "1ms"}) as daemon:
        feed(daemon, range(3))
        wait_until(lambda: daemon.changes)
        feed(daemon, [3])
        wait_until(lambda: len(daemon.changes) > 1)
    assert [(alert["kind"], alert["state"]) for alert in daemon.changes[:2]] == [
        ("silent", "open"),
        ("silent", "closed"),
    ]


def age(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def let_timers_run(daemon):
    for _ in range(3):
        wait_until(lambda before=daemon._running._timers.last_round: daemon._running._timers.last_round > before)
    daemon.flush()


def test_our_own_downtime_is_not_silence(make_daemon, monkeypatch):
    with make_daemon(silent_after="1h") as daemon:
        feed(daemon, range(30))
    age(monkeypatch, 7200)
    with make_daemon(silent_after="1h") as daemon:
        let_timers_run(daemon)
        age(monkeypatch, 7200)  # The machine sleeps.
        let_timers_run(daemon)
        assert daemon.changes == []
        monkeypatch.setattr(timers, "LEAP_SECONDS", 10_000)
        age(monkeypatch, 7200)
        assert wait_until(lambda: daemon.changes)[0]["kind"] == "silent"


def test_a_broker_that_is_away_is_not_silence(make_daemon, mosquitto, monkeypatch):
    monkeypatch.setattr(timers, "LEAP_SECONDS", 10_000)
    with make_daemon(broker=mosquitto.url, topics="t", silent_after="1h") as daemon:
        daemon.wait_ready()
        mosquitto.client().publish("t", "1")
        daemon.wait_for(1)
        mosquitto.stop()
        wait_until(lambda: not daemon.gauge("broker_connected"))
        age(monkeypatch, 7200)
        let_timers_run(daemon)
        mosquitto.start()
        daemon.wait_ready()
        let_timers_run(daemon)
    assert daemon.changes == []


def test_a_mute_closes_alerts_and_survives_a_restart(make_daemon):
    with make_daemon(limits=LIMITS) as daemon:
        overflow(daemon)
        daemon.mute("tank", "2h")
    assert limit_alerts(daemon.changes) == ["open", "muted"]
    with make_daemon(limits=LIMITS) as daemon:
        fill(daemon, range(110, 130), 120)
        assert daemon.changes == []
        daemon.unmute("tank")
        fill(daemon, range(130, 150), 120)
    assert limit_alerts(daemon.changes) == ["open"]


def test_accept_and_reset(make_daemon):
    with make_daemon(limits=LIMITS) as daemon:
        fill(daemon, range(600), 50)
        fill(daemon, range(600, 660), 80)
        [anomaly] = daemon.alerts
        daemon.accept("tank")
        fill(daemon, range(660, 670), 120)
        daemon.reset("tank")
        daemon.flush()
        assert daemon.alerts == []
        with pytest.raises(ValueError, match="no stream called 'tonk'"):
            daemon.accept("tonk")
    assert [alert["closed"] for alert in daemon.changes if alert["id"] == anomaly["id"]] == [None, "accepted"]
    assert limit_alerts(daemon.changes)[-1] == "reset"


def control(daemon, *arguments):
    return CliRunner().invoke(main, ["control", *arguments, "--state-dir", str(daemon.config.state_dir)])


def test_the_control_command_reaches_a_running_daemon(make_daemon):
    with make_daemon(limits=LIMITS) as daemon:
        overflow(daemon)
        assert control(daemon, "mute", "tank", "--for", "1h").exit_code == 0
        wait_until(lambda: limit_alerts(daemon.changes) == ["open", "muted"])
        for arguments, cause in [
            (("accept", "tonk"), "did you mean 'tank'"),
            (("mute", "tank"), "--for"),
            (("mute", "tank", "--for", "long"), "not a span"),
            (("forget", "t*nk/*"), "none that fits"),
        ]:
            result = control(daemon, *arguments)
            assert (result.exit_code, cause in result.output) == (2, True)


def test_a_command_waits_for_a_daemon_that_is_stopped(make_daemon, monkeypatch):
    monkeypatch.setattr("streamforecast.cli.control._PATIENCE_SECONDS", 0)
    with make_daemon(limits=LIMITS) as daemon:
        overflow(daemon)
    assert "when it next runs" in control(daemon, "reset", "tank").output
    with make_daemon(limits=LIMITS) as daemon:
        wait_until(lambda: limit_alerts(daemon.changes) == ["reset"])


def test_a_forgotten_stream_starts_afresh(make_daemon):
    with make_daemon(limits=LIMITS) as daemon:
        overflow(daemon)
    assert control(daemon, "forget", "tank").exit_code == 0
    with make_daemon() as daemon:
        assert (daemon.streams, daemon.alerts) == ([], [])
        fill(daemon, [0], 50)
    assert [message["steps_seen"] for message in daemon.forecasts] == [1]


@pytest.mark.parametrize(("switch", "expected"), [(False, ["open"]), (True, ["open", "muted"])])
def test_commands_over_mqtt_need_the_switch(make_daemon, mosquitto, switch, expected):
    client, topic = mosquitto.client(), "streamforecast/command/tank"
    with make_daemon(limits=LIMITS) as first:
        overflow(first)
    client.publish(topic, "reset", retain=True)
    with make_daemon(broker=mosquitto.url, topics="#", limits=LIMITS, mqtt={"commands": switch}) as daemon:
        daemon.wait_ready()
        for payload in ("explode", "mute", "{" * 500, json.dumps({"action": "mute", "for": "1h"})):
            client.publish(topic, payload)
        client.publish("last", "1")
        daemon.wait_for(1)
    assert limit_alerts(first.changes + daemon.changes) == expected


def test_home_assistant_is_told_of_forecasts_and_alerts(make_daemon, mosquitto):
    client, configs = mosquitto.client("#"), "homeassistant/device/+/config"
    with make_daemon(broker=mosquitto.url, topics="cellar", limits=LIMITS, home_assistant=True) as daemon:
        daemon.wait_ready()
        let_timers_run(daemon)
        client.publish("cellar", "11.5 °C")
        units = [
            entity.get("unit_of_measurement") for entity in parsed(client.wait_for(configs))[0]["components"].values()
        ]
        assert "°C" in units
        told = len(client.payloads(configs))
        client.publish("homeassistant/status", "online")
        client.wait_for(configs, told + 1)
        overflow(daemon)
        states = "streamforecast/home-assistant/+/alerts"
        wait_until(lambda: any("limit" in state["kinds"] for state in parsed(client.payloads(states))))


def test_a_full_disk_is_not_silence(make_daemon, mosquitto, monkeypatch):
    monkeypatch.setattr(timers, "LEAP_SECONDS", 10_000)
    monkeypatch.setattr(mqtt, "STALL_SECONDS", 0.5)
    with make_daemon(broker=mosquitto.url, topics="t", silent_after="1h") as daemon:
        daemon.wait_ready()
        client, journal = mosquitto.client(), daemon._running.store.journal
        client.publish("t", "1")
        daemon.wait_for(1)
        journal.query("PRAGMA query_only = ON")
        client.publish("t", "2")
        wait_until(lambda: daemon.status()["problems"])
        client.publish("t", "3")
        wait_until(lambda: len(daemon._running.mqtt._queue) == 2)
        age(monkeypatch, 7200)
        journal.query("PRAGMA query_only = OFF")
        daemon.wait_for(3)
        let_timers_run(daemon)
    assert daemon.changes == []


def test_an_alert_that_a_crash_kept_from_its_callback_comes_after_the_restart(make_daemon, tmp_path):
    with make_daemon(limits=LIMITS) as first:
        first.on_alert(lambda alert: alert["kind"] == "limit" and crash_copy(first, tmp_path / "crashed"))
        overflow(first)
    seen = []
    for _ in range(2):
        with Daemon(state_dir=tmp_path / "crashed", experts=["last"], horizon=2, limits=LIMITS) as second:
            second.flush()
            second.on_alert(seen.append)
        assert limit_alerts(seen) == ["open"]


def test_the_regression_of_the_virtual_sensors_follows_the_config(make_daemon):
    for run, (virtual, estimates) in enumerate([("linear", True), ("knn", True), (False, False)]):
        with make_daemon(virtual=virtual) as daemon:
            feed(daemon, range(400 * run, 400 * run + 400))
        assert (daemon.forecasts[-1]["channels"]["a"]["estimate"] is not None) == estimates
        assert read_history(daemon.config.state_dir, "s").pipeline.monitor.virtual == (virtual or None)
    with pytest.raises(ValueError, match="virtual: must be false or one of closest"):
        make_daemon(virtual="magic")
