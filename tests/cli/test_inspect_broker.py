import json

import pytest
from click.testing import CliRunner

from streamforecast import Daemon
from streamforecast.cli import main
from streamforecast.cli.inspect import broker as inspecting
from tests.fixtures.mosquitto import wait_until
from tests.fixtures.sparkplug import EdgeNode, metric

ODD_TOPIC = 'plant/"odd" \\ [red]name'
TRAFFIC = [
    *(("plant/pump", json.dumps({"ts": 1_773_129_600 + 10 * n, "flow": n, "on": True, "rssi": -60})) for n in range(9)),
    ("ha/sensor/loop/unit_of_measurement", '"°C"'),
    ("ha/sensor/loop/state", "34.5"),
    ("zigbee2mqtt/plug", '{"energy": 3, "current": null}'),
    ("zigbee2mqtt/plug/set", '{"brightness": 1}'),
    ("spBv1.0/site/DDATA/edge/press", b"\x08\x80"),
    (ODD_TOPIC, '{"a\\"b": 1, "\\u001b[2J": 2}'),
]


@pytest.fixture
def inspect(monkeypatch):
    """Runs the command, which listens for just as long as the traffic takes."""

    def run(broker, *options, traffic=TRAFFIC):
        def listen(survey, *_):
            device = broker.client()
            for topic, payload in traffic:
                device.publish(topic, payload, qos=int(topic != ODD_TOPIC))
            wait_until(lambda: survey.messages == len(traffic))
            return 90.0

        monkeypatch.setattr(inspecting, "_listen", listen)
        result = CliRunner().invoke(main, ["inspect", broker.url, *map(str, options)])
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_json_lists_streams_and_what_was_ignored(mosquitto, inspect):
    facts = json.loads(inspect(mosquitto, "--json"))
    streams = {stream["stream"]: stream for stream in facts["streams"]}
    assert streams.keys() == {"plant/pump", "ha/sensor/loop/state", "zigbee2mqtt/plug", ODD_TOPIC}
    pump = streams["plant/pump"]
    assert (pump["channels"], pump["clock"], pump["period_seconds"]) == (["flow"], "grid", 10)
    assert (pump["readings_per_second"], pump["skipped"].keys()) == (0.1, {"on", "rssi"})
    assert streams["ha/sensor/loop/state"]["units"] == {"value": "°C"}
    assert streams["zigbee2mqtt/plug"]["kinds"] == {"energy": "counter"}
    ignored = {some["topics"][0]: some["reason"] for some in facts["ignored"]}
    assert "command" in ignored["zigbee2mqtt/plug/set"]
    assert "Sparkplug B" in ignored["spBv1.0/site/DDATA/edge/press"]


def test_sparkplug_devices_are_listed(mosquitto, inspect):
    traffic = []
    node = EdgeNode(lambda *message: traffic.append(message))
    node.birth()
    node.say("DBIRTH", "pump", metric("flow", 1.0, alias=1, engUnit="l/s"))
    node.say("DDATA", "pump", metric(value=2.5, alias=1))
    text = inspect(mosquitto, "--topic", "spBv1.0/#", traffic=traffic)
    assert "plant/edge/pump\n" in text and "flow 2.5 l/s" in text


def test_text_says_the_same_and_cannot_drive_the_terminal(mosquitto, inspect):
    text = inspect(mosquitto, "--topic", "#", "--topic", "quiet/#")
    for words in (ODD_TOPIC, "one step every 10s", "value 34.5 °C", "Sparkplug B", "QoS 0", "Nothing came on quiet/#"):
        assert words in text
    assert "\x1b" not in text


def test_the_starter_config_runs_and_holds_no_password(make_mosquitto, inspect, tmp_path):
    broker, config = make_mosquitto(tls=True, password="hunter2"), tmp_path / "site.toml"
    (tmp_path / "password").write_text("hunter2\n")
    login = ["--username", broker.username, "--password-file", tmp_path / "password", "--ca-file", broker.ca_file]
    inspect(broker, "--write-config", config, "--timezone", "Europe/Berlin", *login)
    assert "hunter2" not in config.read_text()
    for key in ("horizon", "channels", "limits"):
        config.write_text(config.read_text().replace(f"# {key} = ", f"{key} = "))
    listener = broker.client("streamforecast/forecast/#")
    with Daemon.from_config(config, state_dir=tmp_path / "state", experts=["last"]) as daemon:
        daemon.wait_ready()
        for step in range(3):  # A horizon that is a span waits for the period.
            listener.publish(ODD_TOPIC, json.dumps({"ts": 1_773_129_600 + 60 * step, 'a"b': step}))
        assert list(json.loads(listener.wait_for()[0])["channels"]) == ['a"b']


def test_an_alarm_contact_is_offered_and_takes_one_line(mosquitto, inspect, tmp_path):
    config, dry, wet = tmp_path / "site.toml", '{"water_leak": false, "battery": 90}', '{"water_leak": true}'
    text = inspect(mosquitto, "--write-config", config, traffic=[("zigbee2mqtt/cellar", dry)])
    assert 'zigbee2mqtt/cellar  alarms = ["water_leak"]' in text
    config.write_text(config.read_text().replace("# alarms = ", "alarms = "))
    client = mosquitto.client("streamforecast/alert/zigbee2mqtt/cellar")
    with Daemon.from_config(config, state_dir=tmp_path / "state", experts=["last"]) as daemon:
        daemon.wait_ready()
        client.publish("zigbee2mqtt/cellar", wet)
        assert json.loads(client.wait_for()[0])["kind"] == "alarm"


def test_it_ends_by_itself_and_publishes_nothing(mosquitto):
    listener = mosquitto.client("#")
    result = CliRunner().invoke(main, ["inspect", mosquitto.url, "--seconds", "0.1", "--json"])
    assert json.loads(result.stdout)["silent_filters"] == ["#"]
    listener.publish("end", "")
    assert listener.wait_for() == [b""]


def test_a_config_is_never_overwritten(mosquitto, tmp_path):
    (config := tmp_path / "site.toml").write_text("mine")
    result = CliRunner().invoke(main, ["inspect", mosquitto.url, "--write-config", str(config)])
    assert (result.exit_code, config.read_text()) == (2, "mine")
