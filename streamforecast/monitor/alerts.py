"""What a monitor tells a person."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

KINDS = ("limit", "anomaly", "disagreement", "stuck", "silent", "alarm", "finished")
SEVERITIES = ("info", "warning", "critical")


@dataclass(frozen=True)
class Alert:
    """Something that needs attention, as a `Monitor` reports it. Times are epoch seconds, if they are known.

    Attributes
    ----------
    id                          Its number, which is the same when it opens and when it closes.
    kind, severity              One of `KINDS`, and one of `SEVERITIES`.
    message, expected, seen     A sentence and its numbers, from the row on which it opened or escalated.
    opening                     That sentence, once it has closed. `message` then says how it ended.
    channel, channels           The channel that it is about, and all that have joined since.
    value, worst, side          That channel's present value and its worst so far, which is `high` or `low`.
    score                       The strongest evidence so far, from 0.5 to 1.
    source                      The separated source, if one explains several channels.
    since, since_time           The step at which it began, counted from 0, and that step's time.
    closed                      None while it is open, then `recovered`, `accepted`, `ended`, `muted` or `reset`.
    until, until_time           The step at which it closed, and that step's time.
    limit, probability          For a limit: its value, and the chance of crossing it.
    steps_ahead, crossing_time  When that is likely. 0 steps means now.
    earliest_time, latest_time  When being past the limit is 5% and 95% likely.
    escalated                   Whether a warning has become a crossing.

    Examples
    --------
    >>> from streamforecast import Forecaster, Monitor
    >>> [alert] = Monitor(Forecaster(["temp"]), limits={"temp": (None, 80)}).update([85]).opened
    >>> alert.kind, alert.channel, alert.severity, alert.closed
    ('limit', 'temp', 'critical', None)
    """

    kind: str
    message: str
    since: int
    channel: str | None = None
    channels: tuple[str, ...] = ()
    expected: float | None = None
    seen: float | None = None
    source: int | None = None
    limit: float | None = None
    probability: float | None = None
    steps_ahead: int | None = None
    id: int = 0
    since_time: float | None = None
    closed: str | None = None
    until: int | None = None
    until_time: float | None = None
    severity: str = "warning"
    score: float | None = None
    value: float | None = None
    worst: float | None = None
    escalated: bool = False
    crossing_time: float | None = None
    earliest_time: float | None = None
    latest_time: float | None = None
    side: str | None = None
    opening: str | None = None

    @property
    def only_foreseen(self) -> bool:
        """Whether it warns of a limit that has not been crossed."""
        return self.kind == "limit" and self.expected is not None and bool(self.steps_ahead)

    def as_dict(self) -> dict[str, Any]:
        """Strict JSON values."""
        values = asdict(self) | {"channels": list(self.channels)}
        return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in values.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        known: dict[str, Any] = {field.name: values[field.name] for field in fields(cls) if field.name in values}
        known["channels"] = tuple(known["channels"])
        if known["kind"] == "limit" and known.get("steps_ahead") == 0:  # Format 1 has no severity.
            known.setdefault("severity", "critical")
        return cls(**known)


def figures(*values: float) -> list[str]:
    """Numbers for a sentence, with four digits, or as many more as it takes to tell them apart."""
    for digits in range(4, 16):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(set(values)):
            break
    return [f"{value:.15g}" for value in rounded]
