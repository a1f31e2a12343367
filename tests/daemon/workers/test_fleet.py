"""Streams on a real Dask scheduler, with workers in processes of their own."""

import gc
import subprocess
import sys

import pytest

from streamforecast.daemon.workers import scheduler
from streamforecast.daemon.workers.jobs import Start
from tests.fixtures.daemons import feed
from tests.fixtures.mosquitto import PATIENCE, free_port, wait_until

pytest.importorskip("distributed")

NAMES = ["w", "x", "y", "z"]


class Cluster:
    def __init__(self, folder):
        self._folder, self._port, self._processes = folder, free_port(), []
        self.address = f"tcp://127.0.0.1:{self._port}"

    def _start(self, program, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self._folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *local]
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder))
        return self._processes[-1]

    def scheduler(self):
        return self._start("scheduler", "--port", str(self._port))

    def worker(self):
        return self._start("worker", self.address, "--no-nanny", "--nthreads", "1", "--local-directory", self._folder)

    def kill(self):
        for process in self._processes:
            process.kill()
            process.wait(PATIENCE)


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.kill()


def feed_all(daemon, steps):
    for step in steps:
        for name in NAMES:
            feed(daemon, [step], name)


def by_stream(daemon):
    return {name: [message for message in daemon.forecasts if message["stream"] == name] for name in NAMES}


def shares(daemon):
    return sorted(len(share.streams) for share in daemon._running.scheduler.workers.values())


def test_a_cluster_gives_one_process_s_forecasts_whatever_dies(make_daemon, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "SNAPSHOT_ROWS", 40)
    monkeypatch.setattr(scheduler, "SNAPSHOT_SECONDS", 0)
    keys = {"experts": None, "stale_after": "1d", "silent_after": "1d"}
    cluster.scheduler()
    first = cluster.worker()
    with make_daemon(scheduler=cluster.address, **keys) as fleet:
        feed_all(fleet, range(30))
        assert fleet.flush(PATIENCE)

        cluster.worker()
        wait_until(lambda: fleet.gauge("hosts") == 2)
        feed_all(fleet, range(30, 60))
        wait_until(lambda: shares(fleet) == [2, 2])

        feed_all(fleet, range(60, 90))
        first.kill()
        feed_all(fleet, range(90, 120))
        assert fleet.flush(PATIENCE)

        cluster.kill()
        feed_all(fleet, range(120, 150))
        wait_until(lambda: "wait in the journal" in "".join(fleet.status()["problems"]))
        assert fleet.responsive
        cluster.scheduler()
        cluster.worker()
        assert fleet.flush(PATIENCE)
        wait_until(lambda: fleet.status()["healthy"])
    with make_daemon(state_dir=tmp_path / "single", **keys) as single:
        feed_all(single, range(150))
    assert by_stream(fleet) == by_stream(single)
    assert len(fleet.forecasts) == 150 * len(NAMES)


def test_local_workers_hand_their_state_to_one_process(make_daemon):
    with make_daemon(workers=2) as fleet:
        feed_all(fleet, range(20))
        assert shares(fleet) == [2, 2]
    with make_daemon() as single:
        feed_all(single, [20])
    assert len(fleet.forecasts) == 20 * len(NAMES)
    assert [message["steps_seen"] for message in single.forecasts] == [21] * len(NAMES)


def test_workers_run_an_expert_that_a_script_has_defined(tmp_path):
    program = f"""
from streamforecast import Daemon, Expert

class Seven(Expert):
    def step(self, history, out):
        out[:] = 7

with Daemon(state_dir={str(tmp_path)!r}, workers=1, experts=[Seven], horizon=1) as daemon:
    daemon.on_forecast(lambda message: print(message["channels"]["a"]["point"]))
    daemon.feed("s", {{"a": 1.0}})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "[7.0]\n"


def test_a_state_that_a_worker_has_loaded_is_freed_without_a_collection(make_daemon):
    gc.collect()
    gc.disable()
    try:
        with make_daemon(workers=1) as daemon:
            feed_all(daemon, range(10))
            wait_until(lambda: all(by_stream(daemon).values()))
            wait_until(lambda: not any(type(thing) is Start for thing in gc.get_objects()))
    finally:
        gc.enable()
    assert len(daemon.forecasts) == 10 * len(NAMES)


def test_the_default_needs_no_dask(tmp_path):
    program = f"""
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
from streamforecast import Daemon
with Daemon(state_dir={str(tmp_path)!r}):
    pass
Daemon(state_dir={str(tmp_path)!r}, workers=2).start()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "pip install 'distributed>=" in result.stderr.splitlines()[-1]
