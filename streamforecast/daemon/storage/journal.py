"""The SQLite journal: everything that a restart needs, except the learned arrays."""

import difflib
import itertools
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from streamforecast.daemon.storage.schema import JOURNAL_FORMAT, MIGRATIONS, SETUP

ENTRY_BYTES = 60  # what an entry takes on disk besides its data
_ROWS_A_STATEMENT = 32
# Well above the MQTT messages that can be unacknowledged at once, and well below the 65,535 after which ids repeat.
RECEIPTS = 4000
_sync = getattr(os, "fdatasync", os.fsync)  # as SQLite does: writing the file's times too would wear the disk


# What is said of a stream whose description was lost, until its next reading.
UNKNOWN: dict[str, Any] = {"topic": None, "channels": {}, "settings": {}, "model": None}


EntryRow = tuple[int, int, str, float, str, int, int | None]  # as in the table of entries


class DamagedJournal(OSError):
    """Trying again will not help."""


def damage_marker(journal: Path) -> Path:
    """This file asks the next start to repair the journal."""
    return journal.with_name(f"{journal.name}-needs-repair")


class Tail(NamedTuple):
    """Of a stream's entries after its checkpoint."""

    newest: int
    told: int  # the last whose results went out
    size: int
    time: float


class JournalEntry(NamedTuple):
    """Something that happened to a stream. Given the same entries, a pipeline does the same again."""

    id: int
    kind: str  # reading, plan, tick, resume, offline, accept, mute or reset
    time: float
    data: str  # JSON

    @property
    def size(self) -> int:
        return len(self.data) + ENTRY_BYTES


class StoredStream(NamedTuple):
    id: int
    name: str
    about: dict[str, Any]
    saved: int
    deadline: float | None
    snapshot: int  # the entry of its snapshot file


