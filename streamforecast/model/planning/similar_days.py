"""What happened at the same local time on the days most like the coming one."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import (
    Array,
    exp_negative,
    kernel,
)
from streamforecast.core.program import Cell
from streamforecast.model.planning.response import PLAIN, TREND_DAYS, Filters
from streamforecast.model.planning.scaling import UNIT
from streamforecast.model.planning.terms import CALENDAR
from streamforecast.model.planning.timeline import FIRST_INPUT, ROWS
from streamforecast.model.prepare.calendar import DAY_OFF, TIME_OF_DAY, WEEKDAY

f32 = np.float32
MOST_DAYS = 42
# What a day loses in log weight: by its age, by being a day off or not, by its weekday, by its inputs, and by how
# unlike the present it was at this time of day. The last fades with the steps ahead.
AGE, AGE_DAYS, KIND, OTHER_WEEKDAY, INPUTS, PRESENT, PRESENT_DAYS = 1.5, 5.0, 3.0, 0.5, 2.0, 4.0, 0.5
COMPARED_DAYS, LEVEL_DAYS = 0.1, 0.025  # Over which the present is compared in shape, and in level.
CARRIED, CARRIED_DAYS = 0.7, 0.3  # How much of the difference in level is carried on, and for how long.
FAINT, FARTHEST = 0.3, 30.0  # Distances between inputs, in usual errors, that hardly count and that count the most.
NEGLIGIBLE = 5.0
ROUNDS, SOFTNESS = 4, 0.25


class DaySearch(NamedTuple):
    """The rows in a day, and scratch space. The last axis is the past day."""

    day: float
    age: Array  # What each day loses by it.
    rows: Array  # The timeline's row for the present, and for each step ahead.
    unlike: Array
    offset: Array
    values: Array
    losses: Array
    apart: Array
    relevance: Array  # Of each input: the usual errors that one of its own units is worth.


class TimelineView(NamedTuple):
    """A timeline's rows in use, and the scalings of its inputs."""

    known: Array
    targets: Array
    start: Cell
    end: Cell
    scalings: Array


def new_search(day: float, horizon: int, inputs: int) -> DaySearch:
    count = min(MOST_DAYS, int(ROWS / day))
    age = AGE * np.log(1 + np.arange(count) / AGE_DAYS)
    rows, (unlike, offset, values, losses, apart) = np.empty((horizon + 1, count), np.int16), np.empty((5, count))
    return DaySearch(day, age, rows, unlike, offset, values, losses, apart, np.empty(inputs))


@kernel
def recall(search: DaySearch, past: TimelineView, filters: Filters, ahead: Array, out: Array, spread: Array) -> None:
    """Write the soft weighted median of past days into `out`, (channels, horizon), or NaN where there are none.

    `spread`, (channels, 2, horizon), gets how far they lay below and above it.
    """
    day, age, rows, unlike, offset, values, losses, apart, relevance = search
    for k in range(len(age)):
        rows[0, k] = _same_time(past, day, past.end - 1, past.known[past.end - 1, TIME_OF_DAY], k + 1)
    for h in range(len(ahead)):
        for k in range(len(age)):  # Beyond a day ahead, the nearest days are not past yet.
            rows[h + 1, k] = _same_time(past, day, past.end + h, ahead[h, TIME_OF_DAY], k + 1 + int(h / day))
    for c in range(len(out)):
        _compare_present(past, day, c, rows[0], unlike, offset)
        slope = filters.slope[c, PLAIN] * filters.scalings[c, PLAIN, UNIT]
        for i in range(len(relevance)):
            influence = filters.influence[c, CALENDAR + 1 + i]
            relevance[i] = influence / (filters.error[c] * past.scalings[i, UNIT]) if influence > 1e-6 else 0.0
        for h in range(len(ahead)):
            coming, found, typical = ahead[h], 0, 0.0
            present = PRESENT * exp_negative(f32(h / (PRESENT_DAYS * day))) * (h < day)
            carried = CARRIED * exp_negative(f32(h / (CARRIED_DAYS * day))) * (h < day)
            for k in range(len(age)):
                row = rows[h + 1, k]
                if row < 0 or np.isnan(past.targets[c, row]):
                    continue
                then = past.known[row]
                since = min(past.end + h - row, h + TREND_DAYS * day)  # The trend is known no further back.
                values[found] = past.targets[c, row] + carried * offset[k] + (1 - carried) * slope * since
                other_kind, other_weekday = then[DAY_OFF] != coming[DAY_OFF], then[WEEKDAY] != coming[WEEKDAY]
                losses[found] = age[k] + present * unlike[k] + KIND * other_kind + OTHER_WEEKDAY * other_weekday
                apart[found] = _distance(then, coming, relevance)
                found, typical = found + 1, typical + apart[found]
            for k in range(found):
                losses[k] += INPUTS * apart[k] / (typical / found + FAINT)
            found = _weigh(values, losses[:found])
            out[c, h], spread[c, 0, h], spread[c, 1, h] = _soft_median(values[:found], losses)


