"""What happened at this point of earlier seasons."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.outcomes import median_outcome
from streamforecast.model.prepare.history import CAPACITY, FARTHEST, History, HistoryView

MOST_SEASONS = 48
NUDGES_IN_SEASON, NUDGED = 48, 0.4  # How far beside the same phase other moments are taken, and their weight.
COMPARED = 16  # Rows over which a past season is compared with the present.
LEVEL_GAP_WEIGHT, LEAST_DISTANCE = 0.15, 0.05  # The second is relative, and bounds the weight of an exact match.
SEASON_FADE = 0.96  # A season's weight relative to the one after it.
SECOND_SEASON = 3.0  # The extra weight of one that is in phase with the second season too.


class Seasonal(Expert):
    """Past seasons count by how recent they are, and by how much they resembled the present one up to this point."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._deviations = np.zeros((setup.channels, 2, setup.horizon))

    def calls(self, history: History, out: Array) -> Steps:
        yield call(_forecast, history.view, self._deviations, out)

    def deviations(self) -> Array:
        return self._deviations


@kernel
def _forecast(past: HistoryView, deviations: Array, out: Array) -> None:
    lags, weights = scratch(MOST_SEASONS, np.int64), scratch(MOST_SEASONS, np.float32)
    distances = scratch(MOST_SEASONS, np.float64)
    for c in range(len(out)):
        series, season, second = past.values[c], past.seasons[c, 0], past.seasons[c, 1]
        reach, nudge = min(past.age[c], CAPACITY - COMPARED), 0 if past.pulse[c] else season // NUDGES_IN_SEASON
        count, total, fade, start = 0, 1e-9, 1.0, past.end - COMPARED
        for lag in range(max(season, 1), reach - nudge if season else 0, max(season, 1)):
            fade *= SEASON_FADE
            phase_weight = SECOND_SEASON if second and lag % second == 0 else 1
            # Long seasons are few, so the moments a little earlier and later count too, unless that blurs a pulse.
            for shift in range(-nudge, nudge + 1, max(nudge, 1)):
                if count < MOST_SEASONS and past.measured[c, past.end - 1 - lag - shift]:
                    lags[count], weights[count] = lag + shift, fade * (NUDGED if shift else 1) * phase_weight
                    distances[count] = _distance(series[start:], series[start - lag - shift :], past.swing[c])
                    total += distances[count]
                    count += 1
            if count == MOST_SEASONS:
                break
        for k in range(count):
            weights[k] /= (distances[k] * count / total + LEAST_DISTANCE) ** 3
        median_outcome(past, c, lags[:count], weights, deviations, out[c])


@kernel
def _distance(present: Array, earlier: Array, unit: float) -> float:
    """How far two stretches differ in shape, their ends most, and a little in level."""
    apart, distance = present[COMPARED - 1] - earlier[COMPARED - 1], 0.0
    for t in range(COMPARED):
        distance += min(abs(present[t] - earlier[t] - apart), FARTHEST * unit) * (t + 4)
    return (distance / (COMPARED * (COMPARED + 7) / 2) + LEVEL_GAP_WEIGHT * abs(clip(apart, FARTHEST * unit))) / unit
