"""Takes messages from the broker into the journal, and only then acknowledges them."""

import math
import threading
import time
from collections import deque
from typing import NamedTuple

from streamforecast_connectors.mqtt import Broker, Connection, Message
from streamforecast_connectors.payloads import MAX_PAYLOAD_BYTES

from streamforecast.daemon.config import Config
from streamforecast.daemon.intake import Event, Intake
from streamforecast.daemon.interpreter import Interpreter
from streamforecast.daemon.routing import Router
from streamforecast.daemon.store import Store
from streamforecast.daemon.vitals import Vitals

BATCH = 500  # messages in one commit, at most
QUEUE_MESSAGES, QUEUE_BYTES = 10_000, 32 << 20  # Past either, QoS 0 messages are dropped.
STALL_SECONDS = 5.0
# Above this many messages a second, a commit waits a moment for company: up to just under a 3.1.1 broker's window.
BUSY_RATE, LINGER_SECONDS, LINGER_MESSAGES = 400, 0.01, 16


class _Connected(NamedTuple):
    """From here on in the queue, we are listening again."""

    arrival: float
    new_session: bool = False


class Listener:
    """The connection's thread only queues. This one's commits whatever is waiting, so a slow disk makes big batches."""

    def __init__(
        self, config: Config, broker: Broker, router: Router, intake: Intake, store: Store, vitals: Vitals
    ) -> None:
        self._intake, self._store, self._vitals = intake, store, vitals
        self.interpreter = Interpreter(config, router, intake, vitals)
        self._persistent = not config.mqtt.clean_session
        self._queue: deque[Message | _Connected] = deque()  # An item stays here until it is journalled.
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._announced = 0
        self._stopping = False
        self._filters = [*config.filters, *self.interpreter.own_filters]
        # Until the broker has dropped the old filters, they must be remembered too.
        old_filters = store.journal.fact("filters", [])
        store.journal.set_fact("filters", sorted({*old_filters, *self._filters}))
        self.connection = Connection(
            broker,
            self._filters,
            self._receive,
            client_id=store.client_id if self._persistent else None,
            old_filters=old_filters,
            status_topic=f"{config.prefix}/status",
            on_ready=self._ready,
        )
        self.thread = threading.Thread(target=self._run, name="streamforecast-intake", daemon=True)

    def start(self) -> None:
        self.thread.start()
        self.connection.start()

    def stop(self, timeout: float) -> None:
        """Journal what has come. The broker keeps what comes later, since it is never acknowledged."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self.thread.join(timeout)

    @property
    def silent_filters(self) -> list[str]:
        return [text for text in self.connection.silent_filters if text not in self.interpreter.own_filters]

    def heard_until(self) -> float | None:
        """The time up to which every message is in the journal. None while silence may be our own deafness."""
        with self._changed:
            connected = self.connection.ready and self._announced == self.connection.connections
            if not connected or self._stopping or len(self._queue) > BATCH:
                return None
            if any(isinstance(item, _Connected) for item in self._queue):
                return None
            return self._queue[0].arrival if self._queue else time.time()

    @property
    def _fullness(self) -> float:
        return max(len(self._queue) / QUEUE_MESSAGES, self._queued_bytes / QUEUE_BYTES)

    def _receive(self, message: Message) -> None:
        message.payload = message.payload[: MAX_PAYLOAD_BYTES + 1]  # enough to be refused as too long
        with self._changed:
            if not self.connection.ready:  # The backlog may come before the subscription is confirmed.
                self._announce(self.connection.connections + 1, message.arrival)
            if message.qos:  # Most brokers stop long before this, at their window of unacknowledged messages.
                self._changed.wait_for(lambda: self._fullness < 2 or self._stopping)
            elif self._fullness >= 1:
                text = "QoS 0 messages come faster than they can be stored, and some are dropped; publish at QoS 1"
                self._vitals.complain("dropped_messages", text)
                return
            if not self._stopping:
                self._queue.append(message)
                self._queued_bytes += len(message.payload)
                if len(self._queue) in (1, LINGER_MESSAGES):
                    self._changed.notify_all()

    def _ready(self, resumed: bool) -> None:
        with self._changed:
            self._announce(self.connection.connections, time.time())
            if not resumed and self._persistent:
                self._queue.append(_Connected(time.time(), new_session=True))
                self._changed.notify_all()

    def _announce(self, connection: int, now: float) -> None:
        if self._announced != connection:
            self._announced = connection
            self._queue.append(_Connected(now))
            self._changed.notify_all()

    def _run(self) -> None:
        rate, began, batch = 0.0, time.monotonic(), list[Message | _Connected]()
        while batch := self._next_batch(linger=rate > BUSY_RATE and len(batch) > 1):
            before, began = began, time.monotonic()
            rate = rate * math.exp(before - began) + len(batch)
            if not self._handle(batch):
                return
            with self._changed:
                if time.monotonic() - began > STALL_SECONDS:  # What comes after the queue has waited at the broker.
                    self._queue.append(_Connected(time.time()))
                for _ in batch:
                    item = self._queue.popleft()
                    self._queued_bytes -= len(item.payload) if isinstance(item, Message) else 0
                self._changed.notify_all()

    def _next_batch(self, linger: bool) -> list[Message | _Connected]:
        """A run of messages, or one notice of a connection."""
        batch: list[Message | _Connected] = []
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopping)
            if linger:
                self._changed.wait_for(lambda: len(self._queue) >= LINGER_MESSAGES, LINGER_SECONDS)
            for item in self._queue:
                if isinstance(item, _Connected) or len(batch) == BATCH:
                    return batch or [item]
                batch.append(item)
        return batch

    def _handle(self, batch: list[Message | _Connected]) -> bool:
        if isinstance(notice := batch[0], _Connected):
            return self._store.insist("readings", lambda: self._connected(notice))
        messages = [item for item in batch if isinstance(item, Message)]
        waiting, events, seen = deque(messages), list[Event](), set[int | None]()

        def store() -> None:
            while waiting:
                receipt = self._store.receipts.of(waiting[0]) if waiting[0].qos else None
                if waiting[0].dup and receipt and (receipt in seen or receipt in self._store.receipts):
                    self._vitals.count("duplicates")
                else:
                    events.extend(self.interpreter.events(waiting[0], receipt))
                seen.add(receipt)
                waiting.popleft()
            if events:
                self._intake.record(events)

        if not self._store.insist("readings", store):
            return False
        self._vitals.count("messages", len(messages))
        for message in messages if self._persistent else ():
            message.ack()
        return True

    def _connected(self, notice: _Connected) -> None:
        if not notice.new_session:
            self._intake.listening_since = notice.arrival
        elif self._store.receipts.new_session():
            text = "the broker had lost our session, so whatever was published while we were away is missing"
            self._vitals.complain("lost_sessions", text)
        if self.connection.ready:
            self._store.journal.set_fact("filters", sorted(set(self._filters)))
