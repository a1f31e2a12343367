"""Telling a working cycle, such as a slow on-off load, from a fault that keeps coming back.

A cycle has been there all along: the calm before its first episode is no longer than its own pauses. A channel that was
calm for longer has shown that it can do without, so its episodes are faults until they add up to a lasting change.
"""

import numpy as np

from streamforecast.core.kernel import kernel
from streamforecast.monitor.cells import ACCEPT_AFTER

REPEATS = 3  # Episodes that can make a cycle. The last must be under twice the size of an earlier one.
LEAST_WORTH = 300  # A brief episode counts as so many rows, if that many have passed, or a kettle would alert for days.
LONGEST_PAUSE = 12_000  # Steps after which an episode starts a new series: over a week of minutes.
FIELDS = ("repeats", "series_size", "last_end", "first_calm", "longest_pause", "series_rows")


@kernel
def recurs(cell: np.record) -> bool:
    return cell.repeats > 0 and cell.since - cell.last_end < LONGEST_PAUSE


@kernel
def is_habit(cell: np.record, size: float, seen: float, step: int) -> bool:
    """Count an episode that ends now, after `cell.raised` of the channel's `seen` readings."""
    pause = cell.since - cell.last_end
    if recurs(cell):
        cell.longest_pause = max(cell.longest_pause, pause + cell.raised / 2)  # Its ends are known only roughly.
    else:
        cell.first_calm = min(pause, seen - cell.raised)
        cell.repeats = cell.longest_pause = cell.series_rows = cell.series_size = 0
    familiar = cell.repeats + 1 >= REPEATS and size < 2 * cell.series_size
    cell.repeats += 1
    cell.series_rows += max(cell.raised, min(step - cell.last_end, LEAST_WORTH))
    cell.series_size, cell.last_end = max(cell.series_size, size), step
    return familiar and (cell.first_calm <= cell.longest_pause or cell.series_rows > ACCEPT_AFTER)
