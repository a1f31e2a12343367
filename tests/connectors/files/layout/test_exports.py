"""Small files in the manner of many loggers. Each holds 21.5, 22.5, 23.5 and 40, 41, 42, a minute apart."""

from itertools import pairwise

import pytest

pytestmark = pytest.mark.usefixtures("machine_zone")


def export(head, row, foot=""):
    """`row` is filled with the minute m, the values a and b, a with a decimal comma as c, and epoch seconds e."""
    rows = (
        row.format(m=m, n=m + 1, a=21.5 + m, b=40 + m, c=f"{21 + m},5", e=1706695200 + 60 * m, s=60 * m)
        for m in range(3)
    )
    return "\n".join([head, *rows, foot] if head else rows)


DATED = {
    "campbell, as wide as its first line": (
        '"TOA5","Hill","CR300","1"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN","Deg C","%"\n"","","Avg","Smp"',
        '"2024-01-31 10:0{m}:00",{n},{a},{b}',
    ),
    "campbell, in parts": ("Year,DOY,Hour,a,b", "2024,31,100{m},{a},{b}"),
    "hobo": ('"Plot Title: 1234"\n"#","Date Time, GMT+00:00","a","b","Stopped"', "{n},01/31/24 10:0{m}:00 AM,{a},{b},"),
    "hobo, date and time apart": (
        "Plot Title: x\n#\tDate\tTime, GMT+00:00\ta\tb",
        "{n}\t31.01.24\t10:0{m}:00\t{c}\t{b}",
    ),
    "factorytalk": ("Date,Time,Millitm,a,b", "01/31/2024,10:0{m}:00,0,{a},{b}"),
    "tera term": ("time,a,b", "[2024-01-31 10:0{m}:00.000] {a},{b}"),
    "thingspeak": ("created_at,entry_id,a,b,latitude,status", "2024-01-31 10:0{m}:00 UTC,{n},{a},{b},,"),
    "grafana, for excel": ('sep=,\n"Time","a","b"', "2024-01-31 10:0{m}:00,{a} °C,{b}%"),
    "grafana, raw": ('"Time","a","b"', "{e}000,{a},{b}"),
    "influxdb 1": ("name,tags,time,a,b", "room,,{e}000000000,{a},{b}"),
    "influxdb 2, pivoted": (
        "#group,false,false,true,true,false,true,false,false\n#default,_result,,,,,,,\n"
        ",result,table,_start,_stop,_time,_measurement,a,b",
        ",,0,2024-01-01T00:00:00Z,2024-02-01T00:00:00Z,2024-01-31T10:0{m}:00Z,room,{a},{b}",
    ),
    "phyphox, with system time": ('"Time (s)";"system time";"a";"b"', "{s},0E0;{e},000;{c}E0;{b},0E0"),
    "german excel": ("Messung vom 31.01.2024;;;\n;;;\nDatum;Uhrzeit;a;b\n;;°C;%", "31.01.2024;10:0{m};{c};{b}", ";;;"),
    "french excel": ("Date;a;b", "31 janv. 2024 10:0{m};{c};{b}"),
    "spanish excel": ("Fecha;a;b", "31/1/2024 10:0{m}:00 a. m.;{c};{b}"),
    "finnish excel": ("Aika;a;b", "31.1.2024 10.0{m};{c};{b}"),
    "japanese excel": ("日時,a,b", "2024年1月31日 10:0{m},{a},{b}"),
    "korean excel": ("time,a,b", "2024. 1. 31. 오전 10:0{m}:00,{a},{b}"),
    "quoted decimal commas": ("time,a,b", '2024-01-31 10:0{m},"{c}",{b}'),
    "totals": ("time,a,b", "2024-01-31T10:0{m},{a},{b}", "Total,67.5,123"),
    "export details": (
        "Serial,123456\nExported,2024-02-01 09:00\nInterval,60\n\ntime,a,b",
        "2024/01/31 10:0{m},{a},{b}",
    ),
    "details as a table": (
        "Site,Lat,Lon,Height\nHill,51.2,7.1,80\nYear,Month,Day,Hour,Minute,a,b",
        "2024,1,31,10,{m},{a},{b}",
    ),
    "open-meteo": ("latitude,longitude,elevation\n52.5,13.4,38.0\n\ntime,a,b", "2024-01-31T10:0{m},{a},{b}"),
    "buoy": ("#YY  MM DD hh mm a   b\n#yr  mo dy hr mn m/s degC", "2024 01 31 10 0{m} {a}   {b}"),
    "spaces": ("date time a b", "2024-01-31 10:0{m}:00   {a}  {b}"),
    "spaces, one name for the time": ("time a b", "2024-01-31 10:0{m}:00 {a} {b}"),
    "spaces and half days": ("date time half a b", "1/31/2024 10:0{m}:00 AM {a} {b}"),
    "numpy": ("# made by a script\n# time,a,b", "{e}.0,{a},{b}"),
    "pandas": (",time,a,b", "{m},2024-01-31 10:0{m}:00+00:00,{a},{b}"),
    "pandas, indexed by time": (",a,b", "2024-01-31 10:0{m}:00,{a},{b}"),
    "r": ('"time","a","b"', '"{n}",2024-01-31 10:0{m}:00,{a},{b}'),
    "bars": ("| time | a | b |\n|---|---|---|", "| 2024-01-31 10:0{m} | {a} | {b} |"),
    "weather service": ("STATIONS_ID;MESS_DATUM;a;b;eor", "  44;20240131100{m};  {a};  {b};eor"),
    "compact, apart": ("date,time,a,b", "20240131,100{m}00,{a},{b}"),
    "parts and a clock": ("Day,Month,Year,Time,a,b", "31,1,2024,10:0{m},{a},{b}"),
    "dotted clock": ("Date;Time;a;b", "31.1.2024;10.0{m};{c};{b}"),
    "epoch, no header": ("", "a={a},b={b},{e}"),
    "weather station": ("Date\tTime\ta\tb", "1/31/24\t10:0{m} a\t{a}\t{b}"),
    "data recorder": ("Number,Date&Time,ms,a,b\nNO.,Time,ms,degC,%", "{n},2024/01/31 10:0{m}:00,0,+ {a},+ {b}"),
    "intervals": ("MTU,a,b", "31.01.2024 10:0{m} - 31.01.2024 10:0{n},{a},{b}"),
    "date, colon, clock": ("time,a,b", "20240131:100{m},{a},{b}"),
    "a last event": ("time,a,b,Stopped", "2024-01-31 10:0{m}:00,{a},{b},", "2024-01-31 10:02:07,,,Logged"),
    "openweather": ("dt,a,b", "{e},{a},{b}"),
    "compact iso": ("time,a,b", "20240131T100{m}00Z,{a},{b}"),
    "file-name style": ("time,a,b", "2024-01-31_10-0{m}-00,{a},{b}"),
    "ctime": ("time,a,b", "Wed Jan 31 10:0{m}:00 2024,{a},{b}"),
    "javascript": ("time,a,b", "Wed Jan 31 2024 10:0{m}:00 GMT+0000 (Coordinated Universal Time),{a},{b}"),
    "month name": ("time,a,b", '"January 31, 2024 at 10:0{m}AM",{a},{b}'),
    "historian": ("time,a,b", "31-Jan-24 10:0{m}:00.000,{a},{b}"),
    "time before date": ("time,date,a,b", "10:0{m}:00,31/01/2024,{a},{b}"),
    "epoch beside text": ("unix,time,a,b", "{e},2024-01-31 10:0{m}:00,{a},{b}"),
    "labelled cells": ("", "2024-01-31 10:0{m}:00,a:{a},b:{b}"),
    "markdown fence": ("```csv\ntime,a,b", "2024-01-31 10:0{m},{a},{b}", "```"),
    "events": ("time,a,note,b", '2024-01-31 10:0{m},{a},"door open,\nthen shut",{b}'),
    "day zero and midnight": ("Date,Time,a,b", "2024-01-31 00:00:00,1899-12-30 10:0{m}:00,{a},{b}"),
    "intervals, no spaces": ("Date,Time,a,b", "2024-01-31,10:0{m}-10:0{n},{a},{b}"),
    "date, hour and minute": ("Date,Hour,Minute,a,b", "2024-01-31,10,{m},{a},{b}"),
    "parts beside a time": ("time,Year,Month,Hour,a,b", "2024-01-31 10:0{m},2024,1,10,{a},{b}"),
    "start and end": ("TIMESTAMP_START,TIMESTAMP_END,a,b", "20240131100{m},20240131100{n},{a},{b}"),
    "local and utc": ("time_local,time_utc,a,b", "2024-01-31 11:0{m},2024-01-31 10:0{m},{a},{b}"),
    "small z": ("UTCDateTime,a,b", "2024/01/31T10:0{m}:00z,{a},{b}"),
    "clock": ("clock,a,b", "{e},{a},{b}"),
    "types above": ("#datatype measurement,double,double,dateTime\nm,a,b,time", "air,{a},{b},2024-01-31T10:0{m}:00Z"),
    "formulas of text": ("time,ean,a,b", '="2024-01-31 10:0{m}",="541448800000000001",="{a}",{b}'),
    "lines as one cell": ('"time,a,b";;', '"2024-01-31 10:0{m},{a},{b}";;'),
    "python bytes": ("time,a,b", "2024-01-31 10:0{m}:00,b'{a},{b}\\r\\n'"),
    "a terminal's time and a tab": ("time,a,b", "2024-01-31 10:0{m}:00\t{a},{b}"),
    "a reading on each line": ("", "2024-01-31_10:0{m}:00 a: {a}\n2024-01-31_10:0{m}:00 b: {b}"),
    "a program's log": ("", "2024-01-31 10:0{m}:00,000 - INFO - a={a} b={b}"),
    "a logged header": ("2024-01-31 09:59:59,900,a,b", "2024-01-31 10:0{m}:00,000,{a},{b}"),
    "a header with a terminal's time": ("[2024-01-31 09:59:59.900] a,b", "[2024-01-31 10:0{m}:00.000] {a},{b}"),
    "group names above": (",Room,Room\ntime,a,b", "2024-01-31 10:0{m},{a},{b}"),
}
ELAPSED = {
    "arduino": ("Initializing SD card...done.\nmillis,a,b", "{s}000,{a},{b}"),
    "putty": ("=~=~= PuTTY log 2024.01.31 10:00:00 =~=~=\nBME280 test\na,b", "{s}.0,{a},{b}"),
    "serial monitor": ("", "00:0{m}:00.000 -> a:{a},b:{b}"),
    "labview": (
        "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\nX_Value\ta\tb\tComment",
        "{s},0\t{c}\t{b}",
    ),
    "unit below": ("Time,a,b\n(min),(V),(V)", "{m},{a},{b}"),
    "unit in the name": ("t [ms],a,b", "{s}000,{a},{b}"),
    "oscilloscope": ("x-axis,a,b\nsecond,Volt,Volt", "+{s}.0E+00,{a},{b}"),
    "name of the run": ("Latest: Time (s),a,b", "{s},{a},{b}"),
    "since start": ("a;b;Time since start in ms", "{a};{b};{s}000"),
    "hours and minutes": ("Hour,Minute,Second,a,b", "0,{m},0,{a},{b}"),
    "milliseconds, unsaid": ("Time,a,b", "{s}000,{a},{b}"),
    "stopwatch": ("time,a,b", "0{m}:00.0,{a},{b}"),
    "durations": ("time,a,b", "0 days 00:0{m}:00,{a},{b}"),
    "coarse clock": ("clock,millis,a,b", "2024-01-31 10:00,{s}000,{a},{b}"),
    "date of the run": ("date,elapsed,a,b", "2024-01-31,{s},{a},{b}"),
}
VALUES = [[21.5, 40], [22.5, 41], [23.5, 42]]


