"""Levels that a channel keeps coming up against and does not pass: a standby load, saturated air, a full tank."""

import numpy as np

from streamforecast.core.kernel import Array, kernel

SPAN = 2048
NEAR = 0.02  # As a share of the range.
DWELLING = 0.03  # The share of rows that must lie that near.
STOOD = 256  # Rows for which an extreme must have held.
REFRESH = 32


@kernel
def track_saturation(levels: Array, c: int, series: Array, age: int) -> None:
    """Keep `levels` at channel c's floor and ceiling, or at infinity where it has none."""
    if age > 2 * STOOD and (age + c) % REFRESH == 0:
        _find(series[-min(age, SPAN) :], levels)
    if series[-1] < levels[0]:
        levels[0] = -np.inf
    if series[-1] > levels[1]:
        levels[1] = np.inf


@kernel
def _find(series: Array, levels: Array) -> None:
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
    levels[0] = low if old_low - low < near and on_floor > DWELLING * len(lately) else -np.inf
    levels[1] = high if high - old_high < near and at_ceiling > DWELLING * len(lately) else np.inf
