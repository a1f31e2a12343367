"""Times that are spread over columns, or that a clock got wrong."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from streamforecast_connectors.files import FileError

pytestmark = pytest.mark.usefixtures("machine_zone")


def moments(start, count, minutes):
    return [datetime.fromisoformat(start) + timedelta(minutes=minutes * row) for row in range(count)]


def table_of(header, pattern, times):
    """Numbers are written with no leading zeros, as loggers' are."""
    rows = (
        ",".join(str(int(cell)) if cell.isdigit() else cell for cell in at.strftime(pattern).split(",")) for at in times
    )
    return "\n".join([header, *(f"{row},{number % 7}.5" for number, row in enumerate(rows))])


def walls(table):
    return [datetime.fromisoformat(text).replace(tzinfo=None) for text in table.times]


def steps(table):
    return {after.time - before.time for before, after in pairwise(table.readings)}


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("", "%Y,%j,%m,%d,%H,%M"),
        ("", "%Y,%j,%H,%M"),
        ("", "101,%Y,%j,%H%M"),
        ("", "%d,%m,%Y,%H,%M"),
        ("", "%m,%d,%Y,%H%M"),
        ("", "%Y%m%d,%H%M"),
        ("", "%Y.0,%m.0,%d.0,%H.0,%M.0"),
        ("Year,DOY,PST,a", "%Y,%j,%H%M"),
        ("Year,DOY,Time,a", "%Y,%j,%H%M"),
        ("Year,Day,Clk,a", "%Y,%j,%H%M"),
        ("Year,DOY,Month,Day,HHMM,a", "%Y,%j,%m,%d,%H%M"),
        ("Year,Mes,Dia,Hs,Mins,a", "%Y,%m,%d,%H,%M"),
        ("an,mois,jour,heure,mn,a", "%Y,%m,%d,%H,%M"),
        ("time,a", "%Y-%m-%dT%H:%M:00/%Y-%m-%dT%H:%M:59"),
        ("time,a", "%Y-%m-%dT%H:%M:00/PT5M"),
        ("End,Start,a", "%Y-%m-%d %H:%M:59,%Y-%m-%d %H:%M"),
        ("Record type,Date,MST,a", "300,%Y-%m-%d,%H%M"),
    ],
)
@pytest.mark.parametrize("start", ["2021-01-01 00:50", "2021-07-19 23:20"])
def test_a_time_in_parts(read_table, header, pattern, start):
    table = read_table(table_of(header, pattern, times := moments(start, 24, 5)))
    assert (walls(table), table.rows[1]) == (times, [1.5])


def test_seconds_after_a_packed_clock(read_table):
    for header in ("", "Year,DOY,HHMM,Sec,a"):
        assert steps(read_table(table_of(header, "%Y,%j,%H%M,%S", moments("2021-07-19 08:58", 30, 1 / 6)))) == {10}


