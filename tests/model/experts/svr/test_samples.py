import numpy as np

from streamforecast.core.program import call
from streamforecast.model.experts.svr.features import WINDOW_ROWS, new_windows
from streamforecast.model.experts.svr.samples import NO_SLOT, cut, new_samples
from streamforecast.model.experts.svr.whitening import ICA_GROUP
from streamforecast.model.prepare.history import History
from tests.model.signals import pushed, waves

AHEAD, SLOTS = np.array([1, 5]), 40


class Cutter:
    """Source 0 mixes both channels, and source 1 is the second alone."""

    def __init__(self):
        self.history, self.samples = History(2), new_samples(2, SLOTS, len(AHEAD))
        self.unmixing = np.zeros((2, ICA_GROUP))
        self.unmixing[:, :2] = [[2, -1], [0, 3]]
        self.batch = new_windows(2)

    def feed(self, values):
        cutting = call(cut, self.history.view, self.samples, self.unmixing, AHEAD, self.batch)
        list(pushed(values, lambda _: [cutting], self.history))
        return self

    def assert_holds(self, values):
        sources = np.vstack([values, np.full((5, 2), np.nan)]) @ self.unmixing[:, :2].T
        sources[:-5, 1] = self.unmixing[1, 1] * values[:, 1]
        inputs = np.nan_to_num(values) @ self.unmixing[:, :2].T
        for s, ends in enumerate(self.samples.origins - 1):
            expected = sources[ends + AHEAD[:, None], s] - inputs[ends, s]
            np.testing.assert_allclose(self.samples.changes[s], expected, atol=1e-5)
            for slot, window in zip(self.batch.slots[s], self.batch.shapes[s], strict=True):
                if slot != NO_SLOT:
                    recent = inputs[ends[slot] + 1 - WINDOW_ROWS : ends[slot] + 1, s]
                    np.testing.assert_allclose(window, recent - recent[-1], atol=1e-5)


def test_targets_are_the_measured_changes_that_have_happened():
    values = waves(300)
    values[::7, 0] = np.nan
    values[0] = 0
    cutter = Cutter().feed(values)
    assert sorted(cutter.samples.origins[0]) == list(range(301 - SLOTS, 301))
    cutter.assert_holds(values)


def test_old_samples_follow_a_new_separation():
    values = waves(300)
    cutter = Cutter().feed(values[:270])
    cutter.unmixing[0, :2] = 1, 4
    cutter.feed(values[270:]).assert_holds(values)


def test_a_long_gap_erases_only_the_start_of_the_ring():
    values = waves(400)
    values[100:] = np.nan
    samples = Cutter().feed(values).samples
    assert (samples.origins.max(1) == 100 + WINDOW_ROWS - 1).all()
    assert np.isfinite(samples.changes[:, 0]).sum() == 2 * (SLOTS - WINDOW_ROWS)
