import numpy as np

from streamforecast import Expert
from tests.model.signals import bands, model_for, waves


def test_a_horizon_longer_than_the_history_gets_bounds_near_the_range():
    values = 45 + 8 * waves(150, 1)
    _, lower, upper = bands(model_for(values, 672), values)[:, 48:]
    assert -30 < lower.min() < upper.max() < 120


def test_an_expert_gone_wild_far_ahead_is_held_near_the_range():
    class Wild(Expert):
        def step(self, history, out):
            out[:] = 1e4

    model = model_for(waves(1, 1), 50, experts=["last", Wild])
    forecast = [model.update(row) for row in waves(200, 1)][-1]
    assert 2 < forecast.experts["Wild"][12:].max() < 4


def test_a_random_walk_keeps_its_coverage_far_ahead():
    values = np.random.default_rng(0).normal(size=(700, 8)).cumsum(0)
    _, lower, upper = bands(model_for(values, 100, experts=["last"]), values)[:, 50:600, -1]
    assert np.mean((lower <= values[150:]) & (values[150:] <= upper)) > 0.8
