import numpy as np
import pytest

from benchmarks import alerts as benchmark
from tests.fixtures.monitors import changes, monitor_for, noise


def test_a_spike_is_information_and_a_burst_a_warning():
    values = noise(1500, 1)
    values[600], values[1000:1010] = 15, 40
    spike, over, burst, _ = changes(monitor_for("a"), values)
    assert (spike.severity, spike.seen, spike.since, over.closed) == ("info", 15, 600, "recovered")
    assert (burst.severity, burst.since) == ("warning", pytest.approx(1000, abs=1))


def test_a_spike_that_keeps_coming_is_said_to_be_a_habit():
    values = noise(4000, 1)
    values[600::300] = 15 + noise(12, 1) / 10
    endings = [alert.closed for alert in changes(monitor_for("a"), values) if alert.closed]
    assert 2 <= len(endings) <= 6
    assert endings[0] == "recovered"


def test_a_gradual_record_is_none():
    values = benchmark.HEALTHY["drifting: trend"](np.random.default_rng(0), 4000)
    assert changes(monitor_for("a"), values[:, None]) == []


def test_a_burst_that_came_in_the_warm_up_is_no_novelty_later():
    on = np.isin(np.arange(1500) // 25, [6, 19, 29, 37, 50])
    values = 20.0 * on + np.random.default_rng(0).normal(0, 0.2, 1500)
    assert changes(monitor_for("a"), values[:, None]) == []


def test_a_gross_fault_in_the_warm_up_is_told_once_it_is_over_and_is_not_normal_afterwards():
    values = noise(2600, 1)
    values[151:165] += 60
    values[2500:2514] += 60
    early, _, late, _ = changes(monitor_for("a"), values)
    assert (early.severity, early.since, early.seen) == ("info", 151, pytest.approx(61, abs=2))
    assert (late.severity, late.since) == ("warning", pytest.approx(2500, abs=5))


def test_a_spike_is_news_in_light_tails_and_not_in_noise_that_spikes_both_ways():
    light, heavy = noise(1500, 1), noise(1500, 1)
    heavy[20:400:40], heavy[40:400:40] = 10, -10
    light[1400] = heavy[1400] = 20
    assert [alert.since for alert in changes(monitor_for("a"), light)] == [1400, 1400]
    assert changes(monitor_for("a"), heavy) == []
