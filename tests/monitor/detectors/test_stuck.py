import numpy as np

from tests.fixtures.monitors import changes, monitor_for, noise, story


def frozen(*stretches):
    values = noise(1500)
    for start, end in stretches:
        values[start:end, 0] = values[start, 0]
    return values


def test_a_lively_sensor_that_freezes_is_stuck_each_time():
    alerts = changes(monitor_for("ab"), frozen((600, 800), (1200, 1250)))
    assert story(alerts) == [("stuck", "a", None), ("stuck", "a", "recovered")] * 2
    assert [alert.since for alert in alerts] == [600, 600, 1200, 1200]


def test_sensors_that_freeze_on_the_same_row_share_an_alert():
    values = noise(900, 4)
    values[600:800, :3], values[610:800, 3] = values[600, :3], values[610, 3]
    alerts = changes(monitor_for("abcd"), values)
    assert [alert.channels for alert in alerts] == [("a", "b", "c"), ("d",)] * 2
    assert alerts[0].message.endswith("; also b, c.")


def test_a_sensor_that_often_pauses_is_given_longer():
    values = np.repeat(noise(200, 1), 40, axis=0)
    monitor = monitor_for("a")
    assert changes(monitor, [*values, *[values[-1]] * 80]) == []
    assert story(changes(monitor, [values[-1]] * 200)) == [("stuck", "a", None)]


def test_a_constant_a_state_and_a_value_at_its_bound_are_not_stuck():
    values = np.column_stack([np.ones(1500), noise(1500)[:, 0] > 0, np.minimum(noise(1500)[:, 1], 0.5)])
    values[1000:, 1:] = 1, 0.5
    alerts = changes(monitor_for("abc", kinds={"b": "state"}, bounds={"c": (None, 0.5)}), values)
    assert "stuck" not in [alert.kind for alert in alerts]


def test_a_held_value_is_not_stuck():
    monitor = monitor_for("ab")
    reports = [monitor.update(row, held=[t > 600, False]) for t, row in enumerate(frozen((600, 1500)))]
    assert "stuck" not in [alert.kind for report in reports for alert in report.alerts]


def test_a_nightly_rest_at_zero_is_not_stuck():
    sun = np.maximum(np.sin(np.arange(6000) * 2 * np.pi / 1440), 0)[:, None] * (10 + 0.1 * noise(6000, 1))
    assert [alert.kind for alert in changes(monitor_for("a"), sun) if not alert.closed].count("stuck") == 0


def test_accepting_a_stuck_sensor_keeps_it_quiet():
    values, monitor = frozen((600, 1500)), monitor_for("ab")
    changes(monitor, values[:700])
    assert story(monitor.accept()) == [("stuck", "a", "accepted")]
    assert changes(monitor, values[700:]) == []
