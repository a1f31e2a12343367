"""Stays connected and subscribed, on a thread of its own."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Self

from .broker import Broker, BrokerError
from .quarantine import Quarantine
from .send_queue import Outgoing, SendQueue
from .session import SEND_WINDOW, SESSION_EXPIRY_SECONDS, Message, NotUnderstood, Session, WillRefused
from .topics import MAX_TOPIC_BYTES, check_filter, filter_pattern, without_covered

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 5.0
FLAPS, FLAP_SECONDS = 5, 120
WARNING_SECONDS = 300
BUNCH_SECONDS, BUNCH_WINDOW = 0.005, 128
_BAD_TOPIC = 144


class Connection:
    """Reconnects for as long as it runs. Every method may be called from any thread.

    With a `client_id` the session is persistent: the broker keeps what arrives while we are away, and `on_message`
    must see to it that each message gets its `ack()`, junk too. Without one the session is clean, and messages are
    acknowledged as they come. `old_filters` are the `subscriptions` of an earlier run, which the session still holds.
    `status_topic` is retained `online` once subscribed, and `offline` after `stop()` or as the will.
    `on_ready(resumed)` is called after each subscription, with whether the broker still had our session.
    Callbacks run on the connection's thread: while one blocks, nothing is sent or received.
    """

    def __init__(
        self,
        broker: Broker,
        filters: Iterable[str] = (),
        on_message: Callable[[Message], object] | None = None,
        *,
        client_id: str | None = None,
        old_filters: Iterable[str] = (),
        status_topic: str | None = None,
        on_ready: Callable[[bool], object] | None = None,
    ) -> None:
        self.broker = broker
        self.ready = False
        self.problem: BrokerError | None = None
        self.connections = 0
        self.subscriptions: list[str] = []
        self.last_turn = time.monotonic()  # For a watchdog: moves at least once a minute unless a callback hangs.
        self._silent = {text: filter_pattern(check_filter(text)) for text in filters}
        self._filters = without_covered(self._silent)
        self._obsolete = sorted({*old_filters} - {*self._filters})
        self._persistent, self._client_id = bool(client_id), client_id or f"sf{secrets.token_hex(8)}"
        self._on_message, self._on_ready, self._status_topic = on_message, on_ready, status_topic
        self._queue = SendQueue()
        self._quarantine = Quarantine()
        self._in_flight: dict[int, Outgoing] = {}
        self._session: Session | None = None
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._losses: deque[float] = deque(maxlen=FLAPS)
        self._caller_waits = False  # Then the first problem is raised, and need not be logged too.
        self._warned: dict[str, float] = {}
        self._thread = threading.Thread(target=self._run, name="streamforecast-mqtt", daemon=True)

    @property
    def silent_filters(self) -> list[str]:
        """The filters that have matched nothing yet. A broker may grant one that its access rules then starve."""
        return list(self._silent)

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._in_flight)

    @property
    def dropped(self) -> int:
        """Outgoing messages that were replaced by newer ones, or refused."""
        return self._queue.dropped

    @property
    def window_is_full(self) -> bool:
        """Whether the broker may be waiting for acknowledgements before it sends more."""
        return bool((session := self._session) and len(session.unacknowledged) >= session.window)

    @property
    def held_topics(self) -> list[str]:
        """Those that the broker hangs up on. Their events wait."""
        return list(self._quarantine.held)

    def start(self) -> None:
        """Begin to connect, and return at once."""
        self._thread.start()

    def wait_ready(self, timeout: float | None = None) -> None:
        """Return once subscribed. Raises BrokerError as soon as an attempt has failed; the attempts go on."""
        with self._changed:
            self._changed.wait_for(lambda: self.ready or self.problem, timeout)
            if not self.ready:
                raise self.problem or BrokerError(f"{self.broker} did not answer in time")

    def publish(self, topic: str, payload: str | bytes, *, retain: bool = False, qos: int = 1) -> bool:
        """Send a state such as a forecast. While the broker is away or far behind, a topic keeps only its newest."""
        return self._post(Outgoing(topic, _as_bytes(payload), qos, retain, replaceable=True))

    def deliver(
        self,
        topic: str,
        payload: str | bytes,
        on_delivered: Callable[[], object] | None = None,
        *,
        retain: bool = False,
    ) -> bool:
        """Send an event such as an alert until the broker confirms it. False if there is no room for it."""
        return self._post(Outgoing(topic, _as_bytes(payload), 1, retain, on_delivered=on_delivered))

    def flush(self, timeout: float | None = None, *, down_to: int = 0) -> bool:
        """Wait until at most `down_to` messages are unconfirmed. False if time runs out or the broker is away."""
        with self._changed:
            self._changed.wait_for(lambda: self.waiting <= down_to or not self.ready, timeout)
            return self.waiting <= down_to

    def stop(self, timeout: float = 5.0) -> None:
        if self._thread.is_alive():
            if self._status_topic:
                self.deliver(self._status_topic, "offline", retain=True)
            self.flush(timeout)
            self._stopping.set()
            self._thread.join(timeout)

    def __enter__(self) -> Self:
        """For short jobs: connect, or raise BrokerError."""
        self._caller_waits = True
        self.start()
        try:
            self.wait_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._stopping.is_set():
            began = self.last_turn = time.monotonic()
            try:
                try:
                    self._serve(self._connect(mqtt5=self.broker.try_mqtt5))
                except NotUnderstood:
                    if self._stopping.is_set():
                        return
                    self._serve(self._connect(mqtt5=False))
            except BrokerError as error:
                self._report(error)
            except Exception as error:  # paho raises on a malformed packet.
                self._report(BrokerError(f"the connection to {self.broker} failed ({error!r})"))
            was_steady = time.monotonic() - began > 2 * LAST_RETRY_SECONDS
            delay = FIRST_RETRY_SECONDS if was_steady else min(2 * delay, LAST_RETRY_SECONDS)
            self._stopping.wait(delay)

    def _connect(self, *, mqtt5: bool, qos: int = 1, retain: bool = True) -> Session:
        """`qos` and `retain` are the will's."""
        session = Session(
            self.broker, self._client_id, mqtt5=mqtt5, persistent=self._persistent, on_message=self._receive
        )
        if self._status_topic:
            session.client.will_set(self._status_topic, "offline", qos, retain)
        try:
            session.connect(self._stopping.is_set)
        except BaseException as error:
            session.close()
            if isinstance(error, WillRefused) and (retain if error.for_retain else qos):
                return self._connect(
                    mqtt5=mqtt5, qos=qos if error.for_retain else 0, retain=retain and not error.for_retain
                )
            if isinstance(error, ValueError | LookupError):
                raise NotUnderstood(f"{self.broker} gave no MQTT answer; is that the right port?") from error
            raise
        return session

    def _serve(self, session: Session) -> None:
        try:
            self._subscribe(session)
            self._begin(session)
            while not self._stopping.is_set():
                alive = session.turn()
                self.last_turn = time.monotonic()
                self._settle(session)
                if not alive:
                    raise self._lost(session)
                if self._quarantine.held:
                    self._release()
                # Bunches cost far less for each message, but behind a small window the wait would limit the rate.
                has_room = session.window >= BUNCH_WINDOW or not any(session.just_received)
                if len(session.just_received) > 1 and has_room and not self._queue:
                    time.sleep(BUNCH_SECONDS)
            if not self.waiting:  # Otherwise `offline` has not gone out, and hanging up leaves it to the will.
                session.leave()
        finally:
            with self._changed:
                self.ready, self._session = False, None
                if verdict := self._quarantine.hung_up({message.topic for message in self._in_flight.values()}):
                    self._warn(verdict, "%s hangs up on %s", self.broker, verdict)
                self._queue.put_back(list(self._in_flight.values()))
                self._in_flight.clear()
                self._changed.notify_all()
            session.close()

    def _subscribe(self, session: Session) -> None:
        answers = session.subscribe(self._filters, self._obsolete, self._stopping.is_set)
        if answers and all(answer.is_failure for answer in answers.values()):
            raise BrokerError(
                f"{self.broker} refused the subscription to {', '.join(answers)}; check its access rules", refused=True
            )
        for topic_filter, answer in answers.items():
            if answer.is_failure:
                log.warning("%s refused the subscription to %s (%s)", self.broker, topic_filter, answer)
            elif answer.value == 0 and self._persistent:
                log.warning("%s grants only QoS 0 for %s, so readings can be lost", self.broker, topic_filter)

    def _begin(self, session: Session) -> None:
        log.info("connected to %s with MQTT %s", self.broker, "5" if session.mqtt5 else "3.1.1")
        expiry = getattr(session.limits, "SessionExpiryInterval", SESSION_EXPIRY_SECONDS)
        if self._persistent and expiry < SESSION_EXPIRY_SECONDS:
            self._warn("expiry", "%s keeps readings for only %s s while we are away", self.broker, f"{expiry:,}")
        with self._changed:
            self.subscriptions = session.subscriptions
            self._session, self.ready, self.problem = session, True, None
            self.connections += 1
            if self._status_topic:
                self._queue.add(Outgoing(self._status_topic, b"online", retain=True), connected=True)
            self._send_waiting()
            self._changed.notify_all()
        self._call(self._on_ready, session.resumed)

    def _lost(self, session: Session) -> BrokerError:
        self._losses.append(now := time.monotonic())
        if len(self._losses) == FLAPS and now - self._losses[0] < FLAP_SECONDS:
            return BrokerError(f"{self.broker} keeps dropping us; does another client use the id {self._client_id}?")
        return BrokerError(f"{self.broker}: {session.farewell}")

    def _report(self, problem: BrokerError) -> None:
        if not self._stopping.is_set() and (self.connections or not self._caller_waits):
            self._warn(str(problem), "%s", problem)
        with self._changed:
            self.problem = problem
            self._changed.notify_all()

    def _receive(self, message: Message) -> None:
        self.last_turn = time.monotonic()
        if any(pattern.match(message.topic) for pattern in self._silent.values()):
            self._silent = {text: pattern for text, pattern in self._silent.items() if not pattern.match(message.topic)}
        # Were a message that breaks the callback left unacknowledged, enough of them would stall all intake.
        if not self._call(self._on_message, message) or not self._persistent:
            message.ack()

    def _post(self, message: Outgoing) -> bool:
        topic = message.topic
        if not 0 < len(topic.encode()) <= MAX_TOPIC_BYTES or "+" in topic or "#" in topic:
            raise ValueError(f"cannot publish to {topic[:200]!r}: a topic takes 1 to 65,535 bytes and no wildcard")
        with self._changed:
            accepted = self._queue.add(message, connected=self.ready)
            self._send_waiting()
            # A lone message need not wait for our thread to wake. Inside a callback, a write could deadlock paho.
            if self._session and self.waiting == 1 and threading.current_thread() is not self._thread:
                self._session.client.write_now()
        return accepted

    def _send_waiting(self) -> None:
        if not (session := self._session):
            return
        window = min(SEND_WINDOW, getattr(session.limits, "ReceiveMaximum", SEND_WINDOW))
        while self._queue and len(self._in_flight) < window:
            topic = self._queue.peek().topic
            if topic in self._quarantine.held:
                self._queue.set_aside()
                continue
            first = next(iter(self._in_flight.values()), None)
            if first and (self._quarantine.suspects(topic) or self._quarantine.suspects(first.topic)):
                return
            message = self._queue.take()
            if message.size > getattr(session.limits, "MaximumPacketSize", message.size):
                self._queue.dropped += 1
                self._warn("size", "a message for %r is larger than %s accepts", message.topic, self.broker)
                continue
            retain = message.retain and bool(getattr(session.limits, "RetainAvailable", True))
            qos = min(message.qos, getattr(session.limits, "MaximumQoS", 1))
            message.sent_as = self._quarantine.spelling(topic)
            self._in_flight[session.client.publish(message.sent_as, message.payload, qos, retain).mid] = message

    def _release(self) -> None:
        with self._changed:
            for topic in self._quarantine.release():
                self._queue.bring_back(topic)
            self._send_waiting()

    def _settle(self, session: Session) -> None:
        """Handle confirmations here, since paho holds its own lock while it reports one."""
        while session.confirmed:
            packet_id, answer = session.confirmed.popleft()
            with self._changed:
                message = self._in_flight[packet_id]
                self._quarantine.confirmed(message.topic)
                if answer.value == _BAD_TOPIC:
                    self._quarantine.too_long(message.topic)
                    if self._quarantine.spelling(message.topic) != message.sent_as:
                        self._queue.put_back([self._in_flight.pop(packet_id)])
                        self._send_waiting()
                        continue
            if answer.is_failure:
                self._warn("publish", "%s refused a message for %r (%s)", self.broker, message.topic, answer)
            else:
                self._call(message.on_delivered)
            with self._changed:
                self._queue.dropped += answer.is_failure
                del self._in_flight[packet_id]
                self._send_waiting()
                self._changed.notify_all()

    def _call(self, callback: Callable[..., object] | None, *arguments: object) -> bool:
        try:
            if callback:
                callback(*arguments)
        except Exception:
            self._warn("callback", "an MQTT callback failed", exc_info=True)
            return False
        return True

    def _warn(self, cause: str, *text: Any, exc_info: bool = False) -> None:
        now = time.monotonic()
        self._warned = {old: then for old, then in self._warned.items() if now - then < WARNING_SECONDS}
        if cause not in self._warned:
            self._warned[cause] = now
            log.warning(*text, exc_info=exc_info)


def _as_bytes(payload: str | bytes) -> bytes:
    return payload.encode() if isinstance(payload, str) else payload
