"""Deletes streams: those that a user asks to forget, and those that never came back."""

import math
from typing import TYPE_CHECKING

from streamforecast.core.durations import DAY, HOUR
from streamforecast.daemon.health import log
from streamforecast.daemon.storage.removal import remove_streams
from streamforecast.daemon.workers.stream import Request, Stream

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

TRIAL_SECONDS = 40 * DAY  # for a new stream to come back, which a monthly meter does
CROWDED_TRIAL_SECONDS = 2 * HOUR  # the same while there is hardly room for new ones
REVIEW_SECONDS = 60
_AT_ONCE = 500  # streams, for which readings wait


class Forgetting:
    """For the timers' thread."""

    def __init__(self, service: "Service") -> None:
        self._service, self._scheduler = service, service.scheduler
        self._reviewed = -math.inf

    def forget(self, names: list[str]) -> None:
        """Call it again until these are gone, since a worker must first let go of them."""
        streams = [stream for name in dict.fromkeys(names) if (stream := self._scheduler.streams.get(name))]
        self._scheduler.abandon(streams)
        if gone := self._remove(streams, announce=True):
            log.info("forgot %s", _in_short(gone))

    def expire(self, now: float) -> None:
        """Our own downtime must not count against a stream, so each has had some hours of this run to come back."""
        ingest = self._service.ingest
        if now < self._reviewed + REVIEW_SECONDS or now < ingest.listening_since + CROWDED_TRIAL_SECONDS:
            return
        self._reviewed, before = now, now - (CROWDED_TRIAL_SECONDS if ingest.is_crowded else TRIAL_SECONDS)
        config = self._service.config
        named = {*config.topics, *(text for table in config.streams for text in (table.name, *table.topics))} - {None}
        gone = [one for one in self._scheduler.all() if one.trial and one.trial.arrival < before]
        eventful = self._service.store.alert_log.eventful() if gone else set()
        gone = [one for one in gone if one.id not in eventful and named.isdisjoint((one.name, one.topic))]
        self._scheduler.request(gone, Request.UNLOAD)  # Those in memory go the next time.
        if gone := self._remove(gone, announce=config.home_assistant, only_on_trial=True):
            text = f"dropped {_in_short(gone)}, which sent a few messages and never came back"
            self._service.health.warn("dropped_streams", text, key="dropped", amount=len(gone))

    def _remove(self, streams: list[Stream], *, announce: bool, only_on_trial: bool = False) -> list[Stream]:
        service, store, gone = self._service, self._service.store, []
        for start in range(0, len(streams), _AT_ONCE):
            with service.ingest.lock:  # No entry is journalled meanwhile.
                some = [one for one in streams[start : start + _AT_ONCE] if not (one.owner or one.saving)]
                some = [one for one in some if not only_on_trial or (one.trial and one.done == one.newest)]
                remove_streams(store.folder, store.journal, {one.name: one.id for one in some}, announce)
                service.ingest.remove(some)
            for stream in some:
                store.alert_log.follow(stream.id, ())
                service.health.set_problem(f"stream {stream.name}", None)
                for sink in service.sinks:
                    sink.forget(stream.name)
            gone += some
        service.names.outdated |= bool(gone)
        return gone


def _in_short(streams: list[Stream]) -> str:
    return repr(streams[0].name) + (f" and {len(streams) - 1:,} more" if len(streams) > 1 else "")
