"""Rows in, forecasts out. No clock and no threads."""

from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.forecast import Forecast
from streamforecast.model.forecaster import Forecaster
from streamforecast.model.prepare.history import History

__all__ = ["Expert", "Forecast", "Forecaster", "History", "Setup"]
