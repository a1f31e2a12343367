import json
import threading
from contextlib import closing

import numpy as np
import pytest

from streamforecast import Expert
from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.workers.jobs import Job, Start
from streamforecast.daemon.workers.paired import PairedWorker
from streamforecast.daemon.workers.worker import Worker
from streamforecast.streams import StreamSettings


def backlog(rows, **settings):
    jobs = []
    for stream in range(6):
        values = np.random.default_rng(stream).normal(size=(rows, 2)).cumsum(0).tolist()
        readings = [{"values": {"a": a, "b": b}, "time": 1.7e9 + 600 * t} for t, (a, b) in enumerate(values)]
        entries = [JournalEntry(t + 1, "reading", one["time"], json.dumps(one)) for t, one in enumerate(readings)]
        jobs.append(Job(str(stream), 0, 0, entries, start=Start(StreamSettings(**settings))))
    return jobs


def test_two_threads_give_the_forecasts_of_one():
    with closing(PairedWorker()) as worker:
        paired, alone = ([outcome.forecasts for outcome in one.run(backlog(200))] for one in (worker, Worker()))
    assert paired == alone
    assert all(len(forecasts) == 200 for forecasts in alone)


def test_an_expert_of_the_user_s_own_stays_on_one_thread():
    threads = set()

    class Noting(Expert):
        def step(self, history, out):
            threads.add(threading.current_thread())

    with closing(PairedWorker()) as worker:
        worker.run(backlog(5, experts=["last", Noting]))
    assert threads == {threading.current_thread()}


def test_an_error_on_the_second_thread_reaches_the_caller():
    with closing(PairedWorker()) as worker, pytest.raises(KeyError, match="unknown"):
        worker.run([*backlog(2), Job("unknown", 0)])
