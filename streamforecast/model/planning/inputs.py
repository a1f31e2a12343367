"""The inputs' future: the plan as far as it has been reliable, and a guess from their past where there is none."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, clip, kernel
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import between, place_knots
from streamforecast.model.planning.scaling import CENTRE, UNIT, measure
from streamforecast.model.planning.timeline import FIRST_INPUT, WHAT_IF, PlannerClock, PlannerTimeline

STUDIED = 2048  # Rows from which an input's habits are judged.
MEMORY, BENEFIT_OF_DOUBT = 1000, 0.02  # Rows for which a plan's record counts, and how much it may be off for free.
FURTHEST = 8.0  # In units.
COUNT, OFF, OFF_SQUARED, CLAIM, CLAIM_SQUARED, CLAIM_TIMES_OFF = range(6)


class Habits(NamedTuple):
    """An input is guessed to do what it did `lag` rows before, or to lie at its centre if that is 0. It departs from
    that by `departure` standard deviations, and keeps the share `persistence` of a departure from one row to the next.
    """

    scalings: Array
    lag: Array
    departure: Array
    persistence: Array


class TrackRecord(NamedTuple):
    """Plans and guesses that wait for their readings, and how they turned out, by knot and input."""

    pending: Array  # (horizon + 1, knots, inputs, 2)
    sums: Array


class Completion(NamedTuple):
    """The knots, and scratch space."""

    ahead: Array
    places: Array
    bias: Array
    empty: Array
    guess: Array  # As if there were no plan.
    values: Array
    doubt: Array


class Inputs(Stateful):
    def __init__(self, inputs: int, horizon: int) -> None:
        self._knots = knots = place_knots(horizon, per_octave=1)
        self.habits = Habits(np.zeros((inputs, 2)), np.zeros(inputs, np.int64), np.zeros(inputs), np.ones(inputs))
        self.record = TrackRecord(
            np.full((horizon + 1, knots.size, inputs, 2), np.nan, np.float32), np.zeros((knots.size, inputs, 6))
        )
        self.expected = np.full(inputs, np.nan)  # For the next row, should it lack a reading.

    def review(self, timeline: PlannerTimeline, day: int) -> None:
        """Choose for each input between its centre, yesterday and last week, by the error half a horizon ahead."""
        ahead, habits = max(self._knots.horizon // 2, 1), self.habits
        for i, series in enumerate(timeline.known[timeline.past(STUDIED), FIRST_INPUT:].T):
            scaling = measure(series)
            habits.scalings[i] = scaling.centre, scaling.unit
            habits.lag[i], habits.departure[i], habits.persistence[i], least = 0, 1, 1, np.inf
            values = (series[~np.isnan(series)].clip(scaling.low, scaling.high) - scaling.centre) / (scaling.unit or 1)
            for lag in (0, day, 7 * day) if day else (0,):
                departures = values[lag:] - values[:-lag] if lag else values
                if len(departures) > 2 * ahead + lag // 2:
                    power = departures @ departures / len(departures) + 1e-12
                    change = np.mean((departures[ahead:] - departures[:-ahead]) ** 2)
                    kept = max(1 - change / (2 * power), 0.01)
                    if (error := power * (1 - kept**2)) < 0.9 * least:
                        habits.lag[i], habits.persistence[i], least = lag, kept ** (1 / ahead), error
                        habits.departure[i] = np.sqrt(power / (values.var() + 1e-6))

    def scoring(self, readings: Array, step: Cell) -> Steps:
        """Score the plans for this step, and put what was expected in place of the missing readings."""
        yield call(_score, self.habits, self.record, self._knots.ahead, self.expected, readings, step)

    def skip(self) -> None:
        self.record.pending[:], self.expected[:] = np.nan, np.nan

    def forecasting(
        self, timeline: PlannerTimeline, now: PlannerClock, plan: Array, values: Array, doubt: Array
    ) -> Steps:
        """Write `values`, and the guessed ones' likely errors in standard deviations, both (horizon, inputs)."""
        knots = self._knots
        bias, empty = np.empty((2, knots.size))
        work = Completion(knots.ahead, knots.places, bias, empty, np.empty_like(values), values, doubt)
        yield call(_complete, self.habits, self.record, work, timeline.known, now, plan, self.expected)


