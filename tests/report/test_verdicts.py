import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from streamforecast import backtest
from streamforecast.report.wording import shown_steps, time_ahead


def channels_of(columns, period="10min", **settings):
    frame = pd.DataFrame(columns)
    frame.index = pd.date_range("2024", periods=len(frame), freq=period)
    return backtest(frame, **settings).attrs["summary"]["channels"]


def test_it_says_why_a_channel_cannot_be_forecast():
    random, wave = np.random.default_rng(0), np.sin(np.arange(1000) / 5)
    expected = {
        "wave": (wave + random.normal(0, 0.05, 1000), "useful up to 2 hours, the whole horizon"),
        "walk": (random.normal(size=1000).cumsum(), "than the last value"),
        "noise": (random.normal(size=1000), "than its typical value"),
        "flat": (np.ones(1000), "never changes"),
        "empty": (np.full(1000, np.nan), "no readings"),
        "dead": (np.r_[wave[:600], np.full(400, np.nan)], "stops early, with no reading in the last 400 rows"),
        "brief": (np.r_[np.full(990, np.nan), random.normal(size=10)], "too few"),
    }
    channels = channels_of({name: values for name, (values, _) in expected.items()}, warm_up=200)
    assert [name for name, found in channels.items() if found["forecastable"]] == ["wave"]
    for name, (_, words) in expected.items():
        assert words in channels[name]["verdict"]


def test_an_empty_last_column_is_named():
    with pytest.warns(UserWarning, match="no readings: b"):
        channels_of({"a": np.arange(50), "b": np.nan}, experts=["last"])


@pytest.mark.filterwarnings("ignore:.*glitch")
@pytest.mark.parametrize("rows", [60, 700])
def test_random_draws_cannot_be_forecast(rows):
    random = np.random.default_rng(rows)
    draws = [random.normal(size=rows), random.uniform(size=rows), random.exponential(size=rows)]
    draws += [random.lognormal(0, 2, rows), random.poisson(2, rows), random.standard_cauchy(rows)]
    draws += [random.exponential(size=rows) * (random.random(rows) < 0.2)]
    assert not any(found["forecastable"] for found in channels_of(dict(enumerate(draws))).values())


def test_a_fading_memory_is_useful_only_so_far():
    """A first-order process at 0.7 saves 8% at one step, 10% at two, 6% at three and 1% at six."""
    values = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=4000))
    found = channels_of({"x": values}, experts=["last", "long_level", "autoregression"])["x"]
    assert 2 <= found["useful_steps"] <= 5
    assert found["useful_seconds"] == 600 * found["useful_steps"]
    assert found["verdict"].endswith(f"useful up to about {10 * found['useful_steps']} minutes")


@pytest.mark.parametrize(("period", "season"), [("1h", 24), ("1D", 7), ("MS", 12)])
def test_the_simple_forecasts_match_the_obvious_calculation(period, season):
    random = np.random.default_rng(0)
    values = pd.Series(np.resize(random.normal(size=season), 257) + random.normal(0, 0.1, 257))
    found = channels_of({"x": values}, period, horizon=2, experts=["last"])["x"]
    for h, step in enumerate(found["steps"], 1):
        last = (values - values.shift(h)).abs()
        seasonal = (values - values.shift(season)).abs().fillna(last)
        typical = (values - values.expanding().median().shift(h)).abs()
        assert step["seasonal_value_mae"] == pytest.approx(seasonal.mean())
        assert step["typical_value_mae"] == pytest.approx(typical.mean(), rel=0.03)
        assert step["net_skill"] == pytest.approx(1 - last.mean() / seasonal.mean())
    assert found["best_simple"] == "seasonal"
    assert found["verdict"].startswith("a simple forecast will do")


def test_the_p_value_is_a_t_test_on_batches_of_rows():
    values = np.random.default_rng(1).normal(size=257).cumsum()
    table, made = backtest(values, 1, experts=["last", "autoregression"], return_forecasts=True)
    savings = np.abs(np.diff(values)) - (made.forecast - made.reading).abs().to_numpy()[:-1]
    expected = stats.ttest_1samp(savings.reshape(32, 8).sum(axis=1), 0, alternative="greater").pvalue
    assert table.p_value[0] == pytest.approx(expected)


def test_the_typical_angle_lies_across_north():
    angles = np.random.default_rng(0).normal(0, 10, 500) % 360
    found = channels_of({"x": angles}, kinds={"x": "angle"}, experts=["last"])["x"]
    assert found["typical_value_mae"] == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize(
    ("steps", "period", "words"),
    [
        (4, 600, "40 minutes"),
        (9, 600, "90 minutes"),
        (24, 3600, "1 day"),
        (3, 0.1, "300 milliseconds"),
        (1, None, "1 step"),
    ],
)
def test_time_ahead_in_words(steps, period, words):
    assert time_ahead(steps, period) == words


def test_a_long_horizon_is_shown_at_round_times():
    shown = [time_ahead(step, 600, short=True) for step in shown_steps(144, 600)]
    assert shown == ["10 min", "20 min", "30 min", "1 h", "2 h", "3 h", "4 h", "6 h", "8 h", "18 h", "1 d"]
