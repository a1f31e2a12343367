"""A fleet's entries on their way into the journal.

An entry in the table of entries costs pages of its own in the index, and again when it is pruned. So a commit with
entries of many streams is stored as one compressed batch. The models get those entries from memory, and most are in a
checkpoint before their batch is old. The others are then unpacked into the table, as all are at a start.
"""

import heapq
import zlib
from collections.abc import Iterator
from operator import itemgetter

import orjson

from streamforecast.daemon.health import log
from streamforecast.daemon.storage.journal import EntryRow, Journal, JournalEntry

LEAST_STREAMS = 8  # in a commit that is stored as a batch
MOST_ENTRIES = 2000  # in a batch
_ENTRIES_AT_ONCE = 1000


def append(journal: Journal, rows: list[EntryRow]) -> None:
    """The caller has begun a transaction."""
    if len(set(map(itemgetter(1), rows))) < LEAST_STREAMS:
        journal.append(rows)
        return
    for start in range(0, len(rows), MOST_ENTRIES):
        columns = list(zip(*rows[start : start + MOST_ENTRIES], strict=True))
        content = zlib.compress(orjson.dumps(columns))
        size = 1 << len(content).bit_length()
        [(slot,)] = journal.query("SELECT min(slot) FROM batches WHERE first IS NULL AND size = ?", size)
        journal.query("REPLACE INTO batches VALUES (?, ?, ?)", slot, columns[0][0], size)
        journal.overwrite("slots", slot or journal.query("SELECT last_insert_rowid()")[0][0], content, size)


def unpack(journal: Journal, up_to: float, keep_from: float) -> None:
    """Dissolve the batches that begin by this entry. An entry goes if it is in a checkpoint, and before `keep_from`."""
    if not journal.query("SELECT 1 FROM batches WHERE first <= ? LIMIT 1", up_to):
        return
    with journal.transaction(sync=False):
        saved = dict(journal.query("SELECT id, saved FROM streams"))
        for (first,) in journal.query("SELECT first FROM batches WHERE first <= ? ORDER BY first", up_to):
            known = (row for row in _rows(journal, first) if row[1] in saved)
            journal.append([row for row in known if row[0] > saved[row[1]] or row[0] >= keep_from])
        journal.query("UPDATE batches SET first = NULL WHERE first <= ?", up_to)


def unpack_all(journal: Journal, receipts: int) -> None:
    """Keep the entries of so many of the last messages, by which a redelivery is known."""
    found, keep_from = set(), 0
    for (keep_from,) in journal.query("SELECT first FROM batches WHERE first NOT NULL ORDER BY first DESC"):
        found |= {row[-1] for row in _rows(journal, keep_from)}
        if len(found) > receipts:
            break
    unpack(journal, float("inf"), keep_from if found != {None} else float("inf"))
    if journal.query("SELECT 1 FROM slots LIMIT 1"):
        with journal.transaction(sync=False):
            journal.query("DELETE FROM batches")
            journal.query("DELETE FROM slots")


def all_entries(journal: Journal, stream: int, after: int) -> Iterator[JournalEntry]:
    """A stream's, wherever they are, for another program than the daemon. The caller has begun a transaction."""

    def in_table(position: int) -> Iterator[JournalEntry]:
        while entries := journal.entries(stream, position, _ENTRIES_AT_ONCE):
            yield from entries
            position = entries[-1].id

    firsts = journal.query("SELECT first FROM batches WHERE first > ? ORDER BY first", after - MOST_ENTRIES)
    rows = (row for (first,) in firsts for row in _rows(journal, first) if row[1] == stream and row[0] > after)
    return heapq.merge(in_table(after), (JournalEntry(row[0], *row[2:5]) for row in rows))


def _rows(journal: Journal, first: int) -> list[EntryRow]:
    [(content,)] = journal.query("SELECT content FROM batches LEFT JOIN slots ON id = slot WHERE first = ?", first)
    try:
        return list(zip(*orjson.loads(zlib.decompress((content or b"").lstrip(b"\0"))), strict=True))
    except (zlib.error, TypeError) as error:
        log.warning("some readings in the journal are damaged, and are left out: %s", error)
        return []
