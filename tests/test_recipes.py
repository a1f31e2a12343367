"""The tutorial and the recipes, followed as they are written, do what they claim.

Only the broker is another, and `run` is a daemon in this process. The energy recipe's daemon is followed in
daemon/sources/test_plans.py.
"""

import json
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from streamforecast import Daemon
from tests.daemon.sinks.test_notifications import Webhook
from tests.fixtures.manual import Command, Page, shows
from tests.fixtures.mosquitto import PATIENCE, wait_until

pytestmark = pytest.mark.usefixtures("in_clone")
DAY = pd.Timedelta("1D")


@contextmanager
def running(command):
    name, config = command.line.split()
    assert name == "run"
    with Daemon.from_config(config) as daemon:
        assert daemon.wait_ready(PATIENCE)
        yield daemon


def take(daemon, messages):
    wait_until(lambda: daemon.status()["counters"]["messages"] >= messages)
    daemon.flush()


def publish(broker, messages):
    client = broker.client()
    for topic, values, moment in messages:
        client.publish(topic, json.dumps(values | {"timestamp": moment}))


def opened():
    alerts = pd.read_csv("alerts.csv", parse_dates=["time", "crossing_time"])
    return alerts[alerts["state"] == "open"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("x: 3 rows,\n 0.52 and  49%", True), ("4 rows, 0.5 and 50%", False), ("3 rows, 0.6 and 50%", False)],
)
def test_shown_output_is_compared_in_its_words_and_roughly_in_its_scores(text, expected):
    assert shows("3 rows, 0.5 ... 50%", text) == expected


def test_the_tutorial(mosquitto):
    page = Page("docs/tutorial.md")
    inspect, backtest, run, play, alerts, listen = page.commands()
    inspect.run()
    backtest.run()
    assert "flow" in Path("report.html").read_text(encoding="utf-8")
    page.save_config(mosquitto.url)
    with running(run) as daemon:
        play._replace(line=f"{play.line} --speed inf").run(mosquitto.url)
        take(daemon, 3000)
        alerts.run()
        assert daemon.streams == ["replay/plant"]
        assert {"limit", "anomaly"} <= {alert["kind"] for alert in daemon.alert_log()}
    assert Path("tutorial-state").is_dir()
    mosquitto.client().publish("hall", json.dumps({"temp": 21, "timestamp": time.time()}), retain=True)
    Command(f"{listen.line} --seconds 0.5", "hall ... temp").run(mosquitto.url)
    assert Daemon.from_config("streamforecast.toml").config.topics


def test_the_weathers_worth_for_tomorrows_energy():
    run, backtest = Page("docs/recipes/energy.md").commands()
    assert run.line == "run energy.toml"
    backtest.run()


def test_the_freezer(mosquitto):
    page = Page("docs/recipes/freezer.md")
    replay, notify, run = page.commands()
    replay.run()
    assert all(opened()["time"] > "2026-03-05T03:00Z")
    page.save_config(mosquitto.url)
    rows = pd.read_csv("replay_data/freezer.csv").to_numpy()
    with Webhook(200) as phone:
        Path("notify-url").write_text(phone.url)
        notify.run()
        with running(run) as daemon:
            publish(mosquitto, [("zigbee2mqtt/freezer", {"temperature": value}, moment) for moment, value in rows])
            take(daemon, len(rows))
            assert daemon.status()["counters"]["error_values"]
            assert all(alert["opened_time"] > "2026-03-05T03:00" for alert in daemon.alert_log())
    test, *sent = phone.taken
    assert test["title"].startswith("Test")
    assert page.quote("temperature reads") in " ".join(message["message"] for message in sent)


def test_the_pump(mosquitto):
    page, clogged = Page("docs/recipes/pump.md"), pd.Timestamp("2026-03-03T00:00Z")
    replay, run, reset = page.commands()
    replay.run()
    [alert] = opened().itertuples()
    assert clogged <= alert.time < clogged + pd.Timedelta("10min")
    assert shows(page.quote("flow has"), alert.message)
    Command(replay.line.replace("--input speed", ""), "").run()
    assert any(opened()["time"] < clogged)
    page.save_config(mosquitto.url)
    with running(run) as daemon:
        rows = enumerate([(0, 0)] * 5 + [(70, 35)] * 2 + [(70, 3)] * 5)
        messages = [
            (f"plant/pump-1/{name}", {"value": value}, clogged.timestamp() + 60 * minute)
            for minute, row in rows
            for name, value in zip(["speed", "flow"], row, strict=True)
        ]
        publish(mosquitto, messages)
        take(daemon, len(messages))
        [dry] = daemon.alert_log()
        assert (dry["stream"], dry["channel"], dry["seen"]) == ("pump-1", "flow", 3)
        reset.run()
        wait_until(lambda: not daemon.alerts)


def test_the_tank(mosquitto):
    page, low = Page("docs/recipes/tank.md"), pd.Timestamp("2026-04-05T14:00Z")
    replay, import_, run = page.commands()
    replay.run()
    warning = opened().iloc[0]
    assert warning["time"] < low - 5 * DAY and abs(warning["crossing_time"] - low) < DAY
    assert warning["message"].startswith(page.quote("level is"))
    page.save_config(mosquitto.url)
    tank = pd.read_csv("replay_data/tank.csv", index_col="time", parse_dates=True)
    tank[:"2026-03-31"].to_csv("history.csv")
    import_.run()
    with running(run) as daemon:
        levels = tank.loc["2026-04-01", "level"][:3]
        publish(mosquitto, [("garden/tank", {"value": level}, moment.isoformat()) for moment, level in levels.items()])
        take(daemon, len(levels))
        [alert] = daemon.alerts
    assert alert["channel"] == "level" and abs(pd.Timestamp(alert["crossing_time"]) - low) < DAY


def test_the_notebook():
    cell = Page("docs/recipes/notebook.md").run_python()
    assert cell["kwh"](cell["tomorrow"]) == pytest.approx(cell["used"], rel=0.05)
    assert cell["kwh"](cell["colder"]) > 1.1 * cell["kwh"](cell["tomorrow"])
    assert len(cell["scores"]) == 12 and cell["figure"].data
