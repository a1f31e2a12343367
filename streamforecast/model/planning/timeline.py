"""The past as the second stage sees it: each step's calendar, inputs and targets, side by side."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Cell
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.calendar import UNUSUAL
from streamforecast.model.prepare.history import History
from streamforecast.model.prepare.kinds import ANGLE, COUNTER

ROWS, SLACK = 4400, 128
FIRST_INPUT = UNUSUAL  # The calendar's columns before that one come first.
WHAT_IF = -1  # In place of the step, for a forecast that is not to be remembered.
REVISED = 40  # The history may yet find that one of so many rows was a glitch.


class PlannerClock(NamedTuple):
    """Where the second stage stands, as cells for its kernels."""

    step: Cell  # The present one, or WHAT_IF to remember nothing.
    start: Cell  # The timeline's rows in use.
    end: Cell


class PlannerTimeline(Stateful):
    """Rows `end - count` to `end` are in use. A target is NaN where nothing was measured, and so is an input before
    its first value. A counter's target is its increase, and an angle has none.
    """

    def __init__(self, channels: int, inputs: int) -> None:
        self.counters = np.zeros(channels, np.bool_)
        self.known = np.full((ROWS + SLACK, FIRST_INPUT + inputs), np.nan, np.float32)
        self.targets = np.full((channels, ROWS + SLACK), np.nan)
        self.end = self.count = self.unbroken = 0

    def past(self, rows: int = ROWS) -> slice:
        return slice(self.end - min(rows, self.count), self.end)

    def extend(self, known: Array) -> None:
        """Add up to ROWS steps, with no targets yet."""
        if self.end + len(known) > ROWS + SLACK:
            kept = self.past(ROWS - len(known))
            self.end = self.count = kept.stop - kept.start
            self.known[: self.end], self.targets[:, : self.end] = self.known[kept], self.targets[:, kept]
        new = slice(self.end, self.end + len(known))
        self.known[new], self.targets[:, new] = known, np.nan
        self.end, self.count = new.stop, min(self.count + len(known), ROWS)
        self.unbroken += len(known)

    def copy_targets(self, history: History, kinds: Array, rows: int = REVISED) -> None:
        """Take the newest rows from the history. A channel that has begun again, or changed kind, loses the rest."""
        rows = min(rows, self.unbroken, self.count)
        _copy(
            history.values,
            history.measured,
            history.end,
            history.age,
            kinds,
            rows,
            self.counters,
            self.targets,
            self.end,
        )


@kernel
def _copy(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    kinds: Array,
    rows: int,
    counters: Array,
    out: Array,
    stop: int,
) -> None:
    for c in range(len(out)):
        counter = kinds[c] == COUNTER
        for t in range(stop if age[c] == 1 or counter != counters[c] else 0):
            out[c, t] = np.nan
        counters[c] = counter
        for back in range(1, min(rows, age[c] - counter) + 1):
            t = end - back
            known = measured[c, t] and kinds[c] != ANGLE and (measured[c, t - 1] or not counter)
            out[c, stop - back] = values[c, t] - counter * values[c, t - 1] if known else np.nan
