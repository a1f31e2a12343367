"""Telling a working cycle, such as a slow on-off load, from a fault that keeps coming back.

A cycle has been there all along: the calm before its first episode is no longer than its own pauses. A channel that was
calm for longer has shown that it can do without, so its episodes are faults until they add up to a lasting change.
"""

import numpy as np

from streamforecast.model.kernel import kernel
from streamforecast.monitor.cells import ACCEPT_AFTER

REPEATS = 3  # Like episodes that can make a cycle.
LONGEST_PAUSE = 2 * ACCEPT_AFTER  # Steps after which an episode starts a new series.
FIELDS = ("repeats", "last_size", "last_end", "first_calm", "longest_pause", "series_rows")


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
        cell.repeats = cell.longest_pause = cell.series_rows = 0
    cell.repeats = cell.repeats + 1 if cell.last_size / 2 < size < cell.last_size * 2 else 1
    cell.series_rows += cell.raised
    cell.last_size, cell.last_end = size, step
    return cell.repeats >= REPEATS and (cell.first_calm <= cell.longest_pause or cell.series_rows > ACCEPT_AFTER)
