"""A channel's latest readings, its usual step, and the sudden lasting moves among its steps."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.monitor.detectors import charts
from streamforecast.monitor.detectors.base import records

SIDE = 4  # Readings on each side of a jump. A shorter spike is not one.
SIGMAS, MARGIN = 5.0, 3.0  # A jump is unheard of beyond so many usual steps, and so many times the largest so far.
SPIKE = 3.0  # A reading counts as at most this many usual steps from the median of the five around it.
MEMORY = 512.0  # Steps over which the usual step fades.


def paces(channels: int) -> Array:
    """`usual` is the RMS step, `quantum` the least, `wildest` the most. `pending` is a jump that is not yet a habit."""
    zeros = ("seen", "step", "unbroken", "known", "usual", "largest", "second_largest", "pending", "pending_age")
    return records(channels, quantum=np.inf, wildest=0, **dict.fromkeys(zeros, 0))


@kernel
def push(pace: np.record, recent: Array, value: float, step: int) -> None:
    """`recent` holds 2 * SIDE readings, newest first."""
    pace.unbroken = pace.unbroken + 1 if step - pace.step <= 2 else 1
    pace.seen, pace.step = pace.seen + 1, step
    for i in range(len(recent) - 1, 0, -1):
        recent[i] = recent[i - 1]
    recent[0] = value
    if value != recent[1] and pace.seen > 1:
        pace.quantum = min(pace.quantum, abs(value - recent[1]))


@kernel
def despiked(pace: np.record, r: Array) -> float:
    middle = charts.median(r[0], r[1], r[2], r[3], r[4])
    return middle + clip(r[2] - middle, SPIKE * pace.usual)


@kernel
def roughness(r: Array) -> float:
    return charts.median(abs(r[0] - r[1]), abs(r[1] - r[2]), abs(r[2] - r[3]), abs(r[3] - r[4]), abs(r[4] - r[5]))


@kernel
def find(pace: np.record, r: Array) -> float:
    """The step in the middle of the recent readings, if it parts them into two level or parallel halves; else 0."""
    step = r[SIDE - 1] - r[SIDE]
    if pace.unbroken < 2 * SIDE or abs(step) <= 2 * pace.usual:
        return 0.0
    for slope in (0.0, (r[0] - r[3] + r[4] - r[7]) / 6):
        size = (r[0] + r[1] + r[2] + r[3] - r[4] - r[5] - r[6] - r[7]) / SIDE - SIDE * slope
        parted = abs(slope) < abs(size) / 3 and (step - slope) / size > 0.7
        for new in range(SIDE):
            for old in range(SIDE, 2 * SIDE):
                parted &= 0.5 < (r[new] - r[old] - slope * (old - new)) / size < 1.5
        if parted:
            return size if abs(size) < abs(step) else step
    return 0.0


@kernel
def is_unheard_of(pace: np.record, jump: float) -> bool:
    """Noise alone makes small jumps, so the margin is taken on what the largest has had beyond them.

    Weather and loads have far larger steps than their usual ones, and those count like jumps.
    """
    noise = SPIKE * pace.usual
    record = max(pace.largest, pace.wildest)
    return abs(jump) > max(SIGMAS * pace.usual, noise + MARGIN * (record - noise), least_change(pace))


@kernel
def undoes(pace: np.record, jump: float, earlier: float) -> bool:
    """Half of the way back is enough, unless noise alone could have done that."""
    share = -jump / earlier
    return share > (0.5 if abs(jump) > SIGMAS * pace.usual else 0.7)


@kernel
def last_digit(pace: np.record) -> float:
    return 1.5 * pace.quantum


@kernel
def least_change(pace: np.record) -> float:
    """What is never an anomaly: a flip of the last digit, or a switch between the levels of an on-off load."""
    switches = pace.second_largest > SIGMAS * pace.usual
    return max(last_digit(pace), 1.3 * pace.second_largest if switches else 0.0)


@kernel
def learn(pace: np.record, recent: Array, jump: float, in_doubt: bool) -> None:
    """A jump becomes a habit a block late, in case it proves to be the start of a fault. Noise `in_doubt` waits too."""
    pace.pending_age += 1
    if abs(jump) > max(SPIKE * pace.usual, abs(pace.pending)) or pace.pending_age == charts.BLOCK:
        tolerate(pace, pace.pending)
        pace.pending, pace.pending_age = jump, 0
    pace.largest *= 1 - 1 / charts.PEAK_MEMORY
    pace.second_largest *= 1 - 1 / charts.PEAK_MEMORY

    if in_doubt or abs(jump) > SIGMAS * pace.usual > 0:  # The switches of an on-off load say nothing of its noise.
        return
    size, typical = abs(recent[SIDE - 1] - recent[SIDE]), roughness(recent)
    if pace.known == 0 or 0 < 1000 * typical < pace.usual:  # The start, or a wild reading has got in.
        pace.usual, pace.known = typical, SIDE
    pace.known = min(pace.known + 1, MEMORY)
    size = min(size, 2 * SIGMAS * pace.usual) if pace.usual > 0 else size
    lasting = min(abs(recent[SIDE - 2] - recent[SIDE]), abs(recent[SIDE - 1] - recent[SIDE + 1]))
    wild = min(size, max(lasting, size / 2))  # A spike counts half.
    pace.wildest = min(max(pace.wildest * (1 - 1 / charts.PEAK_MEMORY), wild), 4 * SIGMAS * max(pace.usual, typical))
    pace.usual = np.sqrt(pace.usual**2 + (size**2 - pace.usual**2) / pace.known)


@kernel
def tolerate(pace: np.record, jump: float) -> None:
    pace.second_largest = max(pace.second_largest, min(pace.largest, abs(jump)))
    pace.largest = max(pace.largest, abs(jump))
