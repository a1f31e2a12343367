"""One network connection to the broker, from its handshake to its end."""

import contextlib
import socket
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from .broker import PASSWORD_VARIABLE, Broker, BrokerError
from .client import Client, tcp_socket
from .topics import filter_pattern, without_overlaps

KEEPALIVE_SECONDS = 30
ANSWER_SECONDS = 20
MQTT5_ANSWER_SECONDS = 5  # An older broker may misread the greeting, and wait for the rest of it.
SESSION_EXPIRY_SECONDS = 30 * 86_400
RECEIVE_WINDOW = 1000
SMALLEST_WINDOW = 10  # Every broker sends this many messages before it waits for an acknowledgement.

_BAD_PROTOCOL, _BAD_CLIENT_ID, _BAD_LOGIN, _NOT_AUTHORIZED, _BANNED = 132, 133, 134, 135, 138
_NO_RETAIN, _NO_QOS = 154, 155
_CERTIFICATE_NOT_YET_VALID = 9


class NotUnderstood(BrokerError):
    """The broker may speak only an older MQTT."""


class WillRefused(BrokerError):
    """The broker has no retained messages or no QoS 1, and our will asks for that."""

    def __init__(self, message: str, *, for_retain: bool) -> None:
        super().__init__(message, refused=True)
        self.for_retain = for_retain


@dataclass(slots=True)
class Message:
    topic: str
    payload: bytes
    retained: bool
    qos: int
    packet_id: int
    dup: bool
    arrival: float
    _client: paho.Client = field(repr=False, compare=False)
    _unacknowledged: set[int] = field(repr=False, compare=False, default_factory=set)

    def ack(self) -> None:
        """Let the broker forget the message; from any thread.

        This goes to the connection that brought the message, so after a reconnection it does nothing: the packet id
        may by then stand for another message, and this one comes again.
        """
        self._unacknowledged.discard(self.packet_id)
        if self._client.is_connected():
            self._client.ack(self.packet_id, self.qos)


