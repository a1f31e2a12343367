from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from streamforecast import Forecaster
from streamforecast.model import forecaster

FEW = ["last", "level"]
WAVE = np.sin(np.arange(200) / 3) + np.random.default_rng(0).normal(0, 0.02, 200)


def house(rows=80):
    index = pd.date_range("2026-03-27", periods=rows, freq="h", tz="Europe/Berlin")  # The clocks change on the 29th.
    outside = np.random.default_rng(1).normal(5, 3, rows)
    return pd.DataFrame({"note": "text", "outside": outside, "load": 20 - outside}, index)


def test_learn_is_update_with_the_times_gaps_and_later_inputs_of_the_frame():
    frame, plan = house(), [1.0, 2.0, 3.0]
    learned = Forecaster(["load"], 3, inputs=["outside"], experts=FEW).learn(frame.drop(frame.index[40:45]), plan)
    start = datetime(2026, 3, 27, tzinfo=ZoneInfo("Europe/Berlin"))
    model = Forecaster(["load"], 3, inputs=["outside"], experts=FEW, period="1h", start=start)
    outside = np.r_[frame["outside"], plan]
    outside[40:45] = np.nan
    for step in [*range(40), *range(45, 80)]:
        model.skip(step - model.steps)
        forecast = model.update([frame["load"].iloc[step], outside[step]], outside[step + 1 : step + 4])
    np.testing.assert_array_equal(learned.point, forecast.point)
    assert learned.times == forecast.times and learned.time == frame.index[-1]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC", None])
def test_a_frame_keeps_the_models_zone_and_a_plan_is_read_at_its_times(zone):
    frame = house(40).assign(outside=np.arange(40.0))
    model = Forecaster(["load"], 3, inputs=["outside"], experts=FEW, start=frame.index[0])
    frame = frame.tz_convert(zone) if zone else frame.tz_localize(None)
    plan = frame[["outside"]][:33:2]
    assert model.learn(frame[:29], ahead=plan).time.isoformat() == "2026-03-28T04:00:00+01:00"
    model.update([0, 29], plan["outside"])
    model.update([0, 30], plan)
    np.testing.assert_equal(
        [own[:, 0] for _, own in model.plans()][-3:], [[29, 30, 31], [30, 31, 32], [31, 32, np.nan]]
    )
    np.testing.assert_equal(model.predict(plan).point, model.predict([31, 32]).point)
    with pytest.raises(ValueError, match="the plan runs from"):
        model.predict(plan[:5])


def test_learn_takes_arrays_series_and_months():
    by_row = Forecaster(["a"], experts=FEW)
    last = [by_row.update([value]) for value in WAVE[:30]][-1]
    for data in (WAVE[:30], WAVE[:30, None], pd.Series(WAVE[:30], name="other")):
        np.testing.assert_array_equal(Forecaster(["a"], experts=FEW).learn(data).point, last.point)
    months = pd.Series(WAVE[:30], pd.period_range("2020-01", periods=30, freq="M"))
    assert Forecaster(["a"], experts=FEW).learn(months).times[0].date().isoformat() == "2022-07-01"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda frame: frame.drop(columns="load"), "no column 'load'"),
        (lambda frame: frame.iloc[::-1], "whole number of periods"),
        (lambda frame: frame.shift(-1, freq="2h"), "learned already"),
        (lambda frame: frame.assign(load="high"), "convert"),
        (lambda frame: frame.iloc[:0], "no rows"),
    ],
)
def test_a_bad_frame_changes_nothing(change, complaint):
    model = Forecaster(["load"], experts=FEW)
    model.learn(house()[:10])
    with pytest.raises(ValueError, match=complaint):
        model.learn(change(house()[10:]))
    assert model.steps == 10


