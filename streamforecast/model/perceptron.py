"""A small two-layer ReLU network, trained by RMSProp on mini-batches.

Its matrix products are so small that BLAS does them on the calling thread, whatever the host's settings.
"""

import numpy as np

from streamforecast.model.kernel import Array, kernel
from streamforecast.model.state import Stateful

f32 = np.float32
HIDDEN = 32
BATCH = 32
RATE = 2e-3
AVERAGED_OVER = 50


class Perceptron(Stateful):
    """Forecasts use a running average of the weights, which is steadier than the weights being trained."""

    def __init__(self, inputs: int, outputs: int, decay: float) -> None:
        self._inputs, self._outputs, self._decay = inputs, outputs, decay
        random = np.random.default_rng(0)
        layers = [random.normal(0, size**-0.5, size * HIDDEN) for size in (inputs, HIDDEN)]
        self.weights = np.concatenate([*layers, np.zeros(HIDDEN * outputs)], dtype=f32)
        self.average = self.weights.copy()
        self.power = np.zeros_like(self.weights)
        self.updates = 0
        self._seen = np.empty((BATCH, inputs), f32)
        self._hidden = np.empty((2, BATCH, HIDDEN), f32)

    def predict(self, rows: Array) -> Array:
        """Outputs for each row. Columns of `rows` past the inputs are ignored."""
        return _forward(self.average, rows, self._outputs, self._seen, self._hidden)

    def attempt(self, batch: Array) -> Array:
        """Outputs for BATCH rows, by the weights being trained. Pass the loss's slope in them to `learn`."""
        return _forward(self.weights, batch, self._outputs, self._seen, self._hidden)

    def learn(self, slopes: Array) -> None:
        self.updates += 1
        gradient = _backward(self.weights, self._seen, self._hidden, slopes)
        _descend(gradient, self.updates, self._decay, self.power, self.weights, self.average)


@kernel
def _layers(weights: Array, inputs: int) -> tuple[Array, Array, Array]:
    second, third = inputs * HIDDEN, (inputs + HIDDEN) * HIDDEN
    return (
        weights[:second].reshape(inputs, HIDDEN),
        weights[second:third].reshape(HIDDEN, HIDDEN),
        weights[third:].reshape(HIDDEN, -1),
    )


@kernel
def _forward(weights: Array, rows: Array, outputs: int, seen: Array, hidden: Array) -> Array:
    layers, out = _layers(weights, seen.shape[1]), np.empty((len(rows), outputs), f32)
    for start in range(0, len(rows), BATCH):
        count = min(BATCH, len(rows) - start)
        for b in range(count):
            row, squashed = rows[start + b], seen[b]
            for i in range(len(squashed)):
                squashed[i] = row[i] / (f32(1) + abs(row[i]) * f32(1 / 4))
        signal = seen[:count]
        for depth in range(2):
            signal = np.dot(signal, layers[depth], hidden[depth, :count])
            _keep_where_positive(signal, signal)
        np.dot(signal, layers[2], out[start : start + count])
    return out


@kernel
def _backward(weights: Array, seen: Array, hidden: Array, slopes: Array) -> Array:
    gradient = np.empty(len(weights), f32)
    layers, gradients = _layers(weights, seen.shape[1]), _layers(gradient, seen.shape[1])
    for depth in range(2, 0, -1):
        np.dot(hidden[depth - 1].T, slopes, gradients[depth])
        slopes = np.dot(slopes, layers[depth].T, np.empty((BATCH, HIDDEN), f32))
        _keep_where_positive(slopes, hidden[depth - 1])
    np.dot(seen.T, slopes, gradients[0])
    return gradient


@kernel
def _keep_where_positive(values: Array, gate: Array) -> None:
    for b in range(len(values)):
        for u in range(values.shape[1]):
            values[b, u] = values[b, u] if gate[b, u] > 0 else f32(0)


@kernel
def _descend(gradient: Array, updates: int, decay: float, power: Array, weights: Array, average: Array) -> None:
    fade, follow, shrink = f32(1 / min(updates, 200)), f32(1 / min(updates, AVERAGED_OVER)), f32(1 - RATE * decay)
    for i in range(len(weights)):
        # The tiny terms keep the numbers of an unused input from becoming subnormal, which is slow.
        power[i] += fade * (gradient[i] * gradient[i] + f32(1e-10) - power[i])
        weights[i] = shrink * weights[i] - f32(RATE) * gradient[i] / np.sqrt(power[i]) + f32(1e-12)
        average[i] += follow * (weights[i] - average[i])
