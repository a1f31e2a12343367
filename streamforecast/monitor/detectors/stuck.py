"""A sensor is stuck when it repeats one value for far longer than it ever has."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model.prepare.kinds import STATE
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import CHANGED, UNCHANGED, WARM_UP, Detector, Observation, Setup, records
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.report import READING, SIGNAL

SHORTEST = 20  # No shorter run of one value is called stuck.
MARGIN = 4.0  # Times the longest run so far, once there have been many.
FEW_RUNS = 100.0  # With this many runs seen the margin is twice as wide, and with fewer, wider still.
MOVES_TO_CLOSE = 3


class StuckDetector(Detector):
    kind = "stuck"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        kinds = setup.kinds
        self._judged, self._bounds = self._judged & (kinds != STATE), setup.bounds
        self.stats = records(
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

    def step(self, row: Observation) -> bool:
        """A stuck channel's signal is blanked, so that the detectors after this one leave it alone."""
        return self._mirror(
            self.stats, _step(self.stats, self._judged, self._bounds, row.table, row.held, row.step), row
        )

    def describe(self, c: int, now: Moment) -> Description:
        """Its numbers are run lengths."""
        value, run, longest = (float(self.stats[c][name]) for name in ("value", "run", "longest"))
        message = f"{self._names[c]} is stuck at {figures(value)[0]}: {run:.0f} equal readings in a row"
        return Description(f"{message}, where it has had {longest:.0f} at most", longest, run)

    def accept(self) -> None:
        super().accept()
        stuck = self.stats["raised"] > 0
        self.stats["longest"][stuck], self.stats["raised"] = (
            np.inf,
            0,
        )  # The run's length is learned when it ends.


@kernel
def _step(stats: Array, judged: Array, bounds: Array, table: Array, held: Array, step: int) -> int:
    outcome = UNCHANGED
    for c in range(len(stats)):
        stat, reading = stats[c], table[READING, c]
        was_raised = stat.raised > 0
        if judged[c] and not held[c] and not np.isnan(reading):
            stat.seen += 1
            if reading != stat.value:
                _end_run(stat)
                stat.value, stat.run, stat.since = reading, 0, stat.since if stat.raised else step
            stat.run += 1
            if stat.seen > WARM_UP and stat.run > _patience(stat) and bounds[c, 0] < reading < bounds[c, 1]:
                stat.raised = MOVES_TO_CLOSE
        if stat.raised:
            table[SIGNAL, c] = np.nan
        if was_raised != (stat.raised > 0):
            outcome = CHANGED
    return outcome


@kernel
def _patience(stat: np.record) -> float:
    longest = max(stat.longest, stat.longest_rest) if _resting(stat) else stat.longest
    return max(SHORTEST, MARGIN * (1 + FEW_RUNS / stat.runs) * longest)


@kernel
def _resting(stat: np.record) -> bool:
    return stat.value == 0 or not stat.lowest < stat.value < stat.highest


@kernel
def _end_run(stat: np.record) -> None:
    """A run that raised an alert is no habit, unless it was a rest: those come again."""
    if stat.run == 0:
        return
    if np.isinf(stat.longest):
        stat.longest = stat.run
    elif _resting(stat):
        stat.longest_rest = max(stat.longest_rest, stat.run)
    elif not stat.raised:
        stat.longest = max(stat.longest, stat.run)
    if _resting(stat) and not stat.raised:
        stat.longest = max(stat.longest, min(stat.run, 2 * stat.longest))
    stat.runs += 1
    stat.raised = max(stat.raised - 1, 0)
    stat.lowest, stat.highest = min(stat.lowest, stat.value), max(stat.highest, stat.value)
