import io
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from rich.console import Console
from streamforecast_connectors.mqtt import Broker, Connection

from streamforecast.cli.demo.broker import embedded_broker
from streamforecast.cli.demo.scoreboard import HEAT_PUMP, PUMP, Scoreboard
from streamforecast.cli.demo.view import DemoView
from tests.fixtures.mosquitto import wait_until

DEMO = [sys.executable, "-m", "streamforecast", "demo"]


def ramp_board(rows):
    """A reading that rises by 1 a step, and forecasts that are 0.5 too high."""
    board = Scoreboard()
    for row in range(rows):
        point = [row + step + 0.5 for step in range(1, 50)]
        channel = {"reading": row, "point": point, "lower": [x - 1 for x in point], "upper": [x + 99 for x in point]}
        channel |= {"skill": 0.5, "coverage": 0.9}
        message = {"steps_seen": row + 1, "time": f"2026-03-02T{row % 24:02}:00:00+00:00"}
        channels = dict.fromkeys(["flow", "pressure", "vibration"], channel)
        board.take_forecast(message | {"stream": PUMP, "channels": channels})
        totals = {"today": {"so_far": row}, "tomorrow": {"point": row + 24.5, "lower": row, "upper": row + 99}}
        heat_pump = {"channels": {"power": channel | {"totals": totals}}, "inputs": {"outside": {"plan": point}}}
        board.take_forecast(message | heat_pump | {"stream": HEAT_PUMP})
    return board


def test_each_forecast_is_set_beside_the_reading_that_it_foretold():
    board = ramp_board(80)
    for track in (board.tracks["flow"], board.power):
        assert track.past_forecasts[-1] == track.readings[-1] + 0.5
    assert board.days == [(47.5, 47), (71.5, 71)]


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (20, 5)])
def test_the_charts_fit_any_terminal(rows, width, height):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(DemoView(console, ramp_board(rows))._frame("Running"))
    lines = console.file.getvalue().splitlines()
    assert max(map(len, lines)) <= width
    assert width < 80 or (len(lines) < height and re.search(r"flow +\d+\.00", lines[2]))
    assert width < 80 or rows < 24 or lines[-1].startswith("Tomorrow")


@pytest.mark.parametrize("will", [None, "status"], ids=["refuses", "stays silent"])
def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(caplog, monkeypatch, will):
    monkeypatch.setattr("streamforecast_connectors.mqtt.session.MQTT5_ANSWER_SECONDS", 0.5)
    caplog.set_level("INFO", "streamforecast_connectors")
    got = []
    with embedded_broker() as url, Connection(Broker.from_url(url), ["a"], got.append, status_topic=will) as connection:
        connection.publish("a", "1")
        assert wait_until(lambda: got)[0].payload == b"1"
    assert "MQTT 3.1.1" in caplog.text


def test_seconds_end_the_demo_with_commands_that_work_off_the_path(tmp_path):
    command, environment = [*DEMO, "--seconds", "1"], os.environ | {"PATH": "", "COLUMNS": "500"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert shlex.split(result.stdout.splitlines()[-1]) == [*DEMO[:-1], "inspect", "mqtt://HOST"]
    assert re.search(r"[1-9][\d,]* forecasts", result.stdout)
    assert "Traceback" not in result.stderr


def test_the_demo_shows_forecasts_a_day_ahead_and_the_fault_and_leaves_nothing_behind(tmp_path):
    """A long limit would slow the story down, so the demo is hurried from within."""
    program = "from streamforecast.cli.demo import playback as p; p.STORY_SECONDS = 1e9; import streamforecast.__main__"
    command = [sys.executable, "-c", program, "demo", "--seconds", "250"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if "ALERT" in line:
                break
        process.send_signal(signal.SIGTERM)
        ending, _ = process.communicate()
    assert process.returncode == 0
    assert "10:10:00" <= lines[-1][:8] < "10:20:00", "the first alert is the fault's"
    assert re.search(r"flow [\d.]+ / [\d.]+", "".join(lines))
    assert re.search(r"^flow .* [1-9]\d% +\d+%", ending, re.MULTILINE)
    assert re.search(r"Tomorrow, at -?\d+ degrees: [\d.]+ kWh", "".join(lines))
    missed, repeated = re.search(r"energy by ([\d.]+) kWh, and .* by ([\d.]+)\.", ending).groups()
    assert float(missed) < float(repeated) / 2
    assert not list(tmp_path.iterdir())
