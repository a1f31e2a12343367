"""Writes forecasts to InfluxDB, each point at the time that it is for."""

import base64
import bisect
import functools
import http.client
import re
import ssl
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from streamforecast.daemon.config import InfluxDb
from streamforecast.daemon.sinks.backlog import Backlog
from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.streams import target_times

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

WRITE_SECONDS, LAST_RETRY_SECONDS, PATIENCE_SECONDS = 1.0, 30.0, 4.0
BATCH_LINES, BACKLOG_CHARACTERS = 5000, 32 << 20
_BAD_POINTS = (400, 413, 422)  # Sending these again would not help.
_PATH = ("point", "lower", "upper")
# Line protocol has no spelling for a line break, and its versions disagree about backslashes.
_UNWRITABLE = re.compile(r"[\\\x00-\x1f\x7f]|%(?=[0-9A-Fa-f]{2})")


class _Path(NamedTuple):
    message: Json
    times: list[float]


class InfluxDbSink(Sink):
    """A newer forecast overwrites an older one's points, so only the points that will stay are queued."""

    def __init__(self, service: "Service") -> None:
        super().__init__(service)
        assert service.config.influxdb
        self._client = _WriteApi(service.config.influxdb)
        self._latest: dict[str, _Path] = {}
        self._unwritten: set[str] = set()  # the streams whose latest path is still to be queued
        self._backlog = Backlog(Path(f"{service.store.journal.path}-for-influxdb"), BACKLOG_CHARACTERS)
        self._due = self._retry_seconds = 0.0
        self._writing = threading.Lock()

    def start(self) -> None:
        self._backlog.load()

    def forecast(self, message: Json) -> None:
        if not message["time"]:
            return
        name, now = message["stream"], datetime.fromisoformat(message["time"]).timestamp()
        before, period, channels = self._latest.get(name), message["period_seconds"], message["channels"]
        horizon = max((len(channel["point"]) for channel in channels.values()), default=0)
        times = target_times(now, period, horizon, self.service.config.timezone) if period else []
        if before and times:
            times = [_nearest(before.times, target, period / 2) for target in times]
        if before and name in self._unwritten:
            self._queue(_path_lines(before, bisect.bisect_left(before.times, times[0]) if times else None))
        self._latest[name] = path = _Path(message, times)
        self._unwritten.add(name)
        self._queue(_lasting_lines(path, now))

    def tick(self) -> None:
        with self._writing:
            if is_due := time.monotonic() >= self._due:
                self._write()
            if is_due or self._retry_seconds:
                self._save()

    def close(self) -> None:
        """What InfluxDB has not taken, it gets after the next start."""
        if self._writing.acquire(timeout=PATIENCE_SECONDS):
            if not self._retry_seconds:
                self._write()
            self._queue_paths()
            self._save()

    def _save(self) -> None:
        """While InfluxDB keeps up, nothing goes to our disk."""
        try:
            self._backlog.save()
        except OSError as error:
            self.service.health.warn("sink_errors", f"cannot store what waits for InfluxDB: {error}", key="backlog")

    def _write(self) -> None:
        """It keeps its own time between tries, since forecasts must go on being taken."""
        if not self._retry_seconds:  # In an outage, paths would only be overwritten by later ones.
            self._queue_paths()
        health, until = self.service.health, time.monotonic() + WRITE_SECONDS
        try:
            while self._backlog and time.monotonic() < until:
                batch = self._backlog.first(BATCH_LINES)
                if refusal := self._client.write("".join(batch)):
                    health.warn("sink_errors", f"InfluxDB refused some points: {refusal}", key="InfluxDB")
                self._backlog.remove(len(batch))
            self._retry_seconds = 0.0
            health.set_problem("InfluxDB", None)
        except OSError as error:
            self._retry_seconds = min(2 * self._retry_seconds or WRITE_SECONDS, LAST_RETRY_SECONDS)
            health.set_problem("InfluxDB", f"InfluxDB takes no forecasts, so they wait: {error}")
        self._due = time.monotonic() + (self._retry_seconds or (0 if self._backlog else WRITE_SECONDS))

    def _queue_paths(self) -> None:
        while self._unwritten:
            self._queue(_path_lines(self._latest[self._unwritten.pop()]))

    def _queue(self, lines: Iterable[str]) -> None:
        if dropped := self._backlog.add(filter(None, lines)):
            self.service.health.warn(
                "dropped_points", "too much waits for InfluxDB, so the oldest goes", amount=dropped
            )


