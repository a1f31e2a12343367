"""Notices when a channel's forecasts have lost their skill, so that what was learned can be forgotten faster."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.history import History, HistoryView

OBSERVATION_ROWS = 16  # Rows to one observation.
UNWATCHED_AGE = 256
FEWEST, WATCHED = 4, 64  # Observations before a test can fire, and after which it starts afresh.
TOLERATED, THRESHOLD = 0.4, 2.5  # A rise in the log error that is no drift, and the sum of excesses that is.
LONGEST_DRIFT = 12  # In observations. It ends sooner if the skill comes back.

DRIFT = np.dtype(
    [
        ("count", "i8"),
        ("remaining", "i8"),  # Observations for which a drift may yet last.
        ("before", "f8"),  # The usual observation before it.
    ]
)


class Drift(Stateful):
    """A Page-Hinkley test for each channel, on the log of its error relative to the last value's."""

    def __init__(self, channels: int) -> None:
        self.observed, self.cells = np.zeros((channels, WATCHED)), np.zeros(channels, DRIFT)

    def calls(self, history: History, errors: Array) -> Steps:
        """Read and clear `errors`, the blend's and the last value's for each channel, and set `history.drifting`."""
        yield call(_step, history.view, UNWATCHED_AGE, errors, self.observed, self.cells)


@kernel
def _step(past: HistoryView, unwatched: int, errors: Array, observed: Array, cells: Array) -> None:
    for c in range(past.steps % OBSERVATION_ROWS, len(errors), OBSERVATION_ROWS):
        if errors[c, 1] > 0 and past.age[c] > unwatched:
            _observe(cells[c], observed[c], min(np.log(errors[c, 0] / errors[c, 1] + 0.05), 1.0))
        else:
            cells[c].remaining = 0
        errors[c, 0] = errors[c, 1] = 0
        past.drifting[c] = cells[c].remaining > 0


@kernel
def _observe(cell: np.record, observed: Array, error: float) -> None:
    if cell.remaining:
        cell.remaining = cell.remaining - 1 if error > cell.before + TOLERATED else 0
        return
    observed[cell.count] = error
    if has_risen(observed[: cell.count + 1]):
        cell.remaining, cell.before, cell.count = LONGEST_DRIFT, _median(observed[: cell.count]), 0
    else:
        cell.count = (cell.count + 1) % WATCHED


@kernel
def has_risen(observed: Array) -> bool:
    """Page and Hinkley's test. River has it, but takes a second to import, and would be called from Python."""
    mean, excess, least = 0.0, 0.0, np.inf
    for t in range(len(observed)):
        mean += (observed[t] - mean) / (t + 1)
        excess += observed[t] - mean - TOLERATED
        least = min(least, excess)
    return len(observed) >= FEWEST and excess - least > THRESHOLD


@kernel
def _median(values: Array) -> float:
    """The upper one, by counting: `np.median` takes seconds to compile."""
    median = -np.inf
    for value in values:
        below = 0
        for other in values:
            below += other < value
        median = max(median, value) if 2 * below <= len(values) else median
    return median
