"""Rules as users give them: in a config, and on the command line."""

import csv

import pytest
from click.testing import CliRunner
from streamforecast_connectors.reading import Reading

from streamforecast import Daemon
from streamforecast.cli import main
from streamforecast.streams import Pipeline, StreamSettings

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


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("readings", [2, 200])
def test_for_runs_out_though_the_device_says_no_more(stamped, readings):
    """As a plug does that reports only while the machine works."""
    rules = {"cycles": {"power": {"above": 10, "least": 0}}, "limits": {"temp": {"high": 5, "for": "10m"}}}
    pipeline = Pipeline("s", StreamSettings(experts=["last"], ignore_alerts=["silent"], **rules))
    for t in range(readings):
        values = {"power": 1, "temp": 9} if t == readings - 1 else {"power": 500 + t, "temp": t / 100}
        pipeline.take(Reading("s", values, START + 10 * t - 7 if stamped else None), last := START + 10 * t)
    told = {}
    while (now := pipeline.deadline) and now < last + 3600:
        told |= {event.alert.kind: now - last for event in pipeline.tick(now).alerts if not event.alert.closed}
    assert told == pytest.approx({"finished": 300, "limit": 600}, abs=11)


def test_a_recording_of_such_a_device_has_the_same_alert():
    rows = [(0, 500), (600, 900), (1200, 1), (90_000, 1)]
    pipeline = Pipeline("s", StreamSettings(experts=["last"], cycles={"power": 10}), recorded=True)
    results = pipeline.replay(Reading("s", {"power": power}, START + t) for t, power in rows)
    opening = next(event for result in results for event in result.alerts)
    assert (opening.alert.kind, opening.time < START + 3000) == ("finished", True)
