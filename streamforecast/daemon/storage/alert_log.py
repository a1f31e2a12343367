"""The alerts as people look them up: one row for each, open or closed, with its present state and its note."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.schema import alert_log_table
from streamforecast.streams import parse_duration
from streamforecast.streams.messages import present_fields

if TYPE_CHECKING:
    from streamforecast.monitor import Alert

Json = dict[str, Any]
Since = str | float | timedelta | datetime | None

MAX_NOTE_LENGTH = 2000
MOST_SPANS = 5000
_COLUMNS = "stream, alert, message, present, opened, acknowledged, note"
_READABLE = "json_valid(message) AND json_valid(present)"


class Trouble(NamedTuple):
    """A stream's alerts, in short."""

    open: tuple[str, ...] = ()  # their kinds
    closed: int = 0
    unacknowledged: int = 0  # of those that closed
    last_closed: float | None = None


class Span(NamedTuple):
    id: int
    start: float
    end: float  # inf while it is open
    channels: list[str]


class AlertLog:
    """Open alerts change with every row. That is kept in memory, and stored when `save` is called."""

    def __init__(self, journal: Journal, reader: Journal) -> None:
        self._journal, self._reader = journal, reader
        self._present: dict[int, tuple[Alert, ...]] = {}  # by stream
        self._saved: dict[int, tuple[Alert, ...]] = {}

    def record(self, stream: int, message: Json) -> None:
        """An opening, an escalation or a closing. The caller has begun a transaction."""
        statement = """INSERT INTO alert_log (stream, alert, opened, closed, message) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (stream, alert) DO UPDATE SET closed = ?4, message = ?5, present = '{}'"""
        when = datetime.fromisoformat(message["time"]).timestamp() if message["time"] else time.time()
        closed = when if message["closed"] else None
        self._journal.query(statement, stream, message["id"], when, closed, json.dumps(message))

    def follow(self, stream: int, alerts: "tuple[Alert, ...]") -> None:
        """A stream's open alerts, as they stand now."""
        if alerts:
            self._present[stream] = alerts
        else:
            self._present.pop(stream, None)

    def save(self) -> None:
        present = self._present.copy()
        if changed := [stream for stream, alerts in present.items() if alerts != self._saved.get(stream)]:
            statement = "UPDATE alert_log SET present = ? WHERE stream = ? AND alert = ? AND closed IS NULL"
            with self._journal.transaction(sync=False):
                for stream in changed:
                    for alert in present[stream]:
                        self._journal.query(statement, json.dumps(present_fields(alert)), stream, alert.id)
        self._saved = present

    def open_messages(self) -> list[Json]:
        """Oldest first."""
        statement = f"SELECT {_COLUMNS} FROM alert_log WHERE closed IS NULL AND {_READABLE} ORDER BY rowid"
        return [self._message(*row[:4]) for row in self._reader.query(statement)]

    def find(
        self, since: Since = None, stream: str | None = None, only_open: bool = False, limit: int | None = None
    ) -> list[Json]:
        """The open alerts, newest first, and then those that closed `since`, the last to close first."""
        start, most = _start(since), -1 if limit is None else limit
        where, values = ("stream = ?", [self._stream_id(stream)]) if stream is not None else ("1", [])
        select = f"SELECT {_COLUMNS} FROM alert_log WHERE {where} AND {_READABLE}"
        with self._reader.transaction(write=False):
            rows = self._reader.query(f"{select} AND closed IS NULL ORDER BY opened DESC LIMIT ?", *values, most)
            if not only_open:
                statement = f"{select} AND closed >= ? ORDER BY closed DESC LIMIT ?"
                rows += self._reader.query(statement, *values, start, most - len(rows))
        return list(map(self._entry, rows))

    def eventful(self) -> set[int]:
        """The streams that have had an alert, other than for their silence."""
        statement = f"SELECT stream FROM alert_log WHERE {_READABLE} AND json_extract(message, '$.kind') != 'silent'"
        return {stream for (stream,) in self._reader.query(statement)}

    def troubles(self, since: float) -> dict[int, Trouble]:
        """For each stream that has open alerts, or some that closed since then and were more than information."""
        statement = """SELECT stream, count(*), sum(acknowledged IS NULL), max(closed) FROM alert_log
            WHERE closed >= ? AND json_valid(message) AND json_extract(message, '$.severity') IS NOT 'info'
            GROUP BY +stream"""  # The plus has it use the index of `closed`.
        found = {stream: Trouble((), *rest) for stream, *rest in self._reader.query(statement, since)}
        statement = (
            f"SELECT stream, json_extract(message, '$.kind') FROM alert_log WHERE closed IS NULL AND {_READABLE}"
        )
        for stream, kind in self._reader.query(statement):
            trouble = found.get(stream, Trouble())
            found[stream] = trouble._replace(open=(*trouble.open, kind))
        return found

    def spans(self, stream: int, timed: bool, wanted: int | None = None) -> list[Span]:
        """Those of the newest alerts and of the `wanted` one, in epoch seconds or else in steps."""
        start, end = ("$.since_time", "$.until_time") if timed else ("$.since", "$.until")
        statement = f"""SELECT alert, json_extract(message, ?, ?, '$.channels') FROM alert_log
            WHERE stream = ? AND {_READABLE} ORDER BY alert IS ? DESC, alert DESC LIMIT {MOST_SPANS}"""

        def place(value: Any) -> float:
            return math.inf if value is None else datetime.fromisoformat(value).timestamp() if timed else value

        found = ((id, *json.loads(fields)) for id, fields in self._reader.query(statement, start, end, stream, wanted))
        return [Span(id, place(since), place(until), names) for id, since, until, names in found if since is not None]

    def acknowledge(self, stream: str, id: int | None = None, note: str | None = None) -> list[Json]:
        """One alert, or all of the stream's open ones. Doing it again keeps the first time, and changes the note."""
        if id is not None and not (type(id) is int and 0 <= id < 1 << 63):
            raise ValueError("an alert's id is a whole number")
        if note is not None and not (isinstance(note, str) and len(note) <= MAX_NOTE_LENGTH):
            raise ValueError(f"a note is text of at most {MAX_NOTE_LENGTH:,} characters")
        note = note and note.encode(errors="replace").decode()
        chosen = "stream = ?1 AND (alert = ?2 OR ?2 IS NULL AND closed IS NULL)"
        change = "acknowledged = ifnull(acknowledged, ?3), note = nullif(ifnull(?4, note), '')"
        number = self._stream_id(stream)
        with self._journal.transaction():
            self._journal.query(f"UPDATE alert_log SET {change} WHERE {chosen}", number, id, time.time(), note)
            rows = self._journal.query(f"SELECT {_COLUMNS} FROM alert_log WHERE {chosen} AND {_READABLE}", number, id)
        if not rows:
            raise ValueError(f"{stream!r} has no {'open alert' if id is None else f'alert {id} in the log'}")
        return list(map(self._entry, rows))

    def _stream_id(self, name: str) -> int:
        if not isinstance(name, str):
            raise ValueError("a stream's name is text")
        if not (found := self._reader.query("SELECT id FROM streams WHERE name = ?", name)):
            raise ValueError(f"there is no stream called {name!r:.100}")
        return int(found[0][0])

    def _message(self, stream: int, id: int, stored: str, present: str) -> Json:
        message: Json = json.loads(stored) | json.loads(present)
        live = None if message["closed"] else next((a for a in self._present.get(stream, ()) if a.id == id), None)
        return message | present_fields(live) if live else message

    def _entry(self, row: tuple[Any, ...]) -> Json:
        opened, acknowledged = (at and datetime.fromtimestamp(round(at, 3), UTC).isoformat() for at in row[4:6])
        return self._message(*row[:4]) | {"opened_time": opened, "acknowledged_time": acknowledged, "note": row[6]}


@contextmanager
def stored_alert_log(state_dir: Path, *, write: bool = False) -> Iterator[AlertLog]:
    """That of a state folder, whether or not its daemon is running."""
    with closing(Journal(StateFolder(state_dir).journal)) as journal:
        if journal.complete_format_1(alert_log_table) and write:
            raise ValueError(f"{state_dir} is of an earlier release: start this release's daemon on it once")
        yield AlertLog(journal, journal)


def _start(since: Since) -> float:
    """A span back from now, or a date."""
    if since is None:
        return -math.inf
    if isinstance(since, datetime):
        return since.timestamp()
    try:
        is_date = isinstance(since, str) and since[4:5] == "-"
        return datetime.fromisoformat(str(since)).timestamp() if is_date else time.time() - parse_duration(since)
    except (ValueError, OverflowError):
        raise ValueError(f"since: write a span such as 7d or a date such as 2026-03-01, not {since!r:.40}") from None
