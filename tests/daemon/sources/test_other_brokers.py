"""The daemon behind the limits of brokers other than a default Mosquitto."""

import json

from streamforecast.daemon.sources import mqtt
from tests.fixtures.mosquitto import wait_until

LIMITS = {"value": {"high": 5}}


def test_a_window_of_32_loses_nothing_and_is_never_waited_on(make_daemon, make_strict_broker, monkeypatch):
    monkeypatch.setattr(mqtt, "BUSY_RATE", 0)
    for name in ("LINGER_SECONDS", "MOST_LINGER_SECONDS"):
        monkeypatch.setattr(mqtt, name, 3600)  # So one wait behind a full window would be the end.
    broker = make_strict_broker(window=32, room=10_000)
    with make_daemon(broker=broker.url, topics="plant/#") as daemon:
        daemon.wait_ready(60)
        for number in range(1032):
            broker.send("plant/pump", str(number))
        wait_until(lambda: broker.acknowledged >= 1000)
    readings = [message["channels"]["value"]["reading"] for message in daemon.forecasts]
    assert readings[:1000] == list(range(1000))


def test_an_alert_with_too_deep_a_topic_arrives_and_blocks_nothing(make_daemon, make_strict_broker):
    broker, deep = make_strict_broker(forbids=lambda topic: topic.count("/") > 7), "a/b/c/d/e/f/g"
    with make_daemon(broker=broker.url, limits=LIMITS) as daemon:
        daemon.wait_ready(60)
        for stream in (deep, "flat"):
            for _ in range(3):
                daemon.feed(stream, {"value": 9})
        expected = {
            f"streamforecast/{kind}/{name}" for kind in ("alert", "forecast") for name in ("a/b/c/d/e/f%2Fg", "flat")
        }
        wait_until(lambda: expected <= dict(broker.published).keys())
        assert json.loads(dict(broker.published)["streamforecast/alert/a/b/c/d/e/f%2Fg"])["stream"] == deep


def test_a_topic_that_the_broker_hangs_up_on_shows_in_health(make_daemon, make_strict_broker):
    broker = make_strict_broker(forbids=lambda topic: topic.endswith("secret"))
    with make_daemon(broker=broker.url) as daemon:
        daemon.wait_ready(60)
        daemon.feed("secret", {"value": 1})
        wait_until(lambda: "forecast/secret" in str(daemon.status()["problems"]))
        daemon.feed("open", {"value": 1})
        wait_until(lambda: "streamforecast/forecast/open" in dict(broker.published))


def test_a_mosquitto_with_every_limit_gets_forecasts_and_alerts(make_daemon, make_mosquitto):
    broker = make_mosquitto(config="retain_available false\nmax_qos 0\nmax_keepalive 10")
    client = broker.client("streamforecast/#")
    with make_daemon(broker=broker.url, topics="plant/#", limits=LIMITS, home_assistant=True) as daemon:
        daemon.wait_ready(60)
        for _ in range(3):
            client.publish("plant/pump", "9", qos=0)
        assert client.wait_for("streamforecast/forecast/#") and client.wait_for("streamforecast/alert/#")
        assert client.wait_for("streamforecast/home-assistant/#") and daemon.status()["healthy"]


def test_only_the_last_message_with_a_reused_packet_id_can_come_again(make_daemon, make_strict_broker):
    broker = make_strict_broker(window=1)
    with make_daemon(broker=broker.url, topics="door") as daemon:
        daemon.wait_ready(60)
        for payload, dup in [("1", False), ("0", False), ("1", True), ("1", True)]:
            broker.send("door", payload, dup=dup)
        wait_until(lambda: broker.acknowledged == 4)
        assert (daemon.count("readings"), daemon.count("duplicates")) == (3, 1)
