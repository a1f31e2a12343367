"""What a user tells a monitor: limits, alarm contacts, working cycles, and the kinds of alert to leave out."""

import math
import operator
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

from streamforecast.core.durations import parse_duration
from streamforecast.monitor.alerts import KINDS, SEVERITIES

COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
COMPARISONS |= {">": operator.gt, "<": operator.lt}
CYCLE_PAUSE = "5m"  # Longer than the pauses of a washing machine.


class Condition(NamedTuple):
    channel: str
    comparison: str
    level: float

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.level))


class Limit(NamedTuple):
    """One end of a channel's range: `side` is 1 for the high one, and -1 for the low. `delay` is in seconds."""

    channel: str
    side: int
    level: float
    delay: float = 0.0
    clear: float | None = None
    when: Condition | None = None
    severity: str = "critical"

    @property
    def key(self) -> str:
        return f"{self.side} {self.level!r} {self.channel}"


class Cycle(NamedTuple):
    """A machine works while it reads `above`, for `least` seconds or more, and has finished after `pause` below."""

    above: float
    pause: float
    least: float


@dataclass(frozen=True)
class Rules:
    """Plain values, as a config file has them: see docs/alerts.md. A ValueError starts with the key at fault."""

    limits: Mapping[str, Any] = field(default_factory=dict)
    alarms: Any = field(default_factory=dict)
    cycles: Mapping[str, Any] = field(default_factory=dict)
    ignore_alerts: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.limits, Mapping | None):
            raise TypeError("limits are given by channel, such as limits={'temperature': (None, 80)}")
        for key, tidy in ("limits", _limit), ("alarms", _alarm), ("cycles", _cycle), ("ignore_alerts", _ignored):
            given = getattr(self, key) or {}
            if key in ("alarms", "ignore_alerts") and isinstance(given, list | tuple | set):
                given = dict.fromkeys(map(str, given), True)
            if not isinstance(given, Mapping):
                raise ValueError(f"{key}: must be a table{' or a list' * (key != 'cycles')}, not {given!r:.60}")
            tidied = {}
            for name, rule in given.items():
                try:
                    tidied[name] = tidy(name, rule)
                except ValueError as error:
                    raise ValueError(f"{key}: {name!r}: {error}") from None
            object.__setattr__(self, key, tidied)

    @cached_property
    def ends(self) -> list[Limit]:
        return [end for name, rule in self.limits.items() for end in _ends(name, rule)]

    @cached_property
    def ranges(self) -> dict[str, tuple[float | None, float | None]]:
        """Each limit as (low, high), with None for an open end."""
        levels = {(end.channel, end.side): end.level for end in self.ends}
        return {name: (levels.get((name, -1)), levels.get((name, 1))) for name in self.limits}

    def cycle(self, name: str) -> Cycle:
        rule = self.cycles[name]
        pause = parse_duration(rule.get("for", CYCLE_PAUSE))
        return Cycle(rule["above"], pause, _span(rule.get("least", pause)))

    def ignores(self, kind: str, channel: str | None) -> bool:
        off = self.ignore_alerts.get(kind, False)
        return off if isinstance(off, bool) else channel in off

    @cached_property
    def judge_readings(self) -> bool:
        return bool(self.limits or self.alarms or self.cycles)

    def is_breach(self, name: str, value: float) -> bool:
        """Whether a reading is past a limit, or signals an alarm."""
        past = any(end.channel == name and end.side * (value - end.level) > 0 for end in self.ends)
        return past or (value == value and self.alarms.get(name) == (value != 0))

    def names(self) -> dict[str, list[str]]:
        """The channels that each key speaks of."""
        return {
            "limits": [*self.limits, *(end.when.channel for end in self.ends if end.when)],
            "alarms": list(self.alarms),
            "cycles": list(self.cycles),
            "ignore_alerts": [name for off in self.ignore_alerts.values() if not isinstance(off, bool) for name in off],
        }

    def among(self, channels: Collection[str]) -> Self:
        """The rules for these channels alone. A limit whose `when` names another one always applies."""
        limits, alarms, cycles = (
            {name: rule for name, rule in rules.items() if name in channels}
            for rules in (self.limits, self.alarms, self.cycles)
        )
        for end in self.ends:
            if end.channel in limits and end.when and end.when.channel not in channels:
                limits[end.channel] = {key: value for key, value in limits[end.channel].items() if key != "when"}
        ignore_alerts = {
            kind: off if isinstance(off, bool) else [name for name in off if name in channels]
            for kind, off in self.ignore_alerts.items()
        }
        return type(self)(limits, alarms, cycles, ignore_alerts)

    def as_dict(self) -> dict[str, Any]:
        return {key.name: getattr(self, key.name) for key in fields(self)}


