"""Are the probabilities of crossing a limit calibrated? python -m benchmarks.crossings

The default model, on feeds that the prior was not fitted to. The real ones come from the folder in STREAMFORECAST_DATA.
One feed holds only ten horizons of 672, and even true probabilities would seem some 12 points off on it. So outcomes
are pooled over feeds, and over limits on both sides that are crossed in 60%, 30% and 10% of all horizons.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.alerts import autoregressive, data, sine
from streamforecast import Forecaster
from streamforecast.monitor.estimates.exceedance import estimate, new_exceedance

ROWS, UNSCORED = 7000, 200


def thermostat(rng, rows):
    room, heating, readings = 20.0, False, []
    for draught in rng.normal(size=rows):
        heating = room < 19.5 or (heating and room < 20.5)
        room += (0.06 if heating else -0.035) + 0.015 * draught
        readings.append(room)
    return readings + 0.02 * rng.normal(size=rows)


def daily_swing(rng, rows):
    return sine(rng, rows, 96) / 2 + 0.4 * autoregressive(rng, rows, 0.97)


REAL = [  # The folder, file, column and period.
    ("recordings", "etth1", "OT", 3600),
    ("recordings", "gas_turbine", "TEY", 3600),
    ("recordings", "occupancy_office", "Temperature", 60),
    ("planning", "solar_home", "load", 3600),
    ("planning", "tetouan_zones", "zone_1", 600),
    ("planning", "washington_bikes", "users", 3600),
]


def feeds(seeds):
    """The kind, readings and period of each, and other readings of its kind, by which its limits are set."""
    for make in (thermostat, daily_swing):
        for rng in map(np.random.default_rng, range(100, 100 + seeds)):
            yield make.__name__, make(rng, ROWS), 900, make(rng, 10 * ROWS)
    for folder, name, column, period in REAL:
        values = pd.read_csv(data(folder, f"{name}.csv")[0])[column].to_numpy(float)[:ROWS]
        yield "real", values, period, values


def peaks_ahead(values, horizon):
    return pd.Series(values).rolling(horizon, min_periods=1).max().to_numpy()[horizon:]


def outcomes(values, period, reference, horizon):
    """For each row and each limit that it is inside: the probability given, and whether a crossing followed."""
    model, sides = Forecaster(["x"], horizon, period=period), (1.0, -1.0)
    levels = {side: np.quantile(peaks_ahead(side * reference, horizon), [0.4, 0.7, 0.9]) for side in sides}
    limits = [(side * level, side) for side in sides for level in levels[side]]
    odds, chances = new_exceedance(len(limits), horizon, model.level), []
    for step, value in enumerate(values[:-horizon]):  # As a monitor does, but all limits share one model.
        forecast = model.update([value])
        band = forecast.point[:, 0], forecast.lower[:, 0], forecast.upper[:, 0]
        for i, limit in enumerate(limits):
            estimate(odds, i, value, band, *limit, step)
        chances.append(odds.stats["chance"].copy())
    for chance, (limit, side) in zip(np.transpose(chances), limits, strict=True):
        inside = (side * values[:-horizon] <= side * limit) & (np.arange(len(chance)) >= UNSCORED)
        yield np.array([chance, peaks_ahead(side * values, horizon) > side * limit])[:, inside]


def summary(parts):
    """`gap` is the mean distance of the probability from the frequency, in fifths of its range."""
    chance, crossed = np.hstack(parts)
    gap = np.abs(np.bincount(np.minimum(5 * chance, 4).astype(int), chance - crossed)).sum() / len(chance)
    warned = {"given over 60%": chance[chance > 0.6].mean(), "happened then": crossed[chance > 0.6].mean()}
    return {"given": chance.mean(), "happened": crossed.mean(), "gap": gap, **warned}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="feeds of each simulated kind")
    parser.add_argument("--horizons", type=int, nargs="+", default=[12, 96, 672])
    options, found = parser.parse_args(), {}
    for horizon in options.horizons:
        for kind, *feed in feeds(options.seeds):
            parts = list(outcomes(*feed, horizon))
            for name in ("all", kind):
                found.setdefault((horizon, name), []).extend(parts)
    print(pd.DataFrame({key: summary(parts) for key, parts in found.items()}).T.round(3).to_string())
