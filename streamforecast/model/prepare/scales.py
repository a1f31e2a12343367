"""Robust scales of each channel. They come from a window, so that any outlier is wholly forgotten in the end."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch

SPAN = 512
REFRESH, YOUNG = 16, 64  # Rows between two refreshes, and the age up to which every row has one.
CALM_ROWS = 8
WINSOR = 10.0
ITERATIONS, TOLERANCE = 16, 0.1
JUMP = 20.0  # A step of this many typical ones is a surprise.
RECURS_WITHIN, SIMILAR = (
    4096,
    3.0,
)  # A jump that comes again within so many rows, and this factor of its size, is a pulse.
ROUNDING, TINY = 1e-15, 1e-100
FILL_NOISE, LEAST_MOVE = 1e-13, 1e-90  # A constant channel's fills differ from it by rounding, which is no move.


class Scales(NamedTuple):
    """`History` explains the first six."""

    move: Array
    scale: Array
    calm: Array
    centre: Array
    spread: Array
    pulse: Array
    jump: Array  # The last one away from the centre,
    since_jump: Array  # and the rows since then.


def new_scales(channels: int) -> Scales:
    scales = Scales(*np.zeros((len(Scales._fields), channels)))
    scales.scale[:] = scales.calm[:] = scales.spread[:] = 1
    return scales


@kernel
def note_jump(scales: Scales, c: int, series: Array, measured: bool) -> None:
    scales.since_jump[c] += 1
    if scales.since_jump[c] >= RECURS_WITHIN:
        scales.pulse[c] = scales.jump[c] = 0
    jump, outward = series[-1] - series[-2], abs(series[-1] - scales.centre[c]) > abs(series[-2] - scales.centre[c])
    if measured and outward and abs(jump) > JUMP * max(scales.move[c], scales.spread[c]):
        if 1 / SIMILAR < scales.jump[c] / jump < SIMILAR:
            scales.pulse[c] = abs(jump)
        scales.jump[c], scales.since_jump[c] = jump, 0


@kernel
def rescale(scales: Scales, c: int, series: Array, measured: Array, age: int) -> None:
    """Refresh a channel if it is its turn, or it is young, or it was just surprised or is back from a gap."""
    move, scale, calm, centre, spread = scales.move, scales.scale, scales.calm, scales.centre, scales.spread
    surprised = abs(series[-1] - series[-2]) > JUMP * move[c]
    if not (measured[-1] and (surprised or age < YOUNG or (age + c) % REFRESH == 0 or not measured[-2])):
        return
    span, sizes = min(age, SPAN), scratch(SPAN, np.float64)
    recent, real, count = series[-span:], measured[-span:], 0
    for t in range(span):
        count += real[t]
    moves = _distances(recent, series[-span - 1 :], real, sizes)
    if moves == 0:  # A stuck channel keeps the scales that it had.
        centre[c] = recent[span - 1]
        if move[c] == 0:
            scale[c] = calm[c] = spread[c] = max(ROUNDING * abs(recent[0]), TINY)
        return
    # The few rows after an outage say little, so they move the scales only part of the way.
    trust = min(2 * count / span, 1.0) if move[c] > 0 else 1.0
    settled = move[c] > 0 and span > 2 * WINSOR
    move[c] = _winsorised_mean(sizes[:span], moves, move[c], trust)
    scale[c] = max(move[c] * np.sqrt(moves / count), TINY)
    _distances(recent, series[-span - CALM_ROWS :], real, sizes)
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
        size = abs(recent[t] - earlier[t])
        sizes[t] = (real[t] & (size > max(FILL_NOISE * abs(recent[t]), LEAST_MOVE))) * size
        moves += sizes[t] > 0
    return moves


@kernel
def _winsorised_mean(sizes: Array, count: int, guess: float, trust: float) -> float:
    """Move from a guess toward the m for which m = sum(min(sizes, WINSOR * m)) / count."""
    mean = guess if guess > 0 else np.inf
    for _ in range(ITERATIONS):
        total = 0.0
        for t in range(len(sizes)):
            total += min(sizes[t], WINSOR * mean)
        previous, mean = mean, total / count
        if abs(mean - previous) <= TOLERANCE * mean:
            break
    return mean if trust == 1 else guess * (mean / guess) ** trust
