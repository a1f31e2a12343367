"""Totals over today, tomorrow or a span from now: what has happened so far, and the forecast of the rest."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from itertools import product
from math import ceil, floor
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from streamforecast.core.durations import DAY, HOUR, parse_duration
from streamforecast.streams.timing.lattice import target_times

if TYPE_CHECKING:
    from streamforecast.model import Forecast, Forecaster
    from streamforecast.streams.settings import StreamSettings

DAYS = {"today": 0, "tomorrow": 1}
SLACK = 0.1  # In periods. A step this much before midnight is the new day's.

_POWER = re.compile(r"(m|k|M|)(W|VA|var)")
_POWER_IN_NAME = re.compile(r".*[_ (\[](k?w)[)\]]?", re.IGNORECASE)
_LEVEL_IN_NAME = re.compile(
    r"(.*[\W_])?(temp|temperature|humidity|pressure|voltage|level)[\W_]*(\d+|[cf])?", re.IGNORECASE
)
_KILO = {"m": 1e-6, "": 1e-3, "k": 1.0, "M": 1e3}
_PER_HOUR = {"s": 3600.0, "min": 60.0, "h": 1.0, "d": 1 / 24}


class WindowTotal(NamedTuple):
    """`so_far` is the part of `point` that has happened. `start` is the first row's time, if that is later."""

    point: float
    lower: float
    upper: float
    so_far: float | None
    unit: str | None
    method: str
    start: float
    end: float


class Measure(NamedTuple):
    method: str  # increase, sum, integral or mean
    unit: str | None
    factor: float = 1.0


def reach(name: str) -> float:
    """The seconds that a horizon needs for this total. A day may have 25 hours."""
    return (DAYS[name] + 1) * DAY + HOUR if name in DAYS else parse_duration(name)


def measure(name: str, kind: str | None, aggregate: str | None, unit: str | None) -> Measure:
    """What a channel's total means. Power and energy come to kWh."""
    if not unit and (named := _POWER_IN_NAME.fullmatch(name)):
        unit = named[1].lower().replace("w", "W")
    if kind in ("counter", "rate") or aggregate == "sum":
        method = "increase" if kind in ("counter", "rate") else "sum"
        energy = unit and unit.endswith("h") and _POWER.fullmatch(unit[:-1])
        return Measure(method, f"k{energy[2]}h", _KILO[energy[1]]) if energy else Measure(method, unit)
    if kind != "state" and not unit and _LEVEL_IN_NAME.fullmatch(name):
        return Measure("mean", None)
    if kind == "state" or not unit:
        return Measure("integral", "h" if kind == "state" else None)
    if power := _POWER.fullmatch(unit):
        return Measure("integral", f"k{power[2]}h", _KILO[power[1]])
    amount, _, per = unit.rpartition("/")
    if per in _PER_HOUR and amount not in ("", "m", "km"):  # The wind's speed is no flow.
        return Measure("integral", amount, _PER_HOUR[per])
    return Measure("mean", unit)


def totals(
    model: Forecaster,
    forecast: Forecast,
    settings: StreamSettings,
    units: Mapping[str, str],
    summarises: bool,
) -> dict[str, dict[str, WindowTotal]]:
    """By channel and name, after the model's newest row. If a step `summarises`, it begins at its time."""
    if not (model.time and (period := model.period)):
        return {}
    time, age = model.time.timestamp(), model.steps - int(model.row_steps()[0])
    ahead = np.array(target_times(time, period, model.horizon + 1, settings.timezone))
    signals = model.signals(min(age, ceil(min(max(map(reach, settings.totals)), reach("today")) / period) + 1) + 1)

    @cache
    def forecast_sums(first: int, stop: int) -> np.ndarray:
        return np.array(forecast.total(first, stop - 1) if stop > first else [0 * forecast.point[0]] * 3)

    found: dict[str, dict[str, WindowTotal]] = {}
    for name, (c, channel) in product(settings.totals, enumerate(model.channels)):
        start, end = _window(name, ahead[0] if summarises else time, period, settings.timezone)
        kind = model.settings.kinds.get(channel)
        method, unit, factor = measure(channel, kind, settings.aggregate.get(channel), units.get(channel))
        # The window holds `past` steps, of which the stream has seen `known`, and those ahead from `first` to `stop`.
        if name in DAYS:  # A count that is read at a step's time has risen during the step before.
            shift = period * (SLACK - (method == "increase" and not summarises))
            first, stop = np.searchsorted(ahead + shift, [start, end]).tolist()
            past = max(floor((time + shift - start) / period) + 1, 0)
        else:
            first, stop, past = 0, max(ceil((end - start) / period - SLACK), 1), 0
        known = min(past, age - (method == "increase"))
        if kind == "angle" or stop > model.horizon or (stop == first and not known):
            continue

        recent, rest = signals[-known - 1 :, c], forecast_sums(first, stop)[:, c]
        so_far = float(recent[-1] - recent[0] if kind == "counter" else recent[1:].sum())
        if method == "mean":
            factor /= known + stop - first
        elif (unseen := 1 - age * period / min(end - start, DAY)) > 0:
            pace = (signals[-1, c] - signals[-age, c]) / max(age - 1, 1)  # The experts have yet to learn a count's.
            rest = _widened(rest, pace * (stop - first) if kind == "counter" else rest[0], unseen)
        if method == "integral":  # Long steps share out the window, which they need not fit: a day may have 25 hours.
            factor *= (period if period <= HOUR else (end - start) / (past + stop - first)) / HOUR
        point, lower, upper = (factor * (so_far + rest)).tolist()
        found.setdefault(channel, {})[name] = WindowTotal(
            point, lower, upper, None if method == "mean" else factor * so_far, unit, method,
            start + (past - known) * period, end,
        )  # fmt: skip
    return found


def _widened(total: np.ndarray, point: float, unseen: float) -> np.ndarray:
    """The hours of the day that a new stream has yet to see may hold anything from nothing to twice as much."""
    _, lower, upper = total
    return np.array([point, min(lower, point - unseen * abs(point)), max(upper, point + unseen * abs(point))])


def _window(name: str, now: float, period: float, zone: str | None) -> tuple[float, float]:
    if name not in DAYS:
        return now, now + reach(name)
    local = datetime.fromtimestamp(now + SLACK * period, ZoneInfo(zone) if zone else None)
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0) + timedelta(DAYS[name])
    return midnight.timestamp(), (midnight + timedelta(1)).timestamp()
