"""Experts that users write."""

import copy

import numpy as np
import pytest

from streamforecast import Expert, Forecaster
from streamforecast.core import archive


class Counting(Expert):
    def __init__(self, setup):
        super().__init__(setup)
        self.count, self.gains = np.int64(0), [1] * setup.channels

    def step(self, history, out):
        self.count += history.measured[0, history.end - 1]
        self.total = getattr(self, "total", 0) + 1
        out[:] = np.multiply(self.gains, self.count + self.total)[:, None]

    def details(self):
        return {"count": np.array([self.count])}


class Listing(Expert):
    resumable = False

    def __init__(self, setup):
        super().__init__(setup)
        self.seen = []

    def step(self, history, out):
        self.seen.append(history.recent(1)[0, 0])
        out[:] = sum(self.seen)


def fed(expert):
    model = Forecaster(["a"], 1, experts=[expert])
    for value in (1, 2, 3):
        model.update([value])
    return model


@pytest.mark.parametrize(("expert", "expected"), [(Counting, 8), (Listing, 10)])
def test_it_remembers_through_saving_and_new_channels(expert, expected):
    model = Forecaster.from_state(archive.loads(archive.dumps(fed(expert).state())), [expert])
    model.add_channels(["b", "c"], bounds={"c": (0, 1)})
    assert model.update([4, 4, 1]).point.tolist() == [[expected, expected, 1]]
    assert model.expert_names == (expert.__name__,)


@pytest.mark.parametrize(("expert", "relearns", "steps"), [(Counting, False, [3]), (Listing, True, [1, 2, 3, 3])])
def test_one_that_cannot_resume_relearns_in_turns(expert, relearns, steps):
    state = fed(expert).state()
    assert Forecaster.needs_relearning(state) == relearns
    assert Forecaster.needs_relearning(state | {"learned": {"internals": "other"}})
    assert [model.steps for model in Forecaster.relearning(state, [expert])] == steps


def test_it_can_add_details():
    forecast = copy.deepcopy(fed(Counting).update([4]))
    assert (forecast.count, forecast.details["count"], forecast.hurst) == (4, 4, None)
    assert not hasattr(forecast, "other")


def test_an_error_in_it_costs_that_row_alone():
    class Fussy(Counting):
        def step(self, history, out):
            out[:] = 1 / int(history.recent(1).item())

    model = fed(Fussy)
    with pytest.raises(ZeroDivisionError):
        model.update([0])
    assert model.update([2]).step == model.steps - 1 == model.row_steps()[-1] == 4
