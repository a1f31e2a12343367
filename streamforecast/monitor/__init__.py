"""Forecasts and rows in; alerts and live scores out."""
