"""What a glitch does to the scores of a backtest and of a monitor."""

import numpy as np
import pandas as pd
import pytest

from streamforecast import Forecaster, Monitor, backtest

NOISE = np.random.default_rng(0).normal(size=500)
ROOM, METER = 21 + np.sin(np.arange(500) / 40) + NOISE / 20, 400 + np.cumsum(0.06 + NOISE / 200)
ROWS = [300, 301, 302, 420]
FAULTS = [
    ("gauge", ROOM, -127),
    ("gauge", ROOM, 47.5),
    ("gauge", ROOM, 0),
    ("counter", METER, METER[ROWS] + 30),
    ("counter", METER, 0),
    ("rate", METER, METER[ROWS] - 30),
]


def faulty(clean, wrong):
    values = clean.copy()
    values[ROWS] = wrong
    return values


def summary(values, kind):
    frame = pd.DataFrame({"a": values}, pd.date_range("2026-03-02", periods=len(values), freq="5min"))
    return backtest(frame, kinds={"a": kind}).attrs["summary"]


@pytest.mark.parametrize(("kind", "clean", "wrong"), FAULTS)
def test_a_backtest_scores_as_if_there_had_been_no_glitch(kind, clean, wrong):
    found, expected = summary(faulty(clean, wrong), kind), summary(clean, kind)["channels"]["a"]
    for score in ("mae", "rmse", "last_value_mae", "coverage"):
        assert found["channels"]["a"][score] == pytest.approx(expected[score], rel=0.05)
    assert any(note.startswith("a: 4 readings were left out as glitches") for note in found["warnings"])


def test_an_error_value_is_named():
    assert summary(faulty(ROOM, 47.5), "gauge")["warnings"][-1].endswith("it sends 47.5 as an error value")


@pytest.mark.parametrize(("kind", "clean", "wrong"), FAULTS)
def test_so_does_a_monitor(kind, clean, wrong):
    def scores(values):
        monitor = Monitor(Forecaster(["a"], kinds={"a": kind}))
        return np.array([(report.skill, report.coverage) for report in map(monitor.update, values)])[290:]

    np.testing.assert_allclose(scores(faulty(clean, wrong)), scores(clean), atol=0.03)


def test_a_real_step_is_scored():
    values = NOISE / 20 + 100 * (np.arange(500) >= 300)
    assert backtest(values, 1, experts=["last"]).mae[0] == pytest.approx(np.abs(np.diff(values)).mean())


def test_a_scheduled_reset_is_scored_and_flatters_nobody():
    times = pd.date_range("2024-03-01", periods=24 * 12, freq="h")
    use = pd.Series(np.random.default_rng(0).uniform(1, 2, len(times)), times)
    table = backtest(use.groupby(times.date).cumsum(), 24, kinds={"0": "counter"}, warm_up=24 * 6)
    assert table["count"].tolist() == [24 * 6 - step for step in table.step]
    assert table.last_value_mae[0] == pytest.approx(use.iloc[24 * 6 + 1 :].mean())
    assert table.mae[0] < 0.5
    assert table.skill_last[0] == pytest.approx(0)
