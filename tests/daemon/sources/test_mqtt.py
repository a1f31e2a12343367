"""The daemon against a real Mosquitto."""

import json
import logging
import threading

import pytest
from streamforecast_connectors.mqtt import BrokerError, Message
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.sources import mqtt
from streamforecast.daemon.storage import journal
from streamforecast.streams import Pipeline, StreamSettings, forecast_message
from tests.fixtures.daemons import START, parsed, wave
from tests.fixtures.mosquitto import wait_until

FORECASTS = "streamforecast/forecast/#"


def stamped(step):
    return json.dumps(wave(step) | {"time": START + 60 * step})


@pytest.fixture
def subscribed(make_daemon, mosquitto):
    def start(**keys):
        daemon = make_daemon(**{"broker": mosquitto.url, "topics": ["plant/#"]} | keys)
        daemon.start()
        assert daemon.wait_ready(60)
        return daemon

    return start


def test_a_message_comes_back_as_the_forecast_of_a_replay(subscribed, mosquitto):
    subscribed(experts=None)
    client = mosquitto.client(FORECASTS)
    pipeline, expected = Pipeline("plant/pump", StreamSettings(horizon=2), recorded=True), []
    for step in range(60):
        client.publish("plant/pump", stamped(step))
        expected += pipeline.take(Reading("plant/pump", wave(step), START + 60 * step)).steps
    expected = [forecast_message(step) for step in expected + pipeline.flush().steps]
    live = parsed(client.wait_for("streamforecast/forecast/plant/pump", 60))
    assert live[-1] == expected[-1]


def test_status_is_online_and_then_offline(subscribed, mosquitto):
    daemon = subscribed(prefix="site/sf")
    client = mosquitto.client("site/sf/status")
    assert client.wait_for() == [b"online"]
    daemon.stop()
    assert client.wait_for(count=2) == [b"online", b"offline"]


def test_junk_does_not_stall_intake_or_flood_the_log(subscribed, mosquitto, caplog):
    daemon, client = subscribed(), mosquitto.client()
    for number in range(1001):
        client.publish(f"plant/junk/{number}", b'{"a": \xff', wait=False)
    client.publish("plant/good", "21.5")
    assert daemon.wait_for(1)[0]["channels"]["value"]["point"] == [21.5, 21.5]
    assert daemon.count("bad_messages") == 1001
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "'plant/junk/0'" in warnings[0]
    assert "UTF-8" in warnings[0]
    assert len(warnings) <= 10


def test_equal_payloads_are_all_taken(subscribed, mosquitto):
    daemon, client = subscribed(), mosquitto.client()
    for _ in range(50):
        client.publish("plant/flat", "1", wait=False)
    assert daemon.wait_for(50)[-1]["steps_seen"] == 50


def test_what_is_published_while_we_are_away_is_taken(subscribed, mosquitto):
    subscribed().stop()
    client = mosquitto.client()
    for step in range(1500):
        client.publish("plant/pump", stamped(step), wait=step == 1499)
    forecasts = subscribed().wait_for(1500)
    assert [message["channels"]["b"]["reading"] for message in forecasts] == list(range(1500))


def test_a_broker_restart_loses_nothing(subscribed, mosquitto):
    daemon, client = subscribed(), mosquitto.client()
    for step in range(400):
        client.publish("plant/pump", json.dumps(wave(step)))
        if step == 200:
            mosquitto.stop()
            wait_until(lambda: not daemon.status()["healthy"])
            mosquitto.start()
    assert [message["channels"]["b"]["reading"] for message in daemon.wait_for(400)] == list(range(400))
    wait_until(lambda: daemon.status()["healthy"])


def test_a_broker_that_is_down_at_the_start_is_waited_for(make_daemon, make_mosquitto):
    broker = make_mosquitto(start=False)
    with make_daemon(broker=broker.url, topics="#") as daemon:
        wait_until(lambda: "cannot reach" in daemon.status()["problems"][0])
        assert not daemon.wait_ready(0)
        assert daemon.responsive
        broker.start()
        assert daemon.wait_ready(60)
        broker.client().publish("t", "1")
        daemon.wait_for(1)


def test_a_lost_session_is_reported(subscribed, mosquitto):
    daemon = subscribed()
    assert daemon.count("lost_sessions") == 0
    mosquitto.stop()
    (mosquitto.folder / "mosquitto.db").unlink()
    mosquitto.start()
    wait_until(lambda: daemon.count("lost_sessions") == 1)


def test_a_filter_that_left_the_config_is_dropped(subscribed, mosquitto):
    subscribed(topics=["old/#"]).stop()
    daemon, client = subscribed(), mosquitto.client()
    client.publish("old/x", "1")
    client.publish("plant/x", "1")
    daemon.wait_for(1)
    assert wait_until(lambda: daemon.count("messages")) == 1


def test_daemons_on_one_broker_do_not_feed_on_each_other(subscribed, mosquitto, tmp_path):
    daemons = [subscribed(topics=["#"], prefix=name, state_dir=tmp_path / name) for name in ("one", "two")]
    mosquitto.client().publish("plant/x", "1")
    for daemon in daemons:
        wait_until(lambda: daemon.count("messages") >= 3)  # noqa: B023 (the reading, and the other's status and forecast)
        assert daemon.streams == ["plant/x"]


