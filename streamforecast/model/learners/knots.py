"""The steps ahead at which things are learned. Between them we interpolate, so long horizons stay cheap."""

import numpy as np

from streamforecast.core.kernel import Array, kernel

MOST = 24


class Anchors:
    """`ahead` runs from 1 to the horizon, and `places` is each step's place among them as a fractional index.

    An anchor stands for the steps around it, so it is scored at each of them in turn. Otherwise a model would be
    trusted for a fine detail that it gets right only at the anchor. The turns reverse each short block of rows, so
    every row still settles exactly one forecast for each anchor.
    """

    def __init__(self, horizon: int) -> None:
        count = min(horizon, MOST)
        self.horizon = horizon
        self.ahead = np.arange(1, count + 1) + ((horizon - count) * np.linspace(0, 1, count) ** 3).astype(np.int64)
        self.places = np.interp(np.arange(1, horizon + 1), self.ahead, np.arange(count))
        room = np.diff(self.ahead, prepend=0) - 1
        self._slack = np.minimum(room, np.append(room[1:], room[-1] // 2)) // 2
        self._middle = np.minimum(self.ahead, horizon - self._slack)

    def __len__(self) -> int:
        return len(self.ahead)

    def scored(self, origin: int) -> Array:
        """The steps ahead at which the forecast made on row `origin` is scored."""
        if self.horizon <= MOST:
            return self.ahead
        return self._middle + self._slack - 2 * (origin % (self._slack + 1))

    def settled(self, row: int) -> Array:
        """How many rows ago each of the forecasts that `row` settles was made."""
        if self.horizon <= MOST:
            return self.ahead
        return self._middle - self._slack + 2 * ((row - self._middle) % (self._slack + 1))


@kernel
def between(at_anchors: Array, place: float) -> float:
    below = int(place)
    share = place - below
    return at_anchors[below] + share * (at_anchors[below + 1] - at_anchors[below]) if share else at_anchors[below]
