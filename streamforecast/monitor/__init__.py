"""Forecasts and rows in; alerts and live scores out. No clock."""

from streamforecast.monitor.alerts import KINDS, Alert
from streamforecast.monitor.monitor import Monitor
from streamforecast.monitor.report import Report

__all__ = ["KINDS", "Alert", "Monitor", "Report"]
