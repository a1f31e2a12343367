"""Virtual sensors: each channel estimated from the others, and a flag for a sensor that disagrees with its estimate."""

from collections.abc import Sequence

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model import Forecast
from streamforecast.model.prepare.kinds import GAUGE, RATE
from streamforecast.monitor import cycles
from streamforecast.monitor import peers as p
from streamforecast.monitor.alerts import Alert, figures, together
from streamforecast.monitor.cells import ACCEPT_AFTER, ACCEPTED, CHANGED, UNCHANGED, WARM_UP, Detector, cells
from streamforecast.monitor.report import ESTIMATE, SIGNAL, VALUE
from streamforecast.monitor.watch import PEAK_MARGIN, PEAK_MEMORY, median

SPAN = 6.0  # Rows over which the error is smoothed.
TRUSTED = 0.4  # An estimate is trusted if its RMS error has been under this share of the plain mean's.
GROWTH, NOTICEABLE = (
    6.0,
    0.2,
)  # The error must reach so many times its usual size, and this share of the channel's spread.
FAMILIAR = 2.5  # An error counts for less where a peer is beyond this many standard deviations.
ROUGH = 64  # The first estimates, whose errors say little of the later ones.
BLOCK = 256  # The largest error becomes a habit a block late, so that a drifting sensor cannot raise its own threshold.
CALM = 64  # Rows under half the threshold that lower the flag.
TOGETHER = 64  # Sensors that go astray within so many steps have one cause, most likely the machine, and one alert.
OUT_AFTER = 3  # Rows for which a missing peer's last value is used, before the others are refitted without it.
SUDDEN = 3.0  # A step of more than this many usual steps points at its channel as the culprit.


class VirtualSensors(Detector):
    kind = "disagreement"

    def __init__(self, kinds: Array) -> None:
        size = len(kinds)
        self._estimated = np.isin(kinds, (GAUGE, RATE))
        self.moments, self.covariance = p.moments(size), np.zeros((size, size))
        self.peers, self.slopes = np.full((size, p.PEERS), -1), np.zeros((size, p.PEERS))
        self.errors = np.zeros((size, 5))
        readings = ("missing", "unchanged", "usual_step", "suddenness")
        errors = ("judged", "error", "usual", "misfit", "new_peak", "old_peak", "peak", "threshold")
        flag = ("raised", "since", "calm", "largest", *cycles.FIELDS)
        self.cells = cells(
            size, reading=np.nan, estimate=np.nan, scatter=1, **dict.fromkeys(readings + errors + flag, 0)
        )

    def step(self, table: Array, step: int) -> int:
        _estimate(self.cells, self.moments, self.covariance, self.peers, self.slopes, self.errors, table, step)
        self._improve(table)
        return _judge(self.cells, self.moments, self.covariance, self.peers, self.errors, self._estimated, table, step)

    def _improve(self, table: Array) -> None:
        """A chance to replace the linear estimates."""

    def accept(self) -> None:
        for c in np.flatnonzero(self.cells["raised"]):
            _start_again(self.cells[c], self.moments[c])

    def findings(self, names: Sequence[str], forecast: Forecast, ongoing: Sequence[int]) -> list[Alert]:
        found, raised = [], np.flatnonzero(self.cells["raised"])
        for start, group in together(raised, self.cells["since"], ongoing, TOGETHER).items():
            cell, channels = self.cells[group[0]], tuple(names[c] for c in group)
            name, seen, expected = channels[0], float(cell["reading"]), float(cell["estimate"])
            reads, implied = figures(seen, expected)
            message = f"{name} disagrees with the other sensors: it reads {reads}, where they imply {implied}."
            found.append(Alert(self.kind, message, start, name, channels, expected, seen))
        return found


@kernel
def _estimate(
    cells: Array, moments: Array, covariance: Array, peers: Array, slopes: Array, errors: Array, table: Array, step: int
) -> None:
    for c in range(len(cells)):
        cell, moment, signal = cells[c], moments[c], table[SIGNAL, c]
        cell.missing = cell.missing + 1 if np.isnan(signal) else 0
        moment.out = cell.missing >= OUT_AFTER or cell.raised > 0
        if not cell.missing:
            _note_step(cell, signal)
            moment.seen += 1
            moment.value = moment.value if moment.out else signal
    for c in range(len(cells)):
        stale = (step + c) % p.REFIT_EVERY == 0 or moments[c].rows == p.LEAST_ROWS
        for k in range(p.PEERS):
            stale |= peers[c, k] >= 0 and moments[peers[c, k]].out > 0
        if stale:
            _refit(
                cells[c], moments[c], errors[c], covariance[c, c], p.fit(c, moments, covariance, peers[c], slopes[c])
            )
        table[ESTIMATE, c] = p.estimate(c, moments, peers[c], slopes[c])


@kernel
def _note_step(cell: np.record, signal: float) -> None:
    size = abs(signal - cell.reading)
    cell.reading, cell.suddenness = signal, 0.95 * cell.suddenness
    cell.unchanged = cell.unchanged + 1 if size == 0 else 0
    if size > 0:
        steps = min(size / cell.usual_step, 100.0) if cell.usual_step > 0 else 1.0
        cell.suddenness = max(cell.suddenness, steps)
        cell.usual_step = cell.usual_step * (1 + (min(steps, SUDDEN) - 1) / 32) if cell.usual_step > 0 else size


