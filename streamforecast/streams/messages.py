"""Forecasts and alerts as strict JSON values, with None for NaN."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import isfinite
from typing import TYPE_CHECKING, Any

import orjson

from streamforecast.streams.outputs import AlertEvent, Step

if TYPE_CHECKING:
    from streamforecast.monitor import Alert

_EPOCH = datetime.fromtimestamp(0, UTC)
ALERT_TIMES = ("since_time", "until_time", "crossing_time", "earliest_time", "latest_time")


def forecast_message(step: Step) -> dict[str, Any]:
    return dict(orjson.loads(forecast_json(step)))


def forecast_json(step: Step, **replaced: Any) -> bytes:
    """The message as it is published. orjson writes null for a number that is not finite."""
    forecast, report = step.forecast, step.report
    skills, coverages = report.skill.tolist(), report.coverage.tolist()
    by_channel = zip(
        step.channels,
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
    for name, ends in report.limits.items():
        if name in channels:  # An input may have limits too.
            channels[name]["limits"] = ends
    for kind, name in sorted(
        {(alert.kind, name) for alert in report.alerts for name in alert.channels if name in channels}
    ):
        channels[name]["alerts"].append(kind)
    for name, totals in (step.totals or {}).items():
        channels[name]["totals"] = {
            window: total._asdict() | {"start": iso_time(total.start), "end": iso_time(total.end)}
            for window, total in totals.items()
        }
    message = {
        "stream": step.stream,
        "time": iso_time(step.time),
        "times": list(map(iso_time, times)) if (times := step.times) else None,
        "row": step.row,
        "steps_seen": step.steps_seen,
        "period_seconds": step.period,
        "level": step.level,
        "mode": report.mode,
        "skill": _mean(skills),
        "coverage": _mean(coverages),
        "alerts": sorted({alert.kind for alert in report.alerts}),
        "sources": None if forecast.sources is None else forecast.sources.tolist(),
        "weights": {name: round(1000 * share) / 1000 for name, share in forecast.mean_weights.items()},
        "channels": channels,
    }
    if step.plan is not None:
        by_input = zip(step.inputs.items(), step.plan.T.tolist(), strict=True)
        message["inputs"] = {name: {"value": value, "plan": plan} for (name, value), plan in by_input}
    return orjson.dumps(message | replaced, option=orjson.OPT_SERIALIZE_NUMPY)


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


@lru_cache(16_384)  # A forecast has all but one of the times of the last.
def iso_time(time: float | None) -> str | None:
    try:
        return None if time is None else (_EPOCH + timedelta(seconds=time)).isoformat()
    except OverflowError:
        return None


def _mean(values: list[float]) -> float | None:
    known = list(filter(isfinite, values))
    return sum(known) / len(known) if known else None
