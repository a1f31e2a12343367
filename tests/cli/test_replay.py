import csv
import gzip
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from streamforecast import Forecaster
from streamforecast.cli import main

pytestmark = pytest.mark.usefixtures("machine_zone")

ROWS = np.random.default_rng(0).normal(size=(80, 2)).cumsum(axis=0) + np.array([0, 1e9])
COMMAND = [sys.executable, "-m", "streamforecast", "replay", "--experts", "last"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, rows=ROWS, header="time,a,b", first=0):
    lines = [",".join(map(repr, [1706695200 + 60 * n, *row])) for n, row in enumerate(rows.tolist(), first)]
    path.write_text("\n".join([header, *lines, ""]))
    return path


def replay(path, *flags, status=0):
    result = CliRunner().invoke(main, ["replay", str(path), "--experts", "last", *flags], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def forecasts(path, *flags):
    return list(csv.DictReader(replay(path, "--output", "-", *flags).stdout.splitlines()))


def test_the_output_is_exactly_what_python_gives(tmp_path):
    lines = forecasts(write(tmp_path / "in.csv"), "--horizon", "3")
    assert list(lines[0]) == ["row", "time", "channel", "step", "target_time", "forecast", "lower", "upper"]
    assert list(lines[10].values())[:5] == ["1", "2024-01-31T10:01:00+00:00", "b", "2", "2024-01-31T10:03:00+00:00"]
    model = Forecaster(["a", "b"], horizon=3, period=60, experts=["last"])
    expected = [np.stack([f.point.T, f.lower.T, f.upper.T], axis=-1) for f in map(model.update, ROWS)]
    written = [[float(line[key]) for key in ("forecast", "lower", "upper")] for line in lines]
    assert np.array_equal(written, np.reshape(expected, (-1, 3)))


def test_the_closing_table(tmp_path):
    output = replay(write(tmp_path / "in.csv"), "--horizon", "1").stdout
    _, _, baseline, *_ = next(line for line in output.splitlines() if line.startswith("a ")).split()
    assert "80 rows, 1m apart" in output
    assert float(baseline) == pytest.approx(np.abs(np.diff(ROWS[:, 0])).mean(), rel=1e-3)


def test_json_lines_and_gzip(tmp_path):
    replay(write(tmp_path / "in.csv"), "--output", "out.jsonl.gz", "--horizon", "5m")
    messages = [json.loads(line) for line in gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()]
    assert [message["row"] for message in messages] == list(range(80))
    assert len(messages[-1]["channels"]["b"]["point"]) == 5


def test_parquet_holds_what_csv_does(tmp_path):
    rows = ROWS + np.outer(np.arange(80) > 60, [1000, 0])
    for kind in ("csv", "parquet"):
        replay(write(tmp_path / "in.csv", rows), "-o", f"out.{kind}", "--limit", "a=:500", "--alerts", f"alerts.{kind}")
    for name, times in (("out", ["time", "target_time"]), ("alerts", ["time", "since_time", "crossing_time"])):
        text = pd.read_csv(f"{name}.csv", parse_dates=times)
        typed = pd.read_parquet(f"{name}.parquet")
        assert list(typed) == list(text) and len(text)
        for column in text:
            expected = text[column].dropna().tolist()
            assert typed[column].dropna().tolist() == (
                pytest.approx(expected) if text[column].dtype == float else expected
            )
    assert "not written" in replay(tmp_path / "in.csv", "-o", "out.xlsx", status=2).stderr


def test_a_model_that_does_not_fit_in_memory_gets_a_sentence(tmp_path, monkeypatch):
    monkeypatch.setattr(Forecaster, "__init__", lambda *_, **__: np.ones(2**50))
    assert "not enough memory" in replay(write(tmp_path / "in.csv"), status=1).stderr


def test_a_channel_with_no_value_yet_is_blank(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,\n2,5\n")
    lines = forecasts("in.csv", "--horizon", "1")
    assert [(line["time"], line["forecast"]) for line in lines] == [("", "1.0"), ("", ""), ("", "2.0"), ("", "5.0")]


def test_months_stay_on_the_calendar(tmp_path, machine_zone):
    machine_zone("America/New_York")
    (tmp_path / "in.csv").write_text("month,a\n" + "".join(f"2023-{month:02},{month}\n" for month in range(1, 13)))
    lines = forecasts("in.csv", "--horizon", "3")
    assert {line[key][7:19] for line in lines for key in ("time", "target_time")} == {"-01T00:00:00"}
    assert (lines[-1]["row"], lines[-1]["target_time"][:7]) == ("11", "2024-03")


def test_formulas_stay_text(tmp_path):
    lines = forecasts(write(tmp_path / "in.csv", header='time,"=SUM(A1;A2)",@b'), "--horizon", "1")
    assert [line["channel"] for line in lines[:2]] == ["'=SUM(A1;A2)", "'@b"]


@pytest.mark.parametrize("flag", ["--output", "--alerts", "--save"])
@pytest.mark.parametrize("name", ["in.csv", "./in.csv", "soft.csv", "hard.csv"])
def test_the_input_is_never_overwritten(tmp_path, flag, name):
    path = write(tmp_path / "in.csv")
    before = path.read_bytes()
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    assert "would overwrite the input" in replay(path, flag, name, status=2).stderr
    assert path.read_bytes() == before


def test_nor_is_it_through_standard_input(tmp_path):
    path = write(tmp_path / "in.csv")
    with path.open() as file:
        assert subprocess.run([*COMMAND, "-", "-o", path], stdin=file, capture_output=True).returncode == 2
    assert len(path.read_text().splitlines()) == 81


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--limit", "c=:5"], "--limit c: there is no such channel"),
        (["--limit", "time=:5"], "--limit time: there is no such channel"),
        (["--kind", "a=dial"], "--kind:"),
        (["--horizon", "0"], "--horizon:"),
        (["--horizon", "30d", "--period", "1m"], "horizon:"),
        (["--save", "nowhere/model"], "folder that exists"),
        (["--alerts", "out.csv"], "would overwrite --output"),
        (["--resume", "in.csv"], "--resume in.csv:"),
    ],
)
def test_a_mistake_leaves_earlier_output_alone(tmp_path, flags, said):
    (tmp_path / "out.csv").write_text("earlier")
    assert said in replay(write(tmp_path / "in.csv"), "--output", "out.csv", *flags, status=2).stderr
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_resuming_goes_on_as_an_unbroken_run(tmp_path):
    whole = forecasts(write(tmp_path / "all.csv"))
    replay(write(tmp_path / "first.csv", ROWS[:50]), "--save", "model")
    second = forecasts(write(tmp_path / "second.csv", ROWS[50:], first=50), "--resume", "model", "--save", "model")
    assert second == whole[50 * 24 :]
    assert Forecaster.load("model").steps_seen == 80
    other = write(tmp_path / "other.csv", header="time,x,y")
    assert "none of that model's channels" in replay(other, "--resume", "model", status=2).stderr


