import numpy as np
import pytest

from streamforecast.model.experts.base import Setup
from streamforecast.model.experts.neural.expert import HOME_DELAY, SHORTEST_DELAY, Neural, effort, next_delay
from streamforecast.model.experts.neural.hurst import hurst
from streamforecast.model.experts.neural.network import LONGEST_DELAY, initial_weights
from tests.model.signals import model_for, points, pushed, relative_error, waves


def stepping(values, kind=Neural):
    """The expert after each row."""
    channels = values.shape[1]
    expert, out = kind(Setup(channels, 4)), np.zeros((channels, 4))
    return (expert for _ in pushed(values, lambda history: expert.calls(history, out)))


@pytest.mark.parametrize(
    ("away", "implied", "move"),
    [
        (0, 0.496, 0),
        (0, 0.504, 0),
        (0, 0.494, 1),
        (0, 0.506, -1),
        (2, 0.494, 0),  # Going further from home takes more,
        (2, 0.47, 1),
        (2, 0.506, -1),  # and coming back does not.
        (-2, 0.506, 0),
        (-2, 0.494, 1),
    ],
)
def test_the_criterion(away, implied, move):
    assert next_delay(HOME_DELAY + away, 1 - implied / 0.5) == HOME_DELAY + away + move


def test_the_delay_stays_within_its_bounds():
    assert next_delay(LONGEST_DELAY, 0.99) == LONGEST_DELAY
    assert next_delay(SHORTEST_DELAY, -9.0) == SHORTEST_DELAY


def test_training_and_the_hurst_check_run_on_every_row_and_the_delay_obeys():
    values, rows = waves(1000, 1, noise=0.8), []
    for expert in stepping(values):
        rows.append((*expert.arrays.exponents[0], expert.arrays.delay[0], *expert.arrays.weights[0]))
    rows = np.array(rows)[200:]
    (measured, direct, implied, delay), weights = rows.T[:4], rows[:, 4:]
    assert measured == pytest.approx([hurst(values[: t + 1, 0]) for t in range(200, 1000)], abs=1e-3)
    assert np.mean(np.diff(weights, axis=0).any(1)) > 0.99
    assert delay[1:].tolist() == list(map(next_delay, delay[:-1].astype(int), (1 - implied / direct)[1:]))
    assert set(np.diff(delay)) == {-1, 0, 1}
    assert np.isin(delay, (SHORTEST_DELAY, LONGEST_DELAY)).mean() < 0.02


def test_a_change_of_delay_keeps_the_weights():
    rows = np.array([(expert.arrays.delay[0], *expert.arrays.weights[0]) for expert in stepping(waves(800, 1, 0.8))])[
        300:
    ]
    moved, weights = np.flatnonzero(np.diff(rows[:-1, 0])), rows[:, 1:]
    learned = np.linalg.norm(weights[moved] - initial_weights(), axis=1)
    assert len(moved) > 10
    assert np.mean(np.linalg.norm(weights[moved + 2] - weights[moved], axis=1) / learned) < 0.15


def test_patterns_and_iterations_follow_the_exponent():
    assert [effort(exponent) for exponent in (0.2, 0.6, 0.9)] == [(3, 1), (2, 1), (2, 2)]


def test_the_energy_and_the_adaptive_delay_can_be_switched_off():
    class Plain(Neural):
        energy = False

    class Fixed(Neural):
        direction = 0

    values = waves(300, 1, noise=0.8)
    assert {expert.arrays.delay[0] for expert in stepping(values, Fixed)} == {HOME_DELAY}
    assert not np.allclose(points(values, experts=[Plain]), points(values, experts=[Fixed]), atol=0.01)


def test_the_forecast_shows_each_channels_exponent_and_delay():
    noise = np.random.default_rng(0).normal(size=301)
    values = np.column_stack((np.diff(noise), noise[1:]))
    model = model_for(values, experts=["neural"])
    forecast = [model.update(row) for row in values][-1]
    assert forecast.hurst == pytest.approx([0, 0.5], abs=0.15)
    assert ((forecast.delay >= SHORTEST_DELAY) & (forecast.delay <= LONGEST_DELAY)).all()


def test_learns_a_map_that_no_linear_model_can():
    values = np.full((2000, 1), 0.3)
    for t in range(1, 2000):
        values[t] = 4 * values[t - 1] * (1 - values[t - 1])  # Uncorrelated: a linear model scores about 0.77.
    assert relative_error(points(values, 1, experts=["neural"]), values) < 0.2


def test_is_useful_from_35_values():
    values = waves(50, 4)
    ahead = points(values[:35], 15, experts=["neural"])[-1]
    assert np.abs(ahead - values[35:]).mean() < 0.75 * np.abs(values[34] - values[35:]).mean()


def test_stays_accurate_on_noiseless_signals():
    """Their curvature is singular, which is where float32 would fail."""
    t = np.arange(20_000.0)
    values = np.column_stack((np.sin(t / 5), t, t % 2))
    assert (relative_error(points(values, 3, experts=["neural"]), values) < 0.2).all()


def test_beats_the_last_value_on_real_recordings(real_data):
    for name in ("skab_pump", "etth1", "foetal_ecg"):
        values = np.genfromtxt(real_data / "recordings" / f"{name}.csv", delimiter=",", skip_header=1, max_rows=2000)
        values = values[:, np.isfinite(values).all(0)]
        assert np.mean(relative_error(points(values, experts=["neural"]), values, 800)) < 0.95, name
