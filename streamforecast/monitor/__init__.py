"""Forecasts and rows in; alerts and live scores out. No clock."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamforecast.monitor.alerts import KINDS, SEVERITIES, Alert
from streamforecast.monitor.rules import Rules

if TYPE_CHECKING:
    from streamforecast.monitor.monitor import Monitor
    from streamforecast.monitor.report import Report

__all__ = ["KINDS", "SEVERITIES", "Alert", "Monitor", "Report", "Rules"]


def __getattr__(name: str) -> Any:
    """On first use, so that checking a config's rules does not wait for Numba."""
    if name not in ("Monitor", "Report"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
