from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.model.combine.distribution import DRAWS, ErrorShape, quantiles
from tests.model.planning.houses import START

ROWS, HORIZON = 3000, 12
SHARES = np.array([0.02, 0.2, 0.35, 0.65, 0.8, 0.98])


@cache
def forecasts_for(seed):
    random = np.random.default_rng(seed)
    series = {"walk": random.normal(size=ROWS).cumsum(), "noise": random.normal(size=ROWS)}
    series["peaks"] = random.exponential(size=ROWS) ** 2
    values = np.column_stack(list(series.values()))
    model = Forecaster(series, HORIZON, period="1s", start=START, bounds={"peaks": (0, None)})
    forecasts = [model.update(row) for row in values[:-HORIZON]]
    scored = forecasts[1500::7]
    return model, forecasts[-1], scored, np.array([values[f.step + 1 :][:HORIZON] for f in scored])


@pytest.fixture
def run():
    return forecasts_for(0)


@pytest.mark.parametrize("count", [1, 2, 7, 500])
@pytest.mark.parametrize(("beyond", "method"), [(0, "linear"), (1, "weibull")])
def test_the_quick_quantiles_are_numpys(count, beyond, method):
    values = np.random.default_rng(0).normal(size=count)
    np.testing.assert_allclose(quantiles(values, SHARES, beyond), np.quantile(values, SHARES, method=method))


def test_quantiles_agree_with_the_interval_never_cross_and_keep_to_bounds(run):
    forecast = run[1]
    np.testing.assert_allclose(forecast.quantiles([0.5, 0.05, 0.95]), [forecast.point, forecast.lower, forecast.upper])
    quantiles = forecast.quantiles(np.linspace(1e-9, 1 - 1e-9, 500))
    assert (np.diff(quantiles, axis=0) >= 0).all()
    assert quantiles[..., 2].min() >= 0
    assert forecast.quantiles(0.3).shape == (HORIZON, 3)


def test_quantiles_are_calibrated():
    pairs = [pair for seed in range(4) for pair in zip(*forecasts_for(seed)[2:], strict=True)]
    below = np.mean([outcome <= forecast.quantiles(SHARES) for forecast, outcome in pairs], (0, 2))
    np.testing.assert_allclose(below, np.tile(SHARES[:, None], 3), atol=0.04)


def test_totals_are_calibrated_whether_errors_add_up_or_cancel(run):
    point, lower, upper = np.array([forecast.total(2, 11) for forecast in run[2]]).swapaxes(0, 1)
    totals = run[3][:, 2:].sum(1)
    np.testing.assert_allclose(((lower <= totals) & (totals <= upper)).mean(0), 0.9, atol=0.06)
    np.testing.assert_allclose((totals < point).mean(0), 0.5, atol=0.12)


def test_a_total_takes_times_and_one_step_is_its_own_interval(run):
    forecast = run[1]
    half = timedelta(seconds=0.5)
    np.testing.assert_array_equal(
        forecast.total(forecast.times[3] - half, forecast.times[7] + half), forecast.total(3, 7)
    )
    np.testing.assert_array_equal(forecast.total(forecast.times[0], forecast.times[-1]), forecast.total())
    np.testing.assert_array_equal(forecast.total(4, 4), [forecast.point[4], forecast.lower[4], forecast.upper[4]])


@pytest.mark.parametrize("steps", [(5, 2), (0, HORIZON), (0, START + timedelta(days=1)), (0, START)])
def test_a_total_outside_the_horizon_is_refused(run, steps):
    with pytest.raises(ValueError, match=r"total|horizon"):
        run[1].total(*steps)


@pytest.mark.parametrize("shares", [[0], [0.5, 90], [np.nan], [[0.5]]])
def test_bad_quantiles_are_refused(run, shares):
    with pytest.raises(ValueError, match="between 0 and 1"):
        run[1].quantiles(shares)


def test_scenarios_agree_with_the_intervals_and_the_total(run):
    model, forecast = run[:2]
    paths, total = model.scenarios(4000), forecast.total()
    np.testing.assert_allclose((paths < forecast.lower).mean(0)[:, :2], 0.05, atol=0.015)
    np.testing.assert_allclose((paths > forecast.upper).mean(0), 0.05, atol=0.015)
    np.testing.assert_allclose(((total.lower < paths.sum(1)) & (paths.sum(1) < total.upper)).mean(0), 0.9, atol=0.04)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_the_sums_behind_a_total_are_those_of_the_drawn_paths(scale):
    errors, widths = np.random.default_rng(0).normal(size=(2, 2, 40, 9))
    shape = ErrorShape(errors, abs(widths), np.ones((2, 40)), np.array([[0, 1.5 * scale], [-np.inf, np.inf]]), 0.9)
    band = scale * (1 + np.array([0, -0.9, 0.4])[:, None, None] * np.linspace(0, 1, 18).reshape(9, 2))
    scores = shape.draw(DRAWS, 0)
    paths = shape.values(band, np.concatenate([scores, -scores]))
    np.testing.assert_allclose(list(shape._drawn_sums(band[:, :7], slice(7))), paths[:, :7].sum(1).T, 1e-4)
