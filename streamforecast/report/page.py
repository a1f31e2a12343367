"""Backtests as one HTML page that needs no network."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from streamforecast.report.assets import STATIC, plotly_script
from streamforecast.streams import format_duration


def write_page(path: str | os.PathLike[str], backtests: Sequence[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    """Each backtest is its summary and its charts."""
    data = [
        summary
        | charts
        | {"period": summary["period_seconds"] and format_duration(summary["period_seconds"])}
        # As lists, since a script would put names that are numbers first.
        | {"names": list(summary["channels"]), "channels": list(summary["channels"].values())}
        for summary, charts in backtests
    ]
    page = Template(_text(STATIC / "report.html")).substitute(
        styles=_text(STATIC / "charts.css") + _text(STATIC / "report.css"),
        plotly=_text(plotly_script()),
        scripts=_text(STATIC / "charts.js") + _text(STATIC / "report.js"),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    Path(path).write_text(page, encoding="utf-8")


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
