"""Forecasts and rows in; alerts and live scores out. No clock."""

from streamforecast.monitor.alerts import KINDS, SEVERITIES, Alert
from streamforecast.monitor.monitor import Monitor
from streamforecast.monitor.report import Report
from streamforecast.monitor.rules import Rules

__all__ = ["KINDS", "SEVERITIES", "Alert", "Monitor", "Report", "Rules"]
