"""A channel has stopped reporting, for far longer than it ever has, and does not sleep by habit."""

from collections.abc import Callable

import numpy as np

from streamforecast.core.durations import DAY
from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.table import OBSERVED, records

SHORTEST = 20  # No shorter run of rows without a reading is a silence.
LEAST_READINGS = 12
MARGIN, FEW_READINGS = 3.0, 50.0  # Times the longest gap so far; with so few readings seen, twice that.
GROWTH = 1.5  # A gap that raised an alert lengthens the longest by at most this.
REST = 0.1  # Of its largest value: a channel that goes quiet below this, as an inverter does, may be asleep.
GONE, GONE_ROWS = 30 * DAY, 1500  # After so long a silence is accepted; in rows, where the period is unknown.


class SilentDetector(Detector):
    kind = "silent"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.stats = records(len(self._names), "seen", "gap", "since", "longest", "lowest", "highest", "accepted")

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        yield call(_step, self.flags, self.stats, self._judged, row.table, row.asleep, row.step, row.period).then(
            raised
        )

    def describe(self, c: int, now: Moment) -> Description:
        gap, longest = float(self.stats["gap"][c]), float(self.stats["longest"][c])
        last = figures(self.flags["value"][c])[0]
        message = f"{self._names[c]} has stopped reporting: no reading in {gap:.0f} rows, after one of {last}"
        return Description(message, longest, gap)

    def accept(self) -> None:
        self.stats["accepted"] += self.flags["since"] >= 0
        super().accept()


@kernel
def _step(flags: Array, stats: Array, judged: Array, table: Array, asleep: Array, step: int, period: float) -> bool:
    day, gone = (DAY / period, max(GONE / period, 10.0 * SHORTEST)) if period else (0.0, 1.0 * GONE_ROWS)
    raised = False
    for c in range(len(flags)):
        flag, stat, value = flags[c], stats[c], table[OBSERVED, c]
        if not np.isnan(value):
            learned = min(stat.gap, GROWTH * max(stat.longest, 1)) if flag.since >= 0 or stat.accepted else stat.gap
            stat.longest, stat.seen = max(stat.longest, learned * (stat.seen > 0)), stat.seen + 1
            stat.lowest, stat.highest = min(stat.lowest, value), max(stat.highest, value)
            flag.since, flag.value, stat.since, stat.gap, stat.accepted = -1, value, step + 1, 0, 0
        elif judged[c] and not asleep[c] and not stat.accepted:
            stat.gap += 1
            resting = stat.lowest >= 0 and flag.value <= REST * stat.highest
            patience = max(SHORTEST, MARGIN * (1 + FEW_READINGS / max(stat.seen, 1)) * stat.longest)
            flag.excess = stat.gap / (max(min(patience, 1.25 * day), day, SHORTEST) if resting and day else patience)
            if stat.gap > gone and flag.since >= 0:
                flag.since, flag.accepted, stat.accepted = -1, step, 1
            elif flag.excess > 1 and stat.seen >= LEAST_READINGS:
                flag.since = stat.since
        raised |= flag.since >= 0
    return raised
