from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from streamforecast import Forecaster, backtest
from streamforecast.report import scores

START = datetime(2024, 1, 1, tzinfo=UTC)


def waves(rows):
    return np.sin(np.arange(rows)[:, None] / [5, 9]) + np.random.default_rng(0).normal(3, 0.05, (rows, 2))


@pytest.mark.parametrize("warm_up", [0, 50])
def test_scores_match_the_obvious_calculation(warm_up):
    values, horizon = waves(300), 4
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    steps = [*range(150), *range(152, 300)]
    values[150:152], model, made = np.nan, Forecaster(["a", "b"], horizon, period=60, start=START), {}
    for step in steps:
        model.skip(step - model.steps)
        made[step] = model.update(values[step])
    frame = pd.DataFrame(values, pd.date_range("2024", periods=300, freq="min"), ["a", "b"])
    table, last = backtest(frame.iloc[steps], horizon, warm_up=warm_up), frame.ffill().to_numpy()

    assert len(table) == 2 * horizon
    for found in table.itertuples():
        c, h = "ab".index(found.channel), found.step
        origins = [t for t in steps[warm_up:] if t + h < 300 and np.isfinite(values[t + h, c] + last[t, c])]
        truth, naive = values[np.add(origins, h), c], last[origins, c]
        point, lower, upper = (
            np.array([getattr(made[t], key)[h - 1, c] for t in origins]) for key in ("point", "lower", "upper")
        )
        error, baseline = np.abs(truth - point), np.abs(truth - naive).mean()
        expected = {
            "count": len(origins),
            "mae": error.mean(),
            "rmse": np.sqrt(np.mean(error**2)),
            "nrmse": np.sqrt(np.mean(error**2)) / truth.std(),
            "smape": np.mean(200 * error / (np.abs(truth) + np.abs(point))),
            "skill": 1 - error.mean() / baseline,
            "coverage": np.mean((lower <= truth) & (truth <= upper)),
        }
        for name in made[0].experts:
            own = np.array([made[t].experts[name][h - 1, c] for t in origins])
            expected[f"skill_{name}"] = 1 - np.abs(truth - own).mean() / baseline
        assert {key: getattr(found, key) for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "values", "mae"),
    [
        ("angle", np.arange(100) * 20 % 360, 20),
        ("counter", np.arange(100) % 40 * 3, 3),
        ("rate", np.cumsum([2, 5] * 50), 3),
        ("state", [0, 7] * 50, 1),
    ],
)
def test_each_kind_is_scored_in_its_own_terms(kind, values, mae):
    assert backtest(values, 1, kinds={"0": kind}, experts=["last"]).mae[0] == pytest.approx(mae)


def test_a_large_offset_changes_no_score():
    near, far = (backtest(waves(100) + offset, experts=["last"]) for offset in (0, 1e9))
    np.testing.assert_allclose(far[["mae", "nrmse"]], near[["mae", "nrmse"]], rtol=1e-4)


def test_a_vast_horizon_is_scored_on_a_sample(monkeypatch):
    monkeypatch.setattr(scores, "MOST_KEPT", 300)
    with pytest.warns(UserWarning, match="one forecast in 3"):
        table = backtest(np.arange(100), 10, experts=["last"])
    assert table.mae.tolist() == list(range(1, 11))
    assert table["count"].tolist() == [len(range(0, 100 - step, 3)) for step in range(1, 11)]


def test_the_forecasts_can_be_returned_and_give_the_same_scores():
    times = pd.date_range("2024-03-30", periods=120, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame(waves(120), times, ["a", "late"]).drop(times[70:80])
    frame.iloc[:30, 1] = np.nan
    table, forecasts = backtest(frame, 3, warm_up=10, return_forecasts=True, experts=["last", "level"])

    assert len(forecasts) == 100 * 2 * 3
    assert (forecasts.target_time - forecasts.time == pd.to_timedelta(forecasts.step, "h")).all()
    asked = pd.MultiIndex.from_frame(forecasts[["target_time", "channel"]].astype({"channel": str}))
    np.testing.assert_array_equal(forecasts.reading, frame.stack().reindex(asked))
    errors = (forecasts.forecast - forecasts.reading).abs().groupby([forecasts.channel, forecasts.step], observed=True)
    np.testing.assert_allclose(errors.mean(), table.mae)
    assert backtest(np.arange(9), 2, return_forecasts=True, experts=["last"])[1].time.isna().all()


def test_a_channel_of_zeros_has_no_error():
    assert backtest(np.zeros(300), 2)[["mae", "rmse", "smape"]].eq(0).all(axis=None)


HOURS = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("frame", "period"),
    [
        (pd.Series(range(60), HOURS, name="x"), 3600),
        (pd.DataFrame({"when": HOURS, "x": range(60)})[::-1], 3600),
        (pd.DataFrame({"x": pd.array(range(60), "Int64"), "when": HOURS.astype(str)}), 3600),
        (pd.DataFrame({"x": range(60)}, pd.period_range("1950", periods=60, freq="M")), 2_629_746),
        (pd.DataFrame({"x": range(60)}, pd.timedelta_range(0, periods=60, freq="4ms")), 0.004),
        ({"x": [*range(60)]}, None),
    ],
)
def test_times_are_found_in_the_index_or_a_column(frame, period):
    table = backtest(frame, 2, experts=["last"])
    assert (table.channel.tolist(), table.mae.tolist()) == (["x", "x"], [1, 2])
    assert table.attrs["summary"]["period_seconds"] == period


@pytest.mark.parametrize(("span", "period"), [(pd.Timedelta("30m"), "10min"), (timedelta(milliseconds=12), "4ms")])
def test_a_horizon_may_be_a_timedelta(span, period):
    series = pd.Series(range(60), pd.date_range("2024-01-31", periods=60, freq=period))
    assert backtest(series, span, experts=["last"]).mae.tolist() == [1, 2, 3]


def test_what_is_left_out_or_suspect_is_warned_of():
    frame = pd.DataFrame({"x": np.where(np.arange(100) % 10, waves(100)[:, 0], -200), "site": "north"})
    with pytest.warns(UserWarning) as caught:
        backtest(frame, experts=["last"])
    assert [str(warning.message)[:12] for warning in caught] == ["left out, as", "-200 in x lo", "x: 9 reading"]


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        ([], {}, "nothing to forecast"),
        ("plant.csv", {}, "DataFrame or an array"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "named twice"),
        ({"flow": [1]}, {"limits": {"flw": (0, 1)}}, "no channel 'flw'"),
        ({"flow": [1]}, {"alarms": ["leak"]}, "no channel 'leak'"),
        ({"flow": [1]}, {"inputs": ["sun"]}, "no channel 'sun'"),
    ],
)
def test_mistakes_are_named(data, settings, words):
    with pytest.raises((ValueError, TypeError), match=words):
        backtest(data, **settings)


def test_times_given_as_numbers_are_warned_of():
    frame = pd.DataFrame({"timestamp": 1706695200 + np.arange(30), "a": np.arange(30) % 3})
    with pytest.warns(UserWarning, match="timestamp was taken as a channel"):
        backtest(frame, experts=["last"])


@pytest.mark.parametrize("sensors", [["x"] * 20 + ["y"] * 20, [1, 2] * 20])
def test_a_long_table_is_refused_with_the_cure(sensors):
    with pytest.raises(ValueError, match="columns='sensor'"):
        backtest(pd.DataFrame({"sensor": sensors, "value": range(40)}))
