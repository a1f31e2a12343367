"""The one way into the journal: admits streams and channels, commits events, and wakes their streams."""

import hashlib
import json
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamforecast_connectors.payloads.plans import Plan

from streamforecast.daemon.clock import Clock
from streamforecast.daemon.config import MAX_NAME_LENGTH, Config
from streamforecast.daemon.health import Health
from streamforecast.daemon.sources.base import Delivery
from streamforecast.daemon.sources.plans import PlanTopics
from streamforecast.daemon.sources.plans import entry as plan_entry
from streamforecast.daemon.sources.routing import Routed, Router
from streamforecast.daemon.storage import batches
from streamforecast.daemon.storage.journal import RECEIPTS, Journal, JournalEntry
from streamforecast.daemon.storage.recent import LastKnown, stored_last_known
from streamforecast.daemon.storage.removal import matching
from streamforecast.daemon.storage.rows import untaken_imports
from streamforecast.daemon.workers.memory import MemoryBudget
from streamforecast.daemon.workers.scheduler import Scheduler
from streamforecast.daemon.workers.stream import Phase, Request, Stream, Trial

REFUSAL_SECONDS = 600  # for which health tells of a stream that found no room
CROWDED = 0.9  # of capacity.streams
_BARE, _BARE_RECEIPTS = "bare receipts", 200
_SLOT = 0xFFFF  # the bits of a receipt that hold its delivery's slot

_KEEPING = ("import", "accept", "mute", "reset")  # Somebody cares for a stream that has one of these.

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Event(NamedTuple):
    """A journal entry that is yet to be written."""

    stream: Stream
    kind: str
    time: float
    data: Any = None
    receipt: int | None = None  # the hash of its delivery's key


