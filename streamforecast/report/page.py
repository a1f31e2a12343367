"""Backtests as one HTML page that needs no network. Its text is written here, and scripts add only the charts."""

import base64
import gzip
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import orjson

from streamforecast.report import wording
from streamforecast.report.assets import STATIC, plotly_script
from streamforecast.report.baselines import BASELINES, SEASONAL
from streamforecast.report.gains import KNOWN_FUTURE
from streamforecast.report.run import Summary
from streamforecast.report.verdicts import baseline_names


class Charted(NamedTuple):
    summary: Summary
    charts: dict[str, Any]


def write_page(
    path: str | os.PathLike[str], backtests: Sequence[Charted], failed: Sequence[tuple[str, str]] = ()
) -> None:
    """`failed` has the name of each file that could not be backtested, and the cause."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(STATIC),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["known_future"] = KNOWN_FUTURE
    environment.filters |= {"figure": wording.figure, "share": wording.share, "moment": _moment, "median": median}
    page = environment.get_template("report.html").render(
        wording=wording,
        files=[
            summary | {"zone": _zone(summary, charts), "alerts_in_all": sum(summary["alert_counts"].values())}
            for summary, charts in backtests
        ],
        failed=failed,
        plotly=_packed(plotly_script().read_bytes()),
        charts=[_packed(orjson.dumps(_for_scripts(*backtest))) for backtest in backtests],
        source=lambda name: (STATIC / name).read_text(encoding="utf-8"),
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def _for_scripts(summary: Summary, charts: dict[str, Any]) -> dict[str, Any]:
    names, period = list(summary["channels"]), summary["period_seconds"]
    rivals = baseline_names(period)

    def by_step(scores: dict[str, Any], key: str) -> list[float | None]:
        return [step[key] and float(f"{step[key]:.4g}") for step in scores["steps"]]

    def baselines(scores: dict[str, Any]) -> list[dict[str, Any]]:
        """Until there has been a whole cycle, the seasonal one is the last value again."""
        shown = BASELINES[:SEASONAL] if scores["seasonal_value_mae"] == scores["last_value_mae"] else BASELINES
        return [{"name": rivals[key], "y": by_step(scores, f"{key}_value_mae")} for key in shown]

    channels = [
        drawn
        | {"name": name, "verdict": scores["verdict"], "useful_steps": scores["useful_steps"]}
        | {key: by_step(scores, key) for key in ("mae", "net_skill")}
        | {"baselines": baselines(scores)}
        | {"experts": [{"name": expert, "y": by_step(own, "mae")} for expert, own in scores["experts"].items()]}
        for (name, scores), drawn in zip(summary["channels"].items(), charts["channels"], strict=True)
    ]
    alerts = [
        {"since": alert["since"], "until": alert["until"]}
        | {"channels": [c for c, name in enumerate(names) if name in (alert["channel"], *alert["channels"])]}
        for alert in summary["alerts"]
    ]
    return charts | {
        "name": summary["name"],
        "level": summary["level"],
        "period": period,
        "zone": _zone(summary, charts),
        "unit": "row" if summary["start"] is None else "seconds",
        "ahead": [wording.time_ahead(step, period, short=True) for step in range(1, summary["horizon"] + 1)],
        "channels": channels,
        "alerts": alerts,
    }


def _zone(summary: Summary, charts: dict[str, Any]) -> str | None:
    return (charts["zone"] or "UTC").replace("Etc/UTC", "UTC") if isinstance(summary["start"], str) else None


def _moment(time: str | float | None, zone: str | None, row: int = 0) -> str:
    """As the charts show it: in the recording's one zone."""
    if not isinstance(time, str):
        return f"row {row:,}" if time is None else f"{time:,.12g} s"
    moment = datetime.fromisoformat(time)
    local = moment.astimezone(ZoneInfo(zone or "UTC")) if moment.tzinfo else moment
    return local.replace(tzinfo=None).isoformat(" ", "seconds")


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
