"""The table of what is particular to each family of devices, and what its rows say about a message."""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

from .record import BARE
from .times import DOUBTFUL_NAMES, TIME_NAMES

TIME = "a time"
POSITION = "a position, which the config does not name"
DIAGNOSTIC = "a diagnostic or an identifier, which the config does not name"

_CACHED = 8192
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NAMELESS = re.compile(rf"{BARE}|val|v|state|[0-9]+")
_COORDINATES = re.compile(r"(?<![\d.])\d{1,3}\.\d{2,}[NSEW\\]?[,;/ \\]{1,4}[-+]?\d{1,3}\.\d{2,}(?![\d.])")
_POSITION = re.compile(
    r"(?<![a-z])(?:(?:gps|geo)?(?:lat|lon|lng|latlon|latlng)|easting|northing|geohash|s2_cell_id)(?![a-z])[^.]*(?:\.(?:\d+|va?l?|value))?$"
    r"|(?:latitude|longitude)|(?<![a-z])(?:gps)?long$"
    r"|(?<![a-z])(?:coordinates?|coords?|location|loc|geo|gps|gnss|position|pos)(?:\.value)?(?:\.\d+)+$"
    r"|(?<![a-z])(?:location|geo|gps|gnss)\.[xy]$"
)


@dataclass(frozen=True)
class Device:
    """One row of the table. Every row that applies to a message has its say; docs/payloads.md explains each key."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    name: str
    topics: tuple[str, ...] = ()
    except_topics: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    has: tuple[str, ...] = ()
    ignore: str = ""
    keep: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    if_empty: str = ""
    time: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    gauges: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    alarms: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict, hash=False)
    on_change: bool = False
    online: tuple[str, ...] = ()
    offline: tuple[str, ...] = ()
    status_field: str = ""
    levels_up: int = 1
    unit_of: str = ""


class FieldRole(NamedTuple):
    """What a field's name says about it."""

    withheld: str | None
    kind: str | None
    unit: str | None
    is_alarm: bool
    time_rank: int | None  # The lowest is the best.


NO_ROLE = FieldRole(None, None, None, False, None)


@functools.lru_cache(_CACHED)
def plain(name: str) -> str:
    """One spelling for deviceId, Device_ID and device-id."""
    return _WORD_START.sub("_", name).lower().replace("-", "_").replace(" ", "_")


def is_position(name: str) -> bool:
    return bool(_POSITION.search(plain(name)))


def tells_position(name: str, value: object) -> bool:
    """For a tag, whose value would become part of a published name."""
    return is_position(name) or (isinstance(value, str) and bool(_COORDINATES.search(value)))


def _field_matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """A pattern matches a whole name, or the end of one from a dot on."""
    choices = "|".join(fnmatch.translate(plain(pattern)) for pattern in patterns)
    return re.compile(rf"(?:^|\.)(?:{choices or '(?!)'})").search


def _topic_matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match


