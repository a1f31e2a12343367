"""Robust scales of each channel. They come from a window, so that any outlier is wholly forgotten in the end."""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel

SPAN = 512
REFRESH = 16
CALM_ROWS = 8
WINSOR = 10.0
SPIKE = 20.0  # A step of this many typical ones is a surprise.
TINY = 1e-100
MOVE, SCALE, CALM, CENTRE, SPREAD = range(5)


@allocating_kernel
def rescale(values: Array, measured: Array, end: int, age: Array, scales: Array) -> None:
    """Refresh the channels whose turn it is, the young ones, and those just surprised or back from a gap."""
    move, scale, calm, centre, spread = scales[MOVE], scales[SCALE], scales[CALM], scales[CENTRE], scales[SPREAD]
    sizes = np.empty(SPAN)
    for c in range(len(age)):
        surprised = abs(values[c, end - 1] - values[c, end - 2]) > SPIKE * move[c]
        due = age[c] < 4 * REFRESH or (age[c] + c) % REFRESH == 0 or not measured[c, end - 2]
        if not (measured[c, end - 1] and (due or surprised)):
            continue
        span = min(age[c], SPAN)
        recent, real = values[c, end - span : end], measured[c, end - span : end]
        count = 0
        for t in range(span):
            count += real[t]
        moves = _distances(recent, values[c, end - span - 1 : end], real, sizes)
        if moves == 0:  # A stuck channel keeps the scales that it had.
            centre[c] = recent[span - 1]
            if move[c] == 0:
                scale[c] = calm[c] = spread[c] = max(1e-15 * abs(recent[0]), TINY)
            continue
        # The few rows after an outage say little, so they move the scales only part of the way.
        trust = min(2 * count / span, 1.0) if move[c] > 0 else 1.0
        settled = move[c] > 0 and span > 2 * WINSOR
        move[c] = _winsorised_mean(sizes[:span], moves, move[c], trust)
        scale[c] = max(move[c] * np.sqrt(moves / count), TINY)
        _distances(recent, values[c, end - span - CALM_ROWS : end], real, sizes)
        calm[c] = max(_winsorised_mean(sizes[:span], count, max(calm[c], scale[c]), trust), scale[c] / 2)
        origin, reach, shift = centre[c] if settled else recent[0], WINSOR * spread[c] if settled else np.inf, 0.0
        for t in range(span):
            shift += real[t] * clip(recent[t] - origin, reach)
        centre[c] = origin + trust * shift / count
        for t in range(span):
            sizes[t] = real[t] * abs(recent[t] - centre[c])
        spread[c] = max(_winsorised_mean(sizes[:span], count, max(spread[c], scale[c]), trust), scale[c])


@kernel
def _distances(recent: Array, earlier: Array, real: Array, sizes: Array) -> int:
    """Write each measured value's distance from its earlier one, and count those that are not zero."""
    moves = 0
    for t in range(len(recent)):
        sizes[t] = real[t] * abs(recent[t] - earlier[t])
        moves += sizes[t] > 0
    return moves


@kernel
def _winsorised_mean(sizes: Array, count: int, guess: float, trust: float) -> float:
    """Move from a guess toward the m for which m = sum(min(sizes, WINSOR * m)) / count."""
    mean = guess if guess > 0 else np.inf
    for _ in range(16):
        total = 0.0
        for t in range(len(sizes)):
            total += min(sizes[t], WINSOR * mean)
        previous, mean = mean, total / count
        if abs(mean - previous) <= 0.1 * mean:
            break
    return mean if trust == 1 else guess * (mean / guess) ** trust
