import numpy as np

from streamforecast.core.program import call
from streamforecast.model.learners.context_features import ODD_CONTEXT, UPRIGHT
from streamforecast.model.learners.knots import place_knots
from streamforecast.model.learners.perceptron import MINI_BATCH
from streamforecast.model.learners.replay_buffer import QUANTA, draw, new_replay_buffer, settle, store_sample
from tests.model.signals import pushed


def drawn(values):
    """For each sample of a batch on each row: that row, the sample's own, and its targets one and three steps on."""
    knots = place_knots(3)
    buffer = new_replay_buffer(1, knots, 2, 0, 0, room=len(values))
    batch, channels = np.empty((MINI_BATCH, buffer.stored.shape[2]), np.float32), np.empty(MINI_BATCH, np.int64)

    def calls(history):
        def describe():
            buffer.sample.odd[:] = (np.array(divmod(history.steps - 1, 100)) / QUANTA) ** 2  # These are stored exactly.
            buffer.sample.centres[:], buffer.sample.units[:] = values[history.steps - 1], 1

        past = history.view
        return (
            call(settle, past, buffer, knots),
            describe,
            call(store_sample, past, buffer),
            call(draw, past, buffer, batch, channels),
        )

    for now, _ in enumerate(pushed(values, calls)):
        upright = batch * batch[:, [UPRIGHT]]
        thens = np.rint(QUANTA * upright[:, ODD_CONTEXT : ODD_CONTEXT + 2] ** 0.5) @ [100, 1]
        yield from ((now, int(then), targets) for then, targets in zip(thens, upright[:, [-3, -1]], strict=True))


def test_a_sample_holds_only_what_has_been_measured_since():
    values = np.arange(1.0, 601)[:, None]
    values[::7] = np.nan
    now, then, targets = map(np.array, zip(*drawn(values), strict=True))
    known = [
        np.where((then + ahead <= now) & (then % 7 > 0) & ((then + ahead) % 7 > 0), ahead, np.nan) for ahead in (1, 3)
    ]
    np.testing.assert_allclose(targets.T, known, rtol=0.05)


def test_samples_come_from_far_back_and_from_every_phase_but_mostly_from_lately():
    now, then, _ = map(np.array, zip(*drawn(np.arange(2500.0)[:, None]), strict=True))
    ages, old = (now - then)[now > 2000], then[(now > 2000) & (now - then > 600)]
    assert 1200 < ages.max() < 2000
    assert np.median(ages) < ages.max() / 3
    assert np.bincount(old % 6).min() > len(old) / 12
