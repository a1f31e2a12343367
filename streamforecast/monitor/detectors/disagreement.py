"""Virtual sensors: each channel estimated from the others, and a flag for a sensor that disagrees with its estimate."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.state import State
from streamforecast.model.prepare.kinds import GAUGE, RATE
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors import cycles
from streamforecast.monitor.detectors import peers as p
from streamforecast.monitor.detectors.base import (
    ACCEPT_AFTER,
    ACCEPTED,
    CHANGED,
    UNCHANGED,
    WARM_UP,
    Detector,
    Observation,
    Setup,
    records,
)
from streamforecast.monitor.detectors.charts import PEAK_MARGIN, PEAK_MEMORY, median
from streamforecast.monitor.detectors.regressed import RegressedEstimates
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.report import ESTIMATE, SIGNAL, VALUE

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


class DisagreementDetector(Detector):
    kind = "disagreement"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        kinds = setup.kinds
        size = len(kinds)
        self._estimated = np.isin(kinds, (GAUGE, RATE))
        self.moments, self.covariance = p.moments(size), np.zeros((size, size))
        self.peers, self.slopes = np.full((size, p.PEERS), -1), np.zeros((size, p.PEERS))
        self._wanted = setup.virtual is not None and size > 1
        self.regressed = (
            RegressedEstimates(self._estimated, str(setup.virtual))
            if self._wanted and setup.virtual != "linear"
            else None
        )
        self.errors = np.zeros((size, 5))
        readings = ("missing", "unchanged", "usual_step", "suddenness")
        errors = ("judged", "error", "usual", "misfit", "new_peak", "old_peak", "peak", "threshold")
        flag = ("raised", "since", "calm", "largest", *cycles.FIELDS)
        self.stats = records(
            size, reading=np.nan, estimate=np.nan, scatter=1, **dict.fromkeys(readings + errors + flag, 0)
        )

    def step(self, row: Observation) -> bool:
        if not self._wanted:
            return False
        table, step, stats = row.table, row.step, self.stats
        _estimate(self.stats, self.moments, self.covariance, self.peers, self.slopes, self.errors, table, step)
        if self.regressed:
            doubtful = (stats["judged"] > WARM_UP) & (stats["error"] > stats["threshold"] / 2)
            sound = ~np.isnan(table[SIGNAL]) & (stats["raised"] == 0) & ~doubtful
            self.regressed.step(self.moments["value"], sound, table[ESTIMATE])
        return self._mirror(
            stats,
            _judge(self.stats, self.moments, self.covariance, self.peers, self.errors, self._estimated, table, step),
            row,
        )

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.regressed and not self.regressed.resumed:
            self.stats["judged"] = 0

    def accept(self) -> None:
        super().accept()
        for c in np.flatnonzero(self.stats["raised"]):
            _start_again(self.stats[c], self.moments[c])

    def describe(self, c: int, now: Moment) -> Description:
        seen, expected = float(self.stats[c]["reading"]), float(self.stats[c]["estimate"])
        message = "{} disagrees with the other sensors: it reads {}, where they imply {}"
        return Description(message.format(self._names[c], *figures(seen, expected)), expected, seen)


@kernel
def _estimate(
    stats: Array,
    moments: Array,
    covariance: Array,
    peers: Array,
    slopes: Array,
    errors: Array,
    table: Array,
    step: int,
) -> None:
    for c in range(len(stats)):
        stat, moment, signal = stats[c], moments[c], table[SIGNAL, c]
        stat.missing = stat.missing + 1 if np.isnan(signal) else 0
        moment.out = stat.missing >= OUT_AFTER or stat.raised > 0
        if not stat.missing:
            _note_step(stat, signal)
            moment.seen += 1
            moment.value = moment.value if moment.out else signal
    for c in range(len(stats)):
        stale = (step + c) % p.REFIT_EVERY == 0 or moments[c].rows == p.LEAST_ROWS
        for k in range(p.PEERS):
            stale |= peers[c, k] >= 0 and moments[peers[c, k]].out > 0
        if stale:
            _refit(
                stats[c], moments[c], errors[c], covariance[c, c], p.fit(c, moments, covariance, peers[c], slopes[c])
            )
        table[ESTIMATE, c] = p.estimate(c, moments, peers[c], slopes[c])


@kernel
def _note_step(stat: np.record, signal: float) -> None:
    size = abs(signal - stat.reading)
    stat.reading, stat.suddenness = signal, 0.95 * stat.suddenness
    stat.unchanged = stat.unchanged + 1 if size == 0 else 0
    if size > 0:
        steps = min(size / stat.usual_step, 100.0) if stat.usual_step > 0 else 1.0
        stat.suddenness = max(stat.suddenness, steps)
        stat.usual_step = stat.usual_step * (1 + (min(steps, SUDDEN) - 1) / 32) if stat.usual_step > 0 else size


@kernel
def _refit(stat: np.record, moment: np.record, errors: Array, variance: float, unexplained: float) -> None:
    """Other peers make other errors: where a good one has gone or come back, expect that much more or less."""
    if stat.judged > ROUGH and not moment.unexplained / 1.5 <= unexplained <= 1.5 * moment.unexplained:
        usual = np.sqrt(unexplained)
        factor = min(usual / stat.usual, 1.0) if stat.usual > 0 else 1.0
        stat.misfit = max(stat.misfit * factor**2, stat.scatter * unexplained / variance)
        stat.usual, stat.error, errors[:] = usual, stat.error * factor, 0
        stat.new_peak, stat.old_peak, stat.peak = (
            stat.new_peak * factor,
            stat.old_peak * factor,
            stat.peak * factor,
        )
    moment.unexplained = unexplained


@kernel
def _judge(
    stats: Array,
    moments: Array,
    covariance: Array,
    peers: Array,
    errors: Array,
    estimated: Array,
    table: Array,
    step: int,
) -> int:
    outcome, alarmed = UNCHANGED, False
    for c in range(len(stats)):
        stat, spread, e = stats[c], np.sqrt(covariance[c, c]), errors[c]
        complete = not stat.missing
        for k in range(p.PEERS):
            complete &= peers[c, k] < 0 or stats[peers[c, k]].missing == 0
        if estimated[c] and complete and not np.isnan(table[ESTIMATE, c]):
            stat.estimate, stat.judged = table[ESTIMATE, c], stat.judged + 1
            leeway = 1.0 if stat.raised else max(p.reach(moments, covariance, peers[c]) / FAMILIAR, 1.0)
            e[int(stat.judged) % len(e)] = abs(stat.reading - stat.estimate) / leeway
            stat.threshold = max(GROWTH * stat.usual, NOTICEABLE * spread, PEAK_MARGIN * stat.peak)
            error = median(e[0], e[1], e[2], e[3], e[4])
            stat.error += (min(error, 100 * stat.threshold) - stat.error) / SPAN
            if not stat.raised:
                _score(stat, moments[c].mean, spread)
            if stat.raised:
                outcome = max(outcome, _follow(stat, moments[c], step))
            elif moments[c].rows > WARM_UP and stat.judged > BLOCK and stat.misfit < TRUSTED**2 * stat.scatter:
                alarmed |= stat.error > stat.threshold
                _learn(stat, step, False)
            else:
                _learn(stat, step, True)
    if alarmed:
        _blame(stats, errors)
        outcome = max(outcome, CHANGED)
    for c in range(len(stats)):
        if (stats[c].missing or stats[c].raised) and not np.isnan(table[ESTIMATE, c]):
            moments[c].value = table[ESTIMATE, c]
        if not estimated[c]:
            table[ESTIMATE, c] = np.nan
        elif stats[c].missing and not np.isnan(table[ESTIMATE, c]):  # One that disagrees may be the one that is right.
            table[VALUE, c] = table[ESTIMATE, c]
    p.learn(moments, covariance)
    return outcome


@kernel
def _score(stat: np.record, mean: float, spread: float) -> None:
    """Compare the estimate with the plain mean. Rare bursts inflate the spread, and would flatter any estimate."""
    misfit = min(abs(stat.reading - stat.estimate) / spread, 2.0) if spread > 0 else 1.0
    scatter = min(abs(stat.reading - mean) / spread, 2.0) if spread > 0 else 1.0
    stat.misfit += (misfit**2 - stat.misfit) / _rows_known(stat)
    stat.scatter += (scatter**2 - stat.scatter) / _rows_known(stat)


@kernel
def _rows_known(stat: np.record) -> float:
    return min(max(stat.judged - ROUGH, 1), p.MEMORY)


@kernel
def _learn(stat: np.record, step: int, at_once: bool) -> None:
    stat.usual += ((stat.error if at_once else min(stat.error, 2 * stat.usual)) - stat.usual) / _rows_known(stat)
    if stat.error <= stat.threshold / 2:
        stat.since = step
    if stat.judged > ROUGH:
        stat.new_peak = max(stat.new_peak, stat.error)
    if at_once or stat.judged % BLOCK == 0:
        stat.peak, stat.old_peak, stat.new_peak = max(stat.peak, stat.old_peak), stat.new_peak, 0
    stat.peak *= 1 - 1 / PEAK_MEMORY


@kernel
def _follow(stat: np.record, moment: np.record, step: int) -> int:
    stat.raised += 1
    stat.largest = max(stat.largest, stat.error)
    stat.calm = stat.calm + 1 if stat.error <= stat.threshold / 2 else 0
    if stat.raised > ACCEPT_AFTER:
        _start_again(stat, moment)
        return ACCEPTED
    if stat.calm < CALM:
        return UNCHANGED
    habit = cycles.is_habit(stat, stat.largest, moment.seen, step)
    stat.raised = 0
    if not habit:
        return CHANGED
    stat.peak = max(stat.peak, stat.largest)
    return ACCEPTED


@kernel
def _blame(stats: Array, errors: Array) -> None:
    """One bad sensor spoils the estimates of its peers too. Raise the one that is furthest out, jumped, or froze."""
    culprit, worst, errors[:] = 0, -1.0, 0
    for c in range(len(stats)):
        stat = stats[c]
        if not stat.raised and stat.error > stat.threshold / 2:
            suspicion = min(stat.error / stat.usual, 1e6) * max(
                stat.suddenness / SUDDEN, min(stat.unchanged / 2, 2.0), 1.0
            )
            if suspicion > worst:
                culprit, worst = c, suspicion
            stat.largest, stat.error = stat.error, stat.usual
            stat.new_peak = stat.old_peak = 0
    stats[culprit].raised, stats[culprit].calm, stats[culprit].error = 1, 0, stats[culprit].largest


@kernel
def _start_again(stat: np.record, moment: np.record) -> None:
    """Learn the channel's relation to the others anew."""
    moment.rows = stat.raised = stat.judged = stat.peak = stat.old_peak = stat.new_peak = 0
    moment.value = stat.reading
