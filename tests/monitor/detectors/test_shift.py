import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from benchmarks import alerts as benchmark
from streamforecast import Forecaster, Monitor
from streamforecast.monitor.detectors import charts
from streamforecast.monitor.stages import ACCEPT_ROWS
from streamforecast.monitor.table import WARM_UP
from tests.fixtures.monitors import changes, monitor_for, noise, story

FAULT = [("anomaly", "a", None), ("anomaly", "a", "recovered")]


def test_a_wandering_channel_with_heavy_tailed_steps_is_seldom_an_anomaly():
    values = np.random.default_rng(0).laplace(size=(20_000, 3)).cumsum(0)
    assert len(benchmark.watch(values)[0]) <= 1


@pytest.mark.parametrize(
    ("feed", "size"),
    [
        ("noisy: Gaussian", 3),
        ("noisy: Gaussian", -1e6),
        ("noisy: heavy tails", 8),
        ("seasonal: 24 rows", 10),
        ("seasonal: 288 rows", 5),
        ("seasonal: 288 rows", 10),
        ("drifting: trend", 6),
        ("drifting: random walk", 25),
    ],
)
def test_a_fault_opens_once_stays_open_and_closes_once(feed, size):
    values = benchmark.HEALTHY[feed](np.random.default_rng(1), 4000)
    values[2000:3000] += size
    opened, closed = alerts = changes(monitor_for("a"), values[:, None])
    assert story(alerts) == FAULT
    assert opened.id == closed.id
    assert 1995 <= opened.since <= 2020
    assert 3000 <= closed.until <= 3120
    assert (opened.seen - opened.expected) * size > 0


def test_the_alert_says_what_was_expected_and_seen_and_names_every_channel():
    values = noise(700, 3) + 50
    values[600:, 0] += 20
    values[640:, 2] -= 10
    monitor = monitor_for("abc")
    (alert,) = changes(monitor, values)
    assert (alert.expected, alert.seen) == (pytest.approx(50, abs=1), pytest.approx(70, abs=3))
    assert alert.message.startswith("a has left its normal level")
    assert monitor.alerts[0].channels == ("a", "c")


def test_it_names_the_separated_source_that_moved():
    sources = np.random.default_rng(0).uniform(-1, 1, (710, 2))
    sources[700:, 1] += 30  # Both channels must leave on one row: of one alone, a source tells nothing.
    mixing = np.array([[1, 0.8], [1, -0.6]])
    monitor = Monitor(Forecaster(["a", "b"], horizon=1, experts=["separated_svr"]))
    report = next(report for report in map(monitor.update, sources @ mixing.T) if report.opened)
    slopes = report.forecast.mixing[1] / report.forecast.mixing[0]
    assert report.opened[0].source == np.abs(slopes + 0.75).argmin()


