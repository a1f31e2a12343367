"""Sinks that are slow or broken, and a new sink and source, each as one file and one line."""

import threading

import pytest

from streamforecast.daemon import sinks, sources
from streamforecast.daemon.sinks import runner
from streamforecast.daemon.storage import outbox
from tests.fixtures.daemons import START, feed, wave
from tests.fixtures.mosquitto import PATIENCE, wait_until

LIMITS = {"b": {"high": 20}}
SINK = """
from streamforecast.daemon.sinks.base import Sink

class ToySink(Sink):
    def forecast(self, message):
        self.take(message)

    def alert(self, message):
        self.take(message)
"""
SOURCE = """
from streamforecast_connectors.reading import Reading
from streamforecast.daemon.sources.base import Delivery, Source
from streamforecast.daemon.sources.routing import Routed

class ToySource(Source):
    acknowledged = []

    def batches(self):
        for number in (1, 2, 2, 3):
            reading = Routed(Reading("toy", {"a": number}))
            yield [Delivery([reading], key=b"toy %d" % number, acknowledge=lambda: self.acknowledged.append(number))]
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    def plug(package, table, name, text):
        (tmp_path / "toy.py").write_text(text)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
        monkeypatch.setitem(table, f"toy:{name}", lambda config: True)
        return getattr(__import__(f"{package.__name__}.toy", fromlist=[name]), name)

    return plug


@pytest.fixture
def toy_sink(plug_in):
    return plug_in(sinks, sinks.SINKS, "ToySink", SINK)


def test_a_new_source_is_acknowledged_and_taken_once(make_daemon, plug_in):
    source = plug_in(sources, sources.SOURCES, "ToySource", SOURCE)
    with make_daemon() as daemon:
        wait_until(lambda: source.acknowledged == [1, 2, 2, 3])
        assert daemon.status()["healthy"]
    assert [message["channels"]["a"]["reading"] for message in daemon.forecasts] == [1, 2, 3]


def test_a_slow_alert_callback_delays_no_forecast_and_no_deadline(make_daemon):
    daemon, go, threads = (
        make_daemon(limits=LIMITS, streams=[{"name": "quiet", "silent_after": 0.2}]),
        threading.Event(),
        [],
    )
    daemon.on_alert(lambda alert: (threads.append(threading.current_thread().name), go.wait(PATIENCE)))
    with daemon:
        feed(daemon, range(40))
        wait_until(lambda: threads)
        feed(daemon, range(3), "quiet")
        daemon.wait_for(43)
        wait_until(lambda: "silent" in [alert["kind"] for alert in daemon.alerts])
        assert not daemon.flush(0.01)
        go.set()
    assert "silent" in [alert["kind"] for alert in daemon.changes]
    assert set(threads) == {"streamforecast-AlertCallbackSink"}


def test_a_sink_that_is_far_behind_loses_its_oldest_forecasts_and_a_callback_none(make_daemon, toy_sink, monkeypatch):
    monkeypatch.setattr(runner, "QUEUE_BYTES", 5000)
    go, rows = threading.Event(), []
    toy_sink.take = lambda self, message: go.wait(PATIENCE) and rows.append(message["row"])
    with make_daemon() as daemon:
        daemon.feed("s", [wave(step) for step in range(200)], [START + 60 * step for step in range(200)])
        assert [message["row"] for message in daemon.wait_for(200)] == list(range(200))
        go.set()
        daemon.flush()
        assert (len(rows) + daemon.count("dropped_forecasts"), rows[-1]) == (200, 199)
        assert len(rows) < 20


def test_a_broken_sink_gets_everything_later_also_after_a_restart(make_daemon, toy_sink):
    def unreachable(self, message):
        raise ConnectionError("no route")

    toy_sink.take, taken = unreachable, []
    with make_daemon(limits=LIMITS) as first:
        feed(first, range(40))
        assert first.flush(PATIENCE)
        assert "ToySink is failing" in first.status()["problems"][0]
    with make_daemon(limits=LIMITS) as second:
        wait_until(lambda: second.status()["problems"])
        toy_sink.take = taken.append
        wait_until(lambda: second.status()["healthy"])
    assert first.changes
    assert taken == first.forecasts + first.changes
    assert second.changes == []


def test_forecasts_that_a_stop_kept_from_a_callback_come_after_the_restart(make_daemon):
    first = make_daemon()
    first.on_forecast(lambda message: threading.Event().wait(0.1))
    first.start()
    feed(first, range(30))
    wait_until(lambda: first.count("forecasts") == 30)
    first.stop(0)
    with make_daemon() as second:
        pass
    assert second.forecasts
    assert [message["row"] for message in first.forecasts + second.forecasts] == list(range(30))


def test_a_failed_query_strands_no_alert(make_daemon, monkeypatch):
    failures, between = [OSError("disk I/O error")], outbox.Outbox.between

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return between(*arguments)

    monkeypatch.setattr(outbox.Outbox, "between", flaky)
    monkeypatch.delitem(sinks.SINKS, "callbacks:ForecastCallbackSink")
    with make_daemon(limits=LIMITS) as daemon:
        feed(daemon, range(40))
        wait_until(lambda: [each["message"] for each in daemon.changes] == [a["message"] for a in daemon.alerts] != [])


@pytest.mark.parametrize(("kept", "stored"), [(100, 3), (0, 1)])
def test_closed_alerts_stay_in_the_log_up_to_its_limit(make_daemon, monkeypatch, kept, stored):
    monkeypatch.setattr(outbox, "KEPT_MESSAGES", kept)
    with make_daemon(limits=LIMITS) as daemon:
        feed(daemon, range(40))
        daemon.reset("s")
        feed(daemon, range(40, 60))
        daemon.flush()
    with make_daemon(limits=LIMITS) as later:
        messages = later._running.store.outbox.between(0, 1000, 1000)
    assert len([text for _, text in messages if '"kind": "limit"' in text]) == stored


def test_an_escalation_is_a_message_of_its_own_and_is_stored_once(make_daemon):
    opened = {"stream": "s", "id": 1, "time": None, "closed": None}
    escalated = opened | {"escalated": True}
    with make_daemon() as daemon:
        log = daemon._running.store.outbox
        assert log.add([(1, 1, opened), (1, 2, escalated), (1, 2, escalated)]) == [opened, escalated]
        assert daemon.alerts == [escalated]
        log.add([(1, 3, escalated | {"closed": "recovered"})])
        assert daemon.alerts == []
