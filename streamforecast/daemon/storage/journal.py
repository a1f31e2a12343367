"""The SQLite journal: everything that a restart needs, except the learned arrays."""

import difflib
import itertools
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

FORMAT = 1
ENTRY_BYTES = 60  # what an entry takes on disk besides its data
_ROWS_A_STATEMENT = 32
_sync = getattr(os, "fdatasync", os.fsync)  # as SQLite does: writing the file's times too would wear the disk

_SCHEMA = """
-- Small pages, since a commit writes whole ones and most commits hold one reading.
PRAGMA page_size = 512;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- `saved` is the last entry in the stream's snapshot. `records` is that snapshot less what `chunks` can rebuild.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, about TEXT NOT NULL,
    saved INTEGER NOT NULL DEFAULT 0, deadline REAL
);
CREATE TABLE records (stream INTEGER PRIMARY KEY, content BLOB NOT NULL);
-- `told` is the stream's last entry whose results had gone out when this one came. `receipt` names the MQTT message.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, kind TEXT NOT NULL, time REAL NOT NULL, data TEXT NOT NULL,
    told INTEGER NOT NULL, receipt INTEGER
);
CREATE INDEX entries_by_stream ON entries (stream);
-- The rows between two snapshots. `total` counts the stream's rows up to the end of the chunk.
CREATE TABLE chunks (stream INTEGER NOT NULL, total INTEGER NOT NULL, content BLOB NOT NULL, UNIQUE (stream, total));
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL, alert INTEGER NOT NULL, closes INTEGER NOT NULL,
    entry INTEGER NOT NULL, message TEXT NOT NULL, published INTEGER NOT NULL, UNIQUE (stream, alert, closes)
);
-- Alerts that the callbacks have yet to get.
CREATE TABLE uncalled (id INTEGER PRIMARY KEY, message TEXT NOT NULL);
-- Left here by the `control` command, for the daemon to turn into entries.
CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, action TEXT NOT NULL, seconds REAL);
PRAGMA user_version = 1;
COMMIT;
"""


class Entry(NamedTuple):
    """Something that happened to a stream. Given the same entries, a pipeline does the same again."""

    id: int
    kind: str  # reading, tick, resume, offline, accept, mute or reset
    time: float
    data: str  # JSON


class Announced(NamedTuple):
    """How a stream's alerts stood after the last entry that opened or closed one."""

    entry: int
    issued: int
    open: list[dict[str, Any]]


class StoredStream(NamedTuple):
    id: int
    name: str
    about: dict[str, Any]
    saved: int
    deadline: float | None


