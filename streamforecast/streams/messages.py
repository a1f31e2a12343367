"""Forecasts and alerts as strict JSON values, with None for NaN."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from math import isfinite
from typing import TYPE_CHECKING, Any

import orjson

from streamforecast.core.durations import HOUR
from streamforecast.core.limits import MAX_HORIZON
from streamforecast.streams.outputs import AlertEvent, Step

if TYPE_CHECKING:
    from streamforecast.monitor import Alert

_EPOCH = datetime(1970, 1, 1)  # orjson is quickest with dates that it is told to take as UTC.
_FAR_DATE = 5e10  # Within so many seconds of it, every horizon has dates.
_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_SERIALIZE_NUMPY
ALERT_TIMES = ("since_time", "until_time", "crossing_time", "earliest_time", "latest_time")


def forecast_message(step: Step) -> dict[str, Any]:
    return dict(orjson.loads(forecast_json(step)))


def forecast_json(step: Step, spell: Callable[[float], Any] | None = None) -> bytes:
    """The message as it is published, or with times as `spell` writes them. orjson writes null for NaN."""
    report, forecast = step.report, step.report.forecast
    skills, coverages = report.skill.tolist(), report.coverage.tolist()
    by_channel = zip(
        forecast.channels,
        forecast.point.T.tolist(),
        forecast.lower.T.tolist(),
        forecast.upper.T.tolist(),
        report.readings.tolist(),
        report.estimates.tolist(),
        report.values.tolist(),
        report.crossing.tolist(),
        report.crossing_steps.tolist(),
        skills,
        coverages,
        strict=True,
    )
    channels = {
        name: {
            "point": point,
            "lower": lower,
            "upper": upper,
            "reading": reading,
            "estimate": estimate,
            "value": value,
            "crossing_probability": crossing,
            "crossing_steps": crossing_steps,
            "skill": skill,
            "coverage": coverage,
            "alerts": [],
        }
        for name, point, lower, upper, reading, estimate, value, crossing, crossing_steps, skill, coverage in by_channel
    }
    if report.limits or report.alerts or step.totals:
        _add_extras(channels, step)
    time, times = _times(step, spell)
    sources = forecast.sources
    message = {
        "stream": step.stream,
        "time": time,
        "times": times,
        "row": step.row,
        "steps_seen": step.steps_seen,
        "period_seconds": step.period,
        "level": step.level,
        "mode": report.mode,
        "skill": _mean(skills),
        "coverage": _mean(coverages),
        "alerts": report.alerts and sorted({alert.kind for alert in report.alerts}),
        "sources": None if sources is None else sources.tolist(),
        "weights": {name: (1000 * share + 0.5) // 1 / 1000 for name, share in forecast.mean_weights.items()},
        "channels": channels,
    }
    if step.plan is not None:
        by_input = zip(step.inputs.items(), step.plan.T.tolist(), strict=True)
        message["inputs"] = {name: {"value": value, "plan": plan} for (name, value), plan in by_input}
    return orjson.dumps(message, option=_OPTIONS)


def _add_extras(channels: dict[str, dict[str, Any]], step: Step) -> None:
    """What only some channels have. An input may have limits and alerts too, but they are not shown."""
    for name in channels.keys() & step.report.limits:
        channels[name]["limits"] = step.report.limits[name]
    for kind, name in sorted({(alert.kind, name) for alert in step.report.alerts for name in alert.channels}):
        if name in channels:
            channels[name]["alerts"].append(kind)
    for name, totals in (step.totals or {}).items():
        channels[name]["totals"] = {
            window: total._asdict() | {"start": iso_time(total.start), "end": iso_time(total.end)}
            for window, total in totals.items()
        }


def _times(step: Step, spell: Callable[[float], Any] | None) -> tuple[Any, list[Any] | None]:
    """The row's time and those ahead. Where steps are even, dates are quicker to add than to convert."""
    time, period = step.time, step.period
    if time is None:
        return None, None
    if not spell and period and period <= HOUR and abs(time) < _FAR_DATE:
        date = _EPOCH + timedelta(0, time)
        return date, list(map(date.__add__, _spans(period, len(step.report.forecast.point))))
    spell = spell or iso_time
    return spell(time), step.times and list(map(spell, step.times))


@lru_cache(64)
def _spans(period: float, horizon: int) -> list[timedelta]:
    return [timedelta(0, period * step) for step in range(1, horizon + 1)]


def alert_message(event: AlertEvent) -> dict[str, Any]:
    alert = event.alert
    return {
        "stream": event.stream,
        "time": iso_time(event.time),
        "row": event.row,
        "state": "closed" if alert.closed else "open",
        **alert.as_dict(),
        **{key: iso_time(getattr(alert, key)) for key in ALERT_TIMES},
    }


def present_fields(alert: "Alert") -> dict[str, Any]:
    """The part of an alert's message that changes while it is open."""
    numbers = {key: getattr(alert, key) for key in ("value", "worst", "score", "probability", "steps_ahead")}
    return {
        "channels": list(alert.channels),
        **{key: number if number is not None and isfinite(number) else None for key, number in numbers.items()},
        **{key: iso_time(getattr(alert, key)) for key in ("crossing_time", "earliest_time", "latest_time")},
    }


def alert_state(message: dict[str, Any]) -> dict[str, Any]:
    """The message of an open alert, as a monitor stores it."""
    return message | {key: datetime.fromisoformat(message[key]).timestamp() for key in ALERT_TIMES if message.get(key)}


@lru_cache(2 * MAX_HORIZON)  # A forecast has all but one of the times of the last.
def iso_time(time: float | None) -> str | None:
    try:
        return None if time is None else (_EPOCH + timedelta(0, time)).isoformat() + "+00:00"
    except OverflowError:
        return None


def _mean(values: list[float]) -> float | None:
    known = values if isfinite(sum(values)) else list(filter(isfinite, values))
    return sum(known) / len(known) if known else None
