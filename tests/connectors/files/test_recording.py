import gzip
import os
import random
import threading
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from streamforecast_connectors.files import FileError, Recording

pytestmark = pytest.mark.usefixtures("machine_zone")

NAMES = ["flow", "Temp (°C)", "p, inlet", 'the "wet" one', "Höhe;2", "RH %", "x"]
TIME_FORMATS = [
    None,
    "%Y-%m-%dT%H:%M:%SZ",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d %b %Y %H:%M",
    "epoch",
    "apart",
]


@settings(max_examples=250)
@given(
    names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True),
    seed=st.integers(0, 1000),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    time_format=st.sampled_from(TIME_FORMATS),
    missing=st.sampled_from(["", "NaN", "NAN", "n/a", "unavailable", "#N/A", "--"]),
    extras=st.sets(
        st.sampled_from(["title", "units", "index", "quotes", "gzip", "reversed", "blank", "text", "padded"])
    ),
)
def test_any_dialect_reads_back(
    read_table, names, seed, separator, decimal, encoding, newline, time_format, missing, extras
):
    assume(time_format or names != ["p, inlet"])  # over "1,5", that is just as well a table of two columns
    chance = random.Random(seed)
    rows = [[round(chance.uniform(-50, 5000), chance.randrange(1, 5)) for _ in names] for _ in range(12)]
    rows[chance.randrange(12)][0] = None
    times = [datetime(2024, 1, 31, 21, tzinfo=UTC) + timedelta(minutes=30 * row) for row in range(12)]

    def stamp(time):
        if time_format == "apart":
            return [f"{time:%d/%m/%Y}", f"{time:%H.%M.%S}"]
        return (
            [f"{time.timestamp():.0f}" if time_format == "epoch" else time.strftime(time_format)] if time_format else []
        )

    def line(cells):
        quoted = (cell for cell in cells if "quotes" in extras or separator in cell or '"' in cell or cells == [""])
        marked = {cell: '"' + cell.replace('"', '""') + '"' for cell in quoted}
        return (separator + " " * ("padded" in extras)).join(marked.get(cell, cell) for cell in cells)

    if not time_format and len(names) > 1 and not missing:
        missing = "NaN"
    time_names = ["Date", "Time"][-len(stamp(times[0])) :] if time_format else []
    body = [
        stamp(time) + [missing if value is None else repr(value).replace(".", decimal) for value in row]
        for time, row in zip(times, rows, strict=True)
    ][:: -1 if "reversed" in extras and time_format else 1]
    head = [time_names + names] + [[""] * len(time_names) + ["m/s"] * len(names)] * ("units" in extras)
    if "index" in extras:
        head, body = (
            [["#", *head[0]], *(["", *row] for row in head[1:])],
            [[str(n), *row] for n, row in enumerate(body)],
        )
    if "text" in extras:
        head, body = [[*head[0], "site"], *([*row, ""] for row in head[1:])], [[*row, "North yard"] for row in body]
    text = ["Boiler house, week 5", ""] * ("title" in extras) + [line(cells) for cells in head + body]
    text[-3:-3] = [""] * ("blank" in extras)
    content = newline.join(text).encode(encoding)

    table = read_table(gzip.compress(content) if "gzip" in extras else content)
    assert (table.channels, table.rows) == (names, rows)
    assert table.times == [time.isoformat() for time in times if time_format]


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*'0123456789,;\t\n\n."-:/ #T\0é', "time", "2024-01-31", "NaN", "value", "sensor", "1e999"]),
        max_size=60,
    )
)
def test_any_text_is_read_or_refused_plainly(read_table, pieces):
    try:
        table = read_table("".join(pieces))
    except FileError:
        return
    assert all(value is None or abs(value) < float("inf") for row in table.rows for value in row)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "987.25", "12,345,678"], [1234.5, 987.25, 12345678]),
        (["1.234,5", "1.234", "12"], [1234.5, 1234, 12]),
        (["1\xa0234,5", "1 000", "0,25"], [1234.5, 1000, 0.25]),
        (["1'234.5", "\u22122.5", "+3E2"], [1234.5, -2.5, 300]),
        (["(1,200.5)", "3.5-", "2"], [-1200.5, -3.5, 2]),
        (["950 W", "1.2 kW", "800 mW"], [950, 1200, 0.8]),
        (["1,234", "2,345", "3,456"], [1.234, 2.345, 3.456]),
        (["\uff11\uff0e\uff15", "inf", "-"], [1.5, None, None]),
    ],
)
def test_numbers(read_table, cells, values):
    assert read_table("a;b\n" + "".join(f"{cell};7\n" for cell in cells)).rows == [[value, 7] for value in values]


