from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from streamforecast import Forecaster
from tests.model.planning.houses import BERLIN, START, band, error, feed, house
from tests.model.signals import bands, waves


def local_times(start, hours):
    return [(start.astimezone(UTC) + timedelta(hours=hour)).astimezone(BERLIN) for hour in range(hours)]


def noisy(values):
    return (np.array(values) + np.random.default_rng(0).normal(0, 0.2, len(values)))[:, None]


@pytest.mark.parametrize("change", [datetime(2026, 3, 29, tzinfo=BERLIN), datetime(2026, 10, 25, tzinfo=BERLIN)])
def test_a_timer_is_followed_through_a_change_of_the_clocks(change):
    times = local_times(change - timedelta(days=20), 24 * 24)
    rows = noisy([10 * (time.hour in (6, 7, 18)) for time in times])
    forecasts = feed(Forecaster(["load"], 24, period="1h", start=times[0]), rows)
    assert error(forecasts[19 * 24 :], rows) < 1.25 * error(forecasts[12 * 24 : 19 * 24], rows)
    assert [time.isoformat() for time in forecasts[20 * 24 - 1].times] == [t.isoformat() for t in times[480:504]]


def test_a_public_holiday_is_forecast_as_a_day_off_in_its_own_region():
    times = local_times(datetime(2026, 5, 26, tzinfo=BERLIN), 24 * 10)  # 4 June is Corpus Christi.
    rows = noisy([10 * (time.weekday() < 5 and 8 <= time.hour < 17) for time in times])
    noon = {
        region: feed(Forecaster(["load"], 24, period="1h", start=times[0], holidays=region), rows)[-1].point[12, 0]
        for region in ("DE-BY", "de-be", None)
    }
    assert noon["DE-BY"] < 2 < 8 < min(noon["de-be"], noon[None])


@pytest.mark.parametrize("region", ["Bavaria", "DE-XX", 49])
def test_an_unknown_region_is_refused(region):
    with pytest.raises(ValueError, match="holidays"):
        Forecaster(["load"], holidays=region)


@pytest.mark.parametrize("start", [START, None])
def test_the_day_is_known_from_the_second(start):
    rows = noisy(100 * np.sin(2 * np.pi * np.arange(72) / 24).clip(0))
    assert error(feed(Forecaster(["solar"], 24, period="1h", start=start), rows)[26:], rows) < 5


def test_a_slow_trend_under_a_daily_swing_is_carried_on_for_a_week_with_sane_bounds():
    hours = np.arange(24 * 35)
    rows = noisy(45 + 2 * (hours / 24 - 14).clip(0) + 8 * np.sin(2 * np.pi * hours / 24))
    forecasts = feed(Forecaster(["level"], 168, period="1h"), rows)
    assert error(forecasts[-48:], rows) < 2
    assert max(forecast.upper.max() for forecast in forecasts[24:]) < 140


def test_a_time_and_period_that_come_after_the_first_rows_give_what_they_would_have_at_once():
    rows, late = house(4)[:, :1], Forecaster(["load"])
    feed(late, rows, 10)
    late.set_period(3600)
    late.set_time(START + timedelta(hours=10))
    np.testing.assert_array_equal(
        band(feed(late, rows)[-1]), band(feed(Forecaster(["load"], period=3600, start=START), rows)[-1])
    )


def test_a_calendar_that_comes_late_starts_from_the_history_and_is_relearned_alike():
    rows, model = house(10)[:, :1], Forecaster(["load"], period=3600)
    feed(model, rows, 200)
    model.set_time(START + timedelta(hours=200))
    forecast = feed(model, rows, 201)[0]
    assert forecast.stage_weights["similar_days"].min() > 0
    np.testing.assert_array_equal(band(model.relearn().predict()), band(forecast))


@pytest.mark.parametrize("period", ["1ms", "10s", "1w", "1mo", "100y"])
def test_a_stream_far_quicker_or_slower_than_a_day_is_left_alone(period):
    with_time, without = Forecaster(["a", "b"], period=period, start=START), Forecaster(["a", "b"], period=period)
    np.testing.assert_array_equal(bands(with_time, waves(100)), bands(without, waves(100)))


@pytest.mark.parametrize("period", ["1m", "7m", "5h", "17h", "1d"])
def test_any_period_crosses_any_outage(period):
    model = Forecaster(["a", "b"], 30, period=period, start=START)
    for steps in (0, 3, 1000, 10**14):
        model.skip(steps)
        assert np.isfinite(bands(model, waves(25))).all()


def test_a_sudden_shift_is_followed_about_as_soon_as_without_a_calendar():
    hours = np.arange(24 * 16)
    rows = noisy(50 + 5 * np.sin(2 * np.pi * hours / 24) + 40 * (hours >= 24 * 14))
    dated, plain = (
        feed(Forecaster(["load"], 6, period="1h", start=start), rows)[24 * 14 + 3 :] for start in (START, None)
    )
    assert error(dated, rows) < 1.5 * error(plain, rows)


def test_a_steady_meter_counts_on_beyond_the_steps_that_have_been_scored():
    rows = 5e6 + 1000.0 * np.arange(110)[:, None]
    forecasts = feed(Forecaster(["energy"], 49, period="1h", start=START, kinds={"energy": "counter"}), rows)
    np.testing.assert_allclose([forecast.total(14, 37).point for forecast in forecasts[40::4]], 24000, rtol=0.02)