@pytest.mark.parametrize("kind", DATED)
def test_dated_exports(read_table, kind):
    table = read_table(export(*DATED[kind]))
    assert table.times == [f"2024-01-31T10:0{minute}:00+00:00" for minute in range(3)]
    assert (table.channels, table.rows) == (["a", "b"], VALUES)


@pytest.mark.parametrize("kind", ELAPSED)
def test_exports_with_elapsed_time(read_table, kind):
    table = read_table(export(*ELAPSED[kind]))
    assert [reading.time for reading in table.readings] == [0, 60, 120]
    assert (table.channels, table.rows, table.recording.dated) == (["a", "b"], VALUES, False)


@pytest.mark.parametrize(
    ("head", "row", "channels"),
    [
        ("a,b", "{a},{b}", ["a", "b"]),
        ("a;b\n°C;-", "{c};{b}", ["a", "b"]),
        ("a,b\n-,-", "{a},{b}", ["a", "b"]),
        ("Logger,Kitchen\nRate,100\n\na,b", "{a},{b}", ["a", "b"]),
        ("index,a,b", "{m},{a},{b}", ["a", "b"]),
        ("0,1", "{a},{b}", ["0", "1"]),
        ("T,RH", "{a},{b}", ["T", "RH"]),
        ("a,a", "{a},{b}", ["a", "a_2"]),
        ("Starting up", "a: {a} C, b: {b} %", ["a", "b"]),
        ("Starting up", "a: {a} *C  b: {b} %", ["a", "b"]),
        ("", "a={a} b={b}", ["a", "b"]),
        ("BME280 test", "Air temp = {a} *C\nHumidity (%) = {b}\n", ["Air temp", "Humidity (%)"]),
        ("", "Air temp: {a} C Heat index: {b}", ["Air temp", "Heat index"]),
        ("", ">a:{a}\n>b:{b}", ["a", "b"]),
        ("", "\x1b[0;32ma={a} b={b}\x1b[0m", ["a", "b"]),
        ("a,b", "({a}, {b})", ["a", "b"]),
        ("a,b", "{a},{b}.0;", ["a", "b"]),
        ("id,a,b", "$DATA,{a},{b}*3F", ["a", "b"]),
        ("Sensor found, starting...", "{a},{b}", ["column_1", "column_2"]),
        ("DHT22 test", "{a} {b}", ["column_1", "column_2"]),
        ("Logger v1.2", "{a} {b}", ["column_1", "column_2"]),
        ("Data from pump 3", "{a} {b}", ["column_1", "column_2"]),
        ("Ready", "{a},{b}", ["column_1", "column_2"]),
        ("Boiler house,", "{a},{b}", ["column_1", "column_2"]),
        ("Sensor ready\na b", "{a} {b}", ["a", "b"]),
        ("flow,ready", "{a},{b}", ["flow", "ready"]),
        (",,Hi,Low\nNo,Note,Temp,Temp", "{n},ok,{a},{b}", ["Hi Temp", "Low Temp"]),
        ("#,a,b", "{n}.0,{a},{b}", ["a", "b"]),
        ("X,a,b\nSequence,Volt,Volt", "{m},{a},{b}", ["a", "b"]),
        ("header.seq,a,b", "{b},{a},{b}", ["a", "b"]),
    ],
)
def test_exports_without_time(read_table, head, row, channels):
    table = read_table(export(head, row))
    assert (table.channels, table.rows, table.recording.timed) == (channels, VALUES, False)