@kernel
def _same_time(past: TimelineView, day: float, row: int, time: float, back: int) -> int:
    """The row so many days before, by the local clock; -1 if there is none."""
    row -= int(back * day + 0.5)
    if past.start <= row < past.end:
        late = past.known[row, TIME_OF_DAY] - time
        row -= int(np.rint((late - np.rint(late)) * day))
    return row if past.start <= row < past.end else -1


@kernel
def _compare_present(past: TimelineView, day: float, c: int, rows: Array, unlike: Array, offset: Array) -> None:
    """How unlike the last hours each day's were, relative to the others, and how much lower they ended."""
    series, total, known = past.targets[c], 1e-300, 0
    keep, keep_level = np.exp(-1 / (COMPARED_DAYS * day)), np.exp(-1 / (LEVEL_DAYS * day))
    for k in range(len(rows)):
        distance = mass = level = level_mass = 0.0
        weight = level_weight = 1.0
        for back in range(min(int(4 * COMPARED_DAYS * day) + 1, rows[k] - past.start + 1)):
            difference = series[past.end - 1 - back] - series[rows[k] - back]
            if not np.isnan(difference):
                distance, mass = distance + weight * abs(difference), mass + weight
                level, level_mass = level + level_weight * difference, level_mass + level_weight
            weight, level_weight = weight * keep, level_weight * keep_level
        unlike[k], offset[k] = (distance / mass, level / (level_mass + 0.01)) if mass else (-1.0, 0.0)
        total, known = total + max(unlike[k], 0.0), known + (mass > 0)
    for k in range(len(rows)):
        unlike[k] = unlike[k] * known / total if unlike[k] >= 0 else 1.0


@kernel
def _distance(then: Array, coming: Array, relevance: Array) -> float:
    distance = 0.0
    for i in range(len(relevance)):
        difference = relevance[i] * abs(then[FIRST_INPUT + i] - coming[FIRST_INPUT + i])
        distance += difference if difference < FARTHEST else (0.0 if np.isnan(difference) else FARTHEST)
    return distance


@kernel
def _weigh(values: Array, losses: Array) -> int:
    """Turn losses into weights, move those that matter to the front with their values, and count them."""
    least, count = np.inf, 0
    for loss in losses:
        least = min(least, loss)
    for k in range(len(losses)):
        values[count], losses[count] = values[k], losses[k] - least
        count += losses[count] < NEGLIGIBLE
    for k in range(count):
        losses[k] = exp_negative(f32(losses[k]))
    return count


@kernel
def _soft_median(values: Array, weights: Array) -> tuple[float, float, float]:
    """Reweighted from the mean toward the median; and the mean distances below and above it."""
    if not len(values):
        return np.nan, 0.0, 0.0
    mass = centre = 0.0
    for k in range(len(values)):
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
