"""The owner of each stream's life cycle: which worker has it, and whose turn it is."""

import math
import threading
import time
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.workers.jobs import Job, Outcome
from streamforecast.daemon.workers.stream import NEW_BYTES, Phase, Request, Stream

SNAPSHOT_ROWS = 900  # A stream is saved after this many,
SNAPSHOT_SECONDS = 5.0  # and no more often than this.
# With more than this in memory, so many snapshots would wear a disk out, and a recovery would take too long.
FLEET_BYTES = 256 << 20
CHECKPOINT_ROWS = 400  # A fleet's streams get a checkpoint after this many,
SNAPSHOT_RATE = 50_000  # and snapshots in turn, of so many bytes a second in all.
FRESH_ENTRIES = 100_000  # that wait in memory as well as in the journal
SUSPENDED_SECONDS = 5.0
SAVES_AT_ONCE, SAVING_BYTES = 32, 16 << 20  # Either bounds what is on its way to the disk.
LOADS_AT_ONCE = 4  # in one call to a worker, which holds several copies of each snapshot
_YOUNG_LOAD = 1 / 8  # A new model soon grows at one stroke, so a call holds few of those too.
_MOST_ENTRIES = 4096  # in a turn
_ENTRIES_PER_ROW = 8  # Replaying this many entries that make no row costs about as much as one that does.
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, however many there are.


