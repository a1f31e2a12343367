import copy
import pickle
import tracemalloc
from collections import namedtuple
from datetime import timedelta
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.model import forecaster, rows
from streamforecast.model.experts import DEFAULTS
from tests.model.signals import bands, model_for, points, waves


@pytest.mark.parametrize(
    "row",
    [
        [1.0, None],
        (1, float("nan")),
        np.array([1, np.inf], np.float32),
        {"a": 1},
        {"b": None, "a": True},
        pd.Series({"b": -np.inf, "a": 1.0}),
        np.ma.array([1, 5], mask=[False, True]),
        [np.int8(1), pd.NA],
        pd.Series([1, None]),
        namedtuple("Row", "Index b a")(7, None, 1),
        namedtuple("Unnamed", "x y")(1, None),
    ],
)
def test_takes_rows_in_the_usual_forms(row):
    forecast = Forecaster(["a", "b"], 2).update(row)
    np.testing.assert_array_equal(forecast.point, [[1, np.nan]] * 2)
    np.testing.assert_array_equal(forecast.row, [1, np.nan])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1], "needs 2 values"),
        ([1, 2, 3], "needs 2 values"),
        ([[1, 2]], "needs 2 values"),
        ([1, [2]], "flat"),
        ([1, "2"], "'b' needs a number"),
        ([1j, 2], "'a' needs a number"),
        ({"a": 1, "c": 2}, "unknown channel 'c'"),
        ("12", "not str"),
        (None, "not NoneType"),
        (1.0, "not float"),
    ],
)
def test_a_bad_row_names_its_fault_and_changes_nothing(row, cause):
    model = Forecaster(["a", "b"])
    bands(model, waves(20))
    before = archive.dumps(model.state())
    with pytest.raises((TypeError, ValueError), match=cause):
        model.update(row)
    assert archive.dumps(model.state()) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"channels": "flow"}, "lists"),
        ({"channels": 3}, "lists"),
        ({"kinds": ["counter"]}, "by channel"),
        ({"bounds": (0, 100)}, "by channel"),
        ({"channels": []}, "number of channels"),
        ({"channels": ["a", "a"]}, "named twice"),
        ({"channels": map(str, range(1025))}, "1,024"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 1.5}, "whole number"),
        ({"level": 90}, "between 0 and 1"),
        ({"period": -1}, "positive"),
        ({"kinds": {"a": "total"}}, "choose from gauge"),
        ({"kinds": {"b": "counter"}}, "unknown channel"),
        ({"bounds": {"a": (5, 1)}}, "low, high"),
        ({"experts": []}, "empty"),
        ({"experts": ["oracle"]}, "unknown expert"),
        ({"experts": ["last", "last"]}, "named twice"),
        ({"fill": "ffill"}, "unknown fill"),
    ],
)
def test_a_bad_setting_names_its_fault(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Forecaster(**{"channels": ["a"], **options})


@pytest.mark.parametrize("missing", [None, pd.NA, np.nan])
def test_one_channel_takes_bare_values(missing):
    model = Forecaster(["a"], 1)
    assert [model.update(value).point.item() for value in (3, missing)] == [3, 3]
    assert repr(model) == "<Forecaster channels=['a'] horizon=1 steps_seen=1>"


def test_rows_and_forecasts_are_the_callers_to_keep():
    values = waves(60)
    expected, model = points(values), model_for(values)
    kept = []
    for row in values.copy():
        kept.append(model.update(row))
        row[:] = 99
        for array in (kept[-1].lower, kept[-1].row, kept[-1].hurst, kept[-1].mixing, *kept[-1].experts.values()):
            array[:] = 99
    np.testing.assert_array_equal([forecast.point for forecast in kept], expected)


def test_a_forecast_shows_what_lies_behind_it():
    values = waves(300, 3)
    model = model_for(values, 20)
    forecast = [model.update(row) for row in values][-1]
    assert list(forecast.experts) == list(forecast.weights) == DEFAULTS
    np.testing.assert_allclose(sum(forecast.weights.values()), 1, rtol=1e-5)
    blend = sum(forecast.weights[name] * forecast.experts[name] for name in DEFAULTS)
    np.testing.assert_allclose(blend, forecast.point, atol=1e-5)
    assert (forecast.sources.shape, forecast.mixing.shape) == ((3,), (3, 3))
    assert forecast.hurst.shape == forecast.delay.shape == (3,)


def test_counts_steps_and_rows_with_a_reading():
    model = Forecaster(["a", "b"], experts=["last"])
    bands(model, [[1, None], [None, None], [2, 3]])
    model.skip(10**12)
    assert (model.steps, model.steps_seen) == (10**12 + 3, 2)


def test_a_channel_that_joins_equals_one_that_was_silent():
    values = waves(200, 3)
    values[:120, 2] = np.nan
    model = model_for(values[:, :2])
    bands(model, values[:120, :2])
    model.add_channel("c2")
    np.testing.assert_allclose(bands(model, values[120:])[0], points(values)[120:], atol=0.05)


def test_relearning_equals_having_had_the_settings_from_the_start():
    values = waves(100)
    model = model_for(values)
    bands(model, values[:90])
    np.testing.assert_array_equal(bands(model.relearn(horizon=7), values[90:])[0], points(values, 7)[90:])


def test_relearning_never_gives_one_channel_the_rows_of_another():
    with pytest.raises(ValueError, match="cannot change the channels"):
        Forecaster(["a", "b"]).relearn(channels=["b", "a"])


@pytest.mark.parametrize("minute", [timedelta(minutes=1), pd.Timedelta("1min"), np.timedelta64(1, "m")])
def test_settings_may_be_numpy_numbers_and_time_spans(minute):
    model = Forecaster(["a"], np.int64(5), period=minute, window=np.int32(64))
    model.add_channel("b", bounds=np.array([0, 1]))
    assert (model.update([1, 2]).point == 1).all()
    assert (model.period, model.bounds) == (60, {"b": (0, 1)})


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    values = waves(100)
    model = model_for(values)
    bands(model, values[:60])
    np.testing.assert_array_equal(bands(duplicate(model), values[60:]), bands(model, values[60:]))


def test_state_stays_under_a_megabyte_a_channel():
    for channels in (1, 8):
        model = model_for(waves(1, channels), 12)
        assert len(archive.dumps(model.state())) + 8192 * 8 * channels < 1e6 * channels


@given(st.lists(st.tuples(st.floats(), st.floats(), st.integers(1, 20), st.sampled_from([0, 0, 0, 5, 10**6]))))
def test_whatever_comes_forecasts_are_finite_and_ordered(stretches):
    model, started = Forecaster(["a", "b"], 3), np.zeros(2, bool)
    for *row, repeats, outage in stretches:
        model.skip(outage)
        started |= np.isfinite(row)
        point, lower, upper = bands(model, [row] * repeats)
        assert (np.isfinite([point, lower, upper]) == started).all()
        assert ((lower <= point) & (point <= upper))[..., started].all()


def test_a_model_of_few_rows_is_small_and_forecasts_as_if_it_were_not(monkeypatch):
    def run():
        model, made = Forecaster(["a", "b"], 3), []
        for row in waves(8):
            made += [model.update(row), model.predict()]
            model.skip(int(model.steps == 2))
            model = Forecaster.from_state(model.state()) if model.steps == 1 else model
        return [[each.point, each.lower, each.upper, each.experts["neural"]] for each in made]

    lean = run()
    tracemalloc.start()
    models = [Forecaster(["a"]) for _ in range(10)]
    for model in models:
        model.update([1.0])
    size = tracemalloc.get_traced_memory()[0] / len(models)
    tracemalloc.stop()
    assert size < 20_000
    assert len(archive.dumps(model.state())) < 2000
    monkeypatch.setattr(forecaster, "FEW_ROWS", 0)
    np.testing.assert_array_equal(lean, run())


@given(st.lists(st.integers(1, 3), min_size=1, max_size=60))
def test_stored_rows_keep_their_steps_across_gaps(gaps):
    with mock.patch.object(rows, "STORED_ROWS", 16):
        buffer, steps = rows.RowBuffer(1), np.cumsum(gaps)
        for step in steps.tolist():
            buffer.append(step, np.array([step]))
            if step % 13 == 0:
                buffer.restore(*buffer.latest())
        assert buffer.latest()[0].tolist() == buffer.latest()[1][:, 0].tolist() == steps[-16:].tolist()
        assert buffer.first_step() == steps[-16:][0]
