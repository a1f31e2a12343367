"""How each stream stands now, whether or not its model is in memory."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import orjson

from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.web.trail import Trail
from streamforecast.daemon.storage.alert_log import AlertLog, Trouble
from streamforecast.daemon.workers.stream import Phase, Stream

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service


class Board:
    def __init__(self, service: "Service", log: AlertLog, trails: Mapping[str, Trail]) -> None:
        self._service, self._log, self._trails = service, log, trails
        self._troubles: dict[int, Trouble] = {}
        self._headlines: dict[Stream, tuple[bytes | None, Json]] = {}  # so that each forecast is decoded once

    def forecasts(self) -> Iterator[tuple[str, bytes]]:
        """The latest message of each stream that has one."""
        return ((one.name, one.last_known.forecast) for one in self._service.scheduler.all() if one.last_known.forecast)

    def summaries(self, seconds: float) -> list[Json]:
        """Alerts that closed within this many seconds count as recent."""
        now = self._service.clock.now()
        self._headlines = {stream: known for stream, known in self._headlines.items() if not stream.forgotten}
        with suppress(OSError):  # Health tells of a damaged journal, and the list and the metrics must go on.
            self._troubles = self._log.troubles(now - seconds)
        return [
            self._summary(one, self._troubles.get(one.id) or Trouble(), now) for one in self._service.scheduler.all()
        ]

    def _summary(self, stream: Stream, trouble: Trouble, now: float) -> Json:
        forecast, time, muted_until, _ = stream.last_known
        if (known := self._headlines.get(stream)) is None or known[0] is not forecast:
            message = orjson.loads(forecast or b"{}")
            headline = {key: message.get(key) for key in ("mode", "steps_seen", "skill", "coverage")}
            known = self._headlines[stream] = forecast, headline
        muted = muted_until is not None and muted_until > now
        return {
            "name": stream.name,
            "health": _health(stream, trouble, muted, known[1]["mode"]),
            "alerts": trouble.open,
            "recent": trouble.closed,
            "last_closed": trouble.last_closed,
            "muted_until": muted_until if muted else None,
            "age_seconds": None if time is None else round(max(now - time, 0), 1),
            "changes": [stream.unsaved.changes, (trail := self._trails.get(stream.name)) and trail.newest],
            **known[1],
        }


def _health(stream: Stream, trouble: Trouble, muted: bool, mode: str | None) -> str:
    if stream.phase in (Phase.REFUSED, Phase.SUSPENDED):
        return "stopped"
    if muted:
        return "muted"
    if trouble.open:
        return "silent" if "silent" in trouble.open else "alert"
    if trouble.unacknowledged:
        return "recovered"
    return "waiting" if mode is None else "warming_up" if mode == "warming_up" else "watching"
