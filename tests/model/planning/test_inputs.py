import numpy as np
import pandas as pd
import pytest

from streamforecast import Forecaster
from streamforecast.core import archive
from tests.model.planning.houses import START, band, error, feed, house, house_model, reloaded, truth
from tests.model.signals import awkward

ROWS = house(30)


@pytest.fixture(scope="module")
def trained():
    model = house_model()
    return model, feed(model, ROWS)


@pytest.fixture(scope="module")
def without_inputs():
    return feed(house_model(inputs=[]), ROWS[:, :1])


def width(forecast):
    return (forecast.upper - forecast.lower)[12:].mean()


def test_a_plan_takes_the_error_down_to_near_the_noise(trained, without_inputs):
    assert error(trained[1][-200:], ROWS) < 0.6 < 3 < error(without_inputs[-200:], ROWS)


def test_a_what_if_shows_the_effect_and_leaves_the_state_untouched(trained):
    model, forecasts = trained
    before, plan = archive.dumps(model.state()), ROWS[model.steps :, 1:]
    colder = model.predict(ahead=plan - 3)
    np.testing.assert_allclose(colder.point - forecasts[-1].point, 6, rtol=0.15)
    np.testing.assert_allclose(colder.contributions["outside"] - forecasts[-1].contributions["outside"], 6, rtol=0.15)
    assert archive.dumps(model.state()) == before
    for again in (model.predict(), model.predict(ahead=plan), reloaded(model).predict()):
        np.testing.assert_array_equal(band(again), band(forecasts[-1]))


def test_contributions_sum_to_the_point_and_find_the_daily_swing(trained):
    forecast = trained[1][-1]
    np.testing.assert_allclose(sum(forecast.contributions.values()), forecast.point)
    swing = 10 * np.sin(2 * np.pi * (forecast.step + 1 + np.arange(24)) / 24)
    np.testing.assert_allclose(forecast.contributions["calendar"][:, 0], swing, atol=1.5)
    np.testing.assert_allclose(sum(forecast.stage_weights.values()), 1)


def test_intervals_widen_where_the_plan_ends_and_still_hold(trained):
    model = reloaded(trained[0])
    rows, held = np.r_[ROWS[: model.steps], house(60)[model.steps :]], []
    rows[model.steps :] = house(60, seed=1)[model.steps :]
    whole, half = model.predict(), model.predict(ahead=ROWS[model.steps :][:12, 1:])
    np.testing.assert_allclose(band(half)[:, :12], band(whole)[:, :12])
    assert width(half) > 3 * width(whole)
    while model.steps < len(rows) - 24:
        feed(model, rows, model.steps + 1)
        blind = model.predict(ahead=[])
        held.append((blind.lower <= truth([blind], rows)) & (truth([blind], rows) <= blind.upper))
    assert 0.8 < np.mean(held) < 0.97


def test_a_wrong_plan_costs_little_and_widens_the_intervals(trained, without_inputs):
    forecasts = feed(house_model(), ROWS, plans=house(30, seed=5)[:, 1:])
    assert error(forecasts[-400:], ROWS) < 1.1 * error(without_inputs[-400:], ROWS)
    assert width(forecasts[-1]) > 3 * width(trained[1][-1])


def test_a_useless_input_costs_little(without_inputs):
    rows = np.c_[ROWS[:, 0], house(30, seed=5)[:, 1]]
    assert error(feed(house_model(), rows)[-400:], rows) < 1.05 * error(without_inputs[-400:], rows)


def test_a_plan_with_a_steady_bias_is_corrected():
    assert error(feed(house_model(), ROWS, plans=ROWS[:, 1:] + 3)[-200:], ROWS) < 1.2


def test_an_input_with_no_sensor_is_read_from_its_plan():
    rows = np.c_[ROWS[:, 0], np.full(len(ROWS), np.nan)]
    assert error(feed(house_model(), rows, plans=ROWS[:, 1:])[-200:], ROWS) < 0.6


def test_changing_a_plan_after_use_changes_nothing():
    model, twin, plan = house_model(), house_model(), np.empty((24, 1))
    expected = feed(twin, ROWS, 60)
    for t in range(60):
        plan[:] = ROWS[t + 1 : t + 25, 1:]
        forecast = model.update(ROWS[t], ahead=plan)
        plan[:] = 99
    model.predict(ahead=plan)
    np.testing.assert_array_equal(band(model.relearn().predict()), band(expected[-1]))
    feed(model, ROWS, 200, plans=ROWS[:, 1:] + 20)
    np.testing.assert_array_equal(forecast.quantiles([0.01, 0.3]), expected[-1].quantiles([0.01, 0.3]))
    np.testing.assert_equal(forecast.contributions, expected[-1].contributions)


