import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core import archive
from streamforecast.model.regressions import REGRESSIONS, least_squares
from streamforecast.model.regressions.base import KEPT_SAMPLES
from streamforecast.model.regressions.centres import MAX_UNITS, Codebook

every = pytest.mark.parametrize("name", REGRESSIONS)


def surface(x):
    return np.column_stack((np.sin(x[:, 0]) + x[:, 1], x[:, 0] + x[:, 0] * x[:, 1] / 4))


def samples(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (count, 2))
    return x, surface(x) + rng.normal(0, 0.05, (count, 2))


def fitted(name, x, y, model=None):
    model = model or REGRESSIONS[name](x.shape[1], y.shape[1])
    for sample in zip(x, y, strict=True):
        model.learn(*sample)
    return model


QUERIES = samples(100, seed=1)[0]


def estimates(model, queries=QUERIES):
    return np.array([model.predict(query) for query in queries])


def error(model):
    return np.abs(estimates(model) - surface(QUERIES)).mean()


@every
def test_learns_a_surface(name):
    assert error(fitted(name, *samples(600))) < {"linear": 0.25, "cluster": 0.25}.get(name, 0.13)


@pytest.mark.parametrize("name", ["closest", "knn", "similarity", "kernel"])
def test_neighbours_match_their_formulas_on_the_newest_samples(name):
    x, y = samples(KEPT_SAMPLES + 100)
    model = fitted(name, x, y)
    x, y = x[-KEPT_SAMPLES:], y[-KEPT_SAMPLES:]
    for query in QUERIES:
        distance = np.linalg.norm((x - query) / model.scale[:2], axis=1)
        if name == "kernel":
            weights = np.exp(-((distance / model.bandwidth) ** 2) / 2)
        elif name == "similarity":
            weights = distance <= model.radius
        else:
            weights = distance.argsort().argsort() < model.K
        assert model.predict(query) == pytest.approx(np.average(y, 0, weights), abs=1e-6)


def test_the_bandwidth_widens_with_the_noise():
    x, y = samples(800)
    noise = np.random.default_rng(2).normal(size=y.shape)
    assert fitted("kernel", x, y + 3 * noise).bandwidth > 2 * fitted("kernel", x, y).bandwidth


def test_least_squares_matches_a_weighted_batch_solution():
    """With the Huber weights and the ridge's upkeep written out as observations."""
    rng = np.random.default_rng(0)
    x, y, trust = rng.normal(size=(300, 4)), rng.standard_t(2, (300, 2)), rng.uniform(0.1, 1, 300)
    fit, fade = least_squares.LeastSquares(4, 2, 0.5), least_squares.FORGETTING
    gram, moments = 0.5 * np.eye(4), np.zeros((4, 2))
    for n in range(300):
        miss = np.sqrt(np.mean((y[n] - x[n] @ np.linalg.solve(gram, moments)) ** 2))
        weight = trust[n] * min(1, least_squares.HUBER_ERRORS * fit.usual_error / miss)
        gram, moments = fade * (gram + weight * np.outer(x[n], x[n])), fade * (moments + weight * np.outer(x[n], y[n]))
        gram[n % 4, n % 4] += 0.5 * 4 * (1 - fade)
        fit.learn(x[n : n + 1], y[n : n + 1], trust[n : n + 1])
    np.testing.assert_allclose(fit.coefficients.T, np.linalg.solve(gram, moments), atol=1e-9)


@pytest.mark.parametrize(("name", "curved"), [("linear", 0), ("glm", 1)])
def test_polynomials_are_recovered(name, curved):
    def law(x):
        return (5 + 2 * x[:, 0] - x[:, 1] + curved * (x[:, 0] * x[:, 1] - 3 * x[:, 1] ** 2))[:, None]

    x = samples(1000)[0]
    np.testing.assert_allclose(estimates(fitted(name, x, law(x))), law(QUERIES), atol=0.05)


