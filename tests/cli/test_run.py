"""`streamforecast run` and `export` as a user runs them."""

import csv
import io
import json
import random
import shlex
import socket
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from streamforecast_connectors.reading import Reading

from streamforecast.cli import main
from streamforecast.streams import Pipeline, StreamSettings, forecast_message, learner
from tests.fixtures.daemons import START, feed, wave
from tests.fixtures.kills import FORECASTS, STATUS, final_forecast, steps_between_kills
from tests.fixtures.mosquitto import PATIENCE, wait_until


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def exported(folder, stream):
    result = command("export", stream, "--state-dir", folder)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.timeout(900)
def test_twenty_kills_lose_nothing_and_take_nothing_twice(run_daemon, mosquitto, tmp_path):
    """Two streams of 5,000 messages each, one with timestamps and one without."""
    kills, rows, chance = 20, 5000, random.Random(1)
    arguments = ["--broker", mosquitto.url, "--topic", "plant/#", "--horizon", "2", "--experts", "last,linear"]
    client = mosquitto.client(STATUS, FORECASTS)
    for step, fatal in steps_between_kills(lambda: run_daemon(*arguments), client, kills, rows, chance):
        client.publish("plant/timed", json.dumps(wave(step) | {"time": START + 60 * step}), wait=False)
        client.publish("plant/untimed", json.dumps(wave(step)), wait=fatal or step < 30)
    process = run_daemon(*arguments)
    finals = {stream: final_forecast(client, f"plant/{stream}", rows - 1) for stream in ("timed", "untimed")}
    assert process.terminate() == 0
    for stream, final in finals.items():
        assert [float(row["b"]) for row in exported(tmp_path / "state", f"plant/{stream}")] == list(range(rows))
        unbroken = Pipeline(stream, StreamSettings(horizon=2, experts=["last", "linear"]))
        for step in range(rows):
            result = unbroken.take(
                Reading(stream, wave(step), START + 60 * step if stream == "timed" else None), step / 1e3
            )
        expected = forecast_message(result.steps[-1])
        assert (final["steps_seen"], final["channels"]) == (rows, expected["channels"])


def test_systemd_is_told_and_sigterm_drains(run_daemon, mosquitto, tmp_path):
    client = mosquitto.client(STATUS, FORECASTS)
    (tmp_path / "sf.toml").write_text(f'broker = "{mosquitto.url}"\ntopics = ["t"]\nexperts = ["last"]\n')
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(Path(folder, "notify")))
        systemd.settimeout(PATIENCE)
        process = run_daemon(tmp_path / "sf.toml", NOTIFY_SOCKET=address)
        assert systemd.recv(1000) == b"READY=1"
        assert systemd.recv(1000).startswith(b"WATCHDOG=1")
    client.wait_for(STATUS)
    for step in range(300):
        client.publish("t", json.dumps(wave(step)), wait=step == 299)
    client.wait_for(FORECASTS)
    assert process.terminate() == 0
    assert client.wait_for(STATUS, 2) == [b"online", b"offline"]
    assert len(client.payloads(FORECASTS)) == len(exported(tmp_path / "state", "t"))
    assert "Traceback" not in process.log


