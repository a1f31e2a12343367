"""Words that all kinds of alert share."""

from collections.abc import Sequence

from streamforecast.core.durations import DAY, HOUR, format_duration
from streamforecast.monitor.alerts import Alert, figures

NAMED = 5  # Further channels that a message names.
ENDINGS = {
    "recovered": "Recovered",
    "accepted": "Accepted as normal",
    "ended": "Ended",
    "muted": "Muted",
    "reset": "Reset",
}
PAST = {
    "anomaly": "was not as expected",
    "disagreement": "disagreed with the other sensors",
    "stuck": "was stuck",
    "silent": "sent no readings",
    "alarm": "signalled an alarm",
}


def also(others: Sequence[str]) -> str:
    more = f" and {len(others) - NAMED} more" * (len(others) > NAMED)
    return f"; also {', '.join(others[:NAMED])}{more}" if others else ""


def closing(alert: Alert, value: float | None) -> str:
    """How an alert ended, after how long, and what had been wrong. `value` is the channel's present one."""
    if alert.kind == "finished":
        return alert.message
    numbers = {"limit": alert.limit, "expected": alert.expected, "worst": alert.worst, "value": value}
    known = {name: number for name, number in numbers.items() if number is not None}
    words = dict(zip(known, figures(*known.values()), strict=True))
    text = f"{alert.channel or 'the stream'} {PAST.get(alert.kind, 'had an alert')}"
    if alert.only_foreseen:
        verb = {"high": "rise above", "low": "fall below"}.get(alert.side or "", "cross")
        text = f"{alert.channel} had been likely to {verb} {words['limit']}"
    elif alert.kind == "limit":
        side = {"high": "above", "low": "below"}.get(alert.side or "", "past")
        text = f"{alert.channel} was {side} its limit of {words['limit']}"
    if "worst" in words:
        text += f", at worst {words['worst']}"
        text += f" instead of about {words['expected']}" if "expected" in words and alert.kind != "limit" else ""
    text += also([name for name in alert.channels if name != alert.channel])
    if "value" in words and alert.kind != "alarm":
        text += f". {alert.channel if alert.channels[1:] else 'It'} is now at {words['value']}"
    return f"{ENDINGS[str(alert.closed)]}{_after(alert)}: {text}."


def rough_duration(seconds: float) -> str:
    """In two units at most, as in `2h 5m`."""
    for large, small in (DAY, HOUR), (HOUR, 60), (60, 1):
        if seconds >= large:
            parts = divmod(round(seconds / small) * small, large)
            return " ".join(format_duration(part) for part in (parts[0] * large, parts[1]) if part)
    return format_duration(float(f"{seconds:.2g}"))


def _after(alert: Alert) -> str:
    if alert.since_time is not None and alert.until_time is not None:
        seconds = alert.until_time - alert.since_time
        return f" after {rough_duration(seconds)}" if seconds > 0 else ""
    steps = (alert.until or 0) - alert.since
    return f" after {steps:,} step{'s' * (steps > 1)}" if steps > 0 else ""
