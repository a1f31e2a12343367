"""A stream's stored rows, read from the state folder whether or not its daemon is running."""

import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamforecast.daemon.storage.batches import all_entries
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal, JournalEntry
from streamforecast.daemon.storage.rows import UNTAKEN, append_rows, stored_blocks
from streamforecast.daemon.storage.schema import history_tables
from streamforecast.daemon.storage.snapshots import load_state, read_model
from streamforecast.daemon.workers.jobs import Job, Outcome, Start, until_import
from streamforecast.daemon.workers.worker import LoadedStream
from streamforecast.streams import Block, Pipeline
from streamforecast.streams.settings import stored_settings

_ENTRIES_AT_ONCE = 1000


class StreamHistory(NamedTuple):
    pipeline: Pipeline  # as it stands after the last row
    past: Block
    own_experts: bool  # The live model has experts of the user's own, which this pipeline lacks.

    @property
    def timed(self) -> bool:
        return bool(self.pipeline.period and np.isfinite(self.past.table[:, 1]).all()) and self.pipeline.on_grid

    @property
    def earlier_steps(self) -> int:
        """Those that the model has learned from but that are not stored: pruned ones, or a saved model's."""
        steps, model = self.past.table[:, 0], self.pipeline.model
        return max(model.steps - int(steps[-1] - steps[0]) - 1, 0) if model and len(steps) else 0

    def table(self) -> Iterator[tuple[float | None, list[float]]]:
        """Times and values, such that a replay makes the same steps of them."""
        (names, table, _, _), channels, timed, before = self.past, self.pipeline.channels, self.timed, None
        for step, time, *values in table.tolist():
            if before is not None and not timed:
                yield from itertools.repeat((None, [math.nan] * len(channels)), int(step - before) - 1)
            named, before = dict(zip(names, values, strict=True)), step
            yield time if timed else None, [named.get(name, math.nan) for name in channels]


def read_history(state_dir: Path, name: str) -> StreamHistory:
    """The rows up to the stream's checkpoint are stored. Those after it are made again from the journal."""
    folder = StateFolder(state_dir)
    with closing(Journal(folder.journal)) as journal, journal.transaction(write=False):
        journal.complete_format_1(history_tables)
        stream = journal.stream(name)
        stored = stored_blocks(journal, stream.id)
        start = Start(stored_settings(stream.about["settings"]))
        own_experts = tuple(stream.about["settings"].get("experts") or ()) != (start.settings.experts or ())
        if stream.saved:
            start.state, _, start.missed = load_state(folder, journal, stream.id, stream.saved, stream.snapshot)
        elif stream.about["model"]:
            start.model = read_model(Path(stream.about["model"]))
        loaded = LoadedStream(name, start, stream.saved)
        loaded.load(Job(name, stream.saved, past=stored))
        waiting, later = list[JournalEntry](), all_entries(journal, stream.id, stream.saved)
        while waiting := waiting or list(itertools.islice(later, _ENTRIES_AT_ONCE)):
            entries = until_import(waiting)
            loaded.load(job := Job(name, loaded.position, sys.maxsize, entries, past=stored, unwanted=True))
            deque(loaded.take(job, Outcome()), 0)
            del waiting[: len(entries)]
        append_rows(loaded.chunks, loaded.pipeline.settle())
        blocks = stored + [chunk.block() for chunk in loaded.chunks]
        if any(block.imported == UNTAKEN for block in stored):  # No daemon has run since.
            deque(loaded.pipeline.relearn(blocks), 0)
        past = loaded.pipeline.past(blocks)
        return StreamHistory(loaded.pipeline, past, own_experts)
