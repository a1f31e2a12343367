"""Parquet files and workbooks give what the same table gives as CSV."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from streamforecast_connectors.files import FileError
from streamforecast_connectors.files.io.parquet_writer import ForecastParquet

pytestmark = pytest.mark.usefixtures("machine_zone")

TIMES = pd.date_range("2024-01-31 10:00", periods=30, freq="min")
A, B = [round(1.234 + m / 8, 3) for m in range(30)], [40 + m * m % 7 for m in range(30)]
FRAMES = {
    "wide": pd.DataFrame({"time": TIMES, "a": A, "note": "fine", "b": B}),
    "time last": pd.DataFrame({"a": A, "b": B, "time": TIMES}),
    "no times": pd.DataFrame({"a": [1.5, None, np.inf, *A[3:]], "b": B}),
    "epoch": pd.DataFrame({"ts": [1706695200000.0 + 60_000 * m for m in range(30)], "a": A}),
    "newest first": pd.DataFrame({"time": TIMES[::-1], "a": A}),
    "a time is missing": pd.DataFrame({"time": [*TIMES[:9], None, *TIMES[10:]], "a": A}),
    "long": pd.DataFrame({"time": TIMES[:15].repeat(2), "sensor": ["x", "y"] * 15, "value": A}),
    "parts": pd.DataFrame({"year": 2024, "month": 1, "day": range(1, 31), "a": A}),
    "days": pd.DataFrame({"day": ["2024-01-30", "2024-01-31"], "00:00": [1, 4], "08:00": [2, 5], "16:00": [3, 6]}),
    "text beside numbers": pd.DataFrame({"time": TIMES, "a": A, "b": [f"{b},5" for b in B]}),
    "validity": pd.DataFrame({"time": TIMES, "a": A, "valid": [True, True, False] * 10}),
    "states": pd.DataFrame({"time": TIMES, "pump": [True, False] * 15}),
}


def parquet(table, **options):
    pq.write_table(pa.table(table), file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def outcome(table):
    return table.channels, table.times, table.rows


@pytest.mark.parametrize("kind", FRAMES)
def test_the_same_as_csv(read_table, kind):
    frame = FRAMES[kind]
    expected = outcome(read_table(frame.to_csv(index=False, sep="\t", float_format="%.4f")))
    assert outcome(read_table(parquet(frame, row_group_size=7))) == expected
    frame.to_excel(file := io.BytesIO(), index=False, engine="openpyxl")
    assert outcome(read_table(file.getvalue())) == expected


def test_parquet_types(read_table):
    index = pd.date_range("2024-10-27 00:00Z", periods=3, freq="h").tz_convert("Europe/Berlin")
    frame = pd.DataFrame(
        {"single": np.float32([21.1, -999.9, 3]), "exact": [Decimal("1.50")] * 3, "blob": b"\xff", "list": [[1]] * 3},
        index=index,
    )
    table = read_table(parquet(frame), missing=("single=-999.9",))
    assert table.times == ["2024-10-27T02:00:00+02:00", "2024-10-27T02:00:00+01:00", "2024-10-27T03:00:00+01:00"]
    assert (table.channels, table.rows) == (["single", "exact"], [[21.1, 1.5], [None, 1.5], [3, 1.5]])
    elapsed = read_table(parquet({"time": pd.to_timedelta([0, 1.5, 90_000], "s"), "a": [1, 2, 3]}))
    assert [reading.time for reading in elapsed.readings] == [0, 1.5, 90_000]


def test_a_parquet_column_that_starts_late_joins(read_table):
    table = read_table(parquet({"a": [1.5] * 1200, "b": [None] * 1199 + [2.5]}))
    assert (table.channels, table.rows[-1]) == (["a", "b"], [1.5, 2.5])


def test_titles_above_the_header(read_table):
    rows = [["Boiler house", None, None], ["Date", "Time", "a"]]
    typed = [*rows, *([date(2024, 1, 31), time(10, m), A[m]] for m in range(30)), ["Total", None, 99]]
    text = {str(column): [row[column] and str(row[column]) for row in typed] for column in range(3)}
    for content in (workbook(Data=typed), parquet(text)):
        assert outcome(read_table(content)) == (["a"], [f"{at.isoformat()}+00:00" for at in TIMES], [[a] for a in A])


def test_the_fullest_sheet_unless_one_is_named(read_table):
    rows = [["time", "a"], *([datetime(2024, 1, 31) + timedelta(hours=12 * m), m] for m in range(5))]
    content = workbook(About=[["Site", "b"], ["Hill", 7]], Data=rows, Empty=[])
    table = read_table(content)
    assert (table.times[1:3], table.facts["format"]) == (
        ["2024-01-31T12:00:00+00:00", "2024-02-01T00:00:00+00:00"],
        "workbook, sheet Data",
    )
    assert "--sheet chooses one of About" in table.warnings
    assert read_table(content, sheet="about").rows == [[7]]
    with pytest.raises(FileError, match="The sheets are About, Data, Empty"):
        read_table(content, sheet="Log")


def test_a_sheet_whose_cells_are_whole_lines(read_table):
    assert read_table(workbook(Data=[["a;b"], ["1,5;2"], ["2,5;3"]])).rows == [[1.5, 2], [2.5, 3]]


def test_a_sheet_with_a_far_corner_is_refused(read_table):
    source, file = zipfile.ZipFile(io.BytesIO(workbook(Data=[["a"], [1], [2]]))), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b'r="A3"', b'r="XFD6000"'))
    with pytest.raises(FileError, match="save the sheet as CSV"):
        read_table(file.getvalue())


def test_long_text_in_parquet_is_cut_before_it_is_repeated(read_table):
    note = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 5_000_000])
    assert len(read_table(parquet({"a": np.arange(5000) % 7 / 2, "note": note})).rows) == 5000


def test_forecasts_as_parquet():
    writer = ForecastParquet(file := io.BytesIO(), "Europe/Berlin")
    point = np.array([[1.0, 2], [3, np.nan]])
    writer.write(0, None, ["a"], [None, None], *[point[:, :1]] * 3)
    writer.write(1, 60.0, ["a", "b"], [120.0, 180.0], point, point - 1, point + 1)
    writer.close()
    lines = pq.read_table(file).to_pydict()
    assert [at and at.timestamp() for at in lines["target_time"]] == [None, None, 120, 180, 120, 180]
    assert (lines["channel"], lines["step"]) == (list("aaaabb"), [1, 2] * 3)
    assert (lines["row"], lines["upper"]) == ([0, 0, 1, 1, 1, 1], [1, 3, 2, 4, 3, None])


def test_the_row_numbers_of_a_filtered_frame_are_no_channel(read_table):
    assert read_table(FRAMES["wide"].iloc[[1, 2, 5, 6, 7, 9, 12, 13, 20]].to_parquet()).channels == ["a", "b"]
