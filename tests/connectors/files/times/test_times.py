from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from streamforecast_connectors.files import FileError

pytestmark = pytest.mark.usefixtures("machine_zone")


def table_of(times, name="time"):
    return f"{name};a\n" + "".join(f"{time};{row}.5\n" for row, time in enumerate(times))


def stamps(pattern, start, count, **step):
    return [(datetime.fromisoformat(start) + row * timedelta(**step)).strftime(pattern) for row in range(count)]


def steps(table):
    return {after.time - before.time for before, after in pairwise(table.readings)}


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%y-%m-%d %H:%M", "%d-%m-%y %H.%M.%S"])
def test_crossing_midnight_settles_the_order(read_table, pattern):
    table = read_table(table_of(stamps(pattern, "2011-02-03 20:00", 30, hours=1)))
    assert (table.times[0], steps(table)) == ("2011-02-03T20:00:00+00:00", {3600})


def test_the_whole_column_is_searched_for_the_order(read_table):
    table = read_table(table_of(stamps("%m/%d/%Y %H:%M:%S", "2024-02-03 23:00", 4000, seconds=1)))
    assert (table.times[0], steps(table)) == ("2024-02-03T23:00:00+00:00", {1})


@pytest.mark.parametrize(
    "times", [["01/02/2024 10:00", "01/02/2024 11:00"], ["01/01/2024", "01/02/2024", "01/03/2024"]]
)
def test_ambiguous_dates_name_the_flag(read_table, times):
    with pytest.raises(FileError, match="`--time-format day-first` or `--time-format month-first`"):
        read_table(table_of(times))
    assert read_table(table_of(times), time_format="day-first").times[1].startswith("2024-02-01")
    assert read_table(table_of(times), time_format="month-first").times[1].startswith("2024-01-02")


@pytest.mark.parametrize(("name", "month"), [("Time (dd/mm/yyyy)", "02"), ("MM/DD/YYYY hh:mm", "01")])
def test_a_pattern_in_the_name_settles_the_order(read_table, name, month):
    assert read_table(table_of(["01/02/2024 10:00", "01/02/2024 11:00"], name)).times[0][5:7] == month


@pytest.mark.parametrize(("pattern", "hours"), [("%b %d %H:%M:%S", 1), ("%d-%b", 24)])
def test_a_day_is_not_taken_for_a_year(read_table, pattern, hours):
    text = table_of(stamps(pattern, "2024-03-05", 40, hours=hours))
    with pytest.raises(FileError, match="have no year"):
        read_table(text)
    assert steps(read_table(text, time_format=pattern)) == {3600 * hours}


def test_a_date_that_is_written_once_a_day(read_table):
    table = read_table("Date,Time,a\n2024-01-30,22:00,1\n,23:00,2\n2024-01-31,00:00,3\n,01:00,4\n,02:00,5\n")
    assert (table.times[0], steps(table), len(table.rows)) == ("2024-01-30T22:00:00+00:00", {3600}, 5)


@pytest.mark.parametrize("pattern", ["%Y,%j,%H%M", "%Y,%m,%d,%H,%M"])
def test_a_time_in_parts_with_no_header(read_table, pattern):
    table = read_table("".join(f"{time},1.5\n" for time in stamps(pattern, "2024-01-31 22:00", 30, minutes=10)))
    assert (table.times[0], steps(table), table.rows[0]) == ("2024-01-31T22:00:00+00:00", {600}, [1.5])


def test_a_zone_in_a_column_of_its_own(read_table):
    assert steps(read_table("time,tz,a\n2024-11-03 01:30,EDT,1\n2024-11-03 01:30,EST,2\n")) == {3600}


