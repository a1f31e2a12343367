"""Series and helpers for the model's tests."""

import numpy as np

from streamforecast import Forecaster
from streamforecast.core.program import Program
from streamforecast.model import History


def waves(rows, channels=2, noise=0.05, seed=0):
    """Noisy sines of different lengths, (rows, channels)."""
    rng = np.random.default_rng(seed)
    lengths = 24 + 7 * np.arange(channels)
    return np.sin(2 * np.pi * np.arange(rows)[:, None] / lengths) + noise * rng.normal(size=(rows, channels))


def awkward(rows):
    """One column for each way in which a sensor misbehaves."""
    wave, t = waves(rows, 1)[:, 0], np.arange(rows)
    return {
        "plain": wave,
        "duplicate": wave,
        "constant": np.full(rows, 7.0),
        "zero": np.zeros(rows),
        "absent": np.full(rows, np.nan),
        "quantised": np.round(wave),
        "spiking": np.where(t % 97 == 50, 1e6, wave),
        "shifting": wave + 1000 * (t > rows // 2),
        "patchy": np.where((t % 5 == 3) | (t % 200 > 150), np.nan, wave),
        "late": np.where(t < rows // 3, np.nan, wave),
        "waking": np.where(t < rows // 2, 0, wave),
    }


def model_for(values, horizon=4, **options):
    return Forecaster([f"c{i}" for i in range(values.shape[1])], horizon, **options)


def bands(model, values):
    """Point, lower and upper after each row, (3, rows, horizon, channels)."""
    forecasts = [model.update(row) for row in values]
    return np.array([[f.point, f.lower, f.upper] for f in forecasts]).swapaxes(0, 1)


def points(values, horizon=4, **options):
    return bands(model_for(values, horizon, **options), values)[0]


def relative_error(point, values, last=200):
    """Each channel's MAE at the furthest step over the last rows, relative to that of the last value."""
    horizon = point.shape[1]
    truth, naive = values[-last:], values[-last - horizon : -horizon]
    error = point[-last - horizon : -horizon, -1] - truth
    return np.nanmean(np.abs(error), 0) / np.nanmean(np.abs(naive - truth), 0)


def pushed(values, calls=lambda history: (), history=None, fills=None):
    """Yields the history after each row, and after the calls that follow it. Gaps get the `fills`, or zeros."""
    history, row = history or History(values.shape[1]), np.zeros(values.shape[1])
    program = Program([*history.calls(row, 0 * row if fills is None else fills), *calls(history)])
    for row[:] in values:
        program.run()
        yield history


def numeric_slopes(loss, at, step):
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(loss(at + nudge) - loss(at - nudge)) / (2 * step) for nudge in nudges], at.shape)
