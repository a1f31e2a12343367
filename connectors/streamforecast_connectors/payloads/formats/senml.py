"""SenML in JSON (RFC 8428): `[{"bn": "press2:", "bt": 1773129600, "n": "load", "v": 12}]`."""

from typing import Any

from ..record import BARE, Record, Unreadable, Value, check_count, checked_name
from ..times import from_epoch
from .json_document import parse

_RELATIVE_BELOW = 2**28
_BASES = {"bn": "", "bt": 0.0, "bu": "", "bv": 0.0, "bs": 0.0}
_TYPES = {"n": str, "t": float, "u": str, "s": float} | {label: type(value) for label, value in _BASES.items()}
_LABELS = {*_TYPES, "v", "vb", "vs", "vd", "ut", "bver", "ct", "bct", "l"}


def read(text: str) -> list[Record] | None:
    if text[0] != "[" or ('"n"' not in text and '"bn"' not in text):
        return None
    pack = parse(text)
    if not all(isinstance(entry, dict) for entry in pack) or not pack or not pack[0].keys() <= _LABELS:
        return None
    check_count(len(pack))
    if any(type(entry[label]) is not _TYPES[label] for entry in pack for label in entry.keys() & _TYPES):
        return None
    bases: dict[str, Any] = dict(_BASES)
    records = []
    for entry in pack:
        bases.update((label, entry[label]) for label in entry.keys() & _BASES)
        if entry.keys() & {"v", "vb", "vs", "s"}:
            records.append(_resolve(entry, bases))
    return records


def _resolve(entry: dict[str, Any], bases: dict[str, Any]) -> Record:
    name = checked_name(bases["bn"] + entry.get("n", "")) or BARE
    value: Value = entry.get("v", entry.get("vb", entry.get("vs", entry.get("s"))))
    if isinstance(value, dict | list):
        raise Unreadable("malformed SenML")
    if isinstance(value, float):
        value += bases["bv" if "v" in entry else "bs"]
    unit = entry.get("u", bases["bu"])
    units = {name: unit} if unit else {}
    time = bases["bt"] + entry.get("t", 0.0)
    if time >= _RELATIVE_BELOW:
        return Record({name: value}, from_epoch(time), units)
    return Record({name: value}, units=units, age=-time if 0 < abs(time) < _RELATIVE_BELOW else None)
