import json
import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from streamforecast_connectors.payloads import Decoder, Device

NOW = datetime(2026, 3, 10, 8, tzinfo=UTC).timestamp()
DECODER = Decoder(timezone=ZoneInfo("Europe/Berlin"))


def decode(payload, topic="plant/pump", decoder=DECODER, arrival=NOW + 1, **options):
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return decoder.decode(topic, payload, arrival=arrival, **options)


def numbers(reading):
    return {name: value for name, value in reading.values.items() if not math.isnan(value)}


def rows(payload, topic="plant/pump", **options):
    """Each reading's numbers, and its time in seconds after NOW."""
    readings = decode(payload, topic, **options).readings
    return [(numbers(reading), reading.time and round(reading.time - NOW, 3)) for reading in readings]


@pytest.mark.parametrize(
    ("text", "number", "unit"),
    [
        ("21", 21, None),
        (" -3.5\r\n", -3.5, None),
        ("\ufeff+.5\0", 0.5, None),
        ("\u22124,25", -4.25, None),
        ('"7.25"', 7.25, None),
        ("1.5e-3", 0.0015, None),
        ("007", 7, None),
        ("1.234,5 kWh", 1234.5, "kWh"),
        ("1 234,5", 1234.5, None),
        ("1,234.5W", 1234.5, "W"),
        ("48%", 48, "%"),
        ("19.5°C", 19.5, "°C"),
        ("12 µg/m³", 12, "µg/m³"),
        ("3.2m/s", 3.2, "m/s"),
        ("1450 1/min", 1450, "1/min"),
        ("-67\u00a0dBm", -67, "dBm"),
        ("1773129600", 1773129600, None),
    ],
)
def test_bare_numbers(text, number, unit):
    assert rows(text) == [({"value": number}, None)]
    assert decode(text).units.get(("plant/pump", "value")) == unit


@pytest.mark.parametrize(
    "text",
    [
        *("hello", "3rd", "12AB", "0x1F", "1_000", "1.2.3", "192.168.1.20", "404 Not Found", "12:30", "12:30:05"),
        *("(5)", "5-"),
        *("2026-03-10", "2026-03-10T09:00:00", "2026-03-10 09:00:00", "a4:c1:38:00:11:22", "{}", "[]", "ON", "true"),
    ],
)
def test_text_that_is_no_number_is_ignored_quietly(text):
    decoded = decode(text)
    assert decoded.ignored and not decoded.readings and not decoded.bad


@pytest.mark.parametrize("text", ["nan", "-inf", "1e999", "unavailable", "Unknown", "null", "", '{"value": null}'])
def test_a_missing_value_is_news_but_no_reading(text):
    decoded = decode(text)
    assert decoded.ignored and not decoded.readings
    assert math.isnan(decoded.missing[0].values["value"])


def test_a_plain_device_loses_no_channel():
    names = (
        "voltage power level speed battery current energy state status mode count total value position index channel "
        "frequency freq noise snr mic duration interval min max offset period humid grid fluid latency longest t dt "
        "runtime run_time flow_rate altitude distance heading load code error data address device x y z v T today"
    )
    values = {name: float(index) for index, name in enumerate(names.split())}
    for topic in ("plant/pump", "pump", "home/ups/status", "site/1/telemetry"):
        assert rows(values, topic) == [(values, None)]
    assert not decode(values).kinds
    for name in values:
        assert rows("5", f"plant/pump/{name}") == [({"value": 5}, None)]


@pytest.mark.parametrize(
    "stamp",
    [
        *({name: NOW} for name in ("time", "Time", "ts", "t", "timestamp", "timeStamp", "@timestamp", "measuredAt")),
        *({"ts": NOW * scale} for scale in (1e3, 1e6, 1e9)),
        {"ts": "1773129600000"},
        {"ts": 20260310090000},
        {"time": "2026-03-10T08:00:00.000000000Z"},
        {"time": "2026-03-10T03:00:00-0500"},
        {"time": "2026-03-10 09:00"},
        {"time": "20260310T080000Z"},
        {"time": "2026/03/10 09:00:00"},
        {"time": "2026-03-10 08:00:00 UTC"},
        {"time": "10.03.2026 09:00:00"},
        {"time": "10/03/2026 09:00:00"},
        {"time": "3/10/2026 9:00:00 AM"},
        {"time": "Tue, 10 Mar 2026 08:00:00 GMT"},
        {"time": "Tue Mar 10 09:00:00 CET 2026"},
        {"time": "Tue Mar 10 2026 09:00:00 GMT+0100 (Central European Standard Time)"},
        {"dateutc": "2026-03-10 08:00:00"},
        {"date": "2026-03-10", "time": "09:00:00"},
        {"meta": {"timestamp": NOW}},
        {"timestamp": NOW, "created_at": NOW - 5e6},
    ],
    ids=json.dumps,
)
def test_times_in_the_usual_spellings(stamp):
    assert rows(stamp | {"flow": 1}) == [({"flow": 1}, 0)]


