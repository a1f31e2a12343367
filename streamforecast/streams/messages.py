"""Forecasts and alerts as strict JSON values, with None for NaN."""

from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any

from streamforecast.streams.outputs import AlertEvent, Step

_EPOCH = datetime.fromtimestamp(0, UTC)


def forecast_message(step: Step) -> dict[str, Any]:
    forecast, report = step.forecast, step.report
    fields = {
        "point": _finite_lists(forecast.point.T.tolist()),
        "lower": _finite_lists(forecast.lower.T.tolist()),
        "upper": _finite_lists(forecast.upper.T.tolist()),
        "reading": _finite(report.readings.tolist()),
        "estimate": _finite(report.estimates.tolist()),
        "value": _finite(report.values.tolist()),
        "crossing_probability": _finite(report.crossing.tolist()),
        "crossing_steps": _finite(report.crossing_steps.tolist()),
        "skill": _finite(report.skill.tolist()),
        "coverage": _finite(report.coverage.tolist()),
    }
    by_channel = zip(step.channels, zip(*fields.values(), strict=True), strict=True)
    channels = {name: dict(zip(fields, values, strict=True)) for name, values in by_channel}
    for name, ends in report.limits.items():
        channels[name]["limits"] = list(ends)
    return {
        "stream": step.stream,
        "time": _iso(step.time),
        "row": step.row,
        "steps_seen": step.steps_seen,
        "period_seconds": step.period,
        "level": step.level,
        "mode": report.mode,
        "skill": _mean(fields["skill"]),
        "coverage": _mean(fields["coverage"]),
        "alerts": sorted({alert.kind for alert in report.alerts}),
        "sources": None if forecast.sources is None else _finite(forecast.sources.tolist()),
        "weights": {name: round(float(share.sum()) / share.size, 3) for name, share in forecast.weights.items()},
        "channels": channels,
    }


def alert_message(event: AlertEvent) -> dict[str, Any]:
    alert = event.alert
    return {
        "stream": event.stream,
        "time": _iso(event.time),
        "row": event.row,
        "state": "closed" if alert.closed else "open",
        **alert.as_dict(),
        "since_time": _iso(alert.since_time),
        "until_time": _iso(alert.until_time),
    }


def _iso(time: float | None) -> str | None:
    try:
        return None if time is None else (_EPOCH + timedelta(seconds=time)).isoformat()
    except OverflowError:
        return None


def _finite(values: list[float]) -> list[Any]:
    return values if isfinite(sum(values)) else [value if isfinite(value) else None for value in values]


def _finite_lists(lists: list[list[float]]) -> list[Any]:
    return [_finite(values) for values in lists]


def _mean(values: list[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
