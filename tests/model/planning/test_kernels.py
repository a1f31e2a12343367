"""Each kernel beside a slow, obvious twin."""

import numpy as np
import pytest
from scipy.optimize import minimize

from streamforecast.core import archive
from streamforecast.model import plans
from streamforecast.model.planning import response, similar_days, terms
from streamforecast.model.planning.scaling import measure
from streamforecast.model.planning.stacking import descend
from streamforecast.model.planning.timeline import ROWS, PlannerTimeline


def timeline_of(rows, inputs=2):
    random, hours = np.random.default_rng(0), np.arange(rows)
    known = np.c_[hours % 24 / 24, hours // 24 % 7, hours // 24 % 7 > 4, random.normal(size=(rows, inputs))]
    timeline = PlannerTimeline(1, inputs)
    timeline.extend(known)
    timeline.targets[0, :rows] = 9 + known[:, 3:].sum(1) + np.sin(hours / 24 * 2 * np.pi) + random.normal(0, 0.1, rows)
    timeline.targets[0, 30:35] = np.nan
    return timeline


@pytest.mark.parametrize("day", [0, 24])
def test_the_response_is_a_textbook_kalman_filter(day):
    timeline, model = timeline_of(100), response.Response(1, 2, 120.0, day, True)  # Within its first span.
    model.review(timeline)
    layout, priors = terms.design(120.0, day, True, np.zeros(2))
    table = np.zeros((100, layout.size), np.float32)
    terms.fill_terms(layout, model.scalings, timeline.known[:100], np.zeros_like(model.lags), table)

    error, residual = response.FIRST_ERROR, np.arange(layout.size) < layout.residual
    covariance, weights, keep = np.diag(priors.variance).astype(float), np.zeros((layout.size, 2)), np.diag(priors.keep)
    values = timeline.targets[0, :100]
    forms = np.c_[values, np.log(values + model.filters.shift[0])]
    for row, goals in zip(
        table * np.where(residual, error, 1), (forms - np.nanmean(forms, 0)) / np.nanstd(forms, 0), strict=True
    ):
        weights, covariance = (
            keep @ weights,
            keep @ covariance @ keep + np.diag(priors.drift * np.where(residual, 1, error**2)),
        )
        if not np.isnan(goals[0]):
            misses = goals - row @ weights
            noise = (
                response.NOISE * (5 if day else 1) * error**2 * max(abs(misses).mean() / (response.ROBUST * error), 1)
            )
            gain = covariance @ row / (row @ covariance @ row + noise)
            weights, covariance = weights + np.outer(gain, misses), covariance - np.outer(gain, row @ covariance)
    np.testing.assert_allclose(model.filters.weights[0], weights.T, atol=1e-3)
    np.testing.assert_allclose(model.filters.covariance[0], covariance[np.tril_indices(layout.size)], atol=1e-3)


@pytest.mark.parametrize("day", [0, 1, 24, 288])
@pytest.mark.parametrize("binary", [[], [1], [0, 1, 0], [0] * 7])
def test_each_term_lies_where_its_prior_says(day, binary):
    layout, priors = terms.design(24.0, day, True, np.array(binary))
    known, scalings = timeline_of(200, len(binary)).known[:200], np.array([[0, 1, -9, 9, b] for b in binary], float)

    def table(known):
        out = np.zeros((len(known) + 1, layout.size), np.float32)
        terms.fill_terms(
            layout, scalings.reshape(-1, 5), known, np.zeros((len(binary), terms.LAGS + terms.SIZE_LAGS)), out
        )
        assert not out[-1].any()
        return out

    for i in range(len(binary)):
        alone = known.copy()
        alone[:, 3:] *= np.arange(len(binary)) == i
        moved = abs(table(alone) - table(np.c_[known[:, :3], 0 * known[:, 3:]])).max(0) > 1e-6
        assert set(priors.owner[moved]) == {terms.CALENDAR + 1 + i}
    assert table(known)[0, layout.fading] == 1


def test_descent_finds_the_best_weights_on_the_simplex():
    errors, prior = np.random.default_rng(0).normal(size=(40, 5)) @ np.triu(np.ones((5, 5))), np.full(5, 0.2)
    moments, weights = errors.T @ errors, prior.copy()
    for _ in range(100):
        descend(moments, prior, 3.0, weights)
    best = minimize(
        lambda w: w @ moments @ w + 3 * np.sum((w - prior) ** 2), prior, bounds=[(0, 1)] * 5, tol=1e-12,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )  # fmt: skip
    np.testing.assert_allclose(weights, best.x, atol=1e-5)


def test_the_soft_median_lies_near_the_weighted_median_and_gives_its_mean_distances():
    random = np.random.default_rng(0)
    values, weights = random.exponential(size=400) ** 2, random.uniform(size=400)
    centre, below, above = similar_days._soft_median(values, weights)
    assert (
        0.5 < np.average(values < centre, weights=weights) < 0.6 < np.average(values < values.mean(), weights=weights)
    )
    np.testing.assert_allclose(
        [below, above], np.average([(centre - values).clip(0), (values - centre).clip(0)], 1, weights)
    )


def test_a_scaling_is_not_set_by_a_wild_value_and_knows_a_switch():
    values = np.random.default_rng(0).normal(5, 2, 1000)
    np.testing.assert_allclose(measure(np.r_[values, -9999, np.nan])[:2], [5, 2], rtol=0.06)
    assert measure(np.array([3.0, 3, 3, 7])) == (3, 4, 3, 7, 1)


def test_the_timeline_keeps_its_newest_rows():
    timeline, total = PlannerTimeline(1, 1), 0
    for rows in (ROWS, 100, 1, 100, 2000, 0, ROWS):
        timeline.extend(np.tile(np.arange(total, total := total + rows)[:, None], 4))
        np.testing.assert_array_equal(timeline.known[timeline.past(), 3], np.arange(total - ROWS, total))


def test_the_plan_log_gives_back_every_plan_that_is_still_wanted(monkeypatch):
    monkeypatch.setattr(plans, "BLOCK_BYTES", 500)
    random, log, given = np.random.default_rng(0), plans.PlanLog(7, 2), {}
    for step in np.cumsum(random.integers(1, 12, 300)).tolist():
        given[step] = random.choice(np.float32([np.nan, -0.0, 1e30, 0.1]), (7, 2))
        log.append(step, given[step], oldest=step - 400)
    kept = dict(plans.PlanLog.from_state(archive.loads(archive.dumps(log.state())), 7, 2))
    assert {each for each in given if each >= step - 400} <= kept.keys()
    assert len(kept) < 100
    np.testing.assert_equal(kept, {each: given[each] for each in kept})
