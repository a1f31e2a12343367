import numpy as np
import pytest

from streamforecast.model.combine import intervals
from streamforecast.model.learners import context_features
from tests.model.signals import bands, model_for, numeric_slopes, waves

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(2500, 2))
BUSY = np.arange(2500)[:, None] % 48 < 24


def scored(values, **options):
    """Whether each interval of the last 1,500 rows held the value four steps on, and its width."""
    _, lower, upper = bands(model_for(values, **options), values)[:, -1504:-4, 3]
    return (lower <= values[-1500:]) & (values[-1500:] <= upper), upper - lower


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_coverage_is_the_level(level):
    assert scored(waves(2500), level=level)[0].mean() == pytest.approx(level, abs=0.1 * (1 - level) + 0.007)


@pytest.mark.parametrize(
    "values",
    [NOISE.cumsum(0), RANDOM.standard_t(2, NOISE.shape), np.round(NOISE.cumsum(0) / 3), np.exp(NOISE)],
    ids=["walk", "heavy tails", "quantised", "skewed"],
)
def test_coverage_holds_on_any_kind_of_error(values):
    assert 0.87 <= scored(values)[0].mean() <= 0.94


def test_widths_are_nearly_the_least_possible():
    assert scored(NOISE)[1].mean() < 1.06 * 2 * 1.645


def test_widths_foresee_the_noisy_part_of_a_season():
    width, busy = scored(NOISE * np.where(BUSY, 1, 0.1) + 5 * BUSY)[1], BUSY[-1500:, 0]
    assert width[busy].mean() > 4 * width[~busy].mean()


def test_widths_recover_from_a_spike():
    values = NOISE.copy()
    values[-200, 0] = 1e12
    assert scored(values)[1][-100:].mean() < 1.3 * 2 * 1.645


@pytest.mark.parametrize("every", [2, 5, 20])
def test_a_channel_that_reports_only_every_few_rows_is_covered(every):
    truth = NOISE.cumsum(0)
    values = np.where(np.arange(len(truth))[:, None] % every, np.nan, truth)
    _, lower, upper = bands(model_for(values), values)[:, -1501:-1, 0]
    assert ((lower <= truth[-1500:]) & (truth[-1500:] <= upper)).mean() > 0.87


def test_a_channel_that_wakes_from_a_long_rest_is_soon_covered():
    values = waves(9000, 1)
    values[1000:7400] = 0
    assert scored(values)[0][:700].mean() > 0.83


def test_a_long_horizon_is_right_between_its_knots():
    values = waves(2000, 1, noise=0.1)
    point, lower, upper = bands(model_for(values, 96), values)[:, 1200:-96, :, 0]
    truth = np.lib.stride_tricks.sliding_window_view(values[1201:, 0], 96)
    assert np.abs(point - truth).mean(0).max() < 0.11
    assert ((lower <= truth) & (truth <= upper)).mean(0).min() > 0.8


def test_the_interval_slopes_are_those_of_the_pinball_loss():
    random, controls = np.random.default_rng(0), np.array([0, 0.5, 2, 3], np.float32)
    batch, outputs = 2 * random.normal(size=(1, 40 + 2 * 2 * 4 + 4)).astype(np.float32), random.normal(size=(1, 2 * 7))
    batch[0, context_features.UPRIGHT], batch[0, 40 + intervals.VOLATILITY] = 1, 0

    def loss(outputs):
        total = 0
        for sign, own, hints in zip((-1, 1), outputs.reshape(2, 7), batch[0, 40:-4].reshape(2, 2, 4), strict=True):
            raw = np.interp(controls, range(4), own[:4]) + own[4] + intervals.HINT_GATE * own[5:] @ hints
            raw = intervals.WIDTH_GAIN * raw + 1 - intervals.SOFTNESS / 4
            width = raw + np.sqrt(raw**2 + intervals.SOFTNESS)
            total += (0.05 * width + np.maximum(sign * batch[0, -4:] - width, 0)).sum()
        return total

    slopes, model = np.zeros((1, 14), np.float32), intervals.WidthModel(controls, 40, 2.0, 0.05)
    intervals._slopes(model, outputs.astype(np.float32), batch, slopes)
    np.testing.assert_allclose(slopes, numeric_slopes(loss, outputs, 1e-6), atol=1e-4)
