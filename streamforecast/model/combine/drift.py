"""Notices when a channel's forecasts have lost their skill, so that what was learned can be forgotten faster."""

import math
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.history import History

OBSERVATION_ROWS = 16  # Rows to one observation.
UNWATCHED_AGE = 256
WATCHED = 64  # Observations after which a detector starts afresh.
TOLERATED = 0.4  # A rise in the log error that is no drift.
LONGEST_DRIFT = 12  # In observations. It ends sooner if the skill comes back.


class Drift(Stateful):
    """One of river's Page-Hinkley detectors for each channel, on the log of its error relative to the last value's.

    The state is what each detector has been told, so that nothing depends on river's internals.
    """

    def __init__(self, channels: int) -> None:
        self.observed = np.zeros((channels, WATCHED))
        self.count = np.zeros(channels, np.int64)
        self.remaining = np.zeros(channels, np.int64)  # Observations for which a drift may yet last.
        self.before = np.zeros(channels)
        self._detectors: dict[int, Any] = {}

    def step(self, history: History, errors: Array) -> None:
        """Read and clear `errors`, the blend's and the last value's for each channel, and set `history.drifting`."""
        for c in range(history.steps % OBSERVATION_ROWS, len(errors), OBSERVATION_ROWS):
            ours, naive = errors[c].tolist()
            errors[c] = 0
            if naive > 0 and history.age[c] > UNWATCHED_AGE:
                self._observe(c, min(math.log(ours / naive + 0.05), 1.0))
            else:
                self.remaining[c] = 0
            history.drifting[c] = self.remaining[c] > 0

    def _observe(self, channel: int, error: float) -> None:
        if self.remaining[channel]:
            self.remaining[channel] = self.remaining[channel] - 1 if error > self.before[channel] + TOLERATED else 0
            return
        count = self.count[channel]
        if channel not in self._detectors:
            self._detectors[channel] = _detector(self.observed[channel, :count].tolist())
        detector = self._detectors[channel]
        detector.update(error)
        self.observed[channel, count], self.count[channel] = error, count + 1
        if detector.drift_detected:
            self.remaining[channel], self.before[channel] = LONGEST_DRIFT, np.median(self.observed[channel, :count])
        if detector.drift_detected or count + 1 == WATCHED:
            self.count[channel] = 0
            del self._detectors[channel]


def _detector(observed: list[float]) -> Any:
    from river.drift import PageHinkley  # It takes a second to import, which a first forecast should not wait for.

    detector = PageHinkley(min_instances=4, delta=TOLERATED, threshold=2.5, mode="up")
    for value in observed:
        detector.update(value)
    return detector
