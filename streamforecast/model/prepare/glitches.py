"""Keeps a probe's error values from the experts, and lets real steps and pulses through.

A reading far outside all that its channel has done is in doubt. The experts take it for missing, so there is nothing to
unlearn if the channel comes back. If it moves on from there, or stays long, the reading was real and is handed over.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.model.prepare.error_values import (
    is_code,
    is_implausible,
    is_pulse,
    new_outliers,
    remember,
    sightings,
)
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, LONGEST_DOUBT, NEVER, RATE, Verdicts
from streamforecast.model.rows import LARGEST

JUMP, KNOWN_JUMP = 20.0, 5.0  # In typical steps: what is far for any value, and for one already under suspicion.
YOUTH = 16  # The typical step is believed by half after this many.
MOVE_MEMORY, RANGE_MEMORY = 256, 4096
FIRST_JUMP = 0.25  # What is far for a channel that has never moved, as a share of its value.
ABSURD = 1e6  # Times the largest reading so far.
BACK = 4.0  # A channel is back within this many typical steps for each JUMP of its excursion.
LONGEST_ZERO = 12  # A longer run of zeros is a machine that has stopped.
FIRST_READINGS, FIRST_MOVE = 8, 100.0  # So many are forgotten if they moved this many times as far as the next one.

SCREENING = np.dtype(
    [
        *[(name, "f8") for name in ("last", "move", "low", "high", "newer_low", "newer_high")],  # Of trusted readings.
        *[(name, "i8") for name in ("count", "moves", "first_step", "last_step")],
        ("fractional", "?"),  # Whether any was not a whole number.
        ("doubted", "f8"),  # The newest reading in doubt.
        ("doubt_from", "i8"),
        ("doubts", "i8"),
        ("followed", "?"),  # Whether forecasts start from the reading in doubt.
        ("glitch_run", "i8"),
        ("glitches", "i8"),
        ("confirmed_from", "i8"),  # For this row only: the readings in doubt since this step were real,
        ("restarted", "?"),  # or all the readings before this one were glitches.
    ],
    align=True,
)


class Screen(NamedTuple):
    channels: Array
    outliers: Array  # (channels, slots)
    withheld: Array  # (channels, LONGEST_DOUBT): the readings from `doubt_from` on.


def new_screen(channels: int) -> Screen:
    cells = np.zeros(channels, SCREENING)
    cells["doubt_from"] = cells["confirmed_from"] = NEVER
    return Screen(cells, new_outliers(channels), np.zeros((channels, LONGEST_DOUBT)))


@kernel
def screen_row(screen: Screen, kinds: Array, verdicts: Verdicts, step: int, row: Array, trusted: Array) -> bool:
    """Write the readings that can be trusted, and NaN for the rest. True if any were confirmed or restarted."""
    revised = False
    for c in range(len(row)):
        cell, outliers = screen.channels[c], screen.outliers[c]
        if not np.isfinite(row[c]):
            row[c] = np.nan
        reading = trusted[c] = row[c] if np.isnan(row[c]) else clip(row[c], LARGEST)
        cell.confirmed_from, cell.restarted, verdicts.glitch[c] = NEVER, False, False
        if cell.doubt_from != NEVER:
            since = cell.doubt_from
            if _settle(cell, outliers, kinds[c], step, reading):
                verdicts.retracted_from[c] = since
        if not np.isnan(reading) and cell.doubt_from == cell.confirmed_from == NEVER and not cell.restarted:
            cell.restarted = _began_wrongly(cell, outliers, kinds[c], reading)
            verdicts.glitch[c] = not cell.restarted and _examine(cell, outliers, kinds[c], step, reading)
        if cell.restarted:
            verdicts.retracted_from[c], cell.count, cell.moves, cell.move = cell.first_step, 0, 0, 0.0
        verdicts.doubtful[c] = cell.doubt_from != NEVER
        if verdicts.doubtful[c]:
            screen.withheld[c, step - cell.doubt_from] = reading if reading == cell.doubted else np.nan
            cell.doubts += not np.isnan(reading)
        if verdicts.doubtful[c] or verdicts.glitch[c]:
            trusted[c] = np.nan
        elif not np.isnan(reading):
            _trust(cell, kinds[c], step, reading)
        revised |= cell.restarted or cell.confirmed_from != NEVER
    return revised


@kernel
def _began_wrongly(cell: np.record, outliers: Array, kind: int, reading: float) -> bool:
    """First readings have nothing before them to be judged by, so they are judged by those that follow."""
    if cell.moves == 0:
        wrong = 0 < cell.count <= LONGEST_DOUBT and is_code(cell.last) and not is_code(reading)
        if wrong and _stands_out(cell, kind, reading):
            remember(outliers, cell.last, cell.first_step, False)
            cell.glitches += cell.count
            return True
        return False
    there_and_back = cell.moves <= 2 and cell.count <= FIRST_READINGS
    return there_and_back and 0 < FIRST_MOVE * _distance(kind, reading, cell.last) < cell.move


@kernel
def _examine(cell: np.record, outliers: Array, kind: int, step: int, reading: float) -> bool:
    """Whether a reading is a known error value. If it is only far out, it is put in doubt."""
    if cell.count == 0 or not _stands_out(cell, kind, reading):
        return False
    seen, code = sightings(outliers, reading), _is_code(cell, reading)
    if seen == 0 or not (code or _is_outside(cell, reading)):
        return False
    if seen > 0 and reading != 0 and (code or cell.moves > 0):
        return _is_glitch_again(cell, outliers, step, reading)
    if not code:
        waking = cell.moves == 0 and (seen > 0 or cell.count == 1 or cell.last == 0 < reading)
        if kind in (COUNTER, RATE) or waking or not _is_far(cell, kind, step, reading):  # Counters see to their own.
            return False
        if seen < 0 and is_pulse(outliers, reading, cell.last):
            return False
    cell.doubted, cell.doubt_from, cell.doubts = reading, step, 0
    cell.followed = not code or (cell.moves == 0 and not _is_impossible(cell, reading))
    return False


@kernel
def _is_glitch_again(cell: np.record, outliers: Array, step: int, reading: float) -> bool:
    """A value that has been a glitch is one again, unless it stays for long and could be real."""
    real = cell.glitch_run >= LONGEST_DOUBT and not (_is_impossible(cell, reading) or is_code(reading))
    if real or cell.glitch_run == 0:
        remember(outliers, reading, step, real)
    if sightings(outliers, reading) == 0:
        return False
    cell.glitch_run, cell.glitches = cell.glitch_run + 1, cell.glitches + 1
    return True


@kernel
def _settle(cell: np.record, outliers: Array, kind: int, step: int, reading: float) -> bool:
    """End a doubt if this row decides it. True if its readings were glitches."""
    doubted, lasted = cell.doubted, step - cell.doubt_from
    impossible = _is_impossible(cell, doubted)
    if np.isnan(reading) and lasted == 1 and cell.last_step == step - 2:  # So do dying sensors fall silent.
        cell.doubt_from, cell.glitches = NEVER, cell.glitches + 1
        return True
    if np.isnan(reading) or reading == doubted or (_stands_out(cell, kind, reading) and _is_code(cell, reading)):
        if lasted < _patience(cell):
            return False
        glitch = impossible
    else:
        excursion, caution = _distance(kind, doubted, cell.last), _caution(cell)
        back = caution * _distance(kind, reading, cell.last) <= BACK * excursion
        glitch = back or impossible or (is_code(doubted) and not _stands_out(cell, kind, reading))
        young = cell.moves == 0 and cell.count <= FIRST_READINGS and cell.last != 0
        cell.restarted = young and not glitch and FIRST_MOVE * _distance(kind, reading, doubted) < excursion
    if glitch or cell.moves > 0:
        remember(outliers, doubted, cell.doubt_from, not glitch)
    cell.glitches += glitch * cell.doubts
    cell.confirmed_from, cell.doubt_from = NEVER if glitch or cell.restarted else cell.doubt_from, NEVER
    return glitch


@kernel
def _patience(cell: np.record) -> int:
    """Steps for which the reading in doubt may stand before it is real."""
    if cell.moves == 0 and cell.count > FIRST_READINGS and not _is_code(cell, cell.doubted):
        return 1  # A set point.
    return LONGEST_ZERO + 1 if cell.doubted == 0 else LONGEST_DOUBT


@kernel
def _trust(cell: np.record, kind: int, step: int, reading: float) -> None:
    if cell.count == 0:
        cell.first_step, cell.last = step, reading
        cell.low = cell.high = cell.newer_low = cell.newer_high = reading
    size = _distance(kind, reading, cell.last)
    if size > 0:
        cell.moves += 1
        size = min(size, JUMP / 2 * cell.move) if cell.moves > YOUTH else size
        cell.move += (size - cell.move) / min(cell.moves, MOVE_MEMORY)
    cell.count += 1
    if cell.count % RANGE_MEMORY == 0:
        cell.low, cell.high, cell.newer_low, cell.newer_high = cell.newer_low, cell.newer_high, reading, reading
    cell.low, cell.newer_low = min(cell.low, reading), min(cell.newer_low, reading)
    cell.high, cell.newer_high = max(cell.high, reading), max(cell.newer_high, reading)
    cell.fractional |= reading != np.floor(reading)
    cell.last, cell.last_step, cell.glitch_run = reading, step, 0


@kernel
def _distance(kind: int, one: float, other: float) -> float:
    apart = abs(one - other)
    return abs(min(apart, TURN - apart)) if kind == ANGLE and apart < 2 * TURN else apart


@kernel
def _caution(cell: np.record) -> float:
    return JUMP * (1 + YOUTH / (cell.moves + 1))


@kernel
def _stands_out(cell: np.record, kind: int, reading: float) -> bool:
    """The least that it takes to be suspected of anything."""
    size = _distance(kind, reading, cell.last)
    if cell.moves == 0:
        return bool(size > FIRST_JUMP * max(abs(reading), abs(cell.last)))
    if cell.low <= reading <= cell.high:
        return bool(size > JUMP * cell.move)
    return bool(size > KNOWN_JUMP * cell.move or reading < 0 <= cell.low or (kind == ANGLE and is_code(reading)))


@kernel
def _is_far(cell: np.record, kind: int, step: int, reading: float) -> bool:
    return bool(_distance(kind, reading, cell.last) > _caution(cell) * cell.move * np.sqrt(step - cell.last_step))


@kernel
def _is_outside(cell: np.record, reading: float) -> bool:
    """Whether it lies further from the range of the recent readings than that is wide."""
    width = cell.high - cell.low
    return not cell.low - width <= reading <= cell.high + width


@kernel
def _is_code(cell: np.record, reading: float) -> bool:
    """Inside its range, a channel of whole numbers lands on a code by chance."""
    chance = cell.low <= reading <= cell.high and not cell.fractional
    return (is_code(reading) and not chance) or _is_absurd(cell, reading)


@kernel
def _is_absurd(cell: np.record, reading: float) -> bool:
    return bool(abs(reading) > ABSURD * max(abs(cell.low), abs(cell.high)) > 0)


@kernel
def _is_impossible(cell: np.record, reading: float) -> bool:
    """A code that is no reading however long it lasts. A channel that has only been off may come on at any level."""
    return is_implausible(reading) and (reading < 0 or cell.low != 0 or cell.high != 0)
