"""Stores checkpoints on a thread of its own, so that the models do not wait for the disk."""

import queue
import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from streamforecast.daemon.storage.journal import DamagedJournal
from streamforecast.daemon.storage.recent import LastKnown, store_last_known
from streamforecast.daemon.storage.rows import deflate, store_chunk
from streamforecast.daemon.storage.snapshots import Snapshot
from streamforecast.daemon.workers.stream import Stream

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

SMALL_BYTES = 256 << 10  # A larger snapshot is not compressed in a fleet, nor at a stop: those need the CPU.


class _Save(NamedTuple):
    """With the stream as it stood then."""

    stream: Stream
    snapshot: Snapshot
    entry: int
    deadline: float | None
    journal_bytes: int
    last_known: LastKnown


class Checkpointer:
    def __init__(self, service: "Service") -> None:
        self._service, self._store, self._scheduler = service, service.store, service.scheduler
        self._saves: queue.SimpleQueue[_Save | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="streamforecast-checkpointer", daemon=True)

    def put(self, stream: Stream, snapshot: Snapshot) -> None:
        """Returns at once. The scheduler allows only a few at a time, which bounds the queue."""
        stream.unsaved.begin_save()
        self._saves.put(_Save(stream, snapshot, stream.done, stream.deadline, stream.unsaved_bytes, stream.last_known))

    def stop(self) -> None:
        self._saves.put(None)

    def _run(self) -> None:
        is_stopped = False
        while not is_stopped:
            waiting = [self._saves.get()]
            waiting += [self._saves.get() for _ in range(self._saves.qsize())]
            is_stopped = None in waiting
            with suppress(OSError, MemoryError):  # The daemon is stopping. The journal still has the entries.
                self._save([save for save in waiting if save])
            del waiting

    def _save(self, saves: list[_Save]) -> None:
        """They share their syncs, which only snapshot files need."""
        folder, journal, retry = self._store.folder, self._store.journal, partial(self._store.retry, "snapshots")
        if with_file := [save for save in saves if save.snapshot.content]:
            retry(journal.sync)  # So even after a power cut, a snapshot ahead of the journal means that rows were lost.
            for save in with_file:
                retry(partial(self._write, save))
            retry(folder.sync_snapshots)
        stored = [save for save in saves if retry(partial(self._commit, save))]
        if with_file:
            retry(journal.sync)  # Until then, a start may need the older files.
        for stream, snapshot, entry, _, size, _ in stored:
            stream.unsaved.end_save()
            if snapshot.content:
                folder.discard_snapshot(stream.id, stream.snapshot)
                self._service.health.count("snapshots")
            self._scheduler.end_save(stream, entry, size, whole=bool(snapshot.content))

    def _write(self, save: _Save) -> None:
        content = save.snapshot.content or b""
        is_left_plain = (self._scheduler.closing or self._scheduler.is_fleet) and len(content) > SMALL_BYTES
        self._store.folder.write_snapshot(save.stream.id, save.entry, content if is_left_plain else deflate(content))

    def _commit(self, save: _Save) -> bool:
        """False if the journal is damaged there."""
        (stream, snapshot, entry, deadline, _, last_known), journal = save, self._store.journal
        needless, file = min(entry, self._service.ingest.oldest_needed() - 1), entry if snapshot.content else None
        try:
            with journal.transaction(sync=False):
                journal.mark_saved(stream.id, entry, deadline, snapshot.records, file or stream.snapshot)
                # After a crash the entries since give a newer forecast, so a checkpoint alone need not store its own.
                store_last_known(journal, stream.id, last_known if file else last_known._replace(forecast=None))
                journal.note_time(self._service.clock.now())
                for chunk in snapshot.chunks:
                    store_chunk(journal, stream.id, chunk, self._service.config.capacity.stored_rows)
                journal.prune(stream.id, needless)
                self._store.outbox.prune(stream.id, entry)
        except DamagedJournal:
            text = f"{stream.name!r} cannot be saved, so its readings wait in the journal until that is repaired"
            self._service.health.set_problem(f"stream {stream.name}", text)
            self._scheduler.refuse(stream)
            return False
        return True
