"""What a fleet does to write less: batches of entries, and checkpoints without a snapshot."""

import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from streamforecast_connectors.mqtt import Message

from streamforecast.core import archive
from streamforecast.daemon import timers
from streamforecast.daemon.sources import ingest
from streamforecast.daemon.storage import batches
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.workers import scheduler
from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, crash_copy, feed, wave
from tests.fixtures.mosquitto import wait_until

NAMES = "abcdefgh"


def feed_all(daemon, steps):
    for step in steps:
        daemon.feed((name, wave(step), START + 60 * step) for name in NAMES)


def count(folder, table):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        return journal.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def readings(daemon, name):
    return [m["channels"]["b"]["reading"] for m in daemon.forecasts if m["stream"] == name]


@pytest.mark.parametrize("fresh_entries", [20, scheduler.FRESH_ENTRIES])
def test_entries_are_taken_in_order_wherever_they_wait(make_daemon, hold_models, monkeypatch, tmp_path, fresh_entries):
    monkeypatch.setattr(scheduler, "FRESH_ENTRIES", fresh_entries)
    go = hold_models()
    with make_daemon() as daemon:
        feed_all(daemon, range(10))
        for name in NAMES:
            feed(daemon, [10], name)
        feed_all(daemon, range(11, 20))
        crashed = crash_copy(daemon, tmp_path / "crashed")
        go.set()
    assert (count(crashed, "batches"), count(crashed, "entries")) == (19, 8)
    assert read_history(crashed, "c").past.table[:, 3].tolist() == list(range(20))
    with make_daemon(state_dir=crashed) as recovered:
        pass
    assert all(readings(run, name) == list(range(20)) for run in (daemon, recovered) for name in NAMES)


def test_an_old_batch_leaves_only_what_is_in_no_checkpoint(make_daemon, monkeypatch, tmp_path):
    monkeypatch.setattr(ingest, "RECEIPTS", 0)
    monkeypatch.setattr(timers, "TIDY_SECONDS", 0)
    with make_daemon() as daemon:
        feed_all(daemon, range(5))
        daemon.flush()
        owner = daemon._running.scheduler
        owner.request(owner.all()[1:], scheduler.Request.CHECKPOINT)
        wait_until(lambda: all(stream.saved for stream in owner.all()[1:]))
        monkeypatch.setattr(scheduler.Scheduler, "unsaved_entries", 0)
        wait_until(lambda: not count(tmp_path / "state", "batches WHERE first"))
        assert count(tmp_path / "state", "entries WHERE kind = 'reading'") == 5
        assert all(len(read_history(tmp_path / "state", name).past.table) == 5 for name in "ab")


def test_batches_and_records_keep_their_pages(tmp_path):
    (tmp_path / "journal").touch()
    random, rounds = np.random.default_rng(0), []
    with closing(Journal(tmp_path / "journal", create=True)) as journal:
        for name in NAMES:
            journal.describe(name, {})
        for first in range(1, 400, 8):
            texts = [random.bytes(random.integers(550, 700)).hex() for _ in NAMES]
            with journal.transaction(sync=False):
                batches.append(journal, [(first + n, n + 1, "reading", 0, texts[n], 0, None) for n in range(8)])
                journal.mark_saved(1, first, None, archive.dumps({"text": "".join(texts)}), first)
            assert [entry.data for entry in batches.all_entries(journal, 8, first)] == texts[-1:]
            assert archive.loads(journal.records(1)) == {"text": "".join(texts)}
            journal.query("UPDATE streams SET saved = ?", first + 8)
            batches.unpack(journal, first, math.inf)
            rounds.append(journal.query("SELECT * FROM pragma_page_count, pragma_freelist_count"))
    assert rounds[-1] == rounds[10] == [(rounds[10][0][0], 0)]


def test_a_redelivery_is_known_from_its_batch(make_daemon, mosquitto, monkeypatch, tmp_path):
    keys, client = {"broker": mosquitto.url, "topics": "t/+"}, mosquitto.client()
    with make_daemon(**keys) as daemon:
        daemon.wait_ready()
    for name in 5 * NAMES:
        client.publish(f"t/{name}", json.dumps(wave(0)))
    with monkeypatch.context() as patch:
        patch.setattr(Message, "ack", lambda message: None)
        patch.setattr(batches, "LEAST_STREAMS", 1)
        with make_daemon(**keys) as daemon:
            wait_until(lambda: daemon.count("readings") == 40)
    assert count(tmp_path / "state", "batches")
    with make_daemon(**keys) as daemon:
        wait_until(lambda: daemon.count("messages") == 40)
        assert daemon.count("duplicates") == 40


