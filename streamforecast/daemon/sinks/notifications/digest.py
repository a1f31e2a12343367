"""The words of one notification, for any number of alerts."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import NamedTuple

from streamforecast.daemon.health import one_line
from streamforecast.daemon.sinks.base import Json
from streamforecast.monitor.alerts import SEVERITIES

LISTED = 10  # alerts; the rest are counted
NOUNS = {"alarm": "alarm", "finished": "finished cycle"}


class Digest(NamedTuple):
    title: str
    body: str
    mood: str  # the highest severity among the open alerts, or "closed"


def rank(message: Json) -> int:
    """Messages of format 1 have no severity."""
    return SEVERITIES.index(message.get("severity", "warning"))


def digest(messages: Sequence[Json], zone: tzinfo | None, room: int) -> Digest:
    """Each alert once, as it last stood: the open ones first, and the gravest of them. `room` is in characters."""
    latest = {(message["stream"], message["id"]): message for message in messages}
    alerts = sorted(latest.values(), key=lambda alert: (bool(alert["closed"]), bool(alert["stream"]), -rank(alert)))
    mood = "closed" if alerts[0]["closed"] else SEVERITIES[rank(alerts[0])]
    title = f"{mood.capitalize()}: {_subject(alerts)}"
    lines = [_line(alert, zone) for alert in alerts[:LISTED]]
    for listed in range(len(lines), 0, -1):
        body = "\n".join(lines[:listed] + _rest(alerts[listed:]))
        if len(title) + len(body) < room:
            break
    return Digest(title, body, mood)


def _subject(alerts: list[Json]) -> str:
    """Apprise escapes a body but not a title, so a name that could be markup stays out of it."""
    if alerts[0]["stream"] is None:  # The daemon's own outage.
        return str(alerts[0]["subject"]) + f" (and {len(alerts) - 1:,} more)" * (len(alerts) > 1)
    alerts = [alert for alert in alerts if alert["stream"] is not None]
    streams, kinds = ({alert[key] for alert in alerts} for key in ("stream", "kind"))
    noun = NOUNS.get(kind := alerts[0]["kind"], f"{kind} alert") if len(kinds) == 1 else "alert"
    what = noun if len(alerts) == 1 else f"{len(alerts):,} {noun}s"
    if len(streams) > 1:
        what += f" on {len(streams):,} streams"
    elif re.fullmatch(r"[^\W_]+([-_/ .][^\W_]+)*", name := alerts[0]["stream"]) and len(name) <= 60:
        what += f" on {name}"
    closed = sum(bool(alert["closed"]) for alert in alerts)
    return f"{what} ({closed:,} closed)" if 0 < closed < len(alerts) else what


def _line(alert: Json, zone: tzinfo | None) -> str:
    line = ": ".join(one_line(part) for part in (alert["stream"], alert["message"]) if part)
    with suppress(TypeError, ValueError, OverflowError):  # It has no time, or one that no calendar holds.
        line += f" ({datetime.fromisoformat(alert['time']).astimezone(zone):%d %b %H:%M %Z})"
    return line.replace("@", "@\N{ZERO WIDTH SPACE}")  # A chat would take @everyone as a call, even in plain text.


def _rest(alerts: list[Json]) -> list[str]:
    counts = Counter("closed" if alert["closed"] else alert["kind"] for alert in alerts)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return [f"And {kinds}. To list them: streamforecast alerts"] if alerts else []
