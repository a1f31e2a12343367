"""A small two-layer ReLU network for all channels, each with a bias of its own, trained by RMSProp on mini-batches."""

from functools import cache
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, Single, clear, fade_and_add, kernel, scratch
from streamforecast.core.simd import LANES, aligned, load, store
from streamforecast.model.learners.matmul import WIDTH, multiply, multiply_transposed

f32 = np.float32
MINI_BATCH = 32
LEARNING_RATE = 2e-3
AVERAGED_OVER, SQUARES_MEMORY = 50, 200  # In updates.
BIAS_GAIN = 2.0
INPUT_CEILING = 6.0  # Inputs are squashed to below this.
RAMP_UPDATES = 300  # The rate rises over these. The first samples are too few to be learned at full speed.


class Perceptron(NamedTuple):
    """A matrix of weights has a column for each hidden unit, and a row for each of these, in this order:

    the inputs, the units of the first hidden layer, the outputs, and the channels, for their biases.
    """

    weights: Array
    average: Array  # Forecasts use a running average of the weights, which is steadier.
    mean_squares: Array
    updates: Array
    inputs: int
    outputs: int
    decay: float


def new_perceptron(channels: int, inputs: int, outputs: int, decay: float) -> Perceptron:
    weights = np.concatenate([_initial_weights(inputs), np.zeros((outputs + channels, WIDTH), f32)])
    trained, average, mean_squares = (aligned(weights.shape, values) for values in (weights, weights, 0))
    return Perceptron(trained, average, mean_squares, np.zeros(1, np.int64), inputs, outputs, decay)


@cache
def _initial_weights(inputs: int) -> Array:
    random = np.random.default_rng(0)
    return np.concatenate([random.normal(0, size**-0.5, (size, WIDTH)) for size in (inputs, WIDTH)], dtype=f32)


@kernel
def predict(network: Perceptron, rows: Array, out: Array) -> None:
    """The outputs for each channel's row. Columns past the inputs are ignored."""
    inputs, hidden = scratch((MINI_BATCH, network.inputs), f32), scratch((2, MINI_BATCH, WIDTH), f32)
    channels = scratch(MINI_BATCH, np.int64)
    for start in range(0, len(rows), MINI_BATCH):
        count = min(MINI_BATCH, len(rows) - start)
        for b in range(count):
            channels[b] = start + b
        forward(network.average, rows[start:], channels, inputs[:count], hidden, out[start:])


@kernel
def forward(weights: Array, rows: Array, channels: Array, inputs: Array, hidden: Array, out: Array) -> None:
    """For as many rows as `inputs` has room for. It and `hidden` get what `backward` needs."""
    second, output, biases = _starts(inputs.shape[1], out.shape[1])
    lower, upper = hidden[0][: len(inputs)], hidden[1][: len(inputs)]
    _squash(rows, inputs)
    multiply(inputs, weights[:second], lower)
    _rectify(lower, weights[biases:], channels, f32(BIAS_GAIN))
    multiply(lower, weights[second:output], upper)
    _rectify(upper, weights[biases:], channels, f32(0))
    multiply_transposed(upper, weights[output:biases], out)


@kernel
def _starts(inputs: int, outputs: int) -> tuple[int, int, int]:
    """The rows at which the second layer, the outputs and the biases start."""
    return inputs, inputs + WIDTH, inputs + WIDTH + outputs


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


@kernel
def backward(weights: Array, inputs: Array, channels: Array, hidden: Array, slopes: Array, gradient: Array) -> None:
    """From the loss's slope in each output of a mini-batch to that in each weight."""
    second, output, biases = _starts(inputs.shape[1], slopes.shape[1])
    deltas = scratch((2, MINI_BATCH, WIDTH), f32)  # The slope in each hidden layer's sums.
    multiply(slopes, weights[output:biases], deltas[1])
    _pass_where_active(deltas[1], hidden[1])
    multiply_transposed(deltas[1], weights[second:output], deltas[0])
    _pass_where_active(deltas[0], hidden[0])
    multiply(inputs.T, deltas[0], gradient)
    multiply(hidden[0].T, deltas[1], gradient[second:])
    multiply(slopes.T, hidden[1], gradient[output:])
    clear(gradient[biases:])
    for b in range(MINI_BATCH):
        fade_and_add(gradient[biases + channels[b]], deltas[0, b], f32(BIAS_GAIN), f32(1))


@kernel
def _pass_where_active(slopes: Array, activity: Array) -> None:
    for b in range(len(slopes)):
        for u in range(WIDTH):
            slopes[b, u] *= f32(activity[b, u] > 0)


@kernel
def descend(network: Perceptron, gradient: Array) -> None:
    network.updates[0] += 1
    weights, average, mean_squares = network.weights, network.average, network.mean_squares
    updates, decay = network.updates[0], network.decay
    fade, follow, shrink = f32(1 / min(updates, SQUARES_MEMORY)), f32(1 / AVERAGED_OVER), f32(1 - LEARNING_RATE * decay)
    rate = f32(LEARNING_RATE * min(updates / RAMP_UPDATES, 1.0))
    slopes, squares, trained, averaged = gradient.flat, mean_squares.flat, weights.flat, average.flat
    for i in range(weights.size):
        # The tiny terms keep the numbers of an unused input from becoming subnormal, which is slow.
        squares[i] += fade * (slopes[i] * slopes[i] + f32(1e-10) - squares[i])
        trained[i] = shrink * trained[i] - rate * slopes[i] / np.sqrt(squares[i]) + f32(1e-12)
        averaged[i] += follow * (trained[i] - averaged[i])
