import numpy as np
import pytest
from sklearn.decomposition import FastICA

from streamforecast.model.experts.svr.separation import BUFFER, LARGEST_TURN, Separation
from streamforecast.model.experts.svr.whitening import ICA_GROUP
from tests.model.signals import pushed

MIXING = np.array([[1.0, 0.6, -0.4], [0.5, -1.0, 0.7], [0.8, 0.3, 1.0]])


def independent(rows, seed=0):
    """A sine, uniform noise and a walk with heavy tails: two sub-Gaussian sources and a super-Gaussian one."""
    rng = np.random.default_rng(seed)
    return np.column_stack([np.sin(np.arange(rows) / 3), rng.uniform(-1, 1, rows), rng.laplace(size=rows).cumsum() / 4])


def separate(values):
    """The last separation, and the sources, mixing and unmixing after each row."""
    separation, fills, shown = Separation(values.shape[1]), np.zeros(values.shape[1]), []
    for history in pushed(values, separation.calls, fills=fills):
        fills[:] = history.recent(1)[:, 0]
        shown.append({name: make(array.copy()) for name, (array, make) in separation.shown().items()})
    return separation, *(np.array([step[name] for step in shown]) for name in ("sources", "mixing", "unmixing"))


def likeness(found, true):
    """The correlation of each found source's changes with each true one's."""
    return np.corrcoef(np.diff(found, axis=0).T, np.diff(true, axis=0).T)[: found.shape[1], found.shape[1] :]


def test_recovers_known_sources():
    true = independent(1500)
    values = true @ MIXING.T
    _, sources, mixing, unmixing = separate(values)
    assert np.abs(likeness(values, true)).max(0).min() < 0.5
    assert np.abs(likeness(values @ unmixing[-1].T, true)).max(0).min() > 0.97
    assert np.abs(likeness(sources[-500:], true[-500:])).max(0).min() > 0.95
    np.testing.assert_allclose(mixing[-1] @ unmixing[-1], np.eye(3), atol=1e-9)


def test_recovers_sources_whose_rare_jumps_sometimes_coincide():
    t = np.arange(3000)
    true = np.column_stack([np.sin(t / 8.3), np.sign(np.sin(t / 13.1)), t % 57 / 28])
    sources = separate(true @ np.array([[1, 1, 1], [0.5, 2, 1], [1.5, 1, 2]]).T)[1]
    assert np.abs(np.corrcoef(sources[-1000:].T, true[-1000:].T)[:3, 3:]).max(0).min() > 0.97


def test_settles_where_scikit_learn_does():
    steps = np.random.default_rng(1).uniform(-1, 1, (BUFFER, 3)) @ MIXING.T
    steps -= steps.mean(0)
    unmixing = separate(np.tile(steps, (4, 1)).cumsum(0))[3][-1]
    reference = FastICA(fun="cube", whiten="unit-variance", tol=1e-10, max_iter=1000, random_state=0).fit(steps)
    match = np.abs(unmixing @ reference.mixing_)
    np.testing.assert_allclose(match[np.argsort(match.argmax(1))], np.eye(3), atol=2e-3)


def test_tracks_a_turning_mixture_and_keeps_order_and_sign():
    true, angle = independent(6000)[:, :2], np.linspace(0.4, 0.4 + np.pi / 2, 6000)
    true[:, 0] *= 3
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    sources = separate(np.einsum("cst,ts->tc", turn, true))[1]
    stretches = np.array([likeness(sources[t : t + 500], true[t : t + 500]) for t in range(1000, 6000, 500)])
    assert (np.sum(stretches * np.round(stretches[0]), axis=2) > 0.97).all()


def test_gaussian_sources_do_not_jump():
    values = np.random.default_rng(0).normal(size=(1500, 3)) @ MIXING.T
    _, _, mixing, unmixing = separate(values)
    assert np.abs(unmixing[601:] @ mixing[600:-1] - np.eye(3)).max() < 2 * LARGEST_TURN


def test_whitens_to_the_numerical_rank():
    one, other = (independent(1200) @ MIXING.T)[:, :2].T
    values = np.column_stack([one, other, one, one - 2 * other, np.full(1200, 7.0)])
    _, sources, mixing, unmixing = separate(values)
    assert np.abs(sources).max() < 1e3
    changes = np.diff(values[-BUFFER:], axis=0)
    variances = np.linalg.eigvalsh(np.cov(unmixing[-1] @ changes.T))
    np.testing.assert_allclose(variances, [0, 0, 0, 1, 1], atol=0.1)
    np.testing.assert_allclose(changes @ (mixing[-1] @ unmixing[-1]).T, changes, atol=1e-4)


@pytest.mark.parametrize("fault", ["missing", "stuck"])
def test_a_failed_channel_leaves_the_mixture_and_comes_back(fault):
    values = independent(2000) @ MIXING.T
    values[800:1200, 1] = np.nan if fault == "missing" else values[799, 1]
    _, _, mixing, unmixing = separate(values)
    assert (unmixing[[790, -1]] != 0).all()
    assert (unmixing[1190] != 0).tolist() == [[True, False, True], [False, True, False], [True, False, True]]
    np.testing.assert_allclose(mixing[1190] @ unmixing[1190], np.eye(3), atol=1e-9)


def test_a_wide_stream_is_separated_in_groups():
    true = np.random.default_rng(0).uniform(-1, 1, (1200, ICA_GROUP + 3)).cumsum(0)
    values = true.copy()
    values[:, ICA_GROUP:] = true[:, ICA_GROUP:] @ MIXING.T
    _, _, mixing, unmixing = separate(values)
    assert not unmixing[-1, :ICA_GROUP, ICA_GROUP:].any()
    assert np.abs(likeness(values @ unmixing[-1].T, true)).max(0).min() > 0.95
    np.testing.assert_allclose(mixing[-1] @ unmixing[-1], np.eye(ICA_GROUP + 3), atol=1e-9)