class Journal:
    """One connection, which any thread may use. Trouble with the disk is raised as OSError.

    `create` is for whoever has claimed the state folder: it makes the tables, or brings them up to this format.
    """

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self.lock = threading.RLock()
        self._syncing: bool | None = None
        self._log: BinaryIO | None = None
        self._log_lock = threading.RLock()  # Of two syncs at once, only one would hear of a failure.
        self._log_failed = False
        self.damage: str | None = None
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

    def _check_format(self, upgrade: bool) -> None:
        [(version,)] = self.query("PRAGMA user_version")
        if version > JOURNAL_FORMAT:
            raise ValueError(
                f"{self.path} has format {version} and this release reads {JOURNAL_FORMAT}: upgrade streamforecast"
            )
        if version < 1 and (not upgrade or self.query("SELECT 1 FROM sqlite_master")):
            raise ValueError(f"{self.path} is not a streamforecast journal; give another --state-dir")
        for number, script in enumerate(MIGRATIONS[version:] if upgrade else (), version + 1):
            with self._plain_errors():
                self._db.executescript(f"{SETUP} BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
        self.query("PRAGMA journal_size_limit = 16777216")
        self.query("PRAGMA wal_autocheckpoint = 8000")
        self.query("PRAGMA secure_delete = FAST")  # Some builds would write zeros over all that is pruned.

    def complete_format_1(self, tables: Callable[[str], str]) -> bool:
        """Add these to such a journal for this connection alone. Looking must not upgrade it under an older daemon."""
        if is_old := self.query("PRAGMA user_version") == [(1,)]:
            for statement in tables("TEMP").split(";\n"):
                self.query(statement)
        return is_old

    def _open_log(self) -> None:
        """SQLite keeps this file while we are connected, and has no lock on it that closing ours could drop."""
        self.query("PRAGMA journal_mode = WAL")
        self.query("PRAGMA user_version")  # A read makes the file.
        self._log = Path(f"{self.path.resolve()}-wal").open("r+b", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        with self._log_lock, self.lock:
            if self._log:
                with suppress(OSError):  # Whoever still waits for a sync is told by their own.
                    self.sync()
                self._log.close()
            self._db.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, sqlite3.IntegrityError) as error:
            raise OSError(f"cannot use the journal {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            cure = "a restart repairs it; failing that, restore it, or move it away to go on from the snapshots"
            self.damage = f"the journal {self.path} is damaged ({error}): {cure}"
            with suppress(OSError):
                damage_marker(self.path).touch(mode=0o600)
            raise DamagedJournal(self.damage) from error

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.lock, self._plain_errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self, *, sync: bool = True, write: bool = True) -> Iterator[None]:
        """All or nothing. Without `sync` it survives a crash, but a power cut only after the next sync."""
        with self.lock, self._plain_errors(), self._db:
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
                [(busy, _, _)] = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
                if busy:
                    raise OSError(f"cannot rewrite the journal {self.path} while another program reads it")
            if not self._log.closed:
                self._log_failed = True
                _sync(self._log)
                self._log_failed = False

    def fact(self, key: str, default: Any = None) -> Any:
        found = self.query("SELECT value FROM facts WHERE key = ? AND json_valid(value)", key)
        return json.loads(found[0][0]) if found else default

    def facts(self, prefix: str) -> dict[str, Any]:
        """Those whose keys begin so, by the rest of their keys."""
        found = self.query("SELECT key, value FROM facts WHERE instr(key, ?) = 1 AND json_valid(value)", prefix)
        return {key.removeprefix(prefix): json.loads(value) for key, value in found}

    def set_fact(self, key: str, value: Any, *, sync: bool = True) -> None:
        """None deletes it."""
        if self.fact(key) != value:
            with self.transaction(sync=sync):
                self.query("DELETE FROM facts WHERE key = ?", key)
                if value is not None:
                    self.query("INSERT INTO facts VALUES (?, ?)", key, json.dumps(value))

    def stream(self, name: str) -> StoredStream:
        """Raises ValueError, with the nearest names, if there is none of this name."""
        streams = self.streams()
        if name not in streams:
            close = difflib.get_close_matches(name, streams, 5, cutoff=0)
            known = f"did you mean {' or '.join(map(repr, close))}?" if close else "it has none yet"
            raise ValueError(f"{self.path.parent} has no stream called {name!r}; {known}")
        return streams[name]

    def streams(self) -> dict[str, StoredStream]:
        streams = {}
        for id, name, about, saved, deadline, *older in self.query("SELECT * FROM streams ORDER BY id"):
            snapshot = older[0] if older and older[0] else saved  # Format 1 has no such column.
            try:
                streams[name] = StoredStream(id, name, json.loads(about), saved, deadline, snapshot)
            except ValueError:  # SQLite cannot see damage to the end of a long row.
                streams[name] = StoredStream(id, name, UNKNOWN, 0, None, 0)
        return streams

    def describe(self, name: str, about: dict[str, Any], id: int | None = None) -> int:
        """Add a stream, or replace what is known about it, and return its id."""
        text = json.dumps(about)
        if not (found := self.query("SELECT id FROM streams WHERE name = ?", name)):
            self.query("INSERT INTO streams (id, name, about) VALUES (?, ?, ?)", id, name, text)
            return self.describe(name, about)
        self.query("UPDATE streams SET about = ?1 WHERE name = ?2 AND about != ?1", text, name)
        return int(found[0][0])

    def append(self, rows: list[EntryRow]) -> None:
        """Many go in one statement, since each statement hands over the GIL."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            places = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(some))
            self.query(f"INSERT INTO entries VALUES {places}", *itertools.chain.from_iterable(some))

    def entries(self, stream: int, after: int, limit: int) -> list[JournalEntry]:
        statement = "SELECT id, kind, time, data FROM entries WHERE stream = ? AND id > ? ORDER BY id LIMIT ?"
        return [JournalEntry(*found) for found in self.query(statement, stream, after, limit)]

    def tail(self, stream: int, after: int) -> Tail:
        statement = """SELECT max(id), max(told), total(length(data) + ?), max(time) FROM entries
            WHERE stream = ? AND id > ?"""
        [(newest, told, size, time)] = self.query(statement, ENTRY_BYTES, stream, after)
        return Tail(newest or after, max(told or 0, after), int(size), time or 0.0)

    def receipts(self, count: int) -> dict[int, int]:
        """The receipts of the last `count` messages, oldest first, each with its first entry."""
        found: dict[int, int] = {}
        with self.lock, self._plain_errors():
            statement = "SELECT receipt, id FROM entries WHERE receipt IS NOT NULL ORDER BY id DESC"
            for receipt, entry in self._db.execute(statement):
                if receipt not in found and len(found) == count:
                    break
                found[receipt] = entry
        return dict(reversed(found.items()))

    def mark_saved(self, stream: int, entry: int, deadline: float | None, records: bytes, snapshot: int) -> None:
        statement = "UPDATE streams SET saved = ?1, deadline = ?2, snapshot = nullif(?3, ?1) WHERE id = ?4"
        self.query(statement, entry, deadline, snapshot, stream)
        [(size,)] = self.query("SELECT ifnull(max(length(content)), 0) FROM records WHERE stream = ?", stream)
        self.overwrite("records", stream, records, size if size / 2 < len(records) <= size else len(records) * 9 // 8)

    def overwrite(self, table: str, id: int, content: bytes, size: int) -> None:
        """Store content after enough zeros to make `size`. With the size that it had, a row keeps its pages.

        Pages that are freed and taken again get ever more scattered, and each then costs the disk a whole block.
        """
        padded = content.rjust(size, b"\0")
        self.query(f"UPDATE {table} SET content = ? WHERE rowid = ?", padded, id)
        if self.query("SELECT changes()") == [(0,)]:
            self.query(f"INSERT INTO {table} VALUES (?, ?)", id, padded)

    def note_time(self, now: float) -> None:
        """The daemon's clock, for a start after the entries that show it have been pruned."""
        self.query("REPLACE INTO facts VALUES ('clock', ?)", json.dumps(now))

    def records(self, stream: int) -> bytes:
        found = self.query("SELECT content FROM records WHERE stream = ?", stream)
        return bytes(found[0][0]) if found else b""

    def prune(self, stream: int, up_to: int) -> None:
        self.query("DELETE FROM entries WHERE stream = ? AND id <= ?", stream, up_to)

    def add_command(self, streams: list[str], action: str, seconds: float | None = None) -> None:
        with self.transaction():
            for stream in streams:
                self.query("INSERT INTO commands VALUES (NULL, ?, ?, ?)", stream, action, seconds)

    def commands(self) -> list[tuple[int, str, str, float | None]]:
        return self.query("SELECT id, stream, action, seconds FROM commands ORDER BY id")

    def remove_command(self, command: int) -> None:
        self.query("DELETE FROM commands WHERE id = ?", command)
