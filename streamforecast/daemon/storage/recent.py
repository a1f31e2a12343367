"""What can be shown of a stream without its model: its last forecast, its mute, and its newest rows."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import Chunk, extend_chunks
from streamforecast.streams import Block


class LastKnown(NamedTuple):
    """It is stored with each snapshot."""

    forecast: bytes | None = None  # as JSON
    time: float | None = None  # of the entry that caused that forecast
    muted_until: float | None = None
    renames: Sequence[Mapping[str, str]] = ()  # of each era

    def after(self, before: "LastKnown") -> "LastKnown":
        """It keeps the forecast from before, if it has none."""
        return self if self.forecast else self._replace(forecast=before.forecast, time=before.time)


def store_last_known(journal: Journal, stream: int, known: LastKnown) -> None:
    """Without a forecast, the one that is stored stays."""
    renames = json.dumps(known.renames)
    if known.forecast:
        journal.query("REPLACE INTO last_known VALUES (?, ?, ?, ?, ?)", stream, *known[:-1], renames)
    else:
        statement = """INSERT INTO last_known VALUES (?1, NULL, NULL, ?2, ?3) ON CONFLICT (stream)
            DO UPDATE SET muted_until = ?2, renames = ?3 WHERE muted_until IS NOT ?2 OR renames != ?3"""
        journal.query(statement, stream, known.muted_until, renames)


def stored_last_known(journal: Journal) -> dict[int, LastKnown]:
    statement = "SELECT stream, forecast, time, muted_until, renames FROM last_known"
    found = journal.query(f"{statement} WHERE json_valid(renames) AND json_valid(CAST(ifnull(forecast, 0) AS TEXT))")
    return {
        stream: LastKnown(forecast, time, until, json.loads(renames))
        for stream, forecast, time, until, renames in found
    }


class UnsavedRows:
    """A copy of the rows that a worker holds for the next snapshot. Any thread may read it."""

    def __init__(self) -> None:
        self.changes = 0
        self._saving: list[Chunk] = []
        self._chunks: list[Chunk] = []

    def extend(self, chunks: Sequence[Chunk]) -> None:
        extend_chunks(self._chunks, chunks)
        self.changes += len(chunks)

    def restart(self) -> None:
        """The stream begins again from its snapshot, and makes these rows anew."""
        self._chunks = []

    def begin_save(self) -> None:
        self._saving = self._chunks
        self._chunks = []

    def end_save(self) -> None:
        self._saving = []

    def blocks(self) -> list[Block]:
        """Read the journal after this, and no row is missed. Some may come twice."""
        chunks = self._chunks.copy()
        return [chunk.block() for chunk in self._saving + chunks]
