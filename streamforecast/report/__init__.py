"""Backtests: how well a recording was forecast, as tables and as a page."""
