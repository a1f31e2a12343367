"""What a user chooses about one stream, checked."""

import difflib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import timedelta
from functools import cached_property
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

from streamforecast.core.durations import format_duration, parse_duration
from streamforecast.core.limits import MAX_CHANNELS, MAX_HORIZON, MAX_INPUTS
from streamforecast.monitor import Rules
from streamforecast.streams.planning.totals import reach

MAX_TOTALS = 8
CLOCKS = ("sequence", "grid")
_BY_SOURCE = ("channels", "rename")  # Keys that name channels as the source does,
_BY_CHANNEL = ("kinds", "bounds", "hold", "aggregate", "missing")  # and those that use the new names.
AGGREGATES = ("mean", "min", "max", "sum", "last")

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class StreamSettings:
    """What a user chooses about one stream. docs/configuration.md explains each key.

    None leaves a choice to the data, to the saved model that the stream starts from, or to the model's default.
    `channels` and the keys of `rename` are names as the source gives them; all others are names after renaming.
    Spans may be given as text, such as "10s", and are kept as seconds. A ValueError starts with the key at fault.

    Parameters
    ----------
    channels, rename          Which values to take, and what to call them.
    kinds, units, missing     By channel: what it measures, in what unit, and the numbers that mean no reading.
    period, clock, timezone   The length of a step; "grid" or "sequence"; and the zone of the calendar.
    aggregate                 By channel: how a step sums up several readings.
    hold, stale_after         The channels that report only on change, and how long such a value stands.
    joined                    Whether the channels come on several topics.
    horizon, level, bounds    Steps or a span to forecast; the share that intervals hold; and (low, high) by channel.
    experts, window           As for `Forecaster`.
    inputs, plans, holidays   What explains the channels, the topics that give its future, and whose days off count.
    totals                    "today", "tomorrow" or spans, over which to sum each channel.
    limits, alarms, cycles    Rules, as for `Monitor`.
    ignore_alerts, virtual    As for `Monitor`.
    silent_after              How long a silence raises an alert.

    Examples
    --------
    >>> StreamSettings(period="10m", horizon="1h").period
    600.0
    """

    horizon: int | str | None = None
    level: float | None = None
    period: Any = None
    clock: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, Range] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    experts: Sequence[Any] | None = None
    window: int | None = None
    virtual: str | bool = "linear"
    channels: Sequence[str] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    joined: bool = False
    hold: bool | Sequence[str] | None = None
    stale_after: Any = None
    silent_after: Any = None
    timezone: str | None = None
    aggregate: Mapping[str, str] = field(default_factory=dict)
    missing: Mapping[str, Sequence[float]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    plans: Mapping[str, Any] = field(default_factory=dict)
    totals: Sequence[str] = ()
    holidays: str | None = None
    alarms: Any = field(default_factory=dict)
    cycles: Mapping[str, Any] = field(default_factory=dict)
    ignore_alerts: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, check in _CHECKS.items():
            if (value := getattr(self, key)) is not None:
                with _blame(key):
                    object.__setattr__(self, key, check(value))
        for key, rule in self.rules.as_dict().items():
            object.__setattr__(self, key, rule)
        if self.joined and self.clock == "sequence":
            raise ValueError("clock: a stream of several topics needs the grid clock")
        if self.totals and self.clock == "sequence":
            raise ValueError("totals: they need the grid clock")
        vars(self).update(self._implied())
        if self.period:
            self.check_horizon(self.period)

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.limits, self.alarms, self.cycles, self.ignore_alerts)

    def _implied(self) -> dict[str, Any]:
        """What has a plan is an input, an input is among the chosen, and the horizon reaches the end of each total."""
        with _blame("inputs"):
            implied: dict[str, Any] = {"inputs": _inputs(list(dict.fromkeys([*self.inputs, *self.plans])))}
        if self.channels:
            implied["channels"] = tuple(dict.fromkeys([*self.channels, *map(self.source_of, implied["inputs"])]))
        span = (
            parse_duration(self.horizon) if isinstance(self.horizon, str) else (self.horizon or 0) * (self.period or 0)
        )
        if span < (needed := max(map(reach, self.totals), default=0)):
            implied["horizon"] = format_duration(needed)
        return implied

    def source_of(self, name: str) -> str:
        """A channel's name before renaming."""
        return source_of(name, self.rename)

    def stored(self) -> dict[str, Any]:
        """As plain values. Of an expert of the user's own, only a name can be kept."""
        names = self.experts and [one if isinstance(one, str) else repr(one) for one in self.experts]
        return asdict(replace(self, experts=None)) | {"experts": names}

    @property
    def named(self) -> list[tuple[str, str]]:
        """Each key that names channels, with each of its names."""
        by_key = {key: getattr(self, key) for key in (*_BY_SOURCE, *_BY_CHANNEL)} | self.rules.names()
        pairs = ((key, name) for key, names in by_key.items() if isinstance(names, Collection) for name in names)
        return [(key, name) for key, name in pairs if name not in self.inputs]  # Those may come from a plan alone.

    def unmatched(self, sources: Collection[str]) -> dict[tuple[str, str], str | None]:
        """Those of `named` that fit none of the source's channels, each with the nearest name that would."""
        channels = [self.rename.get(name, name) for name in sources if self.channels is None or name in self.channels]
        pairs = ((key, name, sources if key in _BY_SOURCE else channels) for key, name in self.named)
        absent = {(key, name): nearest_name(name, known) for key, name, known in pairs if known and name not in known}
        # An old name may be kept for the stored rows that have it.
        return {
            pair: near for pair, near in absent.items() if pair[0] != "rename" or self.rename[pair[1]] not in sources
        }

    def chooses(self, name: str) -> bool:
        """Whether a channel of this name, after renaming, is taken."""
        return self.channels is None or any(self.rename.get(source, source) == name for source in self.channels)

    def horizon_steps(self, period: float | None) -> int | None:
        """The horizon in steps, if it is set and, where it is a span, the period is known."""
        if not isinstance(self.horizon, str):
            return self.horizon
        return None if period is None else max(math.ceil(parse_duration(self.horizon) / period - 0.05), 1)

    def check_horizon(self, period: float | None) -> None:
        """Refuse a horizon that is a span and cannot be met, now that the period is known for good."""
        if not isinstance(self.horizon, str):
            return
        if period is None:
            raise ValueError(f"horizon: {self.horizon} needs times or a period; set the period, or give it in steps")
        if (steps := self.horizon_steps(period) or 0) > MAX_HORIZON:
            cure = "shorten it" if self.clock == "sequence" else "set a longer period, or none to have one chosen"
            cause = "totals: their horizon of" if self.totals else "horizon:"
            raise ValueError(
                f"{cause} {self.horizon} is {steps:,} steps of {format_duration(period)}, and the most is "
                f"{MAX_HORIZON:,}; {cure}"
            )


