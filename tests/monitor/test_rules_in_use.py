"""Rules as users give them: in a config, and on the command line."""

import csv

from click.testing import CliRunner

from streamforecast import Daemon
from streamforecast.cli import main

START = 1_772_409_600
CONFIG = """
experts = ["last"]
timezone = "UTC"
state_dir = "state"
[[streams]]
name = "cellar"
limits = { flow = { low = 10, for = "3m", when = "running" } }
alarms = ["leak"]
cycles = { power = 10 }
ignore_alerts = ["anomaly", "stuck"]
"""
STORY = [("finished", "00:46"), ("limit", "01:23"), ("alarm", "01:30")]


def minutes():
    """A wash from minute 10 to 41; the pump stopped from 50 to 60 and dry from 80; a leak at 90."""
    for t in range(100):
        running = not 50 <= t < 60
        yield t, {"flow": 30 * (running and t < 80), "running": running, "leak": t >= 90, "power": 500 * (10 <= t < 41)}


def opened(alerts):
    return [(alert["kind"], alert["time"][11:16]) for alert in alerts if alert["state"] == "open"]


def test_a_config_carries_them(tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    alerts = []
    with Daemon.from_config(tmp_path / "config.toml") as daemon:
        daemon.on_alert(alerts.append)
        for t, values in minutes():
            daemon.feed("cellar", values, START + 60 * t)
        daemon.flush()
    assert opened(alerts) == STORY


def test_flags_carry_them(tmp_path):
    lines = [",".join(str(int(v)) for v in (START + 60 * t, *values.values())) for t, values in minutes()]
    (tmp_path / "in.csv").write_text("\n".join(["time,flow,running,leak,power", *lines]))
    flags = "--limit flow=10:,for=3m,when=running --alarm leak --cycle power=10,for=5m --no-alert flow=stuck"
    files = [str(tmp_path / "in.csv"), "--alerts", str(tmp_path / "alerts.csv"), "-o", str(tmp_path / "out.csv")]
    result = CliRunner().invoke(main, ["replay", *files, "--experts", "last", "--timezone", "UTC", *flags.split()])
    assert result.exit_code == 0, result.output
    with (tmp_path / "alerts.csv").open() as file:
        assert opened(csv.DictReader(file)) == STORY
