import numpy as np
import pytest

from streamforecast.daemon.sinks.web.series import BUCKETS, MOST_GAPS, increases, merge, points
from streamforecast.streams import Block
from streamforecast.streams.past import by_step

START = 1_780_000_000
nan = np.nan


def block(steps, values, period=60, start=START, **keys):
    steps = np.array(steps, float)
    table = np.column_stack([steps, start + period * steps, values])
    return Block([f"c{c}" for c in range(table.shape[1] - 2)], table, **keys)


@pytest.mark.parametrize("seed", range(5))
def test_late_and_repeated_rows_merge_as_they_do_for_the_model(seed):
    chance = np.random.default_rng(seed)
    values = np.where(chance.random((4, 30, 2)) < 0.3, nan, chance.normal(size=(4, 30, 2)))
    blocks = [block(chance.integers(60, size=30), each) for each in values]
    series, expected = merge(blocks), by_step(blocks)
    np.testing.assert_array_equal(np.column_stack([series.x, series.values]), expected.to_numpy())
    assert series.missed.sum() == expected.index[-1] - expected.index[0] + 1 - len(expected)


def test_older_eras_and_imports_fill_in_only_what_is_lacking():
    imported = block(range(12), [3] * 12, start=START - 120, imported=1)
    series = merge([block([0, 1, 2], [1, 1, 1]), block([2, 3, 6, 7], [2, 2, 2, 2], era=1), imported])
    assert series.values[:, 0].tolist() == [3, 3, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]
    assert (np.diff(series.x) == 60).all()
    assert not series.missed.any()

    series = merge([block([5, 6], [2, 2], start=nan), block([0, 1, 7], [3, 3, 3], imported=1)])
    assert (series.timed, series.x.tolist()) == (False, [-3, -2, 4, 5, 6])


def test_rows_are_placed_by_step_where_their_times_say_little():
    assert [merge([block(range(9), range(9), **keys)]).timed for keys in ({}, {"start": 0}, {"period": 0})] == [1, 0, 0]
    set_back = block(range(9), range(9))
    set_back.table[6:, 1] -= 150
    assert (np.diff(merge([set_back]).x) >= 0).all()


def test_a_gap_breaks_the_line_and_a_rate_is_an_increase():
    series = merge([block([0, 1, 2, 5, 6, 7], [10, 12, 15, 30, 31, 0])])
    drawn = points(increases(series, [0]))
    assert ((drawn.x - START) / 60).tolist() == [0, 1, 2, 3, 5, 6, 7]
    np.testing.assert_array_equal(drawn.mean[0], [nan, 2, 3, nan, nan, 1, nan])


@pytest.mark.parametrize("seed", range(3))
def test_many_rows_become_few_points_with_their_means_and_extremes(seed):
    chance = np.random.default_rng(seed)
    steps = np.cumsum(np.where(chance.random(20_000) < 0.02, chance.integers(2, 999, 20_000), 1))
    series = merge([block(steps, np.where(chance.random(20_000) < 0.1, nan, chance.normal(size=20_000)))])
    drawn = points(series)
    assert len(drawn.x) <= BUCKETS + 3 * MOST_GAPS + 1
    assert (np.diff(drawn.x) > 0).all()
    assert drawn.x[-1] == series.x[-1]
    for index, rows in enumerate(np.split(series.values[:, 0], np.searchsorted(series.x, drawn.x[1:]))):
        known = rows[np.isfinite(rows)]
        expected = [known.mean(), known.min(), known.max()] if len(known) else [nan] * 3
        np.testing.assert_allclose([part[0, index] for part in drawn[2:]], expected)