def source_of(name: str, rename: Mapping[str, str]) -> str:
    return next((source for source, renamed in rename.items() if renamed == name), name)


def nearest_name(name: str, known: Collection[str], likeness: float = 0.0) -> str | None:
    folded = {other.casefold(): other for other in sorted(known)}
    return next((folded[close] for close in difflib.get_close_matches(name.casefold(), folded, 1, likeness)), None)


def stored_settings(stored: Mapping[str, Any]) -> StreamSettings:
    """Another release may have stored other keys, and experts of the user's own are not to be had."""
    if names := stored.get("experts"):
        from streamforecast.model.experts import EXPERTS

        stored = {**stored, "experts": [name for name in names if name in EXPERTS] or ["last"]}
    return StreamSettings(**{key.name: stored[key.name] for key in fields(StreamSettings) if key.name in stored})


@contextmanager
def _blame(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key}: {str(error).removeprefix(f'{key} ')}") from None


def _horizon(value: Any) -> int | str:
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
    if isinstance(value, str) and not value.strip().isdecimal():
        parse_duration(value)
        return value
    if isinstance(value, bool) or not isinstance(value, Integral | str) or not 1 <= int(value) <= MAX_HORIZON:
        raise ValueError(f"must be from 1 to {MAX_HORIZON:,} steps, or a span such as 30m, not {value!r}")
    return int(value)


def _level(value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"must lie between 0 and 1, such as 0.9, not {value!r}")
    return float(value)


def _clock(value: Any) -> str:
    if value not in CLOCKS:
        raise ValueError(f"must be {' or '.join(CLOCKS)}, not {value!r}")
    return value


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str) or not all(isinstance(name, str) for name in value):
        raise ValueError(f"must be a list of names, not {value!r:.60}")
    if not 0 < len(value) <= MAX_CHANNELS:
        raise ValueError(f"must hold from 1 to {MAX_CHANNELS:,} names")
    if len(set(value)) < len(value):
        raise ValueError(f"{max(value, key=list(value).count)!r} is named twice")
    return tuple(value)


def _rename(value: Any) -> dict[str, str]:
    if names := dict(value):
        _names(list(names.values()))
    return names


