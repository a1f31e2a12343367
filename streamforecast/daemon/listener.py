"""Takes messages from the broker into the journal, and only then acknowledges them."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from streamforecast_connectors.mqtt import Broker, Connection, Message
from streamforecast_connectors.payloads import MAX_PAYLOAD_BYTES

from streamforecast.daemon.config import Config
from streamforecast.daemon.intake import Event, Intake
from streamforecast.daemon.interpreter import Interpreter
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals

BATCH = 500  # messages in one commit, at most
QUEUE_MESSAGES, QUEUE_BYTES = 10_000, 32 << 20  # Past either, QoS 0 messages are dropped.
STALL_SECONDS = 5.0
BUSY_RATE, LINGER_SECONDS = 400, 0.05  # Above this many messages a second, a commit waits so long for company.
# Below this many, an acknowledgement waits so long, since sending it would take the GIL from the reading's forecast.
QUIET_RATE, COURTESY_SECONDS = 100, 0.005
SMALL_WINDOW = 16  # Before MQTT 5, brokers send only a few more messages than this until they are acknowledged.
JOIN_SECONDS = 1.0  # for which a part of a joined row waits for the rest, unacknowledged


class _Connected(NamedTuple):
    """From here on in the queue, we are listening again."""

    arrival: float
    new_session: bool = False


@dataclass
class _Batch:
    messages: list[Message] = field(default_factory=list)
    receipts: set[int | None] = field(default_factory=set)
    events: list[Event] = field(default_factory=list)
    urgent: bool = False
    has_duplicates: bool = False

    def add(self, events: list[Event]) -> None:
        self.events += events
        for event in events:
            stream = event.stream
            if (
                event.kind == "reading"
                and stream.setup.settings.joined
                and stream.heard.isdisjoint(event.data["values"])
            ):
                stream.heard.update(event.data["values"])
                self.urgent |= stream.heard >= stream.channels.keys()
            else:
                self.urgent = True

    @property
    def awaits_more(self) -> bool:
        """Whether it holds only parts of joined rows, so that waiting would delay no forecast."""
        return bool(self.events) and not self.urgent and len(self.messages) < SMALL_WINDOW


class Listener:
    """The connection's thread only queues. This one's commits whatever is waiting, so a slow disk makes big batches."""

    def __init__(
        self, config: Config, broker: Broker, router: Router, intake: Intake, store: Store, vitals: Vitals
    ) -> None:
        self._intake, self._store, self._vitals = intake, store, vitals
        self.interpreter = Interpreter(config, router, intake, store.journal, vitals)
        self._persistent = not config.mqtt.clean_session
        self._queue: deque[Message | _Connected] = deque()  # An item stays here until it is journalled.
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._awaited = 1  # Only a queue of this length is worth waking the thread for.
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
                if len(self._queue) >= self._awaited:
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
        rate, began, count = 0.0, time.monotonic(), 0
        while self._await(1):
            if rate > BUSY_RATE and count > 1:
                self._await(BATCH if self.connection.wide_window else SMALL_WINDOW, LINGER_SECONDS)
            before, began = began, time.monotonic()
            if not (count := self._handle(quiet=rate < QUIET_RATE)):
                return
            rate = rate * math.exp(before - began) + count
            with self._changed:
                if time.monotonic() - began > STALL_SECONDS:  # What comes after the queue has waited at the broker.
                    self._queue.append(_Connected(time.time()))
                for _ in range(count):
                    item = self._queue.popleft()
                    self._queued_bytes -= len(item.payload) if isinstance(item, Message) else 0
                self._changed.notify_all()

    def _await(self, count: int, timeout: float | None = None) -> bool:
        """Whether the queue reaches this length in time."""
        with self._changed:
            self._awaited = count
            self._changed.wait_for(lambda: len(self._queue) >= count or self._stopping, timeout)
            return len(self._queue) >= count

    def _handle(self, *, quiet: bool) -> int:
        """Store a notice, or a run of messages, from the head of the queue. Return how many, or 0 on giving up."""
        if isinstance(notice := self._queue[0], _Connected):
            return int(self._store.insist("readings", lambda: self._connected(notice)))
        batch = _Batch()
        for step in (self._gather, self._record, self._sync):
            if not self._store.insist("readings", partial(step, batch)):
                return 0
        self._vitals.count("messages", len(batch.messages))
        if quiet and batch.urgent:
            self._await(len(batch.messages) + 1, COURTESY_SECONDS)
        for message in batch.messages if self._persistent else ():
            message.ack()
        return len(batch.messages)

    def _gather(self, batch: _Batch) -> None:
        """Take what is waiting. The topics of a joined row get a moment to arrive, since each commit wears the disk."""
        receipts, deadline = self._store.receipts, time.monotonic() + JOIN_SECONDS
        while (count := len(batch.messages)) < BATCH:
            if count == len(self._queue) and not (
                batch.awaits_more and self._await(count + 1, deadline - time.monotonic())
            ):
                return
            if isinstance(message := self._queue[count], _Connected):
                return
            receipt = receipts.of(message) if message.qos else None
            if message.dup and receipt and (receipt in batch.receipts or receipt in receipts):
                self._vitals.count("duplicates")
                batch.has_duplicates = True
            else:
                batch.add(self.interpreter.events(message, receipt))
            batch.receipts.add(receipt)
            batch.messages.append(message)

    def _record(self, batch: _Batch) -> None:
        self._intake.record(batch.events)

    def _sync(self, batch: _Batch) -> None:
        if batch.events or batch.has_duplicates:  # A crash may have come between a first copy's commit and its sync.
            self._store.journal.sync()

    def _connected(self, notice: _Connected) -> None:
        if not notice.new_session:
            self._intake.listening_since = notice.arrival
        elif self._store.receipts.new_session():
            text = "the broker had lost our session, so whatever was published while we were away is missing"
            self._vitals.complain("lost_sessions", text)
        if self.connection.ready:
            self._store.journal.set_fact("filters", sorted(set(self._filters)))
