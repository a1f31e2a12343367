import numpy as np
import pytest

from tests.model.signals import points


@pytest.mark.parametrize(("expert", "span"), [("level", 15), ("long_level", 255)])
def test_levels_are_medians(expert, span):
    values = np.round(np.random.default_rng(0).normal(size=(400, 1)), 1)
    expected = [np.median(values[max(t + 1 - span, 0) : t + 1]) for t in range(400)]
    np.testing.assert_allclose(points(values, experts=[expert])[:, 0, 0], expected, atol=1e-6)
