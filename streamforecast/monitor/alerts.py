"""Alerts, and the ledger that opens and closes each of them once."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Self

from streamforecast.core.kernel import Array
from streamforecast.core.state import State

KINDS = ("limit", "anomaly", "disagreement", "stuck", "silent")
ENDINGS = {
    "recovered": "Recovered",
    "accepted": "Accepted as normal",
    "muted": "Muted",
    "reset": "Reset",
}


@dataclass(frozen=True)
class Alert:
    """Something to tell a person. `expected`, `seen` and the rest describe the row on which it opened.

    `since` and `until` are steps counted from 0, and `since_time` and `until_time` their epoch seconds, if known.
    `closed` is None while the alert is open, then one of `ENDINGS`. `id` is the same at both ends.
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

    def as_dict(self) -> dict[str, Any]:
        """Strict JSON values."""
        values = asdict(self) | {"channels": list(self.channels)}
        return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in values.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        known: dict[str, Any] = {field.name: values[field.name] for field in fields(cls) if field.name in values}
        known["channels"] = tuple(known["channels"])
        return cls(**known)

    @property
    def subject(self) -> Hashable:
        """What tells it from others of its kind. Where channels may join and leave, that is its start."""
        return (self.channel, self.limit) if self.kind in ("limit", "silent") else self.since


class Moment(NamedTuple):
    step: int
    time: float | None
    period: float | None

    def time_of(self, step: int) -> float | None:
        return None if self.time is None else self.time - (self.step - step) * (self.period or 0)


class Ledger:
    """The open alerts, oldest first."""

    def __init__(self) -> None:
        self.open: tuple[Alert, ...] = ()
        self.issued = 0

    def settle(self, kind: str, findings: Iterable[Alert], ending: str, now: Moment) -> list[Alert]:
        """Make `findings` the open alerts of a kind, and return those that this closes and opens."""
        found = {finding.subject: finding for finding in findings}
        kept, changes = [], []
        for alert in self.open:
            if alert.kind != kind:
                kept.append(alert)
            elif finding := found.pop(alert.subject, None):
                kept.append(replace(alert, channels=tuple(dict.fromkeys(alert.channels + finding.channels))))
            else:
                message = f"{ENDINGS[ending]}: {alert.message}"
                changes.append(replace(alert, message=message, closed=ending, until=now.step, until_time=now.time))
        for finding in found.values():
            self.issued += 1
            kept.append(replace(finding, id=self.issued, since_time=now.time_of(finding.since)))
            changes.append(kept[-1])
        self.open = tuple(kept)
        return changes

    def state(self) -> State:
        return {"open": [alert.as_dict() for alert in self.open], "issued": self.issued}

    def restore(self, state: State) -> None:
        self.open, self.issued = tuple(map(Alert.from_dict, state["open"])), state["issued"]


def together(raised: Array, since: Array, ongoing: Sequence[int], steps: int) -> dict[int, list[int]]:
    """The raised channels by the start of their alert, which is the first within `steps` of their own `since`."""
    groups: dict[int, list[int]] = {start: [] for start in ongoing}
    for c in sorted(raised.tolist(), key=lambda c: since[c]):
        start = next((start for start in groups if abs(since[c] - start) <= steps), int(since[c]))
        groups.setdefault(start, []).append(c)
    return {start: group for start, group in groups.items() if group}


def likewise(channels: Sequence[str], verb: str) -> str:
    """A clause that names the channels after the first, if there are any."""
    return f"; {', '.join(channels[1:6])}{' and others' * (len(channels) > 6)} {verb} too" if channels[1:] else ""


def figures(*values: float) -> list[str]:
    """Numbers for a sentence, with four digits, or as many more as it takes to tell them apart."""
    for digits in range(4, 16):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(set(values)):
            break
    return [f"{value:.15g}" for value in rounded]
