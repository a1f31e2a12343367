"""Does separation lower the one-step error on pairs of sensors that each see two real systems?

STREAMFORECAST_DATA=... python benchmarks/mixtures.py
"""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from streamforecast import Forecaster

ROWS, SCORED = 1400, 190
# The series that is mixed with Darwin's air pressure, and the pressure's share in each of the two sensors.
MIXTURES = [
    ("santafe_laser", (0.4, 0.6)),
    ("santafe_laser", (0.3, 0.7)),
    ("santafe_laser", (0.2, 0.5)),
    ("poland_pse_daily", (0.6, 0.4)),
    ("poland_pse_daily", (0.3, 0.7)),
]
MODELS = {"last": ["last"], "svr": ["svr"], "separated_svr": ["separated_svr"], "defaults": None}


def series(name: str) -> np.ndarray:
    path = Path(os.environ["STREAMFORECAST_DATA"], "classic", f"{name}.csv")
    values = pd.read_csv(path).select_dtypes("number").iloc[:ROWS, 0]
    return np.interp(values, (values.min(), values.max()), (-1, 1))


def error(sensors: np.ndarray, experts: list[str] | None) -> float:
    model = Forecaster(["first", "second"], horizon=1, experts=experts)
    misses = [model.update(row).point[0] - following for row, following in pairwise(sensors)]
    return float(np.abs(misses[-SCORED:]).mean())


def main() -> None:
    pressure, scores = series("darwin_slp"), {}
    for name, shares in MIXTURES:
        sensors = np.outer(pressure, shares) + np.outer(series(name), 1 - np.array(shares))
        scores[f"{name} {shares}"] = {label: error(sensors, experts) for label, experts in MODELS.items()}
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print(table.assign(ratio=table["separated_svr"] / table["svr"]).round(4).to_string())


if __name__ == "__main__":
    main()
