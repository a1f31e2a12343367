from math import nan

import numpy as np
import pytest
from streamforecast_connectors.payloads.plans import Plan
from streamforecast_connectors.reading import Reading

from streamforecast.core import archive
from streamforecast.streams import Pipeline, StreamSettings, forecast_message
from streamforecast.streams.planning.schedules import Schedules

START, HOUR = 1_767_225_600, 3600  # Midnight in UTC.
OUTSIDE = np.random.default_rng(0).normal(5, 4, 200).round(1).tolist()


def settings(**keys):
    return StreamSettings(
        **{"horizon": 3, "experts": ["last", "level"], "inputs": ["outside"], "timezone": "UTC"} | keys
    )


def weather(first, last=200):
    return Plan([START + HOUR * hour for hour in range(first, last)], OUTSIDE[first:last])


def reading(hour, measured=False):
    return Reading(
        "s", ({"outside": OUTSIDE[hour]} if measured else {}) | {"load": 30 - 2 * OUTSIDE[hour]}, START + HOUR * hour
    )


def run(pipeline, hours):
    return [step for hour in hours for step in pipeline.take(reading(hour), START + HOUR * hour).steps]


def resumed(pipeline, new_settings=None):
    return Pipeline.from_state(archive.loads(archive.dumps(pipeline.state())), new_settings)


@pytest.mark.parametrize(
    ("plan", "span", "expected"),
    [
        (Plan([0, 10, 20, 30], [0, 1, 4, 9]), 0, [0.5, 2.5, 6.5, nan]),
        (Plan([0, 10, 20, 30], [0, 1, 4, 9], True), 0, [0, 1, 4, 9]),
        (Plan([0, 10, 20, 30], [18, 21, 21, 18]), 0, [18, 21, 21, 18]),  # A few levels.
        (Plan([0, 7, 30], [1, 2, 3]), 0, [1, 2, 2, 3]),  # Switches.
        (Plan([0, 10, 20, 30], [0, nan, 4, 9], False), 0, [nan, nan, 6.5, nan]),
        (Plan([0, 10, 20, 30], [0, 2, 4, nan], True), 10, [1, 3, 4, nan]),
        (Plan([0, 10, 20, 30], [0, 2, 4, 6]), 10, [2, 4, 5.5, nan]),
    ],
)
def test_a_plan_between_its_times(plan, span, expected):
    (schedules := Schedules()).revise("x", plan, None, False)
    np.testing.assert_allclose(schedules.at(["x"], [5, 15, 25, 35], span, {})[:, 0], expected, atol=1e-9)


def test_a_revision_replaces_the_plan_from_its_first_time_on_and_a_stale_one_does_not():
    (schedules := Schedules()).revise("x", Plan([0, 100], [0, 100], False), None, False)
    assert schedules.revise("x", Plan([40, 60], [1, 3], False), 20, False)
    assert not schedules.revise("x", Plan([0, 10], [7, 7], False), 20, False)
    np.testing.assert_allclose(schedules.at(["x"], [30, 50, 70], 0, {})[:, 0], [30, 2, nan])
    schedules.revise("x", Plan([], []), 20, False)
    assert "x" not in schedules


def test_an_input_that_has_only_a_plan_explains_the_channel():
    (pipeline := Pipeline("s", settings())).plan("outside", weather(0))
    message = forecast_message(run(pipeline, range(150))[-1])
    assert list(message["channels"]) == ["load"] and message["times"][0] == "2026-01-07T06:00:00+00:00"
    assert message["inputs"] == {"outside": {"value": OUTSIDE[149], "plan": OUTSIDE[150:153]}}
    np.testing.assert_allclose(message["channels"]["load"]["point"], 30 - 2 * np.array(OUTSIDE[150:153]), atol=1)


def test_changing_a_plan_after_it_was_used_changes_no_earlier_forecast_even_when_relearning():
    changed, unchanged = Pipeline("s", settings()), Pipeline("s", settings())
    for pipeline in (changed, unchanged):
        pipeline.plan("outside", weather(0))
    steps, twins = run(changed, range(60)), run(unchanged, range(60))
    changed.plan("outside", weather(0)._replace(values=[99.0] * 200))
    assert list(map(forecast_message, steps)) == list(map(forecast_message, twins))
    np.testing.assert_array_equal(changed.model.relearn().predict().point, steps[-1].forecast.point)
    list(changed.relearn())
    np.testing.assert_allclose(changed.model.predict().point, steps[-1].forecast.point)
    assert run(changed, [60])[0].plan.tolist() == [[99]] * 3


