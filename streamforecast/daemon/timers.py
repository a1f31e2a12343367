"""What the daemon does by the clock: deadlines, stored commands, idle streams, and reports."""

import math
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from streamforecast.daemon.commands import FORGET
from streamforecast.daemon.forgetting import Forgetting
from streamforecast.daemon.health import log
from streamforecast.daemon.sources.ingest import Event
from streamforecast.daemon.workers.stream import Phase, Request

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

TICK_SECONDS = 0.05
TICK_SECONDS_A_STREAM = 5e-5  # Each round looks at every stream, so more than a thousand make it rarer.
TIDY_SECONDS = 0.5
SAVE_ALERTS_SECONDS = 2
SILENT_FILTER_SECONDS = 300
LATE_SECONDS = 60
REPEATED_ROWS = 4
LEAP_SECONDS = 5  # A longer gap between rounds means that the machine slept, or that its clock was set forward.


class Timers:
    def __init__(self, service: "Service") -> None:
        self._service, self._ingest = service, service.ingest
        self._scheduler, self._health = service.scheduler, service.health
        self._now = self._service.clock.now()
        self._ahead = 0.0
        self._forgetting = Forgetting(service)
        self._stopping = threading.Event()
        self.last_round = self._tidied = self._saved_alerts = time.monotonic()
        self._name_filters_at = self.last_round + SILENT_FILTER_SECONDS
        self.thread = threading.Thread(target=self._run, name="streamforecast-timers", daemon=True)

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.wait(min(max(TICK_SECONDS, TICK_SECONDS_A_STREAM * len(self._service.streams)), 1)):
            self.last_round = time.monotonic()
            try:
                if self.last_round > self._tidied + TIDY_SECONDS:
                    self._tidied = self.last_round
                    self._tidy()
                    self._report()
                    self._take_commands()
                self._tick()
                if self.last_round > self._saved_alerts + SAVE_ALERTS_SECONDS:
                    self._saved_alerts = self.last_round
                    with suppress(OSError):  # Other writes report a full disk.
                        self._service.store.alert_log.save()
            except Exception as error:
                text = f"deadlines and commands are delayed: {error}"
                self._health.warn("stream_errors", text, exc_info=not isinstance(error, OSError))

    def _tick(self) -> None:
        """Only a stream that has taken all its entries knows its deadline."""
        before, self._now = self._now, self._service.clock.now()
        if self._now > before + LEAP_SECONDS:
            self._ingest.running_since = self._ingest.listening_since = self._now
        heard_until = self._service.mqtt.heard_until() if self._service.mqtt else self._now
        ticks = []
        for stream in self._scheduler.all():
            # Each entry notes what has gone out, so a tick after a burst keeps a crash from repeating all of it.
            deadline = 0.0 if stream.unnoted_rows > REPEATED_ROWS else stream.deadline
            if stream.done == stream.newest and deadline is not None:
                now = self._now if stream.topic is None else heard_until
                if now is not None and deadline <= now:
                    ticks.append(Event(stream, "tick", now))
        self._ingest.record(ticks)

    def _take_commands(self) -> None:
        self._ingest.take_imports(self._service.store.reader)
        commands = self._service.store.reader.commands()
        for number, name, action, seconds in commands:
            stream = self._scheduler.streams.get(name)
            if action != FORGET or not stream:
                self._ingest.record(
                    [Event(stream, action, self._service.clock.now(), seconds)] if stream else [], answers=[number]
                )
        self._forgetting.forget([name for _, name, action, _ in commands if action == FORGET])

    def _tidy(self) -> None:
        self._scheduler.resume_suspended()
        self._scheduler.pace_snapshots()
        self._ingest.budget.review()
        loaded = [stream for stream in self._scheduler.all() if stream.loaded]
        idle_since = self.last_round - self._service.config.capacity.idle_after
        if idle := [stream for stream in loaded if stream.active_at < idle_since and not stream.behind]:
            self._scheduler.request(idle, Request.UNLOAD)
        if self._ingest.fullness > 0.5:  # Only checkpoints make room. The largest tails make the most.
            average = max(1, sum(stream.unsaved_bytes for stream in loaded) / max(1, len(loaded)))
            self._scheduler.request([one for one in loaded if one.unsaved_bytes >= average], Request.CHECKPOINT)
        self._ingest.unpack_old()
        self._forgetting.expire(self._service.clock.now())

    def _report(self) -> None:
        self._health.summarise()
        self._service.names.check()
        self._health.set_problem("room", self._ingest.refusal)
        late = self._scheduler.workers and self._service.lag > LATE_SECONDS and not self._ingest.budget.takes_turns
        text = "readings come faster than the models and on_forecast take them, and wait in the journal; see --workers"
        if late and (count := sum(stream.phase is Phase.RELEARNING for stream in self._scheduler.all())):
            text = f"the models of {count:,} streams are being rebuilt, and their readings wait in the journal"
        self._health.set_problem("backlog", text if late else None)
        if (ahead := self._service.clock.ahead) > self._ahead + LEAP_SECONDS:
            log.warning("the machine's clock was set back; ours goes on, and is now %.0f s ahead of it", ahead)
        self._ahead, connection = ahead, self._service.connection
        if connection and connection.ready and self.last_round > self._name_filters_at:
            self._name_filters_at = math.inf
            if silent := [text for text in connection.silent_filters if text in self._service.config.filters]:
                log.warning("nothing has come on %s; check the spelling and the broker's access rules", silent[:10])
