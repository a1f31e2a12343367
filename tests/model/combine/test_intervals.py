import numpy as np
import pytest

from tests.model.signals import bands, model_for, waves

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


def test_a_long_horizon_is_right_between_its_anchors():
    values = waves(2000, 1, noise=0.1)
    point, lower, upper = bands(model_for(values, 96), values)[:, 1200:-96, :, 0]
    truth = np.lib.stride_tricks.sliding_window_view(values[1201:, 0], 96)
    assert np.abs(point - truth).mean(0).max() < 0.11
    assert ((lower <= truth) & (truth <= upper)).mean(0).min() > 0.8
