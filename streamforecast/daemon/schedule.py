"""Which host owns each stream, and whose turn it is. A stream has one owner at a time, which keeps its order."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from streamforecast.daemon.sources.routing import Setup
from streamforecast.daemon.storage.journal import Entry

SNAPSHOT_ROWS = 900  # A stream is saved after this many,
SNAPSHOT_SECONDS = 5.0  # and no more often than this
SAVES_AT_ONCE = 4
LOADS_AT_ONCE = 4  # in one call to a host, which holds several copies of each snapshot
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, however many there are.


@dataclass(eq=False)
class Stream:
    """What the daemon keeps of a stream even when its model is out of memory. Positions are ids of journal entries."""

    id: int
    name: str
    topic: str | None  # where it was first heard; None if it was fed
    setup: Setup
    channels: dict[str, dict[str, Any]]  # for each name before renaming: its device and unit
    newest: int = 0  # journalled
    done: int = 0  # taken by the owner's pipeline
    told: int = 0  # its results have gone out
    unnoted_rows: int = 0  # that have gone out since `told` was last journalled
    saved: int = 0  # in the stored snapshot
    fresh: tuple[int, list[Entry]] | None = None  # a position and the entries after it, to spare reading them back
    deadline: float | None = None  # when the pipeline wants a tick
    heard: set[str] = field(default_factory=set)  # the channels of joined topics that have come since its last row
    resumed: float | None = None  # the end of the last downtime that it has been told of
    owner: "Share | None" = None
    loaded: bool = False
    refused: bool = False  # it could not be loaded, so its entries wait
    save_wanted: bool = False
    saving: bool = False
    leaving: bool = False  # to be saved, and dropped by its owner
    unsaved_rows: float = 0
    unsaved_bytes: int = 0  # of the journal, up to `done`
    saved_at: float = -math.inf
    active_at: float = field(default_factory=time.monotonic)
    waiting_since: float = field(default_factory=time.time)  # about when its oldest waiting entry came

    @property
    def behind(self) -> bool:
        return self.done < self.newest and not self.refused

    @property
    def snapshot_due(self) -> bool:
        return self.unsaved_rows >= SNAPSHOT_ROWS and time.monotonic() > self.saved_at + SNAPSHOT_SECONDS

    def rewind(self) -> None:
        """Start from the snapshot. The next comes early by a share of its own, so that streams do not keep step."""
        self.done, self.unsaved_bytes = self.saved, 0
        self.unsaved_rows = self.id * _GOLDEN % 1 * SNAPSHOT_ROWS


@dataclass(eq=False)
class Share:
    """The streams of one host."""

    streams: set[Stream] = field(default_factory=set)
    ready: OrderedDict[Stream, None] = field(default_factory=OrderedDict)
    open: bool = True


@dataclass(frozen=True)
class Turn:
    """A stream either takes entries or, in a turn of its own, is saved or released or both."""

    stream: Stream
    save: bool = False
    release: bool = False


class Schedule:
    """Streams with work take turns in a ring, so a busy one delays a quiet one by one turn at most."""

    def __init__(self, streams: dict[str, Stream], journal_bytes: int) -> None:
        self.streams = streams
        self.journal_bytes = journal_bytes  # of entries that are in no snapshot
        self._changed = threading.Condition()
        self._shares: list[Share] = []
        self._saving = 0
        self._waiting_to_save: OrderedDict[Stream, None] = OrderedDict()
        self.closing = False

    def all(self) -> list[Stream]:
        return list(self.streams.values())

    @property
    def hosts(self) -> int:
        return len(self._shares)

    @property
    def lag(self) -> float:
        """How many seconds the slowest stream is behind."""
        now = time.time()
        return max((now - stream.waiting_since for stream in self.all() if stream.behind), default=0.0)

    def wait(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def journalled(self, fresh: dict[Stream, list[Entry]], size: int) -> None:
        with self._changed:
            self.journal_bytes += size
            for stream, entries in fresh.items():
                if not stream.behind:
                    stream.waiting_since, stream.fresh = time.time(), (stream.newest, entries)
                stream.newest, stream.active_at = entries[-1].id, time.monotonic()
                self._wake(stream)
            self._changed.notify_all()

    def join(self, count: int) -> list[Share]:
        """Add hosts. The others give up what is above a fair share."""
        with self._changed:
            added = [Share() for _ in range(count)]
            self._shares += added
            fair = math.ceil(sum(len(share.streams) for share in self._shares) / len(self._shares))
            self.request([stream for share in self._shares for stream in list(share.streams)[fair:]], leave=True)
            self._wake_all(self.all())
            return added

    def dismiss(self, share: Share) -> None:
        """Have a host's lane finish its turn and `leave`."""
        with self._changed:
            share.open = False
            self._changed.notify_all()

    def leave(self, share: Share) -> None:
        """A host is gone with all it held. Its streams start again elsewhere, from their snapshots."""
        with self._changed:
            self._shares.remove(share)
            for stream in (orphans := list(share.streams)):
                self._disown(stream)
            self._wake_all(orphans)

    def request(self, streams: Iterable[Stream], *, leave: bool = False) -> None:
        """Have streams saved and, with `leave`, dropped from memory."""
        with self._changed:
            owned = [stream for stream in streams if stream.owner]
            for stream in owned:
                stream.save_wanted = True
                stream.leaving |= leave
            self._wake_all(owned)

    def close(self) -> None:
        """Hand out no more entries, and have every stream saved."""
        with self._changed:
            self.closing = True
            self.request(self.all(), leave=True)

    @property
    def settled(self) -> bool:
        return not self._saving and not any(share.streams for share in self._shares)

    def take(self, share: Share, most: int) -> list[Turn]:
        """Wait for work. An empty list means that the host is dismissed."""
        turns: list[Turn] = []
        with self._changed:
            while share.open and not turns:
                self._changed.wait_for(lambda: share.ready or not share.open)
                loads = 0
                while share.open and share.ready and len(turns) < most and loads < LOADS_AT_ONCE:
                    if turn := self._turn(share.ready.popitem(last=False)[0]):
                        turns.append(turn)
                        loads += not turn.stream.loaded
                self._offer_saves()
        return turns

    def finish(self, turn: Turn) -> None:
        stream = turn.stream
        with self._changed:
            if turn.release or stream.refused:
                self._disown(stream)
            stream.save_wanted |= stream.loaded and stream.snapshot_due
            self._wake_all([stream])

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
            self._wake_all([stream])

    def _turn(self, stream: Stream) -> Turn | None:
        if not stream.loaded and stream.leaving:
            self._disown(stream)
            self._wake_all([stream])
            return None
        if stream.save_wanted and not stream.saving:
            if not stream.loaded or stream.done == stream.saved:
                stream.save_wanted = False
                if stream.leaving:
                    return Turn(stream, release=True)
            elif self._saving < SAVES_AT_ONCE:
                self._saving += 1
                stream.saving, stream.save_wanted = True, False
                return Turn(stream, save=True, release=stream.leaving)
            else:
                self._waiting_to_save[stream] = None
        # Storing a snapshot prunes the entries that a start from the older one would need.
        if stream.behind and not self.closing and (stream.loaded or not stream.saving):
            return Turn(stream)
        return None

    def _offer_saves(self) -> None:
        for _ in range(min(SAVES_AT_ONCE - self._saving, len(self._waiting_to_save))):
            self._wake_all([self._waiting_to_save.popitem(last=False)[0]])

    def _wake_all(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            self._wake(stream)
        self._changed.notify_all()

    def _wake(self, stream: Stream) -> None:
        has_entries = stream.behind and not self.closing
        if stream.owner is None and has_entries and self._shares:
            stream.owner = min(self._shares, key=lambda share: len(share.streams))
            stream.owner.streams.add(stream)
        if stream.owner and (has_entries or stream.save_wanted):
            stream.owner.ready[stream] = None

    def _disown(self, stream: Stream) -> None:
        if not stream.saving:
            stream.done = stream.saved  # The rest is learned again by its next owner.
        if stream.owner:
            stream.owner.streams.discard(stream)
            stream.owner.ready.pop(stream, None)
        stream.owner, stream.loaded, stream.leaving, stream.save_wanted = None, False, False, False