class Ingest:
    def __init__(self, config: Config, router: Router, journal: Journal, scheduler: Scheduler, health: Health):
        self._capacity, self._router, self._journal, self._health = config.capacity, router, journal, health
        self._plans = PlanTopics(config, journal, health)
        self._scheduler, self._streams = scheduler, scheduler.streams
        self.budget = MemoryBudget(config, scheduler, health)
        self._refusal: tuple[str, float] | None = None  # of the last stream that found no room, and when
        self.lock = threading.RLock()
        self._receipts = OrderedDict(journal.receipts(RECEIPTS))
        self._latest_in_slot = {receipt & _SLOT: receipt for receipt in self._receipts}
        # Of plans that no stream got and of commands to forget, which no entry holds. Stored with the next message.
        self._bare_receipts: list[int] = journal.fact(_BARE, [])
        self._has_new_bare = False
        self.clock = Clock()
        self._recover()
        [(last_stored,)] = journal.query("SELECT ifnull(max(id), 0) FROM entries")
        self._last_entry = max([last_stored, *(stream.newest for stream in scheduler.all())])
        self._channels = sum(len(stream.channels) for stream in scheduler.all())
        self.running_since = self.listening_since = self.clock.now()

    def _recover(self) -> None:
        """Take up the stored streams, under the present config."""
        with self._journal.transaction():
            last_known = stored_last_known(self._journal)
            for name, stored in self._journal.streams().items():
                topic, known = stored.about["topic"], stored.about["channels"]
                chosen = self._router.setup(name, topic).settings.channels
                channels = {key: known[key] for key in known if not chosen or key in chosen}
                trial = stored.about.get("trial")
                stream = self._describe(name, topic, channels, Trial(*trial) if trial else None)
                tail = self._journal.tail(stored.id, stored.saved)
                stream.newest, stream.told, stream.journal_bytes, stream.latest = tail
                stream.before_fresh, stream.snapshot = tail.newest, stored.snapshot
                stream.done, stream.saved, stream.deadline = stored.saved, stored.saved, stored.deadline
                stream.last_known = last_known.get(stored.id, LastKnown())
                self._streams[name] = stream
                self._scheduler.journal_bytes += tail.size
        self.clock.not_before(max([self._journal.fact("clock", 0), *(one.latest for one in self._scheduler.all())]))
        for stream in self._scheduler.all():
            stream.waiting_since = self.clock.now()

    def _describe(self, name: str, topic: str | None, channels: dict[str, Any], trial: Trial | None = None) -> Stream:
        """Store what is known of a stream. The settings are there for `export`, which may have no config."""
        setup = self._router.setup(name, topic)
        model = setup.model and str(setup.model.absolute())
        about: dict[str, Any] = {"topic": topic, "channels": channels, "settings": setup.stored, "model": model}
        if trial:
            about["trial"] = [trial.arrival, trial.stamp]
        number = self._journal.describe(name, about)
        return Stream(number, name, topic, setup, channels, self._plans.entries(setup.settings), trial=trial)

    @property
    def fullness(self) -> float:
        return self._scheduler.journal_bytes / (self._capacity.journal_mb << 20)

    @property
    def is_crowded(self) -> bool:
        """Whether there is hardly room for more streams."""
        shares = len(self._streams) / self._capacity.streams, self._channels / self._capacity.channels
        return max(shares) >= CROWDED or self.budget.is_full

    @property
    def refusal(self) -> str | None:
        """Why new streams are refused, if one was lately."""
        text, when = self._refusal or ("", -math.inf)
        return f"new streams are refused: {text}" if time.monotonic() < when + REFUSAL_SECONDS else None

    def remove(self, streams: list[Stream]) -> None:
        """Their stored parts are gone. The caller holds the lock."""
        self._scheduler.remove(streams)
        for stream in streams:
            self._channels -= len(stream.channels)
            self._router.forget(stream.name)
            self._refusal = None

    def unpack(self, up_to: int) -> None:
        """Move the entries up to this one that are still needed from their batches to the table."""
        batches.unpack(self._journal, up_to, self.oldest_needed())

    def unpack_old(self) -> None:
        """Nearly all of these are in checkpoints by now."""
        self.unpack(self._last_entry - max(RECEIPTS, self._scheduler.unsaved_entries * 5 // 4))

    def oldest_needed(self) -> int:
        """The journal must keep the entries from this one on, for their receipts."""
        with self.lock:
            return next(iter(self._receipts.values()), self._last_entry + 1)

    def take_imports(self, reader: Journal) -> None:
        """Journal what the `import` command has left. It may have made the stream too."""
        for number, name in untaken_imports(reader):
            if name not in self._streams:
                with self.lock, self._journal.transaction(sync=False):
                    self._streams.setdefault(name, self._describe(name, None, {}))
            self.record([Event(self._streams[name], "import", self.clock.now(), number)])

    def find(self, name: str) -> Stream:
        if name not in self._streams:
            raise ValueError(f"there is no stream called {name!r}")
        return self._streams[name]

    def admit(self, batch: Sequence[Delivery]) -> list[Event]:
        """The events of a source's batch. Whatever is wrong with a delivery is counted and logged."""
        events: list[Event] = []
        seen = set()
        for delivery in batch:
            receipt = None
            if delivery.key:
                receipt, is_known = self._receipt(delivery.key, delivery.slot)
                if delivery.may_repeat and (is_known or receipt in seen or receipt in self._bare_receipts):
                    self._health.count("duplicates")
                    continue
                seen.add(receipt)
            try:
                if delivery.forget is not None:
                    self._journal.add_command(matching(delivery.forget, self._streams), "forget")
                    self._note_bare(receipt)
                elif found := list(self._events(delivery, receipt)):
                    events += found
                else:
                    self._health.count("ignored_messages")
                    self._note_bare(receipt if delivery.plan else None)
            except (OSError, MemoryError):
                raise
            except Exception as error:
                text, unforeseen = f"bad message on {delivery.origin!r}: {error}", not isinstance(error, ValueError)
                self._health.warn("bad_messages", text, key=delivery.origin, exc_info=unforeseen)
        return events

    def _note_bare(self, receipt: int | None) -> None:
        if receipt is not None:
            self._bare_receipts, self._has_new_bare = [*self._bare_receipts, receipt][-_BARE_RECEIPTS:], True

    def _receipt(self, key: bytes, slot: int | None) -> tuple[int, bool]:
        """A delivery's receipt, and whether the journal has that delivery."""
        digest = int.from_bytes(hashlib.blake2b(key, digest_size=8).digest(), signed=True)
        if slot is None or digest in self._receipts:
            return digest, digest in self._receipts
        receipt = digest & ~_SLOT | slot
        return receipt, receipt in self._receipts and self._latest_in_slot.get(slot) == receipt

    def _events(self, delivery: Delivery, receipt: int | None) -> Iterator[Event]:
        if delivery.error:
            raise delivery.error
        arrival = delivery.arrival or self.clock.now()
        for name, kind, data in delivery.entries:
            yield Event(self.find(name), kind, arrival, data, receipt)
        if delivery.plan and (taken := self._plans.take(*delivery.plan, arrival)):
            for stream in self._scheduler.all():
                for data in self._plans.entries(stream.setup.settings, taken):
                    yield Event(stream, "plan", arrival, data, receipt)
        for stream in self._scheduler.all() if delivery.offline else ():
            below = f"{delivery.offline}/"
            if gone := [name for name, facts in stream.channels.items() if f"{facts['device']}/".startswith(below)]:
                yield Event(stream, "offline", arrival, gone, receipt)
        for routed in delivery.readings:
            try:
                if event := self.reading(routed, arrival, receipt):
                    yield event
            except ValueError as error:
                self._health.warn("refused_readings", f"refused on {delivery.origin!r}: {error}", key=str(error))

    def reading(self, routed: Routed, arrival: float, receipt: int | None = None) -> Event | None:
        """The event for a reading, or None if it is of no use. Raises ValueError for one past a limit."""
        name, values, stamp = routed.reading
        stream = self._streams.get(name)
        if stream and routed.topic not in (None, stream.topic):
            self._follow(stream, routed.topic)
        if stream is None or not values.keys() <= stream.channels.keys():
            with self.lock:
                stream = self._extend(routed, arrival)
            values = {key: value for key, value in values.items() if stream and key in stream.channels}
        if stream is None or not values:
            return None
        if stream.phase is Phase.REFUSED and self.fullness > 0.5:
            raise ValueError(f"{name!r} cannot start, and the journal has no more room for it")
        if stream.trial and stream.trial.ends_with(arrival, stamp):
            self._end_trial(stream)
        for key in routed.units.keys() & values if routed.units else ():  # It may come later than its channel.
            stream.channels[key]["unit"] = routed.units[key]
        data: dict[str, Any] = {"values": values} if stamp is None else {"values": values, "time": stamp}
        if routed.historical:
            data["historical"] = True
        if routed.kinds or routed.on_change:
            data |= {"kinds": routed.kinds, "on_change": routed.on_change}
        if routed.units and stream.setup.settings.totals:
            data["units"] = routed.units
        return Event(stream, "reading", arrival, data, receipt)

    def plans(self, name: str, plans: dict[str, Plan]) -> list[Event]:
        """The events for plans of a stream, which may be yet to have a reading. Raises ValueError."""
        inputs = (
            self._streams[name].setup if name in self._streams else self._router.setup(name, None)
        ).settings.inputs
        if unknown := [key for key in plans if key not in inputs]:
            raise ValueError(f"{unknown[0]!r} is not an input of {name!r}: name it in that stream's `inputs`")
        if plans and name not in self._streams:
            self._check_room(name)
            with self.lock, self._journal.transaction(sync=False):
                self._streams.setdefault(name, self._describe(name, None, {}))
        return [Event(self._streams[name], "plan", self.clock.now(), plan_entry(*pair)) for pair in plans.items()]

    def _check_room(self, *names: str) -> None:
        """For a stream of the first name, and channels of the others."""
        if max(map(len, names)) > MAX_NAME_LENGTH:
            raise ValueError(f"the name of a stream or a channel may have {MAX_NAME_LENGTH} characters at most")
        if names[0] not in self._streams:
            try:
                if len(self._streams) >= (most := self._capacity.streams):
                    cure = "narrow the topics, forget streams, or raise capacity.streams"
                    raise ValueError(f"there are {most:,} streams already; {cure}")
                if self._channels >= (most := self._capacity.channels):
                    raise ValueError(
                        f"there are {most:,} channels already; choose channels, or raise capacity.channels"
                    )
                self.budget.admit_stream()
            except ValueError as error:
                self._refusal = str(error), time.monotonic()
                raise

    def _end_trial(self, stream: Stream) -> None:
        with self.lock:
            if not stream.forgotten:
                with self._journal.transaction(sync=False):
                    self._describe(stream.name, stream.topic, stream.channels)
            stream.trial = None

    def _follow(self, stream: Stream, topic: str | None) -> None:
        """If the config now makes the stream of other topics, it is theirs that say how it is set up."""
        moved = stream.topic and not self._router.leads_to(stream.topic, stream.name)
        if moved or not stream.channels:  # One that was taken up from its snapshot has no topic yet.
            with self.lock, self._journal.transaction(sync=False):
                if not stream.forgotten:
                    stream.setup = self._describe(stream.name, topic, stream.channels, stream.trial).setup
                stream.topic = topic
            self._scheduler.request([stream], Request.UNLOAD)

    def _extend(self, routed: Routed, arrival: float) -> Stream | None:
        """Add the stream and the channels that are new with this reading, as far as there is room."""
        name, capacity = routed.reading.stream, self._capacity
        stream = self._streams.get(name)
        known = stream.channels if stream else {}
        topic = stream.topic if stream else routed.topic
        chosen = self._router.setup(name, topic).settings.channels
        self._router.note_offered(name, routed.reading.values)
        new = [
            key
            for key, value in routed.reading.values.items()
            if key not in known and math.isfinite(value) and (chosen is None or key in chosen)
        ]
        if not new:
            return stream
        self._check_room(name, *new)
        own_room, shared_room = capacity.channels_per_stream - len(known), capacity.channels - self._channels
        if len(new) > (room := max(0, min(own_room, shared_room))):
            key = "channels_per_stream" if own_room <= shared_room else "channels"
            text = f"{name!r} has no room for the channel {new[room]!r}; choose channels, or raise capacity.{key}"
            self._health.warn("refused_readings", text, key=f"channels {name}")
            if not (new := new[:room]):
                return stream
        channels = known | {key: {"device": routed.device, "unit": routed.units.get(key)} for key in new}
        return self._enter(name, topic, channels, stream.trial if stream else Trial(arrival, routed.reading.time))

    def _enter(self, name: str, topic: str | None, channels: dict[str, Any], trial: Trial | None) -> Stream:
        """Add a stream, or give it more channels."""
        with self._journal.transaction(sync=False):
            described = self._describe(name, topic, channels, trial)
        described.resumed = self._up_since(described)
        self._channels += len(channels) - (len(self._streams[name].channels) if name in self._streams else 0)
        stream = self._streams.setdefault(name, described)
        stream.channels = channels
        return stream

    def keep(self, events: list[Event]) -> None:
        """Return once the events would survive a power cut."""
        self.record(events)
        self._journal.sync()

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
        with self.lock:
            events = list(self._with_resumes(events))
            entries = []
            for number, event in enumerate(events, self._last_entry + 1):
                # A message that has waited in a source's queue must not be older than a command that overtook it.
                event.stream.latest = max(event.stream.latest, event.time)
                entries.append(JournalEntry(number, event.kind, event.stream.latest, _encode(event.data)))
            pairs = list(zip(events, entries, strict=True))
            rows = [(entry.id, event.stream.id, *entry[1:], event.stream.told, event.receipt) for event, entry in pairs]
            with self._journal.transaction(sync=False):
                batches.append(self._journal, rows)
                for event, entry in pairs:
                    if event.kind == "import":
                        self._journal.query("UPDATE imports SET entry = ? WHERE id = ?", entry.id, event.data)
                for command in answers:
                    self._journal.remove_command(command)
                if self._has_new_bare and any(event.receipt is not None for event in events):
                    self._journal.query("REPLACE INTO facts VALUES (?, ?)", _BARE, json.dumps(self._bare_receipts))
                    self._has_new_bare = False
            self._last_entry += len(entries)
            fresh: dict[Stream, list[JournalEntry]] = {}
            for event, entry in pairs:
                fresh.setdefault(event.stream, []).append(entry)
                if event.kind == "resume":
                    event.stream.resumed = event.time
                elif event.receipt is not None:
                    self._receipts[event.receipt] = self._receipts.pop(event.receipt, entry.id)
                    self._latest_in_slot[event.receipt & _SLOT] = event.receipt
                    if len(self._receipts) > RECEIPTS:
                        self._receipts.popitem(last=False)
            self._scheduler.journalled(fresh)
        self._health.count("readings", readings)

    def _with_resumes(self, events: list[Event]) -> Iterator[Event]:
        """Tell each stream of our downtime before anything else, so that it does not blame its sensors.

        A new one also gets the plans that came before it.
        """
        told, planned = set(), set()
        for event in events:
            if (old := event.stream).forgotten:  # just now, so a reading begins it again
                if event.kind != "reading":
                    continue
                anew = self._streams.get(old.name) or self._enter(old.name, old.topic, old.channels, None)
                event = event._replace(stream=anew)
            elif old.trial and event.kind in _KEEPING:
                self._end_trial(old)
            if not event.stream.newest and event.stream not in planned:
                planned.add(event.stream)
                yield from (Event(event.stream, "plan", event.time, data) for data in event.stream.first_plans)
            if event.stream.resumed != (since := self._up_since(event.stream)) and event.stream not in told:
                told.add(event.stream)
                yield Event(event.stream, "resume", since, None if event.stream.topic else {"backlog": False})
            yield event

    def _up_since(self, stream: Stream) -> float:
        return self.running_since if stream.topic is None else self.listening_since
