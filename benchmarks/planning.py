"""Forecasts with inputs and the calendar: the figures of docs/results.md and docs/speed.md.

STREAMFORECAST_DATA=FOLDER python benchmarks/planning.py ahead|young|unseen|short|cost

FOLDER holds planning/, with tasks.json and Chronos-2's scores in peers.json, and the recordings named below.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.model.experts import DEFAULTS

DATA = Path(os.environ.get("STREAMFORECAST_DATA", "."))
DECILES = np.arange(1, 10) / 10
MATURE = 2048
JENA_INPUTS = ["T (degC)", "wv (m/s)", "SWDR (W/m²)"]

# These were set aside. Each is a file, its channels and inputs, the period, the horizon and the first row.
UNSEEN = {
    "transformer": ("recordings/etth1", ["HUFL", "OT"], [], 3600, 24, 0),
    "air": ("recordings/air_quality_uci", ["C6H6(GT)", "NO2(GT)"], ["T", "RH"], 3600, 24, 0),
    "taxis": ("nab/nyc_taxi", ["value"], [], 1800, 48, 0),
    "office_temperature": ("nab/ambient_temperature_system_failure", ["value"], [], 3600, 24, 0),
    "weather_logger": ("recordings/jena_weather_2024", ["Tlog (degC)", "CO2 (ppm)"], JENA_INPUTS, 600, 144, 6000),
    "turbine": ("recordings/gas_turbine", ["NOX"], ["AT", "AH", "TEY"], 3600, 24, 0),
    "office_co2": ("recordings/occupancy_office", ["CO2"], ["Light"], 60, 30, 0),
}
SHORT = {
    "transformer": ("recordings/etth1", ["HULL", "LUFL"], [], 3600, 12, 6000),
    "weather": ("recordings/jena_weather_2024", ["p (mbar)", "wv (m/s)", "rain (mm)"], [], 600, 12, 0),
    "machine": ("recordings/nab_machine_temperature", ["value"], [], 300, 12, 0),
    "office": ("recordings/occupancy_office", ["Temperature", "Humidity"], [], 60, 12, 0),
    "city": ("recordings/tetouan_power", ["Zone 3 Power Consumption"], [], 600, 12, 0),
}


class Job(NamedTuple):
    channels: list[str]
    inputs: list[str]
    period: int
    horizon: int
    start: pd.Timestamp
    rows: np.ndarray

    @property
    def day(self) -> int:
        return 86400 // self.period if self.period > 60 else 0

    def origins(self, young: bool, count: int = 60) -> np.ndarray:
        day = self.day or 50
        rows = np.arange(3 * day, 14 * day) if young else np.arange(MATURE, len(self.rows) - self.horizon - 1)
        return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))

    def run(self, origins: np.ndarray, plain: bool = False) -> dict:
        """The forecast from each origin, with the inputs' future as it turned out, or by the first stage alone."""
        width = len(self.channels)
        more = {"experts": DEFAULTS} if plain else {"inputs": self.inputs, "start": self.start.to_pydatetime()}
        model, kept = Forecaster(self.channels, self.horizon, period=self.period, **more), dict.fromkeys(origins)
        for t, row in enumerate(self.rows[: origins.max() + 1]):
            plan = self.rows[t + 1 : t + 1 + self.horizon, width:]
            forecast = model.update(row[:width]) if plain else model.update(row, ahead=plan)
            if t in kept:
                kept[t] = forecast
        return kept

    def score(self, forecasts: dict, origins: np.ndarray) -> dict[str, float]:
        """Losses over the error of the same time yesterday, or of the last value where there is no day."""
        values, ahead = self.rows[:, : len(self.channels)], np.arange(1, self.horizon + 1)
        back = -(-ahead // self.day) * self.day if self.day else ahead
        truth, made = values[origins[:, None] + ahead], [forecasts[origin] for origin in origins]
        naive = np.nanmean(
            abs(truth - pd.DataFrame(values).ffill().to_numpy()[origins[:, None] + ahead - back]), (0, 1)
        )
        point, lower, upper = np.array([(f.point, f.lower, f.upper) for f in made]).swapaxes(0, 1)
        outside, over = abs(truth - truth.clip(lower, upper)), truth[:, None] - [f.quantiles(DECILES) for f in made]
        losses = {
            "error": abs(truth - point),
            "winkler": upper - lower + 20 * outside,
            "pinball": 2 * (over * (DECILES[:, None, None] - (over < 0))).mean(1),
        }
        scores = {name: np.mean(np.nanmean(loss, (0, 1)) / naive) for name, loss in losses.items()}
        total, low, high = np.array([forecast.total() for forecast in made]).swapaxes(0, 1)
        sums = np.where(np.isnan(truth), point, truth).sum(1)
        sums[np.isnan(truth).mean(1) > 0.1] = np.nan
        return scores | {
            "coverage": np.mean(outside[~np.isnan(outside)] == 0),
            "totals held": np.mean(((low <= sums) & (sums <= high))[~np.isnan(sums)]),
            "total / summed points": np.mean(
                np.nanmean(abs(total - sums), 0) / np.nanmean(abs(point.sum(1) - sums), 0)
            ),
        }


def beside_chronos(young: bool) -> dict:
    folder, table = DATA / "planning", {}
    peers = json.loads((folder / "peers.json").read_text())["young" if young else "ahead"]
    for name, task in json.loads((folder / "tasks.json").read_text()).items():
        frame = pd.read_csv(folder / f"{name}.csv")
        start = pd.Timestamp(frame["time"][0]).tz_convert(task.pop("timezone"))
        job = Job(**task, start=start, rows=frame[task["channels"] + task["inputs"]].to_numpy(float))
        scores = job.score(job.run(job.origins(young)), job.origins(young))
        table[name] = scores | {f"{loss} / Chronos-2": scores[loss] / peers[name][loss] for loss in list(scores)[:3]}
    return table


def beside_first_stage(tasks: dict, rows: int) -> dict:
    table = {}
    for name, (path, channels, inputs, period, horizon, first) in tasks.items():
        frame = pd.read_csv(DATA / f"{path}.csv")[first : first + rows]
        start = pd.Timestamp(frame.iat[0, 0] if isinstance(frame.iat[0, 0], str) else "2011-01-01", tz="UTC")
        job = Job(channels, inputs, period, horizon, start, frame[channels + inputs].to_numpy(float))
        origins = {"mature": job.origins(False, 300), "young": job.origins(True, 100)}
        full, plain = (job.run(np.concatenate(list(origins.values())), plain) for plain in (False, True))
        for age, chosen in origins.items():
            scores, before = job.score(full, chosen), job.score(plain, chosen)
            table[age, name] = scores | {f"{loss} / plain": scores[loss] / before[loss] for loss in list(scores)[:3]}
    return dict(sorted(table.items()))


def cost() -> dict:
    """Four inputs and a day of quarter hours ahead, with a plan that moves on by a step with each row."""
    random, table, count = np.random.default_rng(0), {}, 8192
    inputs = random.normal(size=(count + 96, 4)).cumsum(0)
    for channels in (1, 2, 8):
        values = inputs @ random.normal(size=(4, channels)) + random.normal(size=(count + 96, channels))
        rows = np.c_[values + 10 * np.sin(2 * np.pi * np.arange(count + 96) / 96)[:, None], inputs]
        start = pd.Timestamp("2026-01-01", tz="Europe/Berlin").to_pydatetime()
        model = Forecaster(map(str, range(channels)), 96, inputs=list("wxyz"), period="15m", start=start)
        for t in range(count):
            if t == 100:  # Past compiling.
                began = time.process_time()
            model.update(rows[t], ahead=inputs[t + 1 : t + 97])
        seconds, state = time.process_time() - began, model.state()
        table[channels] = {
            "ms a channel and row": 1e3 * seconds / (count - 100) / channels,
            "learned MB a channel": len(archive.dumps(state[archive.LEARNED])) / 1e6 / channels,
            "with rows and plans": len(archive.dumps(state)) / 1e6 / channels,
        }
    return table


if __name__ == "__main__":
    parts = {
        "ahead": lambda: beside_chronos(young=False),
        "young": lambda: beside_chronos(young=True),
        "unseen": lambda: beside_first_stage(UNSEEN, 5000),
        "short": lambda: beside_first_stage(SHORT, 5000),
        "cost": cost,
    }
    results = pd.DataFrame(parts[sys.argv[1]]()).T
    print(results.round(3).to_string())
    if sys.argv[1] != "cost":
        groups = results.index.get_level_values(0) if results.index.nlevels > 1 else ["all"] * len(results)
        print("Geometric means", np.exp(np.log(results).groupby(groups).mean()).round(3).to_string(), sep="\n")
