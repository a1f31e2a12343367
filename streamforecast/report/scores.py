"""Every forecast scored against what then happened, in memory that does not grow with the recording."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.kernel import Array, kernel
from streamforecast.model import Forecast
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, KINDS
from streamforecast.report.baselines import BASELINES, LAST, Baselines, widened
from streamforecast.report.screening import ScreenedRow

MOST_KEPT = 20_000_000  # Numbers in the forecasts that wait to be scored.
BATCHES = 32
ROUNDING, NEGLIGIBLE = 1e-13, 1e-90  # An error below this share of the reading, or this size, is none.
RESET = 0.5  # A counter that falls to less than this share of its count has been reset.
# What is kept of a forecast: the baselines', then these, then each expert's own.
POINT, LOWER, UPPER, EXPERT = range(len(BASELINES), len(BASELINES) + 4)
COUNT, SQUARED, RELATIVE, INSIDE, LEVEL, LEVEL_SQUARED, OF_EXPERT = range(7)


class Totals(NamedTuple):
    """The last axis is the channel. When the batches run out, neighbours merge and their width doubles."""

    sums: Array  # (COUNT to each expert, horizon)
    errors: Array  # (batches, the baselines and POINT, horizon): absolute, summed over consecutive rows
    rows: Array  # That had a value to score.
    width: Array  # Rows in a batch.
    first: Array  # The first value. Levels are taken from it, so that a large offset does not cancel the variance.

    def of(self, channel: int) -> "Totals":
        return Totals(*(part[..., channel] for part in self))


class Scores:
    """Forecasts made in the first `warm_up` rows are not scored; `by_expert` scores each expert's too.

    Where the forecasts that wait for their rows would not fit in memory, every `stride`-th is scored.
    """

    def __init__(self, warm_up: int = 0, by_expert: bool = False) -> None:
        self._warm_up, self._by_expert, self._rows = warm_up, by_expert, 0
        self._baselines = Baselines()
        self.channels: tuple[str, ...] = ()

    def add(self, row: ScreenedRow, kinds: Mapping[str, str], other: Forecast | None = None) -> None:
        """Score what was forecast for this row, and keep its forecast, or an `other` model's."""
        step, values, misled = row
        forecast, baselines = other or step.forecast, self._baselines
        if len(forecast.channels) > len(self.channels):
            self._make_room(forecast, kinds)
        if self._has_counters:
            counts, read = baselines.latest[LAST], self._counters & ~np.isnan(values)
            fallen, unscheduled = read & (values >= 0) & (values < RESET * counts), read & forecast.reset
            if (fallen | unscheduled).any():
                _cross_resets(self._waiting, counts, fallen, unscheduled)
        _score(values, step.row, self._kinds, self._origins, self._waiting, self.totals)
        time = step.row * (step.period or 0) if step.time is None else step.time
        baselines.learn(values, self._kinds, time, step.period)
        scored, self._rows = self._rows - self._warm_up, self._rows + 1
        if scored >= 0 and scored % self.stride == 0:
            slot = scored // self.stride % len(self._origins)
            kept, self._origins[slot] = self._waiting[slot], step.row
            baselines.forecast(kept)
            _keep(forecast.point, forecast.lower, forecast.upper, misled, kept)
            if self._by_expert:
                kept[EXPERT:, : len(forecast.point)] = np.array([*forecast.experts.values()])[:, : self.horizon]

    def _make_room(self, forecast: Forecast, kinds: Mapping[str, str]) -> None:
        channels = len(forecast.channels)
        if not self.channels:
            self.horizon, experts = len(forecast.point), len(forecast.experts) * self._by_expert
            self.stride = min(self.horizon**2 * channels * (EXPERT + experts) // MOST_KEPT + 1, self.horizon)
            self._origins = np.full(-(-self.horizon // self.stride), -1 - self.horizon)
            self._waiting = np.empty((len(self._origins), EXPERT + experts, self.horizon, 0))
            sums, errors = (OF_EXPERT + experts, self.horizon, 0), (BATCHES, POINT + 1, self.horizon, 0)
            self.totals = Totals(np.empty(sums), np.empty(errors), np.empty(0, int), np.empty(0, int), np.empty(0))
        self.channels = forecast.channels
        self._kinds = np.array([KINDS.index(kinds.get(name, "gauge")) for name in self.channels])
        self._counters, self._has_counters = self._kinds == COUNTER, COUNTER in self._kinds
        self._waiting = widened(self._waiting, channels, np.nan)
        self.totals = Totals(*map(widened, self.totals, [channels] * 5, (0, 0, 0, 1, np.nan)))
        self._baselines.widen(channels)


def measures(totals: Totals, pooled: bool) -> dict[str, Array]:
    """One channel's scores for each step ahead, or over all of them. NaN where undefined."""
    errors = totals.errors.sum(axis=0)
    sums, best = totals.sums, errors[:POINT].min(axis=0)
    if pooled:
        sums, errors, best = sums.sum(axis=1), errors.sum(axis=1), best.sum()
    with np.errstate(all="ignore"):
        count = sums[COUNT]
        rmse = np.sqrt(sums[SQUARED] / count)
        deviation = np.sqrt(sums[LEVEL_SQUARED] / count - (sums[LEVEL] / count) ** 2)
        return {
            "count": count.astype(np.int64),
            "mae": errors[POINT] / count,
            "rmse": rmse,
            "nrmse": np.where(deviation > 0, rmse / deviation, np.nan),
            "smape": 100 * sums[RELATIVE] / count,
            **{f"{name}_value_mae": errors[b] / count for b, name in enumerate(BASELINES)},
            "skill": _skill(errors[POINT], errors[LAST]),
            "net_skill": _skill(errors[POINT], best),
            "coverage": sums[INSIDE] / count,
        }


def expert_measures(totals: Totals, expert: int, pooled: bool) -> dict[str, Array]:
    parts = np.array([totals.sums[OF_EXPERT + expert], totals.sums[COUNT], totals.errors[:, LAST].sum(axis=0)])
    errors, count, of_last = parts.sum(axis=1) if pooled else parts
    with np.errstate(all="ignore"):
        return {"mae": errors / count, "skill": _skill(errors, of_last)}


def _skill(errors: Array, of_baseline: Array) -> Array:
    return np.where(of_baseline > 0, 1 - errors / of_baseline, np.nan)


@kernel
def _keep(point: Array, lower: Array, upper: Array, misled: Array, kept: Array) -> None:
    kept[POINT] = np.nan  # A horizon that is a span has fewer steps once the period grows.
    for h in range(min(len(point), kept.shape[1])):
        for c in range(point.shape[1]):
            if not misled[c]:
                kept[POINT, h, c], kept[LOWER, h, c], kept[UPPER, h, c] = point[h, c], lower[h, c], upper[h, c]


@kernel
def _score(values: Array, row: int, kinds: Array, origins: Array, waiting: Array, totals: Totals) -> None:
    for c in range(len(values)):
        value, batch = values[c], -1
        if np.isnan(value):
            continue
        if np.isnan(totals.first[c]):
            totals.first[c] = value
        for slot in range(len(origins)):
            h, kept = row - origins[slot] - 1, waiting[slot]
            if not 0 <= h < kept.shape[1]:
                continue
            if not np.isnan(kept[POINT, h, c] + kept[LAST, h, c]):
                batch = _next_batch(totals, c) if batch < 0 else batch
                _add(value, kinds[c] == ANGLE, kept, h, c, batch, totals)


def _cross_resets(waiting: Array, counts: Array, fallen: Array, unscheduled: Array) -> None:
    """Nobody foresees a reset that follows no schedule, so the forecasts across it are dropped.

    Across a scheduled one they are scored, and the last value and the experts, which know no schedule, start again too.
    """
    waiting[:, LAST, :, fallen] = 0
    waiting[:, EXPERT:, :, fallen] -= counts[fallen]
    waiting[:, POINT, :, unscheduled] = np.nan


@kernel
def _next_batch(totals: Totals, c: int) -> int:
    errors = totals.errors
    if totals.rows[c] == BATCHES * totals.width[c]:
        totals.width[c] *= 2
        for b, line, h in np.ndindex(errors.shape[:3]):
            merged = errors[2 * b, line, h, c] + errors[2 * b + 1, line, h, c] if 2 * b < BATCHES else 0.0
            errors[b, line, h, c] = merged
    totals.rows[c] += 1
    return (totals.rows[c] - 1) // totals.width[c]


@kernel
def _add(value: float, wraps: bool, kept: Array, h: int, c: int, batch: int, totals: Totals) -> None:
    sums, point = totals.sums, kept[POINT, h, c]
    error, level = _difference(value, point, wraps), _difference(value, totals.first[c], wraps)
    sums[COUNT, h, c] += 1
    sums[SQUARED, h, c] += error**2
    sums[RELATIVE, h, c] += 2 * abs(error) / (abs(value) + abs(point)) if error else 0.0
    sums[INSIDE, h, c] += kept[LOWER, h, c] <= (point + error if wraps or not error else value) <= kept[UPPER, h, c]
    sums[LEVEL, h, c] += level
    sums[LEVEL_SQUARED, h, c] += level**2
    for line in range(POINT + 1):
        totals.errors[batch, line, h, c] += abs(_difference(value, kept[line, h, c], wraps))
    for e in range(len(kept) - EXPERT):
        sums[OF_EXPERT + e, h, c] += abs(_difference(value, kept[EXPERT + e, h, c], wraps))


@kernel
def _difference(value: float, other: float, wraps: bool) -> float:
    difference = (value - other + TURN / 2) % TURN - TURN / 2 if wraps else value - other
    return 0.0 if abs(difference) <= max(ROUNDING * abs(value), NEGLIGIBLE) else difference
