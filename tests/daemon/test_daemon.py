"""The embedded daemon, with no broker."""

import asyncio
import logging
import signal
import stat
import threading
import time
import urllib.request
from datetime import datetime
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import numpy as np
import pandas as pd
import pytest

from streamforecast import Daemon, Forecaster, Monitor
from streamforecast.daemon.storage import journal
from streamforecast.daemon.workers import worker
from tests.fixtures.daemons import START, feed, wave
from tests.fixtures.mosquitto import wait_until


def test_forecasts_are_those_of_the_model(make_daemon):
    with make_daemon(experts=None, period=60) as daemon:
        feed(daemon, range(40))
    model = Forecaster(["a", "b"], 2, period=60, start=datetime.fromisoformat(daemon.forecasts[0]["time"]))
    expected = [model.update(wave(step)).point[:, 0].tolist() for step in range(40)]
    assert [message["channels"]["a"]["point"] for message in daemon.forecasts] == expected
    assert [message["steps_seen"] for message in daemon.forecasts] == list(range(1, 41))


def test_with_no_sink_for_them_forecasts_are_counted_but_only_the_last_is_built(make_daemon, tmp_path, monkeypatch):
    built, build = [], worker.forecast_json
    monkeypatch.setattr(worker, "forecast_json", lambda step: built.append(step.row) or build(step))
    with Daemon(state_dir=tmp_path / "state", experts=["last"]) as daemon:
        feed(daemon, range(10))
        daemon.flush()
        assert (daemon.status()["counters"]["forecasts"], built) == (10, [])
    with make_daemon() as daemon:
        assert b'"steps_seen":10' in daemon._running.streams["s"].last_known.forecast


def test_a_config_file_is_enough(tmp_path):
    (tmp_path / "sf.toml").write_text('state_dir = "state"\nhorizon = 3\nexperts = ["last"]\n')
    seen = []
    with Daemon.from_config(tmp_path / "sf.toml") as daemon:
        daemon.on_forecast(seen.append)
        daemon.feed("pump-1", {"flow": 3.1, "pressure": np.float32(8), "on": True, "absent": None})
    assert {name: channel["point"] for name, channel in seen[0]["channels"].items()} == {
        "flow": [3.1] * 3,
        "pressure": [8.0] * 3,
        "on": [1.0] * 3,
    }
    assert (tmp_path / "state" / "journal.sqlite").exists()


def test_a_time_without_a_zone_is_in_the_configured_one(make_daemon):
    with make_daemon(timezone="Asia/Tokyo") as daemon:
        daemon.feed("s", {"a": 1}, time=datetime(2026, 6, 1, 9))
    assert daemon.forecasts[0]["time"] == "2026-06-01T00:00:00+00:00"


@pytest.mark.parametrize(
    "arguments",
    [("", {"a": 1}), (3, {"a": 1}), ("s", [1]), ("s", {"a": "1"}), ("s", {1: 1}), ("s", {"a": 1}, "noon"),
     ("s", {"a": 1}, float("nan")), ("s" * 600, {"a": 1}), ("\ud800", {"a": 1}), ("s", {"a": 10**400}),
     ("s", {"a": 1}, np.datetime64("NaT", "ns")), ("s", {"a": 1}, pd.NaT), ("s",), ([{"a": 1, "b": 2}],),
     ([("s", {"a": 1}), ("s", {"a": "x"})],), ("s", [{"a": 1}] * 2, [START]), ("s", [{"a": 1}] * 2, START)],
)  # fmt: skip
def test_a_bad_reading_raises_and_leaves_nothing(make_daemon, arguments):
    with make_daemon() as daemon:
        with pytest.raises((TypeError, ValueError)):
            daemon.feed(*arguments)
        assert daemon.streams == []


def test_feed_returns_once_the_log_is_synced(make_daemon, monkeypatch):
    synced = []
    monkeypatch.setattr(journal, "_sync", lambda log: synced.append(Path(log.name).read_bytes()))
    with make_daemon() as daemon:
        daemon.feed("s", {"a": 123.456})
        assert b"123.456" in synced[-1]


@pytest.mark.parametrize("form", ["triples", "rows"])
def test_a_batch_takes_one_sync_and_gives_the_same_forecasts(make_daemon, monkeypatch, tmp_path, form):
    with make_daemon(state_dir=tmp_path / "singly") as singly:
        feed(singly, range(200))
    rows, times, synced = [wave(step) for step in range(200)], START + 60 * np.arange(200), []
    with make_daemon() as daemon:
        monkeypatch.setattr(journal, "_sync", synced.append)
        daemon.feed(zip("s" * 200, rows, times, strict=True)) if form == "triples" else daemon.feed("s", rows, times)
        assert len(synced) == 1
    assert daemon.forecasts == singly.forecasts