@kernel
def _refit(cell: np.record, moment: np.record, errors: Array, variance: float, unexplained: float) -> None:
    """Other peers make other errors: where a good one has gone or come back, expect that much more or less."""
    if cell.judged > ROUGH and not moment.unexplained / 1.5 <= unexplained <= 1.5 * moment.unexplained:
        usual = np.sqrt(unexplained)
        factor = min(usual / cell.usual, 1.0) if cell.usual > 0 else 1.0
        cell.misfit = max(cell.misfit * factor**2, cell.scatter * unexplained / variance)
        cell.usual, cell.error, errors[:] = usual, cell.error * factor, 0
        cell.new_peak, cell.old_peak, cell.peak = cell.new_peak * factor, cell.old_peak * factor, cell.peak * factor
    moment.unexplained = unexplained


@kernel
def _judge(
    cells: Array,
    moments: Array,
    covariance: Array,
    peers: Array,
    errors: Array,
    estimated: Array,
    table: Array,
    step: int,
) -> int:
    outcome, alarmed = UNCHANGED, False
    for c in range(len(cells)):
        cell, spread, e = cells[c], np.sqrt(covariance[c, c]), errors[c]
        complete = not cell.missing
        for k in range(p.PEERS):
            complete &= peers[c, k] < 0 or cells[peers[c, k]].missing == 0
        if estimated[c] and complete and not np.isnan(table[ESTIMATE, c]):
            cell.estimate, cell.judged = table[ESTIMATE, c], cell.judged + 1
            leeway = 1.0 if cell.raised else max(p.reach(moments, covariance, peers[c]) / FAMILIAR, 1.0)
            e[int(cell.judged) % len(e)] = abs(cell.reading - cell.estimate) / leeway
            cell.threshold = max(GROWTH * cell.usual, NOTICEABLE * spread, PEAK_MARGIN * cell.peak)
            error = median(e[0], e[1], e[2], e[3], e[4])
            cell.error += (min(error, 100 * cell.threshold) - cell.error) / SPAN
            if not cell.raised:
                _score(cell, moments[c].mean, spread)
            if cell.raised:
                outcome = max(outcome, _follow(cell, moments[c], step))
            elif moments[c].rows > WARM_UP and cell.judged > BLOCK and cell.misfit < TRUSTED**2 * cell.scatter:
                alarmed |= cell.error > cell.threshold
                _learn(cell, step, False)
            else:
                _learn(cell, step, True)
    if alarmed:
        _blame(cells, errors)
        outcome = max(outcome, CHANGED)
    for c in range(len(cells)):
        if (cells[c].missing or cells[c].raised) and not np.isnan(table[ESTIMATE, c]):
            moments[c].value = table[ESTIMATE, c]
        if not estimated[c]:
            table[ESTIMATE, c] = np.nan
        elif cells[c].missing and not np.isnan(table[ESTIMATE, c]):  # One that disagrees may be the one that is right.
            table[VALUE, c] = table[ESTIMATE, c]
    p.learn(moments, covariance)
    return outcome


@kernel
def _score(cell: np.record, mean: float, spread: float) -> None:
    """Compare the estimate with the plain mean. Rare bursts inflate the spread, and would flatter any estimate."""
    misfit = min(abs(cell.reading - cell.estimate) / spread, 2.0) if spread > 0 else 1.0
    scatter = min(abs(cell.reading - mean) / spread, 2.0) if spread > 0 else 1.0
    cell.misfit += (misfit**2 - cell.misfit) / _rows_known(cell)
    cell.scatter += (scatter**2 - cell.scatter) / _rows_known(cell)


@kernel
def _rows_known(cell: np.record) -> float:
    return min(max(cell.judged - ROUGH, 1), p.MEMORY)


@kernel
def _learn(cell: np.record, step: int, at_once: bool) -> None:
    cell.usual += ((cell.error if at_once else min(cell.error, 2 * cell.usual)) - cell.usual) / _rows_known(cell)
    if cell.error <= cell.threshold / 2:
        cell.since = step
    if cell.judged > ROUGH:
        cell.new_peak = max(cell.new_peak, cell.error)
    if at_once or cell.judged % BLOCK == 0:
        cell.peak, cell.old_peak, cell.new_peak = max(cell.peak, cell.old_peak), cell.new_peak, 0
    cell.peak *= 1 - 1 / PEAK_MEMORY


@kernel
def _follow(cell: np.record, moment: np.record, step: int) -> int:
    cell.raised += 1
    cell.largest = max(cell.largest, cell.error)
    cell.calm = cell.calm + 1 if cell.error <= cell.threshold / 2 else 0
    if cell.raised > ACCEPT_AFTER:
        _start_again(cell, moment)
        return ACCEPTED
    if cell.calm < CALM:
        return UNCHANGED
    habit = cycles.is_habit(cell, cell.largest, moment.seen, step)
    cell.raised = 0
    if not habit:
        return CHANGED
    cell.peak = max(cell.peak, cell.largest)
    return ACCEPTED


@kernel
def _blame(cells: Array, errors: Array) -> None:
    """One bad sensor spoils the estimates of its peers too. Raise the one that is furthest out, jumped, or froze."""
    culprit, worst, errors[:] = 0, -1.0, 0
    for c in range(len(cells)):
        cell = cells[c]
        if not cell.raised and cell.error > cell.threshold / 2:
            guilt = min(cell.error / cell.usual, 1e6) * max(cell.suddenness / SUDDEN, min(cell.unchanged / 2, 2.0), 1.0)
            if guilt > worst:
                culprit, worst = c, guilt
            cell.largest, cell.error = cell.error, cell.usual
            cell.new_peak = cell.old_peak = 0
    cells[culprit].raised, cells[culprit].calm, cells[culprit].error = 1, 0, cells[culprit].largest


@kernel
def _start_again(cell: np.record, moment: np.record) -> None:
    """Learn the channel's relation to the others anew."""
    moment.rows = cell.raised = cell.judged = cell.peak = cell.old_peak = cell.new_peak = 0
    moment.value = cell.reading
