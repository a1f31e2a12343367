"""A sensor is stuck when it repeats one value for far longer than it ever has."""

from collections.abc import Sequence

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model import Forecast
from streamforecast.model.prepare.kinds import STATE
from streamforecast.monitor.alerts import Alert, figures, likewise, together
from streamforecast.monitor.cells import CHANGED, UNCHANGED, WARM_UP, Detector, cells
from streamforecast.monitor.report import READING, SIGNAL

SHORTEST = 20  # No shorter run of one value is called stuck.
MARGIN = 4.0  # Times the longest run so far, once there have been many.
FEW_RUNS = 100.0  # With this many runs seen the margin is twice as wide, and with fewer, wider still.
MOVES_TO_CLOSE = 3


class Stuck(Detector):
    kind = "stuck"

    def __init__(self, kinds: Array, bounds: Array) -> None:
        self._judged, self._bounds = kinds != STATE, bounds
        self.cells = cells(
            len(kinds),
            seen=0,
            value=np.nan,
            run=0,
            since=0,
            runs=0,
            longest=1,
            longest_rest=1,  # At the lowest or highest value, as solar power rests at night.
            lowest=np.inf,
            highest=-np.inf,
            raised=0,  # The moves still needed to lower the flag.
        )

    def step(self, table: Array, held: Array, step: int) -> int:
        """A stuck channel's signal is blanked, so that the detectors after this one leave it alone."""
        return _step(self.cells, self._judged, self._bounds, table, held, step)

    def findings(self, names: Sequence[str], forecast: Forecast, ongoing: Sequence[int]) -> list[Alert]:
        """Sensors that froze on the same row, as behind a hung gateway, share an alert. Its numbers are run lengths."""
        found = []
        for start, group in together(np.flatnonzero(self.cells["raised"]), self.cells["since"], ongoing, 0).items():
            cell, channels = self.cells[group[0]], tuple(names[c] for c in group)
            value, run, longest = figures(cell["value"])[0], float(cell["run"]), float(cell["longest"])
            message = (
                f"{channels[0]} is stuck at {value}: {run:.0f} equal readings in a row, "
                f"where it has had {longest:.0f} at most{likewise(channels, 'froze')}."
            )
            found.append(Alert(self.kind, message, start, channels[0], channels, longest, run))
        return found

    def accept(self) -> None:
        stuck = self.cells["raised"] > 0
        self.cells["longest"][stuck], self.cells["raised"] = np.inf, 0  # The run's length is learned when it ends.


@kernel
def _step(cells: Array, judged: Array, bounds: Array, table: Array, held: Array, step: int) -> int:
    outcome = UNCHANGED
    for c in range(len(cells)):
        cell, reading = cells[c], table[READING, c]
        was_raised = cell.raised > 0
        if judged[c] and not held[c] and not np.isnan(reading):
            cell.seen += 1
            if reading != cell.value:
                _end_run(cell)
                cell.value, cell.run, cell.since = reading, 0, cell.since if cell.raised else step
            cell.run += 1
            if cell.seen > WARM_UP and cell.run > _patience(cell) and bounds[c, 0] < reading < bounds[c, 1]:
                cell.raised = MOVES_TO_CLOSE
        if cell.raised:
            table[SIGNAL, c] = np.nan
        if was_raised != (cell.raised > 0):
            outcome = CHANGED
    return outcome


@kernel
def _patience(cell: np.record) -> float:
    longest = max(cell.longest, cell.longest_rest) if _resting(cell) else cell.longest
    return max(SHORTEST, MARGIN * (1 + FEW_RUNS / cell.runs) * longest)


@kernel
def _resting(cell: np.record) -> bool:
    return cell.value == 0 or not cell.lowest < cell.value < cell.highest


@kernel
def _end_run(cell: np.record) -> None:
    """A run that raised an alert is no habit, unless it was a rest: those come again."""
    if cell.run == 0:
        return
    if np.isinf(cell.longest):
        cell.longest = cell.run
    elif _resting(cell):
        cell.longest_rest = max(cell.longest_rest, cell.run)
    elif not cell.raised:
        cell.longest = max(cell.longest, cell.run)
    if _resting(cell) and not cell.raised:
        cell.longest = max(cell.longest, min(cell.run, 2 * cell.longest))
    cell.runs += 1
    cell.raised = max(cell.raised - 1, 0)
    cell.lowest, cell.highest = min(cell.lowest, cell.value), max(cell.highest, cell.value)
