"""A worker holds many streams: batches of journal entries in, messages and snapshots out.

It touches no clock, disk or network, so it does the same in the daemon's process as it does as a Dask actor.
"""

import json
import traceback
import weakref
from collections import Counter, deque
from collections.abc import Iterator
from itertools import accumulate, chain, filterfalse, zip_longest

import orjson
from streamforecast_connectors.payloads.plans import Plan
from streamforecast_connectors.reading import Reading

from streamforecast.core.state import State
from streamforecast.daemon.health import describe_error
from streamforecast.daemon.storage.journal import JournalEntry
from streamforecast.daemon.storage.recent import LastKnown
from streamforecast.daemon.storage.rows import Chunk, append_rows, extend_chunks
from streamforecast.daemon.storage.snapshots import Missed, Snapshot, array_bytes, find_model, take_snapshot
from streamforecast.daemon.workers.jobs import Job, Outcome, Start
from streamforecast.model import Forecaster
from streamforecast.streams import Block, Pipeline, Result, Step, alert_message, forecast_json

WARM_UP_ROWS = 16  # of those that a model has missed, which it takes one by one
MOST_GROWTH = 4  # A model that has seen so many times the rows of its snapshot gets a new one.
REVIEW_ROWS = 8  # between two looks for new error values, each of which costs a fifth of a row
MEASURED_ROWS = 4  # A stream is measured after each of so many rows, and then whenever they have doubled.
OBJECT_BYTES, SCRATCH_SHARE = 40_000, 0.15  # what a pipeline takes in memory besides the arrays of its state

# Work that pauses after each stage. A stage is done for all of a call's streams, while its code is in the caches.
Staged = Iterator[None]


