"""Makes the most of a damaged state folder at the start. Nothing that might still be read is deleted."""

import itertools
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from streamforecast.core import archive
from streamforecast.daemon.health import Health
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import UNKNOWN, Journal, damage_marker
from streamforecast.daemon.storage.schema import JOURNAL_FORMAT, MIGRATIONS, SETUP
from streamforecast.daemon.storage.snapshots import take_snapshot

CHECKED_BYTES = 256 << 20  # A larger journal takes too long to read, and is checked only once damage has been met.
_ROWS_AT_ONCE = 256
_LAST_ROWID = 1 << 40
_STREAM_IDS = "SELECT id FROM streams UNION " + " UNION ".join(
    f"SELECT stream FROM {table}" for table in ("records", "entries", "chunks", "imports", "alerts")
)


def repair_journal(path: Path, health: Health) -> None:
    """If the journal is damaged, put a copy of all its readable rows in its place, and keep it under another name."""
    copy, marker = path.with_name(f"{path.name}.repair"), damage_marker(path)
    if path.stat().st_size > CHECKED_BYTES and not marker.exists():
        return
    with closing(sqlite3.connect(path)) as old:
        try:
            [(version,)] = old.execute("PRAGMA user_version")
            old.execute("SELECT * FROM sqlite_master").fetchall()
        except sqlite3.OperationalError:
            return  # Opening it will say so.
        except sqlite3.DatabaseError as error:
            cure = "restore it, or move it away to go on from the snapshots"
            raise OSError(f"the journal {path} is damaged beyond repair ({error}): {cure}") from error
        if not 1 <= version <= JOURNAL_FORMAT or (not marker.exists() and _is_sound(old)):
            return
        try:
            lost = _salvage(old, copy, version)
        except sqlite3.Error as error:
            copy.unlink(missing_ok=True)
            raise OSError(f"the journal {path} is damaged, and a repaired copy cannot be written: {error}") from error
    kept = _set_aside(path, "-wal", "-shm")
    copy.replace(path)
    marker.unlink(missing_ok=True)
    text = f"the journal was damaged, and has been repaired; the original is kept as {kept}"
    health.warn("journal_repairs", text)
    if lost:
        health.set_problem("journal", f"some of the journal's {' and '.join(lost)} were lost to damage; see {kept}")


def _is_sound(db: sqlite3.Connection) -> bool:
    with suppress(sqlite3.DatabaseError):
        return db.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    return False


def _salvage(old: sqlite3.Connection, copy: Path, version: int) -> list[str]:
    """Return the tables that could not be read whole."""
    copy.unlink(missing_ok=True)
    copy.touch(mode=0o600)
    lost: list[str] = []
    with closing(sqlite3.connect(copy)) as new:
        new.executescript(f"{SETUP} BEGIN; {''.join(MIGRATIONS[:version])} PRAGMA user_version = {version}; COMMIT;")
        tables = new.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        for (table,) in tables.fetchall():
            for row in _readable_rows(old, table, lost):
                new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        with suppress(sqlite3.DatabaseError):  # The index of names is a second copy of them.
            for number, name in old.execute("SELECT id, name FROM streams ORDER BY name"):
                new.execute("INSERT OR IGNORE INTO streams (id, name, about) VALUES (?, ?, '')", (number, name))
        # A new stream must not inherit the rows of one whose name was lost.
        new.execute("DELETE FROM sqlite_sequence WHERE name = 'streams'")
        new.execute(f"INSERT INTO sqlite_sequence SELECT 'streams', ifnull(max(id), 0) FROM ({_STREAM_IDS})")
        new.commit()
    return lost


def _readable_rows(db: sqlite3.Connection, table: str, lost: list[str]) -> Iterator[tuple[Any, ...]]:
    """Past a damaged page, feel for the next row: one id at a time at first, and then in growing strides."""
    statement = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
    start, last_read, limit = 1, 0, _ROWS_AT_ONCE
    while start < _LAST_ROWID:
        try:
            rows = db.execute(statement, (start, limit)).fetchall()
        except sqlite3.DatabaseError:
            if limit == 1:
                start += 1 + (start - last_read) // 1000
                lost += [] if table in lost else [table]
            limit = 1
            continue
        if not rows:
            return
        yield from (row[1:] for row in rows)
        last_read = rows[-1][0]
        start, limit = last_read + 1, min(2 * limit, _ROWS_AT_ONCE)


def reconcile_snapshots(folder: StateFolder, journal: Journal, health: Health) -> None:
    """Remove the snapshots that a crash left behind, and take up those that know more than the journal."""
    streams = {stream.id: stream for stream in journal.streams().values()}
    ids = {stream.name: stream.id for stream in streams.values()}
    for number, entry in folder.stored_snapshots():
        stream, path = streams.get(number), folder.snapshot(number, entry)
        if stream and entry == stream.snapshot:
            continue
        if stream and (stream.saved or stream.about["channels"]) and entry <= journal.tail(number, stream.saved).newest:
            path.unlink()
            continue
        try:
            state = archive.load(path)
            name = state["stream"]
            if ids.setdefault(name, number) != number or (stream and stream.name != name):
                raise ValueError(f"the journal has another stream called {name!r}")
        except (ValueError, KeyError) as error:
            health.warn("journal_repairs", f"{path} is of no use ({error}), and is kept as {_set_aside(path)}")
            continue
        with journal.transaction():
            if not (stream and stream.about["channels"]):
                journal.describe(name, UNKNOWN | {"settings": state["settings"]}, number)
            journal.mark_saved(number, entry, None, take_snapshot(state, []).records, entry)
        health.warn("journal_repairs", f"the journal had lost track of {name!r}, which goes on from its snapshot")


def _set_aside(path: Path, *companions: str) -> Path:
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    for suffix in (*companions, ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")  # noqa: PTH104
    return kept
