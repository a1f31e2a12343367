"""What the page shows, kept from the daemon's forecast and alert messages."""

import math
import threading
import time
from array import array
from collections import deque
from typing import Any, NamedTuple

from streamforecast.daemon.sinks.base import Json

ROWS = 240  # Of each stream, for its charts.
CLOSED_ALERTS = 20
CHANNELS_A_PAGE = 12
# What is kept of a channel on each row. "next" is its forecast for one step ahead, "last" for the end of the horizon.
SERIES = ("reading", "next_point", "next_lower", "next_upper", "last_point", "last_lower", "last_upper")


class ChartRow(NamedTuple):
    """Packed numbers, since a thousand streams have a quarter of a million rows."""

    number: int
    time: str | None
    channels: array
    sources: array
    weights: array


class StreamView:
    def __init__(self) -> None:
        self.latest: Json = {}
        self.arrived: float | None = None
        self.rows: deque[ChartRow] = deque(maxlen=ROWS)
        self.open: dict[int, Json] = {}
        self.closed: deque[Json] = deque(maxlen=CLOSED_ALERTS)


class Board:
    """Safe from any thread. Its lock is held only to copy references, so a reader never makes the daemon wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: dict[str, StreamView] = {}

    def forecast(self, message: Json) -> None:
        """Take a forecast message, which must not be changed afterwards."""
        values: list[float | None] = []
        for channel in message["channels"].values():
            point, lower, upper = channel["point"], channel["lower"], channel["upper"]
            values += (channel["reading"], point[0], lower[0], upper[0], point[-1], lower[-1], upper[-1])
        sources, weights = message.get("sources") or [], [*(message.get("weights") or {}).values()]
        row = ChartRow(message["row"], message["time"], _pack(values), _pack(sources), _pack(weights))
        with self._lock:
            stream = self._stream(message["stream"])
            stream.latest, stream.arrived = message, time.monotonic()
            stream.rows.append(row)

    def alert(self, message: Json) -> None:
        with self._lock:
            stream = self._stream(message["stream"])
            if message["closed"]:
                stream.open.pop(message["id"], None)
                stream.closed.appendleft(message)
            else:
                stream.open[message["id"]] = message

    def _stream(self, name: str) -> StreamView:
        return self._streams.get(name) or self._streams.setdefault(name, StreamView())

    def _all(self) -> list[tuple[str, StreamView]]:
        with self._lock:
            return list(self._streams.items())

    def forecasts(self) -> list[Json]:
        return [stream.latest for _, stream in self._all() if stream.latest]

    def latest(self, name: str) -> Json | None:
        return (stream.latest or None) if (stream := self._streams.get(name)) else None

    def summaries(self) -> list[Json]:
        return [self._summary(name, stream) for name, stream in self._all()]

    def _summary(self, name: str, stream: StreamView) -> Json:
        with self._lock:
            latest, kinds = stream.latest, [alert["kind"] for alert in stream.open.values()]
        return {
            "name": name,
            "health": "silent" if "silent" in kinds else "alert" if kinds else latest.get("mode", "watching"),
            "alerts": kinds,
            "age_seconds": None if stream.arrived is None else round(time.monotonic() - stream.arrived, 1),
            **{key: latest.get(key) for key in ("steps_seen", "skill", "coverage")},
        }

    def detail(self, name: str, page: int) -> Json | None:
        """A stream's recent past, for one page of its channels."""
        if (stream := self._streams.get(name)) is None:
            return None
        with self._lock:
            latest, rows, alerts = stream.latest, list(stream.rows), [*reversed(stream.open.values()), *stream.closed]
        channels = list(enumerate(latest.get("channels", {}).items()))
        values, sources, weights = ([getattr(row, part) for row in rows] for part in ChartRow._fields[2:])
        return {
            **self._summary(name, stream),
            "alerts": alerts,
            "period_seconds": latest.get("period_seconds"),
            "level": latest.get("level"),
            "rows": [row.number for row in rows],
            "times": [row.time for row in rows],
            "pages": math.ceil(len(channels) / CHANNELS_A_PAGE),
            "channels": [
                {
                    **now,
                    "name": channel,
                    "past": {series: _column(values, c * len(SERIES) + s) for s, series in enumerate(SERIES)},
                }
                for c, (channel, now) in channels[page * CHANNELS_A_PAGE :][:CHANNELS_A_PAGE]
            ],
            "sources": [_column(sources, s) for s in range(len((latest.get("sources") or [])[:CHANNELS_A_PAGE]))],
            "weights": [{"name": n, "y": _column(weights, e)} for e, n in enumerate(latest.get("weights") or {})],
        }


def _pack(values: list[Any]) -> array:
    return array("d", [math.nan if value is None else value for value in values])


def _column(rows: list[array], index: int) -> list[float | None]:
    """None for a missing value, and on rows from before the channel joined."""
    return [row[index] if index < len(row) and math.isfinite(row[index]) else None for row in rows]
