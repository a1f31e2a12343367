"""The recent skill and coverage of the forecasts, one step ahead."""

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.kinds import ANGLE, NEVER
from streamforecast.model.rows import LARGEST
from streamforecast.monitor.detectors.base import Measurement
from streamforecast.monitor.signals import DOUBTFUL, RETRACTED_FROM, WAS_RESET
from streamforecast.monitor.table import COVERAGE, OBSERVED, SKILL, records

MEMORY = 500  # Rows over which the scores fade.
LEAST_SCORED = 10
LARGEST_MISS = 100.0  # In usual errors: one absurd reading must not decide the skill for ever.


class RecentScores(Stateful):
    def __init__(self, kinds: Array) -> None:
        self._kinds, nan = kinds, np.nan
        self.stats = records(
            len(kinds), "n", "error", "naive", "hits", step=-1, value=nan, point=nan, lower=nan, upper=nan
        )
        self.undoubted = self.stats.copy()  # The scores before the readings in doubt.

    def calls(self, row: Measurement, verdicts: Array) -> Steps:
        yield call(_step, self.stats, self.undoubted, self._kinds, verdicts, *row.band, row.step, row.table)


@kernel
def _step(
    stats: Array,
    undoubted: Array,
    kinds: Array,
    verdicts: Array,
    point: Array,
    lower: Array,
    upper: Array,
    step: int,
    table: Array,
) -> None:
    for c in range(len(stats)):
        stat = stats[c]
        if verdicts[RETRACTED_FROM, c] != NEVER:
            _copy_scores(undoubted[c], stat)
            stat.value = np.nan
        if not np.isnan(table[OBSERVED, c]):
            value = clip(table[OBSERVED, c], LARGEST)
            if stat.step == step - 1 and not np.isnan(stat.value + stat.point) and not verdicts[WAS_RESET, c]:
                _score(stat, value, kinds[c] == ANGLE)
            stat.value, stat.step = value, step
        stat.point, stat.lower, stat.upper = point[0, c], lower[0, c], upper[0, c]
        if not verdicts[DOUBTFUL, c]:
            _copy_scores(stat, undoubted[c])
        if undoubted[c].n >= LEAST_SCORED:
            table[SKILL, c] = 1 - undoubted[c].error / undoubted[c].naive if undoubted[c].naive > 0 else 0.0
            table[COVERAGE, c] = undoubted[c].hits


@kernel
def _copy_scores(source: np.record, target: np.record) -> None:
    target.n, target.error, target.naive, target.hits = source.n, source.error, source.naive, source.hits


@kernel
def _score(stat: np.record, value: float, wraps: bool) -> None:
    error, naive = value - stat.point, value - stat.value
    if wraps:
        error, naive = (error + TURN / 2) % TURN - TURN / 2, (naive + TURN / 2) % TURN - TURN / 2
    hit = stat.lower - stat.point <= error <= stat.upper - stat.point
    largest = LARGEST_MISS * stat.naive if stat.naive > 0 and stat.n >= LEAST_SCORED else np.inf
    shrink = min(largest / max(abs(error), abs(naive), 1e-300), 1.0)
    stat.n = min(stat.n + 1, MEMORY)
    stat.error += (shrink * abs(error) - stat.error) / stat.n
    stat.naive += (shrink * abs(naive) - stat.naive) / stat.n
    stat.hits += (hit - stat.hits) / stat.n
