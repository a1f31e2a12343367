"""Notices when a channel's forecasts have lost their skill, so that what was learned can be forgotten faster."""

import math
from typing import Any

import numpy as np

from streamforecast.model.history import History
from streamforecast.model.kernel import Array
from streamforecast.model.state import Stateful

BLOCK = 16  # Rows to one observation.
WARM_UP = 256
WATCHED = 64  # Observations after which a detector starts afresh.
ALERT_BLOCKS = 4


class Drift(Stateful):
    """One of river's Page-Hinkley detectors for each channel, on the log of its error relative to the last value's.

    The state is what each detector has been told, so that nothing depends on river's internals.
    """

    def __init__(self, channels: int) -> None:
        self.told = np.zeros((channels, WATCHED))
        self.count = np.zeros(channels, np.int64)
        self.alert = np.zeros(channels, np.int64)
        self._detectors: dict[int, Any] = {}

    def step(self, history: History, errors: Array) -> None:
        """Read and clear `errors`, the blend's and the last value's for each channel, and set `history.drifting`."""
        for c in range(history.steps % BLOCK, len(errors), BLOCK):
            ours, naive = errors[c].tolist()
            errors[c] = 0
            self.alert[c] = max(self.alert[c] - 1, 0)
            if naive > 0 and history.age[c] > WARM_UP and self._observe(c, math.log((ours + 0.05 * naive) / naive)):
                self.alert[c] = ALERT_BLOCKS
            history.drifting[c] = self.alert[c] > 0

    def _observe(self, channel: int, value: float) -> bool:
        count = self.count[channel]
        if channel not in self._detectors:
            self._detectors[channel] = _detector(self.told[channel, :count].tolist())
        detector = self._detectors[channel]
        self.told[channel, count] = value = min(value, 1.0)
        detector.update(value)
        self.count[channel] = 0 if detector.drift_detected or count + 1 == WATCHED else count + 1
        if self.count[channel] == 0:
            del self._detectors[channel]
        return detector.drift_detected


def _detector(told: list[float]) -> Any:
    from river.drift import PageHinkley  # It takes a second to import, which a first forecast should not wait for.

    detector = PageHinkley(min_instances=4, delta=0.4, threshold=2.5, mode="up")
    for value in told:
        detector.update(value)
    return detector
