"""The Hurst exponent of a short series, by Whittle's likelihood for fractional Gaussian noise."""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel

WINDOW = 128
BINS = WINDOW // 2
FEWEST = 16  # A shorter series counts as white noise.
SMOOTH = 0.75  # Above this lag-1 autocorrelation the estimate would saturate, so it is made on the increments.
LOWEST, HIGHEST, GRID = 0.01, 0.99, 33


def _spectrum(hurst: Array) -> Array:
    """The spectral density at the Fourier frequencies, (exponents, BINS), scaled to a geometric mean of 1."""
    cycles, power = np.arange(1, BINS + 1) / WINDOW, 2 * hurst[:, None]
    near = sum(np.abs(alias + cycles) ** (-power - 1) for alias in range(-8, 9))
    far = ((8.5 + cycles) ** -power + (8.5 - cycles) ** -power) / power  # The other aliases, as an integral.
    density = np.sin(np.pi * cycles) ** 2 * (near + far)
    return density / np.exp(np.log(density).mean(1, keepdims=True))


_exponents = np.linspace(LOWEST, HIGHEST, GRID)
_angles = 2 * np.pi * np.outer(np.arange(WINDOW), np.arange(1, BINS + 1)) / WINDOW
# Whittle's estimate minimises sum(periodogram / density). Row g of SLOPES gives that sum's slope at grid point g.
SLOPES = ((1 / _spectrum(_exponents + 1e-4) - 1 / _spectrum(_exponents - 1e-4)) / 2e-4).astype(np.float32)
FOURIER = np.hstack((np.cos(_angles), np.sin(_angles))).astype(np.float32)


def new_scratch() -> Array:
    return np.zeros((5, WINDOW), np.float32)


def hurst(series: Array) -> float:
    """H of the last WINDOW values: of the series as noise, or, if it is smooth, as a path of such noise."""
    values = np.array(series[-WINDOW - 1 :], float)
    estimates = np.empty(3)
    measure(values, float(values.std()) or 1.0, np.zeros((2, 0)), FOURIER, SLOPES, new_scratch(), estimates)
    return float(estimates[0])


@kernel
def measure(
    recent: Array, unit: float, paths: Array, fourier: Array, slopes: Array, scratch: Array, estimates: Array
) -> None:
    """Estimate H for `recent` (at most WINDOW + 1 values), and for it extended by each of two `paths`.

    Paths are offsets from the last value, in `unit`s. Each pushes as many old values out of the window. A periodogram
    does not change when its series is rotated, so a path is written over those, and the rest is transformed once.
    """
    count, ahead = len(recent) - 1, paths.shape[1]
    if count < FEWEST:
        for k in range(3):
            estimates[k] = 0.5
        return
    noise, ending, shared, whole, power = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    smooth, mean = _as_noise(recent, unit, noise)
    for i in range(WINDOW):
        shared[i] = 0
    _transform(noise, ahead, WINDOW, fourier, shared)
    for k in range(3):
        for t in range(ahead):
            if k == 0:
                ending[t] = noise[t]
            else:
                ending[t] = paths[k - 1, t] - (paths[k - 1, t - 1] if smooth and t else 0.0) - mean
        for i in range(WINDOW):
            whole[i] = shared[i]
        _transform(ending, 0, ahead, fourier, whole)
        for i in range(BINS):
            power[i] = whole[i] ** 2 + whole[BINS + i] ** 2
        estimates[k] = _whittle(power, slopes)


@kernel
def _as_noise(recent: Array, unit: float, noise: Array) -> tuple[bool, float]:
    """Fill the end of `noise` with the centred values, or increments if the series is smooth, and the rest with 0."""
    count, last, gain = len(recent) - 1, recent[-1], 1 / unit
    later, filled = recent[1:], noise[WINDOW - count :]
    total, squares, steps = 0.0, 0.0, 0.0
    for t in range(count):
        value = (later[t] - last) * gain
        total += value
        squares += value * value
        steps += ((later[t] - recent[t]) * gain) ** 2
    smooth = steps < 2 * (1 - SMOOTH) * (squares - total * total / count)
    mean = ((last - recent[0]) * gain if smooth else total) / count
    for t in range(WINDOW - count):
        noise[t] = 0
    for t in range(count):
        filled[t] = clip((later[t] - (recent[t] if smooth else last)) * gain - mean, 1e6)
    return smooth, mean


@kernel
def _transform(series: Array, start: int, stop: int, fourier: Array, sums: Array) -> None:
    """Add the Fourier terms of series[start:stop], whose length is a multiple of 4: four rows share each store."""
    for quad in range(np.uint64(start // 4), np.uint64(stop // 4)):
        t = 4 * quad
        a, b, c, d = series[t], series[t + 1], series[t + 2], series[t + 3]
        for i in range(len(sums)):
            sums[i] += a * fourier[t, i] + b * fourier[t + 1, i] + c * fourier[t + 2, i] + d * fourier[t + 3, i]


@kernel
def _whittle(power: Array, slopes: Array) -> float:
    """Bisect the grid for the point where the slope changes sign, and interpolate."""
    low, high = 0, GRID - 1
    below, above = _slope(power, slopes, low), _slope(power, slopes, high)
    if not below < 0 < above:
        return LOWEST if below > 0 else HIGHEST if above < 0 else 0.5
    while high - low > 1:
        middle = (low + high) // 2
        slope = _slope(power, slopes, middle)
        if slope < 0:
            low, below = middle, slope
        else:
            high, above = middle, slope
    return LOWEST + (HIGHEST - LOWEST) * (low + below / (below - above)) / (GRID - 1)


@kernel
def _slope(power: Array, slopes: Array, point: int) -> float:
    total = np.float32(0)
    for i in range(slopes.shape[1]):
        total += power[i] * slopes[point, i]
    return float(total)
