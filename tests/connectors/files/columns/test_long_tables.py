import math

import pytest
from streamforecast_connectors.files import FileError

pytestmark = pytest.mark.usefixtures("machine_zone")


def at(minute):
    return f"2024-01-31T{minute // 60 % 24:02}:{minute % 60:02}:00Z"


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def values(table):
    return [dict(reading.values) for reading in table.readings]


def history(*entities, minutes=3):
    rows = ((name, state(minute), at(minute)) for name, state in entities for minute in range(minutes))
    return lines("entity_id,state,last_changed", rows)


def test_sensors_that_follow_one_another_are_lined_up(read_table):
    table = read_table(history(("sensor.a", float), ("sensor.b", lambda minute: -minute), minutes=1200))
    assert values(table) == [{"sensor.a": minute, "sensor.b": -minute} for minute in range(1200)]
    assert table.recording.of_changes


def test_sensors_without_numbers_are_reported(read_table):
    text = history(
        ("binary_sensor.door", lambda m: ["off", "on"][m % 2]), ("sun.sun", lambda m: "up"), ("sensor.a", float)
    )
    table = read_table(text)
    assert table.channels == ["sensor.a"]
    assert "binary_sensor.door" in table.warnings and "sun.sun" in table.warnings
    assert read_table(text, states=("binary_sensor.door",)).rows == [[0, 0], [1, 1], [0, 2]]


def test_sensors_that_report_times_do_not_become_the_time(read_table):
    table = read_table(
        history(("sensor.dawn", lambda minute: at(minute + 9)), ("sensor.x", lambda m: at(7)), ("sensor.a", float))
    )
    assert values(table) == [{"sensor.a": minute} for minute in range(3)]


def test_only_on_and_off(read_table):
    text = history(("switch.pump", lambda minute: ["off", "on"][minute % 2]))
    with pytest.raises(FileError, match="--channel or --kind"):
        read_table(text)
    assert read_table(text, channels=("switch.pump",)).rows == [[0], [1], [0]]


def test_unavailable_is_missing(read_table):
    table = read_table(history(("sensor.a", lambda minute: "unavailable" if minute == 1 else minute)))
    assert math.isnan(table.readings[1].values["sensor.a"]) and not table.warnings


def test_attributes_of_some_sensors_become_channels(read_table):
    rows = [("climate.hall", "heat", at(m), 20 + m) for m in range(3)] + [("sensor.a", m, at(m), "") for m in range(3)]
    table = read_table(lines("entity_id,state,last_changed,current_temperature", rows))
    assert values(table)[1] == {"climate.hall/current_temperature": 21, "sensor.a": 1}


def test_choosing_sensors(read_table):
    text = history(("a", float), ("b", float), ("c", float))
    assert read_table(text, channels=("b",)).channels == ["b"]
    assert read_table(text, ignore=("b",)).channels == ["a", "c"]
    with pytest.raises(FileError, match="no column or sensor d"):
        read_table(text, channels=("d",))


def test_influxdb_series(read_table):
    header = (
        "#group,false,false,true,false,false,true,true,true\n,result,table,_start,_time,_value,_field,_measurement,room"
    )
    series = [("temp", "hall"), ("temp", "attic"), ("rh", "hall")]
    tables = [
        lines(header, (("", "", number, at(0), at(m), number + m / 2, field, "air", room) for m in range(3)))
        for number, (field, room) in enumerate(series)
    ]
    table = read_table("\n\n".join(tables))
    assert values(table)[1] == {"hall/temp": 0.5, "attic/temp": 1.5, "hall/rh": 2.5}


@pytest.mark.parametrize("header", ["time,device,t,rh", "Zeit,Messstelle,t,rh"])
def test_several_values_for_each_device(read_table, header):
    table = read_table(lines(header, ((at(m), name, m + 0.5, 40 + m) for m in range(4) for name in ("x", "y"))))
    assert values(table)[0] == {"x/t": 0.5, "x/rh": 40, "y/t": 0.5, "y/rh": 40}
    assert not table.facts["sorted"]


def test_no_header(read_table):
    table = read_table("".join(f"{name},{m}.5,{at(m)}\n" for m in range(4) for name in ("x", "y")))
    assert values(table)[3] == {"x": 3.5, "y": 3.5}


def test_numbered_sensors_and_elapsed_time(read_table):
    table = read_table(lines("time,sensor_id,value", ((m, name, m + name) for m in range(4) for name in (7, 9))))
    assert values(table)[1] == {"7": 8, "9": 10}


