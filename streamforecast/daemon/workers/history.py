"""A stream's stored rows, read from the state folder whether or not its daemon is running."""

import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import StoredRow, stored_rows
from streamforecast.daemon.storage.snapshots import load_state, read_model
from streamforecast.daemon.workers.worker import LoadedStream, Start
from streamforecast.streams import Pipeline, replayable_times
from streamforecast.streams.settings import stored_settings

_ENTRIES_AT_ONCE = 1000


class StreamHistory(NamedTuple):
    pipeline: Pipeline  # as it stands after the last row
    rows: list[StoredRow]
    own_experts: bool  # The live model has experts of the user's own, which this pipeline lacks.

    @property
    def timed(self) -> bool:
        return self.pipeline.clock == "grid"

    @property
    def earlier_steps(self) -> int:
        """Those that the model has learned from but that are not stored: pruned ones, or a saved model's."""
        return self.rows[0].step if self.rows else 0

    def table(self) -> Iterator[tuple[float | None, list[float]]]:
        """Times and values, such that a replay makes the same steps of them."""
        channels = self.pipeline.channels
        if self.timed:
            steps, times = [row.step for row in self.rows], [row.time or 0.0 for row in self.rows]
            times = replayable_times(steps, times, self.pipeline.period)
            yield from zip(times, (row.in_order(channels) for row in self.rows), strict=True)
            return
        for before, row in zip([None, *self.rows], self.rows, strict=False):
            yield from itertools.repeat((None, [math.nan] * len(channels)), row.step - before.step - 1 if before else 0)
            yield None, row.in_order(channels)


def read_history(state_dir: Path, name: str) -> StreamHistory:
    """The rows up to the stream's snapshot are stored. Those after it are made again from the journal."""
    folder = StateFolder(state_dir)
    with closing(Journal(folder.journal)) as journal, journal.transaction(write=False):
        stream = journal.stream(name)
        start = Start(stored_settings(stream.about["settings"]))
        own_experts = tuple(stream.about["settings"].get("experts") or ()) != (start.settings.experts or ())
        if stream.saved:
            start.state, _ = load_state(folder, journal, stream.id, stream.saved)
        elif stream.about["model"]:
            start.model = read_model(Path(stream.about["model"]))
        loaded = LoadedStream(name, start, stream.saved)
        loaded.load()
        while entries := journal.entries(stream.id, loaded.position, _ENTRIES_AT_ONCE):
            loaded.take(entries, told=sys.maxsize)
        recent = [row for chunk in loaded.chunks for row in chunk.rows()]
        return StreamHistory(loaded.pipeline, stored_rows(journal, stream.id) + recent, own_experts)
