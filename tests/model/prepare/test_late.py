import numpy as np
import pytest

from streamforecast import Expert, Forecaster
from tests.model.signals import bands, waves


class Spy(Expert):
    def step(self, history, out):
        Spy.history = history
        out[:] = history.recent(1)


def with_outage(values, start, stop, **options):
    model = Forecaster(["a"], 1, experts=[Spy], **options)
    bands(model, values[:start])
    model.skip(stop - start)
    bands(model, values[stop:])
    return model


@pytest.mark.parametrize("kind", ["gauge", "counter", "rate", "angle", "state"])
def test_late_rows_leave_the_past_as_if_they_had_come_on_time(kind):
    wave = waves(200, 1)
    values = {"gauge": wave, "state": 3.0 * (wave > 0), "angle": 20 * wave % 360}.get(kind, np.cumsum(3 + wave, 0))
    with_outage(values, 150, 150, kinds={"a": kind})
    on_time = Spy.history.recent(39).copy()
    model = with_outage(values, 160, 190, kinds={"a": kind})
    model.amend(range(189, 159, -1), values[189:159:-1])
    np.testing.assert_array_equal(model.rows(), values)
    assert (model.row_steps().tolist(), model.steps, model.steps_seen) == (list(range(200)), 200, 200)
    np.testing.assert_allclose(Spy.history.recent(39)[0, :29], on_time[0, :29])


def test_a_missing_late_value_leaves_the_stored_one():
    model = Forecaster(["a", "b"], experts=["last"])
    bands(model, [[1, None], [2, 5]])
    model.amend([0, 1], [{"b": 4}, [3, np.nan]])
    assert (model.rows().tolist(), model.steps_seen) == ([[1, 4], [3, 5]], 2)


def test_late_rows_of_a_long_outage_never_land_on_the_time_before_it():
    values = waves(1500, 1) + np.arange(1500)[:, None] / 1000
    model = with_outage(values, 40, 1490)
    before = Spy.history.recent(2000)[0, :-300].copy()
    model.amend(range(40, 1490), values[40:1490])
    np.testing.assert_array_equal(Spy.history.recent(2000)[0, :-300], before)
    np.testing.assert_array_equal(Spy.history.recent(200)[0], values[-200:, 0])


def test_a_late_error_value_is_stored_but_not_shown_to_the_experts():
    model = with_outage(waves(100, 1), 80, 90)
    model.amend([85], [[-127]])
    assert model.rows()[80, 0] == -127 < -2 < Spy.history.recent(100).min()


@pytest.mark.parametrize(("steps", "rows"), [([1], [[0]]), ([-1], [[0]]), ([0], []), ([0], [[1, 2]])])
def test_a_wrong_amendment_changes_nothing(steps, rows):
    model = Forecaster(["a"], experts=["last"])
    model.update([7])
    with pytest.raises(ValueError, match="row"):
        model.amend(steps, rows)
    assert model.rows().tolist() == [[7]]
