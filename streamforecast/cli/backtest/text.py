"""A backtest's summary for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamforecast.cli._terminal import printable, table
from streamforecast.report.gains import KNOWN_FUTURE, gain_rows
from streamforecast.report.run import Summary
from streamforecast.report.wording import counted, figure, share, shown_steps, time_ahead
from streamforecast.streams import format_duration

MOST_ALERTS = 10
_TITLES = ["MAE", "RMSE", "NRMSE", "SMAPE", "skill", "net skill", "coverage"]


def as_text(summary: Summary, every_step: bool) -> str:
    return "\n\n".join(_paragraphs(summary, every_step))


def comparison(summaries: Sequence[Summary]) -> str:
    """A line for each file."""
    rows = [
        [
            s["name"],
            f"{s['rows']:,}",
            f"{s['forecastable']} of {len(s['channels'])}",
            share(s["net_skill"]),
            share(s["coverage"]),
        ]
        for s in summaries
    ]
    return _table([["file", "rows", "can be forecast", "median net skill", "coverage"], *rows])


def _paragraphs(summary: Summary, every_step: bool) -> Iterator[str]:
    channels, horizon, period = list(summary["channels"].items()), summary["horizon"], summary["period_seconds"]
    rows = counted(summary["rows"], "row") + (f" of {format_duration(period)}" if period else "")
    yield (
        f"{printable(summary['name'])}: {rows}, forecast {counted(horizon, 'step')} ahead. "
        f"Channels that can be forecast: {summary['forecastable']} of {len(channels)}."
    )
    yield table([[name, scores["verdict"]] for name, scores in channels], "<<")
    yield (
        "Skill is the share of the last value's error that is saved. Net skill is the same against the best simple\n"
        f"forecast: the last, the typical or yesterday's value. Coverage should be near {summary['level']:.0%}."
    )
    yield _table([["channel", *_TITLES], *([name, *_scores(scores)] for name, scores in channels)])
    if every_step:
        by_step = [[name, str(step["step"]), *_scores(step)] for name, scores in channels for step in scores["steps"]]
        yield _table([["channel", "step", *_TITLES], *by_step])
    else:
        shown = shown_steps(horizon, period)
        skills = [[name, *(share(s["steps"][h - 1]["net_skill"]) for h in shown)] for name, s in channels]
        yield _table([["net skill at", *(time_ahead(h, period, short=True) for h in shown)], *skills])
    if summary["input_gains"]:
        yield from (KNOWN_FUTURE, _table(list(gain_rows(summary["input_gains"]))))
    experts = [
        [name, share(own["skill"]), share(own["weight"]), _led(name, channels)]
        for name, own in summary["experts"].items()
    ]
    yield table([["expert", "skill alone", "weight", "best for"], *experts], "<>><")
    yield "\n".join(_alerts(summary))


def _led(expert: str, channels: list[tuple[str, Any]]) -> str:
    """The channels on which this expert has the least error."""
    scored = [(name, scores["experts"]) for name, scores in channels if scores["skill"] is not None]
    led = [name for name, experts in scored if min(experts, key=lambda e: experts[e]["mae"] or 0) == expert]
    return ", ".join(led[:3]) + (f" and {len(led) - 3} more" if len(led) > 3 else "")


def _alerts(summary: Summary) -> Iterator[str]:
    counts = summary["alert_counts"]
    yield "Alerts: " + (", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "none")
    for alert in summary["alerts"][:MOST_ALERTS]:
        since = f"row {alert['since']:,}" if alert["since_time"] is None else alert["since_time"]
        yield printable(f"  {since}  {alert['message']}")
    if (more := sum(counts.values()) - MOST_ALERTS) > 0:
        yield f"  and {more:,} more; --json and --report list them"


def _table(rows: list[list[str]]) -> str:
    return table(rows, "<" + ">" * (len(rows[0]) - 1))


def _scores(scores: dict[str, Any]) -> list[str]:
    errors = [figure(scores[key]) for key in ("mae", "rmse", "nrmse")]
    return [*errors, figure(scores["smape"], "%"), *(share(scores[key]) for key in ("skill", "net_skill", "coverage"))]
