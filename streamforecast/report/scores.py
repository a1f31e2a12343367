"""Every forecast scored against what then happened, in memory that does not grow with the recording."""

from collections.abc import Mapping

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model import Forecast
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, KINDS, TURN
from streamforecast.streams import Step

MOST_KEPT = 20_000_000  # Numbers in the forecasts that wait to be scored.
# What is kept of a forecast. Each expert's own follows, here and in the sums.
POINT, LOWER, UPPER, LAST, EXPERT = range(5)
# What is known of each channel: its newest value and its first.
VALUE, FIRST_VALUE = range(2)
# What is summed for each step ahead and channel.
COUNT, ABSOLUTE, SQUARED, RELATIVE, BASELINE, INSIDE, LEVEL, LEVEL_SQUARED, OF_EXPERT = range(9)


class Scores:
    """Forecasts made in the first `warm_up` rows are not scored; `by_expert` scores each expert's too.

    Where the forecasts that wait for their rows would not fit in memory, every `stride`-th is scored.
    """

    def __init__(self, warm_up: int = 0, by_expert: bool = False) -> None:
        self._warm_up, self._by_expert, self._rows = warm_up, by_expert, 0
        self._kinds = np.empty(0, np.int64)
        self._recent = np.empty((2, 0))
        self.channels: tuple[str, ...] = ()

    def add(self, step: Step, kinds: Mapping[str, str]) -> None:
        """Score what was forecast for this row, and keep its forecast."""
        forecast = step.forecast
        if len(forecast.channels) > len(self.channels):
            self._make_room(forecast, kinds)
        _score(step.report.observed, step.row, self._kinds, self._recent, self._origins, self._waiting, self.sums)
        scored, self._rows = self._rows - self._warm_up, self._rows + 1
        if scored >= 0 and scored % self.stride == 0:
            slot = scored // self.stride % len(self._origins)
            kept, self._origins[slot] = self._waiting[slot], step.row
            _keep(forecast.point, forecast.lower, forecast.upper, self._recent, kept)
            if self._by_expert:
                kept[EXPERT:, : len(forecast.point)] = [own[: self.horizon] for own in forecast.experts.values()]

    def overall(self) -> dict[str, Array]:
        """Each measure over all steps ahead, with a value for each of `channels`."""
        return measures(self.sums.sum(axis=1))

    def _make_room(self, forecast: Forecast, kinds: Mapping[str, str]) -> None:
        channels = len(forecast.channels)
        if not self.channels:
            self.horizon, experts = len(forecast.point), len(forecast.experts) * self._by_expert
            self.stride = min(self.horizon**2 * channels * (EXPERT + experts) // MOST_KEPT + 1, self.horizon)
            self._origins = np.full(-(-self.horizon // self.stride), -1 - self.horizon)
            self._waiting = np.empty((len(self._origins), EXPERT + experts, self.horizon, 0))
            self.sums = np.empty((OF_EXPERT + experts, self.horizon, 0))
        self.channels = forecast.channels
        self._kinds = np.array([KINDS.index(kinds.get(name, "gauge")) for name in self.channels])
        self._waiting, self._recent = widened(self._waiting, channels, np.nan), widened(self._recent, channels, np.nan)
        self.sums = widened(self.sums, channels, 0.0)


def measures(sums: Array) -> dict[str, Array]:
    """The scores that follow from sums of shape (lines, ...), NaN where undefined."""
    with np.errstate(all="ignore"):
        count = sums[COUNT]
        rmse = np.sqrt(sums[SQUARED] / count)
        deviation = np.sqrt(sums[LEVEL_SQUARED] / count - (sums[LEVEL] / count) ** 2)
        return {
            "count": count.astype(np.int64),
            "mae": sums[ABSOLUTE] / count,
            "rmse": rmse,
            "nrmse": np.where(deviation > 0, rmse / deviation, np.nan),
            "smape": 100 * sums[RELATIVE] / count,
            "last_value_mae": sums[BASELINE] / count,
            "skill": np.where(sums[BASELINE] > 0, 1 - sums[ABSOLUTE] / sums[BASELINE], np.nan),
            "coverage": sums[INSIDE] / count,
        }


def expert_measures(sums: Array, expert: int) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        errors = sums[OF_EXPERT + expert]
        return {"mae": errors / sums[COUNT], "skill": np.where(sums[BASELINE] > 0, 1 - errors / sums[BASELINE], np.nan)}


def widened(array: Array, channels: int, fill: float) -> Array:
    """The array with its last axis grown to `channels`."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, channels - array.shape[-1])], constant_values=fill)


@kernel
def _keep(point: Array, lower: Array, upper: Array, recent: Array, kept: Array) -> None:
    kept[POINT] = np.nan  # A horizon that is a span has fewer steps once the period grows.
    for h in range(min(len(point), kept.shape[1])):
        for c in range(point.shape[1]):
            kept[POINT, h, c], kept[LOWER, h, c], kept[UPPER, h, c] = point[h, c], lower[h, c], upper[h, c]
            kept[LAST, h, c] = recent[VALUE, c]


@kernel
def _score(values: Array, row: int, kinds: Array, recent: Array, origins: Array, waiting: Array, sums: Array) -> None:
    for c in range(len(values)):
        if not np.isnan(values[c]):
            recent[VALUE, c] = values[c]
            recent[FIRST_VALUE, c] = values[c] if np.isnan(recent[FIRST_VALUE, c]) else recent[FIRST_VALUE, c]
    for slot in range(len(origins)):
        h = row - origins[slot] - 1
        if not 0 <= h < sums.shape[1]:
            continue
        for c in range(len(values)):
            value, point, last = values[c], waiting[slot, POINT, h, c], waiting[slot, LAST, h, c]
            if np.isnan(value + point + last) or (kinds[c] == COUNTER and value < last):  # Nobody foresees a reset.
                continue
            wraps = kinds[c] == ANGLE
            error = _difference(value, point, wraps)
            nearest = point + error if wraps else value
            sums[COUNT, h, c] += 1
            sums[ABSOLUTE, h, c] += abs(error)
            sums[SQUARED, h, c] += error**2
            sums[RELATIVE, h, c] += 2 * abs(error) / (abs(value) + abs(point)) if error else 0.0
            sums[BASELINE, h, c] += abs(_difference(value, last, wraps))
            sums[INSIDE, h, c] += waiting[slot, LOWER, h, c] <= nearest <= waiting[slot, UPPER, h, c]
            # Taken from the first value, so that a large offset does not cancel the variance away.
            level = _difference(value, recent[FIRST_VALUE, c], wraps)
            sums[LEVEL, h, c] += level
            sums[LEVEL_SQUARED, h, c] += level**2
            for e in range(waiting.shape[1] - EXPERT):
                sums[OF_EXPERT + e, h, c] += abs(_difference(value, waiting[slot, EXPERT + e, h, c], wraps))


@kernel
def _difference(value: float, other: float, wraps: bool) -> float:
    return (value - other + TURN / 2) % TURN - TURN / 2 if wraps else value - other