@dataclass(eq=False)
class Assignment:
    """The streams of one worker. A stream has one worker at a time, which keeps its order."""

    has_work: threading.Condition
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
        self.journal_bytes = 0  # of entries that are in no checkpoint
        self.loaded_bytes = 0
        self.closing = False
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._room = math.inf  # for `loaded_bytes`
        self._fresh = 0  # entries
        self._loaded: set[Stream] = set()  # with those that are about to be
        self._waiting_for_room: OrderedDict[Stream, float] = OrderedDict()  # each since when
        self._paused: dict[Stream, None] = {}
        self._saving: dict[Stream, int] = {}  # each with its bytes
        self._waiting_to_save: OrderedDict[Stream, None] = OrderedDict()
        self._past_snapshot: OrderedDict[Stream, None] = OrderedDict()  # those with a newer checkpoint
        self._next_snapshot = -math.inf

    def all(self) -> list[Stream]:
        return list(self.streams.values())

    @property
    def settled(self) -> bool:
        return not self._saving and not any(worker.streams for worker in self.workers.values())

    @property
    def is_fleet(self) -> bool:
        return self.loaded_bytes > FLEET_BYTES

    @property
    def unsaved_entries(self) -> int:
        """About how many come between two checkpoints of a stream, in all streams."""
        return len(self._loaded) * (CHECKPOINT_ROWS if self.is_fleet else SNAPSHOT_ROWS)

    def wait(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def journalled(self, fresh: dict[Stream, list[JournalEntry]]) -> None:
        with self._changed:
            now = time.monotonic()
            for stream, entries in fresh.items():
                size, last = sum(entry.size for entry in entries), entries[-1]
                self.journal_bytes += size
                stream.journal_bytes += size
                if not stream.behind:
                    stream.waiting_since = last.time
                stream.newest, stream.unnoted_rows = last.id, 0
                stream.note_entry(now)
                stream.fresh += entries
                self._fresh += len(entries)
                if self._fresh > FRESH_ENTRIES:
                    self._drop_fresh(stream)
            self._wake(fresh)

    def join(self, names: Iterable[str]) -> None:
        """Add workers. The others give up what is above a fair share."""
        with self._changed:
            self.workers |= {name: Assignment(threading.Condition(self._lock)) for name in names}
            shares = [list(worker.streams) for worker in self.workers.values()]
            fair = math.ceil(sum(map(len, shares)) / len(shares))
            self.request([stream for share in shares for stream in share[fair:]], Request.UNLOAD)
            self._wake(self.all())

    def dismiss(self, names: Iterable[str]) -> None:
        """Have the dispatchers of these workers finish their turns and `leave`."""
        with self._changed:
            for name in self.workers.keys() & names:
                self.workers[name].open = False
                self.workers[name].has_work.notify()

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
            self.abandon([stream])
            self.end_save(stream)

    def abandon(self, streams: list[Stream]) -> None:
        """Have these dropped from memory unsaved. Each is free to `remove` once it has no owner and is not saving."""
        with self._changed:
            for stream in streams:
                stream.request = Request.REFUSE
                if not stream.owner:
                    self._unload(stream)
            self._wake(streams)

    def remove(self, streams: list[Stream]) -> None:
        with self._changed:
            for stream in streams:
                self._unload(stream, Phase.REFUSED)
                self._drop_fresh(stream)
                self.journal_bytes -= stream.journal_bytes
                stream.forgotten = True
                del self.streams[stream.name]
            self._changed.notify_all()

    def set_room(self, room: float) -> dict[Stream, float]:
        """Set the bytes that the streams in memory may take. Returns those that wait, each since when."""
        with self._changed:
            self._room = room
            self._offer_room()
            return dict(self._waiting_for_room)

    def pace_snapshots(self) -> None:
        """Call this often. It asks for a snapshot of the stream that has waited longest for one."""
        with self._changed:
            if self._past_snapshot and (now := time.monotonic()) > self._next_snapshot:
                stream, _ = self._past_snapshot.popitem(last=False)
                self._next_snapshot = now + stream.size / SNAPSHOT_RATE
                self.request([stream], Request.SNAPSHOT)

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
                worker.has_work.wait_for(lambda: worker.ready or not worker.open)
                loads = 0.0
                while worker.open and worker.ready and len(turns) < most and loads < LOADS_AT_ONCE:
                    if job := self._job(stream := worker.ready.popitem(last=False)[0]):
                        turns.append(Turn(stream, job))
                        loads += 1 if not stream.loaded else _YOUNG_LOAD * (stream.size <= NEW_BYTES)
                self._offer_saves()
            worker.busy_since = time.monotonic()
        return turns

    def finish(self, ended: list[tuple[Turn, Outcome]]) -> None:
        """The results of these turns have gone to the sinks, and their checkpoints are on their way."""
        with self._changed:
            for (stream, job), outcome in ended:
                if outcome.size is not None:
                    self.loaded_bytes += outcome.size - stream.size
                    stream.size = outcome.size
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
            self._wake(turn.stream for turn, _ in ended)

    def end_save(self, stream: Stream, entry: int | None = None, size: int = 0, whole: bool = False) -> None:
        """A checkpoint up to `entry` is stored or, with None, was never made."""
        with self._changed:
            del self._saving[stream]
            self.journal_bytes -= size
            stream.journal_bytes -= size
            stream.saving = False
            if entry is not None:
                stream.saved, stream.saved_at = entry, time.monotonic()
                if whole:
                    stream.snapshot = entry
                    self._past_snapshot.pop(stream, None)
                elif stream.loaded:
                    self._past_snapshot[stream] = None
            if not stream.loaded:
                stream.done = stream.saved
            self._offer_saves()
            self._wake([stream])

    def _advance(self, stream: Stream, job: Job, outcome: Outcome) -> None:
        if stream.phase is not Phase.ACTIVE:
            # Its first save comes early by a share of its own, so that streams do not keep step.
            stream.unsaved_share, stream.unsaved_bytes = stream.id * _GOLDEN % 1, 0
        stream.phase = Phase.ACTIVE
        if job.save:
            stream.unsaved_share = stream.unsaved_bytes = 0
        if outcome.relearned or (job.start and job.start.model):  # Save soon, so as not to need rows or file again.
            stream.unsaved_share += 1
        if job.entries:
            last = job.entries[-1]
            if last.id > stream.told or last.id == stream.newest:
                stream.failed_at = None
            stream.done, stream.told, stream.deadline = last.id, max(stream.told, last.id), outcome.deadline
            stream.waiting_since = max(stream.waiting_since, last.time)
            rows = max(outcome.rows, len(job.entries) / _ENTRIES_PER_ROW)
            stream.unsaved_share += rows / (CHECKPOINT_ROWS if self.is_fleet else SNAPSHOT_ROWS)
            stream.unsaved_bytes += sum(entry.size for entry in job.entries)
            stream.unnoted_rows += len(outcome.forecasts) + outcome.unbuilt
            if stream.before_fresh < last.id:
                taken = bisect_right(stream.fresh, last.id, key=attrgetter("id"))
                del stream.fresh[:taken]
                stream.before_fresh, self._fresh = last.id, self._fresh - taken
        if stream.unsaved_share >= 1 and time.monotonic() > stream.saved_at + SNAPSHOT_SECONDS:
            stream.request = max(stream.request, Request.CHECKPOINT)

    def _job(self, stream: Stream) -> Job | None:
        release = stream.request >= Request.UNLOAD
        if release and not stream.loaded:
            self._unload(stream)
            self._wake([stream])
            return None
        if stream.request is Request.REFUSE:
            return Job(stream.name, stream.done, release=True)
        if stream.request and stream.loaded and not stream.saving:
            whole = stream.request >= Request.SNAPSHOT or not self.is_fleet
            if stream.done == (stream.snapshot if whole else stream.saved):
                stream.request = Request.NONE
                if release:
                    return Job(stream.name, stream.done, release=True)
            elif self._may_save:
                self._saving[stream] = stream.size if whole or not stream.snapshot else 0
                stream.saving, stream.request = True, Request.NONE
                return Job(stream.name, stream.done, save=True, whole=whole, release=release)
            else:
                self._waiting_to_save[stream] = None
        # Storing a checkpoint prunes the entries that a start from the older one would need.
        if not stream.behind or self.closing or (stream.saving and not stream.loaded):
            return None
        if not stream.loaded and self._is_overfull:  # Others have taken the room that it was given.
            self._count_out(stream)
        if stream not in self._loaded:
            if self._waiting_for_room or not self._has_room_for(stream):
                self._waiting_for_room.setdefault(stream, time.monotonic())
                return None
            self._count_in(stream)
        elif self._is_overfull:  # Entries make models grow, so they wait until some have left.
            self._paused[stream] = None
            return None
        fresh = stream.fresh[:_MOST_ENTRIES] if stream.before_fresh == stream.done else []
        return Job(stream.name, stream.done, stream.told, fresh)

    @property
    def _may_save(self) -> bool:
        return len(self._saving) < SAVES_AT_ONCE and sum(self._saving.values()) < SAVING_BYTES

    def _offer_saves(self) -> None:
        if self._waiting_to_save and self._may_save:
            for _ in range(min(SAVES_AT_ONCE - len(self._saving), len(self._waiting_to_save))):
                self._wake([self._waiting_to_save.popitem(last=False)[0]])

    @property
    def _is_overfull(self) -> bool:
        return self.loaded_bytes > self._room and len(self._loaded) > 1

    def _has_room_for(self, stream: Stream) -> bool:
        return self.loaded_bytes + stream.size <= self._room or not self._loaded

    def _offer_room(self) -> None:
        if self._paused and not self._is_overfull:
            paused, self._paused = self._paused, {}
            self._wake(paused)
        while self._waiting_for_room and self._has_room_for(next(iter(self._waiting_for_room))):
            self._count_in(stream := self._waiting_for_room.popitem(last=False)[0])
            self._wake([stream])

    def _count_in(self, stream: Stream) -> None:
        self._loaded.add(stream)
        self.loaded_bytes += stream.size

    def _count_out(self, stream: Stream) -> None:
        if stream in self._loaded:
            self._loaded.remove(stream)
            self.loaded_bytes -= stream.size

    def _drop_fresh(self, stream: Stream) -> None:
        self._fresh -= len(stream.fresh)
        stream.fresh, stream.before_fresh = [], stream.newest

    def _wake(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            has_entries = stream.behind and not self.closing
            if stream.owner is None and has_entries and self.workers:
                stream.owner = min(self.workers, key=lambda name: len(self.workers[name].streams))
                self.workers[stream.owner].streams.add(stream)
            if stream.owner and (has_entries or stream.request):
                if not (worker := self.workers[stream.owner]).ready:
                    worker.has_work.notify()
                worker.ready[stream] = None
        self._changed.notify_all()

    def _unload(self, stream: Stream, phase: Phase = Phase.STORED) -> None:
        if not stream.saving:
            stream.done = stream.saved  # The rest is learned again by its next owner.
        if stream.owner:
            self.workers[stream.owner].streams.discard(stream)
            self.workers[stream.owner].ready.pop(stream, None)
        stream.phase = Phase.REFUSED if stream.request is Request.REFUSE else phase
        stream.owner, stream.request = None, Request.NONE
        for line in (self._waiting_for_room, self._paused, self._waiting_to_save, self._past_snapshot):
            line.pop(stream, None)
        self._count_out(stream)
        self._offer_room()
