"""A small two-layer ReLU network for all channels, each with a bias of its own, trained by RMSProp on mini-batches."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, Single, entry_kernel, fade_and_add, kernel
from streamforecast.core.simd import LANES, load, store
from streamforecast.core.state import Stateful
from streamforecast.model.learners.matmul import WIDTH, multiply, multiply_transposed

f32 = np.float32
MINI_BATCH = 32
LEARNING_RATE = 2e-3
AVERAGED_OVER, SQUARES_MEMORY = 50, 200  # In updates.
BIAS_GAIN = 2.0
INPUT_CEILING = 6.0  # Inputs are squashed to below this.
RAMP_UPDATES = 300  # The rate rises over these. The first samples are too few to be learned at full speed.


class Layers(NamedTuple):
    """The rows of a weight matrix, which has a column for each hidden unit."""

    first: Array  # A row for each input,
    second: Array  # for each unit of the first hidden layer,
    output: Array  # for each output,
    biases: Array  # and for each channel.


class Perceptron(Stateful):
    """Forecasts use a running average of the weights, which is steadier than the weights being trained."""

    def __init__(self, channels: int, inputs: int, outputs: int, decay: float) -> None:
        self._decay, self._channels = decay, np.arange(channels)
        random = np.random.default_rng(0)
        layers = [random.normal(0, size**-0.5, (size, WIDTH)) for size in (inputs, WIDTH)]
        self.weights = np.concatenate([*layers, np.zeros((outputs + channels, WIDTH))], dtype=f32)
        self.average = self.weights.copy()
        self.mean_squares, self._gradient = np.zeros_like(self.weights), np.zeros_like(self.weights)
        self.updates = 0
        self._trained, self._averaged, self._gradients = (
            Layers(*np.split(matrix, np.cumsum([inputs, WIDTH, outputs])))
            for matrix in (self.weights, self.average, self._gradient)
        )
        self._inputs = np.empty((MINI_BATCH, inputs), f32)
        self._hidden, self._deltas = np.empty((2, 2, MINI_BATCH, WIDTH), f32)
        self._predicted, self._outputs = np.empty((channels, outputs), f32), np.empty((MINI_BATCH, outputs), f32)

    def predict(self, rows: Array) -> Array:
        """Outputs for each channel's row, until the next call. Columns past the inputs are ignored."""
        _forward(self._averaged, rows, self._channels, self._inputs, self._hidden, self._predicted)
        return self._predicted

    def forward(self, batch: Array, channels: Array) -> Array:
        """Outputs for a mini-batch, by the weights being trained. Pass the loss's slope in them to `learn`."""
        _forward(self._trained, batch, channels, self._inputs, self._hidden, self._outputs)
        return self._outputs

    def learn(self, slopes: Array, channels: Array) -> None:
        self.updates += 1
        _backward(self._trained, self._inputs, channels, self._hidden, slopes, self._deltas, self._gradients)
        _descend(self._gradient, self.updates, self._decay, self.mean_squares, self.weights, self.average)


@entry_kernel
def _forward(weights: Layers, rows: Array, channels: Array, inputs: Array, hidden: Array, out: Array) -> None:
    for start in range(0, len(rows), MINI_BATCH):
        count = min(MINI_BATCH, len(rows) - start)
        lower, upper = hidden[0][:count], hidden[1][:count]
        _squash(rows[start:], inputs[:count])
        multiply(inputs[:count], weights.first, lower)
        _rectify(lower, weights.biases, channels[start:], f32(BIAS_GAIN))
        multiply(lower, weights.second, upper)
        _rectify(upper, weights.biases, channels[start:], f32(0))
        multiply_transposed(upper, weights.output, out[start:])


@kernel
def _squash(rows: Array, inputs: Array) -> None:
    for b in range(len(inputs)):
        for i in range(inputs.shape[1]):
            inputs[b, i] = rows[b, i] / (f32(1) + abs(rows[b, i]) * f32(1 / INPUT_CEILING))


@kernel
def _rectify(signal: Array, biases: Array, channels: Array, gain: Single) -> None:
    for b in range(len(signal)):
        for u in range(0, WIDTH, LANES):
            store(signal[b], u, max(load(signal[b], u) + gain * load(biases[channels[b]], u), 0))


@entry_kernel
def _backward(
    weights: Layers, inputs: Array, channels: Array, hidden: Array, slopes: Array, deltas: Array, gradient: Layers
) -> None:
    """`deltas` gets the loss's slope in each hidden layer's sums."""
    multiply(slopes, weights.output, deltas[1])
    _pass_where_active(deltas[1], hidden[1])
    multiply_transposed(deltas[1], weights.second, deltas[0])
    _pass_where_active(deltas[0], hidden[0])
    multiply(inputs.T, deltas[0], gradient.first)
    multiply(hidden[0].T, deltas[1], gradient.second)
    multiply(slopes.T, hidden[1], gradient.output)
    gradient.biases[:] = 0
    for b in range(MINI_BATCH):
        fade_and_add(gradient.biases[channels[b]], deltas[0, b], f32(BIAS_GAIN), f32(1))


@kernel
def _pass_where_active(slopes: Array, activity: Array) -> None:
    for b in range(len(slopes)):
        for u in range(WIDTH):
            slopes[b, u] *= f32(activity[b, u] > 0)


@kernel
def _descend(gradient: Array, updates: int, decay: float, mean_squares: Array, weights: Array, average: Array) -> None:
    fade, follow, shrink = f32(1 / min(updates, SQUARES_MEMORY)), f32(1 / AVERAGED_OVER), f32(1 - LEARNING_RATE * decay)
    rate = f32(LEARNING_RATE * min(updates / RAMP_UPDATES, 1.0))
    slopes, squares, trained, averaged = gradient.flat, mean_squares.flat, weights.flat, average.flat
    for i in range(weights.size):
        # The tiny terms keep the numbers of an unused input from becoming subnormal, which is slow.
        squares[i] += fade * (slopes[i] * slopes[i] + f32(1e-10) - squares[i])
        trained[i] = shrink * trained[i] - rate * slopes[i] / np.sqrt(squares[i]) + f32(1e-12)
        averaged[i] += follow * (trained[i] - averaged[i])
