"""Backtests: how well a recording was forecast, as tables and as a page."""

from streamforecast.report.frames import backtest

__all__ = ["backtest"]
