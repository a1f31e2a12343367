"""The figures of docs/network.md and docs/experts.md.

STREAMFORECAST_DATA=FOLDER python benchmarks/network.py accuracy|regressions|hurst|speed|endurance
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from streamforecast import Forecaster
from streamforecast.model.experts import resolve
from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.neural.expert import SHORTEST_DELAY, Neural
from streamforecast.model.experts.neural.hurst import HURST_ROWS
from streamforecast.model.experts.neural.hurst import hurst as whittle
from streamforecast.model.experts.neural.network import LONGEST_DELAY
from streamforecast.model.experts.neural.scenarios import fractional_noise
from streamforecast.model.prepare.history import History
from streamforecast.model.regressions import REGRESSIONS

HORIZON, WARM_UP = 12, 1200


def recordings(rows: int = 4000, channels: int | None = None) -> dict[str, np.ndarray]:
    """The end of each recording, without channels that are mostly missing or mostly flat."""
    found = {}
    for path in sorted((Path(os.environ["STREAMFORECAST_DATA"]) / "recordings").glob("*.csv")):
        values = pd.read_csv(path).select_dtypes("number").to_numpy(float)[-rows:]
        lively = (np.isfinite(values).mean(0) > 0.5) & ((np.abs(np.diff(values, axis=0)) > 0).mean(0) >= 0.05)
        found[path.stem] = values[:, lively][:, :channels]
    return found


def model_for(values: np.ndarray, expert: object) -> Forecaster:
    return Forecaster([str(c) for c in range(values.shape[1])], HORIZON, experts=[expert])


def relative_error(points: np.ndarray, values: np.ndarray) -> float:
    """MAE over that of the last value, for each channel and step, averaged."""
    origins = np.arange(WARM_UP, len(values) - HORIZON)
    truth = values[origins[:, None] + np.arange(1, HORIZON + 1)]
    naive = np.abs(truth - values[origins, None])
    errors = np.where(np.isnan(naive), np.nan, np.abs(truth - points[origins]))
    return float(np.mean(np.nanmean(errors, 0) / np.nanmean(naive, 0)))


def compare(experts: dict[str, object], data: dict[str, np.ndarray]) -> None:
    table = pd.DataFrame(index=list(data), columns=list(experts), dtype=float)
    for label, expert in experts.items():
        delays = []
        for name, values in data.items():
            forecasts = list(map(model_for(values, expert).update, values))
            table.loc[name, label] = relative_error(np.array([forecast.point for forecast in forecasts]), values)
            delays += [forecast.delay for forecast in forecasts if forecast.delay is not None]
        if delays:
            print(f"{label}: at a bound {np.isin(np.concatenate(delays), (SHORTEST_DELAY, LONGEST_DELAY)).mean():.1%}")
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


def accuracy() -> None:
    changes = {"default": {}, "fixed": {"direction": 0}, "reversed": {"direction": -1}, "no energy": {"energy": False}}
    compare({label: type("Variant", (Neural,), change) for label, change in changes.items()}, recordings())


def regressions() -> None:
    compare({name: name for name in (*REGRESSIONS, "neural")}, recordings(2400, channels=2))


def hurst() -> None:
    """Whittle's estimate beside the slope of the Haar wavelet variances."""

    def wavelet(noise: np.ndarray) -> float:
        widths = 2 ** np.arange(5)
        details = [np.diff(noise[-HURST_ROWS:].reshape(-1, 2, width).sum(2)) for width in widths]
        return np.polyfit(np.log(widths), np.log([np.mean(d**2) for d in details]), 1, w=widths**-0.5)[0] / 2

    for exponent in (0.1, 0.3, 0.5, 0.7, 0.8, 0.9):
        noises = fractional_noise(exponent, (500, HURST_ROWS + 1), np.random.default_rng(0))
        cases = {"Whittle": map(whittle, noises), "wavelet": map(wavelet, noises)}
        cases["Whittle on the path"] = map(whittle, noises.cumsum(1))
        errors = {name: np.sqrt(np.mean((np.array(list(found)) - exponent) ** 2)) for name, found in cases.items()}
        print(f"H = {exponent}: RMSE", ", ".join(f"{name} {error:.3f}" for name, error in errors.items()))


def speed() -> None:
    """CPU time of an expert's step alone, and the size of its state."""
    values = recordings(2400)["skab_pump"]
    channels = values.shape[1]
    for name in ("neural", *REGRESSIONS):
        history, expert = History(channels), resolve(name)[1](Setup(channels, HORIZON))
        out, seconds = np.zeros((channels, HORIZON)), []
        for row in values:
            history.push(row, row)
            start = time.thread_time()
            expert.step(history, out)
            seconds.append(time.thread_time() - start)
        median, worst = np.quantile(seconds[WARM_UP:], [0.5, 0.999]) * 1e6 / channels
        size = _bytes(expert.state()) / channels / 1000
        print(f"{name}: median {median:.1f} µs, 99.9th percentile {worst:.1f} µs, {size:.0f} kB a channel")


def _bytes(state: dict) -> int:
    return sum(_bytes(part) if isinstance(part, dict) else np.asarray(part).nbytes for part in state.values())


def endurance(blocks: int = 250, rows: int = 4000) -> None:
    """A million rows of a wave, a noiseless one, and one with gaps, spikes, stuck spells and shifts."""
    rng, t, errors = np.random.default_rng(0), np.arange(rows), []
    clean = np.sin(2 * np.pi * t / 40)
    model = model_for(np.empty((0, 3)), "neural")
    for block in range(blocks):
        wave = clean + rng.normal(0, 0.1, rows)
        rough = wave * 10.0 ** rng.integers(-3, 4) + rng.normal(0, 100)
        rough[:300], rough[300:600], rough[rng.integers(600, 900)] = np.nan, rough[600], 1e9
        values = np.column_stack((wave, clean, rough))
        points = np.array([model.update(row).point for row in values])
        assert block == 0 or np.isfinite(points).all()
        errors.append([relative_error(points[..., [c]], values[:, [c]]) for c in range(3)])
    for label, part in {"first ten": errors[:10], "last ten": errors[-10:]}.items():
        print(f"{label} blocks:", np.mean(part, 0).round(3))
    print("worst block:", np.max(errors, 0).round(3))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, regressions, hurst, speed, endurance)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
