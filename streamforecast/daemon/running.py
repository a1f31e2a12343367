"""A started daemon: its parts, wired together, and the order in which they stop."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from streamforecast.daemon.callbacks import Callbacks
from streamforecast.daemon.chores import Chores
from streamforecast.daemon.config import Config
from streamforecast.daemon.crew import Crew
from streamforecast.daemon.discovery import HomeAssistant
from streamforecast.daemon.intake import Intake
from streamforecast.daemon.listener import Listener
from streamforecast.daemon.outputs import Display, Outputs
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals

STEP_SECONDS = 5.0  # for each part to stop
SAVE_SECONDS = 60.0  # for all streams to be saved; those that are not recover from the journal
STALLED_SECONDS = 120


class Running:
    def __init__(self, config: Config, callbacks: Callbacks, vitals: Vitals) -> None:
        self._vitals = vitals
        self._drain_seconds: float | None = 0
        self.page_url: str | None = None
        broker, router = config.find_broker(), Router(config)
        # The stack unwinds from the bottom of this block up, at a stop or if the start fails half-way.
        with ExitStack() as stack:
            self.store = store = Store(config, router, vitals)
            stack.callback(store.close)
            self.schedule = store.schedule
            self.intake = Intake(config.capacity, router, store, vitals)
            listener = Listener(config, broker, router, self.intake, store, vitals) if broker else None
            self.listener = listener
            self.connection = listener.connection if listener else None
            displays, extra_chores, server = list[Display](), [], None
            if listener and config.home_assistant:
                displays.append(home_assistant := HomeAssistant(listener, config.prefix, store))
                extra_chores.append(home_assistant.tend)
            if config.web.enabled:
                from streamforecast.daemon.sinks.web import Board, WebServer

                displays.append(board := Board())
                server = WebServer(board, self.status, config.web.host, config.web.port, config.web.read_token())
            self._outputs = Outputs(config.prefix, self.connection, displays, callbacks, store, vitals)
            self._crew = Crew(config, store, self._outputs, vitals)
            idle_after = config.capacity.idle_after
            self._chores = Chores(idle_after, self.intake, listener, self._outputs, store, vitals, extra_chores)
            stack.callback(self._disconnect)
            self._crew.start()
            stack.callback(self._crew.stop, 3 * STEP_SECONDS)
            stack.callback(self._drain)
            self._chores.thread.start()
            stack.callback(self._chores.stop)
            if server and server.start():
                self.page_url = server.url
                stack.callback(server.stop)
            if listener:
                listener.start()
                stack.callback(listener.stop, STEP_SECONDS)
            self._parts = stack.pop_all()

    def stop(self, drain_seconds: float | None) -> None:
        self._drain_seconds = drain_seconds
        self._parts.close()

    def _drain(self) -> None:
        def idle() -> bool:
            return not self.schedule.hosts or not any(stream.behind for stream in self.schedule.all())

        self._wait(idle, self._drain_seconds)
        self.schedule.close()
        self._wait(lambda: self.schedule.settled, SAVE_SECONDS)
        self.store.giving_up.set()

    def _wait(self, done: Callable[[], bool], timeout: float | None) -> None:
        """There is no point in waiting for a full disk."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.schedule.wait(done, 0.2) and time.monotonic() < deadline and self.store.failing <= {"readings"}:
            pass

    def _disconnect(self) -> None:
        with suppress(OSError):
            self._outputs.tend_alerts()
        if self.connection:
            self.connection.stop(STEP_SECONDS)
            with suppress(OSError):
                self._outputs.tend_alerts()

    @property
    def responsive(self) -> bool:
        """False if a thread has died or hangs. A broker that is away or a full disk is no cause for a restart."""
        parts = (self.store, self._crew, self._chores, self.listener)
        beats = [self._chores.last_round, *([self.connection.last_turn] if self.connection else [])]
        alive = all(part.thread.is_alive() for part in parts if part)
        return alive and not self._crew.stuck and time.monotonic() - min(beats) < STALLED_SECONDS

    def status(self) -> dict[str, Any]:
        problems, counters, streams = self._vitals.problems, self._vitals.counts, self.schedule.all()
        gauges: dict[str, float] = {
            "streams": len(streams),
            "streams_in_memory": sum(stream.loaded for stream in streams),
            "hosts": self.schedule.hosts,
            "lag_seconds": self.schedule.lag,
            "journal_bytes": self.schedule.journal_bytes,
        }
        if self.connection:
            gauges["broker_connected"] = int(self.connection.ready)
            counters["unpublished_messages"] = self.connection.dropped
            if not self.connection.ready:
                problems.append(str(self.connection.problem or f"not yet connected to {self.connection.broker}"))
        if not self.responsive:
            problems.append("a part of the daemon has stopped working; restart it")
        return {"healthy": not problems, "problems": problems, "counters": counters, "gauges": gauges}