@pytest.fixture
def fleet(monkeypatch):
    """Any daemon counts as one, and has no snapshot in turn."""
    for name, value in {"FLEET_BYTES": 0, "CHECKPOINT_ROWS": 30, "SNAPSHOT_SECONDS": 0}.items():
        monkeypatch.setattr(scheduler, name, value)
    monkeypatch.setattr(timers, "REPEATED_ROWS", 1000)  # No tick follows a burst.
    pace = scheduler.Scheduler.pace_snapshots
    monkeypatch.setattr(scheduler.Scheduler, "pace_snapshots", lambda self: None)
    return pace


def feed_and_save(daemon, steps, row=wave):
    daemon.feed("s", [row(step) for step in steps], [START + 60 * step for step in steps])
    daemon.flush()
    stream = daemon._running.streams["s"]
    daemon._running.scheduler.request([stream], scheduler.Request.CHECKPOINT)
    wait_until(lambda: stream.saved == stream.newest and not stream.saving, 10)
    return stream


def test_after_a_crash_a_fleet_s_model_catches_up_and_all_else_is_exact(make_daemon, fleet, tmp_path):
    keys = {"experts": None, "limits": {"b": {"high": 320}}, "kinds": {"b": "counter"}}
    with make_daemon(**keys) as daemon:
        feed_and_save(daemon, range(200))
    with make_daemon(**keys) as daemon:
        stream = feed_and_save(daemon, [*range(200, 300), *range(310, 400)])
        assert (daemon.count("snapshots"), stream.snapshot < stream.saved) == (0, True)
        feed(daemon, range(400, 403))
        crashed = crash_copy(daemon, tmp_path / "crashed")
        daemon.feed("s", [wave(step) for step in range(403, 450)], START + 60 * np.arange(403, 450))
    with make_daemon(state_dir=crashed, **keys) as recovered:
        recovered.feed("s", [wave(step) for step in range(403, 450)], START + 60 * np.arange(403, 450))
        recovered.flush()
        assert (recovered.count("rebuilt_snapshots"), recovered.count("stream_errors")) == (0, 0)
    assert len(recovered.forecasts) in range(47, 51)
    assert "limit" not in [alert["kind"] for alert in recovered.changes]

    def exact(messages):
        return [(m["time"], m["row"], m["steps_seen"], "limit" in m["alerts"]) for m in messages[-47:]]

    def error(messages, name):
        points = [m["channels"][name]["point"][0] for m in messages[-47:]]
        return np.abs(np.subtract(points, [wave(step)[name] for step in range(404, 451)])).mean()

    assert exact(recovered.forecasts) == exact(daemon.forecasts)
    assert error(recovered.forecasts, "a") < 0.1  # The last value is off by 0.2.
    assert error(recovered.forecasts, "b") < 0.1
    ours, theirs = (read_history(folder, "s") for folder in (crashed, tmp_path / "state"))
    np.testing.assert_array_equal(ours.past.table, theirs.past.table)
    np.testing.assert_array_equal(ours.pipeline.model.rows(), theirs.pipeline.model.rows())


def test_a_fleet_s_stream_gets_a_snapshot_when_it_must_and_when_its_turn_comes(make_daemon, fleet):
    with make_daemon() as daemon:
        feed_and_save(daemon, range(150))
    with make_daemon() as daemon:
        stream = feed_and_save(daemon, range(150, 160))
        assert stream.snapshot < stream.saved
        feed_and_save(daemon, [160], lambda step: wave(step) | {"c": 1})
        assert stream.snapshot == stream.saved
        before = feed_and_save(daemon, range(161, 600)).snapshot
        assert before < stream.saved
        assert feed_and_save(daemon, range(600, 700)).snapshot > before
        feed_and_save(daemon, [700])
        fleet(daemon._running.scheduler)
        wait_until(lambda: stream.snapshot == stream.saved)
        feed_and_save(daemon, [701])
    assert [path.name for path in (daemon.config.state_dir / "snapshots").iterdir()] == [f"1-{stream.saved}.snapshot"]


@pytest.mark.parametrize("damaged", ["snapshot", "records"])
def test_either_half_of_a_checkpoint_may_be_damaged(make_daemon, fleet, tmp_path, damaged):
    with make_daemon() as daemon:
        feed_and_save(daemon, range(150))
    with make_daemon() as daemon:
        feed_and_save(daemon, range(150, 160))
        crashed = crash_copy(daemon, tmp_path / "crashed")
    if damaged == "snapshot":
        next((crashed / "snapshots").iterdir()).unlink()
    else:
        with closing(sqlite3.connect(crashed / "journal.sqlite")) as journal, journal:
            journal.execute("UPDATE records SET content = x'00'")
    with make_daemon(state_dir=crashed) as daemon:
        feed(daemon, [160])
    assert daemon.forecasts[-1]["row"] == 160
    assert read_history(crashed, "s").past.table[:, 3].tolist() == list(range(161))
