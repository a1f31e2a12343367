"""Finds the topics that make a broker hang up, so that they block no others."""

import math
import time
from collections import Counter

from .topics import SAFE_BYTES, SAFE_LEVELS, shorten

STRIKES = 3
HOLD_SECONDS = 300.0


class Quarantine:
    """A broker gives no reason for hanging up. So a topic that was on its way is a suspect, and is then sent alone.

    If the broker goes on hanging up, a long or deep topic is from then on shortened, as are all like it. Any other,
    which its access rules may forbid, is held back for a while.
    """

    def __init__(self) -> None:
        self._strikes: Counter[str] = Counter()
        self._levels = self._bytes = math.inf  # the least that were too many
        self.held: dict[str, float] = {}  # until when, by topic

    def suspects(self, topic: str) -> bool:
        return topic in self._strikes

    def spelling(self, topic: str) -> str:
        is_too_much = topic.count("/") + 1 >= self._levels or len(topic.encode()) >= self._bytes
        return shorten(topic) if is_too_much else topic

    def confirmed(self, topic: str) -> None:
        self._strikes.pop(topic, None)

    def hung_up(self, topics: set[str]) -> str | None:
        """Note the topics that were on their way. Return what is now done about one, if anything."""
        self._strikes.update(topics)
        if len(topics) != 1 or self._strikes[topic := next(iter(topics))] < STRIKES:
            return None
        if self.too_long(topic):
            del self._strikes[topic]
            return f"{topic!r}, so it is sent as {shorten(topic)!r}"
        self.held[topic] = time.monotonic() + HOLD_SECONDS
        return f"{topic!r}, so it is held back and tried again later; check the broker's access rules"

    def too_long(self, topic: str) -> bool:
        """Take a refusal to be for the topic's depth or length, if it can be."""
        if self.spelling(topic) != topic or shorten(topic) == topic:
            return False
        if (levels := topic.count("/") + 1) > SAFE_LEVELS:
            self._levels = levels
        if (size := len(topic.encode())) > SAFE_BYTES:
            self._bytes = size
        return True

    def release(self) -> list[str]:
        """The topics that are due for another try."""
        due = [topic for topic, until in self.held.items() if until <= time.monotonic()]
        for topic in due:
            del self.held[topic]
        return due
