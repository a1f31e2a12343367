import numpy as np

from tests.model.signals import bands, model_for


def solar(days):
    """Hourly power under changing cloud, with a standby load at night."""
    sun = np.maximum(np.sin(np.arange(24 * days) * np.pi / 12), 0)
    return (1000 * sun * np.random.default_rng(0).uniform(0.2, 1, days).repeat(24) - 3)[:, None]


def test_nothing_is_forecast_past_a_level_that_the_channel_keeps_stopping_at():
    for sign in (1, -1):
        values = sign * solar(40)
        forecasts = np.array(bands(model_for(values, 12), values))[:, 600:]
        assert (sign * forecasts).min() == -3


def test_a_saturation_level_falls_with_the_first_reading_past_it():
    values = solar(40)
    values[-6:, 0] -= np.arange(1, 7) * 20
    lower = bands(model_for(values, 12), values)[1]
    assert (lower[-6:, 0] < values[-6:]).all()


def test_a_trend_is_forecast_past_its_record():
    values = np.arange(1000.0)[:, None] + np.random.default_rng(0).normal(size=(1000, 1))
    np.testing.assert_allclose(bands(model_for(values, 12), values)[0][-1, -1], 1011, atol=3)
