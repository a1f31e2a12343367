import numpy as np
import pytest

from streamforecast.model.regressions import REGRESSIONS
from streamforecast.monitor.estimates import peers
from tests.fixtures.monitors import changes, monitor_for, noise, related, story


def test_the_fit_matches_least_squares_on_the_peers_that_it_chose():
    values = noise(1500, 9)
    values[:, 1] += 0.7 * values[:, 2]
    values[:, 0] = 3 + 2 * values[:, 1] - values[:, 2] + 0.5 * values[:, 7] + 0.1 * values[:, 0]
    moments, covariance = peers.moments(9), np.zeros((9, 9))
    moments["seen"] = 100
    for row in values:
        moments["value"] = row
        peers.learn(moments, covariance)
    np.testing.assert_allclose(covariance, np.cov(values.T, bias=True), atol=1e-9)

    chosen, slopes = np.zeros(peers.PEERS, int), np.zeros(peers.PEERS)
    unexplained = peers.fit(0, moments, covariance, chosen, slopes)
    assert sorted(chosen) == [-1, 1, 2, 7]
    inputs = np.column_stack([values[:, chosen[:3]], np.ones(len(values))])
    solution, squares, *_ = np.linalg.lstsq(inputs, values[:, 0])
    np.testing.assert_allclose([*slopes[:3], unexplained], [*solution[:3], squares[0] / len(values)])
    assert peers.estimate(0, moments, chosen, slopes) == pytest.approx(inputs[-1] @ solution)


@pytest.mark.parametrize("channels", [2, 3, 20])
def test_only_the_biased_sensor_is_blamed_and_its_estimate_stays_true(channels):
    truth = related(1600, channels)
    values = truth.copy()
    values[1000:1400, 1] += 8
    monitor = monitor_for([f"c{c}" for c in range(channels)])
    reports = [monitor.update(row) for row in values]
    alerts = [alert for report in reports for alert in report.changes if alert.kind == "disagreement"]
    assert story(alerts) == [("disagreement", "c1", None), ("disagreement", "c1", "recovered")]
    assert alerts[0].seen - alerts[0].expected == pytest.approx(8, abs=1.5)
    assert reports[1300].values[1] == values[1300, 1]
    np.testing.assert_allclose([report.estimates[1] for report in reports[1050:1400]], truth[1050:1400, 1], atol=1.5)


def test_sensors_that_go_astray_together_share_an_alert_and_a_later_one_has_its_own():
    values = related(1800, 8)
    values[1000:1600, :2] += [8, -8]
    values[1300:1600, 5] += 8
    alerts = [alert for alert in changes(monitor_for("abcdefgh"), values) if alert.kind == "disagreement"]
    assert len(alerts) == 4
    assert sorted(sorted(alert.channels) for alert in alerts if alert.closed) == [["a", "b"], ["f"]]


def test_a_disagreement_that_keeps_coming_back_keeps_alerting():
    values = related(5000)
    values[2000:, 0] += 3 * (np.arange(3000) % 600 < 200)
    alerts = [alert for alert in changes(monitor_for("abc"), values) if alert.kind == "disagreement"]
    assert [alert.closed for alert in alerts] == [None, "recovered"] * 5


def test_the_estimate_goes_on_after_a_disagreement_is_accepted():
    values, monitor = related(800), monitor_for("abc")
    values[700:, 0] += 8
    changes(monitor, values[:750])
    assert ("disagreement", "a", "accepted") in story(monitor.accept())
    np.testing.assert_allclose([monitor.update(row).estimates[0] for row in values[750:]], values[750:, 0], atol=10)


def test_a_slow_drift_is_caught_and_in_the_end_accepted():
    values = related(3500)
    values[1000:, 2] += np.minimum(np.arange(2500) / 100, 8)
    alerts = changes(monitor_for("abc"), values)
    assert story(alerts) == [("disagreement", "c", None), ("disagreement", "c", "accepted")]
    assert alerts[0].since < 1400


@pytest.mark.parametrize("virtual", REGRESSIONS)
def test_any_regression_stands_in_for_a_missing_sensor(virtual):
    truth = related(700)
    values = truth.copy()
    values[600:, 0] = np.nan
    monitor = monitor_for("abc", virtual=virtual)
    reports = [monitor.update(row) for row in values]
    errors = [report.values[0] for report in reports[600:]] - truth[600:, 0]
    assert np.abs(errors).mean() < 0.25 * truth[:, 0].std()
    assert {alert.kind for report in reports for alert in report.alerts} == {"silent"}


def test_a_curved_relation_is_watched_by_a_curved_regression():
    a = np.random.default_rng(0).uniform(-1, 1, 1000)
    values = np.column_stack([a, a**2 + 0.01 * noise(1000)[:, 0]])
    values[900:, 1] += 0.2
    assert story(changes(monitor_for("ab", virtual="glm"), values)) == [("disagreement", "b", None)]


def test_a_sensor_that_goes_and_comes_back_is_only_silent():
    values = related(3000, 2, seed=1)
    values[1000:1800, 1] = np.nan
    values[np.random.default_rng(0).random(values.shape) < 0.05] = np.nan
    assert story(changes(monitor_for("ab"), values)) == [("silent", "b", None), ("silent", "b", "recovered")]


def test_a_bursty_channel_that_the_others_say_nothing_of_never_disagrees():
    values = noise(3000, 3)
    for start, length in (40, 2), (800, 2), (1500, 30), (1700, 10), (2200, 300):
        values[start : start + length, 0] += 1000
    assert "disagreement" not in [alert.kind for alert in changes(monitor_for("abc"), values)]


def test_there_is_no_estimate_without_other_channels_or_when_switched_off():
    for monitor in monitor_for("a"), monitor_for("abc", virtual=None):
        reports = [monitor.update(row) for row in related(100, len(monitor.model.channels))]
        assert np.isnan(reports[-1].estimates).all()


def test_accepting_one_sensors_change_leaves_every_estimate_sound():
    values, monitor = related(2200, 4), monitor_for("abcd")
    values[1500:, 0] += 8
    changes(monitor, values[:1550])
    monitor.accept()
    estimates = np.array([monitor.update(row).estimates for row in values[1550:]])
    assert np.abs(estimates - values[1550:]).max() < 1.5


def test_a_disagreement_is_accepted_in_time_though_its_peers_come_and_go():
    values = related(2600)
    values[1000:, 0] += 8
    values[1050::2, 1:] = np.nan
    alerts = [alert for alert in changes(monitor_for("abc"), values) if alert.kind == "disagreement"]
    assert story(alerts) == [("disagreement", "a", None), ("disagreement", "a", "accepted")]
