"""The one way into the journal: admits streams and channels, commits events, and wakes their streams."""

import json
import math
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamforecast.daemon.config import MAX_NAME_LENGTH, Capacity
from streamforecast.daemon.schedule import Stream
from streamforecast.daemon.sources.routing import Routed, Router
from streamforecast.daemon.storage.journal import ENTRY_BYTES, Entry
from streamforecast.daemon.storage.store import Store, about
from streamforecast.daemon.vitals import Vitals

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Event(NamedTuple):
    stream: Stream
    kind: str
    time: float
    data: Any = None
    receipt: int | None = None


class Intake:
    def __init__(self, capacity: Capacity, router: Router, store: Store, vitals: Vitals) -> None:
        self._capacity, self._router, self._store, self._vitals = capacity, router, store, vitals
        self._schedule = store.schedule
        self._lock = threading.Lock()
        self._last_entry = max((stream.newest for stream in self._schedule.all()), default=0)
        self._channels = sum(len(stream.channels) for stream in self._schedule.all())
        self.running_since = self.listening_since = time.time()

    @property
    def fullness(self) -> float:
        return self._schedule.journal_bytes / (self._capacity.journal_mb << 20)

    def find(self, name: str) -> Stream:
        if name not in self._schedule.streams:
            raise ValueError(f"there is no stream called {name!r}")
        return self._schedule.streams[name]

    def admit(self, routed: Routed, arrival: float, receipt: int | None = None) -> Event | None:
        """The event for a reading, or None if it is of no use. Raises ValueError for one past a limit."""
        name, values, stamp = routed.reading
        stream = self._schedule.streams.get(name)
        if stream and stream.topic and routed.topic not in (None, stream.topic):
            self._follow(stream, stream.topic, routed.topic)
        if stream is None or not values.keys() <= stream.channels.keys():
            with self._lock:
                stream = self._extend(routed)
            values = {key: value for key, value in values.items() if stream and key in stream.channels}
        if stream is None or not values:
            return None
        if stream.refused and self.fullness > 0.5:
            raise ValueError(f"{name!r} cannot start, and the journal has no more room for it")
        hints = {"kinds": routed.kinds, "on_change": routed.on_change}
        data = {"values": values} | {key: hint for key, hint in hints.items() if hint}
        return Event(stream, "reading", arrival, data if stamp is None else data | {"time": stamp}, receipt)

    def _follow(self, stream: Stream, old_topic: str, topic: str | None) -> None:
        """If the config now makes the stream of other topics, it is theirs that say how it is set up."""
        if not self._router.leads_to(old_topic, stream.name):
            setup = self._router.setup(stream.name, topic)
            with self._lock, self._store.journal.transaction(sync=False):
                self._store.journal.describe(stream.name, about(topic, setup, stream.channels))
            stream.topic, stream.setup = topic, setup
            self._schedule.request([stream], leave=True)

    def _extend(self, routed: Routed) -> Stream | None:
        """Add the stream and the channels that are new with this reading, as far as there is room."""
        name, capacity = routed.reading.stream, self._capacity
        stream = self._schedule.streams.get(name)
        known = stream.channels if stream else {}
        topic = stream.topic if stream else routed.topic
        setup = self._router.setup(name, topic)
        chosen = setup.settings.channels
        new = [
            key
            for key, value in routed.reading.values.items()
            if key not in known and math.isfinite(value) and (chosen is None or key in chosen)
        ]
        if not new:
            return stream
        if max(map(len, (name, *new))) > MAX_NAME_LENGTH:
            raise ValueError(f"the name of a stream or a channel may have {MAX_NAME_LENGTH} characters at most")
        if not stream and len(self._schedule.streams) >= capacity.streams:
            raise ValueError(
                f"there are {capacity.streams:,} streams already; narrow the topics, or raise capacity.streams"
            )
        own_room, shared_room = capacity.channels_per_stream - len(known), capacity.channels - self._channels
        if len(new) > (room := max(0, min(own_room, shared_room))):
            key = "channels_per_stream" if own_room <= shared_room else "channels"
            text = f"{name!r} has no room for the channel {new[room]!r}; choose channels, or raise capacity.{key}"
            if not stream and not room:
                raise ValueError(text)
            self._vitals.complain("refused_readings", text, key=f"channels {name}")
            if not (new := new[:room]):
                return stream
        channels = known | {key: {"device": routed.device, "unit": routed.units.get(key)} for key in new}
        with self._store.journal.transaction(sync=False):
            number = self._store.journal.describe(name, about(topic, setup, channels))
        if stream is None:
            stream = Stream(number, name, topic, setup, channels)
            stream.resumed = self._up_since(stream)
        stream.channels, self._schedule.streams[name] = channels, stream
        self._channels += len(new)
        return stream

    def offline(self, device: str, now: float, receipt: int | None) -> Iterator[Event]:
        """The events that tell streams that a device, and all below its topic, has gone."""
        for stream in self._schedule.all():
            gone = [name for name, facts in stream.channels.items() if f"{facts['device']}/".startswith(f"{device}/")]
            if gone:
                yield Event(stream, "offline", now, gone, receipt)

    def record(self, events: list[Event], *, answers: Sequence[int] = ()) -> None:
        """Commit events, and remove the stored commands that they answer. Raises OSError.

        The models start on them at once. Sync the journal before telling a sender that they are safe.
        """
        if not events and not answers:
            return
        readings = sum(event.kind == "reading" for event in events)
        if readings and self.fullness >= 1:
            raise OSError(
                f"{self._capacity.journal_mb} MB of readings (capacity.journal_mb) are waiting for the models"
            )
        journal = self._store.journal
        with self._lock:
            events = list(self._with_resumes(events))
            entries = [
                Entry(number, event.kind, event.time, _encode(event.data))
                for number, event in enumerate(events, self._last_entry + 1)
            ]
            with journal.transaction(sync=False):
                journal.append(
                    [
                        (entry.id, event.stream.id, *entry[1:], event.stream.told, event.receipt)
                        for event, entry in zip(events, entries, strict=True)
                    ]
                )
                for command in answers:
                    journal.remove_command(command)
            self._last_entry += len(entries)
            fresh: dict[Stream, list[Entry]] = {}
            for event, entry in zip(events, entries, strict=True):
                fresh.setdefault(event.stream, []).append(entry)
                event.stream.unnoted_rows = 0
                if event.kind == "resume":
                    event.stream.resumed = event.time
                elif event.receipt is not None:
                    self._store.receipts.add(event.receipt, entry.id)
            self._schedule.journalled(fresh, sum(len(entry.data) + ENTRY_BYTES for entry in entries))
        self._vitals.count("readings", readings)

    def _with_resumes(self, events: list[Event]) -> Iterator[Event]:
        """Tell each stream of our downtime before anything else, so that it does not blame its sensors."""
        told = set()
        for event in events:
            if event.stream.resumed != (since := self._up_since(event.stream)) and event.stream not in told:
                told.add(event.stream)
                yield Event(event.stream, "resume", since, None if event.stream.topic else {"backlog": False})
            yield event

    def _up_since(self, stream: Stream) -> float:
        return self.running_since if stream.topic is None else self.listening_since