def test_a_later_fault_on_another_channel_has_its_own_alert_and_outlasts_the_first():
    values = noise(3500)
    values[:, 1] += 2 * benchmark.sine(np.random.default_rng(0), 3500, 288)
    values[1500:2500, 0] += 10
    values[2000:3000, 1] += 15
    alerts = changes(monitor_for("ab"), values)
    assert [(a.channels, a.until and a.until // 100) for a in alerts] == [
        (("a",), None),
        (("b",), None),
        (("a",), 25),
        (("b",), 30),
    ]


@pytest.mark.parametrize("lag", [60, 250])
def test_a_temperature_that_cools_slowly_after_a_fault_raises_no_second_alert(lag):
    heat = np.repeat([0, 500, 0], [2000, 800, 3000])
    values = lfilter([1 / lag], [1, 1 / lag - 1], heat)[:, None] + noise(len(heat), 1)
    assert story(changes(monitor_for("a"), values)) == FAULT


def test_a_clear_jump_stays_open_on_a_channel_whose_swings_reach_back_to_normal():
    for seed in range(4):
        values = benchmark.autoregressive(np.random.default_rng(seed), 4000, 0.95)
        values[2000:] += 17
        alerts = changes(monitor_for("a"), values[: 2000 + int(ACCEPT_ROWS), None])
        assert story(alerts) == FAULT[:1]
        assert alerts[0].since == pytest.approx(2000, abs=20)


def test_the_sudden_end_of_a_gradual_burst_is_no_anomaly():
    values = benchmark.autoregressive(np.random.default_rng(0), 3000, 0.95)
    values[2000:2040] += np.linspace(0, 16, 40)
    alerts = changes(monitor_for("a"), values[:, None])  # The burst itself is a record.
    assert story(alerts) == FAULT
    assert alerts[0].since < 2035 < alerts[1].until < 2060


def test_a_fault_is_no_repair_because_a_drifting_channel_once_stood_at_its_level():
    values = noise(5500, 1) + 0.002 * np.arange(5500)[:, None]
    values[1000:1200] += 20
    values[5000:] -= 8
    assert story(changes(monitor_for("a"), values)) == FAULT + FAULT[:1]


@pytest.mark.parametrize("factor", [3, 6])
def test_growing_noise_is_an_anomaly(factor):
    values = noise(2000, 1)
    values[1000:1500] *= factor
    alerts = changes(monitor_for("a"), values)
    assert story(alerts) == FAULT
    assert alerts[1].until >= 1500


def test_a_lasting_change_is_accepted_after_the_stated_time_and_watched_from_there():
    values = noise(3700, 1)
    values[600:] += 10
    values[3500:] += 10
    alerts = changes(monitor_for("a"), values)
    assert [alert.closed for alert in alerts] == [None, "accepted", None]
    assert alerts[1].until - 600 == pytest.approx(ACCEPT_ROWS, abs=10)
    assert alerts[2].expected == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize("feed", ["off at weekends", "on-off: 3,000 to 8,000 rows"])
def test_a_cycle_of_many_thousand_rows_is_learned_for_good(feed):
    values = benchmark.SLOW[feed](np.random.default_rng(0), 45_000)
    assert len(benchmark.watch(values[:, None])[0]) <= 3


def test_brief_bursts_of_unlike_sizes_become_a_habit():
    values = noise(12_000, 1)
    for burst, size in enumerate([20, 90, 30, 200] * 5):
        values[2000 + 500 * burst :][:15] += size
    alerts = changes(monitor_for("a"), values)
    assert alerts[-1].closed == "accepted"
    assert alerts[-1].until < 9000


def episodes(calm, count):
    """After `calm` rows, `count` cycles of 700 normal rows and 290 raised ones."""
    raised = np.concatenate([np.zeros(calm), np.tile(np.repeat([0, 20], [700, 290]), count), np.zeros(100)])
    return noise(len(raised), 1) + raised[:, None]


def endings(monitor, rows):
    return [alert.closed for alert in changes(monitor, rows) if alert.closed]


def test_a_cycle_that_was_there_all_along_is_accepted_the_third_time():
    assert endings(monitor_for("a"), episodes(0, 5)) == ["recovered", "recovered", "accepted"]


def test_accepting_an_episode_that_has_come_before_accepts_the_cycle():
    values, monitor = episodes(1000, 4), monitor_for("a")
    assert endings(monitor, values[:2900]) == ["recovered"]
    assert story(monitor.accept()) == [("anomaly", "a", "accepted")]
    assert changes(monitor, values[2900:]) == []


def test_an_on_off_load_that_grows_noisy_is_an_anomaly():
    values = benchmark.HEALTHY["on-off: 20 to 200 rows"](np.random.default_rng(0), 3000)[:, None]
    values[2000:2600] += 1.5 * noise(600, 1)
    assert story(changes(monitor_for("a"), values)) == FAULT


def test_a_start_that_a_state_channel_announces_is_no_surprise():
    running = np.arange(1500) >= 800
    values = np.column_stack([noise(1500, 1)[:, 0] + 30 * running, running])
    assert changes(monitor_for("ab", kinds={"b": "state"}), values) == []


def test_an_outage_excuses_a_wandering_channel_but_not_a_steady_one():
    values = noise(2100)
    values[:, 1] = values[:, 1].cumsum()
    values[2000:] += [8, 500]
    monitor = monitor_for("ab")
    changes(monitor, values[:2000])
    monitor.skip(10_000)
    changes(monitor, values[2000:])
    assert [alert.channels for alert in monitor.alerts] == [("a",)]


def test_an_outage_that_ends_at_the_top_of_a_swing_is_no_shift():
    steps = np.arange(7000)[:, None]
    values = np.sin(steps / 4) + np.sin(steps / 14) + 0.1 * noise(7000, 1)
    monitor, top = monitor_for("a"), 6100 + int(values[6100:6500].argmax())
    changes(monitor, values[:6000])
    monitor.skip(top - 6000)
    assert not changes(monitor, values[top:])


def test_a_counter_is_judged_by_its_increase_and_may_be_reset():
    increase = 10 + noise(1500, 1)
    increase[1200:] += 8
    values = increase.cumsum(0)
    values[800:] -= values[799]
    (alert,) = changes(monitor_for("a", kinds={"a": "counter"}), values)
    assert 1195 <= alert.since <= 1210


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    values = noise(1000, 1)
    values[600:800] += 5
    plain, scaled = (changes(monitor_for("a"), rows) for rows in (values, values * scale + offset))
    assert [(a.since, a.until) for a in scaled] == [(a.since, a.until) for a in plain] != []


def test_healthy_feeds_raise_under_one_alert_in_ten_thousand_rows():
    rates = benchmark.healthy(feeds=1, rows=5000)
    assert np.mean(list(rates.values())) < 1


def test_labelled_pump_faults(real_data):
    figures = benchmark.faults().loc["all"]
    assert figures["F1"] >= 0.8
    assert max(figures["false alarms"], figures["healthy rig"]) <= 0.1


@pytest.mark.parametrize(("feed", "size"), [("seasonal: 288 rows", 10), ("drifting: random walk", 25)])
def test_a_jump_among_larger_swings_stays_open_until_it_is_accepted(feed, size):
    values = benchmark.HEALTHY[feed](np.random.default_rng(1), 3600)
    values[2000:] += size
    opened, closed = changes(monitor_for("a"), values[:, None])
    assert opened.since == pytest.approx(2000, abs=3)
    assert (closed.closed, closed.until) == ("accepted", pytest.approx(2000 + ACCEPT_ROWS, abs=10))


def test_a_still_stream_that_comes_alive_alerts_once_for_the_length_of_a_warm_up():
    values = noise(4000, 3)
    values[1000:2000] *= 100
    values[3000:3500] *= 100
    opened, closed = changes(monitor_for("abc"), values)
    assert (opened.since, closed.until) == pytest.approx((1000, 1000 + WARM_UP), abs=20)
    assert closed.closed == "accepted"


def test_a_repair_after_the_fault_was_accepted_raises_nothing_and_a_relapse_does():
    values = noise(5000, 1)
    values[1000:3000] += 10
    values[4000:] += 10
    assert [alert.closed for alert in changes(monitor_for("a"), values)] == [None, "accepted", None]


def test_a_fault_that_keeps_coming_back_alerts_until_it_is_said_to_be_a_habit():
    *earlier, last = endings(monitor_for("a"), episodes(1000, 13))
    assert (earlier, last) == (["recovered"] * 9, "accepted")


@pytest.mark.parametrize("at", [0, 100, 200, 900])
@pytest.mark.parametrize(("wild", "rows"), [(1e200, 1), (-127, 5)])
def test_wild_readings_blind_nothing(at, wild, rows):
    values = 20 + 0.1 * noise(1300, 1)
    values[at : at + rows] = wild
    values[1100:1200] += 0.4
    assert story(alert for alert in changes(monitor_for("a"), values) if alert.since > 1090) == FAULT


@pytest.mark.parametrize("at", [60, 250])
def test_a_fault_in_the_warm_up_is_not_normal_when_it_comes_again(at):
    values = noise(3000, 1)
    values[at : at + 100] += 20
    values[2500:2800] += 20
    assert story(alert for alert in changes(monitor_for("a"), values) if alert.since > 2000) == FAULT


def test_a_washing_machine_is_news_at_most_twice():
    rng = np.random.default_rng(0)
    wash = np.repeat([120, 2000, 150, 3, 200, 500], [10, 20, 40, 3, 30, 10])
    values = np.concatenate([part for _ in range(8) for part in (np.ones(2000), wash * rng.uniform(0.9, 1.1))])
    values *= 1 + 0.05 * rng.normal(size=len(values))
    assert (
        len([a for a in changes(monitor_for("a", period=60), values[:, None]) if not a.closed and a.since >= 1990]) <= 2
    )


def test_a_chart_learns_the_spread_of_its_own_deviations():
    episode, bank, recent, deviations = charts.episodes(1)[0], charts.banks(1)[0], charts.windows(1)[0], []
    for step, value in enumerate(noise(6000, 1)[:, 0]):
        charts.follow(episode, bank, recent, value, (0.0, 0.0), True, step)
        deviations.append(bank["level"][0] - bank["baseline"][0])
        charts.learn(episode, bank, True)
    assert np.sqrt(bank["square"][0]) == pytest.approx(np.std(deviations), rel=0.06)
    assert 5 <= bank["threshold"][0] / np.std(deviations) <= 9


@pytest.mark.parametrize("stretches", [4, 10, 40, 1000])
def test_the_threshold_is_near_students_quantile(stretches):
    exact = stats.t.isf(stats.norm.sf(charts.SIGMAS), stretches + charts.PRIOR_FREEDOM)
    assert np.sqrt(charts._student(stretches)) == pytest.approx(exact, rel=0.3)


def test_a_young_channel_that_wanders_a_little_gets_more_room_than_a_steady_one():
    values = noise(700)
    values[:, 1] += 0.7 * np.sin(np.arange(700) / 25)
    values += np.clip(np.arange(700) / 20 - 25, 0, 4)[:, None]
    monitor = monitor_for("ab")
    changes(monitor, values)
    assert [alert.channels for alert in monitor.alerts] == [("a",)]
