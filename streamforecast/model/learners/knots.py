"""The steps ahead at which things are learned. Between them we interpolate, so long horizons stay cheap."""

import numpy as np

from streamforecast.core.kernel import Array, kernel

MOST_KNOTS, LONG_KNOTS = 24, 12
BLOCKS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 48])  # They divide 48, so all turns repeat, and come from a table.


class Knots:
    """`ahead` are the steps, from 1 to `furthest`, and `places` is each step's place among them as a fractional index.

    By default every step is a knot, up to MOST_KNOTS. More steps get LONG_KNOTS, closest together at the near end. A
    costly learner asks for one or two `per_octave`: 1, 2, 4, 8 or 1, 2, 3, 4, 6, 8 and so on.

    A knot stands for the steps around it, so it can be scored at each of them in turn. Otherwise a model would be
    trusted for a fine detail that it gets right only at the knot. The turns reverse each short block of rows, so
    every row still settles exactly one forecast for each knot.
    """

    def __init__(self, horizon: int, per_octave: int = 0, furthest: int | None = None) -> None:
        self.horizon, furthest = horizon, min(furthest or horizon, horizon)
        if per_octave:
            steps = np.outer(2 ** np.arange(furthest.bit_length() + 1), 1 + np.arange(per_octave) / per_octave)
            self.ahead = np.unique(np.minimum(steps, furthest).astype(np.int64))
        else:
            count = furthest if furthest <= MOST_KNOTS else LONG_KNOTS
            self.ahead = np.arange(1, count + 1) + ((furthest - count) * np.linspace(0, 1, count) ** 3).astype(np.int64)
        self.places = np.interp(np.arange(1, horizon + 1), self.ahead, np.arange(len(self)))
        room = np.diff(self.ahead, prepend=0) - 1
        slack = np.minimum(room, np.append(room[1:], room[-1] // 2)) // 2
        block = BLOCKS[np.searchsorted(BLOCKS, slack + 1, "right") - 1]
        middle, rows = np.minimum(self.ahead, furthest - (block - 1)), np.arange(np.lcm.reduce(block))[:, None]
        self._scored = middle + block - 1 - 2 * (rows % block)
        self._settled = middle - block + 1 + 2 * ((rows - middle) % block)

    def __len__(self) -> int:
        return len(self.ahead)

    def scored(self, origin: int) -> Array:
        """The steps ahead at which the forecast made on row `origin` is scored."""
        return self._scored[origin % len(self._scored)]

    def settled(self, row: int) -> Array:
        """How many rows ago each of the forecasts that `row` settles was made."""
        return self._settled[row % len(self._settled)]


@kernel
def between(at_knots: Array, place: float) -> float:
    below = int(place)
    share = place - below
    return at_knots[below] + share * (at_knots[below + 1] - at_knots[below]) if share else at_knots[below]
