"""Publishes within the broker's limits, and sends again what a lost connection left unconfirmed."""

import threading

from .quarantine import Quarantine
from .send_queue import Outgoing, SendQueue
from .session import Session
from .topics import MAX_TOPIC_BYTES
from .trouble import TroubleLog

SEND_WINDOW = 100
_BAD_TOPIC = 144


class Sender:
    """Any thread may `post` and `flush`. The rest is for the connection's thread, which must be the one given."""

    def __init__(self, thread: threading.Thread, trouble: TroubleLog) -> None:
        self._thread, self._trouble = thread, trouble
        self.queue = SendQueue()
        self.quarantine = Quarantine()
        self._in_flight: dict[int, Outgoing] = {}
        self._session: Session | None = None
        self._window = SEND_WINDOW
        self._changed = threading.Condition()

    @property
    def waiting(self) -> int:
        return len(self.queue) + len(self._in_flight)

    def post(self, *messages: Outgoing) -> bool:
        """False if there was no room for one."""
        for topic in (message.topic for message in messages):
            if not 0 < len(topic.encode()) <= MAX_TOPIC_BYTES or "+" in topic or "#" in topic:
                raise ValueError(f"cannot publish to {topic[:200]!r}: a topic takes 1 to 65,535 bytes and no wildcard")
        with self._changed:
            accepted = [self.queue.add(message, connected=self._session is not None) for message in messages]
            self._send_waiting()
            # A lone message need not wait for our thread to wake. Inside a callback, a write could deadlock paho.
            if self._session and self.waiting == 1 and threading.current_thread() is not self._thread:
                self._session.client.write_now()
        return all(accepted)

    def flush(self, timeout: float | None, down_to: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self.waiting <= down_to or not self._session, timeout)
            return self.waiting <= down_to

    def attach(self, session: Session) -> None:
        with self._changed:
            self._session = session
            self._window = min(SEND_WINDOW, getattr(session.limits, "ReceiveMaximum", SEND_WINDOW))
            self._send_waiting()

    def detach(self, session: Session) -> None:
        with self._changed:
            self._session = None
            if verdict := self.quarantine.hung_up({message.topic for message in self._in_flight.values()}):
                self._trouble.warn(verdict, "%s hangs up on %s", session.broker, verdict)
            self.queue.put_back(list(self._in_flight.values()))
            self._in_flight.clear()
            self._changed.notify_all()

    def settle(self, session: Session) -> None:
        """Handle confirmations here, since paho holds its own lock while it reports one."""
        answered, delivered = [], []
        with self._changed:
            while session.confirmed:
                packet_id, answer = session.confirmed.popleft()
                if not (message := self._in_flight.get(packet_id)):
                    continue
                self.quarantine.confirmed(message.topic)
                if answer.value == _BAD_TOPIC:
                    self.quarantine.too_long(message.topic)
                    if self.quarantine.spelling(message.topic) != message.sent_as:
                        self.queue.put_back([self._in_flight.pop(packet_id)])
                        continue
                answered.append(packet_id)
                if answer.is_failure:
                    self.queue.dropped += 1
                    self._trouble.warn(
                        "publish", "%s refused a message for %r (%s)", session.broker, message.topic, answer
                    )
                elif message.on_delivered:
                    delivered.append(message.on_delivered)
        for on_delivered in delivered:
            self._trouble.call(on_delivered)
        with self._changed:  # Only now, so that `flush` waits for those calls.
            for packet_id in answered:
                self._in_flight.pop(packet_id, None)
            self._send_waiting()
            self._changed.notify_all()

    def retry_held(self) -> None:
        if self.quarantine.held:
            with self._changed:
                for topic in self.quarantine.release():
                    self.queue.bring_back(topic)
                self._send_waiting()

    def _send_waiting(self) -> None:
        if not (session := self._session):
            return
        while len(self._in_flight) < self._window and self.queue:
            topic = self.queue.peek().topic
            if topic in self.quarantine.held:
                self.queue.set_aside()
                continue
            first = next(iter(self._in_flight.values()), None)
            if first and (self.quarantine.suspects(topic) or self.quarantine.suspects(first.topic)):
                return
            message = self.queue.take()
            if message.size > getattr(session.limits, "MaximumPacketSize", message.size):
                self.queue.dropped += 1
                self._trouble.warn("size", "a message for %r is larger than %s accepts", topic, session.broker)
                continue
            retain = message.retain and bool(getattr(session.limits, "RetainAvailable", True))
            qos = min(message.qos, getattr(session.limits, "MaximumQoS", 1))
            message.sent_as = self.quarantine.spelling(topic)
            self._in_flight[session.client.send(message.sent_as, message.payload, qos, retain)] = message
