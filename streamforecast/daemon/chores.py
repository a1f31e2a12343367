"""What the daemon does by the clock: deadlines, stored commands, waiting alerts, idle streams, and reports."""

import threading
import time
from collections.abc import Callable, Sequence

from streamforecast.daemon.intake import Event, Intake
from streamforecast.daemon.listener import Listener
from streamforecast.daemon.outputs import Outputs
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals, log

TICK_SECONDS = 0.05
TIDY_SECONDS = 0.5
SILENT_FILTER_SECONDS = 300
LATE_SECONDS = 60
REPEATED_ROWS = 4
LEAP_SECONDS = 5  # A longer gap between rounds means that the machine slept, or that its clock was set.


class Chores:
    def __init__(
        self,
        idle_after: float,
        intake: Intake,
        listener: Listener | None,
        outputs: Outputs,
        store: Store,
        vitals: Vitals,
        extra: Sequence[Callable[[], object]],
    ) -> None:
        self._extra = extra
        self._idle_after, self._intake, self._listener, self._outputs = idle_after, intake, listener, outputs
        self._store, self._schedule, self._vitals = store, store.schedule, vitals
        self._wall_clock = time.time()
        self._stopping = threading.Event()
        self.last_round = self._tidied = time.monotonic()
        self._name_filters_at = self.last_round + SILENT_FILTER_SECONDS
        self.thread = threading.Thread(target=self._run, name="streamforecast-chores", daemon=True)

    def stop(self) -> None:
        self._stopping.set()
        self.thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(TICK_SECONDS):
            self.last_round = time.monotonic()
            try:
                if self.last_round > self._tidied + TIDY_SECONDS:
                    self._tidied = self.last_round
                    self._tidy()
                    self._report()
                    for chore in self._extra:
                        chore()
                    self._take_commands()
                self._outputs.tend_alerts()
                self._tick()
            except Exception as error:
                text = f"deadlines and commands are delayed: {error}"
                self._vitals.complain("stream_errors", text, exc_info=not isinstance(error, OSError))

    def _tick(self) -> None:
        """Only a stream that has taken all its entries knows its deadline."""
        before, self._wall_clock = self._wall_clock, (fed_until := time.time())
        if fed_until > before + LEAP_SECONDS:
            self._intake.running_since = self._intake.listening_since = fed_until
        heard_until = self._listener.heard_until() if self._listener else fed_until
        ticks = []
        for stream in self._schedule.all():
            # Each entry notes what has gone out, so a tick after a burst keeps a crash from repeating all of it.
            deadline = 0.0 if stream.unnoted_rows > REPEATED_ROWS else stream.deadline
            if stream.done == stream.newest and deadline is not None:
                now = fed_until if stream.topic is None else heard_until
                if now is not None and deadline <= now:
                    ticks.append(Event(stream, "tick", now))
        self._intake.record(ticks)

    def _take_commands(self) -> None:
        for number, name, action, seconds in self._store.reader.commands():
            stream = self._schedule.streams.get(name)
            self._intake.record([Event(stream, action, time.time(), seconds)] if stream else [], answers=[number])

    def _tidy(self) -> None:
        loaded = [stream for stream in self._schedule.all() if stream.loaded]
        idle_since = self.last_round - self._idle_after
        if idle := [stream for stream in loaded if stream.active_at < idle_since and not stream.behind]:
            self._schedule.request(idle, leave=True)
        if self._intake.fullness > 0.5:  # Only snapshots make room. The largest tails make the most.
            average = sum(stream.unsaved_bytes for stream in loaded) / max(1, len(loaded))
            self._schedule.request(stream for stream in loaded if stream.unsaved_bytes >= max(1, average))

    def _report(self) -> None:
        self._vitals.summarise()
        late = self._schedule.hosts and self._schedule.lag > LATE_SECONDS
        text = "readings come faster than the models take them, and wait in the journal; consider --workers"
        self._vitals.set_problem("backlog", text if late else None)
        if self._listener and self._listener.connection.ready and self.last_round > self._name_filters_at:
            self._name_filters_at = float("inf")
            if silent := self._listener.silent_filters:
                log.warning("nothing has come on %s; check the spelling and the broker's access rules", silent[:10])
