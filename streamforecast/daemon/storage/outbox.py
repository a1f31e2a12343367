"""Alert messages. Each is stored before it goes anywhere, and each sink has its own cursor into them."""

import json
from typing import Any, NamedTuple

from streamforecast.daemon.storage.alert_log import AlertLog
from streamforecast.daemon.storage.journal import Journal

KEPT_MESSAGES = 100_000  # Alerts that closed before these are deleted, once every sink has had them.
OWED_MESSAGES = 1_000_000  # A sink that is further behind loses the oldest.


class Announced(NamedTuple):
    """How a stream's alerts stood after the last entry that opened or closed one."""

    entry: int
    issued: int
    open: list[dict[str, Any]]


class Outbox:
    def __init__(self, journal: Journal, reader: Journal, log: AlertLog) -> None:
        self._journal, self._reader, self._log = journal, reader, log
        self._cursors: dict[str, int] = {}  # of the sinks of this run
        [(self.newest,)] = journal.query("SELECT ifnull(max(id), 0) FROM alerts")
        # So a sink that left the config is owed nothing from then on, unless it was behind already.
        journal.query("DELETE FROM cursors WHERE position >= ?", self.newest)

    def add(self, alerts: list[tuple[int, int, dict[str, Any]]]) -> list[dict[str, Any]]:
        """Store messages, each with its stream and entry. Return those that are new: recovery repeats some."""
        statement = "INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, 1)"
        journal, new = self._journal, {}
        with journal.lock:
            with journal.transaction():
                for stream, entry, message in alerts:
                    closes = 1 if message["closed"] else -1 if message.get("escalated") else 0
                    journal.query(statement, stream, message["id"], closes, entry, json.dumps(message))
                    for (number,) in journal.query("SELECT last_insert_rowid() WHERE changes()"):
                        new[number] = message
                        self._log.record(stream, message)
            self.newest = max(new, default=self.newest)
        return list(new.values())

    def between(self, after: int, up_to: int, limit: int) -> list[tuple[int, str]]:
        statement = "SELECT id, message FROM alerts WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
        return self._reader.query(statement, after, up_to, limit)

    def open_cursor(self, sink: str) -> int:
        """The last alert that a sink has had. A new one starts at the end."""
        self._journal.query("INSERT OR IGNORE INTO cursors VALUES (?, ?)", sink, self.newest)
        [(self._cursors[sink],)] = self._journal.query("SELECT position FROM cursors WHERE sink = ?", sink)
        return self._cursors[sink]

    def move_cursor(self, sink: str, position: int) -> None:
        if position != self._cursors[sink]:
            with self._journal.transaction(sync=False):
                self._journal.query("UPDATE cursors SET position = ? WHERE sink = ?", position, sink)
            self._cursors[sink] = position

    def open_alerts(self, stream: int | None = None) -> list[dict[str, Any]]:
        statement = """SELECT message FROM alerts WHERE id IN (
            SELECT max(id) FROM alerts WHERE stream BETWEEN ifnull(?1, 0) AND ifnull(?1, 1e18)
            GROUP BY stream, alert HAVING max(closes) < 1) AND json_valid(message) ORDER BY id"""
        return [json.loads(message) for (message,) in self._reader.query(statement, stream)]

    def announced(self, stream: int, after: int) -> Announced | None:
        """None if no entry after this one has changed the stream's alerts."""
        statement = "SELECT ifnull(max(entry), 0), max(alert) FROM alerts WHERE stream = ?"
        [(entry, issued)] = self._reader.query(statement, stream)
        return Announced(entry, issued, self.open_alerts(stream)) if entry > after else None

    def prune(self, stream: int, saved: int) -> None:
        """Those after the stream's snapshot stay too, since recovery must recognise them."""
        old = max(min([self.newest - KEPT_MESSAGES, *self._cursors.values()]), self.newest - OWED_MESSAGES)
        ended = "SELECT alert FROM alerts WHERE stream = ?1 AND closes = 1 AND id <= ?2 AND entry <= ?3"
        for table in ("alert_log", "alerts") if old > 0 else ():
            self._journal.query(f"DELETE FROM {table} WHERE stream = ?1 AND alert IN ({ended})", stream, old, saved)