class LoadedStream:
    """A stream in memory, and its rows since its last checkpoint. It has a pipeline once `load` has returned True."""

    def __init__(self, name: str, start: Start, position: int) -> None:
        self.position, self._announced = position, start.announced
        self.chunks: list[Chunk] = []
        self.relearned = False
        self._error_values: set[tuple[str, float]] = set()
        self._unreviewed_rows = 0
        self._unshown: tuple[Step, float] | None = None  # the last step and its entry's time, until it has a message
        self._lengthened: str | None = None
        self._unplanned: list[str] = []
        self._past: list[Block] | None = None
        self._importing = 0  # the entry
        self._in_snapshot: tuple[weakref.ref[Forecaster], object, int] | None = None  # the model, its settings and rows
        self._measured = (-1, (0, 0))  # the rows that its model had then, and its channels and room
        self._loading: Iterator[int] | None = self._load(name, start)
        self.wants_past = False

    def load(self, job: Job) -> bool:
        """Whether it is ready for the job's entries. A model that must relearn takes about `job.values` of its rows."""
        self._past, first = job.past, job.entries[0] if job.entries else None
        if first and first.kind == "import" and first.id != self._importing:
            self._importing, self._loading = first.id, chain(self._loading or (), self._relearn(first.id))
        if self._loading and all(taken < job.values and not self.wants_past for taken in accumulate(self._loading)):
            self._loading = None
        return not self._loading

    def _load(self, name: str, start: Start) -> Iterator[int]:
        model = None
        if stored := find_model(start.state) or start.model:
            for turn, model in enumerate(Forecaster.relearning(stored, start.settings.experts)):
                if turn:  # A model that simply resumes is yielded once.
                    self.relearned = True
                    yield len(model.channels)
        if start.state:
            self._note_snapshot(None if self.relearned else model)
            if model and start.missed:
                _catch_up(model, start.missed)
            self.pipeline = Pipeline.from_state(start.state | {"stream": name}, start.settings, model=model)
        else:
            self.pipeline = Pipeline(name, start.settings, model)
        if self.pipeline.outdated:
            yield from self._relearn(self.position)

    def _relearn(self, entry: int) -> Iterator[int]:
        """From the stored rows, and those that were imported up to this entry."""
        while self._past is None:
            self.wants_past = True
            yield 0
        self.wants_past, self.relearned = False, True
        blocks = [block for block in self._past if block.imported <= entry] + [chunk.block() for chunk in self.chunks]
        width = max((len(block.channels) for block in blocks), default=1)
        yield from (width for _ in self.pipeline.relearn(blocks))

    def take(self, job: Job, outcome: Outcome) -> Staged:
        pipeline, told, unwanted, ticks_work = self.pipeline, job.told, job.unwanted and not job.save, True
        chunks: list[Chunk] = []
        steps: list[Step] = []
        unplanned: list[str] = []
        assembler, alerts, errors, rows = pipeline.assembler, [], [], 0
        counts, missed = dict(assembler.counts), assembler.missed
        for entry in job.entries:
            self.position = entry.id
            try:
                result = self._apply(entry, unplanned if entry.id > told else [])
                if entry is job.entries[0]:  # Later ones find the model in the caches, which is worth more.
                    yield
                result = result or pipeline.run()
                append_rows(chunks, result)
                if result.amended:
                    self._in_snapshot = None
                if result.alerts and not self._announced:
                    alerts += [(entry.id, alert_message(event)) for event in result.alerts]
                if result.steps:
                    rows, self._unshown = rows + len(result.steps), (result.steps[-1], entry.time)
                    steps += result.steps if entry.id > told else ()
            except MemoryError:
                raise
            except Exception as error:  # The same entry fails again after a restart, so recovery stays exact.
                errors.append((f"a {entry.kind} could not be taken: {error}", traceback.format_exc()))
                ticks_work = entry.kind != "tick"
            # With other settings or another release, the same entries raise other alerts. What went out stands.
            if self._announced and entry.id >= self._announced.entry:
                pipeline.adopt_alerts(self._announced.open, self._announced.issued)
                self._announced = None
        yield
        forecast, time = None, None
        if unwanted:
            outcome.unbuilt = len(steps)
        elif self._unshown:  # The page also gets one that went out before a crash.
            (last, time), self._unshown = self._unshown, None
            messages = _messages(steps or [last], errors if steps else [])
            outcome.forecasts, forecast = messages if steps else (), messages[-1] if messages else None
        yield
        extend_chunks(self.chunks, chunks)
        if self.position > told and (assembler.missed != missed or assembler.counts.items() != counts.items()):
            outcome.missed_steps, outcome.unused = assembler.missed - missed, assembler.counts - Counter(counts)
        if rows:
            outcome.rows = rows
            self._add_notes(outcome, unplanned)
        if alerts or errors or unplanned:
            outcome.alerts, outcome.errors, outcome.unplanned = alerts, errors, unplanned
        outcome.chunks, outcome.last_known = chunks, LastKnown(forecast, time, pipeline.muted_until, pipeline.renames)
        outcome.open_alerts = None if self._announced else pipeline.alerts
        outcome.deadline = pipeline.deadline if ticks_work else None

    def _add_notes(self, outcome: Outcome, unplanned: list[str]) -> None:
        """What the new rows have brought to light."""
        pipeline, before = self.pipeline, self._unplanned
        self._unplanned = pipeline.unplanned
        unplanned.extend(filterfalse(before.__contains__, self._unplanned))
        if unheard := pipeline.unheard:
            outcome.unheard = unheard
        if (lengthened := pipeline.assembler.lengthened) != self._lengthened:
            outcome.lengthened = self._lengthened = lengthened
        self._unreviewed_rows += outcome.rows
        if self._unreviewed_rows >= REVIEW_ROWS:
            known = {(channel, value) for channel, values in pipeline.error_values.items() for value in values}
            outcome.error_values, self._error_values = sorted(known - self._error_values), known
            self._unreviewed_rows = 0

    def save(self, whole: bool) -> tuple[Snapshot, int]:
        """With its size. A checkpoint alone will do if the snapshot's model can catch up by the stored rows."""
        model, state = self.pipeline.model, self.pipeline.state()
        saved, settings, rows = self._in_snapshot or (lambda: None, None, 0)
        is_same = model and saved() is model and settings == model.settings and model.steps_seen < MOST_GROWTH * rows
        whole = whole or not is_same
        snapshot, self.chunks = take_snapshot(state, self.chunks, whole), []
        if whole:
            self._note_snapshot(model)
        return snapshot, _size(state)

    def measure(self) -> int | None:
        """Its size, if that may have changed much."""
        model, (rows, shape) = self.pipeline.model, self._measured
        now = (model.steps_seen, (len(model.channels), model.room)) if model else (0, (0, 0))
        if now[1] == shape and (now[0] == rows or MEASURED_ROWS <= rows < now[0] < 2 * rows):
            return None
        self._measured = now
        return _size(self.pipeline.state())

    def _note_snapshot(self, model: Forecaster | None) -> None:
        self._in_snapshot = (weakref.ref(model), model.settings, model.steps_seen) if model else None

    def _apply(self, entry: JournalEntry, unplanned: list[str]) -> Result | None:
        """None for a reading, which is only received."""
        pipeline = self.pipeline
        try:
            data = orjson.loads(entry.data)
        except orjson.JSONDecodeError:  # It is the quicker, but takes no NaN.
            data = json.loads(entry.data)
        match entry.kind:
            case "reading":
                reading = Reading(pipeline.stream, data.pop("values"), data.pop("time", None))
                pipeline.receive(reading, entry.time, **data)
                return None
            case "plan":
                try:
                    pipeline.plan(data.pop("name"), Plan(**data))
                except ValueError as error:
                    unplanned.append(str(error))
                return Result([], [], [])
            case "tick":
                return pipeline.tick(entry.time)
            case "resume":
                return pipeline.resume(entry.time, **(data or {}))
            case "offline":
                return pipeline.offline(entry.time, data)
            case "import":  # `load` has learned it.
                return Result([], [], [])
            case action:
                return pipeline.command(action, entry.time, data)


