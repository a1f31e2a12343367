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
    attempts: int = 0

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload) + _OVERHEAD_BYTES


class SendQueue:
    """First in, first out. The caller holds the lock."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[str | int, Outgoing] = OrderedDict()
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

    def take(self) -> Outgoing:
        _, message = self._waiting.popitem(last=False)
        self.size -= message.size
        message.attempts += 1
        return message

    def put_back(self, unconfirmed: list[Outgoing]) -> None:
        """After a lost connection, queue what was on its way ahead of the rest."""
        # A broker may hang up on a message that it dislikes, so a replaceable one gets only a second try.
        worth_resending = [message for message in unconfirmed if not message.replaceable or message.attempts < 2]
        self.dropped += len(unconfirmed) - len(worth_resending)
        messages = [*worth_resending, *self._waiting.values()]
        self._waiting.clear()
        self.size = 0
        for message in messages:
            self.add(message, connected=False)
