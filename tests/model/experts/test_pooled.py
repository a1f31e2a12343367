import numpy as np

from streamforecast.model.experts import pooled
from streamforecast.model.learners import context_features
from tests.model.signals import numeric_slopes


def test_the_pooled_slopes_are_those_of_its_absolute_error():
    random, count = np.random.default_rng(0), pooled.ADVISERS
    batch, outputs = (
        random.normal(size=(1, 60 + 4 * count + 5)).astype(np.float32),
        random.normal(size=(1, 4 + 2 * count)),
    )
    batch[0, context_features.UPRIGHT], batch[0, -5], batch[0, -1] = -1, 2, np.nan
    advice, far = -batch[0, 60:-5].reshape(count, 4), np.linspace(0, 1, 4)

    def loss(outputs):
        near_shares, far_shares = outputs[0, 4:].reshape(2, count, 1)
        shares = 1 / count + pooled.ADVICE_GATE * (near_shares * (1 - far) + far_shares * far)
        return 2 * np.nansum(np.abs(outputs[0, :4] + (shares * advice).sum(0) - batch[0, -4:]))

    slopes = np.zeros(outputs.shape, np.float32)
    pooled._slopes(4, outputs.astype(np.float32), batch, slopes)
    np.testing.assert_allclose(slopes, numeric_slopes(loss, outputs, 1e-6), atol=1e-4)
