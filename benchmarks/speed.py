"""The default model's speed through the Python API: the figures of docs/speed.md.

python benchmarks/speed.py river|experts|learn|memory|stalls|start
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim, preprocessing, time_series

from streamforecast import Forecaster, Monitor
from streamforecast.core import archive
from streamforecast.model.experts import DEFAULTS

WARM_UP, ROUNDS = 1200, 7


def feed(rows: int, channels: int) -> np.ndarray:
    """Mixtures of noisy seasons and slow wandering."""
    random = np.random.default_rng(1)
    seasons = np.sin(2 * np.pi * np.arange(rows)[:, None] / random.integers(20, 200, channels))
    sources = seasons + random.normal(0, 0.03, (rows, channels)).cumsum(0)
    mixed = sources @ random.normal(0, channels**-0.5, (channels, channels))
    return mixed + random.normal(0, 0.1, mixed.shape)


def warmed(values: np.ndarray, horizon: int = 12, experts: list[str] | None = None) -> Forecaster:
    model = Forecaster(map(str, range(values.shape[1])), horizon, experts=experts)
    microseconds(model.update, values[:WARM_UP])
    return model


def microseconds(step: Callable[[np.ndarray], object], rows: np.ndarray) -> float:
    start = time.process_time()
    for row in rows:
        step(row)
    return 1e6 * (time.process_time() - start) / len(rows)


def snarimax(values: np.ndarray, horizon: int) -> Callable[[np.ndarray], object]:
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.001), intercept_lr=0)
    models = [time_series.SNARIMAX(24, 1, 2, regressor=regressor.clone()) for _ in values[0]]

    def step(row: np.ndarray) -> None:
        for model, value in zip(models, row.tolist(), strict=True):
            model.learn_one(value)
            model.forecast(horizon)

    microseconds(step, values[WARM_UP - 30 : WARM_UP])
    return step


def river() -> None:
    """Alternating rounds beside one SNARIMAX for each channel."""
    print("channels horizon  ours µs  river µs  ratio  kB/channel")
    for channels, horizon in [(c, h) for c in (1, 8, 64) for h in (1, 12, 96)] + [(256, 12)]:
        values = feed(WARM_UP + ROUNDS * 64, channels)
        model, peer = warmed(values, horizon), snarimax(values, horizon)
        rounds = np.split(values[WARM_UP:], ROUNDS)
        times = [(microseconds(model.update, rows), microseconds(peer, rows[: 4 + 60 // channels])) for rows in rounds]
        ours, theirs = np.median(times, 0)
        size = len(archive.dumps(model.state())) / channels / 1000
        print(f"{channels:8} {horizon:7} {ours:8.0f} {theirs:9.0f} {theirs / ours:6.1f} {size:11.0f}")


def experts() -> None:
    """What each expert alone adds to a model that only repeats the last value, in µs for a channel and row."""
    values = feed(2 * WARM_UP, 8)
    models = {name: warmed(values, experts=[name]) for name in DEFAULTS}
    rounds = np.array_split(values[WARM_UP:], ROUNDS)
    costs = np.median([[microseconds(model.update, rows) / 8 for model in models.values()] for rows in rounds], 0)
    print(f"frame, blend and intervals: {costs[0]:.1f}")
    for name, cost in zip(DEFAULTS[1:], costs[1:], strict=True):
        print(f"{name}: {cost - costs[0]:.1f}")


def stalls() -> None:
    for channels in (1, 8, 64):
        values = feed(WARM_UP + 10_000, channels)
        model, stamps = warmed(values), [time.perf_counter()]
        for row in values[WARM_UP:]:
            model.update(row)
            stamps.append(time.perf_counter())
        median, rare = 1e6 * np.percentile(np.diff(stamps), [50, 99.9])
        print(f"{channels} channels: median {median:.0f} µs, 99.9th percentile {rare / median:.1f} times that")


def learn() -> None:
    """`learn` beside a loop of `update`, for a house with a day-ahead plan of one input."""
    for days in (1, 60, 365, 730):
        values = feed(48 * days, 2)
        frame = pd.DataFrame(
            values, pd.date_range("2026", periods=len(values), freq="30min", tz="UTC"), ["load", "air"]
        )
        looped, learning = (Forecaster(["load"], 48, inputs=["air"], period="30m", start=frame.index[0]) for _ in "ab")
        began = time.process_time()
        for t, row in enumerate(values):
            looped.update(row, values[t + 1 : t + 49, 1:])
        middle = time.process_time()
        learning.learn(frame)
        seconds = time.process_time() - middle
        if days > 1:  # The first loads the compiled code.
            print(f"{len(frame):,} rows: {seconds:.1f} s, {(middle - began) / seconds:.1f} times as fast")


def held(values: np.ndarray, **settings: Any) -> int:
    """The kB a channel that are freed when a monitored model is dropped."""
    tracemalloc.start()
    monitor = Monitor(Forecaster(map(str, range(values.shape[1])), **settings))
    microseconds(monitor.update, values)
    gc.collect()
    before = tracemalloc.get_traced_memory()[0]
    del monitor
    gc.collect()
    freed = before - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return round(freed / values.shape[1] / 1000)


def memory() -> None:
    for channels in (1, 2, 4, 8):
        values = feed(9000, channels)
        warmed(values)  # Compiling is slow while memory is traced.
        sizes = [held(values[:rows]) for rows in (1, 100, 1000, 9000)]
        dated = held(values, period="30m", start=datetime(2026, 1, 1, tzinfo=UTC))
        print(f"{channels} channels, after 1, 100, 1,000 and 9,000 rows: {sizes}; with a calendar: {dated}")


def start() -> None:
    first = "from streamforecast import Forecaster, Monitor; Forecaster(['a']).update([1.0])"
    with tempfile.TemporaryDirectory() as cache:
        commands = {"--help": ["-m", "streamforecast", "--help"], "compiling": ["-c", first], "compiled": ["-c", first]}
        for name, arguments in commands.items():
            began = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            print(f"{name}: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    {"river": river, "experts": experts, "learn": learn, "memory": memory, "stalls": stalls, "start": start}[
        sys.argv[1]
    ]()
