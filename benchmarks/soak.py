"""A million troubled rows through the default model: the figures of docs/speed.md.

python benchmarks/soak.py [ROWS]
"""

import resource
import sys
import time

import numpy as np

from streamforecast import Forecaster

CHANNELS, HORIZON, REGIME = ["a", "b"], 12, 10_000


def regime(seed: int, troubled: bool) -> np.ndarray:
    """A stretch with its own seasons, level and scale, and perhaps gaps, spikes and a stuck channel."""
    random, shape = np.random.default_rng(seed), (REGIME, len(CHANNELS))
    values = np.sin(2 * np.pi * np.arange(REGIME)[:, None] / random.integers(10, 300, shape[1]))
    values += random.normal(0, 0.1, shape) + random.normal(0, 0.01, shape).cumsum(0)
    values = (values + random.normal(0, 100, shape[1])) * 10 ** random.uniform(-2, 2, shape[1])
    if troubled:
        values[random.random(shape) < 0.001] *= 1e6
        values[random.random(shape) < 0.02] = np.nan
        for fault in ("gap", "stuck"):
            start, length, channel = random.integers([1, 1, 0], [REGIME, 3000, shape[1]])
            values[start : start + length, channel] = np.nan if fault == "gap" else values[start - 1, channel]
    return values


def error(model: Forecaster, values: np.ndarray) -> float:
    """The MAE at the last step over the second half, relative to the last value's."""
    far = np.array([model.update(row).point[-1] for row in values])[REGIME // 2 : -HORIZON]
    truth, naive = values[REGIME // 2 + HORIZON :], values[REGIME // 2 : -HORIZON]
    return float(np.mean(abs(far - truth).mean(0) / abs(naive - truth).mean(0)))


def main(rows: int) -> None:
    model, faulty = Forecaster(CHANNELS, HORIZON), 0
    model.update(regime(0, troubled=False)[0])
    for seed in range(rows // REGIME):
        values, began = regime(seed, troubled=True), time.process_time()
        for row in values:
            forecast = model.update(row)
            faulty += not np.isfinite(forecast.point + forecast.lower + forecast.upper).all()
        if seed % 10 == 9:
            took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(
                f"{model.steps - 1:9,} rows: {1e6 * took / REGIME:.0f} µs a row, peak {peak / 1024:.0f} MB", flush=True
            )
    last = regime(rows, troubled=False)
    print(f"rows with an output that is not finite: {faulty}")
    print(f"error on a last regime: {error(model, last):.3f}; a fresh model's: {error(Forecaster(CHANNELS), last):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
