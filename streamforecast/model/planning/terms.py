"""The terms of the response: what is known about a step, as numbers, and what is believed of their weights."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, kernel
from streamforecast.model.planning.scaling import BINARY, CENTRE, HIGH, LOW, UNIT
from streamforecast.model.planning.timeline import FIRST_INPUT
from streamforecast.model.prepare.calendar import DAY_OFF, TIME_OF_DAY, WEEKDAY

# Hat functions in a day, for: passing changes of shape, the profile, its outline, and days off. Then in a week.
PASSING, FINE, COARSE, HOURS, WEEKLY = 12, 48, 8, 24, 42
STAGES = (96, 48, 24, 12, 6, 3, 1.5)  # A chain of first-order lags, each this many times shorter than the span.
LAGS = len(STAGES) + 2  # With the value itself, and the one before.
SIZE_LAGS = 5  # The first stages again, on the input's distance from its centre.
HINGES = 3
PAIRED, PAIR_LAGS = 5, (0, 3, 5)  # The first inputs are also multiplied in pairs, at these lags.
EXTRAPOLATION = 2.0  # How far beyond its known range an input still counts, in its units.
RECENT, CALENDAR = range(2)  # The owners of terms. Each input is one too, after these.


class TermLayout(NamedTuple):
    """The first `fading` terms have weights that return to zero, and the first `residual` are in units of the error.

    `span` is the rows that count as a day in the priors. `fine` is the profile's hats, and 0 for no calendar.
    """

    span: float
    fine: int
    residual: int
    fading: int
    size: int
    rates: Array


class Priors(NamedTuple):
    """For each term: its weight's first variance, the variance added on each row, the share kept, and its owner."""

    variance: Array
    drift: Array
    keep: Array
    owner: Array
    runs: Array  # The owner, start and stop of each run of terms that have the same owner.


def design(span: float, day: int, dated: bool, binary: Array) -> tuple[TermLayout, Priors]:
    """Terms for inputs, of which some are `binary`, and for a calendar of `day` rows unless that is 0."""
    terms: list[tuple[float, float, float, int]] = []

    def fading(count: int, variance: float, days: float, owner: int = RECENT) -> None:
        keep = np.exp(-1 / (days * span))
        terms.extend([(variance, variance * (1 - keep**2), keep, owner)] * count)

    def lasting(count: int, variance: float, drift: float, owner: int) -> None:
        terms.extend([(variance, drift / span, 1.0, owner)] * count)

    fine, inputs = min(day, FINE), range(CALENDAR + 1, CALENDAR + 1 + len(binary))
    fading(1, *((0.04, 0.3) if day else (0.014, 0.035)))
    fading(1, 0.0075, 4.5)
    fading(PASSING if day else 0, 0.033, 2.0)
    residual = len(terms)
    for owner in inputs:  # A gain that holds for a few days only.
        fading(1, 0.0003, 4.5, owner)
    level = len(terms)
    lasting(1, 1.0, 0.012 if day else 0.004, RECENT)
    if day:
        lasting(fine, 4.7, 0.015, CALENDAR)
        lasting(COARSE, 0.5, 0.01, CALENDAR)
        lasting(1, 0.1, 4e-4, CALENDAR)
        lasting(HOURS, 2.7, 4e-4, CALENDAR)
        lasting(WEEKLY, 0.005 if dated and day > 2 else 0.1, 5e-5, CALENDAR)
    for owner, two_valued in zip(inputs, binary, strict=True):
        lasting(1, 0.1 if two_valued else 0.05, 2e-4, owner)
        lasting(LAGS - 1, (0.0033 if day else 0.03) * (4 if two_valued else 1), 1.7e-4, owner)
        if day and two_valued:
            lasting(3 * HINGES + 2 * COARSE, 0.9, 4e-4, owner)
            continue
        lasting(3 * HINGES, 0.01, 1.7e-4, owner)
        lasting(COARSE if day else SIZE_LAGS, 0.0013 if day else 0.003, 2e-4, owner)
        lasting(COARSE if day else 0, 0.01, 1.7e-4, owner)
    for first, second in combinations(range(min(len(binary), PAIRED)), 2):
        lasting(len(PAIR_LAGS), 0.02 if binary[first] or binary[second] else 0.001, 2e-5, inputs[second])

    variance, drift, keep, owner = np.array(terms, np.float32).T.copy()
    rates = 1 - np.exp(-np.array(STAGES) / span)
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    runs = np.stack([owner[starts], starts, [*starts[1:], len(terms)]], 1).astype(np.int64)
    return TermLayout(span, fine, residual, level, len(terms), rates), Priors(variance, drift, keep, owner, runs)


