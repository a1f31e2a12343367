import numpy as np
import pytest

from streamforecast import Forecaster


def solar(days, day):
    steps = np.arange(days * day)
    clear = np.random.default_rng(3).uniform(0.5, 1, days).repeat(day)
    return (4000 * clear * np.maximum(-np.cos(2 * np.pi * steps / day), 0)).round()


def run(model, rows, skipping):
    """Each row's forecast by its step. Empty rows are skipped steps if `skipping`."""
    forecasts = {}
    for step, row in enumerate(rows):
        if not (skipping and np.isnan(row).all()):
            model.skip(step - model.steps)
            forecasts[step] = model.update(row)
    return forecasts


@pytest.mark.parametrize(("day", "period"), [(96, 900), (96, None), (24, 3600)])
@pytest.mark.parametrize("manner", ["blank", "skipped", "beside another"])
def test_an_inverter_gets_no_power_at_night(manner, day, period):
    power = solar(10, day)
    rows = np.where(power > 0, power, np.nan)[:, None]
    if manner == "beside another":
        rows = np.column_stack([rows, np.random.default_rng(0).normal(size=len(rows))])
    forecasts = run(Forecaster(["pv", "other"][: rows.shape[1]], period=period), rows, manner == "skipped")
    late = [step for step in forecasts if 6 * day <= step < 9 * day]
    point, truth = np.array([[forecasts[step].point[:, 0], power[step + 1 : step + 13]] for step in late]).swapaxes(
        0, 1
    )
    assert point[truth == 0].mean() < 60
    assert np.abs(point - truth)[truth > 0].mean() < 0.25 * truth[truth > 0].mean()
    assert min(f.lower[:, 0].min() for step, f in forecasts.items() if step > 1.3 * day) >= 0


def test_the_first_night_is_dark_too():
    power = solar(2, 96)
    forecasts = run(Forecaster(["pv"], period=900), np.where(power > 0, power, np.nan)[:, None], False)
    assert all(0 <= forecasts[step].point[0, 0] < 200 for step in range(73, 120))


@pytest.mark.parametrize("daily", [False, True])
def test_a_sleeping_counter_stands_still(daily):
    power = solar(8, 96)
    energy = (power.reshape(-1, 96 if daily else len(power)).cumsum(1) / 4000).ravel()
    model = Forecaster(["kwh"], period=900, kinds={"kwh": "counter"})
    forecasts = run(model, np.where(power > 0, energy, np.nan)[:, None], False)
    assert max(abs(forecasts[step].point[-1, 0] - energy[7 * 96 - 1]) for step in range(7 * 96 - 22, 7 * 96 + 8)) < 0.3


@pytest.mark.parametrize("period", [900, None])
@pytest.mark.parametrize("volts", [False, True])
def test_a_channel_is_asleep_by_habit_only_at_night(volts, period):
    power = solar(6, 96)
    values = np.where(power > 0, 230 + power / 1000 if volts else power, np.nan)
    values[5 * 96 + 40 :] = np.nan  # It dies at ten in the morning.
    model = Forecaster(["pv"], period=period, experts=["last"])
    forecasts = run(model, values[:, None], False)
    assert all(forecasts[step].asleep[0] for step in range(4 * 96 + 73, 5 * 96 + 24))
    assert not any(forecasts[step].asleep[0] for step in range(5 * 96 + 25, 5 * 96 + 66))
    assert [model.asleep(ahead)[0] for ahead in (1, 48, 96, 30 * 96)] == [True, False, True, False]
    assert (forecasts[5 * 96].point[0, 0] > 200) == volts


@pytest.mark.parametrize("every", [4, 5, 20])
def test_a_channel_that_reports_every_few_rows_is_not_asleep(every):
    values = np.where(np.arange(300) % every, np.nan, np.abs(np.sin(np.arange(300) / 20)))[:, None]
    assert not any(f.asleep[0] for f in run(Forecaster(["a"], experts=["last"]), values, False).values())


def test_outages_at_no_fixed_time_are_no_habit():
    values = 20 + np.random.default_rng(0).normal(size=(900, 1))
    for start, length in ((100, 30), (230, 25), (370, 40), (600, 30), (750, 20)):
        values[start : start + length] = np.nan
    forecasts = run(Forecaster(["a"], period=900, experts=["last"]), values, False)
    assert not any(f.asleep[0] for f in forecasts.values())


def test_one_outage_between_low_readings_invents_no_zeros():
    values = 100 + np.random.default_rng(0).normal(size=(600, 1))
    values[::50], values[210:260], values[400:] = 2000, np.nan, np.nan
    forecasts = run(Forecaster(["a"], experts=["last"]), values, False)
    assert min(f.point.min() for f in forecasts.values()) > 90
