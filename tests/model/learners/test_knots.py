import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.model.learners.knots import between, place_knots


@given(st.integers(1, 1000))
def test_knots_span_the_horizon_and_interpolate_linearly(horizon):
    ahead, places = place_knots(horizon).ahead, place_knots(horizon).places
    assert (ahead[0], ahead[-1]) == (1, horizon)
    assert (np.diff(ahead) > 0).all()
    np.testing.assert_allclose([between(ahead * 2.0, place) for place in places], 2 * np.arange(1, horizon + 1))


@given(st.integers(1, 1000), st.integers(0, 10**6))
def test_each_forecast_is_settled_by_the_row_that_it_is_scored_at(horizon, origin):
    knots = place_knots(horizon)
    scored = knots.scored[origin % len(knots.scored)]
    assert [
        knots.settled[(origin + ahead) % len(knots.settled), a] for a, ahead in enumerate(scored)
    ] == scored.tolist()
    assert 1 <= scored.min() <= scored.max() <= horizon


@pytest.mark.parametrize(
    ("settings", "expected"),
    [((1, 1), [1]), ((8, 1), [1, 2, 4, 8]), ((96, 1, 5), [1, 2, 4, 5]), ((14, 2), [1, 2, 3, 4, 6, 8, 12, 14])],
)
def test_sparse_knots_rise_by_octaves_to_the_furthest(settings, expected):
    assert place_knots(*settings).ahead.tolist() == expected
