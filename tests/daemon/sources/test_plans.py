import json
import re
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.config import load_config
from streamforecast.daemon.sources.base import Delivery
from streamforecast.daemon.sources.plans import given_plans
from streamforecast.daemon.sources.routing import Routed
from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, crash_copy, parsed
from tests.fixtures.mosquitto import wait_until

ROOT = Path(__file__).parents[3]
TIMES = [1_767_225_600 + 3600 * hour for hour in range(60)]
OUTSIDE = np.random.default_rng(0).normal(5, 4, 60).round(1).tolist()
HOUSE = {"streams": [{"name": "house", "topics": "house/load", "plans": {"outside": "weather"}}]}


def feed(daemon, hours):
    daemon.feed("house", [{"load": 30 - 2 * OUTSIDE[hour]} for hour in hours], [TIMES[hour] for hour in hours])
    daemon.flush()


def test_the_docs_take_a_plug_and_the_weather_to_tomorrows_kwh(make_daemon, mosquitto):
    page = (ROOT / "docs/recipes/energy.md").read_text(encoding="utf-8")
    keys = tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", page)[1])
    house = pd.read_csv(ROOT / "replay_data/heat_pump.csv", index_col="time", parse_dates=True)[::2].tz_convert(
        "Europe/Berlin"
    )
    hourly = {"time": list(house.index.strftime("%Y-%m-%dT%H:%M")), "temperature_2m": list(house["outside"])}
    client = mosquitto.client("streamforecast/forecast/#", "homeassistant/device/#", "streamforecast/home-assistant/#")
    client.publish("weather/hourly", json.dumps({"utc_offset_seconds": 3600, "hourly": hourly}), retain=True)
    with make_daemon(**keys | {"broker": mosquitto.url, "topics": "#", "experts": None, "horizon": None}) as daemon:
        daemon.wait_ready(60)
        wait_until(lambda: daemon.count("messages"))
        for time, power in house["power"][:"2026-01-20 18:00"].items():
            plug = {"Time": f"{time:%Y-%m-%dT%H:%M:%S}", "ENERGY": {"Power": power, "Voltage": 230}}
            client.publish("tele/heatpump/SENSOR", json.dumps(plug))
        last = parsed(client.wait_for("streamforecast/forecast/heat pump", 210))[-1]
        assert daemon.streams == ["heat pump"]
    today, tomorrow = last["channels"]["power"]["totals"].values()
    assert tomorrow.keys() == json.loads(re.search(r"(?s)```json\n(.*?)```", page)[1]).keys()
    assert today["so_far"] == pytest.approx(house["power"]["2026-01-20":"2026-01-20 18:00"].sum() / 1000)
    assert (
        tomorrow["unit"] == "kWh" and tomorrow["lower"] < house["power"]["2026-01-21"].sum() / 1000 < tomorrow["upper"]
    )
    assert tomorrow["point"] == pytest.approx(house["power"]["2026-01-21"].sum() / 1000, rel=0.15)
    shown = [message for message in parsed(filter(None, client.payloads())) if "components" in message][-1]
    [(key, sensor)] = [pair for pair in shown["components"].items() if pair[1].get("name") == "power total tomorrow"]
    assert (sensor["unit_of_measurement"], sensor["device_class"]) == ("kWh", "energy")
    assert parsed(client.payloads(sensor["state_topic"]))[-1][key]["state"] > 0


def test_a_kill_between_a_plan_and_its_readings_changes_nothing(make_daemon, tmp_path):
    def first_part(daemon):
        daemon.plan("house", {"outside": OUTSIDE[:40]}, TIMES[:40])
        feed(daemon, range(30))
        daemon.plan("house", pd.DataFrame({"outside": OUTSIDE}, pd.to_datetime(TIMES, unit="s", utc=True))[30:])

    with make_daemon(inputs="outside", experts=None) as unbroken:
        first_part(unbroken)
        crashed = crash_copy(unbroken, tmp_path / "crashed")
        feed(unbroken, range(30, 55))
    with make_daemon(inputs="outside", experts=None, state_dir=crashed) as daemon:
        feed(daemon, range(30, 55))
    assert daemon.forecasts[-25:] == unbroken.forecasts[-25:]
    assert daemon.forecasts[-1]["inputs"]["outside"]["plan"] == OUTSIDE[55:57]


