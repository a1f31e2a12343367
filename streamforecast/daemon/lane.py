"""The thread that keeps one host supplied from the journal, and passes on what comes back."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from streamforecast.daemon.host import Job, Outcome
from streamforecast.daemon.outputs import Outputs
from streamforecast.daemon.schedule import SNAPSHOT_ROWS, Share, Stream, Turn
from streamforecast.daemon.storage.journal import ENTRY_BYTES
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals
from streamforecast.streams.assembler import NOTES

_ENTRIES_PER_ROW = 8  # Replaying this many entries that make no row costs about as much as one that does.
_PATIENCE_PER_STREAM = 0.01  # Seconds. So calls are spaced out only at over 100 readings a second.
_LEAST_VALUES = 32  # in a turn. A model is a fifth faster on several rows in a row, which helps to clear a backlog.


class Batching(NamedTuple):
    streams: int  # in one call
    values: int  # entries times channels in one call, which bounds how long a turn takes
    spacing: float = 0.0  # least seconds between calls, while many streams are busy


class Lane:
    def __init__(
        self,
        name: str,
        call: Callable[[list[Job]], list[Outcome]],
        batching: Batching,
        share: Share,
        store: Store,
        outputs: Outputs,
        vitals: Vitals,
    ) -> None:
        self._name, self._call, self._batching, self._share = name, call, batching, share
        self._store, self._schedule, self._outputs, self._vitals = store, store.schedule, outputs, vitals
        self.busy_since: float | None = None
        self.thread = threading.Thread(target=self._run, name=f"streamforecast-{name}", daemon=True)
        self.thread.start()

    def dismiss(self) -> None:
        self._schedule.dismiss(self._share)

    def _run(self) -> None:
        turns: list[Turn] = []
        try:
            while turns := self._schedule.take(self._share, self._batching.streams):
                self.busy_since = began = time.monotonic()
                may_grow = 1 < len(turns) < self._batching.streams and not self._schedule.closing
                spacing = min(self._batching.spacing, len(turns) * _PATIENCE_PER_STREAM)
                self._serve(turns)
                self.busy_since = None
                if may_grow:
                    time.sleep(max(0, began + spacing - time.monotonic()))
        except Exception as error:
            if not self._store.giving_up.is_set():
                text = f"lost {self._name} ({error!r}); its streams go on from their snapshots and the journal"
                self._vitals.complain("lost_workers", text, exc_info=not isinstance(error, OSError))
        finally:
            for turn in turns:
                if turn.save:
                    self._schedule.end_save(turn.stream)
            self._schedule.leave(self._share)

    def _serve(self, turns: list[Turn]) -> None:
        """Each turn is removed from the list as it ends, so that a failure leaves just the unfinished ones."""
        jobs = []
        for turn in list(turns):
            try:
                jobs.append(self._job(turn, max(self._batching.values // len(turns), _LEAST_VALUES)))
            except ValueError as error:
                self._refuse(turn.stream, str(error))
                self._schedule.finish(turn)
                turns.remove(turn)
        for job, outcome in zip(jobs, self._call(jobs), strict=True):
            if outcome.refusal:
                self._refuse(turns[0].stream, outcome.refusal)
            else:
                self._accept(turns[0].stream, job, outcome)
            # Dask leaves calls and answers in reference cycles, which would keep whole models until a full collection.
            job.start = outcome.snapshot = None
            self._schedule.finish(turns.pop(0))

    def _job(self, turn: Turn, values: int) -> Job:
        stream = turn.stream
        if turn.save or turn.release:
            return Job(stream.name, stream.done, save=turn.save, release=turn.release)
        start = None
        if not stream.loaded:
            start = self._store.load(stream)
            stream.rewind()
        most, fresh = max(1, values // max(1, len(stream.channels))), stream.fresh
        stream.fresh = None
        if fresh and fresh[0] == stream.done and fresh[1][-1].id == stream.newest:
            entries = fresh[1][:most]
        else:
            entries = self._store.reader.entries(stream.id, stream.done, most)
        return Job(stream.name, stream.done, stream.told, entries, start)

    def _accept(self, stream: Stream, job: Job, outcome: Outcome) -> None:
        self._report(stream.name, outcome)
        if outcome.rows:
            stream.heard = set()
        self._outputs.emit(stream, outcome)
        stream.loaded = True
        if job.entries:
            stream.deadline = outcome.deadline
            stream.unsaved_rows += max(outcome.rows, len(job.entries) / _ENTRIES_PER_ROW)
            stream.unsaved_bytes += sum(len(entry.data) + ENTRY_BYTES for entry in job.entries)
            stream.unnoted_rows += len(outcome.forecasts)
            stream.told = max(stream.told, job.entries[-1].id)
            stream.waiting_since = max(stream.waiting_since, job.entries[-1].time)
            stream.done = job.entries[-1].id
        if job.start and job.start.model:  # Save soon, so as not to depend on the user's file.
            stream.unsaved_rows += SNAPSHOT_ROWS
        if outcome.snapshot:
            stream.unsaved_rows, size, stream.unsaved_bytes = 0, stream.unsaved_bytes, 0
            self._store.save(stream, outcome.snapshot, size)

    def _report(self, name: str, outcome: Outcome) -> None:
        for error in outcome.errors:
            self._vitals.complain("stream_errors", f"{name!r}: {error}", key=name)
        for cause, count in outcome.unused.items():
            text = f"{name!r}: readings {NOTES[cause].format(were='were')}"
            self._vitals.complain("irregular_readings", text, amount=count)
        if outcome.missed_steps:
            text = f"{name!r} has a gap: {outcome.missed_steps:,} of its steps had no reading"
            self._vitals.complain("missed_steps", text, key=name, amount=outcome.missed_steps)

    def _refuse(self, stream: Stream, cause: str) -> None:
        stream.refused = True
        text = f"{stream.name!r} cannot start, so its readings wait in the journal: {cause}"
        self._vitals.set_problem(f"stream {stream.name}", text)