def test_a_forecast_as_a_frame_and_a_chart():
    frame = house(30)
    forecast = Forecaster(["load", "outside"], 4, experts=FEW).learn(frame)
    table = forecast.to_frame([0.5])
    outside = table[table["channel"] == "outside"]
    assert list(outside.index) == forecast.times and list(outside["step"]) == [1, 2, 3, 4]
    np.testing.assert_allclose(outside[["q0.5", "upper"]], np.c_[forecast.point[:, 1], forecast.upper[:, 1]])
    lines = [trace for trace in forecast.plot(frame).data if trace.name in ("reading", "forecast")]
    np.testing.assert_array_equal(lines[2].y, frame["outside"])
    np.testing.assert_array_equal(lines[3].y, forecast.point[:, 1])
    untimed = Forecaster(["a"], 2, experts=FEW).learn(WAVE[:5])
    assert list(untimed.to_frame().index) == [1, 2] and len(untimed.plot().data) == 3


@pytest.mark.parametrize(("regressor", "horizon"), [(Ridge(), 1), (SVR(), 2), (ExtraTreesRegressor(3), 2)])
def test_a_scikit_learn_regressor_is_an_expert_that_resumes(regressor, horizon):
    model = Forecaster(["a"], horizon, experts=["last", regressor])
    forecast = model.learn(WAVE[:150])
    assert forecast.mean_weights[type(regressor).__name__] > 0.5 and not hasattr(regressor, "n_features_in_")
    resumed = Forecaster.from_state(model.state(), ["last", regressor])
    np.testing.assert_array_equal(resumed.update(WAVE[150]).point, model.update(WAVE[150]).point)


def test_a_regressor_that_needs_more_samples_is_fitted_later():
    with pytest.warns(UserWarning, match="tried again later"):
        forecast = Forecaster(["a"], 2, experts=[KNeighborsRegressor(40)]).learn(WAVE[:70])
    assert forecast.point[0, 0] != WAVE[69]


def test_learn_skims_the_old_rows_of_a_long_frame_and_keeps_their_long_season(monkeypatch):
    monkeypatch.setattr(forecaster, "STORED_ROWS", 600)  # So that a day lies mostly among the skimmed rows.
    day = np.repeat(np.random.default_rng(0).normal(size=720), 4).cumsum()
    values = np.tile(day - np.linspace(0, day[-1], len(day)), 4)
    frame = pd.DataFrame({"a": values}, pd.date_range("2026-03-02", periods=len(values), freq="30s", tz="UTC"))
    model = Forecaster(["a"], experts=["last", "profile"])
    forecast = model.learn(frame[:-100].drop(frame.index[1000:1010]))
    assert (forecast.time, model.steps, model.steps_seen) == (frame.index[-101], len(frame) - 100, len(frame) - 110)
    assert model.row_steps().tolist() == list(range(model.steps - 600, model.steps))
    truth = values[-100:-88]
    assert abs(forecast.point[:, 0] - truth).mean() < 0.5 * abs(values[-101] - truth).mean()


def test_skimmed_rows_keep_a_counters_schedule_and_can_be_stored():
    counts = np.random.default_rng(0).uniform(0.5, 1.5, (20, 100)).cumsum(1).reshape(-1, 1)
    model = Forecaster(["energy"], kinds={"energy": "counter"})
    model.learn(counts[:650])
    model.catch_up(np.arange(650, 1880), counts[650:1880])
    assert abs(model.learn(counts[1880:1895]).point - counts[1895:1907]).max() < 5
    with pytest.raises(ValueError, match="step 3 has passed"):
        model.catch_up(np.arange(3, 5), counts[:2])
    np.testing.assert_array_equal(model.rows(), counts[:1895])


def test_a_model_that_has_missed_more_than_it_skims_stores_all_and_keeps_the_phase():
    values = np.sin(np.arange(6000) * 2 * np.pi / 50)[:, None]
    model = Forecaster(["a"], experts=["last", "seasonal"])
    model.learn(values[:400])
    model.catch_up(np.arange(400, 5980), values[400:5980])
    assert abs(model.learn(values[5980:5988]).point - values[5988:]).max() < 0.05
    np.testing.assert_array_equal(model.rows(), values[:5988])
