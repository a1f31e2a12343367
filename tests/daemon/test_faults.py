"""Rebuilds, a lack of memory, failing pipelines, a clock that is set back, and experts of the user's own."""

import json
import time

import numpy as np
import pytest
from click.testing import CliRunner
from river import linear_model

from streamforecast import Forecaster
from streamforecast.cli import main
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.workers import scheduler, worker
from streamforecast.model import forecaster
from streamforecast.model.experts.base import Expert
from streamforecast.streams import Pipeline
from tests.fixtures.daemons import START, crash_copy, feed, wave
from tests.fixtures.mosquitto import wait_until


def test_a_rebuild_is_logged_and_counted_and_takes_turns(make_daemon, hold_models, monkeypatch, caplog):
    with make_daemon() as daemon:
        daemon.feed(("old", wave(step), START + 60 * step) for step in range(1000))
    monkeypatch.setattr(forecaster, "LEARNED_VERSION", -1)
    go = hold_models()
    with make_daemon() as daemon:
        feed(daemon, [1000], "old")
        feed(daemon, range(100), "new")
        go.set()
        daemon.flush()
        assert daemon.count("rebuilt_snapshots") == 1
    assert [(message["stream"], message["steps_seen"]) for message in daemon.forecasts[-2:]] == [
        ("new", 100),
        ("old", 1001),
    ]
    assert "'old' is of another release" in caplog.text


@pytest.mark.parametrize(("owner", "name"), [(Pipeline, "run"), (Pipeline, "__init__"), (worker, "take_snapshot")])
def test_out_of_memory_readings_wait_and_health_says_why(make_daemon, monkeypatch, tmp_path, owner, name):
    monkeypatch.setattr(scheduler, "SUSPENDED_SECONDS", 0)
    with make_daemon(state_dir=tmp_path / "unbroken") as unbroken:
        feed(unbroken, range(30))
    real = getattr(owner, name)

    def exhausted(*arguments, **keys):
        real(*arguments, **keys)
        raise MemoryError

    with make_daemon(capacity={"idle_after": "1ms"}) as daemon:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, exhausted)
            feed(daemon, range(20))
            assert "out of memory" in wait_until(lambda: daemon.status()["problems"])[0]
        feed(daemon, range(20, 30))
        daemon.flush()
        wait_until(lambda: daemon.status()["healthy"])
        assert daemon.count("stream_errors") == 0
    assert daemon.forecasts == unbroken.forecasts


def test_a_message_that_cannot_be_decoded_for_lack_of_memory_waits(make_daemon, mosquitto, monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    with make_daemon(broker=mosquitto.url, topics="t") as daemon:
        daemon.wait_ready()
        with monkeypatch.context() as patch:
            patch.setattr(Router, "route", exhausted)
            mosquitto.client().publish("t", json.dumps(wave(1)))
            assert "out of memory" in wait_until(lambda: daemon.status()["problems"])[0]
        daemon.wait_for(1)
        assert daemon.count("bad_messages") == 0


def test_a_reading_that_breaks_its_pipeline_is_logged_with_the_traceback(make_daemon, monkeypatch, caplog):
    def faulty_run(*arguments, **keys):
        raise ZeroDivisionError("\x1b[2J")

    monkeypatch.setattr(Pipeline, "run", faulty_run)
    with make_daemon() as daemon:
        feed(daemon, [0])
    assert "in faulty_run" in caplog.text
    assert "\x1b" not in "".join(caplog.messages)


@pytest.mark.parametrize("restart", [None, "stop", "crash"])
def test_setting_the_clock_back_suspends_no_deadline(make_daemon, monkeypatch, tmp_path, restart):
    arrivals, take, now = [], Pipeline.receive, time.time
    monkeypatch.setattr(Pipeline, "receive", lambda *given, **keys: arrivals.append(given[2]) or take(*given, **keys))
    daemon = make_daemon(silent_after=1)
    daemon.start()
    feed(daemon, range(3))
    daemon.flush()
    folder = crash_copy(daemon, tmp_path / "crashed") if restart == "crash" else daemon.config.state_dir
    if restart:
        daemon.stop()
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    if restart:
        daemon = make_daemon(silent_after=1, state_dir=folder)
        daemon.start()
    feed(daemon, [3])
    assert wait_until(lambda: daemon.changes)[0]["kind"] == "silent"
    assert 0 < arrivals[-1] - arrivals[2] < 60
    assert daemon.gauge("clock_ahead_seconds") == pytest.approx(3600, abs=60)


class Doubled(Expert):
    def step(self, history, forecast):
        forecast[:] = 2 * history.recent(1)


@pytest.mark.parametrize("own", [Doubled, linear_model.LinearRegression()], ids=["class", "river"])
def test_an_expert_of_one_s_own_works_across_a_restart_and_in_export(make_daemon, own):
    for steps in (range(40), range(40, 60)):
        with make_daemon(experts=["last", own], period=60) as daemon:
            feed(daemon, steps)
    model = Forecaster(["a", "b"], 2, period=60, experts=["last", own])
    expected = [model.update(wave(step)) for step in range(60)][-1]
    assert list(daemon.forecasts[-1]["weights"]) == list(model.expert_names)
    np.testing.assert_allclose(daemon.forecasts[-1]["channels"]["a"]["point"], expected.point[:, 0])
    export = CliRunner().invoke(main, ["export", "s", "--state-dir", str(daemon.config.state_dir)])
    assert (len(export.stdout.splitlines()), "experts of your own" in export.stderr) == (61, True)
