"""Which moments of each source's past its SVR holds, and what followed them."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel, scratch
from streamforecast.model.experts.svr.features import CUTS, WINDOW_ROWS, Windows
from streamforecast.model.experts.svr.whitening import ICA_GROUP
from streamforecast.model.prepare.history import CAPACITY, HistoryView

NO_SLOT = -1
LARGEST_STEPS = 1e6  # In typical steps; it keeps float32 squares finite.


class Samples(NamedTuple):
    """A ring of samples for each source. It stands still while the source is missing, so an outage erases nothing."""

    origins: Array  # The step at which the window in each slot ends.
    changes: Array  # (sources, knots, slots): how far the source then moved; NaN until that is measured, if ever.
    added: Array  # Samples so far,
    settled: Array  # and those whose time has come at each knot.
    revised: Array  # The slot that was last cut again.


def new_samples(sources: int, slots: int, knots: int) -> Samples:
    origins, settled = np.zeros((sources, slots), np.int64), np.zeros((sources, knots), np.int64)
    added, revised = np.zeros((2, sources), np.int64)
    return Samples(origins, np.full((sources, knots, slots), np.nan, np.float32), added, settled, revised)


@kernel
def cut(past: HistoryView, samples: Samples, unmixing: Array, ahead: Array, batch: Windows) -> None:
    """Slide on by a row, and write the batch's windows, levels and slots."""
    origins, changes, added, settled, revised = samples
    slots, windows, levels, window = batch.slots, batch.shapes, batch.levels, scratch(WINDOW_ROWS, np.float64)
    now, shift = past.steps, past.end - 1 - past.steps  # Step t is in column t + shift of the history.
    size = origins.shape[1]
    for s in range(len(origins)):
        first = s - s % ICA_GROUP
        group, known, weights = (
            past.values[first : first + ICA_GROUP],
            past.measured[first : first + ICA_GROUP],
            unmixing[s],
        )
        centres = past.centre[first : first + ICA_GROUP]

        levels[s, 0] = _unmix(group, weights, centres, now + shift, window, windows[s, 0])
        slots[s, 0] = NO_SLOT
        if past.age[s] > 0 and past.gap[s] < WINDOW_ROWS:
            slot = slots[s, 0] = added[s] % size
            origins[s, slot] = now
            added[s] += 1
            for a in range(len(ahead)):
                changes[s, a, slot] = np.nan

        for a in range(len(ahead)):
            while settled[s, a] < added[s] and origins[s, settled[s, a] % size] + ahead[a] <= now:
                slot = settled[s, a] % size
                if origins[s, slot] + ahead[a] == now:  # Otherwise its time passed in an outage.
                    changes[s, a, slot] = _change(group, known, weights, now + shift - ahead[a], now + shift)
                settled[s, a] += 1

        for b in range(1, CUTS):
            slot = revised[s] = (revised[s] + 1) % max(min(added[s], size), 1)
            origin = origins[s, slot]
            slots[s, b] = NO_SLOT
            if added[s] > 0 and 0 < now - origin < CAPACITY - WINDOW_ROWS:
                slots[s, b], column = slot, origin + shift
                levels[s, b] = _unmix(group, weights, centres, column, window, windows[s, b])
                for a in range(len(ahead)):
                    if origin + ahead[a] <= now:
                        changes[s, a, slot] = _change(group, known, weights, column, column + ahead[a])


@kernel
def _unmix(values: Array, weights: Array, centres: Array, last: int, total: Array, window: Array) -> float:
    """Write a source's window that ends in column `last`, less its last value, and return that value."""
    level = 0.0
    for t in range(len(total)):
        total[t] = 0.0
    for c in range(len(values)):
        if weights[c] != 0:
            weight, newest, recent = weights[c], values[c, last], values[c, last + 1 - WINDOW_ROWS : last + 1]
            level += weight * (newest - centres[c])
            for t in range(len(total)):
                total[t] += weight * (recent[t] - newest)
    for t in range(len(total)):
        window[t] = clip(total[t], LARGEST_STEPS)
    return clip(level, LARGEST_STEPS)


@kernel
def _change(values: Array, measured: Array, weights: Array, origin: int, target: int) -> float:
    """A source's change between two columns, or NaN if a filled value would be part of the target."""
    total = 0.0
    for c in range(len(values)):
        if weights[c] != 0:
            if not measured[c, target]:
                return np.nan
            total += weights[c] * (values[c, target] - values[c, origin])
    return clip(total, LARGEST_STEPS)
