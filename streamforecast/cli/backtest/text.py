"""A backtest's summary for a terminal."""

from collections.abc import Iterator
from typing import Any

from streamforecast.cli._terminal import printable, table
from streamforecast.streams import format_duration

MOST_STEPS, MOST_ALERTS = 12, 10
_TITLES = ["MAE", "RMSE", "NRMSE", "SMAPE", "skill", "coverage"]


def as_text(summary: dict[str, Any], every_step: bool) -> str:
    return "\n\n".join(_paragraphs(summary, every_step))


def _paragraphs(summary: dict[str, Any], every_step: bool) -> Iterator[str]:
    channels = [(printable(name), scores) for name, scores in summary["channels"].items()]
    horizon, period = summary["horizon"], summary["period_seconds"]
    rows = f"{summary['rows']:,} rows" + (f" of {format_duration(period)}" if period else "")
    yield (
        f"{printable(summary['name'])}: {rows}, forecast {horizon} step{'s' * (horizon > 1)} ahead.\n"
        f"Skill is the share of the last value's error that is saved. Coverage should be near {summary['level']:.0%}."
    )
    overall = [[name, *_scores(scores), scores["verdict"]] for name, scores in channels]
    yield _table([["channel", *_TITLES, ""], *overall], "<>>>>>><")
    if every_step:
        by_step = [[name, str(step["step"]), *_scores(step)] for name, scores in channels for step in scores["steps"]]
        yield _table([["channel", "step", *_TITLES], *by_step])
    else:
        shown = range(1, horizon + 1)
        shown_steps = shown if horizon <= MOST_STEPS else sorted({round(horizon ** (k / 11)) for k in range(12)})
        skills = [[name, *(_share(s["steps"][h - 1]["skill"]) for h in shown_steps)] for name, s in channels]
        yield _table([["skill at step", *map(str, shown_steps)], *skills])
    experts = [
        [name, _share(own["skill"]), _share(own["weight"]), _led(name, channels)]
        for name, own in summary["experts"].items()
    ]
    yield _table([["expert", "skill alone", "weight", "best for"], *experts], "<>><")
    yield "\n".join(_alerts(summary))


def _led(expert: str, channels: list[tuple[str, Any]]) -> str:
    """The channels on which this expert has the least error."""
    scored = [(name, scores["experts"]) for name, scores in channels if scores["skill"] is not None]
    led = [name for name, experts in scored if min(experts, key=lambda e: experts[e]["mae"] or 0) == expert]
    return ", ".join(led[:3]) + (f" and {len(led) - 3} more" if len(led) > 3 else "")


def _alerts(summary: dict[str, Any]) -> Iterator[str]:
    counts = summary["alert_counts"]
    yield "Alerts: " + (", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "none")
    for alert in summary["alerts"][:MOST_ALERTS]:
        since = f"row {alert['since']:,}" if alert["since_time"] is None else alert["since_time"]
        yield printable(f"  {since}  {alert['message']}")
    if (more := sum(counts.values()) - MOST_ALERTS) > 0:
        yield f"  and {more:,} more; --json and --report list them"


def _table(rows: list[list[str]], aligned: str | None = None) -> str:
    return table(rows, aligned or "<" + ">" * (len(rows[0]) - 1))


def _scores(scores: dict[str, Any]) -> list[str]:
    errors = [_figure(scores[key]) for key in ("mae", "rmse", "nrmse")]
    return [*errors, _figure(scores["smape"], "%"), _share(scores["skill"]), _share(scores["coverage"])]


def _figure(value: float | None, unit: str = "") -> str:
    return "-" if value is None else format(float(f"{value:.3g}"), "g") + unit


def _share(value: float | None) -> str:
    return "-" if value is None else f"{round(100 * value):g}%"