def test_a_reading_that_is_kept_as_the_daemon_stops_is_not_refused(make_daemon, monkeypatch):
    daemon, synced = make_daemon(), []
    daemon.start()
    ingest = daemon._running.ingest
    record = ingest.record

    def record_and_stop(events):
        record(events)
        if events and events[0].kind == "reading":
            daemon.stop()

    monkeypatch.setattr(ingest, "record", record_and_stop)
    monkeypatch.setattr(journal, "_sync", synced.append)
    daemon.feed("s", {"a": 1})
    assert (len(daemon.forecasts), len(synced)) == (1, 3)  # before and after the snapshot, and as the journal closes


def test_after_a_failed_sync_the_log_is_not_relied_on(make_daemon, monkeypatch):
    def fail(_):
        raise OSError("input/output error")

    with make_daemon() as daemon:
        with monkeypatch.context() as failing, pytest.raises(OSError, match="input/output"):
            failing.setattr(journal, "_sync", fail)
            daemon.feed("s", {"a": 123.456})
        daemon.feed("s", {"a": 654.321})
        assert b"654.321" in daemon._running.store.journal.path.read_bytes()


def test_the_missing_value_of_pandas_and_the_time_of_numpy_are_taken(make_daemon):
    with make_daemon(timezone="Europe/Oslo") as daemon:
        daemon.feed("s", {"a": 1, "b": pd.NA}, np.datetime64("2026-01-05T10:00", "ns"))
    [message] = daemon.forecasts
    assert (message["time"], list(message["channels"])) == ("2026-01-05T09:00:00+00:00", ["a"])


def test_it_must_be_running_to_be_fed(make_daemon):
    with pytest.raises(RuntimeError, match="not running"):
        make_daemon().feed("s", {"a": 1})


def test_it_leaves_signals_logging_and_threads_as_they_were(make_daemon):
    def surroundings():
        loggers = [logging.getLogger(name) for name in ("", "streamforecast", "streamforecast.daemon")]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(logger.level, list(logger.handlers)) for logger in loggers]

    before, threads = surroundings(), set(threading.enumerate())
    with make_daemon() as daemon:
        feed(daemon, range(3))
        assert surroundings() == before
    assert set(threading.enumerate()) <= threads


def test_a_callback_harms_nothing(make_daemon, caplog):
    daemon, later = make_daemon(), []
    daemon.on_forecast(lambda message: message.clear() or 1 / 0)
    daemon.on_forecast(lambda message: exit())
    daemon.on_forecast(lambda message: daemon.flush())
    daemon.on_forecast(later.append)
    with daemon:
        feed(daemon, range(30))
        daemon.flush()
        assert daemon.count("callback_errors") == 90
        assert daemon.status()["healthy"]
    assert [message["steps_seen"] for message in later] == list(range(1, 31))
    assert len([record for record in caplog.records if "callback" in record.message]) == 1


def test_a_callback_may_feed(make_daemon):
    with make_daemon() as daemon:
        daemon.on_forecast(lambda message: message["stream"] == "s" and daemon.feed("echo", {"a": 1}))
        feed(daemon, range(1))
        assert [message["stream"] for message in daemon.wait_for(2)] == ["s", "echo"]


def test_async_callbacks_run_on_the_loop_in_order(make_daemon):
    seen = []

    async def main():
        async with make_daemon() as daemon:

            @daemon.on_forecast
            async def note(message):
                seen.append((message["steps_seen"], threading.current_thread()))
                raise KeyError

            for step in range(10):
                await daemon.afeed("s", wave(step), START + 60 * step)

    asyncio.run(main())
    assert seen == [(count, threading.current_thread()) for count in range(1, 11)]


