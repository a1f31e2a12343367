"""A sink's thread, with its queue of forecasts and its cursor into the outbox."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import orjson

from streamforecast.daemon.sinks.base import Sink

QUEUE_BYTES = 16 << 20
TICK_SECONDS = 0.25
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 60
_AT_ONCE = 100  # forecasts, and then alerts, so that neither kind waits for all of the other


class SinkRunner:
    def __init__(self, sink: Sink) -> None:
        self.sink, self._name = sink, sink.name
        self._store, self._health = sink.service.store, sink.service.health
        self._outbox = self._store.outbox
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._added = 0  # forecasts, since the start
        self._current: bytes | None = None  # the forecast that is being delivered
        self._due = self._outbox.newest  # the last alert that it should get,
        self._handed = self._outbox.open_cursor(self._name) if sink.durable else self._due  # and that it has got
        self._unconfirmed: deque[tuple[int, Future[None]]] = deque()
        self._forgotten: deque[str] = deque()
        self._retry_seconds = 0.0  # not 0 while it is failing
        self._stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"streamforecast-{self._name}", daemon=True)

    def start(self) -> None:
        self.sink.start()
        self._append([text.encode() for text in self._store.journal.fact(f"queue of {self._name}") or ()])
        self._store.journal.set_fact(f"queue of {self._name}", None)
        self.thread.start()

    def put(self, forecasts: list[tuple[str, bytes]]) -> None:
        """Take forecasts, each with its stream, and look for new alerts."""
        wanted = self.sink.offer(forecasts) if forecasts else []
        if not wanted and self._due == self._outbox.newest:
            return
        with self._changed:
            self._due = self._outbox.newest
            self._append(wanted)
            # A display can wait for its next tick, which spares a change of threads for each forecast.
            if self.sink.durable or self._handed < self._due or len(self._queue) >= _AT_ONCE:
                self._changed.notify_all()
            while self._queued_bytes > QUEUE_BYTES and not self.sink.lossless:
                self._queued_bytes -= len(self._queue.popleft())
                self._health.warn("dropped_forecasts", f"{self._name} is far behind, and loses its oldest forecasts")
            while self._queued_bytes > QUEUE_BYTES and not self.sink.service.scheduler.closing:
                self._changed.wait(TICK_SECONDS)

    def forget(self, stream: str) -> None:
        self._forgotten.append(stream)

    def flush(self, timeout: float | None) -> bool:
        """Wait until it has all that was put so far, unless it is failing or not ready. False if time runs out."""
        added, due = self._added, self._due

        def done() -> bool:
            taken = self._added - len(self._queue) - (self._current is not None)
            return (taken >= added and self._handed >= due) or bool(self._retry_seconds) or not self.sink.ready

        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(done, timeout)

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()

    def close(self) -> None:
        """What it has not taken by now, it gets after the next start."""
        self.stop()
        with self._changed, suppress(OSError):
            left = [payload.decode() for payload in (self._current, *self._queue) if payload]
            if left and self.sink.durable:
                self._store.journal.set_fact(f"queue of {self._name}", left)
        self._store_cursor()
        self.sink.close()

    def _append(self, forecasts: list[bytes]) -> None:
        self._queue += forecasts
        self._added += len(forecasts)
        self._queued_bytes += sum(map(len, forecasts))

    def _has_work(self) -> bool:
        return bool(self._queue or self._current or self._handed < self._due) and self.sink.ready

    def _run(self) -> None:
        shown, next_tick = self.sink.durable, 0.0
        while not self._stopping.wait(self._retry_seconds):
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._has_work() or self._stopping.is_set(), TICK_SECONDS)
            try:
                for message in () if shown else self._outbox.open_alerts():
                    self._call(lambda: self.sink.alert(message))  # noqa: B023 (called at once)
                shown = True
                while self._forgotten:
                    self._call(lambda: self.sink.forget(self._forgotten[0]))
                    self._forgotten.popleft()
                if self._has_work():
                    self._deliver()
                if time.monotonic() > next_tick:
                    self._call(self.sink.tick)
                    self._store_cursor()
                    next_tick = time.monotonic() + TICK_SECONDS
                if self._retry_seconds:
                    self._retry_seconds = 0.0
                    self._health.set_problem(self._name, None)
            except (OSError, MemoryError) as error:
                self._health.set_problem(self._name, f"{self._name} is failing, and its messages wait: {error!r}")
                with self._changed:
                    self._retry_seconds = min(2 * self._retry_seconds or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
                    self._changed.notify_all()
        with suppress(OSError):
            self._call(self.sink.tick)

    def _deliver(self) -> None:
        with self._changed:
            count, due = min(len(self._queue) + (self._current is not None), _AT_ONCE), self._due
        for _ in range(count):
            with self._changed:
                if self._stopping.is_set() or not (self._current or self._queue):
                    return
                if not self._current:
                    self._current = self._queue.popleft()
                    self._queued_bytes -= len(self._current)
            self._call(lambda: self.sink.forecast(orjson.loads(self._current or b"")))
            self._current = None
        alerts = self._outbox.between(self._handed, due, _AT_ONCE) if self._handed < due else []
        for number, payload in alerts:
            if self._stopping.is_set():
                return
            if isinstance(future := self._call(lambda: self.sink.alert(orjson.loads(payload))), Future):  # noqa: B023
                self._unconfirmed.append((number, future))
            self._store_cursor(number)
            self._handed = number
        if len(alerts) < _AT_ONCE:
            self._handed = max(self._handed, due)

    def _call(self, method: Callable[[], object]) -> object:
        try:
            return method()
        except (OSError, MemoryError):
            raise
        except Exception as error:
            self._health.warn("sink_errors", f"{self._name} failed: {error!r}", key=self._name, exc_info=True)
            return None

    def _store_cursor(self, handed: int = 0) -> None:
        """It stays before the first alert that is not confirmed. If the disk is full, a later call stores it."""
        with self._changed:
            while self._unconfirmed and self._unconfirmed[0][1].done():
                self._unconfirmed.popleft()
            position = self._unconfirmed[0][0] - 1 if self._unconfirmed else handed or self._handed
        if self.sink.durable:
            with suppress(OSError):
                self._outbox.move_cursor(self._name, position)