def _limit(name: str, rule: Any) -> Any:
    """A pair where that says it all, and else a table."""
    if not isinstance(rule, Mapping):
        if isinstance(rule, str) or not isinstance(rule, Collection) or len(rule) != 2:
            raise ValueError(f"must be [low, high], or a table such as {{ high = 80 }}, not {rule!r:.60}")
        rule = dict(zip(("low", "high"), rule, strict=True))
    _check_keys(rule, ("low", "high", "for", "clear", "when", "severity"))
    table = {key: value for key, value in rule.items() if value is not None}
    for key, infinity in ("low", -math.inf), ("high", math.inf):
        if (level := table.pop(key, infinity)) != infinity:
            table[key] = _number(key, level)
    low, high = table.get("low"), table.get("high")
    if low is not None and high is not None and low >= high:
        raise ValueError(f"its low end must be below its high end, unlike {low:g} and {high:g}")
    if not table.keys() - {"low", "high"}:
        return low, high
    if "clear" in table:
        clear = table["clear"] if isinstance(table["clear"], list | tuple) else [table["clear"]]
        table["clear"] = [_number("clear", level) for level in clear]
    if "for" in table:
        table["for"] = _span(table["for"])
    _ends(name, table)
    return table


def _ends(name: str, rule: Any) -> list[Limit]:
    table = rule if isinstance(rule, Mapping) else {"low": rule[0], "high": rule[1]}
    levels = [(side, table[key]) for side, key in ((-1, "low"), (1, "high")) if table.get(key) is not None]
    if not levels and table is rule:
        raise ValueError("needs a low or a high end")
    clears, severity = table.get("clear", [None] * len(levels)), table.get("severity", "critical")
    if len(clears) != len(levels):
        raise ValueError("clear needs one level for each end of the limit, as in clear = [12, 78]")
    if any(clear is not None and side * (clear - level) > 0 for side, level in levels for clear in clears):
        raise ValueError("clear must lie inside the limits")
    if severity not in SEVERITIES:
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}, not {severity!r:.40}")
    when = _condition(table["when"]) if "when" in table else None
    return [
        Limit(name, side, level, table.get("for", 0.0), clear, when, severity)
        for (side, level), clear in zip(levels, clears, strict=True)
    ]


def _condition(text: Any) -> Condition:
    if isinstance(text, str) and text.strip() and len(text) < 1000:
        if match := re.fullmatch(rf"([^<>=!]+)({'|'.join(COMPARISONS)}) *(-?\d*\.?\d+)", text.strip()):
            return Condition(match[1].strip(), match[2], float(match[3]))
        if not re.search("[<>=]", text):
            name = text.strip().removeprefix("not ")
            return Condition(name.strip(), "!=" if name == text.strip() else "==", 0.0)
    raise ValueError(f"when must be like 'running', 'not door' or 'speed > 10', not {text!r:.60}")


def _alarm(_: str, active: Any) -> bool:
    if active not in (True, False):
        raise ValueError(f"must be true or false, whichever the contact reads in an alarm, not {active!r:.40}")
    return bool(active)


def _cycle(_: str, rule: Any) -> dict[str, float]:
    table = dict(rule) if isinstance(rule, Mapping) else {"above": rule}
    _check_keys(table, ("above", "for", "least"))
    spans = {key: (parse_duration if key == "for" else _span)(table[key]) for key in ("for", "least") if key in table}
    return {"above": _number("above", table.get("above")), **spans}


def _ignored(kind: str, off: Any) -> bool | list[str]:
    if kind not in KINDS:
        raise ValueError(f"is not a kind of alert; choose from {', '.join(KINDS)}")
    if isinstance(off, bool):
        return off
    if not isinstance(off, list | tuple) or not all(isinstance(name, str) for name in off):
        raise ValueError(f"must be true or a list of channels, not {off!r:.60}")
    return list(off)


def _check_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"has no key {unknown[0]!r:.40}; choose from {', '.join(known)}")


def _number(key: str, value: Any) -> float:
    if not isinstance(value, Real) or not -1e308 < value < 1e308:  # type: ignore[operator]
        raise ValueError(f"{key} must be a number, not {value!r:.40}")
    return float(value)


def _span(value: Any) -> float:
    return 0.0 if value in (0, "0", "0s") else parse_duration(value)
