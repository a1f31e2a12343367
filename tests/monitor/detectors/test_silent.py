import numpy as np

from tests.fixtures.monitors import changes, monitor_for, noise, story


def test_a_probe_that_stops_while_its_device_goes_on_has_an_alert_each_time():
    values = 20 + noise(1000)
    values[300:500, 0] = values[700:760, 0] = np.nan
    alerts = changes(monitor_for("ab", period=300), values)
    assert story(alerts) == [("silent", "a", None), ("silent", "a", "recovered")] * 2
    assert [alert.since for alert in alerts[::2]] == [300, 700]


def test_a_channel_that_reports_seldom_or_sleeps_at_night_has_none():
    rows = np.arange(96 * 6)
    sun = -np.cos(2 * np.pi * rows / 96)
    values = np.column_stack([np.where(sun > 0, 4000 * sun, np.nan), np.where(rows % 30 == 0, 50, np.nan), rows])
    assert "silent" not in [alert.kind for alert in changes(monitor_for("abc", period=900), values)]


def test_a_silent_stream_has_no_second_alert_for_its_channels():
    monitor = monitor_for("ab")
    changes(monitor, 20 + noise(100))
    assert len(monitor.silence()) == 1
    assert changes(monitor, np.full((100, 2), np.nan)) == []
