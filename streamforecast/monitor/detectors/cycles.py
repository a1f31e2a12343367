"""Telling a working cycle, such as a slow on-off load, from a fault that keeps coming back.

A cycle has been there all along: the calm before its first episode is no longer than its own pauses. A channel that was
calm for longer has shown that it can do without, so its episodes are faults until they add up to a lasting change.
"""

import numpy as np

from streamforecast.core.kernel import kernel
from streamforecast.monitor.detectors.base import ACCEPT_AFTER

REPEATS = 3  # Episodes that can make a cycle. The last must be under twice the size of an earlier one.
LEAST_WORTH = 300  # A brief episode counts as so many rows, if that many have passed, or a kettle would alert for days.
LONGEST_PAUSE = 12_000  # Steps after which an episode starts a new series: over a week of minutes.
FIELDS = ("repeats", "series_size", "last_end", "first_calm", "longest_pause", "series_rows")


@kernel
def recurs(stat: np.record) -> bool:
    return stat.repeats > 0 and stat.since - stat.last_end < LONGEST_PAUSE


@kernel
def is_habit(stat: np.record, size: float, seen: float, step: int) -> bool:
    """Count an episode that ends now, after `stat.raised` of the channel's `seen` readings."""
    pause = stat.since - stat.last_end
    if recurs(stat):
        stat.longest_pause = max(stat.longest_pause, pause + stat.raised / 2)  # Its ends are known only roughly.
    else:
        stat.first_calm = min(pause, seen - stat.raised)
        stat.repeats = stat.longest_pause = stat.series_rows = stat.series_size = 0
    familiar = stat.repeats + 1 >= REPEATS and size < 2 * stat.series_size
    stat.repeats += 1
    stat.series_rows += max(stat.raised, min(step - stat.last_end, LEAST_WORTH))
    stat.series_size, stat.last_end = max(stat.series_size, size), step
    return familiar and (stat.first_calm <= stat.longest_pause or stat.series_rows > ACCEPT_AFTER)
