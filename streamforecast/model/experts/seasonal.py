"""What happened at this point of earlier seasons."""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.outcomes import follow, new_scratch
from streamforecast.model.prepare.history import CAPACITY, FARTHEST, History

f32 = np.float32
MOST = 48
COMPARED = 16  # Rows over which a past season is compared with the present.
FADE = 0.96  # A season's weight relative to the one after it.
SECOND_SEASON = 3.0  # The extra weight of one that is in phase with the second season too.


class Seasonal(Expert):
    """Past seasons count by how recent they are, and by how much they resembled the present one up to this point."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._scratch = new_scratch(MOST)
        self._doubt = np.zeros((setup.channels, 2, setup.horizon))

    def step(self, history: History, out: Array) -> None:
        h = history
        _recall(h.values, h.measured, h.end, h.age, h.swing, h.spikes.pulse, h.seasons, self._scratch, out, self._doubt)

    def doubt(self) -> Array:
        return self._doubt


@allocating_kernel
def _recall(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    swing: Array,
    pulse: Array,
    seasons: Array,
    scratch: Array,
    out: Array,
    doubt: Array,
) -> None:
    lags, weights, distances = np.empty(MOST, np.int64), np.empty(MOST, f32), np.empty(MOST)
    for c in range(len(out)):
        series, season, second = values[c, :end], seasons[c, 0], seasons[c, 1]
        reach, nudge = min(age[c], CAPACITY - COMPARED), 0 if pulse[c] else season // 48
        count, total, fade = 0, 1e-9, 1.0
        for lag in range(max(season, 1), reach - nudge if season else 0, max(season, 1)):
            fade *= FADE
            # Long seasons are few, so the moments a little earlier and later are heard too, unless that blurs a pulse.
            for shift in range(-nudge, nudge + 1, max(nudge, 1)):
                if count < MOST and measured[c, end - 1 - lag - shift]:
                    lags[count] = lag + shift
                    weights[count] = (
                        fade * (0.4 if shift else 1) * (SECOND_SEASON if second and lag % second == 0 else 1)
                    )
                    distances[count] = _unlikeness(
                        series[end - COMPARED :], series[end - COMPARED - lag - shift :], swing[c]
                    )
                    total += distances[count]
                    count += 1
            if count == MOST:
                break
        for k in range(count):
            weights[k] /= (distances[k] * count / total + 0.05) ** 3
        follow(
            series, measured[c, :end], lags[:count], weights, max(swing[c], pulse[c] / 20), scratch, out[c], doubt[c]
        )


@kernel
def _unlikeness(present: Array, past: Array, unit: float) -> float:
    """How far two stretches differ in shape, their ends most, and a little in level."""
    apart, distance = present[COMPARED - 1] - past[COMPARED - 1], 0.0
    for t in range(COMPARED):
        distance += min(abs(present[t] - past[t] - apart), FARTHEST * unit) * (t + 4)
    return (distance / (COMPARED * (COMPARED + 7) / 2) + 0.15 * abs(clip(apart, FARTHEST * unit))) / unit