def test_a_plan_from_before_the_first_reading_survives_a_kill_and_bad_ones_are_reported(
    make_daemon, mosquitto, tmp_path, caplog
):
    client = mosquitto.client()
    with make_daemon(broker=mosquitto.url, **HOUSE) as daemon:
        daemon.wait_ready(60)
        client.publish(
            "weather", json.dumps([{"datetime": t, "temperature": v} for t, v in zip(TIMES, OUTSIDE, strict=True)])
        )
        wait_until(lambda: daemon.count("messages"))
        crashed = crash_copy(daemon, tmp_path / "crashed")
    with make_daemon(broker=mosquitto.url, state_dir=crashed, **HOUSE) as daemon:
        daemon.wait_ready(60)
        feed(daemon, range(20))
        for bad in ('{"time": [', {"time": TIMES[:4], "temperature": OUTSIDE[:4]}):
            client.publish("weather", bad if isinstance(bad, str) else json.dumps(bad))
        wait_until(lambda: daemon.count("bad_plans") == 2)
        feed(daemon, [20])
        assert daemon.status()["healthy"]
    assert daemon.forecasts[-1]["inputs"]["outside"] == {"value": OUTSIDE[20], "plan": OUTSIDE[21:23]}
    assert "malformed JSON" in caplog.text and "is stale" in caplog.text


def test_inputs_are_exported_and_survive_a_damaged_snapshot(make_daemon, tmp_path):
    with make_daemon(inputs="outside") as daemon:
        daemon.plan("house", {"outside": dict(zip(TIMES, OUTSIDE, strict=True))})
        feed(daemon, range(30))
    with make_daemon(inputs="outside", state_dir=tmp_path / "unbroken") as unbroken:
        unbroken.plan("house", {"outside": OUTSIDE}, [datetime.fromtimestamp(time, UTC) for time in TIMES])
        feed(unbroken, range(32))
    [snapshot] = (tmp_path / "state/snapshots").iterdir()
    snapshot.write_bytes(b"damaged")
    with make_daemon(inputs="outside") as daemon:
        feed(daemon, range(30, 32))
    assert daemon.forecasts[-1]["channels"]["load"]["point"] == unbroken.forecasts[-1]["channels"]["load"]["point"]
    history = read_history(tmp_path / "state", "house")
    assert history.pipeline.channels == ("load", "outside")
    assert [values[1] for _, values in history.table()] == OUTSIDE[:32]


def test_mistakes_are_refused(make_daemon):
    with make_daemon(inputs="outside") as daemon:
        for values, times, complaint in (
            ({"wind": [1]}, TIMES[:1], "not an input"),
            ({"outside": [1, 2]}, TIMES[:1], "a time for each value"),
            ({"outside": ["cold"]}, TIMES[:1], "must be a number"),
        ):
            with pytest.raises((ValueError, TypeError), match=complaint):
                daemon.plan("house", values, times)
        assert not daemon.streams
    for plans in ({"outside": "weather/#"}, {"outside": {"field": "t"}}, {"calendar": "weather"}):
        with pytest.raises(ValueError, match=r"^plans"):
            load_config(plans=plans)


def test_a_series_is_a_plan_and_row_numbers_are_no_times():
    series = pd.Series([4.0, 5.0], pd.to_datetime(TIMES[:2], unit="s", utc=True), name="outside")
    assert dict(given_plans(series, None, None, None)) == {"outside": (TIMES[:2], [4, 5], None)}
    with pytest.raises(ValueError, match="needs a time for each value"):
        dict(given_plans(pd.DataFrame({"outside": [4, 5]}), None, None, None))


def test_a_plan_that_came_before_its_stream_is_not_taken_again_after_a_crash(make_daemon, tmp_path):
    """It has no entry in the journal, and would otherwise replace the plans that came after it."""
    keys = {"streams": [{"name": "house", "plans": {"outside": "weather"}}]}
    text = json.dumps({"time": [START, START + 60], "outside": [1, 2]}).encode()
    plan = Delivery((), b"1", may_repeat=True, plan=("weather", text))
    with make_daemon(**keys) as daemon:
        ingest = daemon._running.ingest
        ingest.record(ingest.admit([plan, Delivery([Routed(Reading("house", {"a": 1.0}, START))], b"2")]))
        folder = crash_copy(daemon, tmp_path / "crashed")
    with make_daemon(state_dir=folder, **keys) as daemon:
        assert not daemon._running.ingest.admit([plan])
        assert daemon._running.ingest.admit([plan._replace(key=b"3")])