def test_wildcards_in_a_name_are_escaped(subscribed, mosquitto):
    daemon, client = subscribed(), mosquitto.client(FORECASTS)
    daemon.feed("a+b #1", {"x": 1})
    client.wait_for()
    assert client.messages[0].topic == "streamforecast/forecast/a%2Bb %231"


def test_topics_are_joined_into_one_stream(subscribed, mosquitto):
    daemon = subscribed(topics=[], streams=[{"topics": "plant/{stream}/{channel}", "period": "1m"}])
    client = mosquitto.client()
    for step in range(20):
        for name, value in wave(step).items():
            client.publish(f"plant/pump/{name}", json.dumps({"value": value, "time": START + 60 * step}))
    last = daemon.wait_for(20)[-1]
    assert last["stream"] == "pump"
    assert {name: channel["reading"] for name, channel in last["channels"].items()} == wave(19)


def test_qos_0_is_dropped_and_counted_while_the_disk_is_full(subscribed, mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "QUEUE_MESSAGES", 100)
    daemon, client = subscribed(), mosquitto.client()
    daemon._running.store.journal.query("PRAGMA max_page_count = 1")
    for step in range(1000):
        client.publish("plant/pump", json.dumps(wave(step)), qos=0)
    wait_until(lambda: daemon.count("dropped_messages"))
    assert len(daemon._running.mqtt._queue) <= 100


def test_qos_1_waits_at_the_broker_while_the_disk_is_full(subscribed, mosquitto):
    daemon, client = subscribed(), mosquitto.client()
    query = daemon._running.store.journal.query
    query("PRAGMA max_page_count = 1")  # SQLite reads this as its present size.
    for step in range(1500):
        client.publish("plant/pump", stamped(step), wait=step == 1499)
    assert "disk is full" in wait_until(lambda: daemon.status()["problems"])[0]
    assert daemon.responsive
    query("PRAGMA max_page_count = 1000000")
    assert [message["channels"]["b"]["reading"] for message in daemon.wait_for(1500)] == list(range(1500))
    wait_until(lambda: daemon.status()["healthy"])


def test_the_acknowledgement_waits_for_the_disk_and_the_forecast_does_not(subscribed, mosquitto, monkeypatch):
    synced, acknowledged = threading.Event(), []
    monkeypatch.setattr(journal, "_sync", lambda _: synced.wait(60))
    monkeypatch.setattr(Message, "ack", lambda _: acknowledged.append(synced.is_set()))
    subscribed()
    client = mosquitto.client(FORECASTS)
    client.publish("plant/pump", stamped(0))
    client.wait_for()
    synced.set()
    assert wait_until(lambda: acknowledged) == [True]


def test_a_sync_that_fails_is_tried_again_without_a_second_copy(subscribed, mosquitto, monkeypatch):
    failures = [OSError("input/output error")]

    def sync(_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(journal, "_sync", sync)
    daemon, client = subscribed(), mosquitto.client()
    for value in (1, 2):
        client.publish("plant/pump", str(value))
        wait_until(lambda count=value: daemon.count("messages") == count)
    assert [message["channels"]["value"]["reading"] for message in daemon.wait_for(2)] == [1, 2]


def test_tls_with_a_password(make_daemon, make_mosquitto, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    broker = make_mosquitto(tls=True, password="open sesame")
    login = {"username": broker.username, "password_file": tmp_path / "password", "ca_file": broker.ca_file}
    (tmp_path / "password").write_text("open sesame\n")
    with make_daemon(broker=broker.url, topics="t", mqtt=login) as daemon:
        assert daemon.wait_ready(60)
        client = broker.client(FORECASTS)
        client.publish("t", "4")
        assert parsed(client.wait_for())[0]["stream"] == "t"

    (tmp_path / "password").write_text("closed sesame\n")
    with make_daemon(broker=broker.url, topics="t", mqtt=login) as daemon, pytest.raises(BrokerError, match="password"):
        daemon.wait_ready(60)
    assert "sesame" not in caplog.text + repr(daemon.config)


def test_a_stream_follows_the_config_to_other_topics(subscribed, mosquitto):
    client = mosquitto.client()
    for step, (site, horizon) in enumerate([("old", 2), ("new", 5)]):
        daemon = subscribed(topics=[], streams=[{"topics": f"{site}/{{stream}}", "horizon": horizon}])
        client.publish(f"{site}/pump", stamped(step))
        [message] = daemon.wait_for(1)
        daemon.stop()
        assert (message["steps_seen"], len(message["channels"]["a"]["point"])) == (step + 1, horizon)


def test_the_topics_of_a_joined_row_share_a_commit(subscribed, mosquitto, monkeypatch):
    table = {"topics": "plant/{stream}/{channel}", "period": "1m", "channels": ["a", "b"]}  # So no first row waits.
    daemon = subscribed(topics=[], streams=[table])
    client, ingest, commits = mosquitto.client(), daemon._running.ingest, []

    def publish(step):
        for name, value in wave(step).items():
            client.publish(f"plant/pump/{name}", json.dumps({"value": value, "time": START + 60 * step}))
        wait_until(lambda: daemon.count("readings") == 2 * step + 2)
        daemon.wait_for(step + 1)

    publish(0)
    monkeypatch.setattr(mqtt, "JOIN_SECONDS", 60)
    monkeypatch.setattr(ingest, "record", lambda events, record=ingest.record: (commits.append(events), record(events)))
    for step in range(1, 5):
        publish(step)
    assert [len(events) for events in commits if events and events[0].kind == "reading"] == [2] * 4
