"""Carries a counter's total across its resets and misreads.

A jump is left out of the total and the count goes on from there, so the experts learn nothing from it, whether it is
undone later or not. Only the scores need to know which.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model.prepare.error_values import SIMILAR, remember
from streamforecast.model.prepare.glitches import YOUTH, Screen
from streamforecast.model.prepare.kinds import LONGEST_DOUBT, NEVER, Verdicts
from streamforecast.model.prepare.resets import SCHEDULE, is_near, note_reset, pass_due

PACE_JUMP = 3.0  # Times the fastest pace, forward or backward.
SAME_PACE = 10.0  # A jump that the next one is within this factor of is a new pace.
FADING = 0.9999  # Of the fastest paces, for each reading.
RESET = 0.6  # A jump to less than this share of the count is a reset.
BACKWARD_FALLS, BACKWARD_MEMORY = 2, 8192  # Falls in a row show that it can run backwards, for so many steps.
# A gauge is a counter once it has only risen, so many times, and then drops to this share. It has a few resets in which
# to show a schedule.
GAUGE_RISES, GAUGE_RESET, GAUGE_TRIAL = 8, 0.25, 4

COUNT = np.dtype(
    [
        *[(name, "f8") for name in ("last", "total", "pace", "fastest", "fastest_back")],
        ("burst", "f8"),  # The last jump that was real.
        *[(name, "i8") for name in ("last_step", "moves", "falls", "backward_until")],
        ("fallen", "?"),  # Other than by a reset.
        ("unseen_reset", "?"),  # One fell due while there was no reading.
        ("doubt_from", "i8"),
        ("doubts", "i8"),
        ("excursion", "f8"),  # How far the readings in doubt are from where the count should be.
        ("before", "f8"),  # The last reading before them,
        ("doubted", "f8"),  # and the first of them.
        ("reset_step", "i8"),  # Where they look like a reset: its step, and the steps since the reading before it.
        ("reset_wait", "i8"),
    ],
    align=True,
)


class Counters(NamedTuple):
    channels: Array
    schedules: Array


def new_counters(channels: int) -> Counters:
    cells = np.zeros(channels, COUNT)
    cells["last"] = np.nan
    cells["doubt_from"] = cells["reset_step"] = cells["backward_until"] = NEVER
    return Counters(cells, np.zeros(channels, SCHEDULE))


@kernel
def count(counters: Counters, screen: Screen, verdicts: Verdicts, c: int, step: int, day: int, reading: float) -> float:
    """Carry channel c's total on, and return its increase for a step: NaN where that is not known."""
    cell, schedule = counters.channels[c], counters.schedules[c]
    if cell.doubt_from != NEVER and step - cell.doubt_from >= LONGEST_DOUBT:
        _confirm(cell, schedule, day)
    increase, waited = np.nan, step - cell.last_step
    if np.isnan(reading):
        if schedule.cycle and step >= schedule.due:
            pass_due(schedule, step, False)
            cell.unseen_reset = True
            _carry(cell, step, schedule.start)
    elif np.isnan(cell.last) or cell.unseen_reset:
        cell.total, cell.unseen_reset = reading if np.isnan(cell.last) else cell.total, False
        _carry(cell, step, reading)
    elif _resets_on_schedule(cell, schedule, step, reading):
        _confirm(cell, schedule, day)
        note_reset(schedule, step, waited, reading, day)
        if waited == 1:  # The row holds some of the old cycle's count, which is lost, and some of the new one's.
            increase = cell.pace = reading if abs(reading) > abs(cell.pace) / 2 else cell.pace
        _carry(cell, step, reading)
    elif cell.doubt_from != NEVER and _is_undone(cell, step, reading):
        verdicts.retracted_from[c], screen.channels[c].glitches = (
            cell.doubt_from,
            screen.channels[c].glitches + cell.doubts,
        )
        if cell.last == cell.doubted:
            remember(screen.outliers[c], cell.last, cell.doubt_from, False)
        cell.doubt_from = cell.reset_step = NEVER
        _carry(cell, step, reading)
    else:
        increase = _advance(cell, schedule, step, day, reading)
        verdicts.reset[c] = cell.reset_step == step
        if schedule.cycle and step >= schedule.due:
            pass_due(schedule, step, waited == 1 and reading != 0)
    if cell.doubt_from != NEVER:
        verdicts.doubtful[c], cell.doubts = True, cell.doubts + (not np.isnan(reading))
    return increase


