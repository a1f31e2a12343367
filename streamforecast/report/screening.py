"""Holds rows back until the model has said which of their readings were glitches."""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.streams import Step

DELAY = 40  # Rows. The model decides sooner than that.


class Observation(NamedTuple):
    """`values` are in the forecast's units, NaN if missing or a glitch. `misled` marks forecasts made from a glitch."""

    step: Step
    values: Array
    misled: Array


class Screen:
    """At the end of the input, the rows in `held` are still to be taken."""

    def __init__(self) -> None:
        self.held: deque[Observation] = deque()

    def add(self, step: Step) -> Observation | None:
        """Returns the earlier row that is now settled, if there is one."""
        self.held.append(Observation(step, step.report.observed.copy(), np.zeros(len(step.channels), bool)))
        return self.held.popleft() if len(self.held) > DELAY else None
