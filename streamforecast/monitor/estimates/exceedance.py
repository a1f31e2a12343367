"""The probability of being past a limit at some step of the horizon, by online logistic regression on two clues.

1. The forecast's intervals. They give a chance at each step. The likeliest step counts in full, and each other one by
   how much of its error is new, which the growth of the intervals shows. This is good for a short horizon.
2. The peak that would come if the readings rose as far above the forecast's mean as they did above their own in the
   last horizon. This is better for a long one, whose peak lies far out in tails that no interval describes.

A long horizon gives few outcomes, so the weights start from a fit to many feeds. Outcomes correct them.
"""

import math
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, dot, kernel
from streamforecast.monitor.signals import WILDEST
from streamforecast.monitor.table import records

LEAST_READINGS = 50  # Before these, intervals are guesses.
# The weights of a constant and the two clues, for the shortest and the longest horizon. They are halfway at MIDDLE.
SHORT_WEIGHTS, LONG_WEIGHTS, MIDDLE = (0.0, 1.0, 0.0), (-0.9, 0.0, 0.6), 100
PRIOR_VARIANCES = (0.3, 0.03, 0.03)
OVERLAP = 0.85  # A row's outcome is worth the horizon to the power of minus this.
FADE = 0.002  # The share of the way back to the prior's uncertainty, for each unit of evidence.
PRIOR_MISS, MISS_MEMORY = 0.35, 8.0  # The peak's error: in widths of the interval at first, then over so many horizons.
LOGISTIC_MISS = math.log(4)  # The mean size of a standard logistic variable.
SURE, SUREST = 3.0, 12.0  # In log-odds: beyond the first a clue counts for less and less.
TAIL = 0.05  # The chance of being past the limit at the earliest date, and of not being at the latest.
ODDS, PEAK, MISS, LIMIT = range(4)  # What is kept of a forecast until its outcome is known.


class Exceedance(NamedTuple):
    """A line for each limit. Readings and peaks are multiplied by its side, so that higher is worse."""

    stats: Array  # Records. `lasting` is the longest stay past the limit that is forecast.
    weights: Array
    covariance: Array
    recent: Array  # (limits, horizon), a ring of the readings.
    pending: Array  # (limits, horizon, 4), a ring.
    edge: float  # The log-odds at the end of an interval.
    scratch: tuple[Array, Array, Array]  # Features, gains, and the chance at each step.


def new_exceedance(limits: int, horizon: int, level: float) -> Exceedance:
    outlook, size = ("chance", "steps", "earliest", "latest", "lasting", "expected"), len(SHORT_WEIGHTS)
    prior = np.average([SHORT_WEIGHTS, LONG_WEIGHTS], 0, [MIDDLE, horizon])
    return Exceedance(
        records(limits, "seen", "next_step", "miss", "misses", *outlook, value=np.nan),
        np.tile(prior, (limits, 1)),
        np.tile(np.diag(PRIOR_VARIANCES), (limits, 1, 1)),
        np.full((limits, horizon), np.nan),
        np.full((limits, horizon, 4), np.nan),
        math.log((1 + level) / (1 - level)),
        (np.empty(size), np.empty(size), np.empty(horizon)),
    )


@kernel
def estimate(
    odds: Exceedance, i: int, value: float, band: tuple[Array, Array, Array], limit: float, side: float, step: int
) -> None:
    """Take a reading and its forecast, and fill in `stats[i]`."""
    stat, recent, (point, lower, upper), (features, _, chances) = odds.stats[i], odds.recent[i], band, odds.scratch
    horizon, kept = len(recent), odds.pending[i, step % len(recent)]
    if step != stat.next_step:
        odds.pending[i] = np.nan
    stat.next_step, recent[step % horizon] = step + 1, np.nan
    if not np.isnan(value):
        stat.seen, stat.value, recent[step % horizon] = stat.seen + 1, value, side * clip(value, WILDEST)
    peak, total, count, ahead, width = -np.inf, 0.0, 0, 0.0, 0.0
    for h in range(horizon):
        if not np.isnan(recent[h]):
            peak, total, count = max(peak, recent[h]), total + recent[h], count + 1
        ahead, width = ahead + side * point[h] / horizon, width + (upper[h] - lower[h]) / horizon
    if not np.isnan(kept[ODDS]):
        _settle(odds, i, kept, peak, count == horizon)

    kept[ODDS] = _log_odds(_step_chances(band, limit, side, odds.edge, chances))
    kept[PEAK], kept[LIMIT] = ahead + (peak - total / count if count else 0.0), side * limit
    kept[MISS] = (stat.misses * stat.miss + PRIOR_MISS * width) / (stat.misses + 1)
    _features(kept, features)
    stat.chance = _sigmoid(dot(odds.weights[i], features))
    _date(stat, chances, point)
    if not side * (value - limit) <= 0 or stat.seen < LEAST_READINGS:
        kept[LIMIT] = np.nan  # Nothing is learned of a limit that is already passed.


