"""Streams that are deleted: on request, and because they never came back."""

import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner
from streamforecast_connectors.reading import Reading

from streamforecast.cli import main
from streamforecast.core.durations import DAY, HOUR
from streamforecast.daemon import forgetting, timers
from streamforecast.daemon.sources.routing import Routed
from tests.fixtures.daemons import START, crash_copy, feed, wave
from tests.fixtures.mosquitto import wait_until

NAMES = ["a/1", "a/2", "a/*", "a/[1]", "b"]


@pytest.fixture(autouse=True)
def prompt_timers(monkeypatch):
    monkeypatch.setattr(timers, "TIDY_SECONDS", 0)
    monkeypatch.setattr(forgetting, "REVIEW_SECONDS", 0)


def forget(daemon, pattern):
    return CliRunner().invoke(main, ["control", "forget", pattern, "--state-dir", str(daemon.config.state_dir)])


def leftovers(folder):
    """The ids of the streams of which anything is stored."""
    tables = ("records", "entries", "chunks", "alerts", "alert_log", "last_known")
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        ids = {number for table in tables for (number,) in journal.execute(f"SELECT stream FROM {table}")}
    return ids | {int(path.name.split("-")[0]) for path in (folder / "snapshots").iterdir()}


def test_a_name_comes_before_a_pattern_and_nothing_is_left(make_daemon):
    with make_daemon(limits={"b": {"high": 0.5}}) as daemon:
        for name in NAMES:
            feed(daemon, range(3), name)
    assert forget(daemon, "a/[1]").stdout == "Forgot a/[1].\n"
    assert "none that fits" in forget(daemon, "a/[1]").stderr
    assert "* stands for any text" in forget(daemon, "a/#").stderr
    with make_daemon() as daemon:
        feed(daemon, [3], "a/1")
        assert daemon.forget("a/*") == ["a/*"]
        assert forget(daemon, "a/*").stdout == "Forgot a/1, a/2.\n"
        with pytest.raises(ValueError, match="none that fits"):
            daemon.forget("a/*")
        assert (daemon.streams, {alert["stream"] for alert in daemon.alerts}) == (["b"], {"b"})
        assert leftovers(daemon.config.state_dir) == {5}
        assert (daemon.gauge("journal_bytes"), daemon.gauge("streams_in_memory")) == (0, 0)
        feed(daemon, [4], "a/1")
    assert daemon.forecasts[-1]["steps_seen"] == 1


def test_forgetting_makes_room_and_ends_the_problem(make_daemon):
    with make_daemon(capacity={"streams": 1, "channels": 2}) as daemon:
        feed(daemon, [0], "junk")
        with pytest.raises(ValueError, match="forget streams"):
            feed(daemon, [0])
        assert not daemon.status()["healthy"]
        daemon.forget("j*")
        feed(daemon, [0])
        assert daemon.status()["healthy"]


def test_a_reading_that_was_on_its_way_begins_the_stream_again(make_daemon):
    with make_daemon() as daemon:
        feed(daemon, range(3))
        ingest = daemon._running.ingest
        event = ingest.reading(Routed(Reading("s", wave(3), START + 180)), ingest.clock.now())
        daemon.forget("s")
        ingest.keep([event])
    assert (daemon.forecasts[-1]["steps_seen"], leftovers(daemon.config.state_dir)) == (1, {2})


def test_over_mqtt_the_topic_holds_the_pattern_and_home_assistant_is_told(make_daemon, mosquitto):
    client, keys = mosquitto.client("homeassistant/#"), {"mqtt": {"commands": True}, "home_assistant": True}
    with make_daemon(broker=mosquitto.url, topics="t", **keys) as daemon:
        daemon.wait_ready()
        for name in ("a/1", "a/2", "b"):
            feed(daemon, [0], name)
        wait_until(lambda: len(client.payloads()) >= 3)
        client.publish("streamforecast/command/b", "forget a/*")
        client.publish("streamforecast/command/a/*", "forget")
        wait_until(lambda: client.payloads().count(b"") == 2)
        assert (daemon.streams, daemon.count("bad_messages")) == (["b"], 1)


def pass_time(daemon, seconds):
    """Return once the timers have had a round after it, in which the daemon is taken to have been listening."""
    running, since = daemon._running, daemon._running.clock.now()
    running.clock.not_before(since + seconds)
    wait_until(lambda: running.ingest.listening_since > since + 1)
    running.ingest.listening_since = since
    for _ in range(3):
        rounds = running._timers.last_round
        wait_until(lambda: running._timers.last_round > rounds)  # noqa: B023


def test_only_a_stream_with_no_history_is_dropped_in_time(make_daemon, tmp_path):
    keys = {"capacity": {"idle_after": "1ms"}, "streams": [{"name": "configured"}], "alarms": ["leak"]}
    with make_daemon(**keys) as daemon:
        for name in ("once", "configured", "muted", "monthly"):
            daemon.feed(name, {"a": 1})
        daemon.feed("flooded", {"leak": True})
        daemon.mute("muted", "1h")
        daemon.feed("many", [{"a": 1}] * 100)
        daemon.feed("dated", [{"a": 1}] * 2, [START, START + HOUR])
        folder = crash_copy(daemon, tmp_path / "crashed")
    with make_daemon(state_dir=folder, **keys) as daemon:
        pass_time(daemon, 31 * DAY)
        assert len(daemon.streams) == 7
        daemon.feed("monthly", {"a": 1})
        pass_time(daemon, 400 * DAY)
        wait_until(lambda: daemon.count("dropped_streams"))
        pass_time(daemon, DAY)
        assert daemon.streams == ["configured", "muted", "monthly", "flooded", "many", "dated"]


def test_where_room_is_short_it_goes_within_hours(make_daemon):
    with make_daemon(capacity={"streams": 1, "idle_after": "1ms"}) as daemon:
        daemon.feed("once", {"a": 1})
        pass_time(daemon, HOUR)
        assert daemon.streams == ["once"]
        pass_time(daemon, 3 * HOUR)
        wait_until(lambda: not daemon.streams)
