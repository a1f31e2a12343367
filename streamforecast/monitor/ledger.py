"""Turns what the detectors find into alerts, each of which opens once and closes once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.state import State
from streamforecast.model import Forecast
from streamforecast.monitor.alerts import SEVERITIES, Alert
from streamforecast.monitor.sentences import also, closing

# Channels that go wrong within so many steps have one cause, and one alert. Heat, for one, lags.
TOGETHER = {"anomaly": 200, "disagreement": 200, "stuck": 0, "silent": 2}
SIDES = {1: "high", -1: "low"}
DOMINANT = 0.8  # The share of a move that one separated source must carry to be named.


class Moment(NamedTuple):
    step: int
    time: float | None
    period: float | None
    zone: tzinfo | None = None

    def time_of(self, step: int) -> float | None:
        if self.time is None or (step > self.step and not self.period):
            return None
        return self.time + (step - self.step) * (self.period or 0)

    def date_of(self, step: int) -> str | None:
        """For a sentence."""
        time, form = self.time_of(step), "%a %d %b %H:%M" + ":%S" * ((self.period or 0) < 60)
        try:
            return None if time is None else datetime.fromtimestamp(time, self.zone or UTC).strftime(f"{form} %Z")
        except (OverflowError, ValueError, OSError):
            return None


class Description(NamedTuple):
    """The message has no full stop, as other channels may be added to it."""

    message: str
    expected: float | None = None
    seen: float | None = None


class Prospect(NamedTuple):
    """The chance of crossing a limit, and in how many steps. `latest` is None if it lies beyond the horizon."""

    probability: float
    steps: int
    earliest: int
    latest: int | None


class Finding(NamedTuple):
    """A flag that is raised now. `side` is 1 if a higher `value` is worse, -1 if a lower one is, and else 0."""

    kind: str
    channel: str | None
    since: int
    describe: Callable[[Moment], Description]
    score: float = 1.0
    value: float | None = None
    side: float = 0
    severity: str = "warning"
    limit: float | None = None
    prospect: Prospect | None = None
    worst: float | None = None  # If that may lie before the flag was raised.
    opens: bool = True  # Otherwise it only keeps an alert open.

    def belongs_to(self, alert: Alert) -> bool:
        named = self.channel in alert.channels or self.channel == alert.channel
        return named and self.kind == alert.kind and self.limit == alert.limit

    def began_with(self, other: "Alert | Finding") -> bool:
        if (self.kind, self.channel, self.limit) == (other.kind, other.channel, other.limit):
            return True
        alike = self.kind == other.kind and bool(self.channel and other.channel)
        return alike and abs(self.since - other.since) <= TOGETHER.get(self.kind, -1)


class Ledger:
    """The open alerts, oldest first."""

    def __init__(self) -> None:
        self.open: tuple[Alert, ...] = ()
        self.issued = 0

    def settle(
        self,
        findings: Iterable[Finding],
        kinds: Collection[str],
        ending: Callable[[Alert], tuple[str, float | None]],
        now: Moment,
        forecast: Forecast | None = None,
    ) -> list[Alert]:
        """Bring the alerts of `kinds` in line with the findings. Returns those that close, escalate or open.

        `ending` says how an alert that has no finding has ended, and its channel's present value if that is known.
        """
        shares: dict[int, list[Finding]] = {alert.id: [] for alert in self.open}
        strangers: list[Finding] = []
        for finding in findings:
            owner = next((alert for alert in self.open if finding.belongs_to(alert)), None)
            if owner or finding.opens:
                (shares[owner.id] if owner else strangers).append(finding)
        groups: list[list[Finding]] = []
        for finding in sorted(strangers, key=lambda finding: -finding.score):
            if owner := next((alert for alert in self.open if shares[alert.id] and finding.began_with(alert)), None):
                shares[owner.id].append(finding)
            elif group := next((group for group in groups if finding.began_with(group[0])), None):
                group.append(finding)
            else:
                groups.append([finding])

        kept, changes = [], []
        for alert in self.open:
            if alert.kind not in kinds:
                kept.append(alert)
            elif shares[alert.id]:
                kept.append(_followed(alert, shares[alert.id], now))
                changes += [kept[-1]] * (_stage(kept[-1]) != _stage(alert))
            else:
                changes.append(_closed(alert, *ending(alert), now))
        for group in groups:
            self.issued += 1
            kept.append(_followed(_opened(group, self.issued, now, forecast), group, now))
            changes.append(kept[-1])
        self.open = tuple(kept)
        return changes

    def state(self) -> State:
        return {"open": [alert.as_dict() for alert in self.open], "issued": self.issued}


def _opened(group: Sequence[Finding], number: int, now: Moment, forecast: Forecast | None) -> Alert:
    """Named for the channel that is furthest out."""
    first, since = max(group, key=_gravity), min(finding.since for finding in group)
    channels = tuple(dict.fromkeys(finding.channel for finding in (first, *group) if finding.channel))
    source = _source(group, now, forecast) if first.kind == "anomaly" and channels[1:] else None
    blank = Alert(first.kind, "", since, None, channels, source=source, limit=first.limit)
    return _described(replace(blank, id=number, since_time=now.time_of(since)), first, now)


def _described(alert: Alert, finding: Finding, now: Moment) -> Alert:
    """The sentence and its numbers change together, so that they never contradict each other."""
    message, expected, seen = finding.describe(now)
    message += also([name for name in alert.channels if name != finding.channel])
    message += "." if alert.source is None else f" (mostly source {alert.source})."
    side = SIDES.get(int(finding.side))
    earlier = alert.worst if (alert.channel, alert.side) == (finding.channel, side) else None
    alert = replace(alert, message=message, expected=expected, seen=seen, severity=finding.severity)
    return replace(alert, channel=finding.channel, side=side, worst=_worst(side, earlier, seen))


def _followed(alert: Alert, findings: Sequence[Finding], now: Moment) -> Alert:
    """The alert with what has happened since."""
    gravest = max(findings, key=_gravity)
    prospect, joined = gravest.prospect, (finding.channel for finding in findings if finding.channel)
    news: dict[str, Any] = {
        "channels": tuple(dict.fromkeys((*alert.channels, *joined))),
        "score": max(alert.score or 0.0, *(finding.score for finding in findings)),
    }
    crossed = alert.only_foreseen and prospect is not None and not prospect.steps
    if crossed or SEVERITIES.index(gravest.severity) > SEVERITIES.index(alert.severity):
        alert = _described(replace(alert, escalated=True, **news), gravest, now)
    if own := max((each for each in findings if each.channel == alert.channel), key=_gravity, default=None):
        side = alert.side or SIDES.get(int(own.side))
        news |= {"value": own.value, "side": side, "worst": _worst(side, alert.worst, own.value, own.worst)}
    if prospect:
        news |= {"probability": prospect.probability, "steps_ahead": prospect.steps}
        dates = {"crossing_time": prospect.steps, "earliest_time": prospect.earliest, "latest_time": prospect.latest}
        if prospect.steps or alert.steps_ahead != 0:  # A crossing that has happened keeps its date.
            news |= {name: None if steps is None else now.time_of(now.step + steps) for name, steps in dates.items()}
    return replace(alert, **news)


def _closed(alert: Alert, how: str, value: float | None, now: Moment) -> Alert:
    alert = replace(alert, closed=how, until=now.step, until_time=now.time, opening=alert.message)
    if value is not None:
        alert = replace(alert, value=value)
    return replace(alert, message=closing(alert, value))


def _stage(alert: Alert) -> tuple[bool, str]:
    return alert.escalated, alert.severity


def _worst(side: str | None, *values: float | None) -> float | None:
    known = [value for value in values if value is not None and isfinite(value)]
    return (max if side == "high" else min)(known) if side and known else None


def _gravity(finding: Finding) -> tuple[int, float]:
    return SEVERITIES.index(finding.severity), finding.score


def _source(group: Sequence[Finding], now: Moment, forecast: Forecast | None) -> int | None:
    """The separated source that alone explains why these channels moved together."""
    if forecast is None or forecast.unmixing is None or len(forecast.unmixing) < 2:
        return None
    moved = np.zeros(len(forecast.channels))
    for finding in group:
        _, expected, seen = finding.describe(now)
        moved[forecast.channels.index(str(finding.channel))] = (seen or 0) - (expected or 0)
    with np.errstate(all="ignore"):
        energy = (forecast.unmixing[:, : len(moved)] @ moved) ** 2
        return int(energy.argmax()) if energy.max() > DOMINANT * energy.sum() else None
