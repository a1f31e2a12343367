"""The steps ahead at which things are learned. Between them we interpolate, so long horizons stay cheap."""

import numpy as np

from streamforecast.model.kernel import Array, kernel

MOST = 16


def anchors(horizon: int) -> tuple[Array, Array]:
    """The anchors' steps ahead, from 1 to `horizon`, and each step's place among them as a fractional index."""
    count = min(horizon, MOST)
    ahead = np.arange(1, count + 1) + np.round((horizon - count) * np.linspace(0, 1, count) ** 3).astype(np.int64)
    return ahead, np.interp(np.arange(1, horizon + 1), ahead, np.arange(count))


@kernel
def between(at_anchors: Array, place: float) -> float:
    below = int(place)
    share = place - below
    return at_anchors[below] + share * (at_anchors[below + 1] - at_anchors[below]) if share else at_anchors[below]
