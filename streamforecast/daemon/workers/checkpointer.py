"""Stores checkpoints on a thread of its own, so that the models do not wait for the disk."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from streamforecast.daemon.storage.journal import DamagedJournal
from streamforecast.daemon.storage.recent import LastKnown, store_last_known
from streamforecast.daemon.storage.rows import deflate, store_chunk
from streamforecast.daemon.storage.snapshots import Snapshot
from streamforecast.daemon.workers.stream import Stream

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

SMALL_BYTES = 256 << 10  # A larger snapshot is not compressed at a stop, which must be quick.


class Checkpointer:
    def __init__(self, service: "Service") -> None:
        self._service, self._store, self._scheduler = service, service.store, service.scheduler
        self._saves: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="streamforecast-checkpointer", daemon=True)

    def put(self, stream: Stream, snapshot: Snapshot) -> None:
        """Returns at once. The scheduler allows only a few at a time, which bounds the queue."""
        stream.unsaved.begin_save()
        as_of_now = stream.done, stream.deadline, stream.unsaved_bytes, stream.last_known
        self._saves.put(partial(self._save, stream, snapshot, *as_of_now))

    def stop(self) -> None:
        self._saves.put(None)

    def _run(self) -> None:
        while save := self._saves.get():
            with suppress(OSError, MemoryError):  # The daemon is stopping. The journal still has the entries.
                self._store.retry("snapshots", save)

    def _save(
        self, stream: Stream, snapshot: Snapshot, entry: int, deadline: float | None, size: int, known: LastKnown
    ) -> None:
        folder, journal = self._store.folder, self._store.journal
        if content := snapshot.content:
            content = content if self._scheduler.closing and len(content) > SMALL_BYTES else deflate(content)
            journal.sync()  # So even after a power cut, a snapshot ahead of the journal means that rows were lost.
            folder.write_snapshot(stream.id, entry, content)
        needless = min(entry, self._service.ingest.oldest_needed() - 1)
        try:
            with journal.transaction(sync=bool(content)):  # Only then is anything deleted outside the journal.
                journal.mark_saved(stream.id, entry, deadline, snapshot.records, entry if content else stream.snapshot)
                store_last_known(journal, stream.id, known)
                journal.note_time(self._service.clock.now())
                for chunk in snapshot.chunks:
                    store_chunk(journal, stream.id, chunk, self._service.config.capacity.stored_rows)
                journal.prune(stream.id, needless)
                self._store.outbox.prune(stream.id, entry)
        except DamagedJournal:
            text = f"{stream.name!r} cannot be saved, so its readings wait in the journal until that is repaired"
            self._service.health.set_problem(f"stream {stream.name}", text)
            self._scheduler.refuse(stream)
            return
        stream.unsaved.end_save()
        if content:
            folder.discard_snapshot(stream.id, stream.snapshot)
            self._service.health.count("snapshots")
        self._scheduler.end_save(stream, entry, size, whole=bool(content))
