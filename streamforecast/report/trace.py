"""What the charts show of a recording of any length: all of it in outline, and its end in full."""

import math
from collections import deque
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.report.baselines import widened
from streamforecast.report.screening import ScreenedRow
from streamforecast.streams import Step, StreamSettings, target_times

MOST_POINTS, LEAST_POINTS = 4000, 100  # For each channel.
POINTS_IN_FILE, POINTS_IN_PAGE = 40_000, 200_000  # Over all channels.
SLOW_POINTS = 200  # For what changes slowly: weights, the Hurst exponent and the delay.
LAST_ROWS, MOST_SOURCES = 400, 8
# The lines of a row. Point, lower and upper are kept from one step before, and from a whole horizon before.
READING, NEAR, FAR, HURST, DELAY, WEIGHTS = 0, 1, 4, 7, 8, 9
TOTAL, KNOWN, LOWEST, HIGHEST = range(4)


class Trace:
    """The outline is buckets of `width` rows. When they run out, neighbours merge and the width doubles.

    `files` is how many recordings share the page.
    """

    _buckets: Array
    _places: Array

    def __init__(self, files: int = 1) -> None:
        self._points = min(POINTS_IN_FILE, POINTS_IN_PAGE // files)
        self._rows, self.width = 0, 1
        self._ahead: dict[tuple[int, int], Array] = {}

    def add(self, row: ScreenedRow) -> None:
        step, values, _ = row
        if not self._rows:
            self._allocate(step)
        self._newest = step
        if len(values) > self._buckets.shape[-1]:
            self._buckets = widened(self._buckets, len(values), np.nan)
        lines, time = self._lines(step, values), step.row if step.time is None else step.time
        self._last.append((step.row, time, lines, step.forecast.sources))
        if self._rows == self.width * len(self._buckets):
            self._halve()
        index, within = divmod(self._rows, self.width)
        if not within:
            self._buckets[index], self._places[index] = np.nan, (step.row, time)
        _include(lines, self._buckets[index])
        self._rows += 1

    def charts(self, settings: StreamSettings) -> dict[str, Any]:
        """What the page draws. An x is in seconds, or is a row where there are no times."""
        step, used = self._newest, -(-self._rows // self.width)
        buckets, places = self._buckets[:used].swapaxes(0, 1), self._places[:used]
        with np.errstate(all="ignore"):
            means = buckets[TOTAL] / buckets[KNOWN]
        decimals = [_decimals_for(readings) for readings in means[:, READING].T]
        start, period = (step.row, 1) if step.time is None else (step.time, step.period or 1)
        forecast, every = step.forecast, slice(None, None, used // SLOW_POINTS + 1)
        return {
            "zone": settings.timezone,
            "outline": _view(places, means, buckets[LOWEST], buckets[HIGHEST], self.width, decimals),
            "ending": self._ending(decimals) if self.width > 1 else None,
            "slow_x": places[every, 1].tolist(),
            "future_x": target_times(start, period, len(forecast.point), settings.timezone),
            "sources": self._sources(),
            "channels": [
                {
                    "future": _band(forecast.point[:, c], forecast.lower[:, c], forecast.upper[:, c], decimals[c]),
                    "limits": settings.rules.ranges.get(name, ()),
                    "hurst": _listed(means[every, HURST, c], 2),
                    "delay": _listed(means[every, DELAY, c], 1),
                    "weights": [_listed(weights, 2) for weights in means[every, WEIGHTS:, c].T],
                }
                for c, name in enumerate(step.channels)
            ],
        }

    def _allocate(self, step: Step) -> None:
        points = min(max(self._points // len(step.channels), LEAST_POINTS), MOST_POINTS) // 2 * 2
        self._horizon = len(step.forecast.point)
        self._buckets = np.full((points, 4, WEIGHTS + len(step.forecast.weights), 0), np.nan)
        self._places = np.zeros((points, 2))  # The number and the time of each bucket's first row.
        self._last: deque[tuple[int, float, Array, Array | None]] = deque(maxlen=min(LAST_ROWS, points // 4))

    def _ending(self, decimals: list[int]) -> dict[str, Any]:
        places = np.array([(row, time) for row, time, _, _ in self._last])
        lines = np.array([widened(lines, len(decimals), np.nan) for _, _, lines, _ in self._last])
        return _view(places, lines, lines, lines, 1, decimals)

    def _sources(self) -> dict[str, Any]:
        sources = np.full((len(self._last), MOST_SOURCES), np.nan)
        for index, (*_, found) in enumerate(self._last):
            if found is not None:
                sources[index, : len(found)] = found[:MOST_SOURCES]
        shown = [_listed(source, 2) for source in sources.T if np.isfinite(source).any()]
        return {"x": [time for _, time, _, _ in self._last], "values": shown}

    def _lines(self, step: Step, values: Array) -> Array:
        forecast, lines = step.forecast, np.full(self._buckets.shape[2:], np.nan)
        if self._last and step.row > self._last[-1][0] + 1:
            self._ahead = {key: band for key, band in self._ahead.items() if key[0] >= step.row}
        for line, lead in ((NEAR, 1), (FAR, self._horizon)):
            if (band := self._ahead.pop((step.row, line), None)) is not None:
                lines[line : line + 3, : band.shape[1]] = band
            if lead <= len(forecast.point):
                parts = forecast.point, forecast.lower, forecast.upper
                self._ahead[step.row + lead, line] = np.array([part[lead - 1] for part in parts])
        lines[READING] = values
        if self._rows % (self._rows // SLOW_POINTS + 1) and (last := self._last[-1][2]).shape == lines.shape:
            lines[HURST:] = last[HURST:]  # The page shows these no oftener.
            return lines
        lines[WEIGHTS:] = np.mean(list(forecast.weights.values()), axis=1)
        if forecast.hurst is not None:
            lines[HURST], lines[DELAY] = forecast.hurst, forecast.delay
        return lines

    def _halve(self) -> None:
        half = len(self._buckets) // 2
        first, second = self._buckets[0::2].swapaxes(0, 1), self._buckets[1::2].swapaxes(0, 1)
        sums = np.nansum([first[:LOWEST], second[:LOWEST]], axis=0)
        ends = np.fmin(first[LOWEST], second[LOWEST]), np.fmax(first[HIGHEST], second[HIGHEST])
        self._buckets[:half] = np.stack([*sums, *ends], axis=1)
        self._places[:half] = self._places[0::2]
        self.width *= 2


@kernel
def _include(lines: Array, bucket: Array) -> None:
    """A bucket is NaN where it has had no number."""
    for line in range(lines.shape[0]):
        for c in range(lines.shape[1]):
            value = lines[line, c]
            if not np.isfinite(value):
                continue
            if not bucket[KNOWN, line, c] > 0:
                bucket[TOTAL, line, c] = bucket[KNOWN, line, c] = 0.0
                bucket[LOWEST, line, c] = bucket[HIGHEST, line, c] = value
            bucket[TOTAL, line, c] += value
            bucket[KNOWN, line, c] += 1
            bucket[LOWEST, line, c] = min(bucket[LOWEST, line, c], value)
            bucket[HIGHEST, line, c] = max(bucket[HIGHEST, line, c], value)


def _view(places: Array, means: Array, lows: Array, highs: Array, width: int, decimals: list[int]) -> dict[str, Any]:
    """Lists for the page, from arrays of shape (points, lines, channels). An empty point breaks the lines at a gap."""
    breaks = np.flatnonzero(np.diff(places[:, 0]) > 4 * width) + 1
    places = np.insert(places, breaks, places[breaks - 1], axis=0)
    means, lows, highs = (np.insert(part, breaks, np.nan, axis=0).T for part in (means, lows, highs))
    channels = [
        {
            "readings": _band(mean[READING], low[READING], high[READING], digits)
            if width > 1
            else {"point": _listed(mean[READING], digits)},
            "past": [_band(mean[line], low[line + 1], high[line + 2], digits) for line in (NEAR, FAR)],
        }
        for mean, low, high, digits in zip(means, lows, highs, decimals, strict=True)
    ]
    return {"x": places[:, 1].tolist(), "rows": places[:, 0].astype(int).tolist(), "width": width, "channels": channels}


def _band(point: Array, lower: Array, upper: Array, decimals: int) -> dict[str, list[float | None]]:
    return {"point": _listed(point, decimals), "lower": _listed(lower, decimals), "upper": _listed(upper, decimals)}


def _decimals_for(values: Array) -> int:
    """Enough to draw a typical change to a hundredth of itself."""
    changes = np.abs(np.diff(values[np.isfinite(values)]))
    return 2 - math.floor(math.log10(np.median(changes[changes > 0]))) if changes.any() else 12


def _listed(values: Array, decimals: int) -> list[float | None]:
    return [round(value, decimals) if math.isfinite(value) else None for value in values.tolist()]
