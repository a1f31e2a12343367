"""Messages of timed future values, such as a weather forecast or a schedule of set points.

Anywhere in a JSON document, a plan is an array of times beside arrays of values, a list of objects that each have a
time, a list of [time, value] pairs, or an object whose keys are times.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from ..text.times import DAY
from ..text.words import STATES
from .formats.json_document import parse
from .record import BARE, MAX_DEPTH, MAX_PAYLOAD_BYTES, Unreadable, checked_name
from .times import TIME_NAMES, read_time
from .values import read_quantity

MAX_TIMES, MAX_FIELDS, MAX_CELLS = 10_000, 256, 200_000
MAX_CONTAINERS = 4 * MAX_TIMES  # Arrays and objects, each of which may be a plan and has to be looked at.
LOOKS_AHEAD = 15 * 3600  # Further than a time in the wrong zone does.

_TOO_LONG, _TOO_WIDE = f"a plan of more than {MAX_TIMES:,} times", f"a plan of more than {MAX_FIELDS} fields"
_STARTS = ("period_start", "start", "start_time", "starttime", "starts_at", "startsat", "start_timestamp", "from")
_ENDS = ("period_end", "end", "end_time", "endtime", "ends_at", "endsat", "end_timestamp", "till", "to")
_OFFSET = "utc_offset_seconds"  # It holds for every time in the message, also past a change of the clocks.
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Beside that offset, as Open-Meteo has it, these are means, sums or peaks of the time before their stamp.
_OF_THE_TIME_BEFORE = re.compile(
    r"(?!.*(instant|height)).*(radiation|irradiance|precipitation|rain|showers|snowfall|sunshine|gusts|transpiration)"
)
_SYNONYMS = dict.fromkeys(("outside", "outdoor", "temp"), "temperature")


class Plan(NamedTuple):
    """Values at rising times, in epoch seconds. NaN is unknown.

    With `hold`, a value stands until the next; without, it runs evenly to the next. None leaves that to the values.
    """

    times: Sequence[float]
    values: Sequence[float]
    hold: bool | None = None


def read_plans(payload: bytes, zone: tzinfo | None = None, near: float = 0.0) -> dict[str, Plan]:
    """Each field's plan, by its dotted name. Times that name no zone are in `zone`. Raises Unreadable."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Unreadable(f"a payload larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
    if payload.count(b"[") + payload.count(b"{") > MAX_CONTAINERS or payload.count(b",") > MAX_CELLS:
        raise Unreadable(f"a plan of more than {MAX_CONTAINERS:,} arrays and objects, or {MAX_CELLS:,} values")
    plans: dict[str, Plan] = {}
    for name, plan in _find(parse(payload.decode("utf-8-sig", "replace")), "", zone, near, False):
        plans[checked_name(name)] = plan
        if len(plans) > MAX_FIELDS:
            raise Unreadable(_TOO_WIDE)
    if not plans:
        raise Unreadable('no timed values, such as [{"time": "2026-03-02T10:00Z", "value": 4.5}, ...]')
    return plans


def is_forecast(payload: bytes, zone: tzinfo | None, now: float) -> bool:
    """Whether a message runs from about now far into the future, as no log does, even with its clock set wrong."""
    with suppress(Unreadable):
        times = [plan.times for plan in read_plans(payload, zone, now).values()]
        return any(own[0] < now + DAY and own[-1] > max(now, own[0]) + LOOKS_AHEAD for own in times)
    return False


def choose_plan(plans: Mapping[str, Plan], name: str, field: str | None = None) -> Plan:
    """The plan of `field`, or else the one that the input's `name` points to. Raises ValueError if that is in doubt."""
    own = {path: path.rpartition(".")[2].lower() for path in plans}
    found = [path for path in plans if f".{path}".lower().endswith(f".{field or name}".lower())]
    if not (found or field):
        words = {_SYNONYMS.get(word, word) for word in re.split(r"[\W_]+", name.lower())}
        found = [path for path in plans if own[path].partition("_")[0] in words] or list(plans)
        stem = min((own[path] for path in found), key=len)  # `pv_estimate` beside `pv_estimate10` is the central one.
        if all(own[path].startswith(stem) for path in found):
            found = [path for path in found if own[path] == stem]
    if len({own[path] for path in found}) != 1:
        lack = f"it has no field {field!r}" if field else f"it is not clear which field is {name!r}"
        raise ValueError(f"{lack}; set `field` to one of {', '.join(found or plans):.300}")
    if len(found) == 1:
        return plans[found[0]]
    if len({path.count(".") for path in found}) > 1 or _overlap([plans[path] for path in found]):
        raise ValueError(f"several of its fields are {field or name!r}; set `field` to one of {', '.join(found):.300}")
    parts = [zip(plans[path].times, plans[path].values, strict=True) for path in found]  # Such as today and tomorrow.
    points = dict(point for part in sorted(map(list, parts)) for point in part)
    return Plan(list(points), list(points.values()), plans[found[0]].hold)


