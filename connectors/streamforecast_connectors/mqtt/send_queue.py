"""What waits to be published, in bounded memory."""

import itertools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

BACKLOG_BYTES = 16 << 20  # Past this, a topic keeps only its newest replaceable message.
MAX_BYTES = 64 << 20  # Past this, messages are refused; the last quarter is kept for those that are not replaceable.
_OVERHEAD_BYTES = 300


@dataclass(slots=True)
class Outgoing:
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    replaceable: bool = False
    on_delivered: Callable[[], object] | None = None
    sent_as: str = ""  # the topic, or its shortened form

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload) + _OVERHEAD_BYTES


class SendQueue:
    """First in, first out. The caller holds the lock."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[str | int, Outgoing] = OrderedDict()
        self._set_aside: dict[str, list[Outgoing]] = {}  # by topic
        self._serials = itertools.count()
        self.size = 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, message: Outgoing, *, connected: bool) -> bool:
        newest_only = message.replaceable and (not connected or self.size > BACKLOG_BYTES)
        key = message.topic if newest_only else next(self._serials)
        if older := self._waiting.pop(key, None):
            self.size -= older.size
            self.dropped += 1
        if self.size + message.size > (MAX_BYTES * 3 // 4 if message.replaceable else MAX_BYTES):
            self.dropped += 1
            return False
        self._waiting[key] = message
        self.size += message.size
        return True

    def peek(self) -> Outgoing:
        return next(iter(self._waiting.values()))

    def set_aside(self) -> None:
        """Let the others pass the first message. It is kept until `bring_back`, unless a newer one will replace it."""
        if (message := self.take()).replaceable:
            self.dropped += 1
        else:
            self._set_aside.setdefault(message.topic, []).append(message)
            self.size += message.size

    def bring_back(self, topic: str) -> None:
        messages = self._set_aside.pop(topic, [])
        self.size -= sum(message.size for message in messages)
        self.put_back(messages)

    def take(self) -> Outgoing:
        _, message = self._waiting.popitem(last=False)
        self.size -= message.size
        return message

    def put_back(self, unconfirmed: list[Outgoing]) -> None:
        """Queue what was on its way ahead of the rest."""
        messages = [*unconfirmed, *self._waiting.values()]
        self.size -= sum(message.size for message in self._waiting.values())
        self._waiting.clear()
        for message in messages:
            self.add(message, connected=False)
