import csv
import json
import time
from datetime import datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.cli.replay import publish as publishing

PLANT = Path(__file__).parents[2] / "replay_data" / "plant.csv"


def replay(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)])


@pytest.fixture
def publish(mosquitto, tmp_path):
    """Publishes a table, and gives the messages that a subscriber saw."""

    def run(text, *options, name="pump.csv"):
        listener = mosquitto.client("#")
        (tmp_path / name).write_text(text)
        result = replay(tmp_path / name, "--to", mosquitto.url, *options)
        assert result.exit_code == 0 and "connected" not in result.output, result.output
        listener.wait_for(count=text.count("\n") - 1)
        return listener.messages

    return run


def test_rows_go_under_replay_as_strict_json_and_are_not_retained(publish, mosquitto):
    table = "time,a,b\n2026-03-10T08:00:00Z,1.5,2\n2026-03-10T08:01:00Z,,3\n2026-03-10T08:02:00Z,4,5\n"
    messages = publish(table, "--speed", "inf", name="pump #1.csv")
    assert {(message.topic, message.qos) for message in messages} == {("replay/pump %231", 1)}
    assert json.loads(messages[1].payload) == {"timestamp": "2026-03-10T08:01:00+00:00", "a": None, "b": 3}
    late = mosquitto.client("#")
    late.publish("end", "")
    assert late.wait_for() == [b""]


def test_elapsed_times_count_from_now(publish):
    began = time.time()
    messages = publish("time (s),a\n0,1\n0.5,3\n1,2\n", "--speed", "inf")
    times = [datetime.fromisoformat(json.loads(message.payload)["timestamp"]).timestamp() for message in messages]
    assert [moment - times[0] for moment in times] == [0, 0.5, 1]
    assert began - 1 <= times[0] <= time.time()


@pytest.mark.parametrize(
    ("times", "waits"), [([0, 60, 180, 120, 240], [1, 2, 1]), ([None] * 3, [0.5, 0.5])], ids=["timed", "untimed"]
)
def test_the_speed_divides_the_waits(monkeypatch, times, waits):
    class Clock:
        def __init__(self):
            self.slept = []
            self.sleep, self.monotonic = self.slept.append, lambda: sum(self.slept)

    monkeypatch.setattr(publishing, "time", clock := Clock())
    readings = [publishing.Reading("s", {}, moment) for moment in times]
    assert list(publishing._paced(readings, speed=60, period=30)) == readings
    assert clock.slept == waits


def test_a_daemon_makes_of_it_what_replay_does(mosquitto, make_daemon, tmp_path):
    recording = tmp_path / "plant.csv"
    recording.write_text("".join(PLANT.read_text().splitlines(keepends=True)[:301]))
    assert replay(recording, "--horizon", 2, "--output", tmp_path / "out.csv").exit_code == 0
    with (tmp_path / "out.csv").open() as file:
        expected = [float(row["forecast"]) for row in csv.DictReader(file) if row["channel"] == "flow"]
    with make_daemon(broker=mosquitto.url, topics=["replay/#"], experts=None) as daemon:
        daemon.wait_ready()
        assert replay(recording, "--to", mosquitto.url, "--speed", 6000).exit_code == 0
        live = [point for message in daemon.wait_for(300) for point in message["channels"]["flow"]["point"]]
    assert live == pytest.approx(expected)


def test_a_broker_that_is_down_or_refuses_is_a_failure(make_mosquitto):
    result = replay(PLANT, "--to", make_mosquitto(start=False).url)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "cannot reach" in result.output
    result = replay(PLANT, "--to", make_mosquitto(acl="topic read #").url, "--speed", "inf")
    assert result.exit_code == 1
    assert "access rules" in result.output
