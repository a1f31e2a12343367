"""A channel's present situation as inputs for a network: its recent shape, its liveliness and its phase."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.prepare.history import BOXES, FARTHEST

f32 = np.float32
SIGNED, EVEN = BOXES + 7, 11  # Turning the signal upside down negates the signed inputs, and leaves the even ones.
UPRIGHT = SIGNED - 1  # This input is 1, so it tells a signal from its reflection.
RECENT = 24


@kernel
def portray(
    values: Array,
    end: int,
    steps: int,
    boxes: Array,
    scale: Array,
    swing: Array,
    centre: Array,
    spread: Array,
    seasons: Array,
    signed: Array,
    even: Array,
    liveliness: Array,
) -> None:
    """Write the first columns of `signed` and `even`, and by what factor each channel moves more than usual."""
    for c in range(len(boxes)):
        now, row = values[c, end - 1], signed[c]
        recent, earlier = values[c, end - RECENT : end], values[c, end - RECENT - 8 : end]
        moved, low, high = 0.0, now, now
        for t in range(RECENT):
            moved += min(abs(recent[t] - earlier[t]), FARTHEST * swing[c]) * (t + 0.5)
            low, high = min(low, recent[t]), max(high, recent[t])
        liveliness[c] = factor = 0.4 + 0.6 * moved / (RECENT**2 / 2 * swing[c])
        for i in range(BOXES):
            row[i] = boxes[c, i] / factor
        jitter = 0.0
        for i in range(3):
            row[BOXES + i] = clip((values[c, end - 1 - i] - values[c, end - 2 - i]) / (2 * factor * scale[c]), FARTHEST)
            jitter += abs(row[BOXES + i])
        row[BOXES + 3] = clip((now - centre[c]) / spread[c], FARTHEST)
        row[BOXES + 4] = min((high - now) / (factor * swing[c]), FARTHEST)
        row[BOXES + 5] = max((low - now) / (factor * swing[c]), -FARTHEST)
        row[UPRIGHT] = 1
        for rank in range(2):
            season = seasons[c, rank]
            angle = f32(2 * np.pi * (steps % max(season, 1)) / max(season, 1))
            sine, cosine, on = np.sin(angle), np.cos(angle), 0.7 * (season > 0)
            even[c, 4 * rank], even[c, 4 * rank + 1] = on * sine, on * cosine
            even[c, 4 * rank + 2], even[c, 4 * rank + 3] = on * 2 * sine * cosine, on * (1 - 2 * sine * sine)
        even[c, 8], even[c, 9], even[c, 10] = 1, np.log(f32(jitter + 0.1)), np.log(f32(factor))
