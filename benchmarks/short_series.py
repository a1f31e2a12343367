"""SMAPE on short series with gaps: 35 values to learn, 14 of them hidden, and 15 to forecast.

STREAMFORECAST_DATA=FOLDER python benchmarks/short_series.py
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from streamforecast import Forecaster
from streamforecast.model.experts.neural.expert import Neural
from streamforecast.model.prepare.gaps import FILLS

LEARNED, HIDDEN, AHEAD = 35, 14, 15
STRETCHES, MASKS, SEASON = 8, 5, 12
LENGTH = STRETCHES * (LEARNED + AHEAD)


class NoEnergy(Neural):
    energy = False


class FixedDelay(Neural):
    direction = 0


MODELS = {
    "last value": ["last"],
    "no energy, fixed delay": [NoEnergy],
    "energy, fixed delay": [FixedDelay],
    "energy, adaptive delay": ["neural"],
    "default blend": None,
}


def mackey_glass(delay: int, interval: int) -> np.ndarray:
    """By Euler's method, in steps of a tenth, after 1,000 time units have passed."""
    y = [1.2] * (10 * delay + 1)
    for _ in range(10 * (1000 + LENGTH * interval)):
        old = y[-10 * delay - 1]
        y.append(y[-1] + (0.2 * old / (1 + old**10) - 0.1 * y[-1]) / 10)
    return np.array(y[:: 10 * interval][-LENGTH:])


def smapes(series: np.ndarray, experts: list | None, fill: str, hidden: int = HIDDEN) -> float:
    """The mean SMAPE in percent. Each stretch under each mask gets a model of its own."""
    rng, scores = np.random.default_rng(0), []
    for stretch in series.reshape(STRETCHES, -1).repeat(MASKS if hidden else 1, axis=0):
        known, truth = stretch[:LEARNED].copy(), stretch[LEARNED:]
        known[rng.choice(LEARNED, hidden, replace=False)] = np.nan
        model = Forecaster(["y"], AHEAD, experts=experts, fill=fill, season=SEASON, bounds={"y": (0, None)})
        point = [model.update([value]) for value in known][-1].point[:, 0]
        scores.append(200 * np.abs(point - truth) / np.maximum(point + truth, 1e-12))
    return float(np.mean(scores))


def main() -> None:
    rain = pd.read_csv(Path(os.environ["STREAMFORECAST_DATA"]) / "classic" / "rainfall_monthly.csv")
    series = {f"MG {delay}/{every}": mackey_glass(delay, every) for delay in (17, 30, 100) for every in (1, 6)}
    series["rainfall"] = rain["precip_mm"].to_numpy()[:LENGTH]
    table = {}
    for model, experts in MODELS.items():
        for fill in FILLS if model != "last value" else ["forecast"]:
            table[model, fill] = {name: smapes(values, experts, fill) for name, values in series.items()}
        table[model, "no gaps"] = {name: smapes(values, experts, "forecast", 0) for name, values in series.items()}
    frame = pd.DataFrame(table).T
    print(frame.assign(mean=frame.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
