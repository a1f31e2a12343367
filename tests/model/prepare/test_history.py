from itertools import pairwise

import numpy as np
import pytest

from streamforecast.model.prepare.history import EDGES
from tests.model.signals import pushed


def test_history_keeps_its_values_boxes_and_scales_across_moves_of_its_buffer():
    values = np.random.default_rng(0).normal(size=(1024, 1))
    *_, history = pushed(values)
    series = values[:, 0]
    np.testing.assert_array_equal(history.recent(1024)[0], series)
    boxes = [series[-far:-near].mean() - series[-1] for near, far in pairwise(EDGES)]
    np.testing.assert_allclose(history.boxes[0] * history.swing, boxes, atol=1e-5)
    assert history.scale == pytest.approx(np.abs(np.diff(series[-513:])).mean())
    assert history.centre == pytest.approx(series[-512:].mean())
    assert history.spread == pytest.approx(max(np.abs(series[-512:] - history.centre).mean(), history.scale))