def test_a_wrong_password_says_so(run_daemon, make_mosquitto):
    broker = make_mosquitto(password="right")
    url = broker.url.replace("//", f"//{broker.username}@")
    process = run_daemon("--broker", url, "--topic", "#", STREAMFORECAST_MQTT_PASSWORD="hunter2")
    assert process.popen.wait(PATIENCE) == 2
    assert "wrong user name or password" in process.log.splitlines()[-1]
    assert "hunter2" not in process.log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--broker"),
        (["--broker", "mqtt://127.0.0.1:1"], "--topic"),
        (["--broker", "mqtt://127.0.0.1:1", "--topic", "a/#/b"], "topic"),
        (["--broker", "mqtt://me:hunter2@127.0.0.1:1", "--topic", "a"], "password"),
        (["--horizon", "0"], "horizon"),
        (["--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "not both"),
        (["nowhere.toml"], "nowhere.toml"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, tmp_path):
    result = command("run", *arguments, "--state-dir", tmp_path)
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert cause in result.output
    assert "hunter2" not in result.output


@pytest.mark.parametrize("timed", [True, False])
def test_export_then_replay_reproduces_the_live_forecasts(make_daemon, tmp_path, timed):
    steps = [step for step in range(150) if not 60 <= step < 70]
    for part in (steps[:100], steps[100:]):
        with make_daemon(experts=None, kinds={"=b": "counter"}, timezone="Asia/Kolkata") as daemon:
            for step in part:
                row = {"a": None if step == 30 else wave(step)["a"], "=b": step}
                daemon.feed("s", row, START + 60 * step + step % 3 if timed else None)
            result = command("export", "s", "--state-dir", tmp_path / "state", "--output", tmp_path / "rows.csv")
    flags = result.stderr.split(": ")[1].split()
    clock = {"--time=1", "--period=60.0", "--timezone=Asia/Kolkata"} if timed else {"--time=none"}
    assert set(flags) == clock | {"--horizon=2", "--kind==b=counter", "--channel=a", "--channel==b"}
    assert command("replay", tmp_path / "rows.csv", *flags, "--output", tmp_path / "out.csv").exit_code == 0
    with (tmp_path / "out.csv").open() as file:
        replayed = [float(row["forecast"]) for row in csv.DictReader(file) if row["channel"] == "a"]
    live = [value for message in daemon.forecasts for value in message["channels"]["a"]["point"]]
    assert replayed[-len(live) :] == pytest.approx(live, rel=1e-6)


@pytest.mark.parametrize(
    ("keys", "reading"),
    [
        ({}, lambda step: (wave(step) | {"timestamp": START + 7 * step}, None)),
        ({}, lambda step: (wave(step) | {"time": step % 5}, START + 60 * step)),
        ({}, lambda step: (wave(step), START + step / 300)),
        ({"channels": ["a", "silent", "b", "silent too"]}, lambda step: (wave(step), START + 60 * step)),
    ],
    ids=["a channel like a time", "one called time", "a period finer than the times", "channels with no value"],
)
def test_the_flags_that_export_prints_settle_what_a_replay_would_guess(make_daemon, tmp_path, keys, reading):
    with make_daemon(experts=["last", "profile", "pooled"], **keys) as daemon:
        for step in range(150):
            daemon.feed("s", *reading(step))
    export = command("export", "s", "--state-dir", daemon.config.state_dir, "--output", tmp_path / "rows.csv")
    replay = command("replay", tmp_path / "rows.csv", *shlex.split(export.stderr.split(": ")[1]), "--output", "-")
    lines = [line for line in csv.DictReader(io.StringIO(replay.stdout)) if (line["row"], line["step"]) == ("149", "1")]
    live = {name: channel["point"][0] for name, channel in daemon.forecasts[-1]["channels"].items()}
    assert {line["channel"]: float(line["forecast"]) if line["forecast"] else None for line in lines} == live


def test_export_lists_streams_and_refuses_mistakes(make_daemon, tmp_path):
    state = ["--state-dir", tmp_path / "state"]
    assert "holds no streamforecast state" in command("export", "s", *state).output
    with make_daemon() as daemon:
        feed(daemon, range(2), "plant/pump")
    (tmp_path / "sf.toml").write_text('state_dir = "state"')
    assert command("export", "--config", tmp_path / "sf.toml").output == "plant/pump\n"
    assert "did you mean 'plant/pump'" in command("export", "pump", *state).output
    assert command("export", "plant/pump", *state, "-o", tmp_path / "state" / "journal.sqlite").exit_code == 2
    assert exported(tmp_path / "state", "plant/pump")[1] == {
        "time": "2026-05-28T20:27:40.000000+00:00",
        "a": str(wave(1)["a"]),
        "b": "1.0",
    }


@pytest.mark.parametrize("young_values", [learner.YOUNG_VALUES, 0])
def test_a_replay_equals_a_live_run_that_a_channel_joined(make_daemon, tmp_path, monkeypatch, young_values):
    monkeypatch.setattr(learner, "YOUNG_VALUES", young_values)
    with make_daemon(experts=None) as daemon:
        for step in range(150):
            daemon.feed("s", wave(step) | ({"late": step % 9} if step >= 100 else {}), time=START + 60 * step)
    export = command("export", "s", "--state-dir", daemon.config.state_dir, "--output", tmp_path / "rows.csv")
    assert "not equal" not in export.stderr
    assert command("replay", tmp_path / "rows.csv", "--horizon", 2, "--output", tmp_path / "out.csv").exit_code == 0
    lines = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    replayed = [float(line["forecast"]) for line in lines if line["channel"] == "a"]
    assert replayed == [point for message in daemon.forecasts for point in message["channels"]["a"]["point"]]


def test_export_says_when_the_first_rows_are_no_longer_stored(make_daemon):
    for start in range(0, 30, 10):
        daemon = make_daemon()
        daemon.config.capacity.stored_rows = 15
        with daemon:
            feed(daemon, range(start, start + 10))
    assert "10 earlier steps" in command("export", "s", "--state-dir", daemon.config.state_dir).stderr


def test_a_forgotten_stream_leaves_home_assistant(make_daemon, mosquitto):
    configs, keys = "homeassistant/device/+/config", {"broker": mosquitto.url, "home_assistant": True}
    client = mosquitto.client(configs)
    with make_daemon(**keys) as daemon:
        daemon.wait_ready()
        feed(daemon, range(2))
        client.wait_for(configs)
    assert command("control", "forget", "s", "--state-dir", daemon.config.state_dir).exit_code == 0
    with make_daemon(**keys) as daemon:
        wait_until(lambda: daemon._running.store.journal.fact("forgotten") == [])
        wait_until(lambda: client.payloads(configs)[-1] == b"")


def test_devices_that_share_a_topic_keep_their_own_streams_across_a_restart(make_daemon, mosquitto):
    client = mosquitto.client()
    for devices in ([1, 2], [2, 1]):
        with make_daemon(broker=mosquitto.url, topics="plant/#") as daemon:
            daemon.wait_ready()
            for device in devices:
                client.publish("plant/data", json.dumps({"device_id": f"pump-{device}", "flow": device}))
            flows = {message["stream"]: message["channels"]["flow"]["reading"] for message in daemon.wait_for(2)}
        assert flows == {"plant/data": 1, "plant/data/pump-2": 2}


def test_export_keeps_names_as_text(make_daemon):
    name = "s\x1b]0;title\x07"
    with make_daemon() as daemon:
        daemon.feed(name, {"a;=1+1": 1, "b\t=2": 2, "c\x1b[2J": 3})
    state = ["--state-dir", daemon.config.state_dir]
    assert command("export", *state).output == "s\\x1b]0;title\\x07\n"
    export = command("export", name, *state)
    assert export.stdout.startswith('"a;=1+1","b\t=2",c\x1b[2J\n')
    assert "c\\x1b[2J" in export.stderr
