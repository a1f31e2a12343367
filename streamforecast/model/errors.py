"""Running sizes of the blend's errors, and the factors that hold each interval to its level."""

import numpy as np

from streamforecast.model.history import FARTHEST, History
from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.state import Stateful

CALIBRATION = 0.002
USUAL_MEMORY = 300
# Rows remembered by the recent sizes: first of the errors one step ahead, then of those at all steps.
MEMORIES = (1.0, 3.0, 12.0, 40.0, 4.0, 12.0, 100.0)
OF_ONE_STEP = 4


class Errors(Stateful):
    def __init__(self, channels: int, ahead: Array, level: float) -> None:
        self._ahead, self._misses = ahead, 1 - level
        self.promised = np.zeros((channels, ahead[-1] + 1, len(ahead), 3))  # Widths below and above, and their unit.
        self.usual = np.zeros((channels, len(ahead)))  # The mean absolute error. The next three are relative to it.
        self.recent = np.ones((channels, len(MEMORIES)))
        self.bias = np.zeros((channels, 2))
        self.liveliness = np.ones(channels)
        self.factors = np.ones((channels, len(ahead)))

    def review(self, history: History, outcomes: Array) -> None:
        """Take the errors that the newest row settles, (channels, anchors), in their intervals' units."""
        h = history
        _review(
            outcomes, self._ahead, h.steps, h.age, h.move, h.calm, self.promised, self._misses, self.usual,
            self.recent, self.bias, self.liveliness, self.factors,
        )  # fmt: skip


@kernel
def _review(
    outcomes: Array,
    ahead: Array,
    steps: int,
    age: Array,
    move: Array,
    calm: Array,
    promised: Array,
    misses: float,
    usual: Array,
    recent: Array,
    bias: Array,
    liveliness: Array,
    factors: Array,
) -> None:
    for c in range(len(outcomes)):
        nearest, total, known = 0.0, 0.0, 0
        rate = CALIBRATION * (1 + 1000 / (age[c] + 100)) * np.sqrt(0.1 / misses)
        for a in range(len(ahead)):
            if age[c] <= ahead[a] or move[c] == 0:  # No error is known yet, so expect those of a random walk.
                usual[c, a] = calm[c] * np.sqrt(ahead[a])
            largest = FARTHEST * max(move[c] * np.sqrt(ahead[a]), calm[c] * ahead[a] / 8)
            usual[c, a] = min(max(usual[c, a], 1e-3 * calm[c]), largest)  # A floor for stuck and quantised channels.
            if not np.isnan(outcomes[c, a]):
                below, above, unit = promised[c, (steps - ahead[a]) % promised.shape[1], a]
                missed = not -below <= outcomes[c, a] <= above
                factors[c, a] = min(max(factors[c, a] * (1 + rate * (missed - misses)), 0.3), 5.0)
                error = clip(outcomes[c, a] * unit, largest)
                usual[c, a] += (abs(error) - usual[c, a]) / min(age[c] - ahead[a] + 2, USUAL_MEMORY)
                error /= usual[c, a]
                nearest, total, known = nearest if known else error, total + abs(error), known + 1
        if known:
            bias[c, 0], bias[c, 1] = nearest / 2, bias[c, 1] + (nearest - bias[c, 1]) / 6 + 1e-9
            for i in range(len(MEMORIES)):
                size = abs(nearest) if i < OF_ONE_STEP else total / known
                recent[c, i] += (size + 1e-9 - recent[c, i]) / MEMORIES[i]
            liveliness[c] = 0.2 + 0.4 * (recent[c, 2] + recent[c, 5])