def test_a_mark_that_reads_both_ways_names_the_flag(read_table):
    text = "a\tb\n1,234\t1\n2,345\t5\n"
    with pytest.raises(FileError, match="--decimal"):
        read_table(text)
    assert read_table(text, decimal=".").rows[0] == [1234, 1]


def test_decimal_commas_that_come_late(read_table):
    assert read_table("a;b\n" + "0;0\n" * 1100 + "0,5;1,234\n").rows[-1] == [0.5, 1.234]


def test_one_column_with_decimal_commas(read_table):
    assert read_table("level\n1,5\n2,25\n3,5\n").rows == [[1.5], [2.25], [3.5]]


def test_commas_in_both_roles_are_refused(read_table):
    with pytest.raises(FileError, match="both decimal marks and separators"):
        read_table("time,a\n2024-01-31,1,5\n2024-02-01,2,5\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["T °C", "µ", "Höhe", "W/m²"])
def test_encodings(read_table, encoding, name):
    assert read_table(f"{name}\n1\n2\n".encode(encoding)).channels == [name]


def test_bytes_of_another_encoding_are_never_replaced(read_table):
    start = "time,sensor,value\n" + "".join(f"{1706695200 + row},Tor,1\n" for row in range(9000))
    end = "1706795200,Tür,2\n1706795200,Tör,3\n".encode("cp1252")
    assert read_table(start.encode() + end).channels == ["Tor", "Tür", "Tör"]
    with pytest.raises(FileError, match="--encoding cp1252"):
        read_table(start.replace("Tor", "Töpfe", 1).encode() + end)


@pytest.mark.parametrize("padding", range(3))
def test_a_character_that_straddles_the_first_chunk(read_table, padding):
    table = read_table("温度" + " " * padding + ",note\n" + f"1,{'温' * 99}\n" * 300)
    assert table.channels == ["温度"]


def test_no_header(read_table):
    table = read_table("5.5,2\n1.5,4\n3.5,1\n")
    assert (table.channels, len(table.rows)) == (["column_1", "column_2"], 3)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("1.5,2.5", "fewer fields"),
        ("1.5,2.5,3.5,4.5,5.5", "more fields"),
        ("Total,1,2", "no readings"),
        ("Watchdog reset", "fewer fields"),
        ('"1.5,2.5', "fewer fields"),
    ],
)
def test_a_bad_line_is_reported_and_spoils_no_other(read_table, line, said):
    table = read_table("a,b,c\n" + '"1",2,3\n' * 20 + f"{line}\n" + '"1",2,3\n' * 20)
    assert table.rows == [[1, 2, 3]] * 40
    assert said in table.warnings and "line 22" in table.warnings


@pytest.mark.parametrize("cell", ["about 3", "1_000", "<0.5", "3 ft"])
def test_a_bad_cell_is_missing_and_reported(read_table, cell):
    table = read_table(f"a,b\n1 m,2\n{cell},4\n5 m,6\n7 m,8\n")
    assert table.rows[1] == [None, 4]
    assert f"line 3: '{cell}'" in table.warnings


def test_a_column_that_starts_late_joins(read_table):
    table = read_table("a,b,c\n" + "1,,Init\n" * 1100 + "1,2,3\n")
    assert (table.channels, table.rows[-1]) == (["a", "b", "c"], [1, 2, 3])


def test_joined_files_are_read_by_their_own_headers(read_table):
    table = read_table("a,b\n" + "1,2\n" * 9 + "a,b\n1,2\nb,c,a\n2,9,1\n")
    assert table.rows == [[1, 2]] * 11
    assert "c was left out" in table.warnings


def test_flags_choose_columns(read_table):
    text = "id,a,b,pump\n1,5,6,on\n2,7,8,OFF\n3,1,2,on\n"
    assert read_table(text).channels == ["a", "b"]
    assert read_table(text, ignore=("b",)).channels == ["a"]
    assert read_table(text, channels=("pump", "id")).rows == [[1, 1], [0, 2], [1, 3]]
    with pytest.raises(FileError, match="The columns are id, a, b, pump"):
        read_table(text, channels=("c",))


