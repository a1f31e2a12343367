"""Every forecast scored against what then happened, in memory that does not grow with the recording."""

import numpy as np

from streamforecast.model import Forecast
from streamforecast.model.kernel import Array, kernel
from streamforecast.model.kinds import ANGLE, COUNTER, KINDS, RATE, STATE, TURN

MOST_KEPT = 20_000_000  # Numbers in the forecasts that wait to be scored.
LARGEST = 1e100
# What is kept of a forecast. Each expert's own follows, here and in the sums.
POINT, LOWER, UPPER, LAST, EXPERT = range(5)
# What is summed for each step ahead and channel.
COUNT, ABSOLUTE, SQUARED, RELATIVE, BASELINE, INSIDE, LEVEL, LEVEL_SQUARED, OF_EXPERT = range(9)


class Scores:
    """Where horizon and channels are so many that the waiting forecasts would not fit, every `stride`-th is scored."""

    def __init__(self, horizon: int, channels: int, experts: int, warm_up: int) -> None:
        self.horizon, self._warm_up = horizon, warm_up
        self.stride = min(horizon**2 * channels * (EXPERT + experts) // MOST_KEPT + 1, horizon)
        slots = -(-horizon // self.stride)
        self._waiting = np.full((slots, EXPERT + experts, horizon, 0), np.nan)
        self._origins = np.full(slots, -1 - horizon)
        self._recent = np.empty((4, 0))  # The last reading, its step, the last value and the first value.
        self._kinds = np.empty(0, np.int64)
        self._rows = 0
        self.sums = np.zeros((OF_EXPERT + experts, horizon, 0))

    def add_channels(self, kinds: list[str]) -> None:
        self._kinds = np.append(self._kinds, [KINDS.index(kind) for kind in kinds])
        self._waiting = widened(self._waiting, len(self._kinds), np.nan)
        self._recent = widened(self._recent, len(self._kinds), np.nan)
        self.sums = widened(self.sums, len(self._kinds), 0.0)

    def step(self, row: int, readings: Array, forecast: Forecast) -> Array:
        """Score what was forecast for this row, and keep its forecast. Returns the row in the forecast's units."""
        values = _values(readings, row, self._kinds, self._recent)
        _score(values, row, self._kinds, self._recent[3], self._origins, self._waiting, self.sums)
        scored, self._rows = self._rows - self._warm_up, self._rows + 1
        if scored >= 0 and scored % self.stride == 0:
            slot, steps = scored // self.stride % len(self._origins), min(len(forecast.point), self.horizon)
            kept = self._waiting[slot]
            kept[LAST], kept[:, steps:] = self._recent[2], np.nan
            kept[POINT, :steps], kept[LOWER, :steps] = forecast.point[:steps], forecast.lower[:steps]
            kept[UPPER, :steps] = forecast.upper[:steps]
            for line, own in enumerate(forecast.experts.values(), EXPERT):
                kept[line, :steps] = own[:steps]
            self._origins[slot] = row
        return values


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
def _values(readings: Array, row: int, kinds: Array, recent: Array) -> Array:
    values = np.full(len(readings), np.nan)
    for c in range(len(readings)):
        if not np.isfinite(readings[c]):
            continue
        value = reading = min(max(readings[c], -LARGEST), LARGEST)
        if kinds[c] == RATE:
            value = (reading - recent[0, c]) / (row - recent[1, c]) if reading >= recent[0, c] else np.nan
        elif kinds[c] == STATE:
            value = 1.0 * (reading != 0)
        elif kinds[c] == ANGLE:
            value = reading % TURN
        values[c], recent[0, c], recent[1, c] = value, reading, row
        if np.isfinite(value):
            recent[2, c] = value
            if np.isnan(recent[3, c]):
                recent[3, c] = value
    return values


@kernel
def _score(values: Array, row: int, kinds: Array, first: Array, origins: Array, waiting: Array, sums: Array) -> None:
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
            level = _difference(value, first[c], wraps)
            sums[LEVEL, h, c] += level
            sums[LEVEL_SQUARED, h, c] += level**2
            for e in range(waiting.shape[1] - EXPERT):
                sums[OF_EXPERT + e, h, c] += abs(_difference(value, waiting[slot, EXPERT + e, h, c], wraps))


@kernel
def _difference(value: float, other: float, wraps: bool) -> float:
    return (value - other + TURN / 2) % TURN - TURN / 2 if wraps else value - other