def test_threads_may_feed_at_once(make_daemon):
    with make_daemon() as daemon:
        threads = [threading.Thread(target=feed, args=(daemon, range(50), name)) for name in "wxyz"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for name in "wxyz":
        assert [m["channels"]["b"]["reading"] for m in daemon.forecasts if m["stream"] == name] == list(range(50))


def test_one_process_owns_the_folder_and_it_is_private(make_daemon, tmp_path):
    (tmp_path / "state").mkdir(mode=0o755)
    with make_daemon() as daemon:
        feed(daemon, range(2))
        with pytest.raises(ValueError, match="another daemon"):
            make_daemon().start()
    with make_daemon():
        paths = [tmp_path / "state", *(tmp_path / "state").rglob("*")]
        assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_channel_joins_later(make_daemon):
    with make_daemon() as daemon:
        feed(daemon, range(10))
        daemon.feed("s", wave(10) | {"c": 5}, time=START + 600)
    assert list(daemon.forecasts[-1]["channels"]) == ["a", "b", "c"]
    assert daemon.forecasts[-1]["steps_seen"] == 11


def test_an_incomplete_row_goes_at_its_deadline(make_daemon):
    with make_daemon(period=0.2, clock="grid", hold=False, channels=["a", "b"]) as daemon:
        daemon.feed("s", {"a": 1, "b": 2})
        daemon.wait_for(1)
        time.sleep(0.3)  # into a later step
        daemon.feed("s", {"a": 3})
        channels = daemon.wait_for(2)[1]["channels"]
    assert (channels["a"]["reading"], channels["b"]["reading"]) == (3, None)


def test_streams_and_channels_are_limited(make_daemon):
    with make_daemon(capacity={"streams": 2, "channels_per_stream": 2, "channels": 3}) as daemon:
        daemon.feed("x", {"a": 1, "b": 2, "c": 3})
        daemon.feed("y", {"a": 1, "b": 2})
        with pytest.raises(ValueError, match=r"capacity\.streams"):
            daemon.feed("z", {"a": 1})
        assert daemon.count("refused_readings") == 2
    assert {m["stream"]: list(m["channels"]) for m in daemon.forecasts} == {"x": ["a", "b"], "y": ["a"]}


def test_a_busy_stream_does_not_starve_a_quiet_one(make_daemon, hold_models):
    daemon, go = make_daemon(), hold_models()
    with daemon:
        feed(daemon, range(500), "busy")
        feed(daemon, range(1), "quiet")
        go.set()
    assert [message["stream"] for message in daemon.forecasts].index("quiet") < 150


def test_an_idle_stream_leaves_memory_and_comes_back(make_daemon, tmp_path):
    with make_daemon(state_dir=tmp_path / "other") as unbroken:
        feed(unbroken, range(30))
    with make_daemon(capacity={"idle_after": "1ms"}) as daemon:
        feed(daemon, range(20))
        daemon.flush()
        wait_until(lambda: daemon.gauge("streams_in_memory") == 0)
        feed(daemon, range(20, 30))
    assert daemon.forecasts == unbroken.forecasts


@pytest.mark.parametrize("wrap", [lambda model: model, Monitor])
def test_a_stream_starts_from_a_saved_model(make_daemon, tmp_path, wrap):
    model = Forecaster(["a", "b"], 2, period=60, experts=["last"])
    saved = wrap(model)
    for step in range(50):
        saved.update(wave(step))
    saved.save(tmp_path / "model")
    with make_daemon(streams=[{"name": "s", "model": tmp_path / "model"}]) as daemon:
        feed(daemon, [50])
    assert daemon.forecasts[0]["steps_seen"] == 51
    assert daemon.forecasts[0]["channels"]["a"]["upper"] == model.update(wave(50)).upper[:, 0].tolist()

    (tmp_path / "model").unlink()
    with make_daemon(streams=[{"name": "s", "model": tmp_path / "model"}]) as daemon:
        feed(daemon, [51])
    assert daemon.forecasts[0]["steps_seen"] == 52


def test_a_model_that_cannot_be_read_stops_the_start(make_daemon, tmp_path):
    (tmp_path / "model").write_text("a,b\n")
    with pytest.raises(ValueError, match="model: cannot start a stream from"):
        make_daemon(streams=[{"name": "s", "model": tmp_path / "model"}]).start()
    with make_daemon() as daemon:
        assert daemon.status()["healthy"]


def test_the_page_is_off_unless_asked_for_and_a_taken_port_stops_nothing(make_daemon, tmp_path):
    with make_daemon() as daemon:
        assert daemon.page_url is None
    with make_daemon(web={"enabled": True, "port": 0}) as daemon:
        feed(daemon, range(3))
        daemon.flush()
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with browser.open(urljoin(daemon.page_url, "/metrics")) as metrics:
            assert b"streamforecast_forecasts_total 3" in metrics.read()
        taken = {"enabled": True, "port": urlsplit(daemon.page_url).port}
        with make_daemon(web=taken, state_dir=tmp_path / "other") as other:
            feed(other, range(3))
            assert other.page_url is None
        assert len(other.forecasts) == 3


def test_an_error_value_is_named_once_in_the_log(make_daemon, caplog):
    with make_daemon() as daemon:
        for step in range(60):
            daemon.feed("s", {"temp": -127 if step in (20, 30, 40) else 21 + step % 3 / 10}, 1.8e9 + 60 * step)
        daemon.flush()
        assert daemon.count("error_values") == 1
    assert "'temp' sends -127 as an error value" in caplog.text


def test_gaps_and_late_readings_are_counted_and_logged(make_daemon, caplog):
    with make_daemon() as daemon:
        feed(daemon, [*range(20), *range(25, 30), 22, *range(30, 35)])
        daemon.flush()
        assert (daemon.count("missed_steps"), daemon.count("irregular_readings")) == (5, 1)
    assert "'s' has a gap: 5 of its steps" in caplog.text
    assert "came after newer ones" in caplog.text


def test_a_name_cannot_forge_a_line_of_the_log(make_daemon, caplog):
    with make_daemon() as daemon:
        feed(daemon, [*range(20), 25], "a\nERROR\x1b[2J")
    assert [message.isprintable() for message in caplog.messages if "ERROR" in message] == [True]
