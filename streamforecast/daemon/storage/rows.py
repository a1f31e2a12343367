"""A stream's stored rows. Those between two snapshots are packed into chunks, which the journal keeps."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamforecast.core import archive
from streamforecast.core.kernel import Array
from streamforecast.daemon.health import log
from streamforecast.daemon.storage.journal import Journal
from streamforecast.streams import Step


class StoredRow(NamedTuple):
    step: int
    time: float | None
    channels: Sequence[str]
    values: Array

    def in_order(self, channels: Sequence[str]) -> list[float]:
        """With NaN for a channel that joined later."""
        named = dict(zip(self.channels, self.values.tolist(), strict=True))
        return [named.get(name, np.nan) for name in channels]


class PackedChunk(NamedTuple):
    rows: int
    content: bytes


class Chunk:
    """Rows with the same channels: each is its step, its time and its values."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels, self.numbers = channels, array("d")

    def rows(self) -> list[StoredRow]:
        return _rows(self.channels, self._table())

    def pack(self) -> PackedChunk:
        table = self._table()
        return PackedChunk(len(table), archive.dumps({"channels": self.channels, "table": table}))

    def _table(self) -> Array:
        return np.array(self.numbers).reshape(-1, 2 + len(self.channels))


def append_step(chunks: list[Chunk], step: Step) -> None:
    if not chunks or chunks[-1].channels != step.channels:
        chunks.append(Chunk(step.channels))
    chunks[-1].numbers.fromlist([step.row, np.nan if step.time is None else step.time, *step.values.tolist()])


def store_chunk(journal: Journal, stream: int, chunk: PackedChunk, keep_rows: int) -> None:
    [(total,)] = journal.query("SELECT ifnull(max(total), 0) + ? FROM chunks WHERE stream = ?", chunk.rows, stream)
    journal.query("INSERT INTO chunks VALUES (?, ?, ?)", stream, total, chunk.content)
    journal.query("DELETE FROM chunks WHERE stream = ? AND total <= ?", stream, total - keep_rows)


def stored_rows(journal: Journal, stream: int, last_rows: int | None = None) -> list[StoredRow]:
    """Oldest first: all of them, or at least the last few."""
    statement = """SELECT content FROM chunks WHERE stream = ?1
        AND (?2 IS NULL OR total > (SELECT max(total) FROM chunks WHERE stream = ?1) - ?2) ORDER BY total"""
    rows = []
    for (content,) in journal.query(statement, stream, last_rows):
        try:
            rows += _rows(**archive.loads(content))
        except archive.DamagedArchive as error:
            log.warning("some stored rows are damaged, and are left out: %s", error)
    return rows


def _rows(channels: Sequence[str], table: Array) -> list[StoredRow]:
    return [StoredRow(int(row[0]), None if np.isnan(row[1]) else float(row[1]), channels, row[2:]) for row in table]
