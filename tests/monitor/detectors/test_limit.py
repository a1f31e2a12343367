import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks import alerts as benchmark
from benchmarks.crossings import peaks_ahead
from streamforecast import Expert, Forecaster, Monitor
from streamforecast.monitor.detectors import crossing
from streamforecast.monitor.estimates import exceedance
from tests.fixtures.monitors import changes, monitor_for, noise, related, story


class Line(Expert):
    def step(self, history, out):
        recent = history.recent(21)
        out[:] = recent[:, -1:] + (recent[:, -1:] - recent[:, :1]) / 20 * np.arange(1, out.shape[1] + 1)


@pytest.mark.parametrize("side", [1, -1])
def test_the_first_crossing_ever_is_announced_with_its_time(side):
    values = side * (np.arange(320)[:, None] / 10 + 0.03 * noise(320, 1))
    monitor = Monitor(Forecaster(["a"], experts=[Line]), {"a": (-30, 30)})
    (alert,) = changes(monitor, values)
    assert (alert.kind, alert.limit) == ("limit", 30 * side)
    assert 284 <= alert.since <= 293
    assert alert.since + alert.steps_ahead == pytest.approx(300, abs=2)
    assert alert.probability >= crossing.OPEN_AT


def test_probabilities_are_calibrated():
    values = benchmark.autoregressive(np.random.default_rng(0), 30_000, 0.95)
    monitor = monitor_for("a", {"a": (None, 3.0)})
    chance = np.array([monitor.update([value]).crossing[0] for value in values[:-12]])
    inside = (values[:-12] <= 3) & (np.arange(len(chance)) >= 200)
    chance, crossed = chance[inside], peaks_ahead(values, 12)[inside] > 3
    for low, high in (0, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 1):
        within = (low <= chance) & (chance < high)
        assert crossed[within].mean() == pytest.approx(chance[within].mean(), abs=0.06)


def test_the_online_regression_agrees_with_a_batch_fit():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(1500), rng.normal(size=(1500, 2))])
    happened = rng.random(1500) < 1 / (1 + np.exp(-features @ [-0.5, 0.9, 0.2]))
    weights, covariance = np.array(exceedance.SHORT_WEIGHTS), np.diag(exceedance.PRIOR_VARIANCES)
    path = []
    for sample, outcome in zip(features, happened, strict=True):
        exceedance.learn(weights, covariance, sample, outcome, 1.0, np.empty(3))
        path.append(weights.copy())
    batch = LogisticRegression(fit_intercept=False).fit(features, happened).coef_[0]
    np.testing.assert_allclose(np.mean(path[300:], 0), batch, atol=0.12)


def test_a_reading_that_hovers_at_the_limit_gives_one_alert():
    values = 0.1 * noise(400, 1)
    values[100:300] += 5
    assert story(changes(monitor_for("a", {"a": (None, 5)}), values)) == [
        ("limit", "a", None),
        ("limit", "a", "recovered"),
    ]


def test_a_reading_past_its_limit_alerts_even_on_the_first_row():
    report = monitor_for("ab", {"b": (0, None)}).update([1, -2.5])
    assert report.opened[0].message == "b reads -2.5, below its limit of 0."
    np.testing.assert_array_equal(report.crossing, [np.nan, 1])


def test_the_alert_quotes_the_reading_of_a_sensor_that_disagrees():
    values = related(1100)
    values[1000:, 0] += 10
    values[1050:, 0] = 99 + noise(50)[:, 0]
    alerts = changes(monitor_for("abc", {"a": (None, 60)}), values)
    assert next(alert.seen for alert in alerts if alert.kind == "limit") == values[1050, 0]


def test_removing_a_limit_closes_its_alert():
    monitor = monitor_for("a", {"a": (None, 1)})
    monitor.update([2])
    monitor.set_limits({})
    assert story(monitor.update([2]).changes) == [("limit", "a", "reset")]


@pytest.mark.parametrize("limits", [{"x": (0, 1)}, {"a": 5}, {"a": (2, 1)}, {"a": ("0", 1)}, {"a": (np.nan, 1)}])
def test_bad_limits_are_refused(limits):
    with pytest.raises(ValueError, match="limits"):
        monitor_for("a", limits)


def test_a_reading_between_rows_opens_the_alert_that_a_row_would():
    monitor = monitor_for("ab", {"a": (None, 5)})
    assert monitor.judge({"a": 1, "b": 9}, 10.0) == monitor.judge({"a": np.nan}, 15.0) == ()
    (alert,) = monitor.judge({"a": 6}, 20.0)
    assert (alert.seen, alert.since_time, alert.message) == (6, 20, "a reads 6, above its limit of 5.")
    for _ in range(30):  # The steps' means are inside, but the latest reading is not.
        assert monitor.judge({"a": 7}) == monitor.update([1, 0]).changes == ()
    assert story(alert for _ in range(20) for alert in monitor.judge({"a": 1})) == [("limit", "a", "recovered")]
    assert monitor.update([7, 0]).changes == ()


def test_a_muted_monitor_judges_in_silence():
    monitor = monitor_for("a", {"a": (None, 5)})
    monitor.mute()
    assert monitor.judge({"a": 6}) == ()
    monitor.unmute()
    assert story(monitor.update([1]).changes) == [("limit", "a", None)]


def test_a_breach_that_passed_while_muted_opens_nothing_until_it_returns():
    monitor = Monitor(Forecaster(["a"], experts=["last"]), {"a": (None, 5)})
    monitor.mute()
    monitor.update([9.0])
    monitor.unmute()
    assert monitor.judge({"a": 1.0}) == ()
    assert [alert.value for alert in monitor.judge({"a": 8.0})] == [8.0]


def test_a_long_horizon_is_judged_well_before_it_has_taught_much():
    """Wide intervals at each of 400 steps do not make a crossing likely, where the readings have never come near."""
    values = np.random.default_rng(0).uniform(-1, 1, (900, 1))
    monitor = Monitor(Forecaster(["a", "b"], 400, experts=["level"]), {"a": (None, 1.6), "b": (None, 0.9)})
    far, near = np.transpose([monitor.update([x, x]).crossing for (x,) in values][500:])
    assert np.median(far) < 0.2 < np.median(near)


def test_the_chance_at_any_step_matches_a_sum_by_hand():
    point, width = np.linspace(0, 2, 20), np.sqrt(np.arange(1, 21))
    each = 1 / (1 + np.exp(-3 * (point - 4) / width))
    others = np.delete(each / (2 * width**2), each.argmax())
    found = exceedance._step_chances((point, point - width, point + width), 4.0, 1.0, 3.0, np.empty(20))
    assert found == pytest.approx(1 - (1 - each.max()) * np.prod(1 - others))


def test_what_was_learned_follows_its_limit_when_others_come_and_go():
    values, monitors = noise(300), [monitor_for("ab", {"b": (None, 2)}) for _ in range(2)]
    for monitor in monitors:
        changes(monitor, values)
    monitors[1].set_limits({"a": (-9, 9), "b": (None, 2)})
    assert len({monitor.update([0, 0]).crossing[1] for monitor in monitors}) == 1


def test_a_limit_on_a_model_with_history_warns_from_the_first_row():
    values, model = np.arange(500)[:, None] / 10 + 0.03 * noise(500, 1), Forecaster(["a"], experts=[Line])
    model.learn(values[:-1])
    (alert,) = Monitor(model, {"a": (None, 50.4)}).update(values[-1]).opened
    assert alert.steps_ahead == pytest.approx(5, abs=1)
