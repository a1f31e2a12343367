"""A `Forecaster` in the shape that river's forecast evaluation expects."""

from typing import Any

from river.time_series.base import Forecaster as RiverBase

from streamforecast.model.forecaster import Forecaster
from streamforecast.model.settings import check_count


class RiverForecaster(RiverBase):
    """Forecasts one series, through river's interface. Features are ignored.

    Parameters
    ----------
    horizon  The most steps that `forecast` may be asked for.
    options  Further arguments of `Forecaster`, whose one channel is named "y".

    Examples
    --------
    >>> model = RiverForecaster(horizon=3, experts=["last"])
    >>> model.learn_one(20.0)
    >>> model.forecast(2)
    [20.0, 20.0]
    """

    def __init__(self, horizon: int = 12, **options: Any) -> None:
        self.horizon, self.options = horizon, options
        self._model = Forecaster(["y"], horizon, **options)
        self._points = [float("nan")] * horizon

    def learn_one(self, y: float | None, x: Any = None) -> None:
        self._points = self._model.update([y]).point[:, 0].tolist()

    def forecast(self, horizon: int, xs: Any = None) -> list[float]:
        check_count("horizon", horizon, 1, self.horizon)
        return self._points[:horizon]
