"""Stays connected and subscribed, on a thread of its own."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Self

from .broker import Broker, BrokerError
from .send_queue import Outgoing
from .sender import Sender
from .session import SESSION_EXPIRY_SECONDS, Message, NotUnderstood, Session, WillRefused
from .topics import check_filter, filter_pattern, without_covered
from .trouble import TroubleLog

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 5.0
FLAPS, FLAP_SECONDS = 5, 120
BUNCH_SECONDS, BUNCH_WINDOW = 0.005, 128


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
        self._session: Session | None = None
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._losses: deque[float] = deque(maxlen=FLAPS)
        self._caller_waits = False  # Then the first problem is raised, and need not be logged too.
        self._trouble = TroubleLog()
        self._thread = threading.Thread(target=self._run, name="streamforecast-mqtt", daemon=True)
        self._sender = Sender(self._thread, self._trouble)

    @property
    def silent_filters(self) -> list[str]:
        """The filters that have matched nothing yet. A broker may grant one that its access rules then starve."""
        return list(self._silent)

    @property
    def waiting(self) -> int:
        return self._sender.waiting

    @property
    def dropped(self) -> int:
        """Outgoing messages that were replaced by newer ones, or refused."""
        return self._sender.queue.dropped

    @property
    def window_is_full(self) -> bool:
        """Whether the broker may be waiting for acknowledgements before it sends more."""
        return bool((session := self._session) and len(session.unacknowledged) >= session.window)

    @property
    def held_topics(self) -> list[str]:
        """Those that the broker hangs up on. Their events wait."""
        return list(self._sender.quarantine.held)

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
        return self._sender.post(Outgoing(topic, _as_bytes(payload), qos, retain, replaceable=True))

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> bool:
        """`publish` for each topic and payload, in fewer writes."""
        return self._sender.post(*(Outgoing(topic, payload, replaceable=True) for topic, payload in messages))

    def deliver(
        self,
        topic: str,
        payload: str | bytes,
        on_delivered: Callable[[], object] | None = None,
        *,
        retain: bool = False,
    ) -> bool:
        """Send an event such as an alert until the broker confirms it. False if there is no room for it."""
        return self._sender.post(Outgoing(topic, _as_bytes(payload), 1, retain, on_delivered=on_delivered))

    def flush(self, timeout: float | None = None, *, down_to: int = 0) -> bool:
        """Wait until at most `down_to` messages are unconfirmed. False if time runs out or the broker is away."""
        return self._sender.flush(timeout, down_to)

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
                if session.confirmed:
                    self._sender.settle(session)
                    session.hurry()
                if not alive:
                    raise self._lost(session)
                self._sender.retry_held()
                # Bunches cost far less for each message, but behind a small window the wait would limit the rate.
                has_room = session.window >= BUNCH_WINDOW or not any(session.just_received)
                if len(session.just_received) > 1 and has_room and not self._sender.queue:
                    time.sleep(BUNCH_SECONDS)
            if not self.waiting:  # Otherwise `offline` has not gone out, and hanging up leaves it to the will.
                session.leave()
        finally:
            with self._changed:
                self.ready, self._session = False, None
            self._sender.detach(session)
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
            self._trouble.warn(
                "expiry", "%s keeps readings for only %s s while we are away", self.broker, f"{expiry:,}"
            )
        self._sender.attach(session)
        if self._status_topic:
            self.deliver(self._status_topic, "online", retain=True)
        with self._changed:
            self.subscriptions = session.subscriptions
            self._session, self.ready, self.problem = session, True, None
            self.connections += 1
            self._changed.notify_all()
        self._trouble.call(self._on_ready, session.resumed)

    def _lost(self, session: Session) -> BrokerError:
        self._losses.append(now := time.monotonic())
        if len(self._losses) == FLAPS and now - self._losses[0] < FLAP_SECONDS:
            return BrokerError(f"{self.broker} keeps dropping us; does another client use the id {self._client_id}?")
        return BrokerError(f"{self.broker}: {session.farewell}")

    def _report(self, problem: BrokerError) -> None:
        if not self._stopping.is_set() and (self.connections or not self._caller_waits):
            self._trouble.warn(str(problem), "%s", problem)
        with self._changed:
            self.problem = problem
            self._changed.notify_all()

    def _receive(self, message: Message) -> None:
        self.last_turn = time.monotonic()
        if self._silent and any(pattern.match(message.topic) for pattern in self._silent.values()):
            self._silent = {text: pattern for text, pattern in self._silent.items() if not pattern.match(message.topic)}
        # Were a message that breaks the callback left unacknowledged, enough of them would stall all intake.
        if not self._trouble.call(self._on_message, message) or not self._persistent:
            message.ack()


def _as_bytes(payload: str | bytes) -> bytes:
    return payload.encode() if isinstance(payload, str) else payload
