import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from river.drift import PageHinkley

from streamforecast import Expert
from streamforecast.model.combine import drift
from tests.model.signals import bands, model_for, points, relative_error, waves

RANDOM = np.random.default_rng(0)


class Wild(Expert):
    def step(self, history, out):
        out[:] = [np.nan, np.inf, 1e300, -1e9][history.steps % 4]


def test_each_channel_follows_its_own_best_expert():
    values = np.column_stack([RANDOM.normal(size=800), RANDOM.normal(size=800).cumsum()])
    model = model_for(values, experts=["last", "long_level"])
    weights = np.mean([model.update(row).weights["last"] for row in values][-200:], 0)
    assert weights[:, 0].max() < 0.15
    assert weights[:, 1].min() > 0.85


def test_an_expert_gone_wild_does_no_harm():
    values = waves(500)
    alone = relative_error(points(values, experts=["analog"]), values)
    assert (relative_error(points(values, experts=["analog", Wild]), values) < 1.05 * alone).all()


def test_where_nothing_can_be_forecast_it_is_as_good_as_the_last_value():
    values = RANDOM.normal(size=(2500, 3)).cumsum(0)
    assert relative_error(points(values), values, 1500).mean() < 1.01


@given(st.integers(0, 1000), st.floats(0, 2))
def test_the_drift_test_agrees_with_rivers(seed, rise):
    observed = np.random.default_rng(seed).normal(0, 0.4, drift.WATCHED) + rise * (np.arange(drift.WATCHED) > 20)
    detector = PageHinkley(drift.FEWEST, drift.TOLERATED, drift.THRESHOLD, alpha=1, mode="up")
    for t, value in enumerate(observed):
        detector.update(value)
        assert drift.has_risen(observed[: t + 1]) == detector.drift_detected
        if detector.drift_detected:
            break


def test_drift_is_noticed_and_speeds_up_relearning(monkeypatch):
    values = np.random.default_rng(0).normal(size=(1900, 2))
    values[1:, 0] = values[1:, 0] / 5 + np.where(np.arange(1, 1900) < 1500, 1, -1) * values[:-1, 1]

    def run():
        model, drifting, point = model_for(values, 1, experts=["autoregression"]), [], []
        for row in values:
            point.append(bands(model, [row])[0, 0])
            drifting.append(model._running().history.drifting[0])
        return np.flatnonzero(drifting), relative_error(np.array(point), values, 300)[0]

    rows, error = run()
    monkeypatch.setattr(drift, "UNWATCHED_AGE", 10**6)
    assert 1500 < rows[0] < 1600
    assert error < 0.8 * run()[1]
