"""A million troubled rows through a monitored model with inputs and a calendar: the figures of docs/speed.md.

python benchmarks/soak.py [ROWS]
"""

import resource
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from streamforecast import Forecaster, Monitor

CHANNELS, INPUTS, HORIZON, REGIME = ["a", "b"], ["outside", "running"], 12, 10_000
PERIOD, DAY = 900, 96  # A million rows are 28 years, with their holidays and changes of the clocks.


def new_model() -> Forecaster:
    start = datetime(2026, 1, 5, tzinfo=ZoneInfo("Europe/Berlin"))
    return Forecaster(CHANNELS, HORIZON, inputs=INPUTS, period=PERIOD, start=start, holidays="DE-BY")


def regime(seed: int, troubled: bool) -> np.ndarray:
    """A stretch with its own seasons, effects, level and scale, and perhaps gaps, spikes and a stuck column."""
    random, shape = np.random.default_rng(seed), (REGIME, len(CHANNELS))
    values = np.sin(2 * np.pi * np.arange(REGIME)[:, None] / random.integers(10, 300, shape[1]))
    values += random.normal(0, 0.1, shape) + random.normal(0, 0.01, shape).cumsum(0)
    days = (seed * REGIME + np.arange(REGIME)) / DAY
    outside = np.sin(2 * np.pi * days) + random.normal(0, 0.03, REGIME).cumsum()
    inputs = np.column_stack([outside, (random.random(REGIME) < 0.02).cumsum() % 2])
    working = (days % 7 < 5) & (days % 1 > 0.3) & (days % 1 < 0.7)
    values += np.column_stack([inputs, working]) @ random.normal(0, 0.7, (len(INPUTS) + 1, shape[1]))
    values = (values + random.normal(0, 100, shape[1])) * 10 ** random.uniform(-2, 2, shape[1])
    values = np.hstack([values, inputs])
    if troubled:
        shape = values.shape
        values[random.random(shape) < 0.001] *= 1e6
        values[random.random(shape) < 0.02] = np.nan
        for fault in ("gap", "stuck"):
            start, length, channel = random.integers([1, 1, 0], [REGIME, 3000, shape[1]])
            values[start : start + length, channel] = np.nan if fault == "gap" else values[start - 1, channel]
    return values


def with_plans(values: np.ndarray, troubled: bool) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each row and the inputs that follow it. A troubled plan is sometimes short, and on one day in ten absent."""
    for step, row in enumerate(values):
        plan = values[
            step + 1 : step + 1 + (step % HORIZON if troubled and step % 7 == 0 else HORIZON), len(CHANNELS) :
        ]
        yield row, None if troubled and step // DAY % 10 == 9 else plan


def error(model: Forecaster, values: np.ndarray) -> float:
    """The MAE at the last step over the second half, relative to the last value's."""
    far = np.array([model.update(*each).point[-1] for each in with_plans(values, False)])[REGIME // 2 : -HORIZON]
    values = values[:, : len(CHANNELS)]
    truth, naive = values[REGIME // 2 + HORIZON :], values[REGIME // 2 : -HORIZON]
    return float(np.mean(abs(far - truth).mean(0) / abs(naive - truth).mean(0)))


def main(rows: int) -> None:
    model, faulty = new_model(), 0
    monitor = Monitor(model, {"a": (None, 100)})
    monitor.update(regime(0, troubled=False)[0])
    for seed in range(rows // REGIME):
        values, began = regime(seed, troubled=True), time.process_time()
        for row, plan in with_plans(values, troubled=True):
            forecast = monitor.update(row, plan).forecast
            faulty += not np.isfinite(forecast.point + forecast.lower + forecast.upper).all()
        if seed % 10 == 9 or rows < 10 * REGIME:
            took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(
                f"{model.steps - 1:9,} rows: {1e6 * took / REGIME:.0f} µs a row, peak {peak / 1024:.0f} MB", flush=True
            )
    last = regime(rows // REGIME, troubled=False)
    print(f"rows with an output that is not finite: {faulty}")
    print(f"error on a last regime: {error(model, last):.3f}; a fresh model's: {error(new_model(), last):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
