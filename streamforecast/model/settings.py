"""What a user chooses about a model, checked."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamforecast.core.durations import DAY, parse_duration
from streamforecast.core.limits import MAX_CHANNELS, MAX_HORIZON, MAX_INPUTS
from streamforecast.model.prepare.calendar import public_holidays
from streamforecast.model.prepare.gaps import FILLS
from streamforecast.model.prepare.history import LONGEST_SEASON
from streamforecast.model.prepare.kinds import KINDS

CALENDAR, RECENT_PAST = "calendar", "recent past"  # Beside the inputs, in a forecast's contributions.
MIN_WINDOW, MAX_WINDOW = 8, 4096

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Settings:
    channels: tuple[str, ...]
    horizon: int
    level: float
    period: Any  # Seconds or None, once checked.
    kinds: dict[str, str]
    bounds: dict[str, Bounds]
    window: int | None
    fill: str
    season: int | None
    inputs: tuple[str, ...] = ()
    holidays: str | None = None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Of a row."""
        return self.channels + self.inputs

    @property
    def day(self) -> int:
        """Rows in a day; 0 if that is not known, or too many to count in."""
        return round(DAY / self.period) if self.period and self.period > 1e-6 else 0

    def __post_init__(self) -> None:
        if isinstance(self.period, str):
            vars(self)["period"] = parse_duration(self.period)
        if isinstance(self.period, timedelta | np.timedelta64):
            vars(self)["period"] = float(np.timedelta64(self.period) / np.timedelta64(1, "s"))
        if not all(isinstance(name, str) for name in self.columns):
            raise TypeError("channels and inputs must be lists of names, such as ['flow', 'pressure']")
        check_count("the number of channels", len(self.channels), 1, MAX_CHANNELS)
        if len(set(self.channels)) < len(self.channels):
            repeated = next(name for name in self.channels if self.channels.count(name) > 1)
            raise ValueError(f"channel {repeated!r} is named twice")
        check_count("the number of inputs", len(self.inputs), 0, MAX_INPUTS)
        for name in self.inputs:
            if self.columns.count(name) > 1:
                raise ValueError(f"input {name!r} is named twice, or is a channel too")
            if name in (CALENDAR, RECENT_PAST):
                raise ValueError(f"an input cannot be called {name!r}, which is a part of every forecast")
        if self.holidays is not None:
            public_holidays(str(self.holidays))
        check_count("horizon", self.horizon, 1, MAX_HORIZON)
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {self.level!r}")
        if self.period is not None and not (isinstance(self.period, Real) and 0 < self.period < math.inf):
            raise ValueError(f"period must be a positive number of seconds or a span such as 10m, not {self.period!r}")
        if self.window is not None:
            check_count("window", self.window, MIN_WINDOW, MAX_WINDOW)
        if self.season is not None:
            check_count("season", self.season, 2, LONGEST_SEASON)
        check_choice("fill", self.fill, FILLS)
        for name, kind in self.kinds.items():
            check_choice("channel in kinds", name, self.channels)
            check_choice("kind", kind, KINDS)
        for name, bounds in self.bounds.items():
            check_choice("channel in bounds", name, self.channels)
            _check_bounds(name, bounds)
        # Kernels and archives want plain numbers, not NumPy's or other kinds.
        plain = {"horizon": int, "level": float, "period": float, "window": int, "season": int}
        vars(self).update(
            {name: None if vars(self)[name] is None else kind(vars(self)[name]) for name, kind in plain.items()}
        )
        self.bounds.update({name: (_plain(low), _plain(high)) for name, (low, high) in self.bounds.items()})


def _plain(bound: Any) -> float | None:
    return None if bound is None else float(bound)


def check_count(what: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{what} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{what} must be from {least} to {most:,}, not {value}")


def check_choice(what: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {what}: {value!r}; choose from {', '.join(choices)}")


def _check_bounds(name: str, bounds: Any) -> None:
    try:
        low, high = bounds
        ordered = (-math.inf if low is None else low) <= (math.inf if high is None else high)
        ordered = ordered and low != math.inf and high != -math.inf
    except (TypeError, ValueError):
        ordered = False
    if not ordered:
        raise ValueError(f"the bounds of {name!r} must be (low, high), with None for an open end, not {bounds!r}")
