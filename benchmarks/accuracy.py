"""The default model on real recordings: the figures of docs/results.md.

STREAMFORECAST_DATA=FOLDER python benchmarks/accuracy.py peers|later|ablation

FOLDER holds recordings/*.csv, and peers.json with the scores of river and Chronos-2 on their first 5,000 rows.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from streamforecast import Forecaster
from streamforecast.model.experts import DEFAULTS

DATA = Path(os.environ["STREAMFORECAST_DATA"])
HORIZON, WARM_UP, EVERY, ROWS = 12, 1200, 5, 5000
PEER_ORIGINS = 120


def recordings(rows: slice) -> dict[str, np.ndarray]:
    paths = sorted((DATA / "recordings").glob("*.csv"))
    tables = {path.stem: pd.read_csv(path).select_dtypes("number").to_numpy(float)[rows] for path in paths}
    return {name: values for name, values in tables.items() if len(values) > 2 * WARM_UP}


class Run:
    """A model's forecasts of one recording. Arrays are (origins, steps, scored channels)."""

    def __init__(self, values: np.ndarray, experts: list[str] | None = None) -> None:
        model = Forecaster(map(str, range(values.shape[1])), HORIZON, experts=experts)
        origins = np.arange(WARM_UP, len(values) - HORIZON, EVERY)
        self.forecasts = [model.update(row) for row in values][WARM_UP : len(values) - HORIZON : EVERY]
        future, present = values[origins[:, None] + 1 + np.arange(HORIZON)], values[origins, None]
        change = future - present
        self.scored = (np.mean(~np.isnan(change), (0, 1)) > 0.5) & (np.mean(abs(change[:, 0]) > 0, 0) >= 0.05)
        self.truth = np.where(np.isnan(change), np.nan, future)[..., self.scored]
        self.naive = abs(change[..., self.scored])

    def take(self, part: str, expert: str = "") -> np.ndarray:
        parts = [getattr(forecast, part) for forecast in self.forecasts]
        return np.array([part[expert] for part in parts] if expert else parts)[..., self.scored]

    def score(self, loss: np.ndarray, origins: np.ndarray | slice = slice(None)) -> float:
        """The loss relative to the last value's error, with each channel and step counting equally."""
        ours, naive = (np.nanmean((part / np.nanmean(self.naive, 0))[origins], (0, 2)) for part in (loss, self.naive))
        return float(np.mean(ours / naive))

    def summary(self, peer: dict[str, float] | None = None) -> dict[str, float]:
        error, lower, upper = abs(self.take("point") - self.truth), self.take("lower"), self.take("upper")
        outside = abs(self.truth - self.truth.clip(lower, upper))
        row = {"error": self.score(error), "coverage": float(np.mean(outside[~np.isnan(outside)] == 0))}
        if peer:
            shared = np.round(np.linspace(0, len(error) - 1, PEER_ORIGINS)).astype(int)
            row["river"] = peer["river"]
            row["error / Chronos-2"] = self.score(error, shared) / peer["chronos"]
            row["Winkler / Chronos-2"] = self.score(upper - lower + 20 * outside, shared) / peer["chronos_winkler"]
        return row


def geometric_mean(values: pd.Series | list[float]) -> float:
    return float(np.exp(np.log(values).mean()))


def with_mean(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = table.apply(geometric_mean)
    return table


def peers() -> pd.DataFrame:
    scores = json.loads((DATA / "peers.json").read_text())
    return with_mean({name: Run(values).summary(scores[name]) for name, values in recordings(slice(ROWS)).items()})


def later() -> pd.DataFrame:
    return with_mean({name: Run(values).summary() for name, values in recordings(slice(ROWS, 2 * ROWS)).items()})


def ablation() -> pd.DataFrame:
    """Each default expert's own error and weight, and the blend's error without it or with another added."""
    tables, table = recordings(slice(3000)), {}
    runs = {name: Run(values) for name, values in tables.items()}
    errors = pd.Series({name: run.summary()["error"] for name, run in runs.items()})
    print(f"all defaults: {geometric_mean(errors):.3f}")
    for expert in [*DEFAULTS, "svr", "knn"]:
        others = [name for name in DEFAULTS if name != expert] if expert in DEFAULTS else [expert, *DEFAULTS]
        changed = {name: Run(values, others) for name, values in tables.items()}
        ratios = pd.Series({name: run.summary()["error"] for name, run in changed.items()}) / errors
        having = (runs if expert in DEFAULTS else changed).values()
        extreme = ratios.idxmax() if expert in DEFAULTS else ratios.idxmin()
        table[expert] = {
            "own error": geometric_mean([run.score(abs(run.take("experts", expert) - run.truth)) for run in having]),
            "weight": np.mean([run.take("weights", expert).mean() for run in having]),
            "change %": 100 * (geometric_mean(ratios) - 1),
            "at most %": 100 * (ratios[extreme] - 1),
            "on": extreme,
        }
    return pd.DataFrame.from_dict(table, orient="index")


if __name__ == "__main__":
    print({"peers": peers, "later": later, "ablation": ablation}[sys.argv[1]]().round(3).to_string())
