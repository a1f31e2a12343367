"""Which moments of each source's past its SVR holds, and what followed them."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.experts.svr.features import LAGS
from streamforecast.model.experts.svr.whitening import GROUP
from streamforecast.model.prepare.history import CAPACITY, History

BATCH = 4  # Windows cut on each row: the newest, and old ones again, since the separation and the features move.
NO_SLOT = -1
LARGEST = 1e6  # In typical steps; it keeps float32 squares finite.


class Samples(Stateful):
    """A ring of samples for each source. It stands still while the source is missing, so an outage erases nothing.

    origins   The step at which the window in each slot ends.
    changes   (sources, anchors, slots): how far the source then moved; NaN until that is measured, if ever.
    added     Samples so far; `settled` counts those whose time has come at each anchor.
    """

    def __init__(self, sources: int, slots: int, anchors: Array) -> None:
        self._anchors = anchors
        self.origins = np.zeros((sources, slots), np.int64)
        self.changes = np.full((sources, len(anchors), slots), np.nan, np.float32)
        self.added = np.zeros(sources, np.int64)
        self.settled = np.zeros((sources, len(anchors)), np.int64)
        self.revised = np.zeros(sources, np.int64)
        self._window = np.zeros(LAGS)

    def cut(self, history: History, unmixing: Array, slots: Array, windows: Array, levels: Array) -> None:
        """Slide on by a row, and write a batch of windows and the slots that they belong in (or NO_SLOT).

        The first of each batch is the newest window. Each is less its last value, which goes in `levels`.
        """
        _cut(
            history.values,
            history.measured,
            history.end - 1 - history.steps,
            history.steps,
            history.age,
            history.gap,
            history.centre,
            unmixing,
            self._anchors,
            self.origins,
            self.changes,
            self.added,
            self.settled,
            self.revised,
            slots,
            windows,
            levels,
            self._window,
        )


@kernel
def _cut(
    values: Array,
    measured: Array,
    shift: int,
    now: int,
    age: Array,
    gap: Array,
    centre: Array,
    unmixing: Array,
    anchors: Array,
    origins: Array,
    changes: Array,
    added: Array,
    settled: Array,
    revised: Array,
    slots: Array,
    windows: Array,
    levels: Array,
    window: Array,
) -> None:
    """Step t is in column t + shift of the history."""
    size = origins.shape[1]
    for s in range(len(origins)):
        first = s - s % GROUP
        group, known, weights = values[first : first + GROUP], measured[first : first + GROUP], unmixing[s]
        centres = centre[first : first + GROUP]

        levels[s, 0] = _unmix(group, weights, centres, now + shift, window, windows[s, 0])
        slots[s, 0] = NO_SLOT
        if age[s] > 0 and gap[s] < LAGS:
            slot = slots[s, 0] = added[s] % size
            origins[s, slot] = now
            added[s] += 1
            for a in range(len(anchors)):
                changes[s, a, slot] = np.nan

        for a in range(len(anchors)):
            while settled[s, a] < added[s] and origins[s, settled[s, a] % size] + anchors[a] <= now:
                slot = settled[s, a] % size
                if origins[s, slot] + anchors[a] == now:  # Otherwise its time passed in an outage.
                    changes[s, a, slot] = _change(group, known, weights, now + shift - anchors[a], now + shift)
                settled[s, a] += 1

        for b in range(1, BATCH):
            slot = revised[s] = (revised[s] + 1) % max(min(added[s], size), 1)
            origin = origins[s, slot]
            slots[s, b] = NO_SLOT
            if added[s] > 0 and 0 < now - origin < CAPACITY - LAGS:
                slots[s, b], column = slot, origin + shift
                levels[s, b] = _unmix(group, weights, centres, column, window, windows[s, b])
                for a in range(len(anchors)):
                    if origin + anchors[a] <= now:
                        changes[s, a, slot] = _change(group, known, weights, column, column + anchors[a])


@kernel
def _unmix(values: Array, weights: Array, centres: Array, last: int, total: Array, window: Array) -> float:
    """Write a source's window that ends in column `last`, less its last value, and return that value."""
    level = 0.0
    for t in range(len(total)):
        total[t] = 0.0
    for c in range(len(values)):
        if weights[c] != 0:
            weight, newest, recent = weights[c], values[c, last], values[c, last + 1 - LAGS : last + 1]
            level += weight * (newest - centres[c])
            for t in range(len(total)):
                total[t] += weight * (recent[t] - newest)
    for t in range(len(total)):
        window[t] = clip(total[t], LARGEST)
    return clip(level, LARGEST)


@kernel
def _change(values: Array, measured: Array, weights: Array, origin: int, target: int) -> float:
    """A source's change between two columns, or NaN if a filled value would be part of the target."""
    total = 0.0
    for c in range(len(values)):
        if weights[c] != 0:
            if not measured[c, target]:
                return np.nan
            total += weights[c] * (values[c, target] - values[c, origin])
    return clip(total, LARGEST)
