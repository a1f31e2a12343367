"""Monte Carlo paths of the network, driven by fractional Gaussian noise."""

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.experts.neural.network import INPUTS, LEAD_IN, Scaling, run

SIGMA_PER_ERROR = (np.pi / 2) ** 0.5  # A normal variable's standard deviation over its mean absolute value.


def fractional_noise(hurst: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Exact fractional Gaussian noise of unit variance along the last axis, by circulant embedding."""
    *others, length = shape
    lags, power = np.arange(length + 1.0), 2 * hurst
    covariance = ((lags + 1) ** power - 2 * lags**power + np.abs(lags - 1) ** power) / 2
    gains = np.sqrt(np.fft.hfft(covariance)[: length + 1].clip(0))
    return np.fft.irfft(gains * np.fft.rfft(rng.normal(size=(*others, 2 * length))))[..., :length]


def shocks(hurst: float, error: float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Noise for each path and step, (count, horizon). `error` is the usual error of one step."""
    # The network has learned the series' persistence already. So that the noise does not add it a second time,
    # persistent shocks are tapered until their sum grows about as that of independent ones does.
    taper = np.diff(np.arange(shape[1] + 1) ** min(1.5 - hurst, 1))
    return SIGMA_PER_ERROR * error * taper * fractional_noise(hurst, shape, rng)


def departures(weights: Array, series: Array, scaling: Scaling, noise: Array) -> Array:
    """How the runs with each row of `noise` depart from the noiseless one."""
    noise = np.vstack((np.zeros(noise.shape[1]), noise))
    runs, inputs = np.empty((len(noise), LEAD_IN + noise.shape[1])), np.empty((1, INPUTS), np.float32)
    for own, path in zip(noise, runs, strict=True):
        run(weights, series, scaling, own, inputs, path)
    return runs[1:, LEAD_IN:] - runs[0, LEAD_IN:]
