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


def freezer(warms_by):
    """A thermostat's cycle, and from row 1,200 a slow warming."""
    values = np.sin(np.arange(1230) * 2 * np.pi / 12)
    values[1200:] = np.minimum(np.arange(30) / 2, warms_by)
    return values[:, None] + noise(1230, 1) / 20


def assert_the_warming_is_novel(values):
    *_, last = changes(monitor_for("a", period=60), values)
    assert last.closed is None
    assert 1200 <= last.since < 1220
    assert last.message.endswith("as it never has before.")


@pytest.mark.parametrize("side", [1, -1])
def test_a_brief_peak_in_the_warm_up_does_not_hide_a_lower_level_that_is_held(side):
    values = freezer(warms_by=7)
    values[300:318, 0] = np.interp(np.arange(18), [0, 3, 17], [2, 8, 0])  # A defrost.
    assert_the_warming_is_novel(side * values)


def test_a_chain_of_brief_peaks_is_no_lasting_change():
    values = freezer(warms_by=5)
    values[300:304], values[[310, 316]], values[323:328] = 5, 4, 5  # The door, four times.
    assert_the_warming_is_novel(values)


def showers(days, seed):
    """Litres a minute: a few taps a day, and a shower each morning but the first."""
    rng, flow = np.random.default_rng(seed), np.zeros((days, 1440))
    for day in flow:
        day[rng.integers(500, 1380, 20)] = rng.integers(2, 7, 20)
    flow[1:, 430:438] = 9
    return flow.reshape(-1, 1)


def test_what_was_accepted_as_a_shift_does_not_come_back_as_a_novelty():
    *_, last = changes(monitor_for("a", period=60), showers(5, seed=0))
    assert (last.closed, last.since // 1440) == ("accepted", 1)


def test_a_channel_that_seldom_moves_is_given_longer_to_show_its_range():
    values = np.zeros((3100, 1))
    values[np.random.default_rng(0).choice(2950, 30)], values[50] = 10, 1
    for peak, expected in (14.5, []), (20, [3020, 3020]):
        values[3020] = peak
        assert [alert.since for alert in changes(monitor_for("a"), values) if alert.since > 3000] == expected
