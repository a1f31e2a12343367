"""The Hurst exponent of a short series, by Whittle's likelihood for fractional Gaussian noise."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, clip, copy, kernel
from streamforecast.core.simd import LANES, aligned, load, store

HURST_ROWS = 128
FREQUENCIES = HURST_ROWS // 2
SHORTEST_SERIES = 16  # A shorter series counts as white noise.
SMOOTH = 0.75  # Above this lag-1 autocorrelation the estimate would saturate, so it is made on the increments.
LEAST_H, MOST_H, GRID_POINTS = 0.01, 0.99, 33


def _spectrum(hurst: Array) -> Array:
    """The spectral density at the Fourier frequencies, (exponents, FREQUENCIES), scaled to a geometric mean of 1."""
    cycles, power = np.arange(1, FREQUENCIES + 1) / HURST_ROWS, 2 * hurst[:, None]
    near = sum(np.abs(alias + cycles) ** (-power - 1) for alias in range(-8, 9))
    far = ((8.5 + cycles) ** -power + (8.5 - cycles) ** -power) / power  # The other aliases, as an integral.
    density = np.sin(np.pi * cycles) ** 2 * (near + far)
    return density / np.exp(np.log(density).mean(1, keepdims=True))


_exponents = np.linspace(LEAST_H, MOST_H, GRID_POINTS)
_angles = 2 * np.pi * np.outer(np.arange(FREQUENCIES + 1), np.arange(1, FREQUENCIES + 1)) / HURST_ROWS
# Whittle's estimate minimises sum(periodogram / density). Row g of SLOPES gives that sum's slope at grid point g.
SLOPES = aligned(
    (GRID_POINTS, FREQUENCIES), (1 / _spectrum(_exponents + 1e-4) - 1 / _spectrum(_exponents - 1e-4)) / 2e-4
)
FOURIER = aligned((2, *_angles.shape), [np.cos(_angles), np.sin(_angles)])


class Spectra(NamedTuple):
    """The tables, which Numba would otherwise compile into each kernel, and scratch space."""

    fourier: Array
    slopes: Array
    scratch: Array


def new_spectra() -> Spectra:
    return Spectra(FOURIER, SLOPES, aligned((6, HURST_ROWS)))


def hurst(series: Array) -> float:
    """H of the last HURST_ROWS values: of the series as noise, or, if it is smooth, as a path of such noise."""
    values = np.array(series[-HURST_ROWS - 1 :], float)
    estimates = np.empty(3)
    measure(values, float(values.std()) or 1.0, np.zeros((2, 0)), new_spectra(), estimates)
    return float(estimates[0])


@kernel
def measure(recent: Array, unit: float, paths: Array, spectra: Spectra, estimates: Array) -> None:
    """Estimate H for `recent` (at most HURST_ROWS + 1 values), and for it extended by each of two `paths`.

    Paths are offsets from the last value, in `unit`s. Each pushes as many old values out of the window. A periodogram
    does not change when its series is rotated, so a path is written over those, and the rest is transformed once.
    """
    count, ahead = len(recent) - 1, paths.shape[1]
    if count < SHORTEST_SERIES:
        for k in range(3):
            estimates[k] = 0.5
        return
    fourier, slopes, scratch = spectra
    noise, ending, shared, whole, power, folded = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], scratch[5]
    smooth, mean = _as_noise(recent, unit, noise)
    for t in range(ahead):
        ending[t], noise[t] = noise[t], 0
    clear(shared)
    for part in range(2):  # The cosines are the same at t and -t, and the sines opposite.
        folded[0], folded[FREQUENCIES] = noise[0], noise[FREQUENCIES]
        for t in range(1, FREQUENCIES):
            folded[t] = noise[t] + np.float32(1 - 2 * part) * noise[HURST_ROWS - t]
        _transform(folded[: FREQUENCIES + 1], fourier[part], shared[part * FREQUENCIES :])
    for k in range(3):
        for t in range(ahead if k else 0):
            ending[t] = paths[k - 1, t] - (paths[k - 1, t - 1] if smooth and t else 0.0) - mean
        copy(shared, whole)
        for part in range(2):
            _transform(ending[:ahead], fourier[part], whole[part * FREQUENCIES :])
        for i in range(FREQUENCIES):
            power[i] = whole[i] ** 2 + whole[FREQUENCIES + i] ** 2
        estimates[k] = _whittle(power, slopes)


@kernel
def _as_noise(recent: Array, unit: float, noise: Array) -> tuple[bool, float]:
    """Fill the end of `noise` with the centred values, or increments if the series is smooth, and the rest with 0."""
    count, last, gain = len(recent) - 1, recent[-1], 1 / unit
    later, filled = recent[1:], noise[HURST_ROWS - count :]
    total, squares, steps = 0.0, 0.0, 0.0
    for t in range(count):
        value = (later[t] - last) * gain
        total += value
        squares += value * value
        steps += ((later[t] - recent[t]) * gain) ** 2
    smooth = steps < 2 * (1 - SMOOTH) * (squares - total * total / count)
    mean = ((last - recent[0]) * gain if smooth else total) / count
    for t in range(HURST_ROWS - count):
        noise[t] = 0
    for t in range(count):
        filled[t] = clip((later[t] - (recent[t] if smooth else last)) * gain - mean, 1e6)
    return smooth, mean


@kernel
def _transform(series: Array, waves: Array, sums: Array) -> None:
    """Add series @ waves to the first FREQUENCIES sums."""
    a, b, c, d = load(sums, 0), load(sums, LANES), load(sums, 2 * LANES), load(sums, 3 * LANES)
    for t in range(len(series)):
        value, wave = series[t], waves[t]
        a, b = a + value * load(wave, 0), b + value * load(wave, LANES)
        c, d = c + value * load(wave, 2 * LANES), d + value * load(wave, 3 * LANES)
    for quarter, part in enumerate((a, b, c, d)):
        store(sums, quarter * LANES, part)


@kernel
def _whittle(power: Array, slopes: Array) -> float:
    """Bisect the grid for the point where the slope changes sign, and interpolate."""
    low, high = 0, GRID_POINTS - 1
    below, above = _slope(power, slopes, low), _slope(power, slopes, high)
    if not below < 0 < above:
        return LEAST_H if below > 0 else MOST_H if above < 0 else 0.5
    while high - low > 1:
        middle = (low + high) // 2
        slope = _slope(power, slopes, middle)
        if slope < 0:
            low, below = middle, slope
        else:
            high, above = middle, slope
    return LEAST_H + (MOST_H - LEAST_H) * (low + below / (below - above)) / (GRID_POINTS - 1)


@kernel
def _slope(power: Array, slopes: Array, point: int) -> float:
    total = np.float32(0)
    for i in range(slopes.shape[1]):
        total += power[i] * slopes[point, i]
    return float(total)
