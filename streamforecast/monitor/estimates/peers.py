"""Least-squares estimates of each channel from the few others that tell most about it, for all channels at once.

One running covariance matrix serves them all, so a channel can be refitted at any time without a peer that has failed.
"""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch
from streamforecast.monitor.table import IGNORED, records

PEERS = 4
MEMORY = 2000.0
REFIT_EVERY = 32
LEAST_ROWS = 16
RELEARNED_ROWS = 128.0  # What all that is known counts for, once a relation has changed.
LEAST_GAIN = 0.03  # The share of the remaining variance that one more peer must explain.
WILD = 8.0  # A value is learned as if it were at most this many standard deviations from the mean.


def moments(channels: int) -> Array:
    """`value` is the latest reading, or its stand-in while the channel is `out`."""
    return records(channels, seen=0, rows=0, mean=0, value=np.nan, previous=np.nan, out=0, unexplained=0)


@kernel
def learn(moments: Array, covariance: Array) -> None:
    """Take the latest values. A stand-in keeps the matrix consistent, and leaves the fit that made it unchanged."""
    size = len(moments)
    deviations, rates = scratch(size, np.float64), scratch(size, np.float64)
    for c in range(size):
        moment, spread, deviations[c], rates[c] = moments[c], np.sqrt(covariance[c, c]), 0, 0
        if moment.seen > IGNORED:
            moment.rows = min(moment.rows + 1, MEMORY)
            deviation, rates[c] = moment.value - moment.mean, 1 / moment.rows
            if moment.rows > LEAST_ROWS and (spread > 0 or abs(moment.value - moment.previous) > abs(deviation) / 2):
                deviation = clip(deviation, WILD * spread)
            moment.mean += rates[c] * deviation
            deviations[c] = deviation * np.sqrt(1 - rates[c])
        moment.previous = moment.value
    for c in range(size):
        line, deviation, rate = covariance[c], deviations[c], rates[c]
        for other in range(size):
            line[other] += max(rate, rates[other]) * (deviation * deviations[other] - line[other])


@kernel
def relearn(c: int, moments: Array, value: float) -> None:
    """Take channel c's value in place of its stand-in, as normal.

    All channels forget alike. Covariances over unlike spans of time contradict each other, and give wild slopes.
    """
    moments[c].mean += value - moments[c].value
    moments[c].value = value
    for other in range(len(moments)):
        moments[other].rows = min(moments[other].rows, RELEARNED_ROWS)


@kernel
def fit(c: int, moments: Array, covariance: Array, peers: Array, slopes: Array) -> float:
    """Choose the peers of channel c greedily, by a pivoted Cholesky factor. Return the variance left unexplained."""
    size, chosen = len(moments), 0
    factor, shared, own = scratch((PEERS, size), np.float64), scratch(size, np.float64), scratch(size, np.float64)
    for other in range(size):
        shared[other], own[other] = covariance[c, other], covariance[other, other]
    while chosen < PEERS:
        best, gain = -1, LEAST_GAIN * max(own[c], 1e-12 * covariance[c, c])
        for other in range(size):
            usable = other != c and not moments[other].out and moments[other].rows >= LEAST_ROWS
            if usable and own[other] > 1e-6 * covariance[other, other]:
                explained = shared[other] / own[other] * shared[other]
                if explained > gain:
                    best, gain = other, explained
        if best < 0:
            break
        root, line = np.sqrt(own[best]), factor[chosen]
        slopes[chosen], peers[chosen] = shared[best] / root, best
        for other in range(size):
            line[other] = covariance[best, other]
            for k in range(chosen):
                line[other] -= factor[k, best] * factor[k, other]
            line[other] /= root
            shared[other] -= slopes[chosen] * line[other]
            own[other] -= line[other] ** 2
        chosen += 1
    peers[chosen:] = -1
    for k in range(chosen - 1, -1, -1):
        for later in range(k + 1, chosen):
            slopes[k] -= factor[k, peers[later]] * slopes[later]
        slopes[k] /= factor[k, peers[k]]
    return max(own[c], 0.0)


@kernel
def estimate(c: int, moments: Array, peers: Array, slopes: Array) -> float:
    if moments[c].rows < LEAST_ROWS:
        return np.nan
    total = moments[c].mean
    for k in range(PEERS):
        if peers[k] >= 0:
            total += slopes[k] * (moments[peers[k]].value - moments[peers[k]].mean)
    return total


@kernel
def reach(moments: Array, covariance: Array, peers: Array) -> float:
    """How far out the farthest peer is, in standard deviations."""
    farthest = 0.0
    for peer in peers:
        if peer >= 0:
            farthest = max(farthest, abs(moments[peer].value - moments[peer].mean) / np.sqrt(covariance[peer, peer]))
    return farthest