def test_loading_and_relearning_repeat_a_run_with_revised_plans_and_outages():
    model, random = house_model(), np.random.default_rng(0)
    for t in range(300):
        model.skip({90: 2, 150: 30, 200: 500}.get(t, 0))
        plan = ROWS[t + 1 : t + 1 + random.integers(30), 1:] + random.normal()
        model.update([ROWS[t, 0], None if t % 7 == 0 else ROWS[t, 1]], ahead=None if t % 11 == 0 else plan)
    twins = [reloaded(model), model.relearn()]
    expected, *others = (band(each.update(ROWS[300], ahead=ROWS[301:325, 1:])) for each in (model, *twins))
    np.testing.assert_array_equal(others, [expected] * 2)
    assert model.rows().shape == (301, 2)
    assert model.relearn(horizon=30).predict().point.shape == (30, 1)


def test_an_input_and_a_channel_can_be_added_later():
    model = house_model(inputs=[])
    feed(model, ROWS[:, :1], 100)
    model.add_inputs(["outside"])
    assert np.isfinite(band(model.predict(ahead={"outside": 3}))).all()
    feed(model, ROWS, 200)
    model.add_channel("twice")
    rows = np.c_[ROWS[:, 0], 2 * ROWS[:, 0], ROWS[:, 1]]
    assert error(feed(model, rows)[-100:], rows) < 2
    np.testing.assert_array_equal(np.isnan(model.rows()).sum(0), [0, 200, 100])


def test_a_set_point_leads_a_process_that_has_no_period():
    random = np.random.default_rng(0)
    wanted = np.repeat(random.uniform(40, 90, 40), 25)
    rows = np.c_[pd.Series(wanted).ewm(span=8).mean().shift(2).bfill() + random.normal(0, 0.2, 1000), wanted]
    assert error(feed(Forecaster(["flow"], 12, inputs=["set_point"]), rows)[-300:], rows) < 0.5


def test_a_counter_follows_its_inputs_by_its_increase():
    rows = np.c_[ROWS[:, 0].cumsum(), ROWS[:, 1]]
    forecast = feed(house_model(kinds={"load": "counter"}), rows)[-1]
    total = forecast.total(12, 23)
    assert total.lower < total.point < total.upper
    np.testing.assert_allclose(total.point, ROWS[-12:, 0].sum(), rtol=0.02)


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e20])
def test_awkward_channels_and_inputs_give_finite_ordered_forecasts(scale):
    columns = awkward(330)
    values = np.column_stack(list(columns.values())) * scale
    model = Forecaster(columns, 6, inputs=[f"{name} input" for name in columns], period="1h", start=START)
    for forecast in feed(model, np.c_[values, values[::-1]]):
        point, lower, upper = band(forecast)[..., np.isfinite(forecast.point[0])]
        assert np.isfinite([lower, upper]).all()
        assert ((lower <= point) & (point <= upper)).all()
    np.testing.assert_array_equal(np.isnan(forecast.point[0]), [name == "absent" for name in columns])
    np.testing.assert_array_equal(np.isnan(forecast.total().upper), np.isnan(forecast.point[0]))


def test_plans_may_be_given_by_name_or_as_pandas(trained):
    model, values = trained[0], [1.0, None, 3.0]
    expected = band(model.predict(ahead=np.array([[1], [np.nan], [3]])))
    for plan in (values, {"outside": values}, pd.Series(values, dtype="Float64"), pd.DataFrame({"outside": values})):
        np.testing.assert_array_equal(band(model.predict(ahead=plan)), expected)


@pytest.mark.parametrize("plan", [np.ones((3, 2)), {"inside": [1]}, [["warm"]], [[1], [2, 3]], 5, {"outside": [[1]]}])
def test_a_bad_plan_is_refused_and_changes_nothing(plan):
    model = house_model()
    with pytest.raises(ValueError, match="plan"):
        model.update([1, 2], ahead=plan)
    assert model.steps == 0


@pytest.mark.parametrize("inputs", [["load"], ["a", "a"], ["calendar"], "outside", [str(i) for i in range(33)]])
def test_bad_inputs_are_refused(inputs):
    with pytest.raises((ValueError, TypeError), match="input"):
        house_model(inputs=inputs)


def test_a_forecast_can_be_had_before_any_row_and_after_an_outage(trained):
    assert np.isnan(house_model().predict().point).all()
    model = reloaded(trained[0])
    model.skip(50)
    assert width(model.predict()) > width(trained[1][-1])
    assert model.predict().time == model.time
