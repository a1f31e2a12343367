import numpy as np

from streamforecast.model.learners import context_features, perceptron
from streamforecast.model.learners.knots import Knots
from streamforecast.model.learners.replay_buffer import ReplayBuffer
from tests.model.signals import pushed


def test_a_sample_holds_only_what_has_been_measured_since():
    values = np.arange(1.0, 41)[:, None]
    values[::7] = np.nan
    buffer, network, drawn = ReplayBuffer(1, Knots(3), 1, 0, 0), perceptron.Perceptron(1, 33, 1, 0.0), []

    def loss(outputs, batch, slopes):
        drawn.extend((now, *sample) for sample in batch[:, [21, -3, -1]] * batch[:, [context_features.UPRIGHT]])

    for now, history in enumerate(pushed(values)):
        buffer.settle(history.view)
        buffer.sample.odd[:], buffer.sample.centres[:], buffer.sample.units[:] = (now / 16) ** 2, values[now], 1
        buffer.store(history.view)
        buffer.train(network, history.view, loss, draws=8)
    assert len(drawn) > 200
    for now, stamp, *targets in drawn:
        then = round(16 * stamp**0.5)
        known = [ahead if then + ahead <= now and then % 7 and (then + ahead) % 7 else np.nan for ahead in (1, 3)]
        np.testing.assert_allclose(targets, known, rtol=0.05)
