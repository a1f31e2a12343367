import numpy as np
import pytest

from tests.model.signals import bands, model_for, waves

T = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=len(T))


def band(series, **options):
    """Point, lower and upper, each (rows, 4)."""
    values = np.asarray(series, float)[:, None]
    return bands(model_for(values, **options), values)[..., 0]


def test_bounds_hold_for_forecasts_and_intervals():
    everything = band(np.clip(60 + 70 * waves(300, 1)[:, 0], 0, 100), bounds={"c0": (0, 100)})
    assert (everything.min(), everything.max()) == (0, 100)


@pytest.mark.parametrize(
    "series", [np.maximum(np.sin(T / 8) + NOISE / 20, 0), np.where(NOISE > 1.3, NOISE**4, 0)], ids=["solar", "rain"]
)
def test_a_channel_that_rests_at_zero_is_never_forecast_below_it(series):
    assert band(series)[:, 40:].min() == 0


@pytest.mark.parametrize("digits", [1, 2])
def test_a_temperature_is_forecast_into_its_first_frost(digits):
    assert band(np.round(np.linspace(15, 0, 301), digits))[0, -1, -1] < 0


@pytest.mark.parametrize("fault", [None, 0, -9999, 1e9, 3.4e38])
def test_a_counter_survives_a_reset_or_stray_readings(fault):
    count = 1000 + np.cumsum(5 + NOISE / 2)
    if fault is None:
        count[400:] -= count[399]
    else:
        count[398:401] = fault
    point, lower, _ = band(count, kinds={"c0": "counter"})[:, 402:-4]
    assert np.abs(point[:, 3] - count[406:]).max() < 12
    assert (np.diff(point) >= 0).all()
    assert (lower[:, 0] >= count[402:-4]).all()


def test_a_counter_is_forecast_as_a_rate():
    count = np.cumsum(5 + NOISE / 10)
    count[400:] -= count[399]
    count[450:460] = np.nan
    point = band(count, kinds={"c0": "rate"})[0]
    assert np.isfinite(point).all()
    assert np.abs(point[50:] - 5).max() < 0.5


def test_an_angle_wraps():
    angle = (7 * T + NOISE) % 360
    point, lower, upper = band(angle, kinds={"c0": "angle"})[:, 200:-4, 3]
    assert np.abs((point - angle[204:] + 180) % 360 - 180).max() < 8
    assert 0 <= point.min() <= point.max() < 360
    assert (upper - lower).max() < 20


def test_an_angle_with_signed_bounds_keeps_its_sign():
    assert np.abs(band(NOISE - 30, kinds={"c0": "angle"}, bounds={"c0": (-180, 180)})[:, 50:] + 30).max() < 6


def test_zeros_at_start_up_do_not_hide_a_frost():
    assert band(np.append(np.zeros(10), np.linspace(10, 0, 201)))[0, -2, -1] < 0


def test_a_state_is_one_or_zero():
    on = T % 20 < 8
    everything = band(on, kinds={"c0": "state"})
    assert set(np.unique(everything)) == {0, 1}
    assert (everything[0, 200:-4, 3] == on[204:]).all()