class _WriteApi:
    """It follows no redirect and uses no proxy, so the token goes to the configured address alone."""

    def __init__(self, settings: InfluxDb) -> None:
        url, self._token = urlsplit(settings.url), settings.read_token()
        if settings.bucket:
            path, query = "api/v2/write", {"bucket": settings.bucket, "org": settings.org or ""}
        else:
            path, query = "write", {"db": settings.database or ""}
        self._path = f"{quote(url.path.rstrip('/'), '/%')}/{path}?{urlencode(query | {'precision': 'ms'})}"
        self._headers = {"Content-Type": "text/plain; charset=utf-8"}
        if settings.username:
            login = base64.b64encode(f"{settings.username}:{self._token or ''}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        elif self._token:
            self._headers["Authorization"] = f"Token {self._token}"
        self._connection = http.client.HTTPConnection(url.netloc, timeout=PATIENCE_SECONDS)
        if url.scheme == "https":
            try:
                context = ssl.create_default_context(cafile=settings.ca_file)
            except OSError as error:
                raise ValueError(f"influxdb.ca_file: cannot read {settings.ca_file}: {error.strerror}") from None
            self._connection = http.client.HTTPSConnection(url.netloc, timeout=PATIENCE_SECONDS, context=context)

    def write(self, lines: str) -> str | None:
        """Return why it refused some of them for good, if it did. Raises OSError if they should be sent again."""
        try:
            with closing(self._connection) as connection:
                connection.request("POST", self._path, lines.encode(), self._headers)
                answer = connection.getresponse()
                text = answer.read(1 << 16).decode(errors="replace")
        except http.client.HTTPException as error:
            raise OSError(f"it gave no HTTP answer ({type(error).__name__})") from None
        if 200 <= answer.status < 300:
            return None
        for secret in filter(None, (self._token, self._headers.get("Authorization"))):
            text = text.replace(secret, "***")
        reason = f"{answer.status} {text.strip()[:200]}"
        if answer.status in _BAD_POINTS:
            return reason
        raise OSError(reason)


def _nearest(times: list[float], target: float, reach: float) -> float:
    """Off a grid, each forecast has times of its own. It takes the last one's, or it would overwrite nothing."""
    index = bisect.bisect_right(times, target - reach)
    return times[index] if index < len(times) and times[index] < target + reach else target


def _lasting_lines(path: _Path, now: float) -> Iterator[str]:
    """The reading, and the end of the horizon: no later forecast has a point under these names and times."""
    for series, channel in _series(path.message):
        yield _line(series, {"reading": channel["reading"]}, now)
        if path.times:
            yield _line(series, {f"horizon_{key}": channel[key][-1] for key in _PATH}, path.times[-1])


def _path_lines(path: _Path, steps: int | None = None) -> Iterator[str]:
    for series, channel in _series(path.message):
        for step, target in enumerate(path.times[:steps]):
            yield _line(series, {key: channel[key][step] for key in _PATH}, target)


def _series(message: Json) -> Iterator[tuple[str, Json]]:
    stream = _tag(message["stream"])
    return ((f"forecast,channel={_tag(name)},stream={stream}", each) for name, each in message["channels"].items())


def _line(series: str, fields: dict[str, float | None], seconds: float) -> str:
    known = ",".join(f"{key}={value!r}" for key, value in fields.items() if value is not None)
    return known and f"{series} {known} {round(seconds * 1000)}\n"


@functools.lru_cache(1 << 15)
def _tag(name: str) -> str:
    return re.sub(r"[, =]", r"\\\g<0>", _UNWRITABLE.sub(lambda match: quote(match[0]), name))
