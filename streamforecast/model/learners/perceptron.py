"""A small two-layer ReLU network for all channels, each with a bias of its own, trained by RMSProp on mini-batches."""

import numpy as np

from streamforecast.core.kernel import Array, Single, fade_and_add, kernel
from streamforecast.core.simd import LANES, load, store
from streamforecast.core.state import Stateful
from streamforecast.model.learners.matmul import WIDTH as HIDDEN
from streamforecast.model.learners.matmul import multiply, multiply_transposed

f32 = np.float32
BATCH = 32
RATE = 2e-3
AVERAGED_OVER = 50
BIAS_GAIN = 2.0
WARM_UP = 300  # Updates over which the rate rises. The first lessons are too few to be learned at full speed.


class Perceptron(Stateful):
    """Forecasts use a running average of the weights, which is steadier than the weights being trained.

    `weights` has a column for each hidden unit. Its rows are those of the inputs, of the first hidden layer, of the
    outputs, and then the channels' biases.
    """

    def __init__(self, channels: int, inputs: int, outputs: int, decay: float) -> None:
        self._decay, self._channels = decay, np.arange(channels)
        random = np.random.default_rng(0)
        layers = [random.normal(0, size**-0.5, (size, HIDDEN)) for size in (inputs, HIDDEN)]
        self.weights = np.concatenate([*layers, np.zeros((outputs + channels, HIDDEN))], dtype=f32)
        self.average = self.weights.copy()
        self.power = np.zeros_like(self.weights)
        self.updates = 0
        self._seen = np.empty((BATCH, inputs), f32)
        self._hidden, self._blame = np.empty((2, 2, BATCH, HIDDEN), f32)
        self._gradient = np.empty_like(self.weights)
        self._predicted, self._attempted = np.empty((channels, outputs), f32), np.empty((BATCH, outputs), f32)

    def predict(self, rows: Array) -> Array:
        """Outputs for each channel's row, until the next call. Columns past the inputs are ignored."""
        _forward(self.average, rows, self._channels, self._seen, self._hidden, self._predicted)
        return self._predicted

    def attempt(self, batch: Array, channels: Array) -> Array:
        """Outputs for BATCH rows, by the weights being trained. Pass the loss's slope in them to `learn`."""
        _forward(self.weights, batch, channels, self._seen, self._hidden, self._attempted)
        return self._attempted

    def learn(self, slopes: Array, channels: Array) -> None:
        self.updates += 1
        _backward(self.weights, self._seen, channels, self._hidden, slopes, self._blame, self._gradient)
        _descend(self._gradient, self.updates, self._decay, self.power, self.weights, self.average)


@kernel
def _forward(weights: Array, rows: Array, channels: Array, seen: Array, hidden: Array, out: Array) -> None:
    second, third = seen.shape[1], seen.shape[1] + HIDDEN
    biases = third + out.shape[1]
    for start in range(0, len(rows), BATCH):
        count = min(BATCH, len(rows) - start)
        lower, upper = hidden[0][:count], hidden[1][:count]
        _squash(rows[start:], seen[:count])
        multiply(seen[:count], weights[:second], lower)
        _rectify(lower, weights[biases:], channels[start:], f32(BIAS_GAIN))
        multiply(lower, weights[second:third], upper)
        _rectify(upper, weights[biases:], channels[start:], f32(0))
        multiply_transposed(upper, weights[third:biases], out[start:])


@kernel
def _squash(rows: Array, seen: Array) -> None:
    for b in range(len(seen)):
        for i in range(seen.shape[1]):
            seen[b, i] = rows[b, i] / (f32(1) + abs(rows[b, i]) * f32(1 / 6))


@kernel
def _rectify(signal: Array, biases: Array, channels: Array, gain: Single) -> None:
    for b in range(len(signal)):
        for u in range(0, HIDDEN, LANES):
            store(signal[b], u, max(load(signal[b], u) + gain * load(biases[channels[b]], u), 0))


@kernel
def _backward(
    weights: Array, seen: Array, channels: Array, hidden: Array, slopes: Array, blame: Array, gradient: Array
) -> None:
    """`blame` gets the loss's slope in each hidden layer's sums."""
    second, third = seen.shape[1], seen.shape[1] + HIDDEN
    biases = third + slopes.shape[1]
    multiply(slopes, weights[third:biases], blame[1])
    _pass_where_active(blame[1], hidden[1])
    multiply_transposed(blame[1], weights[second:third], blame[0])
    _pass_where_active(blame[0], hidden[0])
    multiply(seen.T, blame[0], gradient[:second])
    multiply(hidden[0].T, blame[1], gradient[second:third])
    multiply(slopes.T, hidden[1], gradient[third:biases])
    for row in range(biases, len(gradient)):
        for u in range(HIDDEN):
            gradient[row, u] = 0
    for b in range(BATCH):
        fade_and_add(gradient[biases + channels[b]], blame[0, b], f32(BIAS_GAIN), f32(1))


@kernel
def _pass_where_active(slopes: Array, activity: Array) -> None:
    for b in range(len(slopes)):
        for u in range(HIDDEN):
            slopes[b, u] *= f32(activity[b, u] > 0)


@kernel
def _descend(gradient: Array, updates: int, decay: float, power: Array, weights: Array, average: Array) -> None:
    fade, follow, shrink = f32(1 / min(updates, 200)), f32(1 / AVERAGED_OVER), f32(1 - RATE * decay)
    rate = f32(RATE * min(updates / WARM_UP, 1.0))
    slopes, powers, trained, averaged = gradient.flat, power.flat, weights.flat, average.flat
    for i in range(weights.size):
        # The tiny terms keep the numbers of an unused input from becoming subnormal, which is slow.
        powers[i] += fade * (slopes[i] * slopes[i] + f32(1e-10) - powers[i])
        trained[i] = shrink * trained[i] - rate * slopes[i] / np.sqrt(powers[i]) + f32(1e-12)
        averaged[i] += follow * (trained[i] - averaged[i])
