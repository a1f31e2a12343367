"""A small two-layer ReLU network for all channels, each with a bias of its own, trained by RMSProp on mini-batches.

Its matrix products are so small that BLAS does them on the calling thread, whatever the host's settings.
"""

import numpy as np

from streamforecast.model.kernel import Array, Single, allocating_kernel, kernel
from streamforecast.model.state import Stateful

f32 = np.float32
HIDDEN = 32
BATCH = 32
RATE = 2e-3
AVERAGED_OVER = 50
BIAS_GAIN = 2.0
WARM_UP = 300  # Updates over which the rate rises. The first lessons are too few to be learned at full speed.


class Perceptron(Stateful):
    """Forecasts use a running average of the weights, which is steadier than the weights being trained."""

    def __init__(self, channels: int, inputs: int, outputs: int, decay: float) -> None:
        self._outputs, self._decay, self._channels = outputs, decay, np.arange(channels)
        random = np.random.default_rng(0)
        layers = [random.normal(0, size**-0.5, size * HIDDEN) for size in (inputs, HIDDEN)]
        self.weights = np.concatenate([*layers, np.zeros(HIDDEN * (outputs + channels))], dtype=f32)
        self.average = self.weights.copy()
        self.power = np.zeros_like(self.weights)
        self.updates = 0
        self._seen = np.empty((BATCH, inputs), f32)
        self._hidden = np.empty((2, BATCH, HIDDEN), f32)

    def predict(self, rows: Array) -> Array:
        """Outputs for each channel's row. Columns past the inputs are ignored."""
        return _forward(self.average, rows, self._channels, self._outputs, self._seen, self._hidden)

    def attempt(self, batch: Array, channels: Array) -> Array:
        """Outputs for BATCH rows, by the weights being trained. Pass the loss's slope in them to `learn`."""
        return _forward(self.weights, batch, channels, self._outputs, self._seen, self._hidden)

    def learn(self, slopes: Array, channels: Array) -> None:
        self.updates += 1
        gradient = _backward(self.weights, self._seen, channels, self._hidden, slopes)
        _descend(gradient, self.updates, self._decay, self.power, self.weights, self.average)


@allocating_kernel
def _layers(weights: Array, inputs: int, outputs: int) -> tuple[Array, Array, Array, Array]:
    """Views of the three matrices, and of the channels' biases."""
    second, third, biases = inputs * HIDDEN, (inputs + HIDDEN) * HIDDEN, (inputs + HIDDEN + outputs) * HIDDEN
    return (
        weights[:second].reshape(inputs, HIDDEN),
        weights[second:third].reshape(HIDDEN, HIDDEN),
        weights[third:biases].reshape(HIDDEN, outputs),
        weights[biases:].reshape(-1, HIDDEN),
    )


@allocating_kernel
def _forward(weights: Array, rows: Array, channels: Array, outputs: int, seen: Array, hidden: Array) -> Array:
    layers, out = _layers(weights, seen.shape[1], outputs), np.empty((len(rows), outputs), f32)
    for start in range(0, len(rows), BATCH):
        count = min(BATCH, len(rows) - start)
        signal = seen[:count]
        _squash(rows[start:], signal)
        for depth in range(2):
            signal = np.dot(signal, layers[depth], hidden[depth, :count])
            _rectify(signal, layers[3], channels[start:], f32(0 if depth else BIAS_GAIN))
        np.dot(signal, layers[2], out[start : start + count])
    return out


@kernel
def _squash(rows: Array, seen: Array) -> None:
    for b in range(len(seen)):
        for i in range(seen.shape[1]):
            seen[b, i] = rows[b, i] / (f32(1) + abs(rows[b, i]) * f32(1 / 6))


@kernel
def _rectify(signal: Array, biases: Array, channels: Array, gain: Single) -> None:
    for b in range(len(signal)):
        row, bias = signal[b], biases[channels[b]]
        for u in range(len(row)):
            total = row[u] + gain * bias[u]
            row[u] = total if total > 0 else f32(0)


@allocating_kernel
def _backward(weights: Array, seen: Array, channels: Array, hidden: Array, slopes: Array) -> Array:
    gradient, inputs, outputs = np.zeros(len(weights), f32), seen.shape[1], slopes.shape[1]
    layers, gradients = _layers(weights, inputs, outputs), _layers(gradient, inputs, outputs)
    for depth in range(2, 0, -1):
        np.dot(hidden[depth - 1].T, slopes, gradients[depth])
        slopes = np.dot(slopes, layers[depth].T, np.empty((BATCH, HIDDEN), f32))
        _pass_where_active(slopes, hidden[depth - 1])
    np.dot(seen.T, slopes, gradients[0])
    biases = gradients[3]
    for b in range(BATCH):
        c = channels[b]
        for u in range(slopes.shape[1]):
            biases[c, u] += f32(BIAS_GAIN) * slopes[b, u]
    return gradient


@kernel
def _pass_where_active(slopes: Array, activity: Array) -> None:
    for b in range(len(slopes)):
        for u in range(slopes.shape[1]):
            slopes[b, u] *= f32(activity[b, u] > 0)


@kernel
def _descend(gradient: Array, updates: int, decay: float, power: Array, weights: Array, average: Array) -> None:
    fade, follow, shrink = f32(1 / min(updates, 200)), f32(1 / AVERAGED_OVER), f32(1 - RATE * decay)
    rate = f32(RATE * min(updates / WARM_UP, 1.0))
    for i in range(len(weights)):
        # The tiny terms keep the numbers of an unused input from becoming subnormal, which is slow.
        power[i] += fade * (gradient[i] * gradient[i] + f32(1e-10) - power[i])
        weights[i] = shrink * weights[i] - rate * gradient[i] / np.sqrt(power[i]) + f32(1e-12)
        average[i] += follow * (weights[i] - average[i])
