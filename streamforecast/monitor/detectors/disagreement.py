"""A sensor departs from its virtual sensor: the estimate from the inputs and the other channels."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import State
from streamforecast.model.prepare.kinds import GAUGE, RATE
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors import charts
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.estimates import peers as p
from streamforecast.monitor.estimates.regressed import RegressedEstimates
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.table import ESTIMATE, EXPLAINED, RESIDUAL, SIGNAL, TOLERANCE, VALUE, WARM_UP, records

TRUSTED = 0.5  # An estimate is trusted if its RMS error has been under this share of the plain mean's.
NOTICEABLE = 0.2  # The share of the channel's spread that an error must reach.
FAMILIAR = 2.5  # An error counts for less where a peer is beyond this many standard deviations.
ROUGH = 64  # The first estimates, whose errors say little of the later ones.
WORSE = 2.0  # A fit that leaves this many times its usual variance has lost a peer, and its errors count for less.
OUT_AFTER = 3  # Rows for which a missing peer's last value is used, before the others are refitted without it.
SUDDEN = 3.0  # A step of more than this many usual steps points at its channel as the culprit.


class Sensors(NamedTuple):
    """`moments` to `slopes` are those of peers.py, and the rest those of charts.py."""

    stats: Array
    moments: Array
    covariance: Array
    peers: Array
    slopes: Array
    episodes: Array
    banks: Array
    recent: Array


class DisagreementDetector(Detector):
    kind = "disagreement"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        size = len(self._names) if context.virtual and len(self._names) > 1 else 0
        self._estimated = np.isin(context.kinds, (GAUGE, RATE))
        counts = ("missing", "unchanged", "usual_step", "suddenness", "judged", "misfit", "unexplained", "excess")
        self.sensors = Sensors(
            records(size, *counts, residual=np.nan, estimate=np.nan, scatter=1),
            *(p.moments(size), np.zeros((size, size)), np.full((size, p.PEERS), -1), np.zeros((size, p.PEERS))),
            *(charts.episodes(size), charts.banks(size), charts.windows(size)),
        )
        self._used, other = size > 0, size and context.virtual != "linear"
        self.regressed = RegressedEstimates(self._estimated, str(context.virtual)) if other else None

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        stats, moments, covariance, peers, slopes, episodes, banks, recent = self.sensors
        yield call(_estimate, stats, moments, covariance, peers, slopes, episodes, row.table, row.step)
        if self.regressed:
            yield partial(self._regress, self.regressed, row.table)
        learned, judged = (stats, moments, covariance, peers, episodes, banks, recent), self._judged & self._estimated
        yield call(_judge, self.flags, *learned, judged, row.table, row.step, row.patience).then(raised)
        yield call(_stand_in, stats, moments, covariance, episodes, self._estimated, row.table)

    def _regress(self, regressed: RegressedEstimates, table: Array) -> None:
        stats, moments, *_, episodes, _, _ = self.sensors
        doubtful = (stats["judged"] > WARM_UP) & (stats["excess"] > charts.NEAR)
        sound = (stats["missing"] == 0) & (episodes["rows"] == 0) & ~doubtful
        regressed.step(moments["value"], sound, table[ESTIMATE])

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.regressed and not self.regressed.resumed:
            self.sensors.stats["judged"] = 0

    def accept(self) -> None:
        stats, moments, *_, episodes, banks, _ = self.sensors
        for c in np.flatnonzero(episodes["rows"]).tolist():
            charts.end(self.flags[c], episodes[c], banks[c], True, False)
            _start_again(c, stats, moments, episodes)

    def describe(self, c: int, now: Moment) -> Description:
        seen, expected = float(self.flags["value"][c]), float(self.sensors.stats["estimate"][c])
        message = "{} disagrees with the other sensors: it reads {}, where they imply {}"
        return Description(message.format(self._names[c], *figures(seen, expected)), expected, seen)


@kernel
def _estimate(
    stats: Array,
    moments: Array,
    covariance: Array,
    peers: Array,
    slopes: Array,
    episodes: Array,
    table: Array,
    step: int,
) -> None:
    """Of the residuals, for now."""
    for c in range(len(stats)):
        stat, moment, residual = stats[c], moments[c], table[RESIDUAL, c]
        stat.missing = stat.missing + 1 if np.isnan(residual) else 0
        moment.out = stat.missing >= OUT_AFTER or episodes[c].rows > 0
        if not stat.missing:
            _note_step(stat, residual)
            moment.seen += 1
            moment.value = moment.value if moment.out else residual
    for c in range(len(stats)):
        stale = (step + c) % p.REFIT_EVERY == 0 or moments[c].rows == p.LEAST_ROWS
        for k in range(p.PEERS):
            stale |= peers[c, k] >= 0 and moments[peers[c, k]].out > 0
        if stale:
            moments[c].unexplained = p.fit(c, moments, covariance, peers[c], slopes[c])
        table[ESTIMATE, c] = p.estimate(c, moments, peers[c], slopes[c])


@kernel
def _note_step(stat: np.record, residual: float) -> None:
    size = abs(residual - stat.residual)
    stat.residual, stat.suddenness = residual, 0.95 * stat.suddenness
    stat.unchanged = stat.unchanged + 1 if size == 0 else 0
    if size > 0:
        steps = min(size / stat.usual_step, 100.0) if stat.usual_step > 0 else 1.0
        stat.suddenness = max(stat.suddenness, steps)
        stat.usual_step = stat.usual_step * (1 + (min(steps, SUDDEN) - 1) / 32) if stat.usual_step > 0 else size


@kernel
def _judge(
    flags: Array,
    stats: Array,
    moments: Array,
    covariance: Array,
    peers: Array,
    episodes: Array,
    banks: Array,
    recent: Array,
    judged: Array,
    table: Array,
    step: int,
    patience: float,
) -> bool:
    raised = alarmed = False
    for c in range(len(stats)):
        flag, stat, moment, episode = flags[c], stats[c], moments[c], episodes[c]
        complete, stat.excess = judged[c] and not stat.missing and not np.isnan(table[ESTIMATE, c]), 0
        for k in range(p.PEERS):
            peer = peers[c, k]  # One that has just joined makes for a rough fit.
            complete &= peer < 0 or (stats[peer].missing == 0 and moments[peer].rows >= min(moment.rows / 2, WARM_UP))
        lost = moment.unexplained > max(WORSE * stat.unexplained, TRUSTED**2 * covariance[c, c])
        complete &= episode.rows > 0 or stat.judged <= WARM_UP or not lost or stat.misfit > TRUSTED**2 * stat.scatter
        stat.judged += complete
        if complete and stat.judged > ROUGH:
            flag.value, stat.estimate = table[SIGNAL, c], table[ESTIMATE, c] + table[EXPLAINED, c]
            error, spread = stat.residual - table[ESTIMATE, c], np.sqrt(covariance[c, c])
            worse = moment.unexplained / stat.unexplained if moment.unexplained > WORSE * stat.unexplained > 0 else 1.0
            leeway = 1.0 if episode.rows else max(p.reach(moments, covariance, peers[c]) / FAMILIAR, 1.0)
            judging = stat.judged > WARM_UP and stat.misfit < TRUSTED**2 * stat.scatter
            scaled, least = error / leeway / np.sqrt(worse), NOTICEABLE * spread
            excess = charts.follow(
                episode, banks[c], recent[c], scaled, (max(least, table[TOLERANCE, c]), least), judging, step
            )
            if episode.rows:
                if charts.proceed(flag, episode, banks[c], patience, False):
                    _start_again(c, stats, moments, episodes)
            else:
                stat.excess = excess * judging
                alarmed |= stat.excess > 1
                _score(stat, moment, error, spread)
                charts.learn(episode, banks[c], judging)
        elif episode.rows and not stat.missing:  # The time until it is accepted runs while a peer is missing, too.
            episode.rows += 1
        raised |= episode.rows > 0
    if alarmed:
        _blame(flags, stats, peers, episodes, banks, recent)
    return raised or alarmed


@kernel
def _score(stat: np.record, moment: np.record, error: float, spread: float) -> None:
    """Compare the estimate with the plain mean. Rare bursts inflate the spread, and would flatter any estimate."""
    misfit = min(abs(error) / spread, 2.0) if spread > 0 else 1.0
    scatter = min(abs(stat.residual - moment.mean) / spread, 2.0) if spread > 0 else 1.0
    rate = 1 / min(stat.judged - ROUGH, p.MEMORY)
    stat.misfit += rate * (misfit**2 - stat.misfit)
    stat.scatter += rate * (scatter**2 - stat.scatter)
    stat.unexplained += rate * (moment.unexplained - stat.unexplained)


@kernel
def _blame(flags: Array, stats: Array, peers: Array, episodes: Array, banks: Array, recent: Array) -> None:
    """One bad sensor spoils the estimates of its peers too. Raise the one that is furthest out, jumped, or froze."""
    culprit, worst = 0, -1.0
    for c in range(len(stats)):
        stat = stats[c]
        suspicion = stat.excess * max(stat.suddenness / SUDDEN, min(stat.unchanged / 2, 2.0), 1.0)
        if stat.excess > charts.NEAR and suspicion > worst:
            culprit, worst = c, suspicion
    for c in range(len(stats)):
        spoiled = stats[c].excess > charts.NEAR
        for peer in peers[c]:
            spoiled |= peer == culprit
        if c == culprit:
            charts.begin(flags[c], episodes[c], banks[c])
        elif spoiled and not episodes[c].rows:
            charts.discard(banks[c])
            recent[c] = banks[c, 0].baseline


@kernel
def _start_again(c: int, stats: Array, moments: Array, episodes: Array) -> None:
    """Learn the channel's relation to the others anew."""
    p.relearn(c, moments, stats[c].residual)
    stats[c].judged, episodes[c].seen, episodes[c].era = 0, 0, charts.FIRST_ERA


@kernel
def _stand_in(stats: Array, moments: Array, covariance: Array, episodes: Array, estimated: Array, table: Array) -> None:
    """A sensor that disagrees keeps its reading in VALUE, as it may be the one that is right."""
    for c in range(len(stats)):
        if (stats[c].missing or episodes[c].rows) and not np.isnan(table[ESTIMATE, c]):
            moments[c].value = table[ESTIMATE, c]
        table[ESTIMATE, c] = table[ESTIMATE, c] + table[EXPLAINED, c] if estimated[c] else np.nan
        if np.isnan(table[SIGNAL, c]) and not np.isnan(table[ESTIMATE, c]):
            table[VALUE, c] = table[ESTIMATE, c]
    p.learn(moments, covariance)
