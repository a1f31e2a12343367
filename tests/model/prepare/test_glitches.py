import copy

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.model.prepare.kinds import KINDS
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


def room(rows=700):
    """Degrees, every five minutes."""
    return (21 + np.sin(np.arange(rows) * np.pi / 144) + np.random.default_rng(1).normal(0, 0.05, rows)).round(2)


def run(series, kind="gauge", **options):
    model = Forecaster(["a"], 4, kinds={"a": kind}, **options)
    return model, [model.update([value]) for value in series]


def with_values(series, rows, value):
    series = series.astype(float)
    series[list(rows)] = value
    return series


def found(forecasts):
    """The rows that were called glitches, at once or in hindsight."""
    retracted = {t - back - 1 for t, f in enumerate(forecasts) for back in range(f.retracted[0])}
    return retracted | {t for t, f in enumerate(forecasts) if f.glitch[0]}


RUNS = [150, 260, 261, 262, 300, *range(420, 426), 590]


@pytest.mark.parametrize("value", [-127, 85, 327.7, 1e6, -1e6, 3.4e38, 0, 55.5, -40])
def test_error_values_leave_exactly_the_trace_of_missing_ones(value):
    model, forecasts = run(with_values(room(), RUNS, value))
    _, blank = run(with_values(room(), RUNS, np.nan))
    for t in sorted(set(range(700)) - set(RUNS)):
        for part in ("point", "lower", "upper"):
            np.testing.assert_array_equal(getattr(forecasts[t], part), getattr(blank[t], part))
    assert found(forecasts) == set(RUNS)
    assert model.glitch_counts == {"a": len(RUNS)}
    assert model.error_values == ({"a": (value,)} if value else {})


@pytest.mark.parametrize("value", [-127, 85, 55.5])
def test_an_error_value_that_recurs_is_recognised_at_once(value):
    _, forecasts = run(with_values(room(300), [150, 260], value), experts=["last"])
    assert (forecasts[150].doubtful[0], forecasts[260].doubtful[0], forecasts[260].glitch[0]) == (True, False, True)
    assert np.abs(forecasts[260].upper - 21).max() < 2


def test_a_probe_that_is_unplugged_for_long_is_missing_throughout():
    model, forecasts = run(with_values(room(), range(200, 600), -127), experts=["last"])
    assert min(f.point.min() for f in forecasts) > 19
    assert (found(forecasts), model.error_values) == (set(range(200, 600)), {"a": (-127,)})


def test_two_error_values_in_one_run_are_both_left_out():
    values = room(300)
    values[200:204] = [-127, -127, 85, -127]
    assert found(run(values, experts=["last"])[1]) == set(range(200, 204))


@pytest.mark.parametrize("value", [-127, 85, 1e6, 60.5])
@pytest.mark.parametrize("rows", [[0], [0, 1, 2], [1], [2, 3, 4], [5, 6]])
def test_error_values_among_the_first_rows(value, rows):
    clean = room(60)
    _, forecasts = run(with_values(clean, rows, value))
    assert found(forecasts) >= set(rows)
    assert max(np.abs(f.point - 21.5).max() for f in forecasts[rows[-1] + 3 :]) < 1.5
    assert max((f.upper - f.lower).max() for f in forecasts[rows[-1] + 3 :]) < 4


@pytest.mark.parametrize("value", [-127, 327.7, 1e6])
@pytest.mark.parametrize("kind", ["counter", "rate", "angle", "state"])
def test_error_values_on_other_kinds_of_channel(kind, value):
    clean = {"angle": 5 * room(), "state": np.arange(700) % 40 > 30}.get(kind, 500 + np.cumsum(room() / 100))
    model, forecasts = run(with_values(clean, RUNS, value), kind, experts=["last", "autoregression"])
    _, blank = run(with_values(clean, RUNS, np.nan), kind, experts=["last", "autoregression"])
    np.testing.assert_array_equal(forecasts[-1].upper, blank[-1].upper)
    assert (found(forecasts), model.error_values) == (set(RUNS), {"a": (value,)})


@pytest.mark.parametrize("digits", [2, 0])
@pytest.mark.parametrize("height", [-300, 50])
def test_a_real_step_is_followed_from_its_first_row(height, digits):
    values = (room(400) + height * (np.arange(400) >= 300)).round(digits)
    model, forecasts = run(values)
    errors = np.abs([f.point[0, 0] for f in forecasts[300:-1]] - values[301:]) / abs(height)
    assert max(*errors[:2], *errors[12:]) < 0.03
    assert errors[2:].max() < 0.2
    assert not model.glitch_counts


def test_a_machine_that_stops_is_followed_each_time():
    values = with_values(room(), [*range(200, 220), *range(400, 402), *range(500, 550)], 0)
    model, forecasts = run(values, experts=["last"])
    np.testing.assert_allclose([f.point[0, 0] for f in forecasts], values, atol=1e-9)
    assert not model.glitch_counts


@pytest.mark.parametrize("length", [1, 3])
def test_a_kettle_is_no_error_value(length):
    on = [start + row for start in (150, 290, 370, 600) for row in range(length)]
    values = 5 * room()
    values[on] += 2400
    model, forecasts = run(values, experts=["last"])
    np.testing.assert_allclose([f.point[0, 0] for f in forecasts], values)
    assert found(forecasts) <= {150}
    assert not model.error_values


def test_a_pulse_of_one_exact_height_is_real_if_it_keeps_time():
    model, forecasts = run(with_values(room(), range(50, 700, 50), 70), experts=["last"])
    assert max(found(forecasts)) < 200
    assert not model.error_values


@pytest.mark.parametrize("value", [-55, 85])
def test_an_error_value_may_keep_time_too(value):
    model, _ = run(with_values(room(), range(50, 700, 50), value), experts=["last"])
    assert (model.glitch_counts, model.error_values) == ({"a": 13}, {"a": (value,)})


def test_a_boiler_may_pass_through_a_probes_error_value():
    values = with_values(np.arange(20, 100, 0.25), [50, 100], 85)
    model, forecasts = run(values, experts=["last"])
    assert (found(forecasts), model.error_values) == ({50, 100}, {"a": (85,)})


def test_a_retraction_during_an_outage_is_reported_with_the_next_row():
    model, _ = run([*room(100), 55.5], experts=["last"])
    model.skip(50)
    assert model.update([21.5]).retracted == 51


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_faults_gives_ordered_forecasts_and_resumes_exactly(kind, seed):
    random = np.random.default_rng(seed)
    values = room(400) if kind == "gauge" else np.cumsum(room(400)) % 2000
    for start in random.integers(0, 400, 25):
        fault = random.choice([np.nan, 0, -127, 85, 1e6, 1e300, -1e300, np.inf, 100 * random.normal()])
        values[start : start + random.choice([1, 2, 5, 40])] = fault
    model = Forecaster(["a"], 4, period=3600, kinds={"a": kind}, experts=["last", "level"])
    twin, started = copy.copy(model), False
    for t, value in enumerate(values):
        if random.random() < 0.03:
            twin, gap = copy.copy(model), random.choice([1, 9, 300])
            model.skip(gap), twin.skip(gap)
        forecast = model.update([value])
        np.testing.assert_array_equal(twin.update([value]).upper, forecast.upper)
        if started := started or np.isfinite(value):
            assert (forecast.lower <= forecast.point).all(), t
            assert (forecast.point <= forecast.upper).all(), t
            assert np.isfinite(forecast.upper - forecast.lower).all(), t
