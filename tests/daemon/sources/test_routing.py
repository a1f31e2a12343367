import json
import math

import pytest

from streamforecast.daemon.config import load_config
from streamforecast.daemon.sources.routing import Router
from tests.fixtures.sparkplug import EdgeNode, metric


def route(keys, topic, payload):
    payload = payload if isinstance(payload, str) else json.dumps(payload)
    readings = Router(load_config(**keys)).route(topic, payload.encode(), False, 1.8e9).readings
    return {routed.reading.stream: routed.reading.values for routed in readings}


def table(**keys):
    return {"streams": [keys]}


@pytest.mark.parametrize(
    ("keys", "topic", "payload", "expected"),
    [
        ({"topics": "a/#"}, "a/b", "1", {"a/b": {"value": 1}}),
        ({"topics": "a/#"}, "b/b", "1", {}),
        ({"topics": "#", "ignore": "a/+"}, "a/b", "1", {}),
        ({"topics": "#"}, "streamforecast/forecast/a", {"steps_seen": 1}, {}),
        ({"topics": "#", "channels": "x"}, "a", {"x": 1, "y": 2}, {"a": {"x": 1}}),
        (table(topics="a/+", horizon=3), "a/b", {"x": 1}, {"a/b": {"x": 1}}),
        (table(name="n", topics="a/b"), "a/b", {"x": 1}, {"n": {"x": 1}}),
        (table(name="n", topics=["a/temp", "a/flow"]), "a/flow", "2", {"n": {"flow": 2}}),
        (table(name="n", topics=["a/temp", "b/temp"]), "b/temp", "2", {"n": {"b/temp": 2}}),
        (table(name="n", topics=["a/in", "a/out"]), "a/in", {"x": 1}, {"n": {"in.x": 1}}),
        (table(name="n", topics="a/#"), "a/b/c", "1", {"n": {"b/c": 1}}),
        (table(name="n", topics="a/{channel}/state"), "a/b/state", "1", {"n": {"b": 1}}),
        (table(topics="p/{stream}/{channel}"), "p/pump/flow", "1", {"pump": {"flow": 1}}),
        (table(topics="p/{stream}/{channel}"), "p/pump/flow", {"flow": 1, "x": 2}, {"pump": {"flow": 1, "flow.x": 2}}),
        (table(topics="{stream}/{stream}/{channel}"), "a/b/c", "1", {"a/b": {"c": 1}}),
        (table(name="p-{stream}", topics="tele/{stream}/SENSOR"), "tele/1/SENSOR", {"x": 1}, {"p-1": {"x": 1}}),
        (table(topics=["p/{stream}/in", "p/{stream}/out"]), "p/1/out", "1", {"1": {"out": 1}}),
    ],
)
def test_streams_and_channels_get_their_names(keys, topic, payload, expected):
    assert route(keys, topic, payload) == expected


def test_a_topic_may_feed_several_streams():
    streams = [{"name": name, "topics": [f"{name}/temp", "outside"]} for name in "ab"]
    assert route({"topics": "#", "streams": streams}, "outside", "5") == {"a": {"outside": 5}, "b": {"outside": 5}}


@pytest.mark.parametrize(
    ("topics", "topic", "payload", "channel"),
    [
        ("p/{stream}/{channel}", "p/van/latitude", "51.5", "latitude"),
        ("p/{stream}/{channel}/state", "p/van/latitude/state", "51.5", "latitude"),
        ("p/{stream}/{channel}", "p/van/running", "ON", "running"),
        ("p/{stream}", "p/van", {"lat": 51.5}, "lat"),
        ("p/{stream}/+", "p/van/gps", {"lat": 51.5}, "gps.lat"),
        ("p/{stream}", "p/van", {"running": True}, "running"),
    ],
)
def test_positions_and_states_are_taken_only_if_named(topics, topic, payload, channel):
    def taken(**keys):
        values = route(table(topics=topics, **keys), topic, payload).get("van", {})
        return [name for name, value in values.items() if not math.isnan(value)]

    assert taken() == []
    assert taken(channels=[channel]) == taken(rename={channel: "other"}) == taken(kinds={channel: "gauge"}) == [channel]


def test_a_table_reaches_one_of_the_devices_on_a_topic():
    payload = {"model": "Acme", "id": 7, "temperature_C": 3, "wet": True}
    [name] = route({"topics": "#"}, "rtl_433/hub/events", payload)
    keys = {"topics": "#"} | table(name=name, channels=["wet"])
    assert route(keys, "rtl_433/hub/events", payload) == {name: {"wet": 1}}
    assert list(route(keys, "rtl_433/hub/events", payload | {"id": 8}).values()) == [{"temperature_C": 3}]


def test_settings_add_up_from_the_general_to_the_particular():
    streams = [
        {"name": "pump", "horizon": 3, "limits": {"b": [0, 2]}},
        {"topics": "p/{stream}/{channel}", "horizon": 2, "period": "5s"},
    ]
    router = Router(load_config(horizon=1, level=0.8, limits={"a": {"high": 1}}, streams=streams))
    pump, fan = router.setup("pump", "p/pump/a").settings, router.setup("fan", "p/fan/a").settings
    assert (pump.horizon, pump.period, pump.level, pump.joined) == (3, 5, 0.8, True)
    assert pump.limits == {"a": (None, 1), "b": (0, 2)}
    assert (fan.horizon, fan.limits) == (2, {"a": (None, 1)})
    assert router.setup("fed", None).settings.horizon == 1


def test_a_unit_on_a_topic_of_its_own_reaches_the_channel():
    router, entity = Router(load_config(topics="#")), "homeassistant/sensor/cellar"
    router.route(f"{entity}/unit_of_measurement", b'"W"', True, 0.0)
    [routed] = router.route(f"{entity}/state", b"5", False, 0.0).readings
    assert routed.units == {"value": "W"}


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"topics": "spBv1.0/plant/DDATA/edge/pump"}, "plant/edge/pump"),
        (table(topics="spBv1.0/plant/DDATA/edge/{stream}"), "pump"),
    ],
)
def test_one_sparkplug_device_is_taken_with_its_births_and_its_nodes_death(keys, name):
    config = load_config(**keys, ignore="spBv1.0/+/+/+/fan")
    router = Router(config)
    node = EdgeNode(lambda topic, payload: router.route(topic, payload, False, 1.8e9))
    assert not node.birth(metric("cabinet", 1.0)).readings
    assert not node.say("DBIRTH", "fan", metric("rpm", 1.0, alias=1)).readings
    (born,) = node.say("DBIRTH", "pump", metric("flow", 1.0, alias=2)).readings
    node.say("DDATA", "fan", metric(value=2.0, alias=1))
    decoded, (routed,) = node.say("DDATA", "pump", metric(value=3.0, alias=2))
    assert (routed.reading[:2], routed.topic, decoded.doubt) == ((name, {"flow": 3.0}), born.topic, None)
    assert router.leads_to(routed.topic, name)
    assert (node.death().decoded.offline, routed.device) == ("plant/edge", "plant/edge/pump")
    assert config.filters[0].endswith("/+/edge/#")
