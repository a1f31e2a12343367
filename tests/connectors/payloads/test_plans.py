import json
from datetime import datetime
from math import nan
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from streamforecast_connectors.payloads import Decoder
from streamforecast_connectors.payloads.plans import choose_plan, read_plans

NOON = datetime.fromisoformat("2026-03-28T12:00Z").timestamp()
OPEN_METEO = {
    "utc_offset_seconds": 3600,
    "timezone": "Europe/Berlin",
    "current": {"time": "2026-03-28T13:00", "temperature_2m": 9},
    "hourly_units": {"time": "iso8601", "temperature_2m": "°C"},
    "hourly": {
        "time": ["2026-03-28T13:00", "2026-03-28T14:00", "2026-03-29T14:00", "2026-03-29T15:00"],
        "temperature_2m": [4, 5.5, None, 7],
        "apparent_temperature": [1, 2, 3, 4],
        **dict.fromkeys(["shortwave_radiation", "wind_gusts_10m", "snowfall_height"], (100, 200, 300, 400)),
    },
    "daily": {"time": ["2026-03-28", "2026-03-29"], "temperature_2m_max": [8, 9]},
}
HOME_ASSISTANT = {
    "weather.home": {
        "forecast": [
            {"datetime": "2026-03-28T12:00:00+00:00", "condition": "rainy", "temperature": 4, "humidity": 80},
            {"datetime": "2026-03-28T13:00:00+00:00", "condition": "sunny", "temperature": 5, "templow": 1},
        ]
    }
}
SOLCAST = {
    "forecasts": [
        {"pv_estimate": 2, "pv_estimate10": 1, "period_end": "2026-03-28T12:30:00.0000000Z", "period": "PT30M"},
        {"pv_estimate": 3, "pv_estimate10": 2, "period_end": "2026-03-28T13:00:00.0000000Z", "period": "PT30M"},
    ]
}
PRICES = {
    "raw_today": [{"start": "2026-03-28T12:00Z", "end": "2026-03-28T13:00Z", "value": 0.3}],
    "raw_tomorrow": [{"start": "2026-03-28T13:00Z", "end": "2026-03-28T14:00Z", "value": 0.2}],
}


def read(document, name="outside", field=None, zone="Asia/Tokyo"):
    plan = choose_plan(read_plans(json.dumps(document).encode(), ZoneInfo(zone), NOON), name, field)
    return [(time - NOON) / 3600 for time in plan.times], plan.values, plan.hold


@pytest.mark.parametrize(
    ("document", "name", "field", "expected"),
    [
        (OPEN_METEO, "outside", None, ([0, 1, 25, 26], [4, 5.5, nan, 7], None)),  # One offset, past daylight saving.
        (OPEN_METEO, "sun", "shortwave_radiation", ([-1, 0, 1, 24, 25, 26], [100, 200, nan, 300, 400, nan], True)),
        (OPEN_METEO, "wind", None, ([-1, 0, 1, 24, 25, 26], [100, 200, nan, 300, 400, nan], True)),
        (OPEN_METEO, "snowfall_height", None, ([0, 1, 25, 26], [100, 200, 300, 400], None)),
        (OPEN_METEO, "temperature_2m_max", None, ([-13, 11, 35], [8, 9, nan], True)),
        (HOME_ASSISTANT, "outdoor_temp", None, ([0, 1], [4, 5], None)),
        (HOME_ASSISTANT, "humidity", None, ([0, 1], [80, nan], None)),
        (SOLCAST, "solar", None, ([0, 0.5, 1], [2, 3, nan], True)),
        (PRICES, "price", None, ([0, 1, 2], [0.3, 0.2, nan], True)),
        ([{"period_start": "2026-03-28T13:00+01:00", "pv_estimate": 1}], "solar", None, ([0], [1], True)),
        ({"time": [NOON, NOON + 3600], "values": ["on", False]}, "running", None, ([0, 1], [1, 0], None)),
        ([[NOON * 1000 + 3.6e6, 2], [NOON * 1000, "1.5"]], "set", None, ([0, 1], [1.5, 2], None)),
        ({"result": {"watts": {"2026-03-28 21:00:00": 5}}}, "solar", "watts", ([0], [5], None)),
        ({"list": [{"dt": NOON, "main": {"temp": 3, "pressure": 990}}]}, "t", "main.temp", ([0], [3], None)),
    ],
)
def test_the_shapes_of_a_plan(document, name, field, expected):
    np.testing.assert_equal(read(document, name, field), expected)


def test_local_times_run_on_through_the_hour_that_repeats():
    times = [f"2026-10-25T{hour:02}:00" for hour in (0, 1, 2, 2, 3)]
    hours, _, _ = read({"time": times, "t": [1, 2, 3, 4, 5]}, zone="Europe/Berlin")
    assert np.diff(hours).tolist() == [1] * 4


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ({"temperature": 4}, "no timed values"),
        ({"time": [NOON, NOON + 60], "t": [1]}, "differ in length"),
        ({"time": [NOON, "soon"], "t": [1, 2]}, "time that cannot be read"),
        ({"time": [NOON], "wind": [1], "rain": [2]}, "set `field` to one of wind, rain"),
        ({"a": {"time": [NOON, NOON + 9], "t": [1, 2]}, "b": {"time": [NOON], "t": [2]}}, None),
        ([[NOON + n, 1] for n in range(10_001)], "more than 10,000 times"),
        ([{"time": NOON} | {str(n): 1 for n in range(300)}], "more than 256 fields"),
        ([{"time": NOON + n, str(n % 200): 1} for n in range(1000)], "more than 200,000 values"),
        (json.loads("[" * 20 + "1" + "]" * 20), "nested"),
    ],
)
def test_what_is_no_plan_is_refused_with_its_cause(document, complaint):
    with pytest.raises(ValueError, match=complaint or "several of its fields"):
        read(document)


def test_a_forecast_is_no_stream_but_a_log_with_a_wrong_clock_is():
    def decode(first, count):
        rows = [{"time": NOON + hours * 3600, "temperature": 4} for hours in range(first, first + count)]
        return Decoder().decode("weather", json.dumps(rows).encode(), arrival=NOON)

    assert "plans" in decode(1, 24).ignored and not decode(1, 24).bad
    assert "plans" in Decoder().decode("weather", json.dumps(OPEN_METEO).encode(), arrival=NOON).ignored
    assert len(decode(-12, 24).readings) == len(decode(9000, 24).readings) == 24