@pytest.mark.parametrize("time", [0, 14, 86_400_000, -5, None, True, "", "09:00:00", "1970-01-01T00:00:14", "soon"])
def test_a_clock_that_is_not_set_gives_no_time(time):
    assert rows({"time": time, "flow": 1}) == [({"flow": 1}, None)]
    assert "arrival time" in decode({"time": time, "flow": 1}).skipped["time"]


def test_the_hour_that_daylight_saving_repeats_is_settled_by_the_arrival():
    for hour in (0, 1):
        sent = datetime(2026, 10, 25, hour, 30, tzinfo=UTC).timestamp()
        assert decode({"time": "2026-10-25T02:30:00", "flow": 1}, arrival=sent + 2).readings[0].time == sent


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ([1, 2], [({"0": 1, "1": 2}, None)]),
        ({"phases": [{"v": 1}, {"v": 2}]}, [({"phases.0.v": 1, "phases.1.v": 2}, None)]),
        ({"s": [{"name": "a", "value": 1}, {"name": "b", "value": 2}]}, [({"s.a.value": 1, "s.b.value": 2}, None)]),
        ([{"ts": NOW + 1, "a": 2}, {"ts": NOW, "a": 1}], [({"a": 1}, 0), ({"a": 2}, 1)]),
        ([[NOW, 1], [NOW + 1, 2]], [({"0": 1}, 0), ({"0": 2}, 1)]),
        ({"ts": NOW * 1000, "values": {"a": 1}}, [({"values.a": 1}, 0)]),
        (
            {"values": [{"id": "L1.P", "v": 1, "q": True, "t": NOW}, {"id": "L1.Q", "v": 2, "q": True, "t": NOW}]},
            [({"values.L1.P.v": 1, "values.L1.Q.v": 2}, 0)],
        ),
        ({"a": 1, "peak": {"value": 9, "time": NOW - 999}}, [({"a": 1, "peak.value": 9}, None)]),
        ({"a": {"value": 1, "ts": NOW - 1}, "b": {"value": 2, "ts": NOW}}, [({"a.value": 1, "b.value": 2}, 0)]),
        ({"a": "3,5 bar", "code": "0012345678", "mode": "auto"}, [({"a": 3.5}, None)]),
        ('{"a":nan,"b": 2}', [({"b": 2}, None)]),
        ("temp=21.5,hum=40", [({"temp": 21.5, "hum": 40}, None)]),
        ("T: 21,5 °C; H: 40 %", [({"T": 21.5, "H": 40}, None)]),
        ("a=1 b=2 time=1773129600", [({"a": 1, "b": 2}, 0)]),
        ("field1=3&dateutc=2026-03-10+08%3A00%3A00", [({"field1": 3}, 0)]),
        ("21.5,40.2,1013", [({"0": 21.5, "1": 40.2, "2": 1013}, None)]),
        ("21,5;40", [({"0": 21.5, "1": 40}, None)]),
        ("2026-03-10T09:00:00,1\n2026-03-10T09:00:01,2", [({"0": 1}, 0), ({"0": 2}, 1)]),
        ("1773129600.5:0.25:3\0", [({"0": 0.25, "1": 3}, 0.5)]),
        ("m v=1", [({"m.v": 1}, None)]),
        ("m,lat=52.5,longitude=13.4,site=a v=1", [({"m,site=a.v": 1}, None)]),
        ("# note\nm v=1u 1773129601\r\nm v=2 1773129600000", [({"m.v": 2}, 0), ({"m.v": 1}, 1)]),
        (r'm\ 1,b=2,a=x\,y s="a \"b\", c=3",v\=x=-1e2', [({"m 1,a=x,y,b=2.v=x": -100}, None)]),
        ([{"n": "a", "v": 1}, {"n": "b", "s": 2}, {"n": "c", "vb": True}], [({"a": 1, "b": 2}, None)]),
        ([{"bn": "p:a", "bt": NOW, "v": 1}, {"t": 10, "v": 2}], [({"p:a": 1}, 0), ({"p:a": 2}, 10)]),
        ([{"bn": "p:", "bt": NOW}, {"n": "a", "v": 1}, {"bn": "q:", "n": "a", "v": 2}], [({"p:a": 1, "q:a": 2}, 0)]),
        ([{"n": "a", "t": -11, "v": 1}, {"n": "a", "v": 2}], [({"a": 1}, -10), ({"a": 2}, None)]),
        ([{"n": "north", "u": "lat", "v": 52.5}, {"n": "a", "v": 2}], [({"a": 2}, None)]),
    ],
    ids=lambda value: json.dumps(value)[:50],
)
def test_formats_and_shapes(payload, expected):
    assert rows(payload) == expected


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("z2m/trv", {"local_temperature": 20, "battery": 9, "voltage": 2900, "linkquality": 3}, ["local_temperature"]),
        ("zigbee2mqtt/door", {"contact": True, "battery": 9, "voltage": 2900, "power_outage_count": 3}, []),
        ("zigbee2mqtt/bridge/health", {"process": {"memory_used_mb": 80}}, []),
        ("zigbee2mqtt/lamp/set/brightness", "200", []),
        ("zigbee2mqtt/cellar/linkquality", "104", []),
        ("tele/plug/STATE", {"Time": "2026-03-10T09:00:00", "Heap": 25, "Wifi": {"Channel": 6}}, []),
        ("tele/plug/SENSOR", {"ENERGY": {"Period": 1, "Yesterday": 2, "Factor": 0.9}}, ["ENERGY.Factor"]),
        ("tele/zb/SENSOR", {"ZbReceived": {"a": {"Endpoint": 1, "LinkQuality": 9, "CO2": 5}}}, ["ZbReceived.a.CO2"]),
        ("cmnd/plug/Dimmer", "40", []),
        ("greenhouse/sensor/wifi_signal/state", "-61", []),
        ("greenhouse/sensor/uptime/state", "1200", []),
        ("greenhouse/sensor/battery_voltage/state", "12.6", ["value"]),
        ("greenhouse/number/target/command", "21", []),
        ("shellies/ht-1/sensor/temperature", "20.5", ["value"]),
        ("shellies/plug-1/temperature_f", "90", []),
        ("shellies/plug-1/info", {"ram_free": 3000}, []),
        (
            "shellypro3em-1/status/em:0",
            {"id": 0, "a_current": 1.5, "total_act_power": 9},
            ["a_current", "total_act_power"],
        ),
        ("shellyplus1-1/status/sys", {"ram_free": 3000, "unixtime": NOW}, []),
        ("shellyplus1-1/events/rpc", {"params": {"ts": NOW, "sys": {"cfg_rev": 7}}}, []),
        ("shellyplus1-1/rpc", {"id": 1, "src": "app", "params": {"brightness": 50}}, []),
        ("rtl_433/pi/devices/Nexus-TH/2/173/battery_ok", "1", []),
        ("rtl_433/pi/devices/Nexus-TH/2/173/time", "1773129600", []),
        ("rtl_433/pi/devices/Nexus-TH/2/173/humidity", "91", ["value"]),
        ("home/gw/BTtoMQTT/A4C1", {"tempc": 20, "tempf": 68, "batt": 90, "rssi": -70}, ["tempc"]),
        ("v3/farm@ttn/devices/silo/down/sent", {"downlink_sent": {"f_port": 2}}, []),
        ("application/1/device/00aa/event/status", {"margin": 7, "batteryLevel": 80}, []),
        ("N/0a11b2c3d4e5/tank/20/Level", {"value": 40, "min": 0, "max": 100}, ["value"]),
        ("N/0a11b2c3d4e5/tank/20/ProductId", {"value": 41312}, []),
        ("W/0a11b2c3d4e5/vebus/276/Mode", {"value": 3}, []),
        ("homeassistant/sensor/flow/config", {"expire_after": 60}, []),
        ("homeassistant/sensor/flow/state", "3", ["value"]),
        ("homie/kiln/$stats/interval", "60", []),
        ("homie/5/kiln/chamber/temperature/set", "900", []),
        ("zwave/hall/49/0/Air_temperature", {"time": NOW * 1000, "value": 20, "nodeId": 4}, ["value"]),
        ("weather/loop", {"dateTime": "1773129600.0", "usUnits": "16.0", "outTemp_C": "4.5"}, ["outTemp_C"]),
        ("plant/pump", {"deviceId": 7, "seq": 3, "rssi": -60, "uptime": 9, "flow": 1}, ["flow"]),
        ("streamforecast/forecast/pump", {"value": 1}, []),
        ("streamforecaster/pump", {"value": 1}, ["value"]),
        ("other/forecast/pump", {"stream": "pump", "steps_seen": 3}, []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_device_families(topic, payload, expected):
    decoded = decode(payload, topic)
    assert [name for reading in decoded.readings for name in reading.values] == expected
    assert bool(decoded.ignored) == (not expected)
    assert not decoded.bad


def test_devices_that_share_a_topic_get_a_stream_each():
    def stream(topic, **fields):
        return decode(fields | {"temp": 1}, topic, decoder).readings[0].stream

    decoder = Decoder()
    assert stream("rtl_433/pi/events", model="Nexus-TH", id=173, channel=2) == "rtl_433/pi/events/Nexus-TH/2/173"
    assert stream("radio", model="Acurite", id=9, channel="A", battery_ok=1) == "radio/Acurite/A/9"
    assert stream("site/sensors", device_id="a") == "site/sensors/a"
    assert stream("site/a/events", device_id="a") == "site/a/events"
    assert stream("plant/pump", device_id="a", model="P7", id=3) == "plant/pump"
    assert stream("plant/pump", device_id="b") == "plant/pump/b"
    assert stream("plant/pump", device_id="a", id=4) == "plant/pump"
    batch = {"device_id": "a", "rows": [{"ts": NOW, "temp": 1}, {"ts": NOW + 1, "temp": 2}]}
    assert [reading.stream for reading in decode(batch, "site/sensors").readings] == ["site/sensors/a"] * 2


def test_counters_angles_and_change_reports_are_hinted():
    plug = decode({"energy": 1, "power": 2}, "zigbee2mqtt/plug")
    assert (plug.kinds, plug.on_change) == ({"energy": "counter"}, True)
    assert decode({"model": "W", "rain_mm": 1, "wind_dir_deg": 2}, "rtl_433/pi/events").kinds == {
        "rain_mm": "counter",
        "wind_dir_deg": "angle",
    }
    assert decode("9", "shellies/plug/relay/0/energy").kinds == {"value": "counter"}
    assert not decode("9", "shellies/em/emeter/0/energy").kinds
    assert not decode({"flow": 1}).on_change


@pytest.mark.parametrize(
    ("topic", "payload", "offline"),
    [
        ("zigbee2mqtt/a/b/availability", "offline", "zigbee2mqtt/a/b"),
        ("zigbee2mqtt/a/availability", {"state": "online"}, None),
        ("zigbee2mqtt/bridge/state", {"state": "offline"}, "zigbee2mqtt"),
        ("tele/tank/LWT", "Offline", "tele/tank"),
        ("greenhouse/status", "offline", "greenhouse"),
        ("shellies/plug/online", "false", "shellies/plug"),
        ("homie/5/kiln/$state", "lost", "homie/5/kiln"),
        ("ha/sensor/printer/state", "offline", "ha/sensor/printer"),
    ],
)
def test_availability(topic, payload, offline):
    decoded = decode(payload, topic, retained=True)
    assert (decoded.ignored, decoded.offline) == ("availability", offline)


def test_a_count_on_a_topic_like_those_of_availability_keeps_its_zeros_and_ones():
    for topic in ("car-park/available", "wifi/connected", "pump/status", "pump/state"):
        assert rows("0", topic) == [({"value": 0}, None)]
    assert rows({"clients": 0}, "wifi/online") == [({"clients": 0}, None)]


def test_units_come_from_a_sibling_topic_or_field():
    assert decode(r'"\u00b0C"', "ha/sensor/a/unit_of_measurement").units == {("ha/sensor/a/state", "value"): "°C"}
    assert decode({"p": {"value": 1, "unit": "bar"}}).units == {("plant/pump", "p.value"): "bar"}
    assert decode([{"bu": "Cel", "n": "a", "v": 1}]).units == {("plant/pump", "a"): "Cel"}


def test_states_are_channels_only_where_named():
    payload = {"running": True, "valve": "OFF", "door": "open", "flow": 1}
    assert rows(payload) == [({"flow": 1}, None)]
    assert rows(payload, named={"running", "valve"}) == [({"running": 1, "valve": 0, "flow": 1}, None)]
    assert decode("ON", named={"value"}).kinds == {"value": "state"}
    assert rows("m ok=t,bad=F", named={"m.ok", "m.bad"}) == [({"m.ok": 1, "m.bad": 0}, None)]


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        *(
            ("van", {name: 52.5})
            for name in ("lat", "LON", "lng", "long", "Latitude", "gpsLat", "lat_deg", "longitude_i")
        ),
        ("van", {"gps": {"lat": "52.5 N", "lon": {"value": 13.4}}}),
        ("van", {"geometry": {"coordinates": [13.4, 52.5]}, "location": [52.5, 13.4]}),
        ("van", {"fields": [{"name": "latitude", "value": 52.5}]}),
        ("van", {"location": {"x": 13.4, "y": 52.5}}),
        ("van", "gps lat=52.5,lon=13.4"),
        ("van/latitude", "52.5"),
        ("van/location", "52.5,13.4"),
        ("van/gps", [52.5, 13.4]),
        ("van/sensor/gps_longitude/state", "13.4"),
        ("N/0a11b2c3d4e5/gps/0/Position/Latitude", {"value": 52.5}),
    ],
    ids=str,
)
def test_positions_are_channels_only_where_named(topic, payload):
    decoded = decode(payload, topic)
    assert not decoded.readings
    assert "position" in decoded.ignored
    assert decode(payload, topic, named=decoded.skipped).readings


