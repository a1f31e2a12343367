"""A stream's stored rows. Those between two checkpoints are packed into chunks, which the journal keeps."""

import io
import zipfile
from array import array
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from streamforecast.core import archive
from streamforecast.daemon.health import log
from streamforecast.daemon.storage.journal import Journal
from streamforecast.streams import Block, Result

UNTAKEN = 2**62  # In place of the journal entry of an import that the daemon has yet to take.


class PackedChunk(NamedTuple):
    rows: int
    content: bytes


class BlockKey(NamedTuple):
    id: int
    imported: int


class Chunk:
    """A block of rows that is still growing."""

    __slots__ = ("channels", "era", "numbers")

    def __init__(self, channels: Sequence[str], era: int, numbers: bytes = b"") -> None:
        self.channels, self.era, self.numbers = channels, era, array("d", numbers)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """One goes from a worker with each row, and the default is three times as slow."""
        return Chunk, (self.channels, self.era, self.numbers.tobytes())

    def block(self) -> Block:
        """Of a copy, since an array cannot grow while NumPy reads it on another thread."""
        return Block(self.channels, np.frombuffer(self.numbers[:]).reshape(-1, 2 + len(self.channels)), self.era)


def append_rows(chunks: list[Chunk], result: Result) -> None:
    for step in result.steps:
        _open_chunk(chunks, step.columns, step.era).numbers.fromlist(step.numbers())
    for block in result.amended:
        _open_chunk(chunks, block.channels, block.era).numbers.fromlist(block.table.ravel().tolist())


def extend_chunks(chunks: list[Chunk], later: Iterable[Chunk]) -> None:
    """With copies."""
    for chunk in later:
        _open_chunk(chunks, chunk.channels, chunk.era).numbers += chunk.numbers


def _open_chunk(chunks: list[Chunk], channels: Sequence[str], era: int) -> Chunk:
    if not chunks or chunks[-1].channels != channels or chunks[-1].era != era:
        chunks.append(Chunk(channels, era))
    return chunks[-1]


def pack(block: Block) -> PackedChunk:
    return PackedChunk(len(block.table), deflate(archive.dumps(block._asdict())))


def deflate(content: bytes) -> bytes:
    """The same archive in about half the bytes, for about 15 ms a megabyte."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as plain, zipfile.ZipFile(buffer, "w") as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name), zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def store_chunk(journal: Journal, stream: int, chunk: PackedChunk, keep_rows: int) -> None:
    [(total,)] = journal.query("SELECT ifnull(max(total), 0) + ? FROM chunks WHERE stream = ?", chunk.rows, stream)
    journal.query("INSERT INTO chunks VALUES (?, ?, ?)", stream, total, chunk.content)
    journal.query("DELETE FROM chunks WHERE stream = ? AND total <= ?", stream, total - keep_rows)
    journal.query("DELETE FROM imports WHERE stream = ? AND total <= ? AND entry", stream, total - keep_rows)


def store_import(journal: Journal, stream: int, block: Block) -> int:
    """Leave rows for the daemon to take, and return their number among the imports."""
    [(total,)] = journal.query("SELECT ifnull(max(total), 0) FROM chunks WHERE stream = ?", stream)
    journal.query("INSERT INTO imports VALUES (NULL, ?, ?, NULL, ?)", stream, total, pack(block).content)
    return int(journal.query("SELECT last_insert_rowid()")[0][0])


def untaken_imports(journal: Journal) -> list[tuple[int, str]]:
    """Each with the name of its stream."""
    return journal.query("SELECT imports.id, name FROM imports JOIN streams ON streams.id = stream WHERE entry IS NULL")


def stored_blocks(journal: Journal, stream: int) -> list[Block]:
    """The stream's own rows in the order in which they were stored, and then the imported ones."""
    own = journal.query("SELECT content, 0 FROM chunks WHERE stream = ? ORDER BY total", stream)
    imported = journal.query(
        "SELECT content, ifnull(entry, ?) FROM imports WHERE stream = ? ORDER BY id", UNTAKEN, stream
    )
    return list(filter(None, starmap(_unpack, own + imported)))


def newest_blocks(journal: Journal, stream: int, rows: int) -> list[Block]:
    """Enough of the stream's own to hold so many rows."""
    statement = """SELECT content, 0 FROM chunks
        WHERE stream = ?1 AND total > (SELECT max(total) FROM chunks WHERE stream = ?1) - ?2 ORDER BY total"""
    return list(filter(None, starmap(_unpack, journal.query(statement, stream, rows))))


def block_keys(journal: Journal, stream: int) -> list[BlockKey]:
    """For reading the same blocks one at a time."""
    own = journal.query("SELECT rowid FROM chunks WHERE stream = ? ORDER BY total", stream)
    imported = journal.query("SELECT id, entry FROM imports WHERE stream = ? AND entry ORDER BY id", stream)
    return [BlockKey(id, 0) for (id,) in own] + [BlockKey(id, entry) for id, entry in imported]


def stored_block(journal: Journal, key: BlockKey) -> Block | None:
    """None if it is damaged, or has been pruned since."""
    found = journal.query(f"SELECT content FROM {'imports' if key.imported else 'chunks'} WHERE rowid = ?", key.id)
    return _unpack(found[0][0], key.imported) if found else None


def _unpack(content: bytes, imported: int) -> Block | None:
    try:
        return Block(**archive.loads(content))._replace(imported=imported)
    except archive.DamagedArchive as error:
        log.warning("some stored rows are damaged, and are left out: %s", error)
        return None
