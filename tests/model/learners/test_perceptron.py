import numpy as np

from streamforecast.model.learners import perceptron
from tests.model.signals import numeric_slopes


def test_the_perceptron_and_its_gradient():
    random, network = np.random.default_rng(0), perceptron.new_perceptron(3, 5, 2, decay=0.0)
    network.weights[:] = random.normal(size=network.weights.shape) / 3
    batch, slopes = (random.normal(size=(perceptron.MINI_BATCH, n)).astype(np.float32) for n in (5, 2))
    channels = np.arange(perceptron.MINI_BATCH) % 3

    def outputs(weights):
        first, second, third, biases = np.split(weights, [5, 37, 39])
        hidden = np.maximum(batch / (1 + abs(batch) / 6) @ first + perceptron.BIAS_GAIN * biases[channels], 0)
        return np.maximum(hidden @ second, 0) @ third.T

    inputs, out, hidden = np.empty_like(batch), np.empty_like(slopes), np.empty((2, len(batch), 32), np.float32)
    perceptron.forward(network.weights, batch, channels, inputs, hidden, out)
    np.testing.assert_allclose(out, outputs(network.weights), atol=1e-4)
    expected = numeric_slopes(lambda weights: (outputs(weights) * slopes).sum(), network.weights.astype(float), 1e-6)
    perceptron.backward(network.weights, inputs, channels, hidden, slopes, gradient := np.empty_like(network.weights))
    np.testing.assert_allclose(gradient, expected, atol=1e-3)
