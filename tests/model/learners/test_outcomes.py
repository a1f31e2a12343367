import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core.program import Program, call
from streamforecast.core.simd import LANES
from streamforecast.model.learners import outcomes
from tests.model.signals import pushed


@given(st.integers(0, 1000))
def test_the_smooth_median_has_no_more_absolute_error_than_the_mean(seed):
    random, summary = np.random.default_rng(seed), np.zeros((3, LANES), np.float32)
    values, weights = (
        random.exponential(size=(32, LANES)).astype(np.float32) ** 2,
        random.random((32, LANES), np.float32),
    )
    outcomes.weighted_median(values, weights, summary)
    median, below, above = summary
    assert below == pytest.approx(np.average(np.maximum(median - values, 0), 0, weights), rel=1e-4)
    assert above == pytest.approx(np.average(np.maximum(values - median, 0), 0, weights), rel=1e-4)
    assert (below + above <= np.average(np.abs(values - np.average(values, 0, weights)), 0, weights)).all()


def followed(series, lags):
    *_, history = pushed(series[:, None])
    history.swing[:], out, weights = 1, np.zeros(12), np.ones(len(lags), np.float32)
    Program([call(outcomes.median_outcome, history.view, 0, np.array(lags), weights, np.zeros((1, 2, 12)), out)]).run()
    return out


@pytest.mark.parametrize("lag", [5, 10, 15, 20])
def test_a_moment_shorter_than_the_horizon_goes_round_with_its_trend(lag):
    line = np.arange(60) + np.arange(60) % 5 * 3.0
    np.testing.assert_allclose(followed(line[:48], [lag]), line[48:], rtol=1e-6)


def test_moments_that_scale_with_their_level_are_scaled_to_the_present():
    dusk = np.maximum(1 - np.arange(20) / 6, 0)
    days = np.concatenate([sunshine * dusk for sunshine in [*np.linspace(10, 20, 20), 6]])
    np.testing.assert_allclose(followed(days[:-19], range(20, 401, 20)), days[-19:-7], atol=0.25)
