"""Columns that judge readings, or label them."""

import pytest

pytestmark = pytest.mark.usefixtures("machine_zone")


def table_of(header, good, bad=None):
    rows = (f"2024-01-31 10:0{m},{(bad if bad and m == 2 else good).format(m=m)}" for m in range(6))
    return "\n".join([f"time,{header}", *rows])


@pytest.mark.parametrize(
    ("header", "good", "bad", "row"),
    [
        ("tag,value,Validity", "x,{m}.5,1", "x,0,0", [None]),
        ("tag,value,Quality", "x,{m}.5,Good", "x,0,Bad (Comm failure)", [None]),
        ("tag,value,OPCQuality", "x,{m}.5,192", "x,0,24", [None]),
        ("tag,value,Quality", "x,{m}.5,192", "x,7,64", [7]),
        ("tag,value,StatusCode", "x,{m}.5,0", "x,0,2147483648", [None]),
        ("tag,value,Qualität", "x,{m}.5,Gut", "x,0,Schlecht", [None]),
        ("tag,value,Calidad", "x,{m}.5,192", "x,0,0", [None]),
        ("tag,value,Validité", "x,{m}.5,VRAI", "x,0,FAUX", [None]),
        ("tag,value,Status", "x,{m}.5,OK", "x,0,Bad", [None]),
        ("tag,value,IsGood", "x,{m}.5,True", "x,0,False", [None]),
        ("tag,value,Invalid", "x,{m}.5,0", "x,0,1", [None]),
        ("a,good", "{m}.5,1", "1,0", [1, 0]),
        ("a,b,valid", "{m}.5,7,true", "0,0,false", [None, None]),
        ("a,Quality,b,Quality", "{m}.5,Good,7,Good", "1,Good,0,Bad", [1, None]),
        ("a,b,a_valid", "{m}.5,7,1", "0,7,0", [None, 7]),
        ("pm25,air_quality", "{m}.5,good", "90,bad", [90]),
        ("pm25,quality", "{m}.5,good", "90,bad", [90]),
        ("a,quality", "{m}.5,6", "1,0", [1, 0]),
    ],
)
def test_a_reading_that_is_marked_as_bad_is_missing(read_table, header, good, bad, row):
    table = read_table(table_of(header, good, bad))
    assert (table.rows[2], table.rows[3][0]) == (row, 3.5)
    assert ("marked as bad" in table.warnings) == (None in row)


def test_a_loggers_markers_are_no_sensors(read_table):
    rows = (f"{name};2024-01-31 10:0{m};1,5;1" for m in range(4) for name in ("x", "y", "$RT_OFF$")[: 2 + (m == 1)])
    assert read_table("\n".join(["VarName;TimeString;VarValue;Validity", *rows])).channels == ["x", "y"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("span", "15min"),
        ("Interval", "15"),
        ("RecordType", "300"),
        ("x", "2nd"),
        ("x", "15 Min."),
        ("Satzart", "300"),
        ("Zählernummer", "1234"),
    ],
)
def test_a_constant_label_is_no_channel(read_table, name, cell):
    assert read_table(table_of(f"a,{name},power", f"{{m}}.5,{cell},0 W")).channels == ["a", "power"]


def test_a_sentinel_that_another_channel_holds_as_a_reading(read_table):
    rows = "".join(f"{95 + row % 8},{99 if row % 3 else 1 + row / 100}\n" for row in range(24))
    assert "`--missing wave=99`" in read_table(f"direction,wave\n{rows}").warnings
    dated = "".join(f"2022 06 01 {hour:02} 00 {line.replace(',', ' ')}\n" for hour, line in enumerate(rows.split()))
    assert read_table(f"#YY MM DD hh mm WDIR WVHT\n{dated}").rows[3:5] == [[98, 1.03], [99, None]]
