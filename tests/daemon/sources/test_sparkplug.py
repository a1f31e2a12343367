"""Sparkplug B through Mosquitto."""

import pytest

from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, parsed
from tests.fixtures.mosquitto import wait_until
from tests.fixtures.sparkplug import INT16, EdgeNode, metric

PUMP, COMMANDS = "streamforecast/forecast/plant/edge/pump", "spBv1.0/+/NCMD/#"


@pytest.fixture
def node(mosquitto):
    client = mosquitto.client("streamforecast/#", COMMANDS)
    node = EdgeNode(lambda topic, payload: client.publish(topic, payload, qos=0), time=START)
    node.client = client
    return node


def be_born(node, alias):
    node.birth()
    node.say("DBIRTH", "pump", metric("lift", 0, INT16, alias=alias), metric("flow", 7.5, alias=3 - alias))


def report(node, values, alias):
    for value in values:
        node.time += 60
        node.say("DDATA", "pump", metric(value=value, datatype=INT16, alias=alias))


def latest(node):
    """The channels' readings in the newest forecast."""
    last = parsed(node.client.payloads(PUMP)[-1:])
    return last and {name: channel["reading"] for name, channel in last[0]["channels"].items()}


def test_a_device_is_forecast_across_a_kill_a_death_and_a_rebirth(run_daemon, mosquitto, node, tmp_path):
    def start(count):
        options = ["--topic", "spBv1.0/#", "--experts", "last", "--horizon", "2", "--period", "1m"]
        process = run_daemon("--broker", mosquitto.url, *options)
        wait_until(lambda: node.client.payloads("streamforecast/status").count(b"online") == count)
        return process

    process = start(1)
    be_born(node, alias=1)
    node.client.publish("spBv1.0/plant/DDATA/edge/pump", b"\x08\x80", qos=0)
    wait_until(lambda: "malformed Sparkplug B" in process.log)  # So the birth before it has been handled.
    process.kill()
    process = start(2)
    report(node, [-1, -2, -3, -3], alias=1)
    wait_until(lambda: latest(node) == {"lift": -3, "flow": 7.5})
    node.death()
    report(node, [99], alias=1)
    wait_until(lambda: "waits for its next birth" in process.log)
    be_born(node, alias=2)
    report(node, [-4, -5, -5], alias=2)
    wait_until(lambda: latest(node) == {"lift": -5, "flow": 7.5})
    assert b'"reading":99' not in b"".join(node.client.payloads(PUMP))
    assert not node.client.payloads(COMMANDS)


def test_a_death_ends_held_values(make_daemon, mosquitto, node):
    with make_daemon(broker=mosquitto.url, topics="spBv1.0/#", period="1m") as daemon:
        daemon.wait_ready(60)
        be_born(node, alias=1)
        report(node, [1, 2], alias=1)
        node.say("DDEATH", "pump")
        report(node, [3, 4, 4], alias=1)
        wait_until(lambda: latest(node) == {"lift": 4, "flow": None})


def test_a_rebirth_is_asked_for_if_the_config_allows_and_only_once(make_daemon, mosquitto, node):
    with make_daemon(broker=mosquitto.url, topics="spBv1.0/#", mqtt={"sparkplug_rebirth": True}) as daemon:
        daemon.wait_ready(60)
        report(node, [1, 2, 3], alias=1)
        assert b"Node Control/Rebirth" in node.client.wait_for("spBv1.0/plant/NCMD/edge")[0]
        be_born(node, alias=1)
        node.seq += 1
        report(node, [1], alias=1)
        wait_until(lambda: daemon.count("sparkplug_gaps"))
        assert daemon.count("sparkplug_unknown_metrics") == 3
    node.client.wait_for("streamforecast/status", 2)
    assert len(node.client.payloads(COMMANDS)) == 1


def test_history_fills_the_gap_of_a_death_and_moves_no_clock(make_daemon, mosquitto, node, tmp_path):
    with make_daemon(broker=mosquitto.url, topics="spBv1.0/#", period="1m") as daemon:
        daemon.wait_ready(60)
        be_born(node, alias=1)
        report(node, range(1, 21), alias=1)
        node.death()
        died, node.time = node.time, node.time + 40 * 60
        be_born(node, alias=1)
        report(node, [50, 50], alias=1)
        for minute in (-5, *range(4, 38, 2), 90):  # It changed every second minute. The first and last fit no gap.
            old = metric(value=100 + minute, datatype=INT16, alias=1, historical=True, time=died + 60 * minute)
            node.say("DDATA", "pump", old)
        report(node, [51, 52, 52], alias=1)
        wait_until(lambda: latest(node) == {"lift": 52, "flow": 7.5})
        assert max(message["channels"]["lift"]["reading"] for message in parsed(node.client.payloads(PUMP))) == 52
    names, table, _, _ = read_history(tmp_path / "state", "plant/edge/pump").past
    lifts = {round((row[1] - died) / 60): row[2 + names.index("lift")] for row in table}
    assert [lifts[minute] for minute in (-5, *range(4, 37), 41)] == [15, *(100 + m - m % 2 for m in range(4, 37)), 50]