@kernel
def _complete(
    habits: Habits, record: TrackRecord, work: Completion, known: Array, now: PlannerClock, plan: Array, expected: Array
) -> None:
    past, step = known[now.start : now.end], now.step
    for h in range(len(plan)):
        for i in range(plan.shape[1]):
            work.guess[h, i], work.values[h, i] = np.nan, plan[h, i]
    _fill(habits, past, work.guess, work.doubt)
    _discount(habits, record, work, work.values)
    _fill(habits, past, work.values, work.doubt)
    for i in range(plan.shape[1] if step != WHAT_IF else 0):
        expected[i], pending = work.values[0, i], record.pending[step % len(record.pending)]
        for k, ahead in enumerate(work.ahead):
            pending[k, i, 0], pending[k, i, 1] = plan[ahead - 1, i], work.guess[ahead - 1, i]


@kernel
def _fill(habits: Habits, past: Array, values: Array, doubt: Array) -> None:
    """Guess each NaN in `values` from the last value that is known or planned."""
    for i in range(values.shape[1]):
        lag, centre, departure, kept = habits.lag[i], habits.scalings[i, CENTRE], 0.0, 1.0
        for h in range(-1, len(values)):
            usual = centre
            if 0 < lag <= len(past) + h:
                usual = values[h - lag, i] if h >= lag else past[len(past) + h - lag, FIRST_INPUT + i]
            usual = centre if np.isnan(usual) else usual
            value = values[h, i] if h >= 0 else past[-1, FIRST_INPUT + i]
            if np.isnan(value):
                kept *= habits.persistence[i]
            else:
                departure, kept = value - usual, 1.0
            if h >= 0:
                started = not np.isnan(past[-1, FIRST_INPUT + i])
                values[h, i] = usual + kept * departure if np.isnan(value) and started else value
                doubt[h, i] = habits.departure[i] * np.sqrt(1 - kept * kept)


@kernel
def _score(habits: Habits, record: TrackRecord, ahead: Array, expected: Array, readings: Array, step: int) -> None:
    """A plan claims that the input will depart from the guess, and the reading is off the plan."""
    for k in range(len(ahead)):
        for i in range(len(readings)):
            planned, guessed = record.pending[(step - ahead[k]) % len(record.pending), k, i]
            unit, sums = habits.scalings[i, UNIT], record.sums[k, i]
            if unit > 0 and not (np.isnan(planned) or np.isnan(guessed) or np.isnan(readings[i])):
                claim = clip((float(planned) - guessed) / unit, FURTHEST)
                off = clip((float(readings[i]) - guessed) / unit, FURTHEST) - claim
                for at, term in enumerate((1.0, off, off * off, claim, claim * claim, claim * off)):
                    sums[at] += term - sums[at] / MEMORY + TRACE
    for i in range(len(readings)):
        readings[i] = expected[i] if np.isnan(readings[i]) else readings[i]


@kernel
def _discount(habits: Habits, record: TrackRecord, work: Completion, plan: Array) -> None:
    """Take a steady bias out of each plan, and move it toward the guess as far as its claims have proved empty."""
    bias, empty, places, guess = work.bias, work.empty, work.places, work.guess
    for i in range(plan.shape[1]):
        for k in range(len(record.sums)):
            count, off, off_squared, claim, claim_squared, claim_times_off = record.sums[k, i]
            count += 20
            covariance, variance = claim_times_off - claim * off / count, claim_squared - claim**2 / count
            empty[k] = min(max(-covariance / (variance + BENEFIT_OF_DOUBT * count + 5), 0.0), 1.0)
            steadiness = min(2 * off**2 / (count * off_squared + 1e-9), 1.0)
            bias[k] = steadiness * (off + empty[k] * claim) / count * habits.scalings[i, UNIT]
        for h in range(len(plan)):
            if not np.isnan(guess[h, i]):
                plan[h, i] += between(bias, places[h]) + between(empty, places[h]) * (guess[h, i] - plan[h, i])