class Session:
    """Each has a paho client of its own, so that no packet id or queue outlives its connection."""

    def __init__(
        self, broker: Broker, client_id: str, *, mqtt5: bool, persistent: bool, on_message: Callable[[Message], None]
    ) -> None:
        self.broker, self.mqtt5, self._persistent, self._on_message = broker, mqtt5, persistent, on_message
        self.resumed = False
        self.just_received: list[int] = []  # the QoS of each message of the last turn
        self.unacknowledged: set[int] = set()
        # The most that the broker has sent without waiting for us. Many have a limit of their own, and do not tell it.
        self.window = SMALLEST_WINDOW
        self.subscriptions: list[str] = []
        self._wanted: list[str] | None = None  # the filters, if the subscriptions are wider than they
        self.limits: Any = None  # The properties of the broker's CONNACK.
        self.farewell = "the connection was lost"
        self._answer: ReasonCode | None = None
        self._granted: dict[int, ReasonCode] = {}
        self._latest: tuple[str, bytes] | None = None
        self._latest_filters: set[int] = set()
        self._socket: socket.socket | None = None
        self._heard = 0.0
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=client_id,
            clean_session=None if mqtt5 else not persistent,
            protocol=paho.MQTTv5 if mqtt5 else paho.MQTTv311,
            transport="websockets" if broker.websockets else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.confirmed = client.confirmed
        if broker.username:
            client.username_pw_set(broker.username, broker.password)  # type: ignore[arg-type]
        if broker.tls:
            client.tls_set_context(broker.tls)
        if broker.path:
            client.ws_set_options(broker.path)
        client.on_socket_open = self._opened
        client.on_socket_register_write = lambda *_: None  # With this set, paho does not write when it queues.
        client.on_connect = self._answered
        client.on_disconnect = self._disconnected
        client.on_subscribe = lambda _client, _data, packet_id, codes, _: self._granted.update({packet_id: codes[0]})
        client.on_publish = lambda _client, _data, packet_id, code, _: self.confirmed.append((packet_id, code))
        client.on_message = self._received

    def connect(self, cancelled: Callable[[], bool]) -> None:
        broker = self.broker
        options: dict[str, Any] = {}
        if self.mqtt5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = RECEIVE_WINDOW
            properties.SessionExpiryInterval = SESSION_EXPIRY_SECONDS if self._persistent else 0
            options = {"clean_start": not self._persistent, "properties": properties}
        try:
            self.client.connect(broker.host, broker.port, KEEPALIVE_SECONDS, **options)
        except OSError as error:
            raise _explain(broker, error) from None
        patience = MQTT5_ANSWER_SECONDS if self.mqtt5 else ANSWER_SECONDS
        if not self._run_until(lambda: self._answer is not None, cancelled, patience):
            hint = "want a client certificate" if broker.tls else f"expect {broker.scheme}s://"
            raise NotUnderstood(f"{broker} gave no MQTT answer; is that the right port, or does it {hint}?")
        if self._answer is not None and self._answer.is_failure:
            raise _refusal(broker, self._answer)

    def subscribe(
        self, filters: list[str], obsolete: list[str], cancelled: Callable[[], bool]
    ) -> dict[str, ReasonCode]:
        """Return the broker's answer for each filter. QoS is 1 because paho confirms QoS 2 before we have stored it."""
        apart = without_overlaps(filters)
        has_numbers = self.mqtt5 and getattr(self.limits, "SubscriptionIdentifierAvailable", True)
        known = {*obsolete, *filters, *apart}
        if apart != filters and not has_numbers:  # A second copy could not be told from a true repeat.
            self._wanted = filters
            answers = self._subscribe(apart, known, cancelled, numbered=False)
            if not any(answer.is_failure for text, answer in answers.items() if text not in filters):
                return answers
        return self._subscribe(filters, known, cancelled, numbered=has_numbers and apart != filters)

    def _subscribe(
        self, filters: list[str], known: set[str], cancelled: Callable[[], bool], *, numbered: bool
    ) -> dict[str, ReasonCode]:
        self.subscriptions, self._granted = filters, {}
        if obsolete := sorted(known.difference(filters)):
            self.client.unsubscribe(obsolete)
        requests: dict[str, Any] = {}
        for number, topic_filter in enumerate(filters, start=1):
            options: dict[str, Any] = {"options": SubscribeOptions(qos=1, noLocal=True)} if self.mqtt5 else {"qos": 1}
            if numbered:
                options["properties"] = Properties(PacketTypes.SUBSCRIBE)
                options["properties"].SubscriptionIdentifier = number
            _, requests[topic_filter] = self.client.subscribe(topic_filter, **options)
        if not self._run_until(lambda: len(self._granted) == len(filters), cancelled, ANSWER_SECONDS):
            raise BrokerError(f"{self.broker} did not answer the subscription: {self.farewell}")
        return {topic_filter: self._granted[packet_id] for topic_filter, packet_id in requests.items()}

    def turn(self) -> bool:
        """Send and receive what is ready, waiting a little if nothing is. False once the connection has ended."""
        self.just_received = []
        alive = not self.client.want_write() or self.client.loop_write() == paho.MQTT_ERR_SUCCESS
        alive = alive and self.client.loop(0.2) == paho.MQTT_ERR_SUCCESS
        # A clean session acknowledges each message as it comes, though that is sent only in the next turn.
        self.window = max(self.window, len(self.unacknowledged) if self._persistent else sum(self.just_received))
        return alive

    def hurry(self) -> None:
        """A broker without TCP_NODELAY would hold the next reading until our kernel acknowledged its PUBACK."""
        if hasattr(socket, "TCP_QUICKACK") and not self.client.want_write():  # What we write acknowledges it too.
            self._set_option(socket.TCP_QUICKACK)

    def leave(self) -> None:
        """Send what is queued, acknowledgements too, and say goodbye."""
        self.client.disconnect()
        deadline = time.monotonic() + 2
        while self.turn() and time.monotonic() < deadline:
            pass

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        del self.client  # Its callbacks refer to us, and the cycle would keep its wake-up sockets open.

    def _run_until(self, done: Callable[[], bool], cancelled: Callable[[], bool], patience: float) -> bool:
        self._heard = time.monotonic()
        while not done() and not cancelled() and time.monotonic() < self._heard + patience and self.turn():
            pass
        return done()

    def _set_option(self, option: int) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, option, 1)

    def _opened(self, _client: paho.Client, _data: None, stream: Any) -> None:
        self._socket = tcp_socket(stream)
        self._set_option(socket.TCP_NODELAY)

    def _answered(self, _client: paho.Client, _data: None, flags: Any, code: ReasonCode, limits: Any) -> None:
        self._answer, self.resumed, self.limits = code, flags.session_present, limits

    def _disconnected(self, _client: paho.Client, _data: None, flags: Any, code: ReasonCode, _: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self.farewell = f"the broker ended the connection ({code})"

    def _received(self, client: paho.Client, _data: None, raw: paho.MQTTMessage) -> None:
        self.just_received.append(raw.qos)
        try:
            topic = raw.topic
        except UnicodeDecodeError:
            client.ack(raw.mid, raw.qos)
            return
        if raw.qos:
            self.unacknowledged.add(raw.mid)
        message = Message(
            topic, bytes(raw.payload), raw.retain, raw.qos, raw.mid, raw.dup, time.time(), client, self.unacknowledged
        )
        is_unwanted = self._wanted and not any(filter_pattern(text).match(topic) for text in self._wanted)
        if is_unwanted or self._is_second_copy(message, getattr(raw.properties, "SubscriptionIdentifier", ())):
            message.ack()
        else:
            self._on_message(message)
        self._heard = time.monotonic()  # An answer may be queued behind a long backlog.

    def _is_second_copy(self, message: Message, filter_numbers: Any) -> bool:
        """Copies for overlapping filters come back to back. A true repeat comes through the same filter again."""
        if not filter_numbers:
            return False
        content = (message.topic, message.payload)
        is_copy = content == self._latest and self._latest_filters.isdisjoint(filter_numbers)
        if not is_copy:
            self._latest, self._latest_filters = content, set()
        self._latest_filters.update(filter_numbers)
        return is_copy


def _explain(broker: Broker, error: OSError) -> BrokerError:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code == _CERTIFICATE_NOT_YET_VALID:  # A machine with no battery boots in the past.
            return BrokerError(f"the certificate of {broker} is not valid yet; is this machine's clock right?")
        cure = "use the host name that it was issued for" if "mismatch" in str(error) else "check the CA file"
        return BrokerError(
            f"the certificate of {broker} is not trusted ({error.verify_message.rstrip('.')}); {cure}", refused=True
        )
    if isinstance(error, ssl.SSLError) or (broker.tls and isinstance(error, ConnectionResetError)):
        return BrokerError(
            f"the TLS handshake with {broker} failed ({getattr(error, 'reason', None) or error.strerror}); "
            "is that its TLS port, and does it accept our client certificate?"
        )
    if isinstance(error, paho.WebsocketConnectionError):
        return BrokerError(f"{broker} did not accept a WebSocket; check the port and the path")
    return BrokerError(f"cannot reach {broker} ({error.strerror or error}); is the broker running there?")


def _refusal(broker: Broker, code: ReasonCode) -> BrokerError:
    if code.value == _BAD_PROTOCOL:
        return NotUnderstood(f"{broker} speaks neither MQTT 5 nor 3.1.1", refused=True)
    if code.value in (_NO_RETAIN, _NO_QOS):
        return WillRefused(f"{broker} refused the connection ({code})", for_retain=code.value == _NO_RETAIN)
    if code.value not in (_BAD_LOGIN, _NOT_AUTHORIZED):
        return BrokerError(f"{broker} refused the connection ({code})", refused=code.value in (_BAD_CLIENT_ID, _BANNED))
    if broker.password:
        return BrokerError(
            f"{broker} refused the login of {broker.username!r}: wrong user name or password", refused=True
        )
    return BrokerError(
        f"{broker} wants a user name and password: "
        f"write {broker.scheme}://USER@{broker.host}:{broker.port} and set {PASSWORD_VARIABLE}",
        refused=True,
    )