def test_a_retained_message_counts_only_with_a_time_of_its_own():
    assert rows({"ts": NOW, "a": 1}, retained=True) == [({"a": 1}, 0)]
    for payload in ("1", {"ts": 14, "a": 1}, [{"n": "a", "t": -5, "v": 1}]):
        assert "retained" in decode(payload, retained=True).ignored


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xff\xd8\xff\xe0", "JPEG"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\xa1\x64temp\x15", "CBOR"),
        (b"\x81\xa4temp\x15", "MessagePack"),
        (b"\x08\x01\x12\x04temp", "Protocol Buffers"),
        ('{"a": 1}'.encode("utf-16"), "UTF-16"),
        ('{"a": 1}'.encode("utf-16-le"), "UTF-16"),
        (b"<reading>1</reading>", "XML"),
        (b"21.5 \xb0C", "not UTF-8"),
        (b'{"a": 1', "malformed JSON"),
        (b"m a=1\nm a=", "malformed InfluxDB"),
    ],
)
def test_what_is_not_read_is_named(payload, reason):
    decoded = decode(payload)
    assert reason in decoded.ignored
    assert decoded.bad


def test_telegraf_keeps_series_apart_and_positions_out_of_their_names():
    def point(value, **tags):
        return {"name": "air", "tags": tags, "fields": {"co2": value}, "timestamp": NOW}

    batch = {"metrics": [point(1, room="hall"), point(2, room="shop", latitude="1.5"), point(3)]}
    assert decode(batch, "tg").readings == (
        ("tg/air/hall", {"fields.co2": 1}, NOW),
        ("tg/air/shop", {"fields.co2": 2}, NOW),
        ("tg/air", {"fields.co2": 3}, NOW),
    )
    assert decode(batch["metrics"], "tg").readings == decode(batch, "tg").readings
    assert decode(point(5, where="52.1234,4.3456", s2_cell_id="47c5"), "tg").readings[0].stream == "tg/air"
    assert decode(r"air,where=52.1234\,-4.3456,fw=1.20.3 co2=5").readings[0].values == {"air,fw=1.20.3.co2": 5}
    assert decode(point(4, host="pi"), "tg/pi/air").readings[0].stream == "tg/pi/air"


