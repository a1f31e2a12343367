"""Channels that are silent every night, such as an inverter's. One that fades out at dusk is at rest until dawn."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model.prepare.kinds import COUNTER, GAUGE, NEVER, RATE

SHORTEST = 3  # Steps of a night, and of a day. Twice as many where the period is not known.
LEAST_NIGHT = 1 / 12  # As a share of the day and night together.
LEAST_REST, LONGEST_FIRST_NIGHT = 1 / 5, 0.7  # The same, for a night at rest.
LEEWAY, DRIFT = 1 / 24, 1 / 8  # The shares by which dusk may be off and still be expected, and still be dusk.
HABIT, FIRM_HABIT = 2, 4  # In nights. A gap at another time takes one off, as does activity at night.
FORGOTTEN = 8  # Days after the last night.
FAINT, DUSK, DAWN = 0.02, 0.15, 0.5  # As shares of the peak.
DECLINES, RUNNING_OUT = 3, 1.2  # So many declines in a row, which would reach zero in so many steps, are a dusk.
FADING = 0.9999  # Of the peak, for each reading.

# A channel's activity is a gauge's reading, or a counter's pace.
SLEEP = np.dtype(
    [
        *[(name, "f8") for name in ("last", "activity", "decline", "peak", "lowest")],
        *[(name, "i8") for name in ("last_step", "declines", "awake_from")],
        *[(name, "i8") for name in ("nights", "dusk", "night", "cycle")],  # The last night began at step `dusk`.
        ("fades", "?"),  # Whether it ran down to nothing then, and started from nothing.
    ],
    align=True,
)


def new_sleep(channels: int) -> Array:
    cells = np.zeros(channels, SLEEP)
    cells["last_step"] = NEVER
    return cells


@kernel
def note_reading(cell: np.record, kind: int, step: int, day: int, reading: float) -> None:
    if cell.last_step == NEVER:
        cell.last, cell.last_step, cell.awake_from = reading, step - 1, step
    waited = step - cell.last_step
    activity = max(reading - cell.last, 0.0) / waited if kind in (COUNTER, RATE) else reading
    if waited > SHORTEST:
        _note_gap(cell, step, day, kind <= RATE and _has_faded(cell, DUSK) and activity <= DAWN * cell.peak)
    if activity > DUSK * cell.peak and _is_night(cell, step, -LEEWAY):
        cell.nights -= 1
    cell.decline = cell.activity - activity
    cell.declines = cell.declines + 1 if cell.decline > 0 else 0
    cell.peak, cell.lowest = max(FADING * cell.peak, activity), min(FADING * cell.lowest, activity)
    cell.last, cell.activity, cell.last_step = reading, activity, step


@kernel
def _note_gap(cell: np.record, step: int, day: int, fades: bool) -> None:
    dusk = cell.last_step + 1
    night, awake = step - dusk, dusk - cell.awake_from
    cycle = day or (dusk - cell.dusk if cell.nights else awake + night)
    if night < LEAST_NIGHT * cycle:
        return
    cell.awake_from, fades = step, fades and night >= LEAST_REST * cycle
    if min(awake, night) < (SHORTEST if day else 2 * SHORTEST):
        return
    off = (dusk - cell.dusk + cell.cycle // 2) % max(cell.cycle, 1) - cell.cycle // 2
    on_time = abs(off) <= DRIFT * cycle or (not day and cell.nights == 1)
    if cell.nights and on_time and cell.night / 2 <= night <= 2 * cell.night and night < cycle:
        cycle = cycle if day or cell.nights == 1 else cell.cycle + off // 2
        cell.nights, fades = min(cell.nights + 1, FIRM_HABIT), fades or (cell.fades and _has_faded(cell, DAWN))
    elif cell.nights > 1 or night >= cycle:
        cell.nights = max(cell.nights - 1, 0)
        return
    else:
        cell.nights, fades = 1, fades and _ran_down(cell)  # One night is a habit only on the clearest evidence.
    cell.dusk, cell.night, cell.cycle, cell.fades = dusk, night, cycle, fades


@kernel
def _has_faded(cell: np.record, share: float) -> bool:
    """Whether the last activity was below this share of the peak, or on its way to reach zero by now."""
    running_out = cell.declines >= DECLINES and cell.activity <= RUNNING_OUT * cell.decline
    return cell.lowest >= -FAINT * cell.peak and (cell.activity <= share * cell.peak or running_out)


@kernel
def _ran_down(cell: np.record) -> bool:
    return cell.declines >= DECLINES and _has_faded(cell, FAINT)


@kernel
def _is_night(cell: np.record, step: int, leeway: float) -> bool:
    if not has_habit(cell, step):
        return False
    margin = np.sign(leeway) * np.ceil(abs(leeway) * cell.cycle)
    return bool((step - cell.dusk + margin) % cell.cycle < cell.night + 2 * margin)


@kernel
def has_habit(cell: np.record, step: int) -> bool:
    return cell.nights >= (1 if cell.fades else HABIT) and step - cell.dusk < FORGOTTEN * cell.cycle


@kernel
def is_asleep(cell: np.record, step: int) -> bool:
    """Whether a reading that is missing at this step is missing by habit."""
    return _is_night(cell, step, LEEWAY)


@kernel
def is_at_rest(cell: np.record, step: int) -> bool:
    """Whether such a reading is known to stand for no activity."""
    return cell.fades and _is_night(cell, step, LEEWAY if _has_faded(cell, DUSK) else 0.0)


@kernel
def is_dead_of_night(cell: np.record, step: int) -> bool:
    """Whether the channel will surely be at rest."""
    return cell.fades and cell.nights >= HABIT and _is_night(cell, step, -LEEWAY)


@kernel
def may_be_at_rest(cell: np.record, kind: int, step: int, day: int) -> bool:
    """Whether it has run down to nothing, on a night that is not yet a habit."""
    longest = LONGEST_FIRST_NIGHT * (day or (cell.last_step - cell.awake_from) / (1 - LONGEST_FIRST_NIGHT))
    return kind == GAUGE and cell.nights < HABIT and 1 < step - cell.last_step <= longest and _ran_down(cell)


@kernel
def find_asleep(cells: Array, step: int, asleep: Array) -> None:
    for c in range(len(cells)):
        asleep[c] = is_asleep(cells[c], step)


@kernel
def any_at_rest(cells: Array, kinds: Array, step: int, day: int) -> bool:
    found = False
    for c in range(len(cells)):
        found |= is_at_rest(cells[c], step) or may_be_at_rest(cells[c], kinds[c], step + 1, day)
    return found
