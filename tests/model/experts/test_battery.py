"""The battery that every expert passes, alone and in the default blend."""

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.core import archive
from streamforecast.model.experts import EXPERTS
from tests.model.signals import awkward, bands, model_for, points, relative_error, waves


@pytest.fixture(params=[*EXPERTS, "defaults"])
def experts(request):
    return None if request.param == "defaults" else [request.param]


def test_is_finite_and_sane_on_awkward_channels(experts):
    columns = awkward(500)
    values = np.column_stack(list(columns.values()))
    point, lower, upper = bands(model_for(values, experts=experts), values)
    started = np.maximum.accumulate(np.isfinite(values))[:, None].repeat(4, 1)
    for part in (point, lower, upper):
        assert (np.isfinite(part) == started).all()
    assert ((lower <= point) & (point <= upper))[started].all()
    for c, (name, column) in enumerate(columns.items()):
        if name != "absent":
            low, high = np.nanmin(column), np.nanmax(column)
            margin = 2 * (high - low) + 1e-9
            assert low - margin <= np.nanmin(point[..., c]) <= np.nanmax(point[..., c]) <= high + margin, name


@pytest.mark.parametrize(("channels", "horizon"), [(1, 1), (64, 3), (2, 96)])
def test_takes_any_shape(experts, channels, horizon):
    point = points(waves(130, channels), horizon, experts=experts)
    assert point.shape == (130, horizon, channels)
    assert np.abs(point).max() < 10


def test_is_no_worse_than_the_last_value_on_a_signal_of_its_kind(experts):
    values = waves(700, noise=10 if experts in (["level"], ["long_level"]) else 0.05)
    assert (relative_error(points(values, experts=experts), values) <= 1.02).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_skill_does_not_depend_on_units(experts, factor, offset):
    values = waves(600)
    converted = values * [factor, 1] + [offset, 0]
    plain = relative_error(points(values, experts=experts), values)
    assert relative_error(points(converted, experts=experts), converted) == pytest.approx(plain, rel=0.05, abs=0.01)


@pytest.mark.parametrize("bad", [1e6, -1e300])
@pytest.mark.parametrize("row", [0, 3, 300])
def test_recovers_from_one_bad_value(experts, bad, row):
    values = waves(900)
    clean = relative_error(points(values, experts=experts), values)
    values[row, 0] = bad
    point = points(values, experts=experts)
    assert np.isfinite(point).all()
    assert (relative_error(point, values) < 1.25 * clean + 0.03).all()


def test_later_rows_change_no_earlier_forecast(experts):
    values, other = waves(300), waves(300)
    other[200:] = 5 - other[200:]
    first, second = (bands(model_for(rows, experts=experts), rows) for rows in (values, other))
    np.testing.assert_array_equal(first[:, :200], second[:, :200])
    assert not np.array_equal(first[:, 200], second[:, 200])


@pytest.mark.parametrize("saved_at", [0, 5, 650])
def test_resumes_exactly(experts, saved_at):
    values = waves(750, 3)
    values[::17, 1] = np.nan
    model = model_for(values, experts=experts)
    for row in values[:saved_at]:
        model.update(row)
    resumed = Forecaster.from_state(archive.loads(archive.dumps(model.state())))
    rest = values[saved_at : saved_at + 100]
    np.testing.assert_array_equal(bands(resumed, rest), bands(model, rest))


def test_keeps_its_skill_when_a_channel_joins(experts):
    values = waves(660, 3)
    unbroken = relative_error(points(values[:, :2], experts=experts), values[:, :2], 50)
    model = model_for(values[:, :2], experts=experts)
    bands(model, values[:600, :2])
    model.add_channel("c2")
    joined = relative_error(bands(model, values[600:])[0], values[600:], 50)
    assert (joined[:2] < 1.3 * unbroken + 0.03).all()


def test_keeps_its_skill_across_an_outage(experts):
    values = waves(1900)
    unbroken = relative_error(points(values[:900], experts=experts), values[:900], 100)
    model = model_for(values, experts=experts)
    bands(model, values[:700])
    model.skip(1000)
    assert (relative_error(bands(model, values[1700:])[0], values[1700:], 100) < 1.5 * unbroken + 0.1).all()
