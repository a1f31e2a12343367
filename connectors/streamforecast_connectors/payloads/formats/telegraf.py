"""Telegraf's JSON: `{"name": "cpu", "tags": {…}, "fields": {…}, "timestamp": …}`, alone or in a list."""

from typing import Any

from ..devices import tells_position
from ..record import Record, check_count, checked_name
from .json_document import parse


def read(text: str) -> list[Record] | None:
    if text[0] not in "{[" or '"fields"' not in text:
        return None
    document = parse(text)
    metrics = document if isinstance(document, list) else document.get("metrics", [document])
    if not isinstance(metrics, list) or not metrics or not all(map(_is_metric, metrics)):
        return None
    check_count(sum(len(metric["fields"]) + len(metric["tags"]) for metric in metrics))
    return [_record(metric) for metric in metrics]


def _is_metric(node: Any) -> bool:
    if not isinstance(node, dict) or not node.keys() >= {"name", "tags", "fields", "timestamp"}:
        return False
    tags, fields = node["tags"], node["fields"]
    if not isinstance(tags, dict) or not isinstance(fields, dict):
        return False
    values = (node["name"], node["timestamp"], *tags.values(), *fields.values())
    return not any(isinstance(value, dict | list) for value in values)


def _record(metric: dict[str, Any]) -> Record:
    fields = {checked_name(f"fields.{name}"): value for name, value in metric["fields"].items()}
    tags = [
        None if tells_position(checked_name(name), value) else value for name, value in sorted(metric["tags"].items())
    ]
    return Record(fields | {"timestamp": metric["timestamp"]}, key=(metric["name"], *tags))
