"""Tells people of alerts, through Apprise. Alerts that come close together make one message."""

import math
import time
from concurrent.futures import Future
from datetime import datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Self

from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.daemon.sinks.notifications.destination import Destination, destinations
from streamforecast.daemon.sinks.notifications.digest import digest, rank
from streamforecast.daemon.sinks.notifications.outages import Outages
from streamforecast.monitor import SEVERITIES

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

MOST_WAITING = 20_000  # alerts in one message; the rest stay in the outbox until it has gone
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1.0, 60.0
CRITICAL_SHARE = 0.2  # of `group`, for which a critical alert waits
SPACING = 4  # times that wait, from one message to the next
# Streams that lose their network fall silent over one period, which is a tenth of the silence that raises an alert.
SILENCE_SHARE, MOST_SILENCE_SECONDS = 0.15, 1200.0


class NotificationSink(Sink):
    """One for each destination, so that each has its own thread and cursor."""

    def __init__(self, service: "Service", destination: Destination) -> None:
        super().__init__(service)
        self.name = f"notifications to {destination.name}"
        self._destination, self._settings = destination, destination.settings
        self._waiting: list[Json] = []
        self._sent: Future[None] = Future()  # Until it is done, the cursor stays before all that waits.
        self._due, self._last_sent, self._retry_seconds = math.inf, -math.inf, 0.0
        self._sending = False
        self._spreads: dict[str, float] = {}  # of silent streams, which come back over one period too
        self._outages = Outages(service, f"outages for {self.name}")

    @classmethod
    def build(cls, service: "Service") -> list[Self]:
        return [cls(service, destination) for destination in destinations(service.config)]

    @property
    def ready(self) -> bool:
        return not self._sending and len(self._waiting) < MOST_WAITING

    def alert(self, message: Json) -> Future[None] | None:
        if not self._wants(message):
            return None
        self._waiting.append(message)
        if not self._retry_seconds:
            self._due = min(self._due, self._deadline(message))
        return self._sent

    def tick(self) -> None:
        if not self.service.scheduler.closing:
            for message in self._outages.news():
                self.alert(message)
        last_chance = self.service.scheduler.closing and not self._retry_seconds
        if self._waiting and (time.monotonic() >= self._due or last_chance):
            self._send()

    def _wants(self, message: Json) -> bool:
        settings, stream = self._settings, message["stream"]
        if message["closed"] and (not settings.closed or message["kind"] == "finished"):
            return False
        named = stream is None or any(stream == pattern or fnmatchcase(stream, pattern) for pattern in settings.streams)
        least = settings.severity or ("info" if message["kind"] == "finished" else "warning")
        return named and rank(message) >= SEVERITIES.index(least)

    def _deadline(self, message: Json) -> float:
        """When the message that holds this alert must go."""
        urgent = message.get("severity") == "critical" and not message["closed"]
        wait = self._settings.group * (CRITICAL_SHARE if urgent else 1)
        earliest = self._last_sent + SPACING * wait
        if message["kind"] == "silent" and message["closed"]:
            wait = self._spreads.pop(message["stream"], wait)
        elif message["kind"] == "silent" and message["time"] and message["since_time"]:
            silence = datetime.fromisoformat(message["time"]) - datetime.fromisoformat(message["since_time"])
            wait = max(wait, min(SILENCE_SHARE * silence.total_seconds(), MOST_SILENCE_SECONDS))
            self._spreads[message["stream"]] = wait
        return max(time.monotonic() + wait, earliest)

    def _send(self) -> None:
        """It keeps its own time between tries, so that new alerts join those that wait."""
        health, self._sending = self.service.health, True
        try:
            self._destination.send(*digest(self._waiting, self.service.config.zone, self._destination.room))
        except OSError as error:
            self._retry_seconds = min(2 * self._retry_seconds or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
            self._due = time.monotonic() + self._retry_seconds
            health.set_problem(f"{self.name} failing", f"{self.name} wait, and are tried again: {error}")
        else:
            self._sent.set_result(None)
            self._outages.mark_sent()
            self._waiting, self._sent = [], Future()
            self._due, self._last_sent, self._retry_seconds = math.inf, time.monotonic(), 0.0
            health.count("notifications")
            health.set_problem(f"{self.name} failing", None)
        finally:
            self._sending = False
