import numpy as np
import pytest

from streamforecast import Expert, Forecaster
from tests.model.signals import bands, model_for, points, relative_error, waves


class Spy(Expert):
    def step(self, history, out):
        Spy.history = history
        out[:] = 77


@pytest.mark.parametrize(
    ("fill", "at_first", "in_the_end"),
    [("previous", 20, 20), ("next", 20, 80), ("mean", 20, 50), ("zero", 0, 0), ("forecast", 77, 77)],
)
def test_each_fill(fill, at_first, in_the_end):
    model = Forecaster(["a"], 1, experts=[Spy], fill=fill, season=3)
    bands(model, [[10], [20], [30], [40], [None]])
    assert Spy.history.recent(1) == at_first
    bands(model, [[60], [70], [80]])
    assert Spy.history.recent(4)[0, 0] == in_the_end
    assert not Spy.history.measured[0, Spy.history.end - 4]


def test_filled_values_are_not_scored():
    values = waves(500, 1)
    values[300:] = np.nan
    model = model_for(values, fill="zero")
    weights = [model.update(row).weights["last"] for row in values]
    np.testing.assert_array_equal(weights[299], weights[-1])


def test_intervals_widen_while_a_channel_is_missing_and_narrow_afterwards():
    values = np.random.default_rng(0).normal(size=(700, 2)).cumsum(0)
    values[500:600, 0] = np.nan
    _, lower, upper = bands(model_for(values), values)[..., 0, 0]
    width = upper - lower
    assert (np.diff(width[499:600]) > 0).all()
    assert width[599] > 3 * width[499]
    assert width[620:].mean() < 1.5 * width[400:500].mean()


def test_a_season_carries_the_forecast_through_a_gap():
    truth = waves(800, 1)
    values = np.where(np.arange(800)[:, None] < 700, truth, np.nan)
    assert np.abs(points(values)[700:-1, 0] - truth[701:]).mean() < 0.2


def test_a_channel_that_reports_on_every_third_row_is_forecast():
    truth = waves(1200, 1)
    values = np.where(np.arange(1200)[:, None] % 3, np.nan, truth)
    assert relative_error(points(values, 3), values) < 0.4


def test_a_feed_that_often_drops_a_row_is_still_learned():
    values, model, errors = waves(900, 1), Forecaster(["a"], 12), []
    for t in range(0, 880, 5):
        point = bands(model, values[t : t + 4])[0, -1, -1]
        errors.append(abs(point - values[t + 15]))
        model.skip(1)
    assert np.mean(errors[-50:]) < 0.1


@pytest.mark.parametrize("outage", [5, 1003, 10**7 + 1])
def test_an_outage_keeps_the_phase(outage):
    pattern = np.random.default_rng(0).normal(size=24)
    model = Forecaster(["a"], 12)
    bands(model, pattern[np.arange(600) % 24, None])
    model.skip(outage)
    now = 600 + outage
    point = model.update([pattern[now % 24]]).point[:, 0]
    assert np.abs(point - pattern[np.arange(now + 1, now + 13) % 24]).mean() < 0.2
