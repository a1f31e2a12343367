import gzip
import json
import math
import random
from itertools import count

import pytest
from streamforecast_connectors.payloads import Decoder
from streamforecast_connectors.payloads.sparkplug import nodes, rebirth_request, whole_node

from tests.fixtures import sparkplug as sp
from tests.fixtures.sparkplug import EdgeNode, field, metric, payload

NOW = 1_773_129_600
PUMP = "plant/edge/pump"


@pytest.fixture
def node():
    """A node with a pump, both born. What it says comes back decoded, by `node.decoder`."""
    arrivals = count(NOW)
    node = EdgeNode(lambda topic, data: node.decoder.decode(topic, data, arrival=next(arrivals)), time=NOW)
    node.decoder, node.saved = Decoder(), {}
    node.decoder.nodes.save = node.saved.__setitem__
    node.birth(metric("cabinet", 30.0, alias=1))
    node.say("DBIRTH", "pump", metric("flow", 1.0, alias=2, engUnit="l/s"), metric("lift", 2, sp.INT16, alias=3))
    return node


def flow(node, value=5.0, **options):
    return node.say("DDATA", "pump", metric(value=value, alias=2, **options))


def test_a_birth_gives_present_values_and_leaves_out_what_is_no_measurement(node):
    others = [metric("on", True, sp.BOOLEAN), metric("batch", "17", sp.STRING), metric("since", 5, sp.DATETIME)]
    decoded = node.birth(metric("cabinet", 31.0, time=NOW - 9000), metric("Properties/Slot", 2, sp.INT8), *others)
    assert decoded.readings == (("plant/edge", {"cabinet": 31.0}, NOW),)
    assert decoded.on_change and not decoded.doubt


def test_data_goes_by_alias_or_by_name_and_has_its_metrics_time(node):
    decoded = flow(node, time=NOW + 5)
    assert (decoded.readings, decoded.units) == (((PUMP, {"flow": 5.0}, NOW + 5),), {(PUMP, "flow"): "l/s"})
    assert node.say("DDATA", "pump", metric("lift", -4, sp.INT16, typed=False)).readings == ((PUMP, {"lift": -4}, NOW),)
    samples = [metric(value=float(step), alias=2, time=NOW + step) for step in (2, 1)]
    assert node.say("DDATA", "pump", *samples).readings == ((PUMP, {"flow": 1}, NOW + 1), (PUMP, {"flow": 2}, NOW + 2))


@pytest.mark.parametrize(
    ("datatype", "sent", "meant"),
    [
        (sp.INT8, -128, -128),
        (sp.INT8, 0xE9, -23),
        (sp.INT16, 0xFFFF, -1),
        (sp.INT16, 32767, 32767),
        (sp.INT32, -(2**31), -(2**31)),
        (sp.INT64, -5, -5),
        (sp.UINT8, 255, 255),
        (sp.UINT32, 2**32 - 1, 2**32 - 1),
        (sp.UINT64, 2**63, 2**63),
        (sp.FLOAT, 21.3, 21.3),
        (sp.FLOAT, 16_777_215.0, 16_777_215),
    ],
)
def test_numbers_keep_their_sign_and_digits(node, datatype, sent, meant):
    node.birth(metric("x", 0, datatype, alias=0))
    assert node.say("NDATA", None, metric(value=sent, datatype=datatype, alias=0)).readings[0].values == {"x": meant}


@pytest.mark.parametrize("options", [{"value": None}, {"Quality": 0}, {"Quality": 500}, {"value": math.inf}])
def test_nulls_and_bad_quality_are_missing(node, options):
    decoded = flow(node, **options)
    assert not decoded.readings and math.isnan(decoded.missing[0].values["flow"])
    assert flow(node, Quality=192).readings


def test_a_historical_value_is_never_the_present(node):
    assert flow(node, historical=True).history == ()  # It has no time of its own.
    old, new = metric(value=9.0, alias=2, historical=True, time=NOW - 60), metric(value=3, datatype=sp.INT16, alias=3)
    decoded = node.say("DDATA", "pump", old, new)
    assert (decoded.readings, decoded.history) == (((PUMP, {"lift": 3}, NOW),), ((PUMP, {"flow": 9}, NOW - 60),))
    instance = metric("M1", [metric("rpm", 2.0)], sp.TEMPLATE, historical=True, time=NOW - 60)
    decoded = node.say("NDATA", None, instance)
    assert (decoded.readings, decoded.history) == ((), (("plant/edge", {"M1/rpm": 2}, NOW - 60),))


def test_the_members_of_a_template_are_channels(node):
    definition = field(1, "Motor") + field(4, sp.TEMPLATE) + field(18, field(2, metric("rpm", 0.0)) + field(5, 1))
    born = node.birth(definition, metric("M1", [metric("rpm", -1, sp.INT32)], sp.TEMPLATE, alias=7))
    assert born.readings[0].values == {"M1/rpm": -1}
    members = [metric("rpm", -2, sp.INT32, typed=False)]
    assert node.say("NDATA", None, metric(None, members, sp.TEMPLATE, alias=7)).readings[0].values == {"M1/rpm": -2}


