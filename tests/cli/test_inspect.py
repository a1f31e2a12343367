import json

import pytest
from click.testing import CliRunner

from streamforecast.cli import main

pytestmark = pytest.mark.usefixtures("machine_zone")


def inspect(path, *flags):
    result = CliRunner().invoke(main, ["inspect", str(path), *flags])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in flags else result.stdout


@pytest.fixture
def export(tmp_path):
    minutes = [minute for minute in range(40) if not 20 <= minute < 25]
    rows = [f"{minute};31.01.2024 10:{minute:02};{-999 if minute == 9 else f'{minute},5'};ok" for minute in minutes]
    path = tmp_path / "export.csv"
    path.write_text("\n".join(["Boiler \x1b[2J", "No;Time;flow;note", *rows, "Total;;12;"]))
    return path


def test_json(export):
    facts = inspect(export, "--json")
    assert {key: facts[key] for key in ("rows", "channels", "start", "period_seconds", "gaps", "steps_in_gaps")} == {
        "rows": 35,
        "channels": ["flow"],
        "start": "2024-01-31T10:00:00+00:00",
        "period_seconds": 60,
        "gaps": 1,
        "steps_in_gaps": 5,
    }
    assert [column["role"] for column in facts["columns"]] == ["skipped", "time", "channel", "skipped"]
    assert [entry["first_line"] for entry in facts["skipped"]] == [1, 38]
    assert inspect(export, "--json", "--missing", "-999")["rows"] == 34


def test_rows_count_readings_and_not_held_values(tmp_path):
    changes = [minute for minute in range(60) if minute % 5 != 3]
    rows = "".join(f"sensor.a,{minute},2024-01-31T10:{minute:02}:00Z\n" for minute in changes)
    (tmp_path / "a.csv").write_text(f"entity_id,state,last_changed\n{rows}")
    facts = inspect(tmp_path / "a.csv", "--json")
    assert (facts["rows"], facts["held_rows"], facts["gaps"]) == (48, 12, 0)


def test_text(export):
    text = inspect(export)
    for said in ("semicolon", "day-first", "1m", "an index", "line 38", "`--missing -999`"):
        assert said in text
    assert "\x1b" not in text


def test_times_that_lost_their_seconds_lose_no_rows(tmp_path):
    (tmp_path / "a.csv").write_text("time,a\n" + "".join(f"1/31/2024 10:{n // 6:02},{n % 7}\n" for n in range(120)))
    facts = inspect(tmp_path / "a.csv", "--json")
    assert (facts["rows"], facts["clock"]) == (120, "sequence")
    assert "Many rows share a time" in facts["warnings"][0]


def test_a_file_without_times(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\nNaN,NaN\n3,4\n")
    facts = inspect(tmp_path / "a.csv", "--json")
    assert (facts["rows"], facts["start"], facts["period_seconds"], facts["clock"]) == (2, None, None, "sequence")


@pytest.mark.parametrize(
    ("name", "period"),
    [
        ("air_quality_semicolons.csv", 3600),
        ("campbell_toa5.dat", 600),
        ("hobo_hoboware.csv", 3600),
        ("home_assistant_history.csv", 3600),
        ("influxdb_annotated.csv", 1),
        ("jena_not_utf8.csv", 600),
        ("occupancy_short_header.txt", 60),
        ("phyphox_accelerometer.csv", 0.01),
        ("serial_putty.log", 0.12),
        ("shelly_em3.csv", 600),
    ],
)
def test_periods_of_real_exports(real_data, name, period):
    assert inspect(real_data / "exports" / name, "--json")["period_seconds"] == pytest.approx(period, rel=0.15)
