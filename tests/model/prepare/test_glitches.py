import numpy as np
import pytest

from tests.model.signals import bands, model_for, points, waves

SENTINEL = -9999


def band(values):
    return bands(model_for(values), values)[..., 0]


def test_one_spike_leaves_the_next_intervals_as_they_were():
    values = waves(630, 1)
    _, lower, upper = band(values)[:, 601:]
    values[600] = SENTINEL
    _, low, high = band(values)[:, 601:]
    assert np.mean(high - low) < 1.5 * np.mean(upper - lower)


@pytest.mark.parametrize("row", [0, 1, 2, 3])
def test_a_spike_among_the_first_rows_is_soon_forgotten(row):
    values = waves(40, 1)
    values[row] = 1e9
    assert np.abs(band(values)[:, 10:]).max() < 10


def test_a_spike_on_a_constant_channel_is_forgotten_at_once():
    values = np.full((120, 1), 20.0)
    values[100] = SENTINEL
    np.testing.assert_allclose(band(values)[:, 101:], 20)


def test_a_sensor_that_dies_with_a_sentinel_is_not_forecast_there():
    values = waves(700, 1)
    values[600], values[601:] = SENTINEL, np.nan
    assert np.abs(points(values)[601:]).max() < 2


@pytest.mark.parametrize(("period", "length", "height"), [(24, 1, 10), (96, 3, 100)])
def test_a_recurring_pulse_is_forecast(period, length, height):
    t = np.arange(30 * period)
    values = (height * (t % period < length) + np.random.default_rng(0).normal(0, 0.1, len(t)))[:, None]
    assert points(values)[-1, 0, 0] == pytest.approx(height, rel=0.15)
