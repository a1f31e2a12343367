"""What the daemon keeps of a stream even when its model is out of memory."""

import math
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any

from streamforecast.daemon.sources.routing import StreamSetup
from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.storage.recent import LastKnown, UnsavedRows

TRIAL_READINGS, TRIAL_SPAN = 100, 3000  # A stream has come back once it has so many readings, or some so far apart.
IDLE_INTERVALS, IDLE_SECONDS = 3, 60  # A stream is idle after so many of its usual intervals, and this long at least.
NEW_BYTES = 60_000  # what a stream's model is taken to need until it has been in memory


class Phase(Enum):
    """A stream's life cycle. Only the scheduler changes it."""

    STORED = auto()  # on the disk alone; its next turn loads it
    RELEARNING = auto()  # its worker is rebuilding its model from the stored rows, a few in each turn
    ACTIVE = auto()  # in a worker's memory
    SUSPENDED = auto()  # memory or the disk failed it, so its entries wait for another try
    REFUSED = auto()  # it cannot be loaded or saved, so its entries wait for a restart


# Looking up an enum's member is slow, and these are asked several times for each reading.
_LOADED, _STOPPED = (Phase.ACTIVE, Phase.RELEARNING), (Phase.SUSPENDED, Phase.REFUSED)


class Request(IntEnum):
    NONE = 0
    CHECKPOINT = 1
    SNAPSHOT = 2
    UNLOAD = 3  # make a snapshot, and drop from memory
    REFUSE = 4  # drop from memory without saving


@dataclass(slots=True)
class Trial:
    """Of a new stream, until it has a history that somebody would miss. It began with this reading."""

    arrival: float
    stamp: float | None
    readings: int = 0  # in this run

    def ends_with(self, arrival: float, stamp: float | None) -> bool:
        """Note a reading."""
        self.readings += 1
        dated = 0 if stamp is None or self.stamp is None else abs(stamp - self.stamp)
        return self.readings >= TRIAL_READINGS or max(arrival - self.arrival, dated) >= TRIAL_SPAN


@dataclass(eq=False, slots=True)
class Stream:
    """Positions are ids of journal entries."""

    # Ingest sets these.
    id: int
    name: str
    topic: str | None  # where it was first heard; None if it was fed
    setup: StreamSetup
    channels: dict[str, dict[str, Any]]  # for each name before renaming: its device and unit
    first_plans: list[Any] = field(default_factory=list)  # those that came before it did
    resumed: float | None = None  # the end of the last downtime that it has been told of
    latest: float = 0.0  # the time of its newest entry
    trial: Trial | None = None
    forgotten: bool = False
    # The dispatcher keeps these for the page.
    last_known: LastKnown = field(default_factory=LastKnown)
    unsaved: UnsavedRows = field(default_factory=UnsavedRows)
    # The scheduler sets the rest, under its lock.
    phase: Phase = Phase.STORED
    request: Request = Request.NONE
    owner: str | None = None  # the name of its worker
    saving: bool = False  # a checkpoint is on its way to the disk
    newest: int = 0  # journalled
    done: int = 0  # taken by the owner's pipeline
    told: int = 0  # its results have gone out
    saved: int = 0  # in the stored checkpoint
    snapshot: int = 0  # in the snapshot file
    fresh: list[JournalEntry] = field(default_factory=list)  # its newest entries, to spare reading them
    before_fresh: int = 0  # the entry before those
    size: int = NEW_BYTES  # in a worker's memory, when it was last there
    deadline: float | None = None  # when the pipeline wants a tick
    heard: set[str] = field(default_factory=set)  # the channels of joined topics that have come since its last row
    wants_past: bool = False  # its worker needs the stored rows
    unheard: Sequence[str] = ()  # channels of a saved model or an import that no reading has had
    unnoted_rows: int = 0  # that have gone out since `told` was last journalled
    unsaved_share: float = 0  # of the rows between two checkpoints
    unsaved_bytes: int = 0  # of the journal, up to `done`
    journal_bytes: int = 0  # and up to `newest`
    failed_at: float | None = None  # when it was suspended, until it gets further than it did then
    saved_at: float = -math.inf
    active_at: float = -math.inf  # when it last had an entry
    interval: float = math.inf  # between its entries: the longest of late
    waiting_since: float = field(default_factory=time.time)  # about when its oldest waiting entry came

    @property
    def loaded(self) -> bool:
        return self.phase in _LOADED

    @property
    def behind(self) -> bool:
        return self.done < self.newest and self.phase not in _STOPPED

    def is_idle(self, now: float) -> bool:
        """Whether no entry is expected soon."""
        if self.interval == math.inf:
            return not self.behind
        return not self.behind and now - self.active_at > max(IDLE_INTERVALS * self.interval, IDLE_SECONDS)

    def note_entry(self, now: float) -> None:
        gap, self.active_at = now - self.active_at, now
        self.interval = gap if self.interval == math.inf else max(gap, 0.9 * self.interval)

    @property
    def units(self) -> dict[str, str]:
        """By channel, as its forecasts name them."""
        rename = self.setup.settings.rename
        heard = {rename.get(name, name): facts["unit"] for name, facts in self.channels.items() if facts["unit"]}
        return heard | dict(self.setup.settings.units)

    def may_complete_row(self, channels: Set[str]) -> bool:
        """Note a reading. False if it is only a part of a joined row, so that no forecast waits for it."""
        if not self.setup.settings.joined or not self.heard.isdisjoint(channels):
            return True
        self.heard.update(channels)
        return self.heard >= self.channels.keys()
