import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core.simd import LANES
from streamforecast.model.experts.analog import search
from tests.model.signals import pushed


@given(st.integers(0, 1000))
def test_the_chosen_are_the_best_of_their_buckets(seed):
    random, buckets = np.random.default_rng(seed), search.BUCKETS
    own, shared = random.integers(0, 2**10, (2, search.SEARCHED)).astype(np.float32) / 2**10
    real, firsts = random.random(len(own)) < 0.9, np.zeros(buckets, np.int32)
    lags, weights = np.zeros(search.ANALOGS, np.int64), np.zeros(search.ANALOGS, np.float32)
    own, shared = np.pad([np.where(real, own, np.float32(search.UNMEASURED)), shared], [(0, 0), (0, LANES)])
    search.best_of_buckets(own, np.float32(0.25), shared, np.float32(0.75), 0, firsts)
    search.choose(firsts, lags, weights)
    ranked = sorted(np.flatnonzero(real), key=lambda j: 0.25 * own[j] + 0.75 * shared[j])
    best = [next(j for j in ranked if j % buckets == bucket) for bucket in dict.fromkeys(j % buckets for j in ranked)]
    weight_of = dict(zip((search.OLDEST - lags).tolist(), weights, strict=True))
    assert weight_of.keys() == set(best[: len(lags)])
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert (np.diff([weight_of[j] for j in best[: len(lags)]]) <= 0).all()


@pytest.mark.parametrize("period", [24, 37])
def test_neighbours_are_whole_periods_away(period):
    random, found = np.random.default_rng(0), search.NeighbourSearch(2)
    values = np.tile(random.normal(size=(period, 2)), (40, 1)) + random.normal(size=(40 * period, 2)) / 20
    list(pushed(values, found.calls))
    assert (found.lags % period == 0).all()
