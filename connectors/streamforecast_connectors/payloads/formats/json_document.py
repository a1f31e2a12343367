"""JSON objects and arrays, flattened to dotted names such as `ENERGY.Power.0`."""

import json
import re
from datetime import UTC
from typing import Any

from ..devices import plain
from ..record import BARE, MAX_DEPTH, MAX_FIELD_LENGTH, Record, Unreadable, Value, check_count, checked_name
from ..times import TIME_NAMES, from_epoch, read_time
from ..values import as_label

# An element of an array is known by one of these in place of its index, since a device may send any subset.
_NAME_KEYS = ("name", "n", "tag", "key", "id", "sensor", "sensor_id", "sensorId", "device_id", "value_type", "type")
_UNIT_KEYS = ("unit", "units", "unit_of_measurement", "uom")
_C_NAN = re.compile(r"(?<=[:,\[])\s?-?(?:nan|inf|ovf)(?=\s?[,}\]])")  # What printf makes of a failed sensor.
_TOO_DEEP = f"JSON nested more than {MAX_DEPTH} deep"
_decode = json.JSONDecoder(parse_int=float, strict=False).decode


def read(text: str) -> list[Record] | None:
    if text[0] not in "{[":
        return None
    document = parse(text)
    if len(text) <= MAX_FIELD_LENGTH and "[" not in text and text.count("{") == 1 and BARE not in document:
        return [Record(document)]  # It is flat already, and within every limit.
    flattener = _Flattener()
    flattener.add_record(document, "", 0, None)
    return flattener.records


def parse(text: str) -> Any:
    try:
        try:
            return _decode(text)
        except ValueError:
            return _decode(_C_NAN.sub("null", text))
    except ValueError:
        raise Unreadable("malformed JSON") from None
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None


class _Flattener:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self._count = 0

    def add_record(self, node: Any, path: str, depth: int, envelope: dict[str, Value] | None) -> None:
        fields: dict[str, Value] = {}
        units: dict[str, str] = {}
        self.records.append(Record(fields, None, units, envelope))
        self._walk(node, path, depth, fields, units)

    def _walk(self, node: Any, path: str, depth: int, fields: dict[str, Value], units: dict[str, str]) -> None:
        """`path` is empty or ends in a dot."""
        if depth >= MAX_DEPTH:
            raise Unreadable(_TOO_DEEP)
        self._count += len(node)
        check_count(self._count)
        if isinstance(node, list):
            if batch := _as_batch(node):
                for name, element in batch:
                    self.add_record(element, checked_name(path + name), depth + 1, fields if path else None)
                return
            node = dict(zip(_names(node) or map(str, range(len(node))), node, strict=True))
        elif BARE in node:
            units.update((path + BARE, node[key]) for key in _UNIT_KEYS if isinstance(node.get(key), str))
        for key, child in node.items():
            name = checked_name(path + key)
            if isinstance(child, (dict, list)):
                self._walk(child, name + ".", depth + 1, fields, units)
            else:
                fields[name] = child


def _names(elements: list[Any], *, distinct: bool = True) -> list[str] | None:
    if all(isinstance(element, dict) for element in elements):
        for key in _NAME_KEYS:
            if all(isinstance(element.get(key), str) for element in elements):
                names = [as_label(element[key]) for element in elements]
                if not distinct or len(set(names)) == len(names):
                    return names
    return None


def _as_batch(elements: list[Any]) -> list[tuple[str, dict[str, Any]]] | None:
    """If each element has a time of its own: the elements, each with the start of its fields' names."""
    if not elements or not isinstance(first := elements[0], dict | list):
        return None
    if all(
        isinstance(row, list) and len(row) > 1 and isinstance(row[0], float) and from_epoch(row[0]) for row in elements
    ):
        return [
            ("", {"time": time} | {str(index): value for index, value in enumerate(row)}) for time, *row in elements
        ]
    if isinstance(first, list) or not all(isinstance(element, dict) for element in elements):
        return None
    times = (key for key, value in first.items() if plain(key[:32]) in TIME_NAMES and read_time(value, UTC, 0))
    if (time_key := next(times, None)) is None:
        return None
    if names := _names(elements, distinct=False):
        return [(name + ".", element) for name, element in zip(names, elements, strict=True)]
    is_one_moment = len(elements) > 1 and all(element.get(time_key) == first[time_key] for element in elements)
    return None if is_one_moment else [("", element) for element in elements]