@kernel
def _settle(odds: Exceedance, i: int, kept: Array, peak: float, whole: bool) -> None:
    """Learn from the forecast of a horizon ago. A gap may have hidden a crossing."""
    stat, horizon, (features, gain, _) = odds.stats[i], float(odds.recent.shape[1]), odds.scratch
    if np.isfinite(peak) and np.isfinite(kept[PEAK]):
        stat.misses = min(stat.misses + 1 / horizon, max(MISS_MEMORY, LEAST_READINGS / horizon))
        miss = min(abs(peak - kept[PEAK]), SUREST * kept[MISS])
        stat.miss += (miss - stat.miss) / (horizon * stat.misses) if np.isfinite(miss) else 0.0
    if not np.isnan(kept[LIMIT]) and (whole or peak > kept[LIMIT]):
        _features(kept, features)
        learn(odds.weights[i], odds.covariance[i], features, peak > kept[LIMIT], horizon**-OVERLAP, gain)


@kernel
def _features(kept: Array, features: Array) -> None:
    distance = LOGISTIC_MISS * (kept[PEAK] - kept[LIMIT]) / (kept[MISS] + 1e-300)
    features[0], features[1] = 1.0, _softened(kept[ODDS])
    features[2] = 0.0 if np.isnan(distance) else _softened(clip(distance, 10 * SUREST))


@kernel
def _step_chances(band: tuple[Array, Array, Array], limit: float, side: float, edge: float, chances: Array) -> float:
    """Fill in the chance at each step, if the error is logistic, and return that of a crossing at any."""
    point, lower, upper = band
    largest, inside, counted = 0.0, 1.0, 0.0
    for h in range(len(point)):
        width, excess = upper[h] - point[h] if limit >= point[h] else point[h] - lower[h], side * (point[h] - limit)
        chances[h] = _sigmoid(edge * excess / width) if 0 < width < np.inf else 1.0 * (excess > 0)
        growth = (upper[h] - lower[h]) / (upper[0] - lower[0])
        fresh = chances[h] / (2 * growth**2 if growth > 1 else 2.0)
        inside *= 1 - fresh
        if chances[h] > largest:
            largest, counted = chances[h], fresh
    return 1 - (1 - largest) * min(inside / (1 - counted), 1.0)


@kernel
def _date(stat: np.record, chances: Array, point: Array) -> None:
    largest, stay = 0.0, 0
    stat.earliest = stat.latest = stat.lasting = 0
    for h, chance in enumerate(chances):
        largest, stay = max(largest, chance), stay + 1 if chance > 0.5 else 0
        stat.lasting = max(stat.lasting, stay)
        stat.earliest = stat.earliest or (h + 1) * (chance >= TAIL)
        stat.latest = stat.latest or (h + 1) * (chance >= 1 - TAIL)
    for h, chance in enumerate(chances):
        stat.steps, stat.expected = h + 1, point[h]
        if chance >= largest / 2:
            break
    stat.earliest = min(stat.earliest or stat.steps, stat.steps)


@kernel
def learn(weights: Array, covariance: Array, features: Array, happened: bool, worth: float, gain: Array) -> None:
    """One Newton step of Bayesian logistic regression. Overlapping horizons make a sample `worth` less than one."""
    chance = _sigmoid(dot(weights, features))
    for i in range(len(weights)):
        gain[i] = dot(covariance[i], features)
    # A surprise counts as evidence too; else a confident mistake would move the weights without bound.
    evidence = worth * max(chance * (1 - chance), (happened - chance) ** 2 / 4)
    damping = 1 / (1 + evidence * dot(features, gain))
    for i in range(len(weights)):
        weights[i] += worth * (happened - chance) * damping * gain[i]
        for j in range(len(weights)):
            covariance[i, j] -= evidence * damping * gain[i] * gain[j]
            covariance[i, j] += FADE * evidence * ((i == j) * PRIOR_VARIANCES[i] - covariance[i, j])


@kernel
def _sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-clip(x, 3 * SUREST)))


@kernel
def _softened(log_odds: float) -> float:
    return SURE * np.arcsinh(log_odds / SURE)


@kernel
def _log_odds(chance: float) -> float:
    return clip(np.log(chance / (1 - chance)), SUREST)
