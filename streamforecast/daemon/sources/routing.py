"""Which streams a message belongs to, what its channels are called there, and how each stream is set up."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from streamforecast_connectors.mqtt import filter_pattern
from streamforecast_connectors.payloads import Decoded, Decoder
from streamforecast_connectors.payloads.record import BARE
from streamforecast_connectors.payloads.sparkplug import address, data_topic, stream_of
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.config import MAX_NAME_LENGTH, Config, StreamTable
from streamforecast.daemon.sources.patterns import STREAM, Pattern
from streamforecast.streams import StreamSettings

_CACHED = 20_000
_MOST_OFFERS = 50_000


class Routed(NamedTuple):
    """A reading under its stream's name. Its channels are chosen, but not yet renamed."""

    reading: Reading
    topic: str | None = None  # None for a reading that was fed
    device: str | None = None
    kinds: Mapping[str, str] = {}
    units: Mapping[str, str] = {}
    on_change: bool = False
    historical: bool = False


class RoutedMessage(NamedTuple):
    decoded: Decoded
    readings: list[Routed]


class StreamSetup(NamedTuple):
    settings: StreamSettings
    model: Path | None
    stored: Mapping[str, Any]  # the settings, as the journal keeps them


class _Target(NamedTuple):
    table: StreamTable | None = None
    stream: str | None = None  # None: each device is a stream
    label: str = ""  # what tells this topic from the others of its stream
    listed: bool = False  # the config spells out the topic's last level

    def makes(self, stream: str, topic: str) -> bool:
        return stream == self.stream if self.stream else stream.startswith(stream_of(topic))

    def channel(self, field: str, device: str = "") -> str:
        label = f"{self.label}{device}".strip("/") if self.stream else ""
        return field if not label else label if field in (BARE, label) else f"{label}.{field}"


def _renamed(by_field: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names[field]: value for field, value in by_field.items() if field in names}


