"""From a message's records to readings: which fields are channels, of which stream, and of what time."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from ..reading import Reading
from ..text.words import STATES
from .devices import DIAGNOSTIC, NO_ROLE, POSITION, TIME, DeviceRules, DeviceTable, topic_label
from .record import BARE, MAX_MESSAGE_CHANNELS, MAX_NAMES, MAX_UNIT_LENGTH, Record, Unreadable, Value, checked_name
from .times import read_time
from .values import as_label, is_serial_number, read_quantity

STATE = "an on-off state, which the config does not name"
TEXT = "text, not a number"
NO_TIME = "not usable as the time of the reading, so the arrival time counts"


@dataclass(slots=True)
class Decoded:
    """What one message says."""

    readings: tuple[Reading, ...] = ()  # Each has a value; oldest first.
    missing: tuple[Reading, ...] = ()  # These hold only NaN: news for a stream that exists, no reason to start one.
    history: tuple[Reading, ...] = ()  # Sent as old values: they may fill a gap, but are never the present.
    ignored: str | None = None  # Why there are no readings.
    bad: bool = False  # Whether that is a fault, and not routine traffic.
    offline: str | None = None  # The devices at or below this topic have gone offline.
    on_change: bool = False  # Devices of this family report only changes, or only some fields at a time.
    units: dict[tuple[str, str], str] = field(default_factory=dict)  # By stream and channel.
    kinds: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # The fields that are not channels, and why.
    alarms: list[tuple[str, str]] = field(default_factory=list)  # The alarm contacts among them, each with its stream.
    doubt: tuple[str, str] | None = None  # A Sparkplug node whose births should be asked for again, and why.


@dataclass(slots=True)
class FieldSelector:
    """The work on one message."""

    table: DeviceTable
    zone: tzinfo | None
    topic: str
    retained: bool
    arrival: float
    named: Container[str]
    first_device: Callable[[str, str], str]
    decoded: Decoded = field(default_factory=Decoded)

    def run(self, records: Sequence[Record], name: str) -> Decoded:
        """`name` is that of the topic's stream."""
        if large := len(records) != 1 or len(records[0].fields) > MAX_MESSAGE_CHANNELS:
            _check_width((record.fields for record in records), MAX_NAMES, "fields")
        readings: list[Reading] = []
        reason, described = None, None
        for record in records:
            if (identity := record.envelope or record.fields) is not described:
                rules, described = self.table.rules(self.topic, identity), identity
                if rules.ignore:
                    return Decoded(ignored=rules.ignore)
                key = record.key or (rules.keys and rules.key_of(identity)) or self._later_device(rules, identity)
                stream = _stream_name(name, key)
                self.decoded.on_change |= rules.on_change
            if record.named_by_unit and record.units:
                record = self._named_by_unit(record, stream)
            values, time = self._select(record, rules, stream)
            if not values:
                reason = reason or rules.if_empty
            elif time is None and self.retained:
                reason = "retained with no timestamp, so of unknown age"
            else:
                readings.append(Reading(stream, values, self.arrival - record.age if record.age else time))
        if large:
            _check_width((reading.values for reading in readings), MAX_MESSAGE_CHANNELS, "channels")
        return self._finish(self._merged(readings) if len(readings) > 1 else readings, reason)

    def _later_device(self, rules: DeviceRules, fields: Mapping[str, object]) -> list[object]:
        """Most topics carry one device, so the first keeps the topic's name. Any other is told apart by its id."""
        for name in filter(fields.__contains__, rules.ids):
            if (value := fields[name]) is not None:
                device = as_label(value)[:64]
                return [] if self.first_device(self.topic, device) == device else [value]
        return []

    def _named_by_unit(self, record: Record, stream: str) -> Record:
        """As with devices, the first unit keeps the name."""
        ((name, unit),) = record.units.items()
        label = as_label(unit[:MAX_UNIT_LENGTH])
        if self.first_device(f"{stream}#{name}", label) == label:
            return record
        longer = checked_name(f"{name} {label}")
        fields = {longer + key.removeprefix(name): value for key, value in record.fields.items()}
        return record._replace(fields=fields, units={longer: unit})

    def _select(self, record: Record, rules: DeviceRules, stream: str) -> tuple[dict[str, float], float | None]:
        """The record's channels and its time."""
        decoded, label, role_of = self.decoded, topic_label(self.topic), self.table.role
        series, units = record.series, record.units
        values: dict[str, float] = {}
        times: list[tuple[int, str]] = []
        for name, value in record.fields.items():
            role = role_of(rules, name, label if len(name) <= len(BARE) else "", series)
            if role == NO_ROLE and isinstance(value, float) and not units:
                values[name] = value if math.isfinite(value) else math.nan
                continue
            withheld, kind, unit, is_alarm, time_rank = role
            unit = units.get(name, unit)
            if time_rank is not None:
                times.append((time_rank, name))
                if not withheld and read_time(value, UTC, self.arrival):
                    withheld = TIME
            if unit in ("lat", "lon"):
                withheld = POSITION
            if withheld and name not in self.named:
                decoded.skipped[name] = withheld
                continue
            if not isinstance(value, float):
                if (state := _state(value)) is not None and name in self.named:
                    value, kind = state, "state"
                elif state is None and (quantity := _quantity(value)):
                    value, unit = quantity[0], quantity[1] or unit
                else:
                    decoded.skipped[name] = TEXT if state is None else STATE
                    if is_alarm and state is not None:
                        decoded.alarms.append((stream, name))
                    continue
            values[name] = value if math.isfinite(value) else math.nan
            if kind:
                decoded.kinds[name] = kind
            if unit:
                decoded.units[stream, name] = as_label(unit[:MAX_UNIT_LENGTH])
        if record.time is None and times and values:
            if (time := self._best_time(record.fields, sorted(times), values)) is None:
                decoded.skipped.update((name, NO_TIME) for _, name in times if decoded.skipped.get(name) == TIME)
            return values, time
        return values, record.time

    def _best_time(
        self, fields: Mapping[str, Value], ranked: list[tuple[int, str]], channels: Iterable[str]
    ) -> float | None:
        """The latest of the best-ranked times. One deeper than some channel dates only its branch: a day's maximum."""
        best, best_rank = None, None
        depth = min(channel.count(".") for channel in channels) if "." in ranked[-1][1] else 0
        for rank, name in ranked:
            if (best is not None and rank != best_rank) or (rank >= 0 and name.count(".") > depth):
                break
            zone = UTC if "utc" in name.lower() else self.zone
            time = read_time(fields[name], zone, self.arrival)
            if time is None and name in ("time", "Time") and (date := fields.get("date") or fields.get("Date")):
                time = read_time(f"{date} {fields[name]}", zone, self.arrival)
            if time is not None and (best is None or time > best):
                best, best_rank = time, rank
        return best

    def _merged(self, parts: list[Reading]) -> list[Reading]:
        """Join the parts of each stream and time, unless they give a channel again, and sort them by time."""
        readings = []
        rows: dict[tuple[str, float | None], dict[str, float]] = {}
        for stream, values, time in parts:
            row = rows.get((stream, time))
            if row is None or not row.keys().isdisjoint(values):
                row = rows[stream, time] = {}
                readings.append(Reading(stream, row, time))
            row.update(values)
        return sorted(readings, key=lambda reading: reading.time or self.arrival)

    def _finish(self, readings: list[Reading], reason: str | None) -> Decoded:
        decoded = self.decoded
        present: list[Reading] = []
        missing: list[Reading] = []
        for reading in readings:
            (missing if all(map(math.isnan, reading.values.values())) else present).append(reading)
        decoded.readings, decoded.missing = tuple(present), tuple(missing)
        if not present:
            curable = (cause for cause in (STATE, POSITION, DIAGNOSTIC) if cause in decoded.skipped.values())
            decoded.ignored = "a missing value" if missing else reason or next(curable, "no number in it")
        return decoded


def _check_width(rows: Iterable[Mapping[str, object]], limit: int, what: str) -> None:
    if len(set().union(*rows)) > limit:
        raise Unreadable(f"more than {limit:,} {what}")


def _stream_name(topic: str, key: Sequence[object]) -> str:
    """The topic alone, if it holds the whole key."""
    if not key:
        return topic
    parts = [as_label(value)[:64] for value in key[:16] if value is not None]
    return topic if None not in key and set(parts) <= set(topic.split("/")) else "/".join([topic, *parts])


def _state(value: Value) -> float | None:
    if isinstance(value, bool):
        return float(value)
    return STATES.get(value.lower()) if isinstance(value, str) else None


def _quantity(value: Value) -> tuple[float, str] | None:
    if isinstance(value, str):
        return None if is_serial_number(value) else read_quantity(value)
    return math.nan, ""