def _overlap(plans: list[Plan]) -> bool:
    spans = sorted((plan.times[0], plan.times[-1]) for plan in plans)
    return any(later[0] < earlier[1] or later[0] == earlier[0] for earlier, later in pairwise(spans))


def _find(node: Any, path: str, zone: tzinfo | None, near: float, offset: bool, depth: int = 0) -> Iterator[Any]:
    if depth >= MAX_DEPTH:
        raise Unreadable(f"JSON nested more than {MAX_DEPTH} deep")
    if not (node and isinstance(node, dict | list)):
        return
    if len(node) > MAX_TIMES:
        raise Unreadable(_TOO_LONG)
    if isinstance(node, dict) and isinstance(seconds := node.get(_OFFSET), float) and abs(seconds) < DAY:
        zone, offset = timezone(timedelta(seconds=seconds)), True
    if plans := _plans(_columns(node), zone, near, offset):
        yield from ((f"{path}{name}" if name else path[:-1] or BARE, plan) for name, plan in plans.items())
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _find(child, checked_name(f"{path}{key}."), zone, near, offset, depth + 1)


def _columns(node: dict[str, Any] | list[Any]) -> dict[str, list[Any]]:
    """The node as a table. Values that have no name of their own are under the empty one."""
    if isinstance(node, dict):
        if _time(next(iter(node)), None, 0):
            return {"time": list(node), "": list(node.values())}
        return {name: column for name, column in node.items() if column and isinstance(column, list)}
    if all(isinstance(row, list) and len(row) == 2 for row in node):
        return {"time": [row[0] for row in node], "": [row[1] for row in node]}
    if not all(isinstance(row, dict) for row in node):
        return {}
    rows = [_flat(row) for row in node]
    if len(names := dict.fromkeys(name for row in rows for name in row)) > MAX_FIELDS:
        raise Unreadable(_TOO_WIDE)
    if len(names) * len(rows) > MAX_CELLS:
        raise Unreadable(f"a plan of more than {MAX_CELLS:,} values")
    return {name: [row.get(name) for row in rows] for name in names}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    inner = ((checked_name(name), part) for name, part in row.items() if isinstance(part, dict))
    return row | {f"{name}.{key}": value for name, part in inner for key, value in part.items()}


def _plans(columns: dict[str, list[Any]], zone: tzinfo | None, near: float, offset: bool) -> dict[str, Plan]:
    named = {name.lower(): name for name, column in columns.items() if _time(column[0], zone, near)}
    instant, start, end = (
        next((named[key] for key in keys if key in named), None) for keys in ((*TIME_NAMES, "times"), _STARTS, _ENDS)
    )
    if not (key := start or instant or end):
        return {}
    if len(columns[key]) > MAX_TIMES:
        raise Unreadable(_TOO_LONG)
    times = _times(columns[key], zone, near)
    usual = median([later - earlier for earlier, later in pairwise(sorted(set(times)))] or [0.0])
    spans = None
    if end:
        ends = _times(columns[end], zone, near)
        spans = ([time - usual for time in ends] if key == end else times), ends
    elif _DATE.fullmatch(str(columns[key][0])):
        spans = times, [*times[1:], times[-1] + DAY]
    plans = {}
    for name, column in columns.items():
        values = [_number(value) for value in column]
        if name not in (instant, start, end) and any(map(math.isfinite, values)):
            if len(values) != len(times):
                raise Unreadable("a plan whose arrays of times and of values differ in length")
            if offset and not spans and usual < DAY / 2 and _OF_THE_TIME_BEFORE.match(name):
                plans[name] = _of_spans([time - usual for time in times], times, values)
            else:
                plans[name] = _of_spans(*spans, values) if spans else make_plan(times, values, bool(start) or None)
    return plans


def make_plan(times: Sequence[float], values: Sequence[float], hold: bool | None = None) -> Plan:
    """In order of time. Of two values for one time, the later counts."""
    points = sorted(dict(zip(times, values, strict=True)).items())
    return Plan([time for time, _ in points], [value for _, value in points], hold)


def _of_spans(starts: list[float], ends: list[float], values: list[float]) -> Plan:
    return make_plan([*ends, *starts], [math.nan] * len(ends) + values, True)


def _times(column: list[Any], zone: tzinfo | None, near: float) -> list[float]:
    """Where the clocks go back, a time is read as the one that follows on from those before it."""
    times: list[float] = []
    for value in column:
        expected = 2 * times[-1] - times[-2] if len(times) > 1 else times[-1] if times else near
        if (time := _time(value, zone, expected)) is None:
            raise Unreadable("a plan with a time that cannot be read")
        times.append(time)
    return times


def _time(value: Any, zone: tzinfo | None, near: float) -> float | None:
    with suppress(ValueError, OverflowError):
        return read_time(f"{value}T00:00" if isinstance(value, str) and _DATE.fullmatch(value) else value, zone, near)
    return None


def _number(value: Any) -> float:
    if isinstance(value, str):
        value = STATES.get(value.lower(), (read_quantity(value) or [None])[0])
    return float(value) if isinstance(value, float | int) and math.isfinite(value) else math.nan
