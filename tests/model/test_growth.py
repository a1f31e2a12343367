"""A young model's arrays grow with its steps, and it forecasts as one that had all the room from the start."""

from datetime import UTC, datetime

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.model import engine
from tests.model.signals import waves

DATED = {"period": "1h", "start": datetime(2026, 3, 2, tzinfo=UTC)}


def eventful_life(seed, rows, **settings):
    """The bands of a model that meets gaps, outages, late rows, a new channel and restarts."""
    random, bands = np.random.default_rng(seed), []
    values = waves(rows, 3)
    values[random.random(values.shape) < 0.03] = np.nan
    model = Forecaster(["a", "b"], **settings)
    for row, event in zip(values, random.integers(150, size=rows), strict=True):
        if event == 0:
            model.skip(int(random.choice([1, 30, 300])))
        elif event == 1 and model.steps:
            model.amend([random.integers(model.steps)], [row[: len(model.channels)]])
        elif event == 2:
            model = Forecaster.from_state(archive.loads(archive.dumps(model.state())))
        elif event == 3 and len(model.channels) == 2:
            model.add_channel("c")
        forecast = model.update(row[: len(model.channels)])
        bands += [np.ravel([forecast.point, forecast.lower, forecast.upper])]
    return np.concatenate([*bands, model.signals(8192).ravel(), forecast.total(0, 0).upper])


@pytest.mark.parametrize(
    ("seed", "rows", "settings"),
    [
        (0, 2200, {}),
        (1, 600, {"horizon": 1, "fill": "next", "window": 200}),
        (2, 600, {"horizon": 300, "season": 1000}),
        (3, 600, {"horizon": 48, "kinds": {"a": "rate"}, **DATED}),
    ],
)
def test_growing_changes_no_forecast(monkeypatch, seed, rows, settings):
    grown = eventful_life(seed, rows, **settings)
    monkeypatch.setattr(engine, "ROOMS", ())
    np.testing.assert_array_equal(grown, eventful_life(seed, rows, **settings))


def test_memory_grows_with_the_steps():
    model, sizes = Forecaster(["a", "b", "c", "d"]), []
    for rows in np.split(waves(2100, 4), [3, 100, 500, 2000]):
        model.learn(rows)
        sizes.append(len(archive.dumps(model.state())))
    assert sizes == sorted(sizes)
    assert (np.divide(sizes[:3], sizes[-1]) < [0.01, 0.5, 0.75]).all()
