"""A channel has left the level that its inputs explain, or has grown noisier, and stays so.

This looks at the rows, not at the forecast, which would soon adapt to a fault.
"""

from collections.abc import Callable

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors import charts
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.table import ACCEPTED, AGE, EXPLAINED, HABIT, RESIDUAL, SIGNAL, SUSPECT, TOLERANCE, WARM_UP

# A young stream has come alive if a third of its channels, and so many, are so many times as restless as they were.
WAKING_CHANNELS, WAKING = 3, 10.0


class ShiftDetector(Detector):
    kind = "anomaly"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        size, self._judged = len(self._names), self._judged & context.continuous
        self.episodes, self.banks, self.recent = charts.episodes(size), charts.banks(size), charts.windows(size)
        self.explained, self.moved = np.zeros(size), np.zeros(size)

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        learned = self.episodes, self.banks, self.recent, self.explained, self.moved
        yield call(
            _step, self.flags, *learned, self._judged, row.table, row.step, row.patience, row.young, row.settling
        ).then(raised)

    def accept(self) -> None:
        """Also where a change has begun that would raise the flag in a few rows. What recurs becomes a habit."""
        for c in np.flatnonzero(self.episodes["rows"] + (self.banks["excess"].max(1) > charts.NEAR / 2)):
            flag, episode = self.flags[c], self.episodes[c]
            recurs = bool(episode["rows"] and episode["repeats"])
            self.moved[c] += charts.end(flag, episode, self.banks[c], True, recurs)

    def describe(self, c: int, now: Moment) -> Description:
        bank, name = self.banks[c], self._names[c]
        if not self.flags["side"][c]:
            seen, expected = float(bank["level"][charts.NOISE]), float(bank["baseline"][charts.NOISE])
            message = "{} has grown noisier: it moves by {} a step, where {} is normal"
        else:
            seen = float(np.median(self.recent[c, :3]) + self.explained[c])
            expected = float(bank["baseline"][0] + self.explained[c])
            message = "{} has left its normal level: it is at {}, where about {} was expected"
        return Description(message.format(name, *figures(seen, expected)), expected, seen)


@kernel
def _step(
    flags: Array,
    episodes: Array,
    banks: Array,
    recent: Array,
    explained: Array,
    moved: Array,
    judged: Array,
    table: Array,
    step: int,
    patience: float,
    young: bool,
    settling: bool,
) -> bool:
    raised, restless = False, 0
    for c in range(len(flags)):
        flag, episode, bank, judging = flags[c], episodes[c], banks[c], table[AGE, c] > WARM_UP and not settling
        if judged[c] and table[AGE, c] and not np.isnan(table[RESIDUAL, c]):
            flag.value, explained[c] = table[SIGNAL, c], table[EXPLAINED, c]
            excess = charts.follow(
                episode, bank, recent[c], table[RESIDUAL, c], (table[TOLERANCE, c], 0.0), judging, step
            )
            if not episode.rows and judging and excess > 1:
                charts.begin(flag, episode, bank)
            if episode.rows:
                noise = bank[charts.NOISE]
                restless += noise.excess > 1 and noise.level > WAKING * noise.baseline
                moved[c] += charts.proceed(flag, episode, bank, patience, young)
            else:
                charts.learn(episode, bank, judging)
        table[SUSPECT, c], table[ACCEPTED, c], moved[c] = episode.rows > 0, moved[c], 0
        table[HABIT, c] = flag.accepted == step
        raised |= episode.rows > 0
    if young and restless >= max(WAKING_CHANNELS, len(flags) / 3):
        for c in range(len(flags)):
            episodes[c].woke = episodes[c].rows > 0
    return raised