def _ranges(value: Any) -> dict[str, Range]:
    ranges = {}
    for name, ends in dict(value).items():
        if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(isinstance(e, Real | None) for e in ends)):
            raise ValueError(f"{name!r} needs a low and a high end, either of which may be open, not {ends!r}")
        low, high = -math.inf if ends[0] is None else float(ends[0]), math.inf if ends[1] is None else float(ends[1])
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError(f"the low end of {name!r} must not be above its high end, as in {ends!r}")
        ranges[name] = (low if low > -math.inf else None, high if high < math.inf else None)
    return ranges


def _kinds(value: Any) -> dict[str, str]:
    kinds = dict(value)
    for kind in kinds.values():
        from streamforecast.model.prepare.kinds import KINDS
        from streamforecast.model.settings import check_choice

        check_choice("kind", kind, KINDS)
    return kinds


def _experts(value: Any) -> tuple[Any, ...]:
    from streamforecast.model.experts import resolve

    _names(value if isinstance(value, str) else [e if isinstance(e, str) else str(id(e)) for e in value])
    for expert in value:
        resolve(expert)
    return tuple(value)


def _aggregate(value: Any) -> dict[str, str]:
    for method in (methods := dict(value)).values():
        if method not in AGGREGATES:
            raise ValueError(f"must be one of {', '.join(AGGREGATES)}, not {method!r}")
    return methods


def _missing(value: Any) -> dict[str, tuple[float, ...]]:
    if not isinstance(value, Mapping):
        raise ValueError("give the values by channel, as in { temp = [-127, 85] }")
    marks = {name: given if isinstance(given, list | tuple) else [given] for name, given in value.items()}
    for name, given in marks.items():
        if not all(isinstance(mark, Real) and not isinstance(mark, bool) for mark in given):
            raise ValueError(f"{name!r} needs numbers, such as [-127, 85], not {given!r:.60}")
    return {name: tuple(map(float, given)) for name, given in marks.items()}


def _inputs(value: Any) -> tuple[str, ...]:
    if len(names := _names(value) if len(value) else ()) > MAX_INPUTS:
        raise ValueError(f"a stream can have {MAX_INPUTS} at most")
    if taken := {"calendar", "recent past"}.intersection(names):
        raise ValueError(f"{min(taken)!r} is a part of every forecast, so give this input another name")
    return names


def _plans(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping):
        raise ValueError('give a topic for each input, as in { outside = "weather/hourly" }')
    plans = {name: dict(source) if isinstance(source, Mapping) else {"topic": source} for name, source in value.items()}
    types = {"topic": str, "field": str, "hold": bool}
    for name, source in plans.items():
        if "topic" not in source or not all(type(given) is types.get(key) for key, given in source.items()):
            raise ValueError(f'{name!r} needs a topic, or {{ topic = "...", field = "...", hold = true }}')
    return plans


def _totals(value: Any) -> tuple[str, ...]:
    if len(names := _names(value) if len(value) else ()) > MAX_TOTALS:
        raise ValueError(f"a stream can have {MAX_TOTALS} at most")
    for name in names:
        try:
            reach(name)
        except ValueError:
            raise ValueError(f"{name!r:.40} is not today, tomorrow, or a span from now such as 6h") from None
    return names


def _holidays(value: Any) -> str:
    from streamforecast.model.prepare.calendar import public_holidays

    public_holidays(str(value))
    return str(value)


def _window(value: Any) -> int:
    from streamforecast.model.settings import MAX_WINDOW, MIN_WINDOW, check_count

    check_count("window", value, MIN_WINDOW, MAX_WINDOW)
    return int(value)


def _virtual(value: Any) -> str | bool:
    if value not in (False, "linear"):
        from streamforecast.model.regressions import REGRESSIONS

        if value not in list(REGRESSIONS):
            raise ValueError(f"must be false or one of {', '.join(REGRESSIONS)}, not {value!r}")
    return value or False


def _timezone(value: Any) -> str:
    try:
        return ZoneInfo(value).key
    except (KeyError, OSError, ValueError):
        raise ValueError(f"{value!r} is not a zone: write one such as Europe/Berlin or UTC") from None


_CHECKS = {
    "horizon": _horizon,
    "level": _level,
    "period": parse_duration,
    "clock": _clock,
    "kinds": _kinds,
    "bounds": _ranges,
    "experts": _experts,
    "window": _window,
    "virtual": _virtual,
    "channels": _names,
    "rename": _rename,
    "hold": lambda value: value if isinstance(value, bool) else _names(value) if len(value) else False,
    "stale_after": parse_duration,
    "silent_after": parse_duration,
    "timezone": _timezone,
    "aggregate": _aggregate,
    "missing": _missing,
    "inputs": _inputs,
    "plans": _plans,
    "totals": _totals,
    "holidays": _holidays,
}
