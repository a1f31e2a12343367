"""What every detector must do. One that is listed in DETECTORS is tested here, alone, with no further code."""

import json

import numpy as np
import pytest

from streamforecast import Monitor
from streamforecast.core import archive
from streamforecast.monitor import stages as module
from streamforecast.monitor.detectors import DETECTORS
from tests.fixtures.monitors import changes, monitor_for, related


@pytest.fixture(params=DETECTORS)
def monitor(request, monkeypatch):
    monkeypatch.setattr(module, "DETECTORS", {name: DETECTORS[name] for name in ("limit", request.param)})
    return monitor_for("abc", {"a": (None, 40)}, period=3600)


def faulty():
    """A step, a frozen sensor and a dead one."""
    values = related(1100)
    values[700:900, 0] += 60
    values[750:950, 1], values[800:1000, 2] = values[750, 1], np.nan
    return values


def test_a_healthy_feed_raises_nothing(monitor):
    assert changes(monitor, related(1000)) == []


def test_it_resumes_exactly(monitor):
    changes(monitor, faulty()[:850])
    twin = Monitor.from_state(archive.loads(archive.dumps(monitor.state())))
    assert changes(twin, faulty()[850:]) == changes(monitor, faulty()[850:])


def test_a_new_channel_changes_nothing_for_the_others(monitor):
    changes(monitor, faulty()[:850])
    before = monitor.alerts
    monitor.add_channel("d")
    assert monitor.update([*faulty()[850], 0]).changes == ()
    assert [alert.id for alert in monitor.alerts] == [alert.id for alert in before]


def test_what_was_accepted_stays_closed(monitor):
    changes(monitor, faulty()[:860])
    monitor.accept()
    assert changes(monitor, faulty()[860:890]) == []


def test_wild_readings_give_alerts_that_are_strict_json(monitor):
    values = related(900)
    values[500:] = np.random.default_rng(0).choice([0, 1e300, -1e300, 1e-300, np.nan, np.inf], (40, 3)).repeat(10, 0)
    alerts = changes(monitor, values)
    assert "nan" not in json.dumps([alert.as_dict() for alert in alerts], allow_nan=False)
