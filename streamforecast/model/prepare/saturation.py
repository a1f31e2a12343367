"""Levels that a channel keeps coming up against and does not pass: a standby load, saturated air, a full tank."""

import numpy as np

from streamforecast.core.kernel import Array, kernel

SPAN = 2048
NEAR = 0.02  # As a share of the range.
DWELLING = 0.03  # The share of rows that must lie that near.
STOOD = 256  # Rows for which an extreme must have held.
REFRESH = 32


@kernel
def survey(values: Array, end: int, age: Array, walls: Array) -> None:
    """Keep `walls`, (channels, 2), at each channel's floor and ceiling, or at infinity where it has none."""
    for c in range(len(age)):
        if age[c] > 2 * STOOD and (age[c] + c) % REFRESH == 0:
            _find(values[c, end - min(age[c], SPAN) : end], walls[c])
        if values[c, end - 1] < walls[c, 0]:
            walls[c, 0] = -np.inf
        if values[c, end - 1] > walls[c, 1]:
            walls[c, 1] = np.inf


@kernel
def _find(series: Array, walls: Array) -> None:
    low = high = series[0]
    for t in range(len(series) - STOOD):
        low, high = min(low, series[t]), max(high, series[t])
    near, old_low, old_high = NEAR * (high - low), low, high
    for t in range(len(series) - STOOD, len(series)):
        low, high = min(low, series[t]), max(high, series[t])
    lately, on_floor, at_ceiling = series[len(series) // 2 :], 0, 0
    for t in range(len(lately)):
        on_floor += lately[t] < low + near
        at_ceiling += lately[t] > high - near
    walls[0] = low if old_low - low < near and on_floor > DWELLING * len(lately) else -np.inf
    walls[1] = high if high - old_high < near and at_ceiling > DWELLING * len(lately) else np.inf
