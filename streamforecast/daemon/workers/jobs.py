"""What goes to a worker, and what comes back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType, SimpleNamespace
from typing import Any

from streamforecast.core.state import State
from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.storage.outbox import Announced
from streamforecast.daemon.storage.recent import LastKnown
from streamforecast.daemon.storage.rows import Chunk
from streamforecast.daemon.storage.snapshots import Missed, Snapshot
from streamforecast.monitor import Alert
from streamforecast.streams import Block, StreamSettings


@dataclass
class Start:
    settings: StreamSettings
    state: State | None = None  # of a pipeline
    damaged: bool = False  # its snapshot was
    missed: Missed | None = None
    model: State | None = None  # of a Forecaster, for a stream that has no state yet
    announced: Announced | None = None  # by an earlier run, since that state


@dataclass
class Job:
    stream: str
    after: int  # the entry that the stream must have reached
    told: int = 0  # Forecasts up to this entry went out before a restart.
    entries: list[JournalEntry] = field(default_factory=list)
    start: Start | None = None
    past: list[Block] | None = None  # the stored and imported rows, if they were asked for
    values: float = math.inf  # that a model may relearn in this turn
    unwanted: bool = False  # No sink takes forecasts, so no message need be built.
    save: bool = False  # make a checkpoint,
    whole: bool = False  # and with it a snapshot in any case
    release: bool = False


class Outcome(SimpleNamespace):
    """What is not set stays with the class, so that the usual outcome is quick to make and to send."""

    forecasts: Sequence[bytes] = ()  # as JSON, which is cheap to send from a worker
    unbuilt: int = 0  # forecasts that nobody wanted
    alerts: Sequence[tuple[int, dict[str, Any]]] = ()  # each with the entry that caused it
    open_alerts: tuple[Alert, ...] | None = None  # as they stand now, if that is known
    rows: int = 0
    chunks: Sequence[Chunk] = ()  # those rows, and late ones
    last_known: LastKnown | None = None  # with no forecast if no row was made
    deadline: float | None = None
    unused: Mapping[str, int] = MappingProxyType({})  # readings that did not simply become rows, by cause
    missed_steps: int = 0
    error_values: Sequence[tuple[str, float]] = ()  # just recognised, each with its channel
    unplanned: Sequence[str] = ()  # what has just gone wrong with its plans
    errors: Sequence[tuple[str, str]] = ()  # each with its traceback
    relearned: bool = False  # in this turn, the model learned stored rows again
    ready: bool = True  # False if there are more of those, so that no entry was taken
    wants_past: bool = False  # it cannot go on without the stored rows
    unheard: Sequence[str] = ()  # channels of its model that no reading has had
    lengthened: str | None = None  # says so, once, if the period was chosen to fit the horizon
    failure: str | None = None  # why the stream is not in memory
    may_pass: bool = False  # whether trying again may help
    snapshot: Snapshot | None = None
    size: int | None = None  # bytes in memory, if that has just been measured


def until_import(entries: list[JournalEntry]) -> list[JournalEntry]:
    """As many of these as make a job. An import takes many turns, and so comes first in one."""
    return next((entries[:index] for index, entry in enumerate(entries) if index and entry.kind == "import"), entries)