def test_flags_override_the_dialect(read_table):
    names = ["жилище", "фильтр"]
    content = "t1:t2\n{}:{}\n1:2\n3:4\n".format(*names).encode("cp1251")
    table = read_table(content, encoding="cp1251", separator=":", header=2)
    assert (table.channels, table.rows) == (names, [[1, 2], [3, 4]])


@pytest.mark.parametrize("sentinel", ["-200", "-9999", "999.9", "65535", "-127"])
def test_sentinels(read_table, sentinel):
    text = "a\n" + "".join(f"{sentinel if row % 500 == 7 else 20 + row % 13}\n" for row in range(5000))
    assert f"`--missing {sentinel}`" in read_table(text).warnings
    declared = read_table(text, missing=(sentinel,))
    assert (declared.rows[7], declared.warnings) == ([None], "")


def test_ordinary_values_are_not_sentinels(read_table):
    chance = random.Random(1)
    text = "a,b\n" + "".join(f"{round(chance.gauss(0, 150))},{chance.choice([-1, 0, 1])}\n" for _ in range(5000))
    assert not read_table(text).warnings


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"time,Zone 1 flow,Zone 2 flow\n", "no row of numbers"),
        (b"PK\x03\x04....", "save it as CSV"),
        (b"PAR1....", "damaged"),
        (b"1.5," * 200_000, "more than 4,096 columns"),
        (b'{"a": 1}\n', "JSON"),
        (b"1," * 600_000, "longer than"),
        (gzip.compress(b"a\n1\n")[:10] + b"\xff" * 50, "damaged"),
    ],
    ids=["empty", "header", "workbook", "parquet", "wide", "json", "long line", "gzip"],
)
def test_what_is_not_a_table_says_so(read_table, content, said):
    with pytest.raises(FileError, match=said):
        read_table(content)


def test_gzip_that_was_cut_off_is_read_as_far_as_it_goes(read_table):
    table = read_table(gzip.compress(("a\n" + "".join(f"{row}.125\n" for row in range(5000))).encode())[:-2000])
    assert 3000 < len(table.rows) < 5000 and table.rows[-1] == [len(table.rows) - 0.875]
    assert "ends too early" in table.warnings


def test_a_pipe_is_read_as_it_comes():
    reading_end, writing_end = os.pipe()
    os.write(writing_end, b"a,b\n1,2\n3,4\n5,6\n")
    with Recording(f"/dev/fd/{reading_end}") as recording:
        readings = iter(recording)
        assert [next(readings).values["a"] for _ in range(3)] == [1, 3, 5]
        os.write(writing_end, b"7,8\n")
        assert next(readings).values == {"a": 7, "b": 8}
        os.close(writing_end)
        assert list(readings) == [] and recording.live
    os.close(reading_end)


def test_a_whole_file_through_a_pipe_reads_as_the_file(read_table, monkeypatch):
    monkeypatch.setattr("streamforecast_connectors.files.io.pipe.PATIENCE", 60)
    rows = "".join(f"{name},{row},{1706695200 + row}\n" for name in "xy" for row in range(9000))
    content = gzip.compress(f"sensor,value,time\n{rows}".encode())
    reading_end, writing_end = os.pipe()

    def send():
        with os.fdopen(writing_end, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=send).start()
    with Recording(f"/dev/fd/{reading_end}") as recording:
        assert [reading[1:] for reading in recording] == [reading[1:] for reading in read_table(content).readings]
    os.close(reading_end)


def test_missing_values_of_one_channel(read_table):
    text = "temp,load,c\n-127,-127,1\n85.0,85,Bad\n20,-200,2\n21,5,3\n"
    table = read_table(text, missing=("temp=-127", "Temp=85", "3=bad", "-200"))
    assert (table.rows, table.warnings) == ([[None, -127, 1], [None, 85, None], [20, None, 2], [21, 5, 3]], "")
    with pytest.raises(FileError, match="--missing tmp: there is no such column"):
        read_table(text, missing=("tmp=85",))
    with pytest.raises(FileError, match="repeat the flag"):
        read_table(text, missing=("temp=-127,85",))