def test_bounds_and_states(tmp_path):
    (tmp_path / "in.csv").write_text("a,pump\n" + "".join(f"{n % 7},{['off', 'on'][n // 9 % 2]}\n" for n in range(60)))
    lines = forecasts("in.csv", "--bounds", "a=0:6", "--kind", "pump=state")
    assert all(float(line["lower"]) >= 0 and float(line["upper"]) <= 6 for line in lines)
    assert {line["forecast"] for line in lines if line["channel"] == "pump"} == {"0.0", "1.0"}


@pytest.mark.parametrize("name", ["alerts.csv", "alerts.jsonl"])
def test_alerts_go_to_a_file(tmp_path, name):
    level = np.concatenate([np.zeros(300), np.linspace(0, 10, 40), np.zeros(100)])
    rows = level[:, None] + np.random.default_rng(1).normal(0, 0.1, (440, 1))
    result = replay(write(tmp_path / "in.csv", rows, "time,a"), "--limit", "a=:8", "--alerts", name)
    lines = (tmp_path / name).read_text().splitlines()
    alerts = csv.DictReader(lines) if name.endswith("csv") else map(json.loads, lines)
    limits = [(alert["state"], alert["channel"], alert["time"][:10]) for alert in alerts if alert["kind"] == "limit"]
    assert limits == [("open", "a", "2024-01-31"), ("closed", "a", "2024-01-31")]
    assert "1 limit" in result.stdout