def test_a_death_counts_only_for_its_own_birth_and_ends_the_aliases(node):
    assert node.say("DDEATH", "pump").offline == PUMP
    assert node.death(session=200).offline is None
    assert flow(node).readings
    assert node.death().offline == "plant/edge"
    decoded = flow(node)
    assert (decoded.readings, decoded.doubt) == ((), ("plant/edge", nodes.NO_BIRTH))
    assert not any(node.saved.values())


def test_a_new_birth_replaces_the_aliases(node):
    node.birth()
    assert "next birth" in flow(node).ignored
    node.say("DBIRTH", "pump", metric("pressure", 1.0, alias=2))
    assert flow(node).readings[0].values == {"pressure": 5.0}
    assert not node.say("DDATA", "pump", metric(value=1, datatype=sp.INT32, alias=2)).readings


def test_a_gap_is_noticed_and_the_wrap_is_none(node):
    assert not any(flow(node).doubt for _ in range(600))
    node.seq += 1
    decoded = flow(node)
    assert decoded.readings and decoded.doubt == ("plant/edge", nodes.GAP)
    assert not flow(node).doubt


def test_births_outlast_a_restart(node):
    node.decoder = Decoder()
    node.decoder.nodes.restore(json.loads(json.dumps(node.saved)))
    decoded = flow(node)
    assert (decoded.readings[0].values, decoded.doubt) == ({"flow": 5.0}, ("plant/edge", nodes.RESTORED))
    assert (node.death(session=9).offline, node.death().offline) == (None, "plant/edge")


def test_a_compressed_payload_is_read_up_to_the_limit():
    def decode(body):
        return Decoder().decode("spBv1.0/a/NDATA/b", field(4, "SPBV1.0_COMPRESSED") + field(5, gzip.compress(body)))

    assert decode(payload([metric("x", 1.0)], 0)).readings[0].values == {"x": 1.0}
    assert "larger than 1 MiB" in decode(bytes(2 << 20)).ignored


@pytest.mark.parametrize(
    "data",
    [b"", b"\x08\x80\x90", b'{"flow": 3}', b"21.5", payload([metric(b"\xff", 1.0)], 1), b"\x12\xff\xff\xff\xff\x0f"],
)
def test_what_is_malformed_is_named(node, data):
    decoded = node.decoder.decode("spBv1.0/plant/DDATA/edge/pump", data)
    assert decoded.bad and decoded.ignored.startswith("malformed Sparkplug B")
    assert flow(node).readings


def test_damaged_payloads_never_raise(node):
    chance = random.Random(0)
    members = [metric("a", 1, sp.INT8, alias=4, Quality=192), metric("b", "x", sp.STRING, engUnit="m")]
    whole = payload([metric("flow", 1.5, sp.FLOAT, alias=2, time=NOW), metric("T", members, sp.TEMPLATE)], 3, NOW)
    for _ in range(5000):
        data = bytearray(whole[: chance.choice([None, chance.randrange(len(whole))])] or b"\0")
        for _ in range(chance.randrange(4)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        topic = f"spBv1.0/plant/{chance.choice(['N%s/edge', 'D%s/edge/pump'])}" % chance.choice(
            ["BIRTH", "DATA", "DEATH"]
        )
        decoded = node.decoder.decode(topic, bytes(data))
        assert bool(decoded.readings) != bool(decoded.ignored)
    json.dumps(node.saved)


def test_births_are_bounded(node, monkeypatch):
    monkeypatch.setattr(nodes, "MAX_METRICS", 20)
    assert "more than 20" in node.say("DBIRTH", "fan", *(metric(f"m{number}", 1.0) for number in range(20))).ignored
    assert all(node.say("DBIRTH", "fan", metric("rpm", 1.0)).readings for _ in range(30))


def test_hosts_and_their_commands_are_ignored():
    topic, request = rebirth_request("plant/edge", NOW)
    assert topic == "spBv1.0/plant/NCMD/edge"
    assert request == payload([metric("Node Control/Rebirth", True, sp.BOOLEAN, time=NOW)], time=NOW)
    for decoded in (Decoder().decode(topic, request), Decoder().decode("spBv1.0/STATE/scada", b'{"online": true}')):
        assert decoded.ignored and not decoded.bad


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("spBv1.0/plant/DDATA/edge/pump", "spBv1.0/plant/+/edge/#"),
        ("spBv1.0/+/DDATA/#", "spBv1.0/+/+/#"),
        ("spBv1.0/plant/#", "spBv1.0/plant/#"),
        ("a/b/c/d", "a/b/c/d"),
    ],
)
def test_a_filter_is_widened_to_whole_nodes(narrow, wide):
    assert whole_node(narrow) == wide
