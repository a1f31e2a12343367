"""Monitors that version 0.1 saved. In the first, a stepped by 10 at row 600, b froze at 620, and c passed its limit."""

from pathlib import Path

from streamforecast import Monitor
from tests.fixtures.monitors import changes, noise, story

FOLDER = Path(__file__).parent / "format_1"


def test_open_alerts_last_as_long_as_their_faults():
    monitor = Monitor.load(FOLDER / "alerting.monitor")
    stored = [(alert.id, alert.kind, alert.channel) for alert in monitor.alerts]
    assert stored == [(1, "anomaly", "a"), (2, "stuck", "b"), (3, "limit", "c")]
    assert monitor.limits == {"c": (None, 5)}
    faulty = noise(50, 3) * [1, 0, 1] + [10, 0.5, 9]
    assert [alert for alert in changes(monitor, faulty) if alert.closed] == []
    ended = story(changes(monitor, noise(300, 3)))
    assert {(kind, channel, "recovered") for _, kind, channel in stored} <= set(ended)


def test_muting_goes_on():
    monitor = Monitor.load(FOLDER / "muted.monitor")
    assert [len(monitor.update([9]).opened) for _ in range(4)] == [0, 0, 0, 1]