def test_one_order_holds_for_the_column(read_table):
    table = read_table(table_of([*stamps("%d/%m/%Y", "2024-01-10", 8, days=1), "01/18/2024"]))
    assert len(table.rows) == 8
    assert "line 10: '01/18/2024;8.5'" in table.warnings


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b %Y", "%m/%Y", "%b-%y", "%YM%m", "%Y%m", "%d/%m/%Y", "%m/%d/%Y"])
def test_calendar_months(read_table, pattern):
    months = [datetime(2020 + month // 12, month % 12 + 1, 1) for month in range(15)]
    table = read_table(table_of([month.strftime(pattern) for month in months], "Month"))
    assert table.times == [f"{month.isoformat()}+00:00" for month in months]
    assert table.recording.period == 2_629_746


@pytest.mark.parametrize(
    ("text", "second", "months"),
    [
        ("Year,Month,a\n1999,12,1\n2000,1,2\n2000,2,3", "2000-01-01", 1),
        ("Year,Month,a\n1999,Dec,1\n2000,Jan,2\n2000,Feb,3", "2000-01-01", 1),
        ("year,a\n1700,5\n1701,11\n1702,16", "1701-01-01", 12),
        (table_of(["12/31/59", "01/31/60", "02/29/60"]), "1960-01-31", 1),
        (table_of(["2020-W52", "2020-W53", "2021-W01"]), "2020-12-28", None),
        (table_of(["2020-Q1", "2020-Q2", "2020-Q3"]), "2020-04-01", 3),
        (table_of(["2020-01-31", "2020-02-29", "2020-03-31"]), "2020-02-29", 1),
    ],
)
def test_other_calendar_steps(read_table, text, second, months):
    table = read_table(text)
    assert (table.times[1][:10], table.channels) == (second, ["a"])
    assert table.recording.period == (months and months * 2_629_746)


def test_spreadsheet_serial_dates(read_table):
    table = read_table(table_of([f"{45322 + row / 144:.5f}" for row in range(9)]))
    assert (table.times[0], steps(table)) == ("2024-01-31T00:00:00+00:00", {600})


def test_hours_beside_a_date(read_table):
    table = read_table("Date,Hour,a\n2024-01-31,23,1.5\n2024-01-31,24,2.5\n2024-02-01,1,3.5\n")
    assert (table.times[1], steps(table)) == ("2024-02-01T00:00:00+00:00", {3600})


def test_a_time_of_day_runs_on_past_midnight(read_table):
    assert steps(read_table(table_of(["23:59:58", "23:59:59", "00:00:00", "00:00:01"]))) == {1}


def test_a_sunrise_is_not_the_time_of_a_daily_row(read_table):
    assert steps(read_table("date,sunrise,a\n2024-01-30,08:01,1\n2024-01-31,07:59,2\n")) == {86400}


def test_an_assumed_unit_is_said(read_table):
    assert "--time-format" in read_table(table_of([0, 500, 1000])).warnings
    assert steps(read_table(table_of([0, 500, 1000]))) == {0.5}
    assert steps(read_table(table_of([0, 500, 1000]), time_format="s")) == {500}
    assert steps(read_table(table_of([0, 600, 1200]))) == {600}


def test_many_microseconds_are_not_an_epoch(read_table):
    table = read_table(table_of([1_500_000_000 + 1000 * row for row in range(4)], "time (us)"))
    assert (table.readings[0].time, table.recording.dated) == (1500, False)


def test_a_counter_is_not_a_time(read_table):
    text = "energy,run time (h),a\n" + "".join(f"{1_700_000_000 + row},{row},1.5\n" for row in range(9))
    assert read_table(text).channels == ["energy", "run time (h)", "a"]


def test_a_time_that_cannot_be_read_names_the_flags(read_table):
    text = table_of(["031/2024 at 10", "031/2024 at 11"])
    with pytest.raises(FileError, match="--time-format"):
        read_table(text)
    assert read_table(text, time_format="%j/%Y at %H").times[1] == "2024-01-31T11:00:00+00:00"
    assert not read_table(text, time=("none",)).recording.timed


def test_flags_choose_the_time_columns(read_table):
    text = "sent,x,y,a\n2024-01-31 10:00,310124,1000,1.5\n2024-01-31 10:05,310124,1001,2.5\n"
    assert steps(read_table(text, time=("x", "3"), time_format="%d%m%y %H%M")) == {60}


def test_newest_first(read_table):
    table = read_table(table_of(stamps("%F %T", "2024-01-31", 1500, minutes=-1)))
    assert (steps(table), table.rows[0], table.facts["sorted"]) == ({60}, [1499.5], True)
    assert steps(read_table(table_of(stamps("%F %T", "2024-01-31", 5, minutes=-1)), order="file")) == {-60}


def test_milliseconds_in_a_column_of_their_own(read_table):
    text = "time,ms,a\n" + "".join(f"2024-01-31 10:00:{row // 4:02},{row % 4 * 250},1.5\n" for row in range(99))
    assert steps(read_table(text)) == {0.25}


def test_channels_with_times_of_their_own_are_refused(read_table):
    text = "time,a,time,b\n2024-01-31 10:00,1,2024-01-31 10:00,2\n2024-01-31 10:01,3,2024-01-31 10:05,4\n"
    with pytest.raises(FileError, match="`--time 3 --channel 4`"):
        read_table(text)
    assert steps(read_table(text, time=("3",), channels=("4",))) == {300}


def test_times_along_the_header_are_refused(read_table):
    with pytest.raises(FileError, match="transpose"):
        read_table("sensor,2024-01-29,2024-01-30,2024-01-31\nx,1,2,3\ny,4,5,6\n")


def test_zones(read_table, machine_zone):
    machine_zone("Europe/Berlin")
    naive = table_of(["2024-07-01 12:00", "2024-07-01 13:00"])
    assert read_table(naive).times[0] == "2024-07-01T12:00:00+02:00"
    assert read_table(naive, timezone="-03:30").times[0] == "2024-07-01T12:00:00-03:30"
    assert read_table(naive.replace("time", "time_utc")).times[0] == "2024-07-01T12:00:00+00:00"
    assert read_table(naive.replace("time", "Date/Time (Asia/Tokyo)")).times[0] == "2024-07-01T12:00:00+09:00"
    assert steps(read_table(table_of(["2024-10-27 02:30 CEST", "2024-10-27 02:30 CET"]))) == {3600}


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("day", "clocks", "step"),
    [
        ("2024-10-27", ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00", "03:30"], 1800),
        ("2024-10-27", ["01:00", "02:00", "02:00", "03:00", "04:00"], 3600),
        ("2024-03-31", ["01:00", "01:30", "03:00", "03:30"], 1800),
    ],
)
def test_daylight_saving(read_table, day, clocks, step, direction):
    times = [f"{day} {clock}" for clock in clocks[::direction]]
    assert steps(read_table(table_of(times), timezone="Europe/Berlin")) == {step}


@pytest.mark.parametrize("direction", [1, -1])
def test_a_logger_that_ignores_daylight_saving_loses_no_rows(read_table, direction):
    times = stamps("%F %T", "2024-03-30 22:00", 80, minutes=30)[::direction]
    table = read_table(table_of(times), timezone="Europe/Berlin")
    assert steps(table) == {1800}
    assert "an hour that Europe/Berlin skips" in table.warnings


def logged(header, row, first=123):
    rows = (row.format(t=f"2026-01-05 10:00:0{s},{first + s:03}", a=s - 1.5) for s in range(4))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("header", "row", "first"),
    [
        ("time,temp,humidity", "{t},{a},40", 123),
        ("time,level,temp,humidity", "{t},INFO,{a},40", 123),
        ("time,temp,humidity", "{t} {a},40", 123),
        ("time,temp,humidity", "{t} - dht22 - INFO - {a},40", 123),
        ("", "[{t}] INFO:root:{a}, 40", 123),
        ("", "{t},{a},40", 98),
    ],
)
def test_the_milliseconds_of_pythons_logging(read_table, header, row, first):
    table = read_table(logged(header, row, first))
    assert table.times[1] == f"2026-01-05T10:00:01.{first + 1:03}000+00:00"
    assert table.rows == [[s - 1.5, 40] for s in range(4)]
    assert table.channels == (["temp", "humidity"] if header else ["column_2", "column_3"])


@pytest.mark.parametrize("header", ["time,co2,temp", "co2,temp"])
def test_a_reading_of_three_digits_is_no_milliseconds(read_table, header):
    table = read_table(logged(header, "{t},{a}", 412))
    assert (table.channels, table.rows[1]) == (["co2", "temp"], [413, -0.5])


def test_three_digits_that_read_both_ways_name_the_flags(read_table):
    text = logged("", "{t},{a},40")
    with pytest.raises(FileError, match="`--time 1 --time 2` for milliseconds, or `--time 1` for a reading"):
        read_table(text)
    table = read_table(text, time=("1", "2"))
    assert (table.times[1], table.rows[1]) == ("2026-01-05T10:00:01.124000+00:00", [-0.5, 40])
    assert read_table(text, time=("1",)).rows[1] == [124, -0.5, 40]


def test_milliseconds_before_a_last_column_that_is_always_empty(read_table):
    table = read_table(logged("time,temp,humidity", "{t},{a},", 98))
    assert (table.channels, table.rows[1], table.times[1][17:23]) == (["temp"], [-0.5], "01.099")
