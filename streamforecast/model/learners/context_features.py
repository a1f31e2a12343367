"""A channel's present situation as inputs for a network: its recent shape, its volatility and its phase."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.prepare.history import BOXES, FARTHEST, HistoryView

f32 = np.float32
# Turning the signal upside down negates the odd inputs: the boxes, the latest changes, and these.
LATEST_CHANGES = 3
HEIGHT, TO_HIGHEST, TO_LOWEST, UPRIGHT, ODD_CONTEXT = range(BOXES + LATEST_CHANGES, BOXES + LATEST_CHANGES + 5)
# It leaves the even ones: two harmonics of each of two seasons, and these.
CONSTANT, LOG_JITTER, LOG_VOLATILITY, EVEN_CONTEXT = range(8, 12)
VOLATILITY_ROWS, CALM_LAG = 24, 8
VOLATILITY_FLOOR, LEAST_JITTER, HARMONIC_SIZE = 0.4, 0.1, 0.7


@kernel
def describe_context(past: HistoryView, c: int, odd: Array, even: Array) -> float:
    """Write the first places of `odd` and `even`, and return by what factor channel c moves more than usual."""
    series, swing = past.values[c, : past.end], past.swing[c]
    recent, earlier = series[past.end - VOLATILITY_ROWS :], series[past.end - VOLATILITY_ROWS - CALM_LAG :]
    now = low = high = series[past.end - 1]
    moved = jitter = 0.0
    for t in range(VOLATILITY_ROWS):
        moved += min(abs(recent[t] - earlier[t]), FARTHEST * swing) * (t + 0.5)
        low, high = min(low, recent[t]), max(high, recent[t])
    factor = VOLATILITY_FLOOR + (1 - VOLATILITY_FLOOR) * moved / (VOLATILITY_ROWS**2 / 2 * swing)
    for i in range(BOXES):
        odd[i] = past.boxes[c, i] / factor
    for i in range(LATEST_CHANGES):
        odd[BOXES + i] = clip((recent[-1 - i] - recent[-2 - i]) / (2 * factor * past.scale[c]), FARTHEST)
        jitter += abs(odd[BOXES + i])
    odd[HEIGHT] = clip((now - past.centre[c]) / past.spread[c], FARTHEST)
    odd[TO_HIGHEST] = min((high - now) / (factor * swing), FARTHEST)
    odd[TO_LOWEST] = max((low - now) / (factor * swing), -FARTHEST)
    odd[UPRIGHT] = 1  # So it tells a signal from its reflection.
    for rank in range(2):
        season = past.seasons[c, rank]
        angle = f32(2 * np.pi * (past.steps % max(season, 1)) / max(season, 1))
        sine, cosine, on = np.sin(angle), np.cos(angle), HARMONIC_SIZE * (season > 0)
        even[4 * rank], even[4 * rank + 1] = on * sine, on * cosine
        even[4 * rank + 2], even[4 * rank + 3] = on * 2 * sine * cosine, on * (1 - 2 * sine * sine)
    even[CONSTANT], even[LOG_JITTER], even[LOG_VOLATILITY] = 1, np.log(f32(jitter + LEAST_JITTER)), np.log(f32(factor))
    return factor
