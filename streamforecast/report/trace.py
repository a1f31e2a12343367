"""What the charts show of a recording of any length: all of it in outline, and its end in full."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.report.scores import widened
from streamforecast.streams import Step

Label = Callable[[float], str | float]

MOST_POINTS, LEAST_POINTS, POINTS_IN_ALL = 1600, 100, 16_000  # For each channel, and over all of them.
LAST_ROWS, MOST_SOURCES = 400, 8
# The lines of a row. Point, lower and upper are kept from one step before, and from a whole horizon before.
READING, NEAR, FAR, HURST, DELAY, WEIGHTS = 0, 1, 4, 7, 8, 9
TOTAL, KNOWN, LOWEST, HIGHEST = range(4)


class Trace:
    """The outline is buckets of `width` rows. When they run out, neighbours merge and the width doubles."""

    def __init__(self, horizon: int, channels: int, experts: int) -> None:
        points = min(max(POINTS_IN_ALL // channels, LEAST_POINTS), MOST_POINTS) // 2 * 2
        self._horizon, self._rows, self.width = horizon, 0, 1
        self._buckets = np.full((points, 4, WEIGHTS + experts, 0), np.nan)
        self._places = np.zeros((points, 2))  # The number and the time of each bucket's first row.
        self._ahead: dict[tuple[int, int], Array] = {}
        self._last: deque[tuple[int, float, Array, Array | None]] = deque(maxlen=min(LAST_ROWS, points))

    def add(self, step: Step, values: Array) -> None:
        if len(values) > self._buckets.shape[-1]:
            self._buckets = widened(self._buckets, len(values), np.nan)
        lines, time = self._lines(step, values), step.row if step.time is None else step.time
        self._last.append((step.row, time, lines, step.forecast.sources))
        if self._rows == self.width * len(self._buckets):
            self._halve()
        index, known = self._rows // self.width, np.isfinite(lines)
        bucket, single = self._buckets[index], np.array([np.where(known, lines, 0), known, lines, lines])
        if self._rows % self.width:
            bucket[:] = _merged(bucket, single)
        else:
            bucket[:], self._places[index] = single, (step.row, time)
        self._rows += 1

    def outline(self, label: Label) -> dict[str, Any]:
        used = -(-self._rows // self.width)
        buckets, places = self._buckets[:used].swapaxes(0, 1), self._places[:used]
        with np.errstate(all="ignore"):
            means = buckets[TOTAL] / buckets[KNOWN]
        return _view(places, means, buckets[LOWEST], buckets[HIGHEST], self.width, label)

    def ending(self, label: Label) -> dict[str, Any]:
        places = np.array([(row, time) for row, time, _, _ in self._last])
        lines = np.array([widened(lines, self._buckets.shape[-1], np.nan) for _, _, lines, _ in self._last])
        sources = np.full((len(lines), MOST_SOURCES), np.nan)
        for index, (*_, found) in enumerate(self._last):
            if found is not None:
                sources[index, : len(found)] = found[:MOST_SOURCES]
        shown = [_listed(source, _breaks(places, 1), 3) for source in sources.T if np.isfinite(source).any()]
        return _view(places, lines, lines, lines, 1, label) | {"sources": shown}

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
        lines[READING], lines[WEIGHTS:] = values, np.mean(list(forecast.weights.values()), axis=1)
        if forecast.hurst is not None:
            lines[HURST], lines[DELAY] = forecast.hurst, forecast.delay
        return lines

    def _halve(self) -> None:
        half, pairs = len(self._buckets) // 2, self._buckets.swapaxes(0, 1)
        self._buckets[:half] = _merged(pairs[:, 0::2], pairs[:, 1::2]).swapaxes(0, 1)
        self._places[:half] = self._places[0::2]
        self.width *= 2


def _merged(first: Array, second: Array) -> Array:
    merged = np.where(np.isnan(first), 0, first) + second  # NaN where a channel joined within the bucket.
    merged[LOWEST], merged[HIGHEST] = np.fmin(first[LOWEST], second[LOWEST]), np.fmax(first[HIGHEST], second[HIGHEST])
    return merged


def _breaks(places: Array, width: int) -> Array:
    """The points before which a gap is wide enough to show."""
    return np.flatnonzero(np.diff(places[:, 0]) > 4 * width) + 1


def _view(places: Array, means: Array, lowest: Array, highest: Array, width: int, label: Label) -> dict[str, Any]:
    """Lists for the page, from arrays of shape (points, lines, channels)."""
    breaks = _breaks(places, width)
    times = np.insert(places[:, 1], breaks, places[breaks - 1, 1])

    def channel(c: int) -> dict[str, Any]:
        in_units = _decimals_for(means[:, READING, c])

        def listed(array: Array, line: int, decimals: int = in_units) -> list[float | None]:
            return _listed(array[:, line, c], breaks, decimals)

        return {
            "readings": listed(means, READING),
            "spread": {"lower": listed(lowest, READING), "upper": listed(highest, READING)} if width > 1 else None,
            "past": [
                {"point": listed(means, line), "lower": listed(lowest, line + 1), "upper": listed(highest, line + 2)}
                for line in (NEAR, FAR)
            ],
            "hurst": listed(means, HURST, 2),
            "delay": listed(means, DELAY, 1),
            "weights": [listed(means, line, 3) for line in range(WEIGHTS, means.shape[1])],
        }

    return {
        "x": [label(time) for time in times.tolist()],
        "rows": np.insert(places[:, 0], breaks, places[breaks - 1, 0]).astype(np.int64).tolist(),
        "width": width,
        "channels": [channel(c) for c in range(means.shape[2])],
    }


def _decimals_for(values: Array) -> int:
    """Enough to draw a typical change to a hundredth of itself."""
    changes = np.abs(np.diff(values[np.isfinite(values)]))
    return 2 - math.floor(math.log10(np.median(changes[changes > 0]))) if changes.any() else 12


def _listed(values: Array, breaks: Array, decimals: int) -> list[float | None]:
    return [round(v, decimals) if math.isfinite(v) else None for v in np.insert(values, breaks, np.nan).tolist()]
