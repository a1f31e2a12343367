import numpy as np
import pandas as pd
import pytest

from tests.model.signals import bands, model_for

HORIZON = 12
QUICK = ["last", "autoregression", "fast_autoregression"]


def increases(rows, pace=0.1):
    return pace + np.random.default_rng(2).normal(0, 0.005, rows)


def resetting(cycles, added):
    """A count that starts again wherever `cycles` changes."""
    return pd.Series(added).groupby(cycles).cumsum().to_numpy().round(3)


def run(series, kind="counter", **options):
    """The model, and its point, lower and upper, each (rows, horizon)."""
    values = series[:, None]
    model = model_for(values, HORIZON, kinds={"c0": kind}, **options)
    return model, *bands(model, values)[..., 0]


def following(series):
    return np.lib.stride_tricks.sliding_window_view(np.append(series, [np.nan] * HORIZON)[1:], HORIZON)


SCHEDULES = [(96, 900, 2), (96, None, 3), (12, 300, 4), (168, 3600, 2), (37, 60, 3)]


@pytest.mark.parametrize(
    ("cycle", "period", "learned_in", "kind"),
    # A gauge's sawtooth of four steps is left to the experts.
    [(*schedule, kind) for schedule in SCHEDULES for kind in ("counter", "gauge")] + [(4, 900, 30, "counter")],
)
def test_a_counter_is_forecast_to_reset_on_its_schedule(cycle, period, learned_in, kind):
    start = int(learned_in * cycle) + 3
    steps = np.arange(start + int(3 * cycle) + 50)
    count = resetting((steps + 1e-9) // cycle, increases(len(steps)))
    _, point, _, _ = run(count, kind, period=period, experts=QUICK)
    assert np.nanmax(np.abs(point - following(count))[start:]) < max(0.05 * count.max(), 0.15)


@pytest.mark.parametrize("kind", ["counter", "gauge"])
def test_the_intervals_of_a_daily_counter_hold_across_midnight(kind):
    count = resetting(np.arange(1200) // 96, increases(1200))
    _, _, lower, upper = run(count, kind, period=900)
    truth = following(count)
    inside, crosses = ((lower <= truth) & (truth <= upper))[200:-12], (truth < count[:, None])[200:-12]
    assert 0.86 < inside.mean() < 0.97
    assert inside[crosses].mean() > 0.8
    assert lower[96:].min() >= 0


@pytest.mark.parametrize("period", [420, None])
def test_a_cycle_need_not_be_a_whole_number_of_steps(period):
    count = resetting((np.arange(900) + 0.3) // (60 / 7), increases(900))
    _, point, _, _ = run(count, period=period, experts=QUICK)
    assert (np.abs(point - following(count))[400:-12] < 0.15).mean() > 0.9


@pytest.mark.parametrize("change", [-4, 4])
def test_the_schedule_follows_the_clocks_within_a_day(change):
    steps = np.arange(900)
    count = resetting((steps - change * (steps > 450)) // 96, increases(900))
    _, point, _, _ = run(count, period=900, experts=QUICK)
    assert np.nanmax(np.abs(point - following(count))[500:]) < 0.3


def test_a_reset_during_an_outage_keeps_the_schedule():
    count = resetting(np.arange(700) // 96, increases(700))
    read = np.where((np.arange(700) > 375) & (np.arange(700) < 390), np.nan, count)
    _, point, _, _ = run(read, period=900, experts=QUICK)
    assert np.nanmax(np.abs(point - following(count))[200:]) < 0.5


def test_resets_at_no_fixed_time_or_that_have_ceased_are_not_forecast():
    steps = np.arange(900)
    for cycles in (np.searchsorted([70, 200, 260, 430, 520, 800], steps), np.minimum(steps // 96, 3)):
        count = resetting(cycles, increases(900))
        _, point, _, _ = run(count, period=900, experts=QUICK)
        assert (point >= count[:, None])[500:].all()


def test_only_an_unforeseen_reset_is_reported():
    values = resetting(np.arange(500) // 96, increases(500))[:, None]
    model = model_for(values, kinds={"c0": "counter"}, period=900, experts=["last"])
    assert [t for t, row in enumerate(values) if model.update(row).reset[0]] == [96, 192]


@pytest.mark.parametrize("start", [5000, 3])
@pytest.mark.parametrize("kind", ["counter", "rate"])
def test_a_meter_that_exports_is_followed(kind, start):
    added = increases(800) - 0.3 * np.maximum(np.sin((np.arange(800) - 150) * np.pi / 48), 0) * (np.arange(800) > 150)
    count = start + added.cumsum()
    model, point, _, _ = run(count, kind)
    error = np.abs(point - following(count if kind == "counter" else added))[600:-12]
    assert error.mean() < (0.1 if kind == "counter" else 0.015)
    assert not model.glitch_counts


@pytest.mark.parametrize("rows", [1, 6, 20])
@pytest.mark.parametrize(
    "misread", [lambda x: x + 30, lambda x: x + 0.5, lambda x: x - 2, lambda x: 10 * x, lambda x: 0]
)
def test_a_misread_harms_no_later_forecast_and_is_retracted(misread, rows):
    true = 400 + increases(400).cumsum()
    read = true.copy()
    read[300 : 300 + rows] = misread(true[300 : 300 + rows])
    model = model_for(read[:, None], HORIZON, kinds={"c0": "counter"}, experts=QUICK)
    forecasts = [model.update([value]) for value in read]
    point = np.array([f.point[:, 0] for f in forecasts])
    assert np.nanmax(np.abs(point - following(true))[300 + rows :]) < 0.15
    assert (forecasts[300 + rows].retracted, model.glitch_counts) == (rows, {"c0": rows})


def test_a_misread_may_be_wrong_in_another_way_on_each_row():
    read = 400 + increases(200).cumsum()
    read[150:153] = [0, 900, 20]
    model, point, _, _ = run(read, experts=QUICK)
    assert np.abs(point - following(read))[153:-12].max() < 0.15
    assert model.glitch_counts == {"c0": 3}


def test_a_zero_at_the_start_hides_no_later_misread():
    read = 400 + increases(200).cumsum()
    read[:2], read[150] = 0, 430
    assert run(read, experts=["last"])[0].glitch_counts == {"c0": 1}


def test_a_rate_is_forecast_from_its_first_increase():
    assert run(np.array([2.0, 7.0]), "rate", experts=["last"])[1][1, 0] == 5


def test_a_water_meters_bursts_are_no_misreads():
    random = np.random.default_rng(0)
    litres = 5e4 + np.floor(np.cumsum((random.random(1500) < 0.03) * random.uniform(1, 40, 1500)))
    model, point, _, _ = run(litres, experts=["last"])
    np.testing.assert_allclose(point[:, 0], litres)
    assert not model.glitch_counts


def test_a_gauge_that_was_taken_for_a_counter_may_fall_again():
    level = np.concatenate([np.linspace(0, 50, 100), np.linspace(0, 50, 100), np.linspace(50, 20, 200)])
    _, point, _, _ = run(level, "gauge", experts=QUICK)
    assert abs(point[-13, -1] - level[-1]) < 0.5


@pytest.mark.parametrize(
    ("cycle_of", "period", "days"),
    [
        (lambda times: 12 * times.year + times.month, "1d", 400),
        (lambda times: (times - pd.Timedelta(days=14.5)).month, "12h", 100),
        (lambda times: np.arange(len(times)) // 30, "1d", 400),
        (lambda times: times.day_of_year, "1h", 40),
        (lambda times: times.isocalendar().week.to_numpy(), "1h", 40),
    ],
    ids=["monthly", "mid-month", "30 days", "daily", "weekly"],
)
def test_resets_follow_the_calendar_through_short_months_and_daylight_saving(cycle_of, period, days):
    start = pd.Timestamp("2026-04-02" if period == "12h" else "2026-03-02", tz="Europe/Berlin")
    times = pd.date_range(start, start + pd.Timedelta(days=days), freq=period.replace("d", "D"))
    series = resetting(np.asarray(cycle_of(times)), increases(len(times)))
    _, point, _, _ = run(series, period=period, start=start.to_pydatetime(), experts=QUICK)
    assert np.nanmax(np.abs(point - following(series))[len(series) * 6 // 10 :]) < 0.2


def test_a_load_that_creeps_up_while_it_runs_is_no_counter():
    series = np.r_[np.zeros(30), 900 + np.arange(14), np.zeros(10), 900 + np.arange(14), np.zeros(10)]
    model, point, _, _ = run(series, "gauge", experts=["last"])
    assert not model._engine.signals.channels.kinds.any()
    assert not point[-5:].any()
