"""SenML in JSON (RFC 8428): `[{"bn": "press2:", "bt": 1773129600, "n": "load", "v": 12}]`."""

from typing import Any

from ..devices import plain
from ..record import BARE, Record, Unreadable, Value, check_count, checked_name
from ..times import TIME_NAMES, from_epoch
from .json_document import parse

_RELATIVE_BELOW = 2**28
_VERSIONS = (*range(11), 26)  # 26 only allows more units (RFC 9100).
_BASES = {"bn": "", "bt": 0.0, "bu": "", "bv": 0.0, "bs": 0.0, "bver": 10.0}
_TYPES = {"n": str, "t": float, "u": str, "s": float} | {label: type(value) for label, value in _BASES.items()}
_VALUES = {"v", "vb", "vs", "s"}
_LABELS = {*_TYPES, *_VALUES, "vd", "ut", "ct", "bct", "l"}


def read(text: str) -> list[Record] | None:
    if text[0] != "[" or ('"n"' not in text and '"bn"' not in text):
        return None
    pack = parse(text)
    check_count(len(pack))
    if not all(isinstance(entry, dict) for entry in pack) or not _is_senml(pack, labels := set().union(*pack)):
        return None
    if any(label.endswith("_") for label in labels):
        raise Unreadable("malformed SenML: an unknown label that ends in _")
    bases: dict[str, Any] = dict(_BASES)
    records = []
    for entry in pack:
        for label in entry.keys() & _BASES:
            bases[label] = entry[label]
            if bases["bver"] not in _VERSIONS:
                raise Unreadable("a version of SenML that is not read")
        if not _VALUES.isdisjoint(entry):
            records.append(_resolve(entry, bases))
    return records


def _is_senml(pack: list[dict[str, Any]], labels: set[str]) -> bool:
    """SenML may have labels of a maker's own. But if its time is under one of those, this is other JSON."""
    if labels.isdisjoint(("n", "bn")) or labels.isdisjoint((*_VALUES, "vd")):
        return False
    if labels.isdisjoint(_BASES) and any(plain(label[:32]) in TIME_NAMES for label in labels - _LABELS):
        return False
    return all(
        type(entry[label]) is _TYPES[label] for label in labels & _TYPES.keys() for entry in pack if label in entry
    )


def _resolve(entry: dict[str, Any], bases: dict[str, Any]) -> Record:
    name = checked_name(bases["bn"] + entry.get("n", "")) or BARE
    fields: dict[str, Value] = {}
    if (label := "v" if "v" in entry else "vb" if "vb" in entry else "vs") in entry:
        if isinstance(value := entry[label], (dict, list)):
            raise Unreadable("malformed SenML")
        fields[name] = value + bases["bv"] if isinstance(value, float) else value
    if "s" in entry:
        fields[checked_name(f"{name}.sum") if fields else name] = entry["s"] + bases["bs"]
    unit = entry.get("u", bases["bu"])
    units = {name: unit} if unit else {}
    time = bases["bt"] + entry.get("t", 0.0)
    if time >= _RELATIVE_BELOW:
        return Record(fields, from_epoch(time), units, named_by_unit=True)
    return Record(fields, None, units, age=-time if 0 < abs(time) < _RELATIVE_BELOW else None, named_by_unit=True)
