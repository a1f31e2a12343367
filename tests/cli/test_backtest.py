import json

import pytest
from click.testing import CliRunner

from streamforecast.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["backtest", *map(str, arguments), "--experts", "last"])


@pytest.fixture
def files(tmp_path):
    """Two ramps, of 1 and of 2 a minute, each beside a constant."""
    paths = [tmp_path / "one.csv", tmp_path / "two.csv"]
    for slope, path in enumerate(paths, 1):
        lines = (f"2024-05-01 08:{minute:02},{slope * minute + 0.5},7\n" for minute in range(60))
        path.write_text("time,ramp,flat\n" + "".join(lines))
    return paths


def test_the_table_has_scores_words_and_alerts(files):
    result = run(files[0], "--horizon", "3m", "--limit", "ramp=:50")
    assert result.exit_code == 0
    for expected in ("60 rows of 1m, forecast 3 steps", "cannot be forecast", "never changes", "Alerts: 1 limit"):
        assert expected in result.stdout
    assert ["ramp", "3", "3", "3"] in [line.split()[:4] for line in run(files[0], "--steps").stdout.splitlines()]


def test_json_has_each_channel_step_and_expert(files):
    ramp = json.loads(run(files[1], "--json", "--horizon", 3).stdout)["channels"]["ramp"]
    assert [(step["count"], step["mae"], step["skill"]) for step in ramp["steps"]] == [
        (59, 2, 0),
        (58, 4, 0),
        (57, 6, 0),
    ]
    assert (ramp["experts"]["last"]["weight"], ramp["forecastable"]) == (1, False)


def test_a_likely_sentinel_is_warned_of_until_it_is_declared(tmp_path):
    (path := tmp_path / "gas.csv").write_text(
        "co\n" + "".join(f"{row % 7 + 0.5 if row % 9 else -200}\n" for row in range(90))
    )
    assert "--missing -200" in run(path).stderr
    assert "--missing" not in run(path, "--missing", "-200").stderr


def test_one_bad_file_does_not_stop_the_others(files, tmp_path):
    result = run(files[0], tmp_path / "absent.csv", files[1], "--json", "--report", tmp_path / "all.html")
    assert result.exit_code == 2
    assert [summary["name"] for summary in json.loads(result.stdout)] == ["one", "two"]
    assert "absent.csv" in result.stderr
    assert ">two</a>" in (tmp_path / "all.html").read_text()


@pytest.mark.parametrize(
    ("name", "words"), [("one.csv", "overwrite"), ("two.csv", ".html"), ("no/page.html", "folder")]
)
def test_a_report_never_takes_a_recordings_place(files, tmp_path, name, words):
    before = [path.read_bytes() for path in files]
    result = run(files[0], "--report", tmp_path / name)
    assert (result.exit_code, words in result.stderr) == (2, True)
    assert [path.read_bytes() for path in files] == before


def test_local_workers_give_the_same_results(files):
    result = run(*files, "--json", "--workers", 1)
    assert (result.exit_code, result.stdout) == (0, run(*files, "--json").stdout)


def test_a_cluster_is_sent_the_files(files):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **local) as cluster:
        result = run(*files, *files, "--json", "--scheduler", cluster.scheduler_address)
    assert (result.exit_code, result.stdout) == (0, run(*files, *files, "--json").stdout)
