"""Recognises an MQTT message that was journalled, but whose acknowledgement never reached the broker."""

import hashlib
import sys
from collections import OrderedDict

from streamforecast_connectors.mqtt import Message

from streamforecast.daemon.storage.journal import Journal

# Well above the messages that can be unacknowledged at once, and well below the 65,535 after which ids repeat.
WINDOW = 4000


class Receipts:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._session: int = journal.fact("session", 0)
        self._entries = OrderedDict(journal.receipts(WINDOW))
        self.first_entry = next(iter(self._entries.values()), sys.maxsize)  # The journal keeps those from here on.

    def new_session(self) -> bool:
        """Packet ids start again, so older receipts must match nothing. True if there was a session before."""
        self._journal.set_fact("session", self._session + 1)
        self._session += 1
        return self._session > 1

    def of(self, message: Message) -> int:
        """Equal payloads are normal, and the dup flag is also set on messages never seen: only the id tells."""
        head = f"{self._session} {message.packet_id} {message.topic}\0".encode()
        return int.from_bytes(hashlib.blake2b(head + message.payload, digest_size=8).digest(), signed=True)

    def __contains__(self, receipt: int) -> bool:
        return receipt in self._entries

    def add(self, receipt: int, entry: int) -> None:
        self._entries[receipt] = self._entries.pop(receipt, entry)
        if len(self._entries) > WINDOW:
            self._entries.popitem(last=False)
        self.first_entry = next(iter(self._entries.values()))
