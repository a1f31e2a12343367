import numpy as np

from streamforecast import Forecaster


def forecasts_of(values):
    model = Forecaster(["x"], 12)
    return [model.update([value]) for value in values]


def error(values, points, start):
    truth = np.lib.stride_tricks.sliding_window_view(values[1:], 12)
    return np.abs(truth - points[: len(truth)])[start:].mean()


def test_showers_are_forecast_about_as_well_as_by_always_guessing_none():
    random = np.random.default_rng(0)
    raining = np.convolve(random.random(2000) < 0.01, np.ones(3), "same") > 0
    rain = (raining * random.lognormal(-1, 1, 2000)).round(1)
    made = forecasts_of(rain)
    points = np.array([forecast.point[:, 0] for forecast in made])
    assert error(rain, points, 300) < 1.15 * error(rain, 0 * points, 300)
    wet = made[np.flatnonzero(rain)[-1]]
    np.testing.assert_allclose(sum(wet.weights[name] * own for name, own in wet.experts.items()), wet.point, atol=1e-4)


def test_noise_that_steps_to_a_new_level_is_followed():
    values = np.random.default_rng(0).normal(size=720) + 10 * (np.arange(720) >= 700)
    assert forecasts_of(values)[-1].point.min() > 7


def test_the_first_step_of_a_constant_is_followed_at_once():
    values = np.r_[np.where(np.arange(300) % 20 == 19, np.nan, 20.0), 20, 22]
    assert forecasts_of(values)[-1].point.min() > 21
