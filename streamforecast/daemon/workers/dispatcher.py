"""Keeps one worker supplied from the journal, and passes on what comes back."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from streamforecast.daemon.health import describe_error, log
from streamforecast.daemon.storage.journal import DamagedJournal, JournalEntry
from streamforecast.daemon.storage.rows import stored_blocks
from streamforecast.daemon.storage.snapshots import load_state, read_model
from streamforecast.daemon.workers.jobs import Job, Outcome, Start, until_import
from streamforecast.daemon.workers.scheduler import Turn
from streamforecast.daemon.workers.stream import Phase, Stream
from streamforecast.streams import NOTES

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

_PATIENCE_PER_STREAM = 0.01  # Seconds. So calls are spaced out only at over 100 readings a second.
_LEAST_VALUES = 32  # in a turn. A model is a fifth faster on several rows in a row, which helps to clear a backlog.

Call = Callable[[list[Job]], list[Outcome]]


class Batching(NamedTuple):
    streams: int  # in one call
    values: int  # entries times channels in one call, which bounds how long a turn takes
    spacing: float = 0.0  # least seconds between calls, while many streams are busy


class Dispatcher:
    def __init__(self, service: "Service", name: str, call: Call, batching: Batching) -> None:
        self._service, self._name, self._call, self._batching = service, name, call, batching
        self._store, self._scheduler, self._health = service.store, service.scheduler, service.health

    def run(self) -> None:
        """Until the worker is dismissed or lost."""
        turns: list[Turn] = []
        try:
            while turns := self._scheduler.take(self._name, self._batching.streams):
                may_grow = 1 < len(turns) < self._batching.streams and not self._scheduler.closing
                next_call = time.monotonic() + min(self._batching.spacing, len(turns) * _PATIENCE_PER_STREAM)
                self._serve(turns)
                if may_grow:
                    time.sleep(max(0, next_call - time.monotonic()))
        except Exception as error:
            if not self._store.giving_up.is_set():
                text = f"lost {self._name} ({error!r}); its streams go on from their snapshots and the journal"
                self._health.warn("lost_workers", text, exc_info=not isinstance(error, OSError))
        finally:
            self._scheduler.leave(self._name, turns)

    def _serve(self, turns: list[Turn]) -> None:
        """Turns are removed from the list as they end, so that a failure leaves just the unfinished ones."""
        for turn in list(turns):
            try:
                self._fill(turn, max(self._batching.values // len(turns), _LEAST_VALUES))
            except Exception as error:  # It must stop no other stream.
                may_pass = isinstance(error, OSError | MemoryError) and not isinstance(error, DamagedJournal)
                self._finish([turn], [Outcome(failure=describe_error(error), may_pass=may_pass)])
                turns.remove(turn)
        if not any(runner.sink.wants_forecasts for runner in self._service.sinks):
            for turn in turns:
                turn.job.unwanted = True
        self._finish(turns, self._call([turn.job for turn in turns]))
        turns.clear()

    def _fill(self, turn: Turn, values: int) -> None:
        stream, job = turn
        if not (job.save or job.release):
            job.start, job.values = None if stream.loaded else self._load(stream), values
            most = max(1, values // max(1, len(stream.channels)))
            entries = job.entries[:most] or self._read(stream, job.after, most)
            job.entries = until_import(entries)
        if stream.wants_past and (job.save or not job.release):  # It cannot be saved half-way through relearning.
            job.past = stored_blocks(self._store.reader, stream.id)

    def _read(self, stream: Stream, after: int, most: int) -> list[JournalEntry]:
        """The entries that are no longer in memory."""
        up_to = stream.before_fresh
        if self._store.reader.query("SELECT 1 FROM batches WHERE first <= ? LIMIT 1", up_to):
            self._service.ingest.unpack(up_to)
        return [entry for entry in self._store.reader.entries(stream.id, after, most) if entry.id <= up_to]

    def _load(self, stream: Stream) -> Start:
        """Raises ValueError if the stream cannot start."""
        settings, model, _ = stream.setup
        announced = self._store.outbox.announced(stream.id, stream.saved)
        if not stream.saved:
            return Start(settings, model=read_model(model) if model else None, announced=announced)
        stored = load_state(self._store.folder, self._store.reader, stream.id, stream.saved, stream.snapshot)
        return Start(settings, *stored, announced=announced)

    def _finish(self, turns: list[Turn], outcomes: list[Outcome]) -> None:
        """The turns share a commit for their alerts, and one hand-over to each sink and to the scheduler."""
        ended = list(zip(turns, outcomes, strict=True))
        if alerts := [(turn.stream.id, *alert) for turn, outcome in ended for alert in outcome.alerts]:
            for message in self._store.retry("alerts", partial(self._store.outbox.add, alerts)):
                self._health.count("alerts")
                log.info("%r: alert %s: %r", message["stream"], message["state"], message["message"])
        for turn, outcome in ended:
            self._note(turn, outcome)
        forecasts = [(turn.stream.name, message) for turn, outcome in ended for message in outcome.forecasts]
        if forecasts or alerts:
            for sink in self._service.sinks:
                sink.put(forecasts)
        self._health.count("forecasts", len(forecasts) + sum(outcome.unbuilt for outcome in outcomes))
        for turn, outcome in ended:
            if outcome.snapshot:
                self._service.checkpointer.put(turn.stream, outcome.snapshot)
        had_failed = [turn.stream for turn in turns if turn.stream.failed_at]
        self._scheduler.finish(ended)
        for stream in had_failed:
            if not stream.failed_at:
                self._health.set_problem(f"stream {stream.name}", None)
        # Dask leaves calls and answers in reference cycles, which would keep whole models until a full collection.
        for turn, outcome in ended:
            turn.job.start = turn.job.past = outcome.snapshot = None

    def _note(self, turn: Turn, outcome: Outcome) -> None:
        stream = turn.stream
        self._report(turn, outcome)
        stream.wants_past = outcome.wants_past
        if outcome.rows:
            stream.heard.clear()
        if outcome.rows and outcome.unheard != stream.unheard:
            stream.unheard, self._service.names.outdated = outcome.unheard, True
        if turn.job.start:
            stream.unsaved.restart()
        stream.unsaved.extend(outcome.chunks)
        if outcome.last_known:
            stream.last_known = outcome.last_known.after(stream.last_known)
        if outcome.open_alerts is not None:
            self._store.alert_log.follow(stream.id, outcome.open_alerts)

    def _report(self, turn: Turn, outcome: Outcome) -> None:
        name, start = turn.stream.name, turn.job.start
        if outcome.failure:
            text = f"{name!r} cannot run, so its readings wait in the journal: {outcome.failure}"
            self._health.set_problem(f"stream {name}", text)
        if outcome.wants_past:
            log.info("%r learns again from its stored rows, after an import or a change of its settings", name)
        elif start and (outcome.relearned or start.damaged):
            cause = "is damaged" if start.damaged else "is of another release, or of experts that cannot resume"
            text = f"the saved model of {name!r} {cause}, and is rebuilt from the stored rows"
            self._health.warn("rebuilt_snapshots", text)
        if turn.stream.phase is Phase.RELEARNING and outcome.relearned and outcome.ready:
            log.info("the model of %r is rebuilt", name)
        if outcome.lengthened:
            log.info("%r: %s", name, outcome.lengthened)
        for error, trace in outcome.errors:
            self._health.warn("stream_errors", f"{name!r}: {error}", key=name, exc_info=trace)
        for note in outcome.unplanned:
            self._health.warn("bad_plans", f"{name!r}: {note}; forecasts go on without it")
        for cause, count in outcome.unused.items():
            text = f"{name!r}: readings {NOTES[cause].format(were='were')}"
            self._health.warn("irregular_readings", text, amount=count)
        for channel, value in outcome.error_values:
            text = f"{name!r}: {channel!r} sends {value:.10g} as an error value, which is taken as missing"
            self._health.warn("error_values", text)
        if outcome.missed_steps:
            text = f"{name!r} has a gap: {outcome.missed_steps:,} of its steps had no reading"
            self._health.warn("missed_steps", text, key=name, amount=outcome.missed_steps)
