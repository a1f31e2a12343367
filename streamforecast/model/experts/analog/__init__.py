"""Forecasts from the past moments that resemble the present."""