class DeviceRules:
    """The rows that apply to a message, taken together."""

    def __init__(self, rows: list[Device]) -> None:
        self.ignore = next((row.ignore for row in rows if row.ignore), None)
        self.if_empty = next((row.if_empty for row in rows if row.if_empty), None)
        self.unit_of = next((row.unit_of for row in rows if row.unit_of), None)
        self.on_change = any(row.on_change for row in rows)
        self.availability = [row for row in rows if row.offline]
        self.keys = next((row.key for row in rows if row.key), ())
        self.ids = () if self.keys else tuple(name for row in rows for name in row.ids)
        self._times = [plain(name) for row in rows for name in row.time]
        self._keep = _field_matcher([pattern for row in rows for pattern in row.keep] or ["*"])
        self._skip = _field_matcher(pattern for row in rows for pattern in row.skip if row not in _built_in())
        self._diagnostic = _field_matcher(pattern for row in rows for pattern in row.skip)
        self._gauge = _field_matcher(pattern for row in rows for pattern in row.gauges)
        self._alarm = _field_matcher(pattern for row in rows for pattern in row.alarms)
        self._units = [(_field_matcher([pattern]), unit) for row in rows for pattern, unit in row.units.items()]
        self._counter = _field_matcher(pattern for row in rows for pattern in row.counters)
        self._angle = _field_matcher(pattern for row in rows for pattern in row.angles)

    def key_of(self, fields: Mapping[str, object]) -> list[object]:
        """The values that tell this device from others on its topic. Names are published, so a position is None."""
        names = [name for key in self.keys for name in (sorted(fnmatch.filter(fields, key)) if "*" in key else [key])]
        return [
            None if tells_position(name, fields[name]) else fields[name]
            for name in names
            if fields.get(name) is not None
        ]

    def role(self, name: str, label: str, series: str) -> FieldRole:
        """`label` is what the topic calls a value that has no name of its own. `series` is as in a Record."""
        spelling = plain(name.removeprefix(series))
        if _NAMELESS.fullmatch(spelling):
            label = plain(series[:-1].partition(",")[0] or label)
            spelling = f"{label}.{spelling}" if spelling.isdigit() else label
            time_rank = None
        else:
            time_rank = self._time_rank(plain(name))
        whole = plain(name) if series else spelling
        is_key = any(fnmatch.fnmatchcase(name, key) for key in self.keys)
        last = spelling.rpartition(".")[2]
        withheld = None
        if not name or _UNPRINTABLE.search(name):
            withheld = "a name that is empty or holds control characters"
        elif is_position(spelling):
            withheld = POSITION
        elif whole in self._times or (last in TIME_NAMES and last not in DOUBTFUL_NAMES):
            withheld = TIME
        elif is_key or self._diagnostic(spelling) or self._skip(whole) or not self._keep(whole):
            withheld = DIAGNOSTIC
        kind = "counter" if self._counter(whole) and not self._gauge(whole) else "angle" if self._angle(whole) else None
        unit = next((unit for matches, unit in self._units if matches(whole)), None)
        return FieldRole(withheld, kind, unit, bool(self._alarm(spelling)), time_rank)

    def _time_rank(self, spelling: str) -> int | None:
        """Negative for a time that the table names, which is trusted wherever it lies."""
        if spelling in self._times:
            return self._times.index(spelling) - len(self._times)
        last = spelling.rpartition(".")[2]
        return spelling.count(".") * len(TIME_NAMES) + TIME_NAMES.index(last) if last in TIME_NAMES else None


class DeviceTable:
    """The user's rows, then ours. A user's row replaces ours of the same name."""

    def __init__(self, extra: Iterable[Device]) -> None:
        rows = list(extra)
        replaced = {row.name for row in rows}
        self._rows = rows + [row for row in _built_in() if row.name not in replaced]
        self._patterns = [(_topic_matcher(row.topics), _topic_matcher(row.except_topics)) for row in self._rows]
        self._telling = frozenset(name for row in self._rows for name in (*row.marks, *row.has))
        self._by_topic = functools.lru_cache(_CACHED)(self._match)
        self._by_rows = functools.lru_cache(256)(
            lambda numbers: DeviceRules([self._rows[number] for number in numbers])
        )
        self.role = functools.lru_cache(4 * _CACHED)(DeviceRules.role)

    def rules(self, topic: str, fields: Iterable[str] = ()) -> DeviceRules:
        return self._by_topic(topic, self._telling.intersection(fields))

    def _match(self, topic: str, fields: frozenset[str]) -> DeviceRules:
        numbers = (
            number
            for number, (row, (applies, excepted)) in enumerate(zip(self._rows, self._patterns, strict=True))
            if fields.issuperset(row.has)
            and (applies(topic) or not fields.isdisjoint(row.marks))
            and not excepted(topic)
        )
        return self._by_rows(tuple(numbers))


def topic_label(topic: str) -> str:
    """The last level that is a name: `soil_moisture` in `greenhouse/sensor/soil_moisture/state`."""
    parent, _, last = topic.rpartition("/")
    return parent.rpartition("/")[2] if last in ("state", BARE) else last


@functools.cache
def _built_in() -> list[Device]:
    table = tomllib.loads(resources.files(__package__).joinpath("devices.toml").read_text(encoding="utf-8"))
    return [Device(**row) for row in table["devices"]]