@pytest.mark.parametrize(
    ("name", "channels", "readings", "first"),
    [
        ("air_quality_semicolons.csv", 13, 300, "2004-03-10T18:00:00+00:00"),
        ("campbell_toa5.dat", 37, 296, "2016-08-01T00:00:00+00:00"),
        ("hobo_hoboware.csv", 4, 298, "2017-01-13T01:00:00-08:00"),
        ("home_assistant_history.csv", 1, 299, "2023-01-01T12:01:04+00:00"),
        ("influxdb_annotated.csv", 3, 296, "2025-06-29T14:04:46.074823+00:00"),
        ("jena_not_utf8.csv", 21, 300, "2024-06-09T11:40:00+00:00"),
        ("occupancy_short_header.txt", 6, 300, "2015-02-11T14:48:00+00:00"),
        ("phyphox_accelerometer.csv", 4, 299, "0.003541208"),
        ("serial_putty.log", 3, 297, "0.04"),
        ("shelly_em3.csv", 2, 299, "2025-01-11T00:00:00+00:00"),
    ],
)
def test_real_exports(read_table, real_data, name, channels, readings, first):
    table = read_table(real_data / "exports" / name)
    assert (len(table.channels), len(table.readings), table.times[0]) == (channels, readings, first)
    assert [found["value"] for found in table.facts["sentinels"]] == ([-200] if name.startswith("air") else [])


