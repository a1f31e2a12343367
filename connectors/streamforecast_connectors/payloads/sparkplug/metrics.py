"""From a payload's metrics to records, by what a birth said of them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..record import MAX_UNIT_LENGTH, Record, Unreadable, Value, check_count, checked_name
from ..times import from_epoch
from .schema import BOOLEAN, MALFORMED

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_INTEGERS = range(1, 9)
_FLOAT, _DOUBLE = 9, 10
_TYPE_OF_FIELD = {"float_value": _FLOAT, "double_value": _DOUBLE, "boolean_value": BOOLEAN, "string_value": 12}
_FIELDS_OF_TYPE = {
    **dict.fromkeys(_INTEGERS, ("int_value", "long_value")),
    **dict.fromkeys((_FLOAT, _DOUBLE), ("float_value", "double_value")),
    BOOLEAN: ("boolean_value",),
}
_GOOD_QUALITY = range(192, 256)
_NO_NUMBER = "no number"  # stands for text, dates, files, tables and arrays

_Sample = tuple[str, Value, int]  # with its name, and its time in milliseconds


class Definition(NamedTuple):
    name: str
    alias: int | None
    datatype: int
    unit: str


class Birth:
    """The metrics of one node or device."""

    def __init__(self, definitions: Iterable[Definition] = ()) -> None:
        self.definitions = list(definitions)
        self.by_name = {definition.name: definition for definition in self.definitions}
        aliased = [definition for definition in self.by_name.values() if definition.alias is not None]
        uses = Counter(definition.alias for definition in aliased)
        self.by_alias = {definition.alias: definition for definition in aliased if uses[definition.alias] == 1}
        self.units = {name: unit for name, _, _, unit in self.definitions if unit}


def definitions(metrics: Iterable[Any], prefix: str = "") -> Iterator[Definition]:
    """The members of a template's instance are named `INSTANCE/MEMBER`."""
    for metric in metrics:
        if not metric.name:
            raise Unreadable(f"{MALFORMED}: a birth with a metric that has no name")
        name = _name(metric, prefix)
        unit = _property(metric, b"engUnit")
        text = unit.string_value[: 4 * MAX_UNIT_LENGTH].decode(errors="replace") if unit else ""
        yield Definition(name, metric.alias if metric.HasField("alias") else None, metric.datatype, text)
        if metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from definitions(metric.template_value.metrics, f"{name}/")


class MetricReader:
    """The work on one payload."""

    def __init__(self, birth: Birth) -> None:
        self._birth = birth
        self._samples: list[_Sample] = []
        self.unknown = False  # whether there was a metric that the birth does not explain
        self._historical: list[_Sample] = []
        self._count = 0  # of the metrics, with the members of templates

    def records(self, payload: Any, *, is_birth: bool) -> list[Record]:
        self._read(payload.metrics, "", payload.timestamp)
        fields = {name: value for name, value, _ in self._samples}
        if not fields:
            return []
        if is_birth or len(fields) == len(self._samples):
            # A birth's values are the present ones, however long ago each last changed.
            stamp = (is_birth and payload.timestamp) or max(stamp for _, _, stamp in self._samples)
            return [Record(fields, from_epoch(stamp), self._birth.units)]
        return [Record({name: value}, from_epoch(stamp), self._birth.units) for name, value, stamp in self._samples]

    def history(self) -> list[Record]:
        """What `records` found marked as historical. Only a value's own time can place it."""
        dated = ((name, value, from_epoch(stamp)) for name, value, stamp in self._historical)
        return [Record({name: value}, time, self._birth.units) for name, value, time in dated if time]

    def _read(self, metrics: Collection[Any], prefix: str, sent: int, in_past: bool = False) -> None:
        self._count += len(metrics)
        check_count(self._count)
        for metric in metrics:
            if metric.name:
                name = _name(metric, prefix)
                known = self._birth.by_name.get(name)
            elif metric.HasField("alias") and (known := self._birth.by_alias.get(metric.alias)):
                name = known.name
            else:
                self.unknown = True
                continue
            field = metric.WhichOneof("value")
            past = in_past or metric.is_historical
            stamp = metric.timestamp or (sent if past == in_past else 0)  # History is older than its message.
            if field != "template_value":
                datatype = (known and known.datatype) or metric.datatype or _TYPE_OF_FIELD.get(field, 0)
                self._take(metric, name, datatype, field, stamp, self._historical if past else self._samples)
            elif not metric.template_value.is_definition:
                self._read(metric.template_value.metrics, f"{name}/", stamp, past)

    def _take(
        self, metric: Any, name: str, datatype: int, field: str | None, stamp: int, samples: list[_Sample]
    ) -> None:
        value: Value
        if datatype > BOOLEAN:
            value = _NO_NUMBER
        elif field is None or metric.is_null or _is_bad(metric):
            value = None
        elif field in _FIELDS_OF_TYPE.get(datatype, ()):
            value = _number(getattr(metric, field), datatype, field)
        else:  # An integer that may or may not be signed, or an alias that now stands for another metric.
            self.unknown = True
            return
        samples.append((name, value, stamp))


def _number(raw: Any, datatype: int, field: str) -> float | bool:
    if bits := _SIGNED_BITS.get(datatype):
        half = 2 ** (min(bits, 32) if field == "int_value" else bits) // 2
        return float((raw + half) % (2 * half) - half)
    if field == "float_value":
        return float(str(np.float32(raw)))  # 21.3 as it was meant, not 21.299999237
    return raw if datatype == BOOLEAN else float(raw)


def _is_bad(metric: Any) -> bool:
    quality = _property(metric, b"Quality")
    return quality is not None and quality.HasField("int_value") and quality.int_value not in _GOOD_QUALITY


def _property(metric: Any, key: bytes) -> Any:
    if not metric.HasField("properties"):
        return None
    return dict(zip(metric.properties.keys, metric.properties.values, strict=False)).get(key)


def _name(metric: Any, prefix: str) -> str:
    try:
        return checked_name(prefix + metric.name.decode())
    except UnicodeDecodeError:
        raise Unreadable(f"{MALFORMED}: a name that is not UTF-8") from None
