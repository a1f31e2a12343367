"""The owner of each stream's life cycle: which worker has it, and whose turn it is."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.workers.stream import Phase, Request, Stream
from streamforecast.daemon.workers.worker import Job, Outcome

SNAPSHOT_ROWS = 900  # A stream is saved after this many,
SNAPSHOT_SECONDS = 5.0  # and no more often than this
SUSPENDED_SECONDS = 5.0
SAVES_AT_ONCE = 4
LOADS_AT_ONCE = 4  # in one call to a worker, which holds several copies of each snapshot
_ENTRIES_PER_ROW = 8  # Replaying this many entries that make no row costs about as much as one that does.
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, however many there are.


@dataclass(eq=False)
class Assignment:
    """The streams of one worker. A stream has one worker at a time, which keeps its order."""

    streams: set[Stream] = field(default_factory=set)
    ready: OrderedDict[Stream, None] = field(default_factory=OrderedDict)
    open: bool = True
    busy_since: float = math.inf


class Turn(NamedTuple):
    """A stream either takes entries, which the dispatcher puts into the job, or is saved or released or both."""

    stream: Stream
    job: Job


class Scheduler:
    """Streams with work take turns in a ring, so a busy one delays a quiet one by one turn at most."""

    def __init__(self) -> None:
        self.streams: dict[str, Stream] = {}
        self.workers: dict[str, Assignment] = {}
        self.journal_bytes = 0  # of entries that are in no snapshot
        self.closing = False
        self._changed = threading.Condition()
        self._saving = 0
        self._waiting_to_save: OrderedDict[Stream, None] = OrderedDict()

    def all(self) -> list[Stream]:
        return list(self.streams.values())

    @property
    def settled(self) -> bool:
        return not self._saving and not any(worker.streams for worker in self.workers.values())

    def wait(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def journalled(self, fresh: dict[Stream, list[JournalEntry]]) -> None:
        with self._changed:
            for stream, entries in fresh.items():
                self.journal_bytes += sum(entry.size for entry in entries)
                if not stream.behind:
                    stream.waiting_since, stream.fresh = entries[-1].time, (stream.newest, entries)
                stream.newest, stream.active_at, stream.unnoted_rows = entries[-1].id, time.monotonic(), 0
            self._wake(fresh)

    def join(self, names: Iterable[str]) -> None:
        """Add workers. The others give up what is above a fair share."""
        with self._changed:
            self.workers |= {name: Assignment() for name in names}
            shares = [list(worker.streams) for worker in self.workers.values()]
            fair = math.ceil(sum(map(len, shares)) / len(shares))
            self.request([stream for share in shares for stream in share[fair:]], Request.UNLOAD)
            self._wake(self.all())

    def dismiss(self, names: Iterable[str]) -> None:
        """Have the dispatchers of these workers finish their turns and `leave`."""
        with self._changed:
            for name in self.workers.keys() & names:
                self.workers[name].open = False
            self._changed.notify_all()

    def leave(self, name: str, unfinished: list[Turn]) -> None:
        """A worker is gone with all it held. Its streams start again elsewhere, from their snapshots."""
        with self._changed:
            for turn in unfinished:
                if turn.job.save:
                    self.end_save(turn.stream)
            for stream in (orphans := list(self.workers[name].streams)):
                self._unload(stream)
            del self.workers[name]
            self._wake(orphans)

    def request(self, streams: Iterable[Stream], request: Request) -> None:
        with self._changed:
            owned = [stream for stream in streams if stream.owner]
            for stream in owned:
                stream.request = max(stream.request, request)
            self._wake(owned)

    def refuse(self, stream: Stream) -> None:
        """Its snapshot cannot be stored, and the rows in it are gone. They come again from the journal."""
        with self._changed:
            stream.request = Request.REFUSE
            if not stream.owner:
                self._unload(stream)
            self.end_save(stream)

    def resume_suspended(self) -> None:
        with self._changed:
            for stream in self.all():
                if stream.phase is Phase.SUSPENDED and time.monotonic() > (stream.failed_at or 0) + SUSPENDED_SECONDS:
                    stream.phase = Phase.STORED
                    self._wake([stream])

    def close(self) -> None:
        """Hand out no more entries, and have every stream saved."""
        with self._changed:
            self.closing = True
            self.request(self.all(), Request.UNLOAD)

    def take(self, name: str, most: int) -> list[Turn]:
        """Wait for work. An empty list means that the worker is dismissed."""
        turns: list[Turn] = []
        with self._changed:
            worker = self.workers[name]
            worker.busy_since = math.inf
            while worker.open and not turns:
                self._changed.wait_for(lambda: worker.ready or not worker.open)
                loads = 0
                while worker.open and worker.ready and len(turns) < most and loads < LOADS_AT_ONCE:
                    if job := self._job(stream := worker.ready.popitem(last=False)[0]):
                        turns.append(Turn(stream, job))
                        loads += not stream.loaded
                self._offer_saves()
            worker.busy_since = time.monotonic()
        return turns

    def finish(self, turn: Turn, outcome: Outcome) -> None:
        """The turn's results have gone to the sinks, and its snapshot is on its way."""
        stream, job = turn
        with self._changed:
            if outcome.failure:
                self._unload(stream, Phase.SUSPENDED if outcome.may_pass else Phase.REFUSED)
                stream.failed_at = time.monotonic()
                if job.save:
                    self.end_save(stream)
            elif job.release:
                self._unload(stream)
            elif not outcome.ready:
                stream.phase = Phase.RELEARNING
            else:
                self._advance(stream, job, outcome)
            self._wake([stream])

    def end_save(self, stream: Stream, entry: int | None = None, size: int = 0) -> None:
        """A snapshot up to `entry` is stored or, with None, was never made."""
        with self._changed:
            self._saving -= 1
            self.journal_bytes -= size
            stream.saving = False
            if entry is not None:
                stream.saved, stream.saved_at = entry, time.monotonic()
            if not stream.loaded:
                stream.done = stream.saved
            self._offer_saves()
            self._wake([stream])

    def _advance(self, stream: Stream, job: Job, outcome: Outcome) -> None:
        if stream.phase is not Phase.ACTIVE:
            # Its first save comes early by a share of its own, so that streams do not keep step.
            stream.unsaved_rows, stream.unsaved_bytes = stream.id * _GOLDEN % 1 * SNAPSHOT_ROWS, 0
        stream.phase = Phase.ACTIVE
        if job.save:
            stream.unsaved_rows = stream.unsaved_bytes = 0
        if outcome.relearned or (job.start and job.start.model):  # Save soon, so as not to need rows or file again.
            stream.unsaved_rows += SNAPSHOT_ROWS
        if job.entries:
            last = job.entries[-1]
            if last.id > stream.told or last.id == stream.newest:
                stream.failed_at = None
            stream.done, stream.told, stream.deadline = last.id, max(stream.told, last.id), outcome.deadline
            stream.waiting_since = max(stream.waiting_since, last.time)
            stream.unsaved_rows += max(outcome.rows, len(job.entries) / _ENTRIES_PER_ROW)
            stream.unsaved_bytes += sum(entry.size for entry in job.entries)
            stream.unnoted_rows += len(outcome.forecasts)
        if stream.unsaved_rows >= SNAPSHOT_ROWS and time.monotonic() > stream.saved_at + SNAPSHOT_SECONDS:
            stream.request = max(stream.request, Request.SAVE)

    def _job(self, stream: Stream) -> Job | None:
        release = stream.request >= Request.UNLOAD
        if release and not stream.loaded:
            self._unload(stream)
            self._wake([stream])
            return None
        if stream.request is Request.REFUSE:
            return Job(stream.name, stream.done, release=True)
        if stream.request and not stream.saving:
            if stream.done == stream.saved:
                stream.request = Request.NONE
                if release:
                    return Job(stream.name, stream.done, release=True)
            elif self._saving < SAVES_AT_ONCE:
                self._saving += 1
                stream.saving, stream.request = True, Request.NONE
                return Job(stream.name, stream.done, save=True, release=release)
            else:
                self._waiting_to_save[stream] = None
        # Storing a snapshot prunes the entries that a start from the older one would need.
        if not stream.behind or self.closing or (stream.saving and not stream.loaded):
            return None
        (position, fresh), stream.fresh = stream.fresh or (None, []), None
        whole = position == stream.done and fresh[-1].id == stream.newest
        return Job(stream.name, stream.done, stream.told, fresh if whole else [])

    def _offer_saves(self) -> None:
        for _ in range(min(SAVES_AT_ONCE - self._saving, len(self._waiting_to_save))):
            self._wake([self._waiting_to_save.popitem(last=False)[0]])

    def _wake(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            has_entries = stream.behind and not self.closing
            if stream.owner is None and has_entries and self.workers:
                stream.owner = min(self.workers, key=lambda name: len(self.workers[name].streams))
                self.workers[stream.owner].streams.add(stream)
            if stream.owner and (has_entries or stream.request):
                self.workers[stream.owner].ready[stream] = None
        self._changed.notify_all()

    def _unload(self, stream: Stream, phase: Phase = Phase.STORED) -> None:
        if not stream.saving:
            stream.done = stream.saved  # The rest is learned again by its next owner.
        if stream.owner:
            self.workers[stream.owner].streams.discard(stream)
            self.workers[stream.owner].ready.pop(stream, None)
        stream.phase = Phase.REFUSED if stream.request is Request.REFUSE else phase
        stream.owner, stream.request = None, Request.NONE
