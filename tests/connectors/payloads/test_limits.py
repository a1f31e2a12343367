"""Whatever a message holds, the decoder answers, in bounded memory."""

import json
import math
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamforecast_connectors.payloads import MAX_PAYLOAD_BYTES, Decoder

DECODER = Decoder()
TOPICS = [
    "a",
    "",
    "zigbee2mqtt/a",
    "rtl_433/a/events",
    "a/unit_of_measurement",
    "a/LWT",
    "v3/a/devices/b/up",
    "sensors",
]
KEYS = ["time", "ts", "t", "date", "n", "bn", "bt", "v", "s", "u", "bv", "name", "id", "value", "unit", "model", "lat"]
PIECES = [*KEYS, *'{}[]",:;= \\\n.-+e|&#', "1", "1773129600", "2026-03-10", "09:00", "T", "Z", "nan", "1e999", "i", "°"]

words = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)
keys = st.sampled_from(KEYS) | st.text(st.characters(), max_size=5)
scalars = st.none() | st.booleans() | st.floats() | st.integers() | st.just(1773129600) | words | keys
scalars |= st.builds(format, st.datetimes(), st.sampled_from(["%Y-%m-%dT%H:%M+23:59", "%d.%m.%Y %H:%M", "%c -9999"]))
documents = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=5))
packs = st.lists(st.dictionaries(st.sampled_from(KEYS), scalars, max_size=4), max_size=4)
payloads = st.binary() | words.map(str.encode) | (documents | packs).map(lambda value: json.dumps(value).encode())


@settings(max_examples=600)
@given(st.sampled_from(TOPICS), payloads, st.booleans(), st.booleans())
def test_any_message_gives_sound_readings_or_a_reason(topic, payload, retained, name_all):
    decoded = DECODER.decode(topic, payload, retained, 1773129600.0, KEYS if name_all else ())
    assert bool(decoded.readings) != bool(decoded.ignored)
    for stream, values, time in decoded.readings:
        assert time is None or math.isfinite(time)
        assert any(map(math.isfinite, values.values()))
        assert all(type(value) is float and not math.isinf(value) for value in values.values())
        assert "".join([stream, *values, *decoded.units.values()]).encode()


@given(st.dictionaries(st.from_regex(r"c[a-h]{1,6}", fullmatch=True), st.floats(-1e300, 1e300), min_size=1))
def test_numbers_come_through_every_format_exactly(values):
    pairs = ",".join(f"{name}={value!r}" for name, value in values.items())
    senml = [{"n": name, "v": value} for name, value in values.items()]
    for payload, prefix in [(json.dumps(values), ""), (json.dumps(senml), ""), (pairs, ""), (f"m {pairs}", "m.")]:
        (reading,) = DECODER.decode("a", payload.encode()).readings
        assert reading.values == {prefix + name: value for name, value in values.items()}


@pytest.mark.parametrize(
    ("within", "beyond", "reason"),
    [
        (b"1".ljust(MAX_PAYLOAD_BYTES), b"1".ljust(MAX_PAYLOAD_BYTES + 1), "larger than 1 MiB"),
        (b"[" * 16 + b"1" + b"]" * 16, b"[" * 17 + b"1" + b"]" * 17, "nested more than 16"),
        (json.dumps([1] * 1024).encode(), json.dumps([1] * 1025).encode(), "more than 1,024 channels"),
        (b'{"%s": 1}' % (b"a" * 256), b'{"%s": 1}' % (b"a" * 257), "longer than 256"),
    ],
    ids=["size", "nesting", "channels", "name"],
)
def test_the_limits_are_as_stated(within, beyond, reason):
    assert DECODER.decode("a", within).readings
    refused = DECODER.decode("a", beyond)
    assert refused.bad
    assert reason in refused.ignored


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ("", "[", ""),
        ("", '{"a":', ""),
        ("[", "1,", "1]"),
        ("[", "[],", "1]"),
        ("[", '{"n":"a","v":1},', "{}]"),
        ("", "9", ""),
        ("", "1,", "x"),
        ("", "a=1,", ""),
        ("a=", " a", ""),
        ("", "1\n", ""),
        ("m", ",a=b", ""),
        ("m ", "a=1,", "a=1"),
        ('m a="', "\\", ""),
        ('m a="', "x", ""),
        ("", "m a=1\n", ""),
        ('{"time":"', "1:11 ", '","a":1}'),
    ],
)
def test_the_largest_payloads_take_bounded_memory(start, unit, end):
    payload = (start + unit * ((MAX_PAYLOAD_BYTES - 20) // len(unit)) + end).encode()
    tracemalloc.start()
    try:
        decoded = DECODER.decode("a", payload)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert decoded.readings or decoded.ignored
    assert peak < 64 * MAX_PAYLOAD_BYTES
