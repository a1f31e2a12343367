import numpy as np
import pytest

from streamforecast.monitor.ledger import Description, Finding, Ledger, Moment, Prospect
from streamforecast.monitor.sentences import rough_duration
from tests.fixtures.monitors import changes, monitor_for, noise


def test_a_closing_says_what_was_wrong_for_how_long_and_how_it_is_now():
    monitor = monitor_for("a", {"a": {"low": 10, "clear": 11, "for": "1m"}})
    events = [alert for t, x in enumerate([12, 3, 9, 8, 11.05]) for alert in monitor.judge({"a": x}, 60.0 * t)]
    opened, closed = events
    assert (opened.seen, opened.worst, opened.side) == (9, 3, "low")
    assert closed.message == "Recovered after 2m: a was below its limit of 10, at worst 3. It is now at 11.05."
    assert (closed.value, closed.opening) == (11.05, opened.message)


def test_the_closings_of_other_kinds():
    monitor = monitor_for("ab", rules={"alarms": ["b"]})
    assert changes(monitor, [[0, 1], [1, 1], [2, 0]])[1].message == "Recovered after 2 steps: b signalled an alarm."
    monitor.silence(0.0)
    assert monitor.mute(0, 7500.0)[0].message == "Muted after 2h 5m: the stream sent no readings."


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("rows", [1, 4, 60])
def test_the_worst_is_never_milder_than_the_message(side, rows):
    values = noise(800)
    values[600 : 600 + rows] += side * np.linspace(40, 20, rows)[:, None] * [1, 0.8]
    monitor = monitor_for("ab", virtual=None)
    events = [alert for row in values for alert in monitor.update(row).events]
    assert events[-1].closed
    assert all(side * alert.worst >= side * alert.seen > 10 for alert in events)


def settle(ledger, *findings):
    return ledger.settle(findings, ["anomaly", "limit"], lambda _: ("recovered", 1.0), Moment(5, None, None))


def test_an_escalation_by_another_channel_takes_its_numbers():
    spike = Finding("anomaly", "a", 0, lambda _: Description("a spiked", 0, 5), value=2, side=1, severity="info")
    shift = Finding("anomaly", "b", 1, lambda _: Description("b fell", 100, 90), value=91, side=-1)
    settle(ledger := Ledger(), spike)
    (alert,) = settle(ledger, spike, shift)
    assert (alert.message, alert.channel, alert.value, alert.worst) == ("b fell; also a.", "b", 91, 90)
    said = "Recovered after 5 steps: b was not as expected, at worst 90 instead of about 100; also a. b is now at 1."
    assert settle(ledger)[0].message == said


def test_a_warning_says_whether_it_came_true_even_if_its_severity_stays():
    soon = Finding(
        "limit", "a", 0, lambda _: Description("soon", 9, 7), 0.7, 7, 1, "warning", 8, Prospect(0.7, 3, 1, 5)
    )
    past = soon._replace(describe=lambda _: Description("past", None, 9), score=1, prospect=Prospect(1, 0, 0, 0))
    settle(ledger := Ledger(), soon)
    assert "a had been likely to rise above 8, at worst 7." in settle(ledger)[0].message
    told = [alert.message for found in (soon, past, soon, past, soon) for alert in settle(ledger, found)]
    assert told == ["soon.", "past."]
    assert "a was above its limit of 8, at worst 9." in settle(ledger)[0].message


def test_rough_durations():
    spans = [0.25, 59, 61, 3599.9, 7500, 90_000]
    assert list(map(rough_duration, spans)) == ["250ms", "59s", "1m 1s", "1h", "2h 5m", "1d 1h"]
