import numpy as np
import pytest

from streamforecast.core.simd import HALF
from streamforecast.model.experts.neural import marquardt, network
from streamforecast.model.experts.neural.network import (
    AREA,
    AREA_ROWS,
    FIRST_LAYER,
    HIDDEN,
    INPUTS,
    LEAD_IN,
    NEXT_STEP,
    PARAMETERS,
    Scaling,
)

SCALING = Scaling(0.2, 1.5, 0.4, 6, True)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def weights(rng):
    return rng.normal(0, 0.3, PARAMETERS).astype(np.float32)


def slow_outputs(weights, inputs):
    return weights[FIRST_LAYER:].reshape(2, HIDDEN) @ np.tanh(weights[:FIRST_LAYER].reshape(HIDDEN, INPUTS) @ inputs)


def slow_inputs(series, scaling):
    changes = np.diff(series)[::-1]
    volatility = 1 - network.LOCAL_SHARE + network.LOCAL_SHARE * np.abs(changes[:AREA_ROWS]).mean() / scaling.scale
    units = volatility * np.array([scaling.scale, min(scaling.spread, network.AREA_UNIT * scaling.scale)])
    level, energy = (series[-1] - scaling.centre) / scaling.spread, series[-1 - AREA_ROWS : -1].mean() - series[-1]
    inputs = np.r_[1, level, energy / units[AREA], changes[: scaling.delay - 1] / units[NEXT_STEP]]
    return np.pad(inputs, (0, INPUTS - len(inputs))), units


@pytest.mark.parametrize("output", [NEXT_STEP, AREA])
def test_jacobian_matches_finite_differences(rng, weights, output):
    inputs = rng.normal(size=(20, INPUTS)).astype(np.float32)
    jacobian = np.full((20, PARAMETERS), np.nan, np.float32)
    for row, x in enumerate(inputs):
        value = network.differentiate(weights, inputs, row, output, jacobian)
        assert value == pytest.approx(slow_outputs(weights, x)[output], abs=2e-4)
        above, below = (
            np.array([network.respond(weights + nudge, inputs, row, output) for nudge in nudges])
            for nudges in np.multiply.outer([3e-3, -3e-3], np.eye(PARAMETERS)).astype(np.float32)
        )
        np.testing.assert_allclose(jacobian[row], (above - below) / 6e-3, atol=1e-3)


def test_runs_recursively_as_a_slow_network_does(rng, weights):
    series, path = rng.normal(0, 0.3, 40), np.empty(LEAD_IN + 10)
    area = network.run(weights, series, SCALING, np.zeros(10), np.empty((1, INPUTS), np.float32), path)
    inputs, units = slow_inputs(series, SCALING)
    assert area == pytest.approx((slow_outputs(weights, inputs) * units)[AREA], abs=1e-3)
    for _ in range(10):
        inputs, units = slow_inputs(series, SCALING)
        series = np.append(series, series[-1] + (slow_outputs(weights, inputs) * units)[NEXT_STEP])
    np.testing.assert_allclose(path[LEAD_IN:], series[40:], atol=1e-3)


def test_recursion_cannot_run_away(rng, weights):
    series, path = rng.normal(size=40), np.empty(LEAD_IN + 1000)
    network.run(100 * weights, series, SCALING, np.zeros(1000), np.empty((1, INPUTS), np.float32), path)
    assert np.abs(path[LEAD_IN:] - series[-1]).max() == pytest.approx(network.PATH_REACH * SCALING.spread)


def drawn(series, measured, weights):
    batch = marquardt.new_patterns()
    marquardt.draw(series, measured, len(series), 100, SCALING, 3, weights, np.ones(2), batch)
    return batch


def test_the_newest_patterns_have_the_next_step_and_the_area_ahead_as_targets(rng, weights):
    series = rng.normal(0, 0.3, 200)
    batch = drawn(series, np.ones(200, bool), weights)
    for output, ahead in ((NEXT_STEP, 1), (AREA, AREA_ROWS)):
        inputs, units = slow_inputs(series[:-ahead], SCALING)
        np.testing.assert_allclose(batch.inputs[output], inputs, atol=1e-5)
        assert batch.targets[output] * units[output] == pytest.approx(series[-ahead:].mean() - series[-ahead - 1])


def test_a_filled_value_is_no_target(rng, weights):
    series, measured = rng.normal(0, 0.3, 200), np.arange(200) < 199
    batch, other = drawn(series, measured, weights), drawn(np.append(series[:-1], 50), measured, weights)
    assert batch.importance[NEXT_STEP] == 0 < batch.importance[AREA]
    np.testing.assert_array_equal(batch.targets, other.targets)
    assert not drawn(series, np.zeros(200, bool), weights).importance.any()


def packed(matrix):
    return np.concatenate([row[i // HALF * HALF :] for i, row in enumerate(matrix)], dtype=np.float32)


def test_steps_converge_on_the_solution_of_the_normal_equations(rng, weights):
    """An empty batch leaves the quadratic model alone, whose minimum is known."""
    root = rng.normal(size=(200, PARAMETERS))
    curvature, descent = (root.T @ root).astype(np.float32), rng.normal(0, 20, PARAMETERS).astype(np.float32)
    start, damping = network.initial_weights(), 1.0
    system = curvature + marquardt.WEIGHT_DECAY * np.eye(PARAMETERS)
    expected = weights + np.linalg.solve(system, descent - marquardt.WEIGHT_DECAY * (weights - start))
    for _ in range(100):
        damping = marquardt.improve(marquardt.new_patterns(), 1, packed(curvature), descent, start, weights, damping)
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    assert damping == marquardt.LEAST_DAMPING


def test_a_batch_adds_its_normal_equations_to_the_faded_ones(rng, weights):
    batch = drawn(rng.normal(0, 0.3, 200), np.ones(200, bool), weights)
    curvature, descent = packed(np.eye(PARAMETERS)), np.ones(PARAMETERS, np.float32)
    marquardt.absorb(batch, 3, 0.5, curvature, descent)
    weighted = batch.jacobian.T * batch.importance
    expected = packed(0.5 * np.eye(PARAMETERS) + weighted @ batch.jacobian)
    np.testing.assert_allclose(curvature, expected, rtol=2e-4, atol=1e-6)
    np.testing.assert_allclose(descent, 0.5 + weighted @ batch.errors, atol=1e-5)


def test_a_step_that_raises_the_true_loss_is_refused_and_damped(rng, weights):
    batch = drawn(rng.normal(0, 0.3, 200), np.ones(200, bool), weights)
    curvature, descent = np.zeros(marquardt.CURVATURE_SIZE, np.float32), np.zeros(PARAMETERS, np.float32)
    marquardt.absorb(batch, 3, 1.0, curvature, descent)
    start = weights.copy()
    batch.targets[:] += 100  # The linearised errors no longer tell the truth.
    assert marquardt.improve(batch, 3, curvature, descent, start, weights, 1.0) > 1
    np.testing.assert_array_equal(weights, start)