class Journal:
    """One connection, which any thread may use. Trouble with the disk is raised as OSError."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._syncing: bool | None = None
        self._log: BinaryIO | None = None
        self._log_lock = threading.RLock()  # Of two syncs at once, only one would hear of a failure.
        self._log_failed = False
        if not path.is_file():
            raise ValueError(f"{path.parent} holds no streamforecast state; give the daemon's --state-dir")
        with self._plain_errors():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            self._check_format(create)
            if create:
                self._open_log()
        except BaseException:
            self.close()
            raise

    def _check_format(self, create: bool) -> None:
        [(version,)] = self._query("PRAGMA user_version")
        if version > FORMAT:
            raise ValueError(
                f"{self.path} has format {version} and this release reads {FORMAT}: upgrade streamforecast"
            )
        if version < 1 and (not create or self._query("SELECT 1 FROM sqlite_master")):
            raise ValueError(f"{self.path} is not a streamforecast journal; give another --state-dir")
        if version < 1:
            with self._plain_errors():
                self._db.executescript(_SCHEMA)
        self._query("PRAGMA journal_size_limit = 16777216")
        self._query("PRAGMA wal_autocheckpoint = 8000")
        self._query("PRAGMA secure_delete = FAST")  # Some builds would write zeros over all that is pruned.

    def _open_log(self) -> None:
        """SQLite keeps this file while we are connected, and has no lock on it that closing ours could drop."""
        self._query("PRAGMA journal_mode = WAL")
        self._query("PRAGMA user_version")  # A read makes the file.
        self._log = Path(f"{self.path.resolve()}-wal").open("r+b", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        with self._log_lock, self._lock:
            if self._log:
                with suppress(OSError):  # Whoever still waits for a sync is told by their own.
                    self.sync()
                self._log.close()
            self._db.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise OSError(f"cannot use the journal {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise OSError(f"the journal {self.path} is damaged ({error}); restore it, or move it away") from error

    def _query(self, statement: str, *values: Any) -> list[Any]:
        with self._lock, self._plain_errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self, *, sync: bool = True, write: bool = True) -> Iterator[None]:
        """All or nothing. Without `sync` it survives a crash, but a power cut only after the next sync."""
        with self._lock, self._plain_errors(), self._db:
            if sync != self._syncing:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def sync(self) -> None:
        """Return once all that is committed would survive a power cut. Other threads may use the journal meanwhile."""
        if self._log is None:
            raise OSError(f"the journal {self.path} is not open for readings")
        with self._log_lock:
            if self._log_failed:  # Linux does not write again what it failed to, so the log may have a hole.
                [(busy, _, _)] = self._query("PRAGMA wal_checkpoint(TRUNCATE)")
                if busy:
                    raise OSError(f"cannot rewrite the journal {self.path} while another program reads it")
            if not self._log.closed:
                self._log_failed = True
                _sync(self._log)
                self._log_failed = False

    def fact(self, key: str, default: Any = None) -> Any:
        found = self._query("SELECT value FROM facts WHERE key = ?", key)
        return json.loads(found[0][0]) if found else default

    def facts(self, prefix: str) -> dict[str, Any]:
        """Those whose keys begin so, by the rest of their keys."""
        found = self._query("SELECT key, value FROM facts WHERE instr(key, ?) = 1", prefix)
        return {key.removeprefix(prefix): json.loads(value) for key, value in found}

    def set_fact(self, key: str, value: Any) -> None:
        if self.fact(key) != value:
            with self.transaction():
                self._query("REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    def stream(self, name: str) -> StoredStream:
        """Raises ValueError, with the nearest names, if there is none of this name."""
        streams = self.streams()
        if name not in streams:
            close = difflib.get_close_matches(name, streams, 5, cutoff=0)
            known = f"did you mean {' or '.join(map(repr, close))}?" if close else "it has none yet"
            raise ValueError(f"{self.path.parent} has no stream called {name!r}; {known}")
        return streams[name]

    def streams(self) -> dict[str, StoredStream]:
        found = self._query("SELECT id, name, about, saved, deadline FROM streams ORDER BY id")
        return {name: StoredStream(id, name, json.loads(about), *rest) for id, name, about, *rest in found}

    def describe(self, name: str, about: dict[str, Any]) -> int:
        """Add a stream, or replace what is known about it, and return its id."""
        text = json.dumps(about)
        if not (found := self._query("SELECT id FROM streams WHERE name = ?", name)):
            self._query("INSERT INTO streams (name, about) VALUES (?, ?)", name, text)
            return self.describe(name, about)
        self._query("UPDATE streams SET about = ?1 WHERE name = ?2 AND about != ?1", text, name)
        return int(found[0][0])

    def forget(self, stream: StoredStream) -> None:
        """Its name is kept until Home Assistant has been told."""
        self.set_fact("forgotten", sorted({*self.fact("forgotten", []), stream.name}))
        with self.transaction():
            self._query("DELETE FROM streams WHERE id = ?", stream.id)
            self._query("DELETE FROM uncalled WHERE json_extract(message, '$.stream') = ?", stream.name)
            for table in ("records", "entries", "chunks", "alerts"):
                self._query(f"DELETE FROM {table} WHERE stream = ?", stream.id)

    def append(self, rows: list[tuple[int, int, str, float, str, int, int | None]]) -> None:
        """Rows of the table of entries. Many go in one statement, since each statement hands over the GIL."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            places = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(some))
            self._query(f"INSERT INTO entries VALUES {places}", *itertools.chain.from_iterable(some))

    def entries(self, stream: int, after: int, limit: int) -> list[Entry]:
        statement = "SELECT id, kind, time, data FROM entries WHERE stream = ? AND id > ? ORDER BY id LIMIT ?"
        return [Entry(*found) for found in self._query(statement, stream, after, limit)]

    def tail(self, stream: int, after: int) -> tuple[int, int, int]:
        """Of a stream's entries after one: the last id, the last whose results went out, and their characters."""
        statement = "SELECT max(id), max(told), total(length(data) + ?) FROM entries WHERE stream = ? AND id > ?"
        [(newest, told, size)] = self._query(statement, ENTRY_BYTES, stream, after)
        return newest or after, max(told or 0, after), int(size)

    def receipts(self, count: int) -> dict[int, int]:
        """The receipts of the last `count` messages, oldest first, each with its first entry."""
        found: dict[int, int] = {}
        with self._lock, self._plain_errors():
            statement = "SELECT receipt, id FROM entries WHERE receipt IS NOT NULL ORDER BY id DESC"
            for receipt, entry in self._db.execute(statement):
                if receipt not in found and len(found) == count:
                    break
                found[receipt] = entry
        return dict(reversed(found.items()))

    def mark_saved(self, stream: int, entry: int, deadline: float | None, records: bytes) -> None:
        self._query("UPDATE streams SET saved = ?, deadline = ? WHERE id = ?", entry, deadline, stream)
        self._query("REPLACE INTO records VALUES (?, ?)", stream, records)

    def records(self, stream: int) -> bytes:
        return bytes(self._query("SELECT content FROM records WHERE stream = ?", stream)[0][0])

    def add_chunk(self, stream: int, rows: int, content: bytes, keep_rows: int) -> None:
        [(before,)] = self._query("SELECT ifnull(max(total), 0) FROM chunks WHERE stream = ?", stream)
        self._query("INSERT INTO chunks VALUES (?, ?, ?)", stream, before + rows, content)
        self._query("DELETE FROM chunks WHERE stream = ? AND total <= ?", stream, before + rows - keep_rows)

    def chunks(self, stream: int, last_rows: int | None = None) -> list[bytes]:
        """A stream's chunks, oldest first: all, or enough to hold its last rows."""
        statement = """SELECT content FROM chunks WHERE stream = ?1
            AND (?2 IS NULL OR total > (SELECT max(total) FROM chunks WHERE stream = ?1) - ?2) ORDER BY total"""
        return [content for (content,) in self._query(statement, stream, last_rows)]

    def prune(self, stream: int, saved: int, needed_from: int) -> None:
        """Drop what a snapshot has made needless. Entries from `needed_from` on are kept for their receipts."""
        self._query("DELETE FROM entries WHERE stream = ? AND id <= ?", stream, min(saved, needed_from - 1))
        ended = "SELECT alert FROM alerts WHERE stream = ?1 AND closes AND published AND entry <= ?2"
        self._query(f"DELETE FROM alerts WHERE stream = ?1 AND published AND alert IN ({ended})", stream, saved)

    def add_alert(self, stream: int, entry: int, message: dict[str, Any], *, published: bool) -> bool:
        """False if an earlier run has stored it already."""
        values = (stream, message["id"], bool(message["closed"]), entry, json.dumps(message), published)
        with self._lock:
            self._query("INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            if new := bool(self._query("SELECT changes()")[0][0]):
                self._query("INSERT INTO uncalled VALUES (last_insert_rowid(), ?)", json.dumps(message))
            return new

    def uncalled_alerts(self) -> list[tuple[int, str]]:
        return self._query("SELECT id, message FROM uncalled ORDER BY id")

    def mark_called(self, up_to: int) -> None:
        with self.transaction(sync=False):
            self._query("DELETE FROM uncalled WHERE id <= ?", up_to)

    def open_alerts(self, stream: int | None = None) -> list[dict[str, Any]]:
        statement = """SELECT message FROM alerts WHERE ?1 IS NULL OR stream = ?1
            GROUP BY stream, alert HAVING NOT max(closes) ORDER BY id"""
        return [json.loads(message) for (message,) in self._query(statement, stream)]

    def announced(self, stream: int, after: int) -> Announced | None:
        """None if no entry after this one has changed the stream's alerts."""
        [(entry, issued)] = self._query("SELECT ifnull(max(entry), 0), max(alert) FROM alerts WHERE stream = ?", stream)
        return Announced(entry, issued, self.open_alerts(stream)) if entry > after else None

    def unpublished_alerts(self, after: int, limit: int) -> list[tuple[int, str]]:
        statement = "SELECT id, message FROM alerts WHERE id > ? AND NOT published ORDER BY id LIMIT ?"
        return self._query(statement, after, limit)

    def mark_published(self, alerts: Iterable[int]) -> None:
        with self.transaction(sync=False):
            for alert in alerts:
                self._query("UPDATE alerts SET published = 1 WHERE id = ?", alert)

    def add_command(self, stream: str, action: str, seconds: float | None) -> None:
        with self.transaction():
            self._query("INSERT INTO commands VALUES (NULL, ?, ?, ?)", stream, action, seconds)

    def commands(self) -> list[tuple[int, str, str, float | None]]:
        return self._query("SELECT id, stream, action, seconds FROM commands ORDER BY id")

    def remove_command(self, command: int) -> None:
        self._query("DELETE FROM commands WHERE id = ?", command)
