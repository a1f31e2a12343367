"""A sensor is stuck when it repeats one value for far longer than it ever has."""

from collections.abc import Callable

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.table import AGE, EXPLAINED, OBSERVED, READING, RESIDUAL, SIGNAL, WARM_UP, records

SHORTEST = 20  # No shorter run of one value is called stuck.
MARGIN = 4.0  # Times the longest run so far, once there have been many.
FEW_RUNS = 100.0  # With this many runs seen the margin is twice as wide, and with fewer, wider still.
MOVES_TO_CLOSE = 3
EXPECTED = 0.1  # Of its range: a rest so near to what the inputs imply is no fault.


class StuckDetector(Detector):
    kind = "stuck"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._judged, self._bounds = self._judged & context.continuous, context.bounds
        # `longest_rest` is at the lowest or highest value, and `moves` are those still needed to lower the flag.
        run = ("run", "since", "runs", "moves")
        self.stats = records(
            len(self._names), *run, value=np.nan, longest=1, longest_rest=1, lowest=np.inf, highest=-np.inf
        )

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        """A stuck channel's signal is blanked, so that the detectors after this one leave it alone."""
        yield call(
            _step, self.flags, self.stats, self._judged, self._bounds, row.table, row.held, row.step, row.young
        ).then(raised)

    def describe(self, c: int, now: Moment) -> Description:
        """Its numbers are run lengths."""
        value, run, longest = (float(self.stats[c][name]) for name in ("value", "run", "longest"))
        message = f"{self._names[c]} is stuck at {figures(value)[0]}: {run:.0f} equal readings in a row"
        return Description(f"{message}, where it has had {longest:.0f} at most", longest, run)

    def accept(self) -> None:
        super().accept()
        self.stats["longest"][self.stats["moves"] > 0] = np.inf  # The run's length is learned when it ends.
        self.stats["moves"] = 0


@kernel
def _step(
    flags: Array, stats: Array, judged: Array, bounds: Array, table: Array, held: Array, step: int, young: bool
) -> bool:
    raised = False
    for c in range(len(stats)):
        flag, stat, reading = flags[c], stats[c], table[READING, c]
        if judged[c] and not held[c] and not np.isnan(table[OBSERVED, c]):
            if reading != stat.value:
                _end_run(stat)
                stat.value, stat.run, stat.since = reading, 0, stat.since if stat.moves else step
            stat.run += 1
            flag.value, flag.excess = reading, stat.run / _patience(stat)
            idle = young and (table[SIGNAL, c] == 0 <= stat.lowest)  # It may be its first night.
            implied = table[EXPLAINED, c] != 0 and _resting(stat)
            implied &= not abs(table[RESIDUAL, c]) > EXPECTED * (stat.highest - stat.lowest)
            inside = bounds[c, 0] < reading < bounds[c, 1]
            if table[AGE, c] > WARM_UP and flag.excess > 1 and inside and not idle and not implied:
                stat.moves = MOVES_TO_CLOSE
        flag.since = stat.since if stat.moves else -1
        if stat.moves or np.isinf(stat.longest):
            table[SIGNAL, c] = table[RESIDUAL, c] = np.nan
        raised |= stat.moves > 0
    return raised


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
    elif not stat.moves:
        stat.longest = max(stat.longest, stat.run)
    if _resting(stat) and not stat.moves:
        stat.longest = max(stat.longest, min(stat.run, 2 * stat.longest))
    stat.runs += 1
    stat.moves = max(stat.moves - 1, 0)
    stat.lowest, stat.highest = min(stat.lowest, stat.value), max(stat.highest, stat.value)