def test_a_cluster_answers_with_the_mean_of_its_members():
    rng = np.random.default_rng(0)
    corners, which = np.array([[0.0, 0], [0, 5], [5, 0]]), rng.integers(3, size=120)
    y = (which + rng.normal(0, 0.1, 120))[:, None]
    model = fitted("cluster", corners[which], y)
    assert estimates(model, corners + 0.5)[:, 0] == pytest.approx([y[which == k].mean() for k in range(3)])


def test_units_are_added_where_inputs_appear_and_pruned_where_they_cease():
    x, codebook = samples(12_000)[0], Codebook(2)
    x[1000:] += 20
    codebook.learn(x[:1000], x[:1000])
    assert 8 < (codebook.members > 0).sum() <= MAX_UNITS
    codebook.learn(x[1000:], x[1000:])
    assert (codebook.members > 0).sum() > 8
    assert (codebook.centres[:, codebook.members > 0] > 15).all()


def test_the_rbf_network_is_a_weighted_sum_of_normalised_gaussians():
    model = fitted("rbf_network", *samples(300))
    book, live = model.codebook, model.codebook.members > 0
    point = (QUERIES[0] - model.centre[:2]) / model.scale[:2]
    units = np.exp(-((book.centres.T[live] - point) ** 2).sum(1) / (model.OVERLAP * book.spreads[live]))
    expected = model.centre[2:] + model.scale[2:] * (model.fit.coefficients[:, live] @ units) / units.sum()
    assert model.predict(QUERIES[0]) == pytest.approx(expected)


@every
def test_outliers_in_inputs_and_outputs_do_little_harm(name):
    x, y = samples(600)
    clean = error(fitted(name, x, y))
    y[::50], x[7::50, 0], y[21::50, 1] = 1e300, -1e9, 12
    assert error(fitted(name, x, y)) < 1.5 * clean + 0.03


@every
def test_units_do_not_matter(name):
    x, y = samples(200)
    converted = fitted(name, x * [1e-9, 1] + [0, 1e6], y * 1e-9)
    np.testing.assert_allclose(
        estimates(converted, QUERIES * [1e-9, 1] + [0, 1e6]) * 1e9, estimates(fitted(name, x, y)), atol=1e-4
    )


@every
def test_follows_a_shift_of_level_and_a_column_that_wakes(name):
    x, y = samples(1500)
    before = fitted(name, x[:300] * [0, 1] - 1000, y[:300] + 1e4)
    assert error(fitted(name, x[300:], y[300:], before)) < 0.4


@every
def test_missing_values(name):
    model = REGRESSIONS[name](2, 2)
    assert np.isnan(model.predict([0, 0])).all()
    model.learn([1, None], [4, np.nan])
    np.testing.assert_array_equal(model.predict([np.nan, 0]), [4, np.nan])
    x, y = samples(900)
    y[::3, 0], y[1::3, 1], x[5::100] = np.nan, np.inf, np.nan
    assert error(fitted(name, x, y)) < 0.3


@every
def test_resumes_exactly_in_constant_memory(name):
    x, y = samples(300)
    model, resumed = fitted(name, x[:150], y[:150]), REGRESSIONS[name](2, 2)
    shapes = {key: np.shape(value) for key, value in resumed.state().items()}
    resumed.restore(archive.loads(archive.dumps(model.state())))
    np.testing.assert_array_equal(*(estimates(fitted(name, x[150:], y[150:], one)) for one in (model, resumed)))
    assert {key: np.shape(value) for key, value in model.state().items()} == shapes


@every
@given(st.lists(st.tuples(*[st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0])] * 3), min_size=1, max_size=20))
def test_any_finite_samples_give_a_finite_estimate(name, rows):
    rows = np.array(rows)
    assert np.isfinite(estimates(fitted(name, rows[:, :2], rows[:, 2:]), rows[:, :2])).all()


def test_a_sample_of_the_wrong_length_is_refused_and_changes_nothing():
    model = fitted("linear", *samples(10))
    before = model.samples.copy()
    with pytest.raises(ValueError, match="y must hold 2 numbers"):
        model.learn([1, 2], [3])
    np.testing.assert_array_equal(model.samples, before)
