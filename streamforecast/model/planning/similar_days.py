"""What happened at the same local time on the days most like the coming one."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, exp_negative, kernel
from streamforecast.model.planning.scaling import UNIT
from streamforecast.model.planning.timeline import FIRST_INPUT
from streamforecast.model.prepare.calendar import DAY_OFF, TIME_OF_DAY, WEEKDAY

f32 = np.float32
MOST_DAYS = 42
# What a day loses in log weight: by its age, by being a day off or not, by its weekday, by its inputs, and by how
# unlike the present it was at this time of day. The last fades with the steps ahead.
AGE, AGE_DAYS, KIND, OTHER_WEEKDAY, INPUTS, PRESENT, PRESENT_DAYS = 1.5, 5.0, 3.0, 0.5, 2.0, 4.0, 0.5
COMPARED_DAYS, LEVEL_DAYS = 0.1, 0.025  # Over which the present is compared in shape, and in level.
CARRIED, CARRIED_DAYS = 0.7, 0.3  # How much of the difference in level is carried on, and for how long.
ROUNDS, SOFTNESS = 4, 0.25


class Days(NamedTuple):
    """A timeline's rows in use, the rows in a day, and for each channel what the response has found."""

    known: Array
    targets: Array
    start: int
    end: int
    day: float
    scalings: Array  # Of the inputs.
    influence: Array  # Of each input, in usual errors.
    slope: Array


@allocating_kernel
def recall(days: Days, ahead: Array, out: Array, doubt: Array) -> None:
    """Write the soft weighted median of past days into `out`, (channels, horizon), or NaN where there are none.

    `doubt`, (channels, 2, horizon), gets how far they lay below and above it.
    """
    count = min(MOST_DAYS, int((days.end - days.start + len(ahead)) / days.day))
    rows = np.empty((len(ahead) + 1, count), np.int64)
    for k in range(count):
        rows[0, k] = _same_time(days, days.end - 1, days.known[days.end - 1, TIME_OF_DAY], k + 1)
        for h in range(len(ahead)):
            lap = int(h / days.day)  # The nearest days are not past yet.
            rows[h + 1, k] = _same_time(days, days.end + h, ahead[h, TIME_OF_DAY], k + 1 + lap)
    age = AGE * np.log(1 + np.arange(count) / AGE_DAYS)
    unlike, offset = np.empty(count), np.empty(count)
    values, losses, apart = np.empty(count), np.empty(count), np.empty(count)
    for c in range(len(out)):
        _compare_present(days, c, rows[0], unlike, offset)
        for h in range(len(ahead)):
            lap, found, typical = int(h / days.day), 0, 0.0
            present = PRESENT * np.exp(-h / (PRESENT_DAYS * days.day)) * (lap == 0)
            carried = CARRIED * np.exp(-h / (CARRIED_DAYS * days.day)) * (lap == 0)
            for k in range(count):
                row = rows[h + 1, k]
                if row < 0 or np.isnan(days.targets[c, row]):
                    continue
                then = days.known[row]
                trend = days.slope[c] * (days.end + h - row) * (1 - carried)
                values[found] = days.targets[c, row] + carried * offset[k] + trend
                losses[found] = age[k] + present * unlike[k] + KIND * (then[DAY_OFF] != ahead[h, DAY_OFF])
                losses[found] += OTHER_WEEKDAY * (then[WEEKDAY] != ahead[h, WEEKDAY])
                apart[found] = _distance(then, ahead[h], days.scalings, days.influence[c])
                found, typical = found + 1, typical + apart[found]
            for k in range(found):
                losses[k] += INPUTS * apart[k] / (typical / found + 0.3)
            out[c, h], doubt[c, 0, h], doubt[c, 1, h] = _soft_median(values[:found], losses)


@kernel
def _same_time(days: Days, row: int, time: float, back: int) -> int:
    """The row so many days before, by the local clock; -1 if there is none."""
    row -= int(back * days.day + 0.5)
    if days.start <= row < days.end:
        late = days.known[row, TIME_OF_DAY] - time
        row -= int(np.rint((late - np.rint(late)) * days.day))
    return row if days.start <= row < days.end else -1


@kernel
def _compare_present(days: Days, c: int, rows: Array, unlike: Array, offset: Array) -> None:
    """How unlike the last hours each day's were, relative to the others, and how much lower they ended."""
    series, total, known = days.targets[c], 1e-300, 0
    keep, keep_level = np.exp(-1 / (COMPARED_DAYS * days.day)), np.exp(-1 / (LEVEL_DAYS * days.day))
    for k in range(len(rows)):
        distance = mass = level = level_mass = 0.0
        weight = level_weight = 1.0
        for back in range(min(int(4 * COMPARED_DAYS * days.day) + 1, rows[k] - days.start + 1)):
            difference = series[days.end - 1 - back] - series[rows[k] - back]
            if not np.isnan(difference):
                distance, mass = distance + weight * abs(difference), mass + weight
                level, level_mass = level + level_weight * difference, level_mass + level_weight
            weight, level_weight = weight * keep, level_weight * keep_level
        unlike[k], offset[k] = (distance / mass, level / (level_mass + 0.01)) if mass else (-1.0, 0.0)
        total, known = total + max(unlike[k], 0.0), known + (mass > 0)
    for k in range(len(rows)):
        unlike[k] = unlike[k] * known / total if unlike[k] >= 0 else 1.0


@kernel
def _distance(then: Array, coming: Array, scalings: Array, influence: Array) -> float:
    distance = 0.0
    for i in range(len(scalings)):
        if influence[i] > 0:
            difference = abs(then[FIRST_INPUT + i] - coming[FIRST_INPUT + i]) / scalings[i, UNIT]
            distance += influence[i] * (difference if difference < 10 else 1.0)  # Or unknown.
    return distance


@kernel
def _soft_median(values: Array, losses: Array) -> tuple[float, float, float]:
    """Reweighted from the mean toward the median; and the mean distances below and above. Overwrites `losses`."""
    if not len(values):
        return np.nan, 0.0, 0.0
    least, mass, centre, weights = losses[0], 0.0, 0.0, losses
    for k in range(len(values)):
        least = min(least, losses[k])
    for k in range(len(values)):
        weights[k] = exp_negative(f32(losses[k] - least))
        mass, centre = mass + weights[k], centre + weights[k] * (values[k] - values[0])
    centre, below, above = values[0] + centre / mass, 0.0, 0.0
    for turn in range(ROUNDS + 1):
        below = above = pull = stiffness = 0.0
        for k in range(len(values)):
            below += weights[k] * max(centre - values[k], 0.0)
            above += weights[k] * max(values[k] - centre, 0.0)
        softness = SOFTNESS * (below + above) / mass + 1e-200
        for k in range(len(values) if turn < ROUNDS else 0):
            weight = weights[k] / max(abs(values[k] - centre), softness)
            pull, stiffness = pull + weight * (values[k] - centre), stiffness + weight
        centre += pull / stiffness if turn < ROUNDS else 0.0
    return centre, below / mass, above / mass