def _messages(steps: list[Step], errors: list[tuple[str, str]]) -> list[bytes]:
    messages = []
    for step in steps:
        try:
            messages.append(forecast_json(step))
        except MemoryError:
            raise
        except Exception as error:
            errors.append((f"a forecast could not be written: {error}", traceback.format_exc()))
    return messages


def _catch_up(model: Forecaster, missed: Missed) -> None:
    """The model gets the rows into its past, which is quick, but learns only from the last few."""
    model.catch_up(missed.steps[:-WARM_UP_ROWS], missed.rows[:-WARM_UP_ROWS])
    for step, row in zip(missed.steps[-WARM_UP_ROWS:].tolist(), missed.rows[-WARM_UP_ROWS:], strict=True):
        if step >= model.steps:
            model.skip(step - model.steps)
            model.update(row)
    model.skip(max(missed.all_steps - model.steps, 0))
    model.steps_seen = missed.steps_seen


def _size(state: State) -> int:
    return OBJECT_BYTES + round((1 + SCRATCH_SHARE) * array_bytes(state))


class Worker:
    def __init__(self) -> None:
        self._streams: dict[str, LoadedStream] = {}

    def run(self, jobs: list[Job]) -> list[Outcome]:
        outcomes = [Outcome() for _ in jobs]
        deque(zip_longest(*map(self._run, jobs, outcomes)), 0)
        return outcomes

    def _run(self, job: Job, outcome: Outcome) -> Staged:
        try:
            if (stream := self._find(job)) and self._load(stream, job, outcome):
                yield from stream.take(job, outcome)
                if stream.relearned:
                    outcome.relearned, stream.relearned = True, False
                if job.save:
                    outcome.snapshot, outcome.size = stream.save(job.whole)
                elif size := stream.measure():
                    outcome.size = size
        except MemoryError as error:  # The pipeline may have stopped half-way through a row.
            self._streams.pop(job.stream, None)
            vars(outcome).clear()
            outcome.failure, outcome.may_pass = describe_error(error), True

    def _find(self, job: Job) -> LoadedStream | None:
        """None if it is only to be dropped."""
        if job.start:
            self._streams[job.stream] = LoadedStream(job.stream, job.start, job.after)
        stream = self._streams[job.stream]
        if stream.position != job.after:  # Dask may repeat a call whose answer was lost.
            raise RuntimeError(f"{job.stream} is at entry {stream.position}, not {job.after}")
        if job.release:
            del self._streams[job.stream]
        return stream if job.save or not job.release else None

    def _load(self, stream: LoadedStream, job: Job, outcome: Outcome) -> bool:
        try:
            if stream.load(job):
                return True
            outcome.ready, outcome.relearned, outcome.wants_past = False, not stream.wants_past, stream.wants_past
            if job.start and job.start.state:
                outcome.size = _size(job.start.state)  # It will be much as it was.
        except MemoryError:
            raise
        except Exception as error:
            self._streams.pop(job.stream, None)
            outcome.failure = describe_error(error)
        return False
