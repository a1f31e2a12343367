"""The shared kernels, each against a slow and obvious twin."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamforecast.core.kernel import exp_negative, fade_and_add, short_dot
from streamforecast.core.simd import LANES
from streamforecast.model.combine import intervals
from streamforecast.model.experts import pooled
from streamforecast.model.experts.analog import search
from streamforecast.model.learners import context_features, matmul, outcomes, perceptron
from streamforecast.model.learners.knots import Anchors, between
from streamforecast.model.learners.replay_buffer import Lessons
from streamforecast.model.learners.ridge import Ridge
from streamforecast.model.prepare.history import EDGES, History
from tests.model.signals import points

f32 = np.float32
seeds = st.integers(0, 1000)


def pushed(values):
    """Yields the history after each row."""
    history = History(values.shape[1])
    for row in values:
        history.push(row, np.zeros(len(row)))
        yield history


def numeric_slopes(loss, at, step):
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(loss(at + nudge) - loss(at - nudge)) / (2 * step) for nudge in nudges], at.shape)


@given(st.floats(0, 1e6, width=32))
def test_exp_negative(x):
    assert exp_negative(f32(x)) == pytest.approx(np.exp(-x), abs=2e-5)


@given(st.integers(1, 1000))
def test_anchors_span_the_horizon_and_interpolate_linearly(horizon):
    ahead, places = Anchors(horizon).ahead, Anchors(horizon).places
    assert (ahead[0], ahead[-1]) == (1, horizon)
    assert (np.diff(ahead) > 0).all()
    np.testing.assert_allclose([between(ahead * 2.0, place) for place in places], 2 * np.arange(1, horizon + 1))


@given(st.integers(1, 1000), st.integers(0, 10**6))
def test_each_forecast_is_settled_by_the_row_that_it_is_scored_at(horizon, origin):
    anchors = Anchors(horizon)
    scored = anchors.scored(origin)
    assert [anchors.settled(origin + ahead)[a] for a, ahead in enumerate(scored)] == scored.tolist()
    assert 1 <= scored.min() <= scored.max() <= horizon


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


def test_history_repairs_a_spike_and_keeps_a_shift():
    values = np.random.default_rng(0).normal(size=(200, 2))
    values[-5, 0] = values[-5:, 1] = 1000
    *_, history = pushed(values)
    assert history.recent(5)[:, 0].tolist() == [(values[-6, 0] + values[-4, 0]) / 2, 1000]
    assert history.measured[:, history.end - 5].tolist() == [False, True]


@pytest.mark.parametrize(("expert", "span"), [("level", 15), ("long_level", 255)])
def test_levels_are_medians(expert, span):
    values = np.round(np.random.default_rng(0).normal(size=(400, 1)), 1)
    expected = [np.median(values[max(t + 1 - span, 0) : t + 1]) for t in range(400)]
    np.testing.assert_allclose(points(values, experts=[expert])[:, 0, 0], expected, atol=1e-6)


@given(seeds)
def test_the_chosen_are_the_best_winners_of_their_heats(seed):
    random, heats = np.random.default_rng(seed), search.HEATS
    own, shared = random.integers(0, 2**10, (2, search.SEARCHED)).astype(f32) / 2**10
    real, winners = random.random(len(own)) < 0.9, np.zeros(heats, np.int32)
    lags, weights = np.zeros(search.NEIGHBOURS, np.int64), np.zeros(search.NEIGHBOURS, f32)
    search.run_heats(own, f32(0.25), shared, f32(0.75), real, winners)
    search.choose(winners, lags, weights)
    ranked = sorted(np.flatnonzero(real), key=lambda j: 0.25 * own[j] + 0.75 * shared[j])
    best = [next(j for j in ranked if j % heats == heat) for heat in dict.fromkeys(j % heats for j in ranked)]
    assert (search.OLDEST - lags).tolist() == best[: len(lags)]
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert (np.diff(weights) <= 0).all()


@pytest.mark.parametrize("period", [24, 37])
def test_lookalikes_are_whole_periods_away(period):
    random, found = np.random.default_rng(0), search.Lookalikes(2)
    values = np.tile(random.normal(size=(period, 2)), (40, 1)) + random.normal(size=(40 * period, 2)) / 20
    lags = [found.step(history)[0] for history in pushed(values)][-1]
    assert (lags % period == 0).all()


@given(seeds)
def test_the_smooth_median_has_no_more_absolute_error_than_the_mean(seed):
    random, summary = np.random.default_rng(seed), np.zeros((3, LANES), f32)
    values, weights = random.exponential(size=(32, LANES)).astype(f32) ** 2, random.random((32, LANES), f32)
    outcomes.weighted_median(values, weights, summary)
    median, below, above = summary
    assert below == pytest.approx(np.average(np.maximum(median - values, 0), 0, weights), rel=1e-4)
    assert above == pytest.approx(np.average(np.maximum(values - median, 0), 0, weights), rel=1e-4)
    assert (below + above <= np.average(np.abs(values - np.average(values, 0, weights)), 0, weights)).all()


def followed(series, lags):
    out, scratch = np.zeros(12), outcomes.new_scratch(len(lags))
    measured, weights = np.ones(len(series), bool), np.ones(len(lags), f32)
    outcomes.follow(series, measured, np.array(lags), weights, 1.0, scratch, out, np.zeros((2, 12)))
    return out


@pytest.mark.parametrize("lag", [5, 10, 15, 20])
def test_a_precedent_shorter_than_the_horizon_goes_round_with_its_trend(lag):
    line = np.arange(60) + np.arange(60) % 5 * 3.0
    np.testing.assert_allclose(followed(line[:48], [lag]), line[48:], rtol=1e-6)


def test_precedents_that_scale_with_their_level_are_scaled_to_the_present():
    dusk = np.maximum(1 - np.arange(20) / 6, 0)
    days = np.concatenate([sunshine * dusk for sunshine in [*np.linspace(10, 20, 20), 6]])
    np.testing.assert_allclose(followed(days[:-19], range(20, 401, 20)), days[-19:-7], atol=0.25)


@given(seeds, st.integers(1, 10))
def test_lanes_do_what_numpy_does(seed, lanes):
    left, right = np.random.default_rng(seed).normal(size=(2, lanes * LANES)).astype(f32)
    assert short_dot(left, right) == pytest.approx(left @ right, abs=1e-4)
    expected = 0.9 * left - 2 * right
    fade_and_add(left, right, -2.0, 0.9)
    np.testing.assert_allclose(left, expected, atol=1e-5)


def test_the_ridge_solves_its_normal_equations_and_ignores_outliers():
    random, ridge = np.random.default_rng(0), Ridge(1, 1, 8, memory=10_000, penalty=2.0)
    inputs, truth = random.normal(size=(3000, 8)), np.linspace(-1, 1, 8)
    values = np.append(0, inputs[:-1] @ truth + random.normal(size=2999) / 10 + 20 * (random.random(2999) < 0.03))
    for history, row in zip(pushed(values[:, None]), inputs, strict=True):
        ridge.inputs[0], history.swing[:] = row, 1
        ridge.step(history, np.zeros((1, 1)))
    gram = ridge.gram[0] + np.diag(2.0 * np.diag(ridge.gram[0]) / ridge.totals[0, 1])
    np.testing.assert_allclose(ridge.weights[0, :, 0], np.linalg.solve(gram, ridge.moments[0, :, 0]), atol=1e-3)
    np.testing.assert_allclose(ridge.weights[0, :, 0], truth, atol=0.03)


def test_the_perceptron_and_its_gradient():
    random, network = np.random.default_rng(0), perceptron.Perceptron(3, 5, 2, decay=0.0)
    network.weights[:] = random.normal(size=network.weights.shape) / 3
    batch, slopes = (random.normal(size=(perceptron.BATCH, n)).astype(f32) for n in (5, 2))
    channels = np.arange(perceptron.BATCH) % 3

    def outputs(weights):
        first, second, third, biases = np.split(weights, [5, 37, 39])
        hidden = np.maximum(batch / (1 + abs(batch) / 6) @ first + perceptron.BIAS_GAIN * biases[channels], 0)
        return np.maximum(hidden @ second, 0) @ third.T

    np.testing.assert_allclose(network.attempt(batch, channels), outputs(network.weights), atol=1e-4)
    expected = numeric_slopes(lambda weights: (outputs(weights) * slopes).sum(), network.weights.astype(float), 1e-6)
    network.learn(slopes, channels)
    np.testing.assert_allclose(network._gradient, expected, atol=1e-3)


@given(seeds, st.integers(1, 9), st.integers(1, 40))
def test_the_products_are_those_of_numpy(seed, rows, inner):
    random = np.random.default_rng(seed)
    left, right = random.normal(size=(rows, inner)).astype(f32), random.normal(size=(inner, matmul.WIDTH)).astype(f32)
    wide, narrow = np.empty((rows, matmul.WIDTH), f32), np.empty_like(left)
    matmul.multiply(left, right, wide)
    matmul.multiply_transposed(wide, right, narrow)
    np.testing.assert_allclose(wide, left @ right, atol=1e-4)
    np.testing.assert_allclose(narrow, wide @ right.T, atol=1e-3)


def test_the_pooled_slopes_are_those_of_its_absolute_error():
    random, count = np.random.default_rng(0), pooled.COUNT
    batch, outputs = random.normal(size=(1, 60 + 4 * count + 5)).astype(f32), random.normal(size=(1, 4 + 2 * count))
    batch[0, context_features.UPRIGHT], batch[0, -5], batch[0, -1] = -1, 2, np.nan
    advice, far = -batch[0, 60:-5].reshape(count, 4), np.linspace(0, 1, 4)

    def loss(outputs):
        near_shares, far_shares = outputs[0, 4:].reshape(2, count, 1)
        shares = 1 / count + pooled.GATE * (near_shares * (1 - far) + far_shares * far)
        return 2 * np.nansum(np.abs(outputs[0, :4] + (shares * advice).sum(0) - batch[0, -4:]))

    np.testing.assert_allclose(
        pooled._slopes(outputs.astype(f32), batch), numeric_slopes(loss, outputs, 1e-6), atol=1e-4
    )


def test_the_interval_slopes_are_those_of_the_pinball_loss():
    random, knots = np.random.default_rng(0), np.array([0, 0.5, 2, 3], f32)
    batch, outputs = 2 * random.normal(size=(1, 40 + 2 * 2 * 4 + 4)).astype(f32), random.normal(size=(1, 2 * 7))
    batch[0, context_features.UPRIGHT], batch[0, 40 + intervals.LIVELINESS] = 1, 0

    def loss(outputs):
        total = 0
        for sign, own, hints in zip((-1, 1), outputs.reshape(2, 7), batch[0, 40:-4].reshape(2, 2, 4), strict=True):
            raw = np.interp(knots, range(4), own[:4]) + own[4] + intervals.GATE * own[5:] @ hints
            raw = intervals.GAIN * raw + 1 - intervals.SOFTNESS / 4
            width = raw + np.sqrt(raw**2 + intervals.SOFTNESS)
            total += (0.05 * width + np.maximum(sign * batch[0, -4:] - width, 0)).sum()
        return total

    slopes = intervals._slopes(outputs.astype(f32), batch, 40, knots, 2.0, 0.05)
    np.testing.assert_allclose(slopes, numeric_slopes(loss, outputs, 1e-6), atol=1e-4)


def test_a_lesson_holds_only_what_has_been_measured_since():
    values = np.arange(1.0, 41)[:, None]
    values[::7] = np.nan
    lessons, network, drawn = Lessons(1, Anchors(3), 1, 0, 0), perceptron.Perceptron(1, 33, 1, 0.0), []

    def slopes(outputs, batch):
        drawn.extend((now, *lesson) for lesson in batch[:, [21, -3, -1]] * batch[:, [context_features.UPRIGHT]])
        return outputs

    for now, history in enumerate(pushed(values)):
        lessons.settle(history)
        lessons.signed[:], lessons.centres[:], lessons.units[:] = (now / 16) ** 2, values[now], 1
        lessons.keep(history)
        lessons.teach(network, history, slopes, draws=8)
    assert len(drawn) > 200
    for now, stamp, *targets in drawn:
        then = round(16 * stamp**0.5)
        known = [ahead if then + ahead <= now and then % 7 and (then + ahead) % 7 else np.nan for ahead in (1, 3)]
        np.testing.assert_allclose(targets, known, rtol=0.05)