def test_units_and_quality_do_not_split_a_sensor(read_table):
    rows = ((at(m), name, m, "kW", ["Good", "Bad"][m % 2]) for m in range(4) for name in ("x", "y"))
    assert read_table(lines("Timestamp,TagName,Value,Unit,Quality", rows)).channels == ["x", "y"]


@pytest.mark.parametrize("name", ["mode", "type", "name"])
def test_a_mode_that_changes_now_and_then_is_not_a_sensor(read_table, name):
    table = read_table(lines(f"time,{name},a,b", ((at(m), ["run", "idle"][m // 7 % 2], m, -m) for m in range(40))))
    assert table.channels == ["a", "b"]


def test_a_slip_in_a_place_name_does_not_split_the_channels(read_table):
    table = read_table(lines("time,location,a", ((at(m), "hall" if m == 5 else "Hall", m) for m in range(20))))
    assert table.channels == ["a"]


def test_flags_settle_the_shape(read_table):
    text = lines("time,what,a", ((at(m), "xy"[m // 3], m) for m in range(6)))
    assert read_table(text).channels == ["a"]
    assert read_table(text, entity=("what",)).channels == ["x", "y"]
    assert read_table(history(("x", float)), entity=("none",)).channels == ["state"]


def test_several_sensors_need_times(read_table):
    with pytest.raises(FileError, match="--entity none"):
        read_table("sensor,value\nx,1\ny,2\nx,3\ny,4\n")


def section(title, minutes, offset=0, unit="Wh"):
    return lines(f"{title}\nTime, {unit}", ((at(m), m + offset) for m in minutes))


@pytest.mark.parametrize(("rows", "between", "unit"), [(30, "\n\n", "Wh"), (1200, "\n", "Wh"), (30, "\n", "%")])
def test_sections_are_sensors(read_table, rows, between, unit):
    table = read_table(section("Phase A", range(rows)) + between + section("Total", range(rows), 0.5, unit))
    assert values(table) == [{"Phase A": m, "Total": m + 0.5} for m in range(rows)]
    assert not table.warnings


def test_sections_that_go_on_in_time_are_one_sensor(read_table):
    table = read_table(section("First half", range(30)) + "\n" + section("Second half", range(30, 60)))
    assert values(table) == [{"Wh": m} for m in range(60)]


def test_time_that_starts_again_is_reported(read_table):
    table = read_table(section("Phase A", range(30)) + "\n\n" + section("Phase B", range(5, 30)))
    assert "need a file each (line 36)" in table.warnings


def test_quality_codes_are_no_channels(read_table):
    rows = [(name, at(m), m, 192) for m in range(3) for name in "xy"]
    table = read_table(lines("VarName,Time,VarValue,OPCQuality", rows))
    assert values(table) == [{"x": m, "y": m} for m in range(3)]
    assert "OPCQuality (a quality code)" in table.warnings


def test_measurements_that_share_a_field_stay_apart(read_table):
    rows = [("", "_result", n, at(m), m + n, "value", name) for n, name in enumerate(["in", "out"]) for m in range(30)]
    table = read_table(lines(",result,table,_time,_value,_field,_measurement", rows))
    assert values(table) == [{"in/value": m, "out/value": m + 1} for m in range(30)]


@pytest.mark.parametrize("tags", [("L1", "L2"), (1, 2)])
def test_any_tag_that_tells_series_apart_does(read_table, tags):
    rows = [(at(m), m + n, field, tag, 51.2) for n, tag in enumerate(tags) for field in "uipq" for m in range(30)]
    table = read_table(lines("_time,_value,_field,phase,latitude", rows))
    assert values(table)[3] == {f"{tag}/{field}": 3 + n for n, tag in enumerate(tags) for field in "uipq"}
    assert "latitude (fixed for each sensor)" in table.warnings


def test_a_tag_that_only_a_later_header_has(read_table):
    first = lines("_time,_value,_field", ((at(m), m, "free") for m in range(1200)))
    later = lines("_time,_value,_field,cpu", ((at(m), n, "load", f"c{n}") for n in range(2) for m in range(30)))
    assert values(read_table(f"{first}\n\n{later}"))[3] == {"free": 3, "c0/load": 0, "c1/load": 1}


def test_a_number_beside_readings_that_share_a_time_does_not_split_them(read_table):
    rows = ((at(m // 2), name, m, 60 + m * m % 7) for name in "xy" for m in range(100))
    assert read_table(lines("time,sensor,value,rssi", rows)).channels == ["x", "x/rssi", "y", "y/rssi"]


@pytest.mark.parametrize("name", ["sensor", "room", "meter", "signal"])
def test_whole_readings_are_not_the_numbers_of_sensors(read_table, name):
    table = read_table(lines(f"time,{name},a", ((at(m), 20 + m * m // 9 % 5, m + 0.5) for m in range(100))))
    assert table.channels == [name, "a"]


def test_a_counter_that_wraps_is_an_index(read_table):
    assert read_table(lines("time,seq,a", ((at(m), m % 16, m + 0.5) for m in range(100)))).channels == ["a"]


@pytest.mark.parametrize(("name", "sensors"), [("id", 30), ("ch", 3), ("probe", 3)])
def test_numbers_that_take_turns_are_sensors(read_table, name, sensors):
    table = read_table(lines(f"time,{name},a", ((at(m), n, m + n / 2) for m in range(20) for n in range(sensors))))
    assert values(table)[1] == {str(n): 1 + n / 2 for n in range(sensors)}


def polled(header, sensors, rounds, label=str, apart=2):
    """Sensors that are read `apart` milliseconds after one another, each second."""
    rows = (
        (f"2026/01/05 10:00:{s:02}.{100 + apart * n}", f" {label(n)}", f" {40 + n}", f" {100 + s}.25 W")
        for s in range(rounds)
        for n in range(sensors)
    )
    return lines(header, rows)


NVIDIA_SMI = "timestamp, index, temperature.gpu, power.draw [W]"


@pytest.mark.parametrize(("gpus", "rounds"), [(2, 30), (16, 3), (4, 1)])
def test_nvidia_smi(read_table, gpus, rounds):
    table = read_table(polled(NVIDIA_SMI, gpus, rounds))
    assert len(table.channels) == 2 * gpus
    assert values(table)[1] == {"1/temperature.gpu": 41, "1/power.draw [W]": 100.25}


def test_nvidia_smi_with_one_gpu_or_no_times(read_table):
    assert read_table(polled(NVIDIA_SMI, 1, 5)).channels == ["temperature.gpu", "power.draw [W]"]
    untimed = "index, temperature.gpu, fan.speed [%]\n"
    assert read_table(untimed + "0, 40, 30 %\n" * 5).channels == ["temperature.gpu", "fan.speed [%]"]
    with pytest.raises(FileError, match="index names several sensors"):
        read_table(untimed + "0, 40, 30 %\n1, 50, 35 %\n" * 5)


@pytest.mark.parametrize(("name", "label", "apart"), [("core", str, 0), ("index", str, 5), ("uuid", "u{}".format, 5)])
def test_sensors_that_are_polled_in_rounds(read_table, name, label, apart):
    table = read_table(polled(f"time,{name},a,b", 2, 10, label, apart))
    assert table.channels == [f"{label(n)}/{column}" for n in range(2) for column in "ab"]


@pytest.mark.parametrize(("name", "apart"), [("valve", 500), ("sample", 2)])
def test_a_steady_toggle_and_a_packets_samples_are_no_sensors(read_table, name, apart):
    assert not read_table(polled(f"time,{name},a,b", 2, 10, apart=apart)).recording.long


@pytest.mark.parametrize(
    ("name", "row"), [("x", [None, None, 1, 1]), ("t", [None, 1, None, 1]), ("y/rh", [1, 1, 1, None])]
)
def test_missing_values_of_a_sensor_a_column_or_a_channel(read_table, name, row):
    text = lines("time,device,t,rh", ((at(m), device, m, m) for m in range(4) for device in "xy"))
    assert read_table(text, missing=(f"{name}=1",)).rows[1] == row
    with pytest.raises(FileError, match="no column or sensor z"):
        read_table(text, missing=("z=1",))


@pytest.mark.parametrize("slip", ["TÜR", "Tür.", "Tür\0", "Tu\u0308r"])
def test_a_slip_in_a_sensors_name_makes_no_channel(read_table, slip):
    rows = ((at(m), name, m) for m in range(20) for name in (slip if m == 3 else "Tür", "p", "P"))
    table = read_table(lines("time,sensor,value", rows))
    assert values(table)[3] == {"Tür": 3, "p": 3, "P": 3} and "Rare spellings" in table.warnings
