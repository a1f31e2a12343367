"""What keeps the daemon from watching at all. No stream can raise an alert about that."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from streamforecast.daemon.sinks.base import Json
from streamforecast.monitor.sentences import rough_duration

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

GRACE_SECONDS = 60.0  # A broker that restarts is back sooner.
# By kind: what is wrong, and what is said when it is over.
WORDS = {
    "broker": ("the MQTT broker is away", "the MQTT broker is back"),
    "storage": ("readings cannot be stored", "readings are stored again"),
}


class Outages:
    """Makes one message when an outage has lasted, and one when it is over. They look like alerts with no stream.

    They are kept under `key` in the journal, so that a restart neither repeats nor loses one.
    """

    def __init__(self, service: "Service", key: str) -> None:
        self._service, self._key = service, key
        self._latest: dict[str, Json] = service.store.journal.fact(key, {})
        self._unsent = [message for message in self._latest.values() if not message["sent"]]
        self._began: dict[str, float] = {}

    def news(self) -> list[Json]:
        news, self._unsent, now, causes = self._unsent, [], self._service.clock.now(), self._causes()
        self._began = {kind: self._began.get(kind, now) for kind in causes}
        for kind, (wrong, over) in WORDS.items():
            latest = self._latest.get(kind)
            told = latest if latest and not latest["closed"] else None
            if told and kind not in causes:
                span = rough_duration(max(round(time.time() - told["began"]), 1))
                news.append(self._note(told, subject=over, closed="recovered", message=f"After {span}, {over}."))
            elif not told and now - self._began.get(kind, now) > GRACE_SECONDS:
                began = time.time() - (now - self._began[kind])
                alert = {"stream": None, "id": kind, "kind": kind, "severity": "critical", "began": began}
                news.append(
                    self._note(alert, subject=wrong, closed=None, message=f"No alerts can come: {causes[kind]}")
                )
        return news

    def mark_sent(self) -> None:
        if not all(message["sent"] for message in self._latest.values()):
            self._latest = {kind: each | {"sent": True} for kind, each in self._latest.items() if not each["closed"]}
            self._save()

    def _causes(self) -> dict[str, str]:
        causes, connection = {}, self._service.connection
        if connection and not connection.ready:
            causes["broker"] = str(connection.problem or f"{connection.broker} does not answer")
        if "readings" in self._service.store.failing:
            causes["storage"] = "the daemon's disk or memory is full"
        return causes

    def _note(self, alert: Json, **news: str | None) -> Json:
        when = time.time() if news["closed"] else alert["began"]
        self._latest[alert["kind"]] = (
            alert | news | {"time": datetime.fromtimestamp(when, UTC).isoformat(), "sent": False}
        )
        self._save()
        return self._latest[alert["kind"]]

    def _save(self) -> None:
        with suppress(OSError):  # The disk may be the trouble.
            self._service.store.journal.set_fact(self._key, self._latest or None)
