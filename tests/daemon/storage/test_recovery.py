"""What a restart makes of the state folder. A copy of a running daemon's folder is what a crash would leave."""

import json
import random
import sqlite3
import threading
import zipfile
from contextlib import closing

import numpy as np
import pytest
from streamforecast_connectors.mqtt import Message

from streamforecast.daemon import timers
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.workers import pool, scheduler
from streamforecast.daemon.workers.history import read_history
from streamforecast.daemon.workers.worker import Worker
from tests.fixtures.daemons import crash_copy, feed, wave
from tests.fixtures.mosquitto import wait_until


@pytest.fixture
def unbroken(make_daemon, tmp_path):
    def run(steps, **keys):
        with make_daemon(state_dir=tmp_path / "unbroken", **keys) as daemon:
            feed(daemon, range(steps))
        return daemon.forecasts

    return run


@pytest.fixture
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr(scheduler, "SNAPSHOT_ROWS", 30)
    monkeypatch.setattr(scheduler, "SNAPSHOT_SECONDS", 0)


def count_entries(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        return journal.execute("SELECT count(*) FROM entries").fetchone()[0]


def test_a_restart_goes_on_exactly_and_repeats_nothing(make_daemon, unbroken):
    forecasts = []
    for steps in (range(1), range(1, 70), range(70, 150)):
        with make_daemon(experts=None) as daemon:
            feed(daemon, steps)
        forecasts += daemon.forecasts
    assert forecasts == unbroken(150, experts=None)


@pytest.mark.usefixtures("frequent_snapshots")
def test_a_crash_goes_on_exactly(make_daemon, unbroken, tmp_path):
    with make_daemon(experts=None) as daemon:
        feed(daemon, range(100))
        wait_until(lambda: daemon.count("snapshots"))
        daemon.flush()
        feed(daemon, [100])
        crashed = crash_copy(daemon, tmp_path / "crashed")
    with make_daemon(experts=None, state_dir=crashed) as daemon:
        feed(daemon, range(101, 150))
    assert len(daemon.forecasts) in (49, 50)
    assert daemon.forecasts == unbroken(150, experts=None)[-len(daemon.forecasts) :]


def test_what_a_stop_cuts_short_is_done_at_the_next_start(make_daemon, hold_models):
    daemon, go = make_daemon(), hold_models()
    daemon.start()
    feed(daemon, range(300))
    running = daemon._running
    threading.Thread(target=lambda: (wait_until(lambda: running.scheduler.closing), go.set())).start()
    daemon.stop(0)
    assert len(daemon.forecasts) < 300
    with make_daemon() as restarted:
        pass
    assert [message["steps_seen"] for message in daemon.forecasts + restarted.forecasts] == list(range(1, 301))


@pytest.mark.usefixtures("frequent_snapshots")
def test_the_journal_and_old_snapshots_are_pruned(make_daemon, tmp_path):
    with make_daemon() as daemon:
        feed(daemon, range(300))
        wait_until(lambda: count_entries(tmp_path / "state") < 100)
    assert count_entries(tmp_path / "state") == 0
    assert len(list((tmp_path / "state" / "snapshots").iterdir())) == 1
    assert read_history(tmp_path / "state", "s").past.table[:, 3].tolist() == list(range(300))


def test_streams_that_start_together_are_saved_at_an_even_pace(make_daemon, monkeypatch):
    monkeypatch.setattr(scheduler, "SNAPSHOT_ROWS", 20)
    with make_daemon() as daemon:
        for quarter in range(1, 5):
            for name in range(20):
                feed(daemon, range(5 * quarter - 5, 5 * quarter), str(name))
            daemon.flush()
            streams = daemon._running.scheduler.all()
            wait_until(lambda: not any(stream.request or stream.saving for stream in streams))  # noqa: B023
            assert daemon.count("snapshots") == pytest.approx(5 * quarter, abs=1)


def test_stored_rows_are_limited(make_daemon, tmp_path):
    for start in range(0, 100, 10):
        daemon = make_daemon()
        daemon.config.capacity.stored_rows = 25
        with daemon:
            feed(daemon, range(start, start + 10))
    assert read_history(tmp_path / "state", "s").past.table[:, 3].tolist() == list(range(70, 100))


def flip_learned(path):
    with zipfile.ZipFile(path) as file:
        place = file.getinfo("learned.bin").header_offset + 100
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PK"), flip_learned])
def test_a_damaged_snapshot_is_rebuilt_from_the_stored_rows(make_daemon, unbroken, tmp_path, damage, caplog):
    for steps in (range(40), range(40, 80)):
        with make_daemon(experts=None, period=60) as daemon:
            feed(daemon, steps)
    damage(*(tmp_path / "state" / "snapshots").iterdir())
    with make_daemon(experts=None, period=60) as daemon:
        feed(daemon, [80])
    [rebuilt], expected = daemon.forecasts, unbroken(81, experts=None, period=60)[-1]
    assert rebuilt["steps_seen"] == 81
    np.testing.assert_allclose(rebuilt["channels"]["a"]["point"], expected["channels"]["a"]["point"])
    assert "rebuilt from the stored rows" in caplog.text


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_newer_journal_is_refused_and_left_untouched(make_daemon, tmp_path):
    with make_daemon() as daemon:
        feed(daemon, range(3))
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 99")
    before = contents(tmp_path / "state")
    with pytest.raises(ValueError, match="upgrade streamforecast"):
        make_daemon().start()
    assert contents(tmp_path / "state") == before


def test_a_newer_snapshot_is_left_untouched_and_stops_only_its_stream(make_daemon, tmp_path):
    with make_daemon() as daemon:
        feed(daemon, range(3))
    [snapshot] = (tmp_path / "state" / "snapshots").iterdir()
    readable = snapshot.read_bytes()
    with zipfile.ZipFile(snapshot, "w") as file:
        file.writestr("state.json", json.dumps({"format": 2}))
    newer = snapshot.read_bytes()
    with make_daemon() as daemon:
        feed(daemon, [3])
        feed(daemon, [0], "other")
        assert daemon.flush(60)
        assert "upgrade streamforecast" in daemon.status()["problems"][0]
    assert [message["stream"] for message in daemon.forecasts] == ["other"]
    assert snapshot.read_bytes() == newer

    snapshot.write_bytes(readable)
    with make_daemon() as daemon:
        pass
    assert [message["steps_seen"] for message in daemon.forecasts] == [4]


def test_a_journal_that_is_not_one_says_so(make_daemon, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "journal.sqlite").write_bytes(b"junk" * 1000)
    with pytest.raises(OSError, match="damaged"):
        make_daemon().start()


@pytest.mark.usefixtures("frequent_snapshots")
def test_forecasts_go_on_while_snapshots_cannot_be_written(make_daemon, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    with make_daemon() as daemon:
        with monkeypatch.context() as patch:
            patch.setattr(StateFolder, "write_snapshot", full)
            feed(daemon, range(100))
            daemon.wait_for(100)
            assert "No space" in wait_until(lambda: daemon.status()["problems"])[0]
        wait_until(lambda: daemon.status()["healthy"])
    assert read_history(tmp_path / "state", "s").past.table[:, 3].tolist() == list(range(100))


def test_a_full_journal_refuses_readings_until_the_models_catch_up(make_daemon, hold_models):
    daemon, go = make_daemon(capacity={"journal_mb": 1}), hold_models()
    wide = {f"{number}".rjust(500, "x"): 1.0 for number in range(20)}
    with daemon:
        with pytest.raises(OSError, match="journal_mb"):
            for _ in range(200):
                daemon.feed("s", wide)
        go.set()
        wait_until(lambda: daemon.gauge("journal_bytes") <= 1 << 19)
        daemon.feed("s", wide)


def test_new_settings_apply_to_a_stored_stream(make_daemon):
    with make_daemon() as daemon:
        feed(daemon, range(30))
    with make_daemon(horizon="5m") as daemon:
        feed(daemon, [30])
    assert (daemon.forecasts[0]["steps_seen"], len(daemon.forecasts[0]["channels"]["a"]["point"])) == (31, 5)


def test_a_message_whose_acknowledgement_was_lost_is_taken_once(make_daemon, mosquitto, monkeypatch):
    keys, client = {"broker": mosquitto.url, "topics": "t"}, mosquitto.client()
    with monkeypatch.context() as patch, make_daemon(**keys) as daemon:
        patch.setattr(Message, "ack", lambda message: None)
        daemon.wait_ready()
        for step in range(20):
            client.publish("t", json.dumps(wave(step // 2)))
        daemon.wait_for(20)
    with make_daemon(**keys) as daemon:
        daemon.wait_ready()
        client.publish("t", json.dumps(wave(9)))
        assert daemon.wait_for(1)[0]["steps_seen"] == 21
        assert daemon.count("duplicates") == 20


@pytest.mark.usefixtures("frequent_snapshots")
def test_workers_that_fail_amid_saves_and_evictions_change_nothing(make_daemon, unbroken, monkeypatch, tmp_path):
    expected, chance, run = unbroken(120), random.Random(0), Worker.run

    def unreliable(host, jobs):
        outcomes = run(host, jobs)
        if chance.random() < 0.04:
            raise ConnectionError("gone")
        return outcomes

    monkeypatch.setattr(Worker, "run", unreliable)
    monkeypatch.setattr(pool, "LOCAL", pool.Batching(streams=3, values=60))
    monkeypatch.setattr(pool, "WATCH_SECONDS", 0.01)
    monkeypatch.setattr(timers, "TIDY_SECONDS", 0)
    names = [str(number) for number in range(8)]
    with make_daemon(capacity={"idle_after": "1ms"}) as daemon:
        for step in range(120):
            for name in names:
                feed(daemon, [step], name)
        daemon.flush()
        assert daemon.count("lost_workers")
    for name in names:
        assert [message | {"stream": "s"} for message in daemon.forecasts if message["stream"] == name] == expected
        assert read_history(tmp_path / "state", name).past.table[:, 3].tolist() == list(range(120))


def test_a_crash_does_not_repeat_the_forecasts_of_a_burst_that_is_over(make_daemon, tmp_path, hold_models):
    held = hold_models()
    with make_daemon() as first:
        feed(first, range(100))
        held.set()
        first.flush()
        wait_until(lambda: first._running.scheduler.streams["s"].unnoted_rows <= timers.REPEATED_ROWS)
        folder = crash_copy(first, tmp_path / "crashed")
    with make_daemon(state_dir=folder) as second:
        feed(second, [100])
    assert len(second.forecasts) <= timers.REPEATED_ROWS + 1
    assert second.forecasts[-1]["steps_seen"] == 101


def test_what_is_fed_after_a_restart_is_no_backlog(make_daemon):
    for _ in range(2):
        with make_daemon(clock="grid") as daemon:
            for step in range(5):
                daemon.feed("s", wave(step))
        assert [message["channels"]["b"]["reading"] for message in daemon.forecasts] == list(range(5))


def test_a_journal_from_a_backup_without_a_log_is_used(make_daemon):
    with make_daemon() as daemon:
        feed(daemon, range(3))
    with closing(sqlite3.connect(StateFolder(daemon.config.state_dir).journal)) as backup:
        backup.execute("PRAGMA journal_mode = DELETE")
    with make_daemon() as daemon:
        feed(daemon, [3])
    assert daemon.forecasts[-1]["steps_seen"] == 4