def test_inputs_and_plans_survive_a_new_period_and_a_new_name():
    (pipeline := Pipeline("s", settings())).plan("outside", weather(0))
    run(pipeline, range(40))
    pipeline = resumed(pipeline, settings(period="2h", rename={"outside": "air"}, inputs=["air"]))
    list(pipeline.relearn())
    assert pipeline.model.inputs == ("air",) and pipeline.model.rows()[0, 1] == pytest.approx(np.mean(OUTSIDE[:2]))
    assert dict(pipeline.model.plans())[pipeline.model.row_steps()[5]][0, 0] == pytest.approx(OUTSIDE[12])
    assert np.isfinite(run(pipeline, range(40, 46))[-1].plan).all()


def test_a_channel_becomes_an_input_and_a_channel_again():
    pipeline = Pipeline("s", settings(inputs=[]))
    for first, inputs in ((0, []), (20, ["outside"]), (40, [])):
        pipeline = resumed(pipeline, settings(inputs=inputs))
        for hour in range(first, first + 20):
            pipeline.take(reading(hour, measured=True), START + HOUR * hour)
        column = pipeline.model.settings.columns.index("outside")
        assert pipeline.model.inputs == tuple(inputs)
        assert pipeline.model.rows()[:, column].tolist() == OUTSIDE[: first + 20]


def test_late_rows_get_the_plans_values():
    (pipeline := Pipeline("s", settings())).plan("outside", weather(0))
    run(pipeline, [*range(30), *range(33, 36)])
    for hour in (30, 31, 32):
        pipeline.take(reading(hour), START + HOUR * 35.1)
    [block] = pipeline.settle().amended
    assert block.channels == ("load", "outside") and block.table[:, 3].tolist() == OUTSIDE[30:33]


def test_a_slower_topic_is_held_also_if_it_speaks_first():
    pipeline, steps = Pipeline("s", settings(joined=True, channels=["load"])), []
    for minute in range(-3, 90):
        time = START + 60 * minute
        if minute % 30 == 27:
            steps += pipeline.take(Reading("s", {"outside": minute}), time).steps
        if minute >= 0:
            steps += pipeline.take(Reading("s", {"load": 1, "volts": 230}), time + 0.1).steps
    assert steps[-1].channels == ("load",) and [step.inputs["outside"] for step in steps[-10:-4]] == [57] * 6


def test_a_replay_gives_what_the_live_run_gives_with_perfect_plans():
    hours = [*range(50), *range(52, 80)]
    (live := Pipeline("s", settings(period="1h"))).plan("outside", weather(0, 80)._replace(hold=False))
    lived = [step for hour in hours for step in live.take(reading(hour, True), START + HOUR * hour).steps]
    results = Pipeline("s", settings(), recorded=True).replay(reading(hour, True) for hour in hours)
    replayed = [step for result in results for step in result.steps]
    np.testing.assert_array_equal(replayed[46].forecast.point, lived[46].forecast.point)
    np.testing.assert_array_equal(replayed[49].plan[:, 0], [nan, nan, OUTSIDE[52]])
    np.testing.assert_array_equal(replayed[-2].plan[:, 0], [OUTSIDE[79], nan, nan])


def test_a_missing_or_stale_plan_is_named():
    pipeline = Pipeline("s", settings(plans={"outside": "weather"}))
    run(pipeline, range(3))
    assert pipeline.unplanned == ["no plan of 'outside' has come on 'weather'"]
    pipeline.plan("outside", weather(0, 6))
    assert not pipeline.unplanned
    assert np.isfinite(run(pipeline, range(3, 9))[-1].forecast.point).all() and "run out" in pipeline.unplanned[0]
    with pytest.raises(ValueError, match="stale"):
        pipeline.plan("outside", weather(0, 7))
