"""The steps ahead at which things are learned. Between them we interpolate, so long horizons stay cheap."""

from functools import cache
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, kernel

MOST_KNOTS, LONG_KNOTS = 24, 12
BLOCKS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 48])  # They divide 48, so all turns repeat, and come from a table.


class Knots(NamedTuple):
    """A knot stands for the steps around it, so it can be scored at each of them in turn.

    Otherwise a model would be trusted for a fine detail that it gets right only at the knot. The turns reverse each
    short block of rows, so every row still settles exactly one forecast for each knot.
    """

    horizon: int
    size: int
    ahead: Array  # The knots' steps.
    places: Array  # Each step's place among them, as a fractional index.
    scored: Array  # By a row's number, modulo the length of this: the steps ahead at which its forecast is scored,
    settled: Array  # and how many rows ago each of the forecasts that it settles was made.


@cache
def place_knots(horizon: int, per_octave: int = 0, furthest: int | None = None) -> Knots:
    """By default every step is a knot, up to MOST_KNOTS. More steps get LONG_KNOTS, closest together at the near end.

    A costly learner asks for one or two `per_octave`: 1, 2, 4, 8 or 1, 2, 3, 4, 6, 8 and so on, up to `furthest`.
    """
    furthest = min(furthest or horizon, horizon)
    if per_octave:
        steps = np.outer(2 ** np.arange(furthest.bit_length() + 1), 1 + np.arange(per_octave) / per_octave)
        ahead = np.unique(np.minimum(steps, furthest).astype(np.int64))
    else:
        count = furthest if furthest <= MOST_KNOTS else LONG_KNOTS
        ahead = np.arange(1, count + 1) + ((furthest - count) * np.linspace(0, 1, count) ** 3).astype(np.int64)
    places = np.interp(np.arange(1, horizon + 1), ahead, np.arange(len(ahead)))
    room = np.diff(ahead, prepend=0) - 1
    slack = np.minimum(room, np.append(room[1:], room[-1] // 2)) // 2
    block = BLOCKS[np.searchsorted(BLOCKS, slack + 1, "right") - 1]
    middle, rows = np.minimum(ahead, furthest - (block - 1)), np.arange(np.lcm.reduce(block))[:, None]
    scored, settled = middle + block - 1 - 2 * (rows % block), middle - block + 1 + 2 * ((rows - middle) % block)
    return Knots(horizon, len(ahead), ahead, places, scored, settled)


@kernel
def between(at_knots: Array, place: float) -> float:
    below = int(place)
    share = place - below
    return at_knots[below] + share * (at_knots[below + 1] - at_knots[below]) if share else at_knots[below]
