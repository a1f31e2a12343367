"""A started daemon: its parts, and the order in which they start and stop."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from streamforecast_connectors.mqtt import Connection

from streamforecast.daemon.commands import FORGET, make_command
from streamforecast.daemon.config import Config
from streamforecast.daemon.health import Health
from streamforecast.daemon.names import NameCheck
from streamforecast.daemon.sinks import SINKS
from streamforecast.daemon.sinks.callbacks import Callbacks
from streamforecast.daemon.sinks.runner import SinkRunner
from streamforecast.daemon.sources import SOURCES
from streamforecast.daemon.sources.base import Source
from streamforecast.daemon.sources.ingest import Event, Ingest
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.removal import matching
from streamforecast.daemon.storage.snapshots import read_model
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.timers import Timers
from streamforecast.daemon.workers.checkpointer import Checkpointer
from streamforecast.daemon.workers.pool import WorkerPool
from streamforecast.daemon.workers.scheduler import Scheduler
from streamforecast.daemon.workers.stream import Phase

if TYPE_CHECKING:
    from streamforecast.daemon.sources.mqtt import MqttSource

STEP_SECONDS = 5.0  # for each part to stop
SAVE_SECONDS = 60.0  # for all streams to be saved; those that are not recover from the journal
FORGET_SECONDS = 30  # that a caller waits for it
STALLED_SECONDS = 120
STUCK_SECONDS = 900  # for one call to a worker; more than it takes to rebuild the widest stream


class Service:
    """Sources and sinks are given this, and take from it what they need."""

    def __init__(self, config: Config, callbacks: Mapping[str, Callbacks], health: Health) -> None:
        self.config, self.callbacks, self.health = config, callbacks, health
        self.broker, self.router, self.scheduler = config.find_broker(), Router(config), Scheduler()
        self.streams = self.scheduler.streams
        self.mqtt: MqttSource | None = None
        self.page_url: str | None = None
        self._drain_until = 0.0
        # The stack unwinds from the bottom of this block up, at a stop or if the start fails half-way.
        with ExitStack() as stack:
            self.store = Store(config.state_dir, health)
            stack.callback(self.store.close)
            self.ingest = Ingest(config, self.router, self.store.journal, self.scheduler, health)
            self.clock, self.names = self.ingest.clock, NameCheck(config, self.router, self.streams, health)
            self.ingest.budget.review()
            self.ingest.take_imports(self.store.reader)
            for table in config.streams:
                if table.model and not (table.name in self.streams and self.streams[table.name].saved):
                    read_model(table.model)
            self.sources: list[Source] = [kind(self) for kind in self._wanted("sources", SOURCES)]
            self.sinks = [SinkRunner(sink) for kind in self._wanted("sinks", SINKS) for sink in kind.build(self)]
            self.checkpointer, self._pool, self._timers = Checkpointer(self), WorkerPool(self), Timers(self)
            for sink in self.sinks:
                sink.start()
                stack.callback(sink.close)
            if self.connection:
                stack.callback(self.connection.stop, STEP_SECONDS)
            stack.callback(self._stop_sinks)
            self.checkpointer.thread.start()
            stack.callback(_stop, self.checkpointer, None)
            self._pool.start()
            stack.callback(_stop, self._pool, 3 * STEP_SECONDS)
            stack.callback(self._drain)
            self._timers.thread.start()
            stack.callback(_stop, self._timers, None)
            for source in self.sources:
                source.start()
                stack.callback(_stop, source, STEP_SECONDS)
            self._parts = stack.pop_all()

    def _wanted(self, package: str, table: Mapping[str, Callable[[Config], object]]) -> list[Any]:
        chosen = [name for name, wanted in table.items() if wanted(self.config)]
        return [resolve_name(f"{__package__}.{package}.{name}") for name in chosen]

    @property
    def connection(self) -> Connection | None:
        return self.mqtt.connection if self.mqtt else None

    def command(self, stream: str, action: str, span: Any = None) -> None:
        command = make_command(action, span)
        self.ingest.keep([Event(self.ingest.find(stream), command.action, self.clock.now(), command.seconds)])

    def forget(self, pattern: str) -> list[str]:
        """The command is stored, so what a stop or a crash cuts short is done at the next start."""
        names = matching(pattern, self.streams)
        left = [stream for name in names if (stream := self.streams.get(name))]
        self.store.journal.add_command(names, FORGET)
        self.scheduler.wait(lambda: self.scheduler.closing or all(one.forgotten for one in left), FORGET_SECONDS)
        return names

    def flush(self, timeout: float | None) -> bool:
        until = _deadline(timeout)
        waiting = [(stream, stream.newest) for stream in self.scheduler.all()]

        def done() -> bool:
            while waiting and (waiting[-1][0].done >= waiting[-1][1] or waiting[-1][0].phase is Phase.REFUSED):
                waiting.pop()
            return not waiting or self.scheduler.closing

        self.scheduler.wait(done, timeout)
        return not waiting and all(sink.flush(_left(until)) for sink in self.sinks)

    def stop(self, timeout: float | None) -> None:
        self._drain_until = _deadline(timeout)
        self._parts.close()

    def _drain(self) -> None:
        scheduler = self.scheduler
        self._wait(lambda: not scheduler.workers or not any(s.behind for s in scheduler.all()), self._drain_until)
        scheduler.close()
        self._wait(lambda: scheduler.settled, _deadline(SAVE_SECONDS))
        self.store.giving_up.set()

    def _wait(self, done: Callable[[], bool], until: float) -> None:
        """There is no point in waiting for a full disk."""
        while not self.scheduler.wait(done, 0.2) and time.monotonic() < until and self.store.failing <= {"readings"}:
            self.ingest.budget.review(patience=0)

    def _stop_sinks(self) -> None:
        """Callbacks get all the time that the stop allows, and the other sinks a few seconds of it."""
        soon = min(max(self._drain_until, _deadline(0.5)), _deadline(STEP_SECONDS))
        for runner in self.sinks:
            runner.flush(_left(max(self._drain_until, soon) if runner.sink.lossless else soon))
            runner.stop()
        until = _deadline(STEP_SECONDS)
        for runner in self.sinks:
            runner.thread.join(_left(until))

    @property
    def lag(self) -> float:
        """How many seconds the slowest stream is behind."""
        now = self.clock.now()
        return max((now - stream.waiting_since for stream in self.scheduler.all() if stream.behind), default=0.0)

    @property
    def responsive(self) -> bool:
        """False if a thread has died or hangs, or the journal needs repair. Only then would a restart help."""
        parts: list[Any] = [self.checkpointer, self._pool, self._timers, *self.sources, *self.sinks]
        beats = [self._timers.last_round, *([self.connection.last_turn] if self.connection else [])]
        now, workers = time.monotonic(), list(self.scheduler.workers.values())
        stuck = now - min(beats) > STALLED_SECONDS or any(now - one.busy_since > STUCK_SECONDS for one in workers)
        return not stuck and not self.store.damage and all(part.thread.is_alive() for part in parts)

    def status(self) -> dict[str, Any]:
        self.names.check()
        self.health.set_problem("room", self.ingest.refusal)
        problems, counters, streams = self.health.problems, self.health.counts, self.scheduler.all()
        gauges: dict[str, float] = {
            "streams": len(streams),
            "streams_in_memory": sum(stream.loaded for stream in streams),
            "streams_relearning": sum(stream.phase is Phase.RELEARNING for stream in streams),
            "hosts": len(self.scheduler.workers),
            "lag_seconds": self.lag,
            "clock_ahead_seconds": round(self.clock.ahead, 1),
            "memory_bytes": self.ingest.budget.used,
            "memory_budget_bytes": self.ingest.budget.total,
            "journal_bytes": self.scheduler.journal_bytes,
        }
        if self.connection:
            gauges["broker_connected"] = int(self.connection.ready)
            counters["unpublished_messages"] = self.connection.dropped
            if not self.connection.ready:
                problems.append(str(self.connection.problem or f"not yet connected to {self.connection.broker}"))
        if not self.responsive:
            problems.append(self.store.damage or "a part of the daemon has stopped working; restart it")
        return {"healthy": not problems, "problems": problems, "counters": counters, "gauges": gauges}


def _stop(part: Any, timeout: float | None) -> None:
    part.stop()
    part.thread.join(timeout)


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _left(deadline: float) -> float | None:
    return None if deadline == math.inf else max(0, deadline - time.monotonic())
