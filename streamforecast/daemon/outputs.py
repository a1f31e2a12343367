"""Where forecasts and alerts go: the broker, Home Assistant, the live page, and callbacks."""

import functools
import json
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Literal, Protocol

import orjson
from streamforecast_connectors.mqtt import Connection, escape

from streamforecast.daemon.callbacks import Callbacks
from streamforecast.daemon.host import Message, Outcome
from streamforecast.daemon.schedule import Stream
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals, log

_ALERTS_AT_ONCE = 500
REGISTER_SECONDS = 10  # after the start, for which alerts wait for a first callback


class Display(Protocol):
    """Shows the latest state. It is told again of the open alerts at each start."""

    def forecast(self, message: Message) -> object: ...
    def alert(self, message: Message) -> object: ...


class Outputs:
    """An alert is stored before it goes anywhere, and stays until the broker and the callbacks have it."""

    def __init__(
        self,
        prefix: str,
        connection: Connection | None,
        displays: list[Display],
        callbacks: Callbacks,
        store: Store,
        vitals: Vitals,
    ) -> None:
        self._prefix, self._connection, self._displays = prefix, connection, displays
        self._callbacks, self._store, self._vitals = callbacks, store, vitals
        self._lock = threading.Lock()
        self._handed_over = 0  # the last stored alert that the connection has been given
        self._unsent = True
        self._confirmed: deque[int] = deque()
        self._calling = threading.Lock()
        self._called = 0  # the last stored alert that the callbacks have been given
        self._uncalled = True
        self._registered_by = time.monotonic() + REGISTER_SECONDS
        for message in store.journal.open_alerts():
            self._show("alert", message)

    def emit(self, stream: Stream, outcome: Outcome) -> None:
        alerts = self._store_alerts(stream, outcome) if outcome.alerts else []
        for payload in outcome.forecasts:
            if self._connection:
                self._connection.publish(self._topic("forecast", stream.name), payload)
            if self._displays:
                self._show("forecast", orjson.loads(payload))
            self._callbacks.call("forecast", payload)
        self._vitals.count("forecasts", len(outcome.forecasts))
        if alerts:
            self._vitals.count("alerts", len(alerts))
            self._unsent = True
            self._send_alerts()
        for message in alerts:
            log.info("%r: alert %s: %r", stream.name, message["state"], message["message"])
            self._show("alert", message)
        if alerts:
            with self._calling:
                self._call_back()

    def tend_alerts(self) -> None:
        """Call this often. It sends the alerts that had to wait, and notes those that the broker has confirmed."""
        self._send_alerts()
        if self._uncalled and self._calling.acquire(blocking=False):
            try:
                self._call_back()
            finally:
                self._calling.release()
        if confirmed := list(self._confirmed):
            self._store.journal.mark_published(confirmed)
            for _ in confirmed:
                self._confirmed.popleft()

    def _call_back(self) -> None:
        """Those that a crash cut off come first."""
        self._uncalled = True
        if not self._callbacks.wants("alert") and time.monotonic() < self._registered_by:
            return
        with suppress(OSError):  # Then this is done again.
            for number, payload in self._store.reader.uncalled_alerts():
                if number > self._called:
                    self._callbacks.call("alert", payload)
                    self._called = number
                self._store.journal.mark_called(number)
            self._uncalled = False

    def _show(self, kind: Literal["forecast", "alert"], message: Message) -> None:
        for display in self._displays:
            try:
                getattr(display, kind)(message)
            except Exception:
                self._vitals.complain(
                    "callback_errors", f"{type(display).__name__} failed to show a {kind}", exc_info=True
                )

    def _store_alerts(self, stream: Stream, outcome: Outcome) -> list[Message]:
        """Return those that are new: recovery repeats the alerts since the snapshot."""
        journal, new = self._store.journal, list[Message]()

        def write() -> None:
            with journal.transaction():
                new[:] = [
                    message
                    for entry, message in outcome.alerts
                    if journal.add_alert(stream.id, entry, message, published=self._connection is None)
                ]

        if not self._store.insist("alerts", write):
            raise OSError("the daemon stopped before an alert could be stored; it is raised again at the next start")
        return new

    def _send_alerts(self) -> None:
        with self._lock:
            while self._connection and self._connection.ready and self._unsent:
                self._unsent = False
                for number, payload in self._store.reader.unpublished_alerts(self._handed_over, _ALERTS_AT_ONCE):
                    self._unsent = True
                    topic = self._topic("alert", json.loads(payload)["stream"])
                    if not self._connection.deliver(topic, payload, functools.partial(self._confirmed.append, number)):
                        return
                    self._handed_over = number

    def _topic(self, kind: str, stream: str) -> str:
        return f"{self._prefix}/{kind}/{escape(stream)}"
