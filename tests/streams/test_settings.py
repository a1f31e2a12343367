import json
from dataclasses import asdict
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from streamforecast.streams import StreamSettings, format_duration, parse_duration, target_times


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("250ms", 0.25),
        ("10", 10),
        ("10s", 10),
        ("5 mins", 300),
        ("1h30m", 5400),
        ("1.5 Days", 129_600),
        ("1mo", 2_629_746),
    ],
)
def test_spans_are_read_and_written(text, seconds):
    assert parse_duration(text) == parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("span", ["", "soon", "-5s", "0", "5 parsecs", "1..5", "1M", True, float("inf"), [1]])
def test_other_text_is_no_span(span):
    with pytest.raises(ValueError, match="not a span"):
        parse_duration(span)


@pytest.mark.parametrize(
    ("start", "period", "expected"),
    [
        ("2024-03-30T00:00", "1d", ["2024-03-31T00:00", "2024-04-01T00:00"]),
        ("2024-03-31T01:00", "1h", ["2024-03-31T03:00", "2024-03-31T04:00"]),
        ("2024-02-01T00:00", "1mo", ["2024-03-01T00:00", "2024-04-01T00:00"]),
        ("2024-02-29T00:00", "1mo", ["2024-03-31T00:00", "2024-04-30T00:00"]),
        ("1932-01-01T00:00", "1y", ["1933-01-01T00:00", "1934-01-01T00:00"]),
    ],
)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/Paris"])
def test_target_times_keep_to_the_calendar(start, period, expected, zone):
    def epoch(text):
        return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()

    assert target_times(epoch(start), parse_duration(period), 2, zone) == list(map(epoch, expected))


@pytest.mark.parametrize(
    "wrong",
    [
        {"horizon": 0},
        {"horizon": 1.5},
        {"horizon": "soon"},
        {"horizon": "1d", "period": 1},
        {"level": 90},
        {"period": -1},
        {"clock": "wall"},
        {"clock": "sequence", "joined": True},
        {"kinds": {"a": "meter"}},
        {"bounds": {"a": (2, 1)}},
        {"limits": {"a": 5}},
        {"experts": ["oracle"]},
        {"window": 1},
        {"channels": "flow"},
        {"rename": {"a": "c", "b": "c"}},
        {"hold": 3},
        {"stale_after": "never"},
        {"timezone": "Mars/Olympus"},
    ],
    ids=str,
)
def test_a_mistake_names_its_key(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))}: "):
        StreamSettings(**wrong)


def test_settings_pass_through_json():
    chosen = StreamSettings("30m", period="10s", limits={"a": (float("-inf"), 5)}, hold=["a"], channels=["a"])
    assert StreamSettings(**json.loads(json.dumps(asdict(chosen), allow_nan=False))) == chosen
