"""Running sizes of the blend's errors, and the factors that hold each interval to its level."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.learners.knots import Knots
from streamforecast.model.prepare.history import FARTHEST, HistoryView

CALIBRATION_RATE = 0.0015
LEAST_FACTOR, MOST_FACTOR = 0.3, 5.0
USUAL_MEMORY = 300
UNSCORED_ROWS = 32  # A knot that has had no error for this much longer than its step has no usual error.
# A young channel's errors keep falling, so its intervals are too wide. A factor that made up for that would later be
# too small: none falls below one until this age.
YOUNG_AGE = 800
# Rows remembered by the recent sizes: first of the errors one step ahead, then of those at all steps.
MEMORIES = (1.0, 3.0, 12.0, 40.0, 4.0, 12.0, 100.0)
OF_ONE_STEP = 4


class Calibration(NamedTuple):
    issued: Array  # Past intervals, (channels, slots, knots, 3): the widths below and above, and their unit.
    unscored: Array  # Readings since a knot last had an error, (channels, knots).
    usual: Array  # The mean absolute error at each knot. The next three are relative to it.
    recent: Array  # The absolute error over each of MEMORIES.
    bias: Array  # The newest signed error, and its running mean.
    volatility: Array
    factors: Array


def new_calibration(channels: int, knots: Knots) -> Calibration:
    return Calibration(
        issued=np.zeros((channels, knots.horizon + 1, knots.size, 3)),
        unscored=np.full((channels, knots.size), 2**32),
        usual=np.zeros((channels, knots.size)),
        recent=np.ones((channels, len(MEMORIES))),
        bias=np.zeros((channels, 2)),
        volatility=np.ones(channels),
        factors=np.ones((channels, knots.size)),
    )


def widen_after_outage(state: Calibration, steps: int) -> None:
    """Expect larger errors for a while, since the recent past is now guesswork."""
    for sizes in (state.recent, state.volatility):
        np.maximum(sizes, 1 + min(steps / 100, 2.0), out=sizes)


@kernel
def calibrate(past: HistoryView, state: Calibration, knots: Knots, outcomes: Array, misses: float) -> None:
    """Take the errors that the newest row settles, (channels, knots), in their intervals' units."""
    usual, recent, bias, factors, unscored = state.usual, state.recent, state.bias, state.factors, state.unscored
    ahead = knots.settled[past.steps % len(knots.settled)]
    for c in range(len(outcomes)):
        age, move, calm = past.age[c], past.move[c], past.calm[c]
        nearest, total, known = 0.0, 0.0, 0
        rate = CALIBRATION_RATE * (1 + 1000 / (age + 100)) * np.sqrt(max(0.1 / misses, 1.0))
        least = 1.0 if age < YOUNG_AGE else LEAST_FACTOR
        for a in range(len(ahead)):
            unscored[c, a] += past.measured[c, past.end - 1] and past.still[c] == 0
            if unscored[c, a] > ahead[a] + UNSCORED_ROWS or move == 0:
                # A young channel, or one that reports only every few rows, has no errors here: expect a random walk's.
                usual[c, a] = max(calm, move) * np.sqrt(ahead[a])
            largest = min(age / 2 + 1, FARTHEST) * max(move * np.sqrt(ahead[a]), calm * ahead[a] / 8)
            usual[c, a] = min(max(usual[c, a], 1e-3 * calm), largest)  # A floor for stuck and quantised channels.
            if np.isnan(outcomes[c, a]):
                continue
            below, above, unit = state.issued[c, (past.steps - ahead[a]) % state.issued.shape[1], a]
            missed = not -below <= outcomes[c, a] <= above
            factors[c, a] = min(max(factors[c, a] * (1 + rate * (missed - misses)), least), MOST_FACTOR)
            if past.measured[c, past.end - 1 - ahead[a]]:
                error, unscored[c, a] = clip(outcomes[c, a] * unit, largest), 0
                usual[c, a] += (abs(error) - usual[c, a]) / min((age - ahead[a]) / 2 + 2, USUAL_MEMORY)
                error /= usual[c, a]
                nearest, total, known = nearest if known else error, total + abs(error), known + 1
        if known:
            bias[c, 0], bias[c, 1] = nearest / 2, bias[c, 1] + (nearest - bias[c, 1]) / 6 + 1e-9
            for i in range(len(MEMORIES)):
                size = abs(nearest) if i < OF_ONE_STEP else total / known
                recent[c, i] += (size + 1e-9 - recent[c, i]) / MEMORIES[i]
            state.volatility[c] = 0.2 + 0.4 * (recent[c, 2] + recent[c, 5])  # Both remember twelve rows.