@kernel
def _advance(cell: np.record, schedule: np.record, step: int, day: int, reading: float) -> float:
    """Take a reading that is no foreseen reset, and no return from a misread."""
    waited, change, in_doubt = step - cell.last_step, reading - cell.last, cell.doubt_from != NEVER
    if in_doubt and change == 0 and cell.pace != 0:  # Frozen, as a misread often is.
        cell.excursion -= cell.pace * waited
        _carry(cell, step, reading)
        return np.nan
    jumps = _is_jump(cell, waited, reading)
    looks_reset = jumps and abs(reading) <= RESET * abs(cell.last) and cell.backward_until < step
    looks_reset |= jumps and abs(reading) <= PACE_JUMP * max(cell.fastest, -cell.fastest_back) < abs(cell.last)
    new_pace = in_doubt and 1 / SAME_PACE < change / cell.excursion < SAME_PACE
    if jumps and (looks_reset or not (new_pace or 1 / SIMILAR < change / cell.burst < SIMILAR)):
        if cell.doubt_from == NEVER:
            cell.doubt_from, cell.doubts, cell.excursion, cell.before, cell.doubted = step, 0, 0.0, cell.last, reading
        if looks_reset:
            cell.reset_step, cell.reset_wait, cell.doubted = step, waited, reading
        cell.excursion += change - cell.pace * waited
        _carry(cell, step, reading)
        return np.nan
    if in_doubt and (jumps or (change != 0 and (cell.reset_step != NEVER or cell.moves == 0))):
        _confirm(cell, schedule, day)
    return _accumulate(cell, step, reading)


@kernel
def _accumulate(cell: np.record, step: int, reading: float) -> float:
    change = reading - cell.last
    cell.total, cell.pace = cell.total + change, change / (step - cell.last_step)
    cell.fastest = max(FADING * cell.fastest, cell.pace)
    cell.fastest_back = min(FADING * cell.fastest_back, cell.pace)
    cell.moves += change != 0
    cell.falls = 0 if change > 0 else cell.falls + (change < 0)
    cell.fallen |= change < 0
    if change < 0 and (cell.falls >= BACKWARD_FALLS or cell.backward_until >= step):
        cell.backward_until = step + BACKWARD_MEMORY
    cell.last, cell.last_step = reading, step
    return float(cell.pace)


@kernel
def _carry(cell: np.record, step: int, reading: float) -> None:
    """Go on from this reading, as if the counter had kept its pace up to it."""
    cell.total += cell.pace * (step - cell.last_step)
    cell.last, cell.last_step = reading, step


@kernel
def _confirm(cell: np.record, schedule: np.record, day: int) -> None:
    """The jump in doubt, if there is one, was real."""
    if cell.reset_step != NEVER:
        note_reset(schedule, cell.reset_step, cell.reset_wait, cell.doubted, day)
    elif cell.doubt_from != NEVER:
        cell.burst = cell.excursion
        cell.fallen |= cell.excursion < 0
    cell.doubt_from = cell.reset_step = NEVER


@kernel
def _is_jump(cell: np.record, waited: int, reading: float) -> bool:
    pace = (reading - cell.last) / waited
    if pace <= 0:
        return bool(pace < PACE_JUMP * cell.fastest_back)
    if cell.moves == 0:  # There is no pace to go by, but the first reading may have been a misread zero.
        return bool(cell.doubt_from == NEVER and reading - cell.last > SAME_PACE * abs(cell.last))
    return bool(pace > PACE_JUMP * (1 + YOUTH / cell.moves) * max(cell.fastest, -cell.fastest_back))


@kernel
def _is_undone(cell: np.record, step: int, reading: float) -> bool:
    left = cell.excursion + reading - cell.last - cell.pace * (step - cell.last_step)
    onward = reading >= cell.before or cell.backward_until >= step
    return onward and reading != cell.last and abs(left) < abs(cell.excursion) / 2


@kernel
def _resets_on_schedule(cell: np.record, schedule: np.record, step: int, reading: float) -> bool:
    waited = step - cell.last_step
    if not (is_near(schedule, step, waited) and abs(reading) < abs(cell.last)):
        return False
    if cell.backward_until >= step:
        return step >= schedule.due or _is_jump(cell, waited, reading)
    return bool(abs(reading) <= RESET * abs(cell.last) or step >= schedule.due)


@kernel
def counts_like_one(counters: Counters, c: int, step: int, reading: float, counting: bool) -> bool:
    """Whether a gauge is to be taken for a counter that resets, such as the energy of today."""
    cell, schedule = counters.channels[c], counters.schedules[c]
    if counting:
        cell.fallen |= schedule.cycle == 0 and schedule.resets >= GAUGE_TRIAL
        return not cell.fallen
    if cell.fallen or np.isnan(reading):
        return False
    drops = 0 <= reading < cell.last and reading <= GAUGE_RESET * cell.last
    if drops and cell.moves >= GAUGE_RISES and cell.fastest <= cell.last / 2:  # A load gets there in one jump.
        return True
    if drops or np.isnan(cell.last):
        cell.last, cell.total, cell.last_step, cell.moves, cell.fastest = reading, reading, step, 0, 0.0
    else:
        _accumulate(cell, step, reading)
    return False
