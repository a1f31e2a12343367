"""Old channels whose errors are as usual get less work."""

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.model.prepare.history import SETTLED_AGE
from tests.model.signals import waves

LATER = 400


@pytest.fixture(scope="module")
def old():
    values = waves(SETTLED_AGE + LATER, 2)
    values[:, 1] += 3 * (np.arange(len(values)) % 2)
    model = Forecaster(["wave", "zigzag"], 4)
    model.learn(values[:SETTLED_AGE])
    return model.state(), values[SETTLED_AGE:]


def updates(model):
    return model._engine.experts["pooled"].network.updates.item()


def test_training_slows_down_until_a_channel_joins(old):
    state, values = old
    model = Forecaster.from_state(state)
    before = updates(model)
    model.learn(values[:160])
    assert updates(model) - before == 160 / 2 / 4
    model.add_channel("new")
    before = updates(model)
    model.learn(np.column_stack([values[160:320], values[:160, 0]]))
    assert updates(model) - before == 160


def test_the_experts_that_rest_still_forecast_well(old):
    state, values = old
    model = Forecaster.from_state(state)
    forecasts = [model.update(row).experts for row in values[:-1]]
    naive = np.abs(np.diff(values, axis=0)).mean(0)
    for name in ("analog", "neural", "pooled"):
        errors = np.abs([experts[name][0] for experts in forecasts] - values[1:]).mean(0)
        assert (errors < [0.7, 0.1] * naive).all(), name