def test_a_line_is_judged_by_its_field_and_by_its_measurement_only_if_that_has_no_name():
    lines = "uptime_probe,pc=latitude-7 ms=1,uptime=2,lat=3\nlatitude,pc=a value=4\ndisk,pc=a used=5"
    decoder = Decoder(devices=[Device("mine", topics=("*",), skip=("disk*",))])
    assert rows(lines, decoder=decoder) == [({"uptime_probe,pc=latitude-7.ms": 1}, None)]


def test_senml_follows_its_rfc():
    decoder = Decoder()
    assert rows([{"bn": "a", "bs": 10, "u": "W", "v": 1, "s": 2, "maker": 0}], decoder=decoder) == [
        ({"a": 1, "a.sum": 12}, None)
    ]
    assert rows([{"n": "a", "u": "V", "v": 230}], decoder=decoder) == [({"a V": 230}, None)]
    assert decode([{"n": "a", "v": 1, "must_": 1}]).bad
    assert decode([{"n": "a", "v": 1, "bver": 11}]).bad
    assert rows([{"n": "a", "v": 1, "ts": NOW}]) == [({"a.v": 1}, 0)]


@pytest.mark.parametrize(
    ("topic", "payload", "name", "kind", "unit"),
    [
        ("solar/114182912345/0/power", "310.5", "value", None, "W"),
        ("solar/ac/yieldtotal", "812.4", "value", "counter", "kWh"),
        ("dsmr/reading/electricity_delivered_1", "5012.3", "value", "counter", "kWh"),
        ("dsmr/consumption/gas/currently_delivered", "0.02", "value", None, None),
        ("p1", {"id": 9, "electricity_currently_delivered": "0.4"}, "electricity_currently_delivered", None, "kW"),
        ("evcc/site/grid/power", "-1200", "value", None, "W"),
        ("evcc/loadpoints/1/chargedEnergy", "4100", "value", "counter", "Wh"),
        ("frigate/yard/person", "2", "value", None, None),
        ("tele/plug/SENSOR", {"ENERGY": {"Total": 5}}, "ENERGY.Total", "counter", "kWh"),
        ("tele/meter/SENSOR", {"ENERGY": {"Total": 5, "ExportActive": None}}, "ENERGY.Total", None, "kWh"),
        ("zigbee2mqtt/hall", {"temperature": "70 °F"}, "temperature", None, "°F"),
    ],
)
def test_the_table_gives_kinds_and_units(topic, payload, name, kind, unit):
    decoded = decode(payload, topic)
    assert list(numbers(decoded.readings[0])) == [name]
    assert (decoded.kinds.get(name), decoded.units.get((topic, name))) == (kind, unit)


