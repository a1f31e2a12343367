"""A house whose load follows the weather and the time of day, and helpers that feed it to a model."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from scipy.signal import lfilter

from streamforecast import Forecaster
from streamforecast.core import archive

BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2026, 1, 5, tzinfo=BERLIN)


def house(days, seed=0):
    """Hourly rows of load and outside temperature."""
    random, hours = np.random.default_rng(seed), np.arange(24 * days)
    outside = 5 + lfilter([1], [1, -0.95], random.normal(size=len(hours)))
    load = 50 - 2 * outside + 10 * np.sin(2 * np.pi * hours / 24) + random.normal(0, 0.5, len(hours))
    return np.c_[load, outside]


def house_model(horizon=24, **options):
    return Forecaster(["load"], horizon, **{"inputs": ["outside"], "period": "1h", "start": START} | options)


def feed(model, rows, count=None, plans=None):
    """Go on to row `count`, or to a horizon before the end. The plans are the truth unless given."""
    plans = rows[:, len(model.channels) :] if plans is None else plans
    steps = range(model.steps, count or len(rows) - model.horizon)
    return [model.update(rows[t], ahead=plans[t + 1 : t + 1 + model.horizon]) for t in steps]


def truth(forecasts, rows):
    return np.array([rows[f.step + 1 : f.step + 1 + len(f.point), : len(f.channels)] for f in forecasts])


def error(forecasts, rows):
    return np.abs(np.array([f.point for f in forecasts]) - truth(forecasts, rows)).mean()


def band(forecast):
    return np.array([forecast.point, forecast.lower, forecast.upper])


def reloaded(model):
    return Forecaster.from_state(archive.loads(archive.dumps(model.state())))
