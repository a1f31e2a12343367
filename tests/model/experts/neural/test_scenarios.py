import numpy as np
import pytest

from streamforecast.core import archive
from streamforecast.model.experts.neural.scenarios import fractional_noise
from tests.model.signals import model_for, waves


def trained(values, horizon=8):
    model = model_for(values, horizon, experts=["neural"])
    return model, [model.update(row) for row in values][-1]


@pytest.mark.parametrize("hurst", [0.01, 0.2, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("length", [1, 16])
def test_the_sum_of_n_values_of_noise_has_a_deviation_of_n_to_the_h(hurst, length):
    noise = fractional_noise(hurst, (20_000, length), np.random.default_rng(0))
    np.testing.assert_allclose(noise.cumsum(1).std(0), np.arange(1, length + 1) ** hurst, rtol=0.03)


def test_paths_repeat_with_their_seed_and_change_no_state():
    model, _ = trained(waves(200))
    before, paths = archive.dumps(model.state()), model.scenarios(5, seed=1)
    assert paths.shape == (5, 8, 2)
    np.testing.assert_array_equal(model.scenarios(5, seed=1), paths)
    assert (model.scenarios(5, seed=2) != paths).all()
    np.testing.assert_equal(archive.loads(archive.dumps(model.state())), archive.loads(before))


def test_paths_of_a_random_walk_fan_out_around_the_forecast_as_it_does():
    model, forecast = trained(np.random.default_rng(0).normal(size=(2000, 8)).cumsum(0))
    paths = model.scenarios(1000)
    np.testing.assert_allclose(np.median(paths, 0), forecast.point, atol=0.6)
    np.testing.assert_allclose(paths.std(0).mean(1), np.sqrt(np.arange(1, 9)), rtol=0.2)


def test_only_a_channel_that_has_had_no_value_has_no_paths():
    model, _ = trained(np.array([[3.0, np.nan]]))
    paths = model.scenarios(3)
    np.testing.assert_allclose(paths[..., 0], 3)
    assert np.isnan(paths[..., 1]).all()
