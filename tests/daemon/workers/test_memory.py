"""The memory budget. The smallest, of 1 MB, leaves 262 kB for the streams."""

import gc
import json

import psutil
import pytest

from streamforecast.daemon import timers
from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.storage.snapshots import find_model
from streamforecast.daemon.workers import memory, pool, stream, worker
from streamforecast.daemon.workers.scheduler import Scheduler
from streamforecast.streams import StreamSettings
from tests.fixtures.daemons import START, feed, wave
from tests.fixtures.mosquitto import wait_until

SMALLEST = {"memory_mb": 1}


@pytest.fixture(autouse=True)
def models_of_60_kb(monkeypatch):
    monkeypatch.setattr(worker, "_size", lambda state: 60_000)
    monkeypatch.setattr(timers, "TIDY_SECONDS", 0)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "7000\n", "memory.max": "9000"}, 7000),
        ("0::/a", {"a/memory.max": "7000", "a/memory.high": "6000"}, 6000),
        ("5:cpu:/\n4:memory:/outside/the/container", {"memory/memory.limit_in_bytes": "5000"}, 5000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, None),
        (None, {}, None),
    ],
)
def test_the_machine_allows_the_least_of_its_memory_and_its_control_groups(
    tmp_path, monkeypatch, groups, files, expected
):
    for name, text in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.allowed_bytes() == (expected or psutil.virtual_memory().total)


def test_idle_streams_make_room_and_the_busy_one_stays(make_daemon):
    with make_daemon(capacity=SMALLEST) as daemon:
        feed(daemon, range(2), "busy")
        for number in range(12):
            feed(daemon, [0], f"once/{number}")
            feed(daemon, [2 + number], "busy")
            daemon.flush()
            assert daemon.gauge("streams_in_memory") <= 4
        assert daemon._running.streams["busy"].snapshot == 0
        feed(daemon, [1], "once/0")
        assert daemon.status()["healthy"]
    assert [message["steps_seen"] for message in daemon.forecasts if message["stream"] == "once/0"] == [1, 2]


def test_past_the_budget_new_streams_are_refused_and_the_others_take_turns(make_daemon, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "TURN_SECONDS", 0)
    most, take = [], Scheduler.take
    monkeypatch.setattr(Scheduler, "take", lambda self, *given: most.append(self.loaded_bytes) or take(self, *given))
    with make_daemon(capacity=SMALLEST) as daemon:
        for step in range(5):
            daemon.feed((name, wave(step), START + 60 * step) for name in "uvwxyz")
            daemon.flush()
        wait_until(lambda: "take turns" in str(daemon.status()["problems"]))
        with pytest.raises(ValueError, match=r"capacity\.memory_mb"):
            feed(daemon, [0], "new")
        assert "new streams are refused" in str(daemon.status()["problems"])
        assert max(most) <= 4 * 60_000
        monkeypatch.setattr(stream, "IDLE_SECONDS", 0)
        wait_until(lambda: not daemon._running.ingest.budget.is_full)
        feed(daemon, [0], "new")
    with make_daemon(state_dir=tmp_path / "unbroken") as unbroken:
        feed(unbroken, range(5), "u")
    for name in "uvwxyz":
        assert [m | {"stream": "u"} for m in daemon.forecasts if m["stream"] == name] == unbroken.forecasts


def test_models_that_all_grow_at_once_wait_for_each_other(make_daemon, monkeypatch):
    monkeypatch.setattr(worker, "_size", lambda state: 100_000 if find_model(state)["steps"] > 1 else 1000)
    monkeypatch.setattr(stream, "IDLE_SECONDS", 0)
    monkeypatch.setattr(pool, "LOCAL", pool.Batching(streams=1, values=128))
    most, take = [], Scheduler.take
    monkeypatch.setattr(Scheduler, "take", lambda self, *given: most.append(self.loaded_bytes) or take(self, *given))
    with make_daemon(capacity=SMALLEST) as daemon:
        for name in "stuvwxyz":
            feed(daemon, [0], name)
            daemon.flush()
        daemon.feed((name, wave(1), START + 60) for name in "stuvwxyz")
    assert len(daemon.forecasts) == 16
    assert 200_000 < max(most) < 310_000


def test_a_stream_that_leaves_is_freed_without_a_collection():
    rows = [JournalEntry(n, "reading", n, json.dumps({"values": wave(n), "time": START + n})) for n in range(1, 9)]
    host = worker.Worker()
    for _ in range(2):  # The first round imports and compiles.
        gc.collect()
        host.run([worker.Job("s", 0, 0, rows, worker.Start(StreamSettings()))])
        assert host.run([worker.Job("s", 8, save=True, release=True)])[0].snapshot.content
    assert gc.collect() == 0


def test_a_stop_does_not_wait_for_a_turn(make_daemon):
    with make_daemon(capacity=SMALLEST) as daemon:
        for step in range(3):
            daemon.feed((name, wave(step), START + 60 * step) for name in "uvwxyz")
    assert len(daemon.forecasts) == 18


def test_a_restart_loads_only_the_streams_that_have_work(make_daemon):
    with make_daemon() as daemon:
        for name in "xyz":
            feed(daemon, [0], name)
    with make_daemon() as daemon:
        feed(daemon, [1], "x")
        daemon.flush()
        rounds = daemon._running._timers.last_round
        wait_until(lambda: daemon._running._timers.last_round > rounds + 0.1)
        assert (daemon.gauge("streams"), daemon.gauge("streams_in_memory")) == (3, 1)