@pytest.mark.parametrize(
    ("topic", "payload", "offline"),
    [
        ("solar/dtu/status", "offline", "solar"),
        ("solar/114182912345/status/reachable", "0", "solar/114182912345"),
        ("solar/114182912345/status/limit_relative", "100", None),
        ("solar/dtu/heap/free", "150000", None),
        ("dsmr/meter-stats/power_failure_count", "3", None),
        ("dsmr/raw", "/ISK5\r\n1-0:1.8.1(004.426*kWh)", None),
        ("evcc/loadpoints/2/connected", "false", None),
        ("evcc/site/residualPower", "100", None),
        ("evcc/status", "offline", "evcc"),
        ("frigate/events", {"after": {"score": 0.8}}, None),
        ("frigate/yard/person/snapshot", b"\xff\xd8\xff", None),
        ("frigate/yard/motion_threshold/state", "30", None),
        ("zwave/attic/plug/status", {"value": False, "status": "Dead"}, "zwave/attic/plug"),
        ("zwave/attic/plug/status", {"status": "Asleep", "value": True}, None),
        ("zwave/attic/plug/configuration/endpoint_0/3", {"value": 5}, None),
    ],
)
def test_settings_and_news_are_no_readings(topic, payload, offline):
    decoded = decode(payload, topic)
    assert (decoded.readings, decoded.bad, decoded.offline) == ((), False, offline)


def test_alarm_contacts_are_pointed_out():
    assert decode({"water_leak": False, "child_lock": True, "gas": 3}).alarms == [("plant/pump", "water_leak")]
    assert decode("true", "cellar/flood", retained=True).alarms == [("cellar/flood", "value")]


def test_users_extend_and_replace_rows_of_the_table():
    acme = Device("acme", topics=("acme/*",), time=("at",), key=("unit",), skip=("dbg_*",), counters=("litres",))
    decoder = Decoder(devices=[acme, Device("commands")], own_prefixes=["site/out"])
    decoded = decode({"at": NOW, "unit": 7, "dbgHeap": 1, "litres": 2}, "acme/up", decoder)
    assert (decoded.readings, decoded.kinds) == ((("acme/up/7", {"litres": 2}, NOW),), {"litres": "counter"})
    assert decode("21", "oven/set", decoder).readings
    assert not decode("21", "site/out/forecast/a", decoder).readings