def test_parts_with_no_year_no_day_or_a_fixed_minute(read_table):
    times = moments("1900-12-31 20:50", 30, 60)
    assert walls(read_table(table_of("Month,Day,Hour,Minute,a", "%m,%d,%H,%M", times))) == times
    assert walls(read_table(table_of("Month,Day,Hour,Minute,a", "%m,%d,%H,%M", times), time=tuple("1234"))) == times
    assert walls(read_table(table_of("DOY,HHMM,a", "%j,%H%M", times))) == times
    assert walls(read_table(table_of("", "%Y,%m,%d,%H,%M", times))) == times
    months = [datetime(2001 + month // 12, month % 12 + 1, 1) for month in range(30)]
    assert walls(read_table(table_of("", "%Y,%m", months))) == months


@pytest.mark.parametrize("options", [{}, {"time": ("Date", "Period")}])
def test_numbered_intervals_run_through_daylight_saving(read_table, options):
    days = {"2024-03-30": 48, "2024-03-31": 46, "2024-04-01": 48}
    rows = (f"{day},{slot + 1},{slot}.5" for day, slots in days.items() for slot in range(slots))
    table = read_table("\n".join(["Date,Period,a", *rows]), timezone="Europe/London", **options)
    assert (steps(table), table.times[-1], table.channels) == ({1800}, "2024-04-01T23:30:00+01:00", ["a"])


@pytest.mark.parametrize("start", ["1904-02-27", "1903-12-30"])
@pytest.mark.parametrize(
    ("header", "pattern", "options"),
    [("Month,Day,Hour,a", "%m,%d,%H", {}), ("time,a", "%m/%d %H:%M", {"time_format": "%m/%d %H:%M"})],
)
def test_dates_with_no_year_keep_their_leap_day(read_table, start, header, pattern, options):
    table = read_table(table_of(header, pattern, times := moments(start, 1600, 60)), **options)
    assert walls(table) == times and "no year" in table.warnings


def test_a_day_or_an_hour_may_have_decimals(read_table):
    for header, spelling in (("Year,DoY,Hour,a", "2021,200,{hour:g}"), ("Year,DOY,a", "2021,{day}")):
        rows = (spelling.format(hour=1.5 * row, day=200 + row / 16) + f",{row % 7}.5" for row in range(16))
        assert walls(read_table("\n".join([header, *rows]))) == moments("2021-07-19", 16, 90)


def test_an_unnamed_day_and_clock_with_no_year_are_named_with_their_flag(read_table):
    text = table_of("", "101,%j,%H%M", times := moments("1900-07-19 08:50", 24, 5))
    assert "`--time 2 --time 3`" in read_table(text).warnings
    table = read_table(text, time=("2", "3"), time_format="%j %H%M")
    assert (walls(table), table.channels) == (times, ["column_4"])


def test_hours_as_intervals(read_table):
    rows = (f"2024-01-{day},{hour:02}-{hour + 1:02},{hour}.5" for day in (20, 21) for hour in range(24))
    assert walls(read_table("\n".join(["Date,Hour,a", *rows]))) == moments("2024-01-20", 48, 60)


def test_records_of_several_types_stay_apart(read_table):
    rows = [f"111,{at:%Y,%j,%H%M},1.5" for at in moments("2021-07-19 01:00", 60, 60)]
    rows.insert(24, "124,2021,200,2400,999.5")
    assert read_table("\n".join(rows)).readings[23].values == {"111": 1.5, "124": 999.5}


def test_a_decimal_hour_is_no_channel(read_table):
    rows = (f"{at:%Y %j %m %d %H %M} {at.hour + at.minute / 60:.3f} 1.5" for at in moments("2021-03-04 05:50", 20, 1))
    assert read_table("\n".join(rows)).channels == ["column_8"]


def test_numbered_stations_are_no_hours(read_table):
    rows = (f"2021,7,{day},{station},{day}.5" for day in range(1, 9) for station in range(1, 6))
    assert steps(read_table("\n".join(["Year,Month,Day,Station,a", *rows]))) == {86400}


def test_day_or_month_first_in_parts_is_asked(read_table):
    text = table_of("", "%d,%m,%Y,%H,%M", times := moments("2021-03-04 05:00", 20, 5))
    with pytest.raises(FileError, match="--time 1 --time 2 --time 3 --time 4 --time 5"):
        read_table(text)
    assert walls(read_table(text, time=tuple("12345"), time_format="%d %m %Y %H %M")) == times


@pytest.mark.parametrize(("pattern", "count"), [("%y,%m,%d,%H,%M", 30), ("%Y,%j,%H%M", 3)])
def test_a_date_that_is_not_certain_is_named_and_the_flag_works(read_table, pattern, count):
    text = table_of("", pattern, times := moments("2021-07-19 00:50", count, 20))
    table = read_table(text)
    assert "look like a date" in table.warnings and "--time 1" in table.warnings
    assert "column_1" not in table.channels
    columns = tuple(str(number + 1) for number in range(pattern.count(",") + 1))
    for time_format in (None, pattern, pattern.replace(",", " ")):
        assert walls(read_table(text, time=columns, time_format=time_format)) == times


def test_a_year_alone_is_not_forecast(read_table):
    table = read_table("Year,a\n" + "".join(f"2021,{row % 7}.5\n" for row in range(50)))
    assert table.channels == ["a"] and "--time" in table.warnings


def test_the_end_of_a_day_and_of_a_year_that_is_not_named(read_table):
    text = "time,a\n 12/31  23:00:00,1\n 12/31  24:00:00,2\n 01/01  01:00:00,3\n"
    assert steps(read_table(text, time_format="%m/%d %H:%M:%S")) == {3600}
    text = "day,clock,a\n310124,2350,1\n310124,2400,2\n010224,10,3\n"
    assert steps(read_table(text, time=("1", "2"), time_format="%d%m%y %H%M")) == {600}


@pytest.mark.parametrize("sensors", [[""], ["x,", "y,"]])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("by_sensor", [False, True])
def test_both_passes_of_the_repeated_hour_side_by_side(read_table, sensors, direction, by_sensor):
    clocks = ["01:20", "01:40", *sorted(["02:00", "02:20", "02:40"] * 2), "03:00"]
    rows = [
        (sensor, clock, value)
        for clock, value in zip(clocks, [0, 1, 2, 5, 3, 6, 4, 7, 8], strict=True)
        for sensor in sensors
    ]
    rows.sort(key=lambda row: row[0] * by_sensor)
    lines = (f"2024-10-27 {clock},{sensor}{value}.5" for sensor, clock, value in rows[::direction])
    table = read_table("\n".join([f"time,{'sensor,' * (len(sensors) - 1)}value", *lines]), timezone="Europe/Berlin")
    assert (steps(table), table.rows) == ({1200}, [[value + 0.5] * len(sensors) for value in range(9)])
    assert not table.warnings


@pytest.mark.parametrize("origin", ["1970-01-01 01:00:09", "2000-01-01 00:00:09"])
@pytest.mark.parametrize("first", [0, 10, 27])
def test_rows_of_a_clock_that_was_not_set_are_dated_by_the_others(read_table, origin, first):
    times = moments("2024-05-06", 30, 5)
    table = read_table(table_of("time,a", "%F %T", times[:first] + moments(origin, 3, 5) + times[first + 3 :]))
    assert walls(table) == times and "clock was not set" in table.warnings


@pytest.mark.parametrize("direction", [1, -1])
def test_a_recording_that_does_start_in_2000(read_table, direction):
    times = moments("2000-01-01", 1200, 720)
    assert walls(read_table(table_of("time,a", "%F %T", times[::direction]))) == times


@pytest.mark.parametrize("hours", [-72, -1, 1, 72])
@pytest.mark.parametrize("rows", [3, 200])
def test_rows_of_a_clock_that_was_off_for_a_while_are_dated_by_the_others(read_table, hours, rows):
    times = moments("2024-05-06", 1400, 5)
    written = [time + timedelta(hours=hours) * (1100 <= row < 1100 + rows) for row, time in enumerate(times)]
    table = read_table(table_of("time,a", "%F %T", written))
    assert walls(table) == times
    assert "clock was off" in table.warnings and "goes back" not in table.warnings


@pytest.mark.parametrize("order", [(0, 2, 3, 3, 4), (0, 1, 1, 3, 4), (0, 2, 1, 3, 4)])
def test_a_day_that_is_missing_and_one_that_is_repeated_are_no_fault_of_the_clock(read_table, order):
    times = moments("2024-05-06", 5 * 1440, 1)
    written = [time for day in order for time in times[1440 * day : 1440 * (day + 1)]]
    table = read_table("\n".join(["time,a", *(f"{time},{time.minute}.5" for time in written)]))
    assert walls(table) == written and "goes back" in table.warnings
