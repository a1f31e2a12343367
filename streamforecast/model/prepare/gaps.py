"""What stands in for a missing value."""

from collections.abc import Iterator

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.prepare.history import History

FILLS = ("forecast", "previous", "next", "mean", "zero")

LONGEST_OUTAGE = 256

# How much of a repaired value comes from the season after it.
_SHARE_OF_NEXT = {"next": 1.0, "mean": 0.5}


def fill(method: str, history: History, fills: Array) -> None:
    """Write stand-ins for the coming row, by any method but the model's own forecast."""
    fills[:] = 0 if method == "zero" else history.values[np.arange(len(fills)), history.end - _lags(history)]


def repair(method: str, history: History) -> None:
    """Revise the provisional fills of one season ago, now that the same point of the next season is known."""
    if method in _SHARE_OF_NEXT:
        now = history.end - 1
        for c, lag in enumerate(_lags(history)):
            if lag < history.age[c] and history.measured[c, now] and not history.measured[c, now - lag]:
                first_season = history.age[c] <= 2 * lag  # It had no previous season to be filled from.
                share = 1.0 if first_season else _SHARE_OF_NEXT[method]
                history.values[c, now - lag] += share * (history.values[c, now] - history.values[c, now - lag])


def outage(history: History, steps: int) -> Iterator[Array]:
    """Each channel's stand-ins for an outage: its last season, over and over.

    Whole seasons are left out of a long outage. The phase is kept, and the measured past stays within reach.
    """
    lags, second = _lags(history), history.seasons[:, 1]
    cycles = np.where((second > 0) & (second % lags == 0), second, lags)
    for c, (lag, cycle) in enumerate(zip(lags, cycles, strict=True)):
        cycle = cycle if cycle > 1 else cycles.max()  # Stay in step with the seasonal channels.
        count = min(steps, LONGEST_OUTAGE + (steps - LONGEST_OUTAGE) % cycle)
        yield history.values[c, history.end - lag + np.arange(count) % lag]


def _lags(history: History) -> Array:
    """Each channel's main season, or 1 while it has not lived through one."""
    season = history.seasons[:, 0]
    return np.where((season > 0) & (season <= history.age), season, 1)