def test_a_likely_sentinel_is_warned_of(tmp_path):
    rows = ROWS.copy()
    rows[40:44, 0] = -200
    assert "`--missing -200`" in replay(write(tmp_path / "in.csv", rows)).stderr


@pytest.mark.parametrize("flags", [[], ["--period", "1h"]])
def test_an_error_value_that_was_left_out_has_one_note(tmp_path, flags):
    lines = (f"{1_750_000_000 + 300 * row},{20 + row % 9 / 10 if row % 70 < 69 else -127}" for row in range(300))
    (path := tmp_path / "in.csv").write_text("\n".join(["time,temp", *lines]))
    (note,) = [line for line in replay(path, *flags).stderr.splitlines() if "-127" in line]
    assert "temp: 4 readings were left out as glitches; it sends -127 as an error value" in note


def test_a_live_pipe_is_answered_row_by_row_and_ctrl_c_saves_the_model():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, "-", "-o", "-", "--horizon", "1", "--save", "model"]
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        process.stdin.write("a\n1\n2\n3\n")
        assert [process.stdout.readline()[:2] for _ in range(4)] == ["ro", "0,", "1,", "2,"]
        process.stdin.write("7\n")
        assert process.stdout.readline().startswith("3,,a,1,,7.0,")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert "Traceback" not in process.stderr.read()
    assert Forecaster.load("model").rows().tolist() == [[1], [2], [3], [7]]


def test_ctrl_c_within_a_step_saves_whole_rows(tmp_path, monkeypatch):
    update, rows = Forecaster.update, np.tile(ROWS, (20, 1))

    def interrupted(model, *given):
        if model.steps == 500:
            signal.raise_signal(signal.SIGINT)
        return update(model, *given)

    monkeypatch.setattr(Forecaster, "update", interrupted)
    replay(write(tmp_path / "in.csv", rows), "--save", "model", "-o", "out.jsonl", status=130)
    saved = Forecaster.load("model").rows()
    assert 500 < len(saved) == len((tmp_path / "out.jsonl").read_text().splitlines()) < len(rows)
    np.testing.assert_array_equal(saved, rows[: len(saved)])


def test_a_closed_pipe_ends_the_run_quietly(tmp_path):
    path = write(tmp_path / "in.csv", np.tile(ROWS, (20, 1)))
    replay(write(tmp_path / "short.csv"))  # so that nothing is said of compiling
    with subprocess.Popen([*COMMAND, path, "-o", "-"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_terminal_shows_progress(tmp_path):
    screen, terminal = pty.openpty()
    command, shown = [*COMMAND, write(tmp_path / "in.csv")], b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert b"64 rows" in shown and b"100%" in shown


def test_batches_change_no_forecast_and_no_alert(tmp_path, monkeypatch):
    path = write(tmp_path / "in.csv", np.tile(ROWS, (20, 1)))
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:700] + lines[750:1200] + lines[1201:]))
    flags = ("--format", "jsonl", "--limit", "a=:0", "-o", "-", "--alerts")
    batched = replay(path, *flags, "batched").stdout
    monkeypatch.setattr("streamforecast.cli.replay.forecast._FORECASTS_IN_BATCH", 0)
    assert replay(path, *flags, "single").stdout == batched
    assert (tmp_path / "single").read_text() == (tmp_path / "batched").read_text() != ""
