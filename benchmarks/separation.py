"""The two SVR experts on their own: error on real recordings, and the cost of the separated one.

STREAMFORECAST_DATA=... python benchmarks/separation.py skill [WINDOW]
python benchmarks/separation.py cost
"""

import os
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from streamforecast import Forecaster
from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.svr.expert import SeparatedSvr
from streamforecast.model.prepare.history import History

ROWS, WARM_UP, HORIZON = 5000, 1200, 12
SHAPES = [(8, 1), (8, 12), (8, 96), (1, 12), (64, 12), (256, 12)]


def relative_error(frame: pd.DataFrame, expert: str, window: int | None) -> float:
    """MAE over that of the last value, averaged over steps ahead and the channels that are mostly there and move."""
    model, values = Forecaster(frame.columns, HORIZON, window=window, experts=[expert]), frame.to_numpy(float)
    points = np.array([model.update(row).point for row in values])
    origins = np.arange(WARM_UP, len(values) - HORIZON)
    truth = values[origins[:, None] + np.arange(1, HORIZON + 1)]
    naive = np.abs(truth - values[origins, None])
    scored = (np.isfinite(naive).mean((0, 1)) > 0.5) & ((naive[:, 0] > 0).mean(0) >= 0.05)
    ours = np.where(np.isnan(naive), np.nan, np.abs(truth - points[origins]))
    return float(np.mean(np.nanmean(ours[..., scored], 0) / np.nanmean(naive[..., scored], 0)))


def skill(window: str | None = None) -> None:
    scores, samples = {}, int(window) if window else None
    for path in sorted(Path(os.environ["STREAMFORECAST_DATA"], "recordings").glob("*.csv")):
        frame = pd.read_csv(path, nrows=ROWS).select_dtypes("number")
        scores[path.stem] = {expert: relative_error(frame, expert, samples) for expert in ("separated_svr", "svr")}
    table = pd.DataFrame(scores).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


def cost_of(channels: int, horizon: int) -> dict[str, float]:
    tracemalloc.start()
    expert = SeparatedSvr(Setup(channels, horizon))
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    rng, history, out = np.random.default_rng(0), History(channels), np.empty((channels, horizon))
    rows, times = 600 + max(30_000 // max(channels, 8), 300), []
    for row in rng.laplace(size=(rows, channels)).cumsum(0) @ rng.normal(size=(channels, channels)):
        history.push(row, row)
        began = time.thread_time()
        expert.step(history, out)
        expert.details()
        times.append(time.thread_time() - began)
    median, slow = np.percentile(times[600:], [50, 99.9])
    return {"µs a channel": 1e6 * median / channels, "99.9th / median": slow / median, "KB": memory / channels / 1e3}


def cost() -> None:
    table = pd.DataFrame({shape: cost_of(*shape) for shape in SHAPES}).T
    print(table.rename_axis(["channels", "horizon"]).round(1).to_string())


if __name__ == "__main__":
    {"skill": skill, "cost": cost}[sys.argv[1]](*sys.argv[2:])
