from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from dateutil import tz

from streamforecast import Forecaster

BERLIN = ZoneInfo("Europe/Berlin")


def model_after(rows, **settings):
    model = Forecaster(["a"], experts=["last"], **settings)
    for _ in range(rows):
        model.update([1])
    return model


@pytest.mark.parametrize(
    ("start", "period", "third"),
    [
        (datetime(2026, 3, 29, 1, tzinfo=BERLIN), "1h", "2026-03-29T04:00:00+02:00"),
        (datetime(2026, 10, 25, 1, tzinfo=BERLIN), "1h", "2026-10-25T02:00:00+01:00"),
        (pd.Timestamp("2026-03-28", tz="Europe/Berlin"), "1d", "2026-03-30T00:00:00+02:00"),
        (datetime(2026, 1, 31, tzinfo=UTC), "1mo", "2026-03-31T00:00:00+00:00"),
        (datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=5.5))), 600, "2026-01-01T00:20:00+05:30"),
    ],
)
def test_steps_keep_their_time_and_zone_through_saving(start, period, third, tmp_path):
    model_after(1, start=start, period=period).save(tmp_path / "model")
    model = Forecaster.load(tmp_path / "model")
    model.add_channel("b")
    model.skip(2)
    assert model.time.isoformat() == model.relearn(horizon=2).time.isoformat() == third


def test_the_time_is_none_until_it_can_be_told():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    assert model_after(0, start=start, period=1).time is model_after(1, period=1).time is None
    model = model_after(3, start=start)
    assert model.time is None
    model.set_period("1m")
    assert model.time == start + timedelta(minutes=2)
    model.skip(10**15)
    assert model.time is None


def test_a_new_time_or_period_counts_from_the_next_row():
    start, later = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 6, 1, tzinfo=BERLIN)
    model = model_after(2, start=start, period="1h")
    model.set_period("1m")
    model.set_time(later)
    assert model.time == start + timedelta(hours=1)
    model.skip(2)
    assert model.time.isoformat() == "2026-06-01T00:01:00+02:00"
    assert model.relearn(start=start).time == start + timedelta(minutes=3)


@pytest.mark.parametrize("start", [datetime(2026, 1, 1), "2026-01-01", datetime(2026, 1, 1, tzinfo=tz.tzstr("A5B"))])
def test_a_time_needs_a_zone_that_can_be_saved(start):
    with pytest.raises(TypeError, match="ZoneInfo"):
        Forecaster(["a"], start=start)
