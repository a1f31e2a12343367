"""Running sizes of the blend's errors, and the factors that hold each interval to its level."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Anchors
from streamforecast.model.prepare.history import FARTHEST, History

CALIBRATION = 0.0015
USUAL_MEMORY = 300
PATIENCE = 32
# A young channel's errors keep falling, so its intervals are too wide. A factor that made up for that would later be
# too small: none falls below one until this age.
YOUTH = 800
# Rows remembered by the recent sizes: first of the errors one step ahead, then of those at all steps.
MEMORIES = (1.0, 3.0, 12.0, 40.0, 4.0, 12.0, 100.0)
OF_ONE_STEP = 4


class Errors(Stateful):
    def __init__(self, channels: int, anchors: Anchors, level: float) -> None:
        self._anchors, self._misses = anchors, 1 - level
        self.promised = np.zeros((channels, anchors.horizon + 1, len(anchors), 3))  # Below, above, and their unit.
        self.starved = np.full((channels, len(anchors)), 2**32)  # Readings since an anchor last had an error.
        self.usual = np.zeros((channels, len(anchors)))  # The mean absolute error. The next three are relative to it.
        self.recent = np.ones((channels, len(MEMORIES)))
        self.bias = np.zeros((channels, 2))
        self.liveliness = np.ones(channels)
        self.factors = np.ones((channels, len(anchors)))

    def review(self, history: History, outcomes: Array) -> None:
        """Take the errors that the newest row settles, (channels, anchors), in their intervals' units."""
        h = history
        _review(
            outcomes, self._anchors.settled(h.steps), h.measured, h.end, h.steps, h.age, h.still, h.spikes.suspect,
            h.move, h.calm, self.promised, self._misses, self.starved, self.usual, self.recent, self.bias,
            self.liveliness, self.factors,
        )  # fmt: skip

    def skip(self, steps: int) -> None:
        """Expect larger errors for a while, since the recent past is now guesswork."""
        caution = 1 + min(steps / 100, 2.0)
        np.maximum(self.recent, caution, out=self.recent)
        np.maximum(self.liveliness, caution, out=self.liveliness)


@kernel
def _review(
    outcomes: Array,
    ahead: Array,
    measured: Array,
    end: int,
    steps: int,
    age: Array,
    still: Array,
    suspect: Array,
    move: Array,
    calm: Array,
    promised: Array,
    misses: float,
    starved: Array,
    usual: Array,
    recent: Array,
    bias: Array,
    liveliness: Array,
    factors: Array,
) -> None:
    for c in range(len(outcomes)):
        nearest, total, known = 0.0, 0.0, 0
        rate = CALIBRATION * (1 + 1000 / (age[c] + 100)) * np.sqrt(max(0.1 / misses, 1.0))
        least = 1.0 if age[c] < YOUTH else 0.3
        for a in range(len(ahead)):
            starved[c, a] += measured[c, end - 1] and still[c] == 0
            if starved[c, a] > ahead[a] + PATIENCE or move[c] == 0:
                # A young channel, or one that reports only every few rows, has no errors here: expect a random walk's.
                usual[c, a] = max(calm[c], move[c]) * np.sqrt(ahead[a])
            largest = min(age[c] / 2 + 1, FARTHEST) * max(move[c] * np.sqrt(ahead[a]), calm[c] * ahead[a] / 8)
            usual[c, a] = min(max(usual[c, a], 1e-3 * calm[c]), largest)  # A floor for stuck and quantised channels.
            if np.isnan(outcomes[c, a]):
                continue
            below, above, unit = promised[c, (steps - ahead[a]) % promised.shape[1], a]
            missed = not -below <= outcomes[c, a] <= above
            factors[c, a] = min(max(factors[c, a] * (1 + rate * (missed - misses)), least), 5.0)
            if measured[c, end - 1 - ahead[a]] and not suspect[c]:  # A spike says nothing of the errors to come.
                error, starved[c, a] = clip(outcomes[c, a] * unit, largest), 0
                usual[c, a] += (abs(error) - usual[c, a]) / min((age[c] - ahead[a]) / 2 + 2, USUAL_MEMORY)
                error /= usual[c, a]
                nearest, total, known = nearest if known else error, total + abs(error), known + 1
        if known:
            bias[c, 0], bias[c, 1] = nearest / 2, bias[c, 1] + (nearest - bias[c, 1]) / 6 + 1e-9
            for i in range(len(MEMORIES)):
                size = abs(nearest) if i < OF_ONE_STEP else total / known
                recent[c, i] += (size + 1e-9 - recent[c, i]) / MEMORIES[i]
            liveliness[c] = 0.2 + 0.4 * (recent[c, 2] + recent[c, 5])