class Router:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.offered: dict[str, set[str]] = {}
        self.offers = 0
        self.decoder = Decoder(timezone=config.zone, own_prefixes=(config.prefix,), devices=config.devices)
        self._taken = [filter_pattern(text) for text in config.topics]
        self._ignored = [filter_pattern(text) for text in config.ignore]
        self.plan_topics = config.plan_topics
        self._by_name = {table.name: [table] for table in config.streams}
        self._units: dict[tuple[str, str], str] = {}  # that came on topics of their own
        self._nodes: set[str] = set()  # the Sparkplug nodes of which we take something
        self._setups: dict[tuple[int, ...], StreamSetup] = {}  # Streams of the same tables share one.
        self._targets = functools.lru_cache(_CACHED)(self._find_targets)
        self._named = functools.lru_cache(_CACHED)(self._find_named)
        self.setup = functools.lru_cache(_CACHED)(self._find_setup)

    def route(self, topic: str, payload: bytes, retained: bool, arrival: float) -> RoutedMessage:
        reason = "the config takes it as a plan" if topic in self.plan_topics else "the config leaves this topic out"
        decoded, readings = Decoded(ignored=reason), list[Routed]()
        decode = functools.partial(self.decoder.decode, topic, payload, retained, arrival)
        targets = self._targets(topic := data_topic(topic))
        if (sender := address(topic)) and not targets:  # It counts in the node's sequence, and may be its death.
            heard = decode()
            if sender.node in self._nodes:
                decoded.doubt = heard.doubt
            decoded.offline = heard.offline
        elif sender and len(self._nodes) < _CACHED:
            self._nodes.add(sender.node)
        for target in targets:
            named = self._named(topic, target.stream or stream_of(topic), target.label, target.listed)
            decoded = decode(named)
            if target.stream is None and (found := decoded.readings or decoded.alarms):
                more = self._named(topic, found[0][0], "", target.listed)  # The device's own table may name more.
                if more != named:
                    decoded = decode(more)
            if not decoded.readings and len(self._units) < _CACHED:
                self._units |= decoded.units
            readings += self._place(topic, target, decoded)
        return RoutedMessage(decoded, readings)

    def note_offered(self, stream: str, channels: Iterable[str]) -> None:
        """Remember the names that a stream's messages have, chosen or not, so as to tell a misspelt choice."""
        if self.offers < _MOST_OFFERS and not (known := self.offered.setdefault(stream, set())).issuperset(channels):
            new = {name for name in channels if len(name) <= MAX_NAME_LENGTH} - known
            self.offered[stream], self.offers = known | new, self.offers + len(new)

    def forget(self, stream: str) -> None:
        self.offers -= len(self.offered.pop(stream, ()))

    def leads_to(self, topic: str, stream: str) -> bool:
        return any(target.makes(stream, topic) for target in self._targets(topic))

    def _place(self, topic: str, target: _Target, decoded: Decoded) -> Iterator[Routed]:
        present, root = (*decoded.readings, *decoded.missing), stream_of(topic)
        for number, (device, values, time) in enumerate((*present, *decoded.history)):
            stream = target.stream or device
            chosen, kinds = self.setup(stream, topic).settings.channels, decoded.kinds
            units = self._units_of(decoded, device, values) if decoded.units or self._units else {}
            if target.stream or chosen is not None:
                names = {field: target.channel(field, device.removeprefix(root)) for field in values}
                if chosen is not None:
                    self.note_offered(stream, names.values())
                    names = {field: name for field, name in names.items() if name in chosen}
                values, kinds, units = _renamed(values, names), _renamed(kinds, names), _renamed(units, names)
            elif kinds:
                kinds = {field: kind for field, kind in kinds.items() if field in values}
            if values:
                reading, is_old = Reading(stream, values, time), number >= len(present)
                yield Routed(reading, topic, device, kinds, units, decoded.on_change, is_old)

    def _units_of(self, decoded: Decoded, device: str, fields: Iterable[str]) -> dict[str, str]:
        units = ((field, decoded.units.get((device, field)) or self._units.get((device, field))) for field in fields)
        return {field: unit for field, unit in units if unit}

    def _find_targets(self, topic: str) -> list[_Target]:
        if topic in self.plan_topics or any(pattern.match(topic) for pattern in self._ignored):
            return []
        found: dict[str | None, _Target] = {}
        for target in self._matches(topic):
            found.setdefault(target.stream, target)
        if not found and any(pattern.match(topic) for pattern in self._taken):
            return [_Target()]
        return list(found.values())

    def _matches(self, topic: str) -> Iterator[_Target]:
        for table in self._config.streams:
            for pattern in table.patterns:
                if match := pattern.match(topic):
                    stream = (table.name or STREAM).replace(STREAM, match.stream) or None
                    label = match.channel or "/".join(filter(None, (_own_label(pattern, table), match.rest)))
                    yield _Target(table, stream, label if stream else "", pattern.spells_out_channel)
                    break

    def _tables(self, stream: str, topic: str | None) -> list[StreamTable]:
        """Those whose topics make this stream, then that of its very name."""
        targets = self._matches(topic or stream)
        matched = [target.table for target in targets if target.table and target.makes(stream, topic or stream)]
        return [*matched, *self._by_name.get(stream, ())]

    def _find_setup(self, stream: str, topic: str | None) -> StreamSetup:
        tables = self._tables(stream, topic)
        if (key := tuple(map(id, tables))) not in self._setups:
            model = next((table.model for table in reversed(tables) if table.model), None)
            settings = self._config.settings(tables)
            self._setups[key] = StreamSetup(settings, model, settings.stored())
        return self._setups[key]

    def _find_named(self, topic: str, stream: str, label: str, listed: bool) -> frozenset[str]:
        """The fields of a payload that the config names: only those may be booleans, positions or diagnostics."""
        settings = self.setup(stream, topic).settings
        names = {*(settings.channels or ()), *settings.rename, *settings.kinds, *settings.inputs}
        names.update(*settings.rules.names().values())
        if label:
            listed = listed or label in names
            names = {name.removeprefix(f"{label}.") for name in names if name == label or name.startswith(f"{label}.")}
        return frozenset(names | {BARE} if listed else names)


def _own_label(pattern: Pattern, table: StreamTable) -> str:
    """In a list, a topic goes by its last fixed level or, if another shares that, by all of them."""
    if len(table.patterns) == 1:
        return ""
    last = pattern.literals[-1:]
    shared = sum(other.literals[-1:] == last for other in table.patterns) > 1
    return "/".join(pattern.literals if shared else last)
