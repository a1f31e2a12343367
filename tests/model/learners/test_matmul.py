import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.model.learners import matmul


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 40))
def test_the_products_are_those_of_numpy(seed, rows, inner):
    random = np.random.default_rng(seed)
    left, right = (
        random.normal(size=(rows, inner)).astype(np.float32),
        random.normal(size=(inner, matmul.WIDTH)).astype(np.float32),
    )
    wide, narrow = np.empty((rows, matmul.WIDTH), np.float32), np.empty_like(left)
    matmul.multiply(left, right, wide)
    matmul.multiply_transposed(wide, right, narrow)
    np.testing.assert_allclose(wide, left @ right, atol=1e-4)
    np.testing.assert_allclose(narrow, wide @ right.T, atol=1e-3)