@pytest.mark.parametrize("x", ["0,00{m}", ""])
def test_details_that_look_like_rows_stay_above_the_header(read_table, x):
    details = (
        "Writer_Version\t2\nChannels\t2\t\nSamples\t3\t3\nX_Dimension\tTime\tTime\nX0\t0,0\t0,0\nDelta_X\t0,001\t0,001\n"
        "***End_of_Header***\t\t\nX_Value\ta\tb\tComment\n"
    )
    table = read_table(details + "".join(f"{x.format(m=m)}\t{m},5\t{40 + m}\n" for m in range(10)))
    assert (table.channels, table.rows) == (["a", "b"], [[m + 0.5, 40 + m] for m in range(10)])


def test_a_date_with_its_hour_is_no_epoch(read_table):
    table = read_table("MESS_DATUM;a\n2024013122;1.5\n2024013123;2.5\n2024020100;3.5\n")
    assert table.times == ["2024-01-31T22:00:00+00:00", "2024-01-31T23:00:00+00:00", "2024-02-01T00:00:00+00:00"]


@pytest.mark.parametrize(
    ("head", "row", "cause"),
    [
        ("", "1,temp:{a}\n2,hum:{b}", "both temp and hum"),
        ("a Time,a Value,b Time,b Value", "2024-01-31 10:0{m},{a},2024-01-31 1{n}:00,{b}", "different times"),
    ],
)
def test_sensors_that_would_be_mixed_up_are_refused(read_table, head, row, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(export(head, row))


def test_a_boot_banner_is_neither_header_nor_rows(read_table):
    banner = (
        "rst:0x1 (POWERON),boot:0x13 (FLASH)\nconfigsip: 0, SPIWP:0xee\nmode:DIO, clock div:1\nload:0x3f,len:1184\n"
    )
    table = read_table(banner + "".join(f"{m % 3}.5,{40 + m % 2}\n" for m in range(20)))
    assert (table.channels, table.rows) == (["column_1", "column_2"], [[m % 3 + 0.5, 40 + m % 2] for m in range(20)])


@pytest.mark.parametrize(("head", "name"), [("Starting sensor", "column_1"), ("Air temperature", "Air temperature")])
def test_a_message_does_not_name_a_single_column(read_table, head, name):
    assert read_table(export(head, "{a}")).channels == [name]


@pytest.mark.parametrize(("head", "row"), [("Boiler house", "{a} {b}"), ("Boiler house, hall 2", "{a},{b}")])
def test_a_header_that_may_be_a_title_is_warned_of(read_table, head, row):
    assert "--header 0" in read_table(export(head, row)).warnings
    assert not read_table(export(head, row), header=1).warnings
    table = read_table(export(head, row), header=0)
    assert (table.channels, table.rows) == (["column_1", "column_2"], VALUES)


def test_proper_names_over_a_time_are_warned_of_or_give_way_to_a_header(read_table):
    assert "like a title" in read_table(export("Acme,Hillside,North", "10:0{m},{a},{b}")).warnings
    assert not read_table(export("Clock,Hillside,North", "10:0{m},{a},{b}")).warnings
    assert read_table(export("Acme,Hillside,North\n,a,b", "10:0{m},{a},{b}")).channels == ["a", "b"]


@pytest.mark.parametrize("head", [",Pump,,Fan,\nTime,In,Out,In,Out", "Time,Pump,Pump,Fan,Fan\n,In,Out,In,Out"])
def test_a_group_above_repeated_names_is_part_of_them(read_table, head):
    assert read_table(export(head, "10:0{m},{a},{b},{a},{b}")).channels == ["Pump In", "Pump Out", "Fan In", "Fan Out"]


def test_a_header_that_leaves_a_channel_unnamed_is_warned_of(read_table):
    assert "--header 0" in read_table("Kitchen\n21.5,40\n21.4,41\n21.6,40\n").warnings


def test_a_reading_that_a_printout_lacks_is_missing_and_other_text_is_reported(read_table):
    rounds = [f"a: {m}\nb: {m + 0.5}\n" for m in range(10)]
    rounds[2:5] = ["a: 2\n", "Error code: 5\nb: 3.5\n", "a: nan\nb: 4.5\n"]
    rounds[3:3] = ["a: 7\nb: 8\n"]
    table = read_table("".join(rounds))
    assert table.rows[1:6] == [[1, 1.5], [2, None], [7, 8], [None, 3.5], [None, 4.5]]
    assert "line 8: 'Error code: 5'" in table.warnings


def test_a_count_in_a_name_makes_no_channels(read_table):
    assert read_table("".join(f"Reading {m}: {m % 3}.5\n" for m in range(50))).rows == [
        [m % 3 + 0.5] for m in range(50)
    ]


def test_a_printout_keeps_places_apart(read_table):
    row = "2024-01-31 10:0{m}:00 hall a={a} b={b}\n2024-01-31 10:0{m}:00 attic a={b} b={a}"
    table = read_table(export("", row))
    assert table.readings[0].values == {"hall/a": 21.5, "hall/b": 40, "attic/a": 40, "attic/b": 21.5}


def test_a_header_after_a_boards_stale_rows(read_table):
    table = read_table("90,1.5,2\n" * 5 + "Time(s),a,b\n" + "".join(f"{m},2.5,3\n" for m in range(20)))
    assert (table.channels, len(table.rows)) == (["a", "b"], 25)
    assert "skipped" not in table.warnings


def test_a_short_header_over_a_clock_that_ticks_slower_than_the_rows(read_table):
    table = read_table("a,b\n" + "".join(f"{m * 0.007:.2f},{m % 3}.5,40\n" for m in range(100)))
    assert (table.channels, table.rows[1], table.times[-1]) == (["a", "b"], [1.5, 40], "0.69")


def test_points_between_semicolons_that_might_group_thousands_are_warned_of(read_table):
    assert "--decimal ," in read_table("a;b\n1.200;5\n1.203;7\n").warnings
    assert not read_table("a;b\n1.200;5.5\n1.203;7.5\n").warnings


@pytest.mark.parametrize(
    ("above", "channels"),
    [("             Temp   Wind", ["Temp Out", "Wind Speed"]), ("Garden, week 5", ["Out", "Speed"])],
)
def test_names_on_two_lines(read_table, above, channels):
    assert read_table(export(f"{above}\nTime          Out  Speed", "10:0{m}        {a}     {b}")).channels == channels


@pytest.mark.parametrize(
    ("name", "options", "channels", "readings", "first", "missing"),
    [
        ("surfrad.dat", {}, 5, 20, "2021-01-01T00:50:00+00:00", 0),
        ("midc_hhmm.csv", {}, 2, 24, "2021-07-19T08:50:00-07:00", 0),
        ("nem12.csv", {}, 1, 960, "2024-02-01T00:00:00+00:00", 0),
        ("fluvius_autumn.csv", {"timezone": "Europe/Brussels"}, 2, 14, "2024-10-27T01:30:00+02:00", 0),
        ("energyplus.csv", {"time_format": "%m/%d %H:%M:%S"}, 2, 28, "1900-07-21T01:00:00+00:00", 0),
        ("davis.txt", {}, 8, 20, "2022-03-14T10:00:00+00:00", 0),
        ("wincc.csv", {}, 2, 13, "2024-03-14T10:00:00+00:00", 1),
        ("ndbc.txt", {}, 4, 24, "2022-06-01T00:00:00+00:00", 16),
        ("clock_1970.csv", {}, 1, 29, "2024-05-06T00:00:00+00:00", 0),
        ("interval_column.csv", {}, 2, 24, "2024-04-20T00:00:00+00:00", 18),
    ],
)
def test_more_exports(read_table, real_data, name, options, channels, readings, first, missing):
    table = read_table(real_data / "more_exports" / name, **options)
    assert (len(table.channels), len(table.readings), table.times[0]) == (channels, readings, first)
    assert len({after.time - before.time for before, after in pairwise(table.readings)}) == 1
    assert sum(row.count(None) for row in table.rows) == missing
