"""Backtests and their HTML."""