@kernel
def fill_terms(layout: TermLayout, scalings: Array, known: Array, lags: Array, terms: Array) -> None:
    """Write the terms of consecutive steps, and carry each input's `lags` on through them."""
    clear(terms[: len(known)])
    for t in range(len(known)):
        row, time, at = terms[t], known[t, TIME_OF_DAY], layout.fading + 1
        row[0] = row[1] = row[layout.fading] = 1
        if layout.fine:
            _hats(row, 2, PASSING, time, 1.0)
            at = _hats(row, at, layout.fine, time, 1.0)
            at = _hats(row, at, COARSE, time, 1.0)
            row[at] = known[t, DAY_OFF]
            at = _hats(row, at + 1, HOURS, time, known[t, DAY_OFF])
            at = _hats(row, at, WEEKLY, (known[t, WEEKDAY] + time) / 7, 1.0)
        for i in range(len(lags)):
            _lag(lags[i], standardised(known[t, FIRST_INPUT + i], scalings[i]), layout.rates)
            row[layout.residual + i] = 0 if scalings[i, BINARY] else lags[i, 0]
            at = _input_terms(row, at, lags[i], time, layout.fine > 0, scalings[i, BINARY] > 0)
        for first in range(min(len(lags), PAIRED)):
            for second in range(first + 1, min(len(lags), PAIRED)):
                for lag in PAIR_LAGS:
                    row[at], at = lags[first, lag] * lags[second, lag], at + 1


@kernel
def standardised(value: float, scaling: Array) -> float:
    if np.isnan(value) or scaling[UNIT] == 0:
        return 0.0
    reach = EXTRAPOLATION * scaling[UNIT]
    return (min(max(value, scaling[LOW] - reach), scaling[HIGH] + reach) - scaling[CENTRE]) / scaling[UNIT]


@kernel
def _lag(lags: Array, value: float, rates: Array) -> None:
    lags[0], lags[1], size = value, lags[0], abs(value)
    for stage in range(len(rates)):
        lags[2 + stage] = value = lags[2 + stage] + rates[stage] * (value - lags[2 + stage]) + 1e-12
    for stage in range(SIZE_LAGS):
        lags[LAGS + stage] = size = lags[LAGS + stage] + rates[stage] * (size - lags[LAGS + stage]) + 1e-12


@kernel
def _input_terms(row: Array, at: int, lags: Array, time: float, daily: bool, binary: bool) -> int:
    for lag in range(LAGS):
        row[at + lag] = lags[lag]
    at += LAGS
    if daily and binary:  # It may stand for a kind of day.
        _hats(row, at, HOURS, time, lags[0])
        return at + 3 * HINGES + 2 * COARSE
    quick, slow = (lags[5], lags[8]) if daily else (lags[4], lags[6])
    for value in (lags[0], quick, slow):
        row[at], row[at + 1], row[at + 2] = max(-1 - value, 0.0), abs(value) / 2, max(value - 1, 0.0)
        at += HINGES
    if daily:
        return _hats(row, _hats(row, at, COARSE, time, lags[0]), COARSE, time, quick)
    for stage in range(SIZE_LAGS):
        row[at + stage] = lags[LAGS + stage]
    return at + SIZE_LAGS


@kernel
def _hats(row: Array, at: int, count: int, phase: float, height: float) -> int:
    """Share `height` between the two of `count` points round a cycle that lie next to `phase`."""
    below = int(phase * count)
    share = phase * count - below
    row[at + below % count] += height * (1 - share)
    row[at + (below + 1) % count] += height * share
    return at + count
