"""The average course of two seasons at once, however long they are."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.prepare.history import LONGEST_SEASON, History, HistoryView

PHASE_BINS = 1024  # A longer season shares each bin among several rows.
SEASONS_REMEMBERED = (12.0, 7.0)
SHRINKAGE = (0.5, 2.0)  # Imaginary seasons in which nothing changed.
PERIOD_SETTLED = 16  # Until this row a live stream may only be guessing its period, and a replay must not differ.
LARGEST_MOVES = 10  # A change counts as this many usual moves at most.
MEAN, VISITS = range(2)


class Profile(Expert):
    """The mean change at each phase of the first season, plus the mean of what that leaves at each of the second.

    Where the period is known, the day and the week stand in for seasons that are too long or too faint to be found.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.lengths = np.zeros((setup.channels, 2), np.int64)
        self.bins = np.zeros((setup.channels, 2, 2, PHASE_BINS), np.float32)
        self.unit = np.ones(setup.channels)

    def calls(self, history: History, out: Array) -> Steps:
        yield call(_step, history.view, self.lengths, self.unit, self.bins, out)


@kernel
def _step(past: HistoryView, lengths: Array, unit: Array, bins: Array, out: Array) -> None:
    values, measured, seasons, end, steps = past.values, past.measured, past.seasons, past.end, past.steps
    day = past.day if steps > PERIOD_SETTLED else 0
    for c in range(len(out)):
        first = day if day > LONGEST_SEASON or seasons[c, 0] == 0 else seasons[c, 0]
        second = 7 * day if 7 * day > LONGEST_SEASON or seasons[c, 1] == 0 else seasons[c, 1]
        if not 1e-6 < past.scale[c] / unit[c] < 1e6:  # The bins were filled on quite another scale.
            unit[c], lengths[c, 0], lengths[c, 1] = past.scale[c], 0, 0
        left = clip(values[c, end - 1] - values[c, end - 2], LARGEST_MOVES * past.move[c]) / unit[c]
        for h in range(out.shape[1]):
            out[c, h] = values[c, end - 1]
        for rank in range(2):
            length, mean, visits = second if rank else first, bins[c, rank, MEAN], bins[c, rank, VISITS]
            if length != lengths[c, rank]:
                lengths[c, rank] = length
                for i in range(PHASE_BINS):
                    mean[i] = visits[i] = 0
            if length == 0:
                continue
            width = (length + PHASE_BINS - 1) // PHASE_BINS
            here = steps % length // width
            explained = mean[here]
            if measured[c, end - 1] and measured[c, end - 2]:
                visits[here] = min(visits[here] + 1, width * SEASONS_REMEMBERED[rank])
                mean[here] += (left - mean[here]) / (visits[here] + width * SHRINKAGE[rank])
            left -= explained
            change = 0.0
            for h in range(out.shape[1]):
                change += mean[(steps + h + 1) % length // width] * unit[c]
                out[c, h] += change
