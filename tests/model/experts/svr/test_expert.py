import numpy as np
import pytest

from tests.model.signals import bands, model_for, points, relative_error, waves


def chaos(rows):
    """The logistic map and Hénon's."""
    states = np.full((rows, 2), 0.3)
    for t in range(2, rows):
        logistic, henon = states[t - 1]
        states[t] = 3.9 * logistic * (1 - logistic), 1 - 1.4 * henon**2 + 0.3 * states[t - 2, 1]
    return states


def test_separation_lowers_the_error_on_mixed_chaos():
    values = chaos(1500) @ [[1.0, 2.0], [0.5, -0.4]]
    separated, plain = (relative_error(points(values, 1, experts=[name]), values) for name in ("separated_svr", "svr"))
    assert (separated < 0.8 * plain).all()
    assert (plain < 0.6).all()


def test_one_channel_is_forecast_alike_with_and_without_separation():
    values = waves(200, 1)
    np.testing.assert_array_equal(points(values, experts=["separated_svr"]), points(values, experts=["svr"]))


def test_every_stage_moves_on_every_row_under_the_defaults():
    values = waves(700, 3)
    model = model_for(values, 12)
    bands(model, values[:100])
    expert = model._running(len(values)).experts["separated_svr"]  # Grown at once, so that these arrays last.
    svr = expert.svr.arrays
    stages = expert.separation.ica.rotation, expert.features.pca.components, svr.trends, svr.duals
    for row in values[100:]:
        before = [stage.copy() for stage in stages]
        model.update(row)
        for stage, earlier in zip(stages, before, strict=True):
            assert (stage != earlier).reshape(3, -1).any(1).all()


def test_a_forecast_shows_its_separation():
    values = waves(300, 3)
    model = model_for(values, experts=["separated_svr"])
    *_, earlier, forecast = (model.update(row) for row in values)
    np.testing.assert_allclose(forecast.mixing @ forecast.unmixing, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(forecast.mixing @ forecast.sources, values[-1] - values.mean(0), atol=0.1)
    assert not np.shares_memory(earlier.sources, forecast.sources)
    assert model_for(values, experts=["svr"]).update(values[0]).sources is None


def test_a_patchy_channel_costs_the_others_nothing():
    values = waves(900, 3)
    alone = relative_error(points(values[:, :2], experts=["separated_svr"]), values[:, :2])
    values[np.arange(900) % 4 > 0, 2] = np.nan
    together = relative_error(points(values, experts=["separated_svr"])[..., :2], values[:, :2])
    assert together == pytest.approx(alone, rel=0.02)


def test_a_random_walk_is_forecast_about_as_well_as_by_the_last_value():
    values = np.random.default_rng(0).normal(size=(2000, 4)).cumsum(0)
    assert relative_error(points(values, experts=["separated_svr"]), values, 1000).mean() < 1.02


@pytest.mark.parametrize(("window", "horizon"), [(8, 1), (8, 1000), (37, 12), (4096, 2)])
def test_takes_any_window(window, horizon):
    assert np.abs(points(waves(120), horizon, window=window, experts=["separated_svr"])).max() < 5
