"""Every forecast of a backtest, kept to be returned as a table."""

from typing import Any

import numpy as np
import pandas as pd

from streamforecast.core.kernel import Array
from streamforecast.report.baselines import widened
from streamforecast.report.screening import ScreenedRow


class ForecastLog:
    def __init__(self) -> None:
        self._rows: list[int] = []
        self._values: list[Array] = []
        self._times: list[Array] = []  # The row's, and then its targets'.
        self._bands: list[Array] = []  # (point, lower and upper; horizon; channels)

    def add(self, row: ScreenedRow) -> None:
        step, values, _ = row
        forecast = step.forecast
        self._channels = step.channels
        self._rows.append(step.row)
        self._values.append(values)
        self._times.append(np.array([step.time, *(step.times or [np.nan] * len(forecast.point))], float))
        self._bands.append(np.array([forecast.point, forecast.lower, forecast.upper]))

    def to_frame(self, warm_up: int, like: Any) -> pd.DataFrame:
        """A line for each row after `warm_up`, channel and step ahead. Its times are of the kind in `like`."""
        count, horizon = len(self._channels), min(band.shape[1] for band in self._bands)
        bands = np.array([widened(band[:, :horizon], count, np.nan) for band in self._bands])
        rows, times = np.array(self._rows), np.array([times[: horizon + 1] for times in self._times])
        readings = pd.DataFrame([widened(values, count, np.nan) for values in self._values], rows)
        origin, channel, h = np.mgrid[min(warm_up, len(rows)) : len(rows), :count, :horizon].reshape(3, -1)
        return pd.DataFrame(
            {
                "row": rows[origin],
                "time": _as_times(times[origin, 0], like),
                "target_time": _as_times(times[origin, h + 1], like),
                "channel": pd.Categorical.from_codes(channel, self._channels),
                "step": h + 1,
                **dict(zip(("forecast", "lower", "upper"), bands[origin, :, h, channel].T, strict=True)),
                "reading": _at(readings, rows[origin] + h + 1, channel),
            }
        )


def _at(readings: pd.DataFrame, rows: Array, channels: Array) -> Array:
    found = readings.index.get_indexer(rows)
    return np.where(found < 0, np.nan, readings.to_numpy()[found, channels])


def _as_times(seconds: Array, like: Any) -> Any:
    spans = pd.to_timedelta(np.round(seconds * 1e6), unit="us")
    if isinstance(like, pd.TimedeltaIndex):
        return spans
    return (pd.Timestamp(0, tz="UTC", unit="us") + spans).tz_convert(getattr(like, "tz", None))
