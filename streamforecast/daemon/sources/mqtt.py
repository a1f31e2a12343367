"""Messages from the broker: readings, devices that go offline, and commands."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from streamforecast_connectors.home_assistant import BIRTH_TOPIC
from streamforecast_connectors.mqtt import Connection, Message, unescape
from streamforecast_connectors.payloads import MAX_PAYLOAD_BYTES

from streamforecast.daemon.commands import FORGET, read_command
from streamforecast.daemon.sources.base import Delivery, Source
from streamforecast.daemon.sources.sparkplug import SparkplugHost

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

BATCH = 500  # messages in one commit, at most
QUEUE_MESSAGES, QUEUE_BYTES = 10_000, 32 << 20  # Past either, QoS 0 messages are dropped.
STALL_SECONDS = 5.0
# Each commit wears the disk. So above this many messages a second, or the lower number with as many streams, a commit
# waits for company: so long for each message a second, up to a limit.
BUSY_RATE, FLEET_RATE = 400, 50
LINGER_SECONDS, MOST_LINGER_SECONDS = 0.00025, 0.15
# Below this many, an acknowledgement waits so long, since sending it would take the GIL from the reading's forecast.
QUIET_RATE, COURTESY_SECONDS = 100, 0.005
JOIN_SECONDS = 1.0  # for which a part of a joined row waits for the rest, unacknowledged
_FIRST_DEVICE = "first device on "


class _Connected(NamedTuple):
    """From here on in the queue, we are listening again."""

    arrival: float
    new_session: bool = False


class MqttSource(Source):
    """The connection's thread only queues. A batch is whatever is waiting, so a slow disk makes big batches."""

    def __init__(self, service: "Service") -> None:
        super().__init__(service)
        config, self._journal = service.config, service.store.journal
        self._persistent = not config.mqtt.clean_session
        self._queue: deque[Message | _Connected] = deque()  # An item stays here until it is journalled.
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._awaited = 1  # Only a queue of this length is worth waking the thread for.
        self._announced = 0
        self._rate = 0.0  # messages a second, lately
        self._urgent = False  # whether the batch may complete a row
        self._session: int = self._journal.fact("session", 0)
        self._first_devices = self._journal.facts(_FIRST_DEVICE)
        service.router.decoder.first_device = self._first_device
        self._commands = f"{config.prefix}/command/" if config.mqtt.commands else None
        self.home_assistant_starts = 0
        own = {f"{self._commands}#": config.mqtt.commands, BIRTH_TOPIC: config.home_assistant}
        self._filters = [*config.filters, *(text for text, wanted in own.items() if wanted)]
        # Until the broker has dropped the old filters, they must be remembered too.
        old_filters = self._journal.fact("filters", [])
        self._journal.set_fact("filters", sorted({*old_filters, *self._filters}))
        client_id = self._journal.fact("client_id") or f"sf{secrets.token_hex(10)}"
        self._journal.set_fact("client_id", client_id)
        assert service.broker
        service.mqtt = self
        self.connection = Connection(
            service.broker,
            self._filters,
            self._receive,
            client_id=client_id if self._persistent else None,
            old_filters=old_filters,
            status_topic=f"{config.prefix}/status",
            on_ready=self._ready,
        )
        self._sparkplug = SparkplugHost(service, self.connection)

    def start(self) -> None:
        super().start()
        self.connection.start()

    def stop(self) -> None:
        """What has come is still journalled. The broker keeps what comes later, since it is never acknowledged."""
        with self._changed:
            super().stop()
            self._changed.notify_all()

    def heard_until(self) -> float | None:
        """The time up to which every message is in the journal. None while silence may be our own deafness."""
        with self._changed:
            connected = self.connection.ready and self._announced == self.connection.connections
            if not connected or self.stopping.is_set() or len(self._queue) > BATCH:
                return None
            if any(isinstance(item, _Connected) for item in self._queue):
                return None
            return self._queue[0].arrival if self._queue else self.service.clock.now()

    @property
    def _fullness(self) -> float:
        return max(len(self._queue) / QUEUE_MESSAGES, self._queued_bytes / QUEUE_BYTES)

    def _receive(self, message: Message) -> None:
        message.arrival = self.service.clock.now()
        message.payload = message.payload[: MAX_PAYLOAD_BYTES + 1]  # enough to be refused as too long
        with self._changed:
            if not self.connection.ready:  # The backlog may come before the subscription is confirmed.
                self._announce(self.connection.connections + 1, message.arrival)
            if len(self._queue) >= QUEUE_MESSAGES or self._queued_bytes >= QUEUE_BYTES:
                if not message.qos:
                    text = "QoS 0 messages come faster than they can be stored, and some are dropped; publish at QoS 1"
                    self.service.health.warn("dropped_messages", text)
                    return
                # Most brokers stop long before this, at their window of unacknowledged messages.
                self._changed.wait_for(lambda: self._fullness < 2 or self.stopping.is_set())
            if not self.stopping.is_set():
                self._queue.append(message)
                self._queued_bytes += len(message.payload)
                if len(self._queue) >= self._awaited or self.connection.window_is_full:
                    self._changed.notify_all()

    def _ready(self, resumed: bool) -> None:
        with self._changed:
            self._announce(self.connection.connections, self.service.clock.now())
            if not resumed and self._persistent:
                self._queue.append(_Connected(self.service.clock.now(), new_session=True))
                self._changed.notify_all()

    def _announce(self, connection: int, now: float) -> None:
        if self._announced != connection:
            self._announced = connection
            self._queue.append(_Connected(now))
            self._changed.notify_all()

    def batches(self) -> Iterator[list[Delivery]]:
        began, count, retry = time.monotonic(), 0, self.service.store.retry
        while self._await(1):
            if (self._rate > BUSY_RATE and count > 1) or min(self._rate, len(self.service.streams)) > FLEET_RATE:
                self._await(BATCH, min(LINGER_SECONDS * self._rate, MOST_LINGER_SECONDS))
            before, began, count = began, time.monotonic(), 1
            if isinstance(notice := self._queue[0], _Connected):
                retry("readings", partial(self._connected, notice))
            else:
                batch: list[Delivery] = []  # A retry goes on from where it failed, since decoding has a memory.
                retry("readings", partial(self._gather, batch))
                count = len(batch)
                yield batch
            self._rate = self._rate * math.exp(before - began) + count
            with self._changed:
                if time.monotonic() - began > STALL_SECONDS:  # What comes after the queue has waited at the broker.
                    self._queue.append(_Connected(self.service.clock.now()))
                for _ in range(count):
                    item = self._queue.popleft()
                    self._queued_bytes -= len(item.payload) if isinstance(item, Message) else 0
                self._changed.notify_all()

    def acknowledge(self, batch: list[Delivery]) -> None:
        if self._rate < QUIET_RATE and self._urgent:
            self._await(len(batch) + 1, COURTESY_SECONDS)
        if self._persistent:
            super().acknowledge(batch)

    def _await(self, count: int, timeout: float | None = None) -> bool:
        """Whether the queue reaches this length in time. It cannot while the broker waits for us."""

        def is_over() -> bool:
            is_blocked = bool(self._queue) and self.connection.window_is_full
            return len(self._queue) >= count or is_blocked or self.stopping.is_set()

        with self._changed:
            self._awaited = count
            self._changed.wait_for(is_over, timeout)
            return len(self._queue) >= count

    def _gather(self, batch: list[Delivery]) -> None:
        """Take what is waiting. The topics of a joined row get a moment to arrive, since each commit wears the disk."""
        self._urgent, has_parts, deadline = False, False, time.monotonic() + JOIN_SECONDS
        while (count := len(batch)) < BATCH:
            patience = deadline - time.monotonic() if has_parts and not self._urgent else 0
            if count == len(self._queue) and not (patience and self._await(count + 1, patience)):
                break
            if isinstance(message := self._queue[count], _Connected):
                break
            batch.append(delivery := self._delivery(message))
            has_parts |= bool(delivery.readings)
            self._urgent |= bool(delivery.entries or delivery.offline or delivery.plan or delivery.forget)
            for routed in delivery.readings:
                stream = self.service.streams.get(routed.reading.stream)
                self._urgent |= not stream or stream.may_complete_row(routed.reading.values.keys())

    def _delivery(self, message: Message) -> Delivery:
        topic, payload = message.topic, message.payload
        # Equal payloads are normal, and the dup flag is also set on messages never seen: only the id tells.
        key = f"{self._session} {message.packet_id} {topic}\0".encode() + payload if message.qos else None
        envelope = (key, message.ack, message.dup, topic, message.arrival, message.packet_id)
        self.home_assistant_starts += (topic, payload) == (BIRTH_TOPIC, b"online")
        try:
            if self._commands and topic.startswith(self._commands):
                if message.retained:
                    raise ValueError("a retained command would be repeated at every start, so it is not obeyed")
                name = unescape(topic.removeprefix(self._commands))
                if (command := read_command(payload)).action == FORGET:
                    return Delivery((), *envelope, forget=name)
                return Delivery((), *envelope, entries=[(name, *command)])
            if topic in self.service.router.plan_topics:
                return Delivery((), *envelope, plan=(topic, payload))
            wall_time = message.arrival - self.service.clock.ahead  # for comparing with the device's clock
            decoded, readings = self.service.router.route(topic, payload, message.retained, wall_time)
            if decoded.doubt:
                self._sparkplug.doubt(*decoded.doubt)
            if decoded.bad and not readings:
                raise ValueError(decoded.ignored)
            return Delivery(readings, *envelope, offline=decoded.offline)
        except Exception as error:
            if isinstance(error, OSError | MemoryError):  # That is our trouble, and not the message's.
                raise
            return Delivery((), *envelope, error=error)

    def _first_device(self, topic: str, device: str) -> str:
        """This decides which stream a reading goes to, so it must outlast a restart."""
        if topic not in self._first_devices and len(self._first_devices) < self.service.config.capacity.channels:
            self._journal.set_fact(_FIRST_DEVICE + topic, device, sync=False)  # Its reading is synced.
            self._first_devices[topic] = device
        return str(self._first_devices.get(topic, device))

    def _connected(self, notice: _Connected) -> None:
        if notice.new_session:  # Packet ids start again, so older keys must match nothing.
            self._journal.set_fact("session", self._session + 1)
            self._session += 1
            if self._session > 1:
                text = "the broker had lost our session, so whatever was published while we were away is missing"
                self.service.health.warn("lost_sessions", text)
        else:
            self.service.ingest.listening_since = notice.arrival
        if self.connection.ready:
            self._journal.set_fact("filters", sorted(self.connection.subscriptions))
