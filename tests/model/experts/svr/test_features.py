import numpy as np
import pytest
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA

from streamforecast.core.program import Program
from streamforecast.model.experts.svr.features import (
    COMPONENTS,
    SOFT_LIMIT,
    UNIT_STEPS,
    WINDOW_ROWS,
    Features,
    new_windows,
    wavelet_basis,
)


def extractor(features):
    program = Program(features.calls(batch := new_windows(1, 1)))

    def extract(window, learn):
        batch.shapes[:], batch.levels[:], batch.slots[:] = window - window[-1], window[-1], 0 if learn else -1
        program.run()
        return batch.vectors[0, 0].copy()

    return extract


def plain_coefficients(windows, sizes):
    unit = (1 + np.minimum(np.abs(np.diff(windows)), SOFT_LIMIT)[:, -UNIT_STEPS:].mean(1, keepdims=True)) / 2
    details = [level[:, ::-1] / unit for level in pywt.wavedec(windows, "haar")[:0:-1]]
    standard = np.hstack([*details, windows[:, -1:]]) / sizes
    return wavelet_basis()[1] * standard / np.sqrt(1 + (standard / SOFT_LIMIT) ** 2)


@pytest.fixture(scope="module")
def trained():
    t = np.arange(4000)
    series = np.sin(t / 1.1) + np.sin(t / 2.3) + np.sin(t / 9) + 0.1 * np.random.default_rng(0).normal(size=len(t))
    features, windows = Features(1), sliding_window_view(series, WINDOW_ROWS)
    extract = extractor(features)
    for window in windows:
        extract(window, learn=True)
    return features, windows[-1000:]


def test_features_are_projections_of_pywavelets_coefficients(trained):
    features, windows = trained
    expected = plain_coefficients(windows, features.pca.sizes[0]) @ features.pca.components[0].T
    np.testing.assert_allclose([extractor(features)(window, learn=False) for window in windows], expected, atol=1e-5)


def test_components_span_what_scikit_learn_finds(trained):
    features, windows = trained
    coefficients, components = plain_coefficients(windows, features.pca.sizes[0]), features.pca.components[0]
    leading = PCA(6).fit(coefficients).components_
    np.testing.assert_allclose(components @ components.T, np.eye(COMPONENTS), atol=1e-5)
    assert np.linalg.norm(leading @ components.T, axis=1).min() > 0.999
    assert np.linalg.norm(leading @ Features(1).pca.components[0].T, axis=1).min() < 0.97


def test_an_outlier_gives_bounded_features(trained):
    assert np.linalg.norm(extractor(trained[0])(1e6 * (np.arange(WINDOW_ROWS) % 3), learn=False)) <= SOFT_LIMIT
