from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast.model import Expert
from streamforecast.streams import Pipeline, StreamSettings, forecast_message
from streamforecast.streams.planning.totals import measure

MIDNIGHT = datetime(2026, 3, 26, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()  # The 29th has 23 hours.


class Steady(Expert):
    def step(self, history, out):
        out[:] = history.recent(1) + 1000 * np.arange(1, out.shape[1] + 1)


def totals_after(hours, every, values, first=0, **keys):
    keys = {"totals": ["today", "tomorrow", "3h"], "timezone": "Europe/Berlin", "experts": ["last", "seasonal"]} | keys
    pipeline, steps = Pipeline("s", StreamSettings(**keys)), []
    for count in range(round(first / every), round(hours / every) + 1):
        time = MIDNIGHT + 3600 * every * count
        steps += pipeline.take(Reading("s", values(every * count), time), time, units={"power": "W"}).steps
    return {name: own["totals"] for name, own in forecast_message(steps[-1])["channels"].items()}


def test_watts_come_to_the_kwh_of_local_days():
    power = totals_after(58, 0.5, lambda hour: {"power": -127 if hour == 50 else 2000 + hour % 1}, period="1h")["power"]
    assert [power[name]["point"] for name in ("today", "tomorrow", "3h")] == pytest.approx([48, 46, 6], rel=0.06)
    assert power["tomorrow"]["point"] == pytest.approx(46, rel=0.01) and power["today"]["unit"] == "kWh"
    assert power["today"]["so_far"] < power["today"]["lower"] <= power["today"]["point"] <= power["today"]["upper"]
    assert (power["tomorrow"]["start"], power["tomorrow"]["end"]) == (
        "2026-03-28T23:00:00+00:00",
        "2026-03-29T22:00:00+00:00",
    )


@pytest.mark.parametrize("every", [1, 0.25])
@pytest.mark.parametrize("kind", ["counter", "rate"])
def test_a_counters_total_is_its_increase_whatever_it_misreads(kind, every):
    def meter(hour):
        return {"energy": 0 if hour == 51.75 or (hour, every) == (51, 1) else 5e6 + 1000 * hour}

    keys = {"experts": [Steady if kind == "counter" else "last"], "kinds": {"energy": kind}, "units": {"energy": "Wh"}}
    energy = totals_after(58, every, meter, first=40, period="1h", **keys)["energy"]
    assert energy["today"]["so_far"] == pytest.approx(10, abs=0.01) and energy["today"]["method"] == "increase"
    assert [energy["today"]["point"], energy["tomorrow"]["point"]] == pytest.approx([24, 23], abs=0.01)


def test_long_steps_share_out_a_day_of_23_hours():
    found = totals_after(60, 6, lambda hour: {"power": 1000}, period="6h")["power"]
    assert [found[name]["point"] for name in ("today", "tomorrow", "3h")] == pytest.approx([24, 23, 3])


def test_a_new_counter_keeps_its_pace():
    found = totals_after(20, 1, lambda hour: {"energy": 5e3 + hour}, first=16, kinds={"energy": "counter"})["energy"]
    assert [found[name]["point"] for name in ("today", "tomorrow")] == pytest.approx([8, 24])


def test_a_load_that_rises_and_stops_like_a_counter_adds_only_its_readings():
    found = totals_after(23, 0.25, lambda hour: {"power": 1000 + 4 * hour if 2 <= hour < 6 else 0}, period="15m")
    assert found["power"]["today"]["so_far"] == pytest.approx(4.062)


def test_the_first_day_counts_from_the_first_row_and_a_temperature_has_a_mean():
    found = totals_after(23, 1, lambda hour: {"power": 1000, "air": 20}, first=14, units={"air": "°C"})
    today = found["power"]["today"]
    assert (today["point"], today["so_far"], today["start"]) == (10, 10, "2026-03-26T13:00:00+00:00")
    tomorrow = found["power"]["tomorrow"]  # It has seen 10 hours of the 24, all alike.
    assert [tomorrow[end] for end in ("lower", "point", "upper")] == pytest.approx([10, 24, 38])
    assert found["air"]["tomorrow"]["point"] == pytest.approx(20)


@pytest.mark.parametrize(
    ("name", "kind", "aggregate", "unit", "expected"),
    [
        ("load_kw", None, None, None, ("integral", "kWh", 1)),
        ("grid", None, None, "MW", ("integral", "kWh", 1000)),
        ("flow", None, None, "l/min", ("integral", "l", 60)),
        ("wind", None, None, "m/s", ("mean", "m/s", 1)),
        ("room_temp", None, None, None, ("mean", None, 1)),
        ("rain", None, "sum", "mm", ("sum", "mm", 1)),
        ("running", "state", None, None, ("integral", "h", 1)),
    ],
)
def test_what_a_total_means(name, kind, aggregate, unit, expected):
    assert measure(name, kind, aggregate, unit) == expected


def test_a_short_horizon_is_lengthened_or_refused():
    assert StreamSettings(totals=["today"], horizon=12).horizon == "25h"
    assert StreamSettings(totals=["tomorrow"], horizon=60, period="1h").horizon == 60
    for keys, complaint in (({"period": "1m"}, "2,940 steps of 1m"), ({"totals": ["week"]}, "not today, tomorrow")):
        with pytest.raises(ValueError, match=f"^totals: .*{complaint}"):
            StreamSettings(**{"totals": ["tomorrow"]} | keys)
