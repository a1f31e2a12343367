import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core.kernel import exp_negative, fade_and_add, short_dot
from streamforecast.core.simd import HALF


@given(st.floats(0, 1e6, width=32))
def test_exp_negative(x):
    assert exp_negative(np.float32(x)) == pytest.approx(np.exp(-x), abs=2e-5)


@given(st.integers(0, 1000), st.integers(1, 10))
def test_vectors_do_what_numpy_does(seed, lanes):
    left, right = np.random.default_rng(seed).normal(size=(2, lanes * HALF)).astype(np.float32)
    assert short_dot(left, right) == pytest.approx(left @ right, abs=1e-4)
    expected = 0.9 * left - 2 * right
    fade_and_add(left, right, -2.0, 0.9)
    np.testing.assert_allclose(left, expected, atol=1e-5)
