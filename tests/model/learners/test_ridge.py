import numpy as np

from streamforecast.model.learners.ridge import Ridge
from tests.model.signals import pushed


def test_the_ridge_solves_its_normal_equations_and_ignores_outliers():
    random, ridge = np.random.default_rng(0), Ridge(1, 1, 8, memory=10_000, penalty=2.0)
    inputs, truth = random.normal(size=(3000, 8)), np.linspace(-1, 1, 8)
    values = np.append(0, inputs[:-1] @ truth + random.normal(size=2999) / 10 + 20 * (random.random(2999) < 0.03))

    def calls(history):
        def describe():
            ridge.inputs[0], history.swing[:], out[:] = inputs[history.steps - 1], 1, 0

        out = np.zeros((1, 1))
        return describe, *ridge.calls(history, out)

    list(pushed(values[:, None], calls))
    state = ridge.arrays
    gram = state.gram[0] + np.diag(2.0 * np.diag(state.gram[0]) / state.samples[0])
    np.testing.assert_allclose(state.weights[0, :, 0], np.linalg.solve(gram, state.moments[0, :, 0]), atol=1e-3)
    np.testing.assert_allclose(state.weights[0, :, 0], truth, atol=0.03)
