"""Dates and times of day that are written out, in one column or in several."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain, groupby

from ...text.times import DAY, ORDERS, WALL_EPOCH, Stamp, midnight, split_stamp
from ..options import FileError
from .axis import Parse, TimeFormat
from .date_order import ambiguous, check_year, find_orders
from .joined import Text, stamp_text
from .yearless import with_a_year

_YEAR_1000, _YEAR_3000 = -3.06e10, 3.25e10
_MINUTES = re.compile(r":[\d:.]+")
_END_OF_DAY = re.compile(r"(?<![\d:])24(?=:00(?::00)?(?![\d:]))|(?<= )24(?=00(?:00)?$)")
_ROWS_CHECKED = 50
_WITHIN_HOUR = {f"{m:02}:{s:02}": 60 * m + s for m in range(60) for s in range(60)}
_WITHIN_HOUR |= {f"{m:02}": 60 * m for m in range(60)}

Rows = list[list[str]]


def written(
    columns: tuple[int, ...], rows: Rows, later_rows: Iterable[list[str]], given: str | None, heading: str
) -> TimeFormat:
    """Dates, times of day or both, as text in one column or in several. `heading` is what stands above them."""
    text = stamp_text(columns, rows)
    if given and "%" in given:

        def in_year(year: int | None) -> TimeFormat:
            return TimeFormat(columns, f"a time like {given}", lambda cells: _strptime(text(cells), given, year))

        has_no_year = re.search("%[dj]", given) and not re.search("%[YyGcx]", given)
        return with_a_year(in_year, later_rows) if has_no_year else in_year(None)

    stamps = list(_stamps(rows, text))
    clocks = {clock for _, clock, _ in stamps}
    if 2 * sum(not day for day, _, _ in stamps) > len(stamps):
        wraps = DAY if max(clock or 0 for clock in clocks) <= DAY else 0
        return TimeFormat(columns, "a time of day", lambda cells: time_of_day(text(cells)), dated=False, wraps=wraps)

    check_year([day for day, _, _ in stamps], within_days=len(clocks) > 2)
    hourly = (next(hour) for _, hour in groupby(later_rows, lambda row: _MINUTES.sub("", text(row))))
    dates = (day for day, _, _ in chain(stamps, _stamps(hourly, text)) if day)
    orders = (ORDERS[given],) if given else find_orders(dates, heading, within_days=len(clocks) > 2)
    parse = _stamp_parser(text, orders)

    def parse_iso(cells: list[str]) -> tuple[float, float | None]:
        try:
            moment = datetime.fromisoformat(text(cells))
        except ValueError:
            return parse(cells)
        plain = moment.tzinfo is None and 1000 < moment.year < 2999
        return ((moment - WALL_EPOCH).total_seconds(), None) if plain else _wall(moment)

    if all(_is_iso(text(row), row, parse) for row in rows[:: len(rows) // _ROWS_CHECKED + 1]):
        return TimeFormat(columns, "an ISO 8601 time", parse_iso)
    order = [f", {name}" for name, order in ORDERS.items() if orders == (order,)]
    return TimeFormat(columns, f"a date{''.join(order)}", parse)


def checked(seconds: float) -> float:
    """Raises ValueError outside the years that a recording can have."""
    if not _YEAR_1000 < seconds < _YEAR_3000:
        raise ValueError(seconds)
    return seconds


def _wall(moment: datetime) -> tuple[float, float | None]:
    if moment.tzinfo is None or (offset := moment.utcoffset()) is None:
        return checked((moment - WALL_EPOCH).total_seconds()), None
    return checked(moment.timestamp() + offset.total_seconds()), offset.total_seconds()


def _strptime(text: str, pattern: str, year: int | None) -> tuple[float, float | None]:
    """As strptime, but 24:00 ends a day, and 130 is half past one."""
    text = text.strip()
    if packed := re.search(r" %H%M(%S)?$", pattern):
        day, _, clock = text.rpartition(" ")
        text = f"{day} {clock.zfill(len(packed[0]) - 1)}"
    text, ends = _END_OF_DAY.subn("00", text) if "%H" in pattern else (text, 0)
    try:
        moment = datetime.strptime(f"{year} {text}", f"%Y {pattern}") if year else datetime.strptime(text, pattern)
        return _wall(moment + timedelta(days=ends))
    except re.error:
        raise FileError(f"--time-format {pattern} names a field twice: minutes are %M, and months %m") from None


def time_of_day(text: str) -> tuple[float, float | None]:
    day, clock, _ = split_stamp(text if ":" in text else text.replace(".", ":", 2))
    if day or clock is None:
        raise ValueError(text)
    return clock, 0


def _stamps(rows: Iterable[list[str]], text: Text) -> Iterator[Stamp]:
    for row in rows:
        with suppress(ValueError):
            yield split_stamp(text(row))


def _stamp_parser(text: Text, orders: tuple[str, ...]) -> Parse:
    @lru_cache(maxsize=16)
    def start_of(day: str) -> int:
        starts = {start for order in orders if (start := midnight(day, order)) is not None}
        if len(starts) > 1:
            raise ambiguous(day.strip(), orders)
        if not starts:
            raise ValueError(day)
        return starts.pop()

    @lru_cache(maxsize=16)
    def hour_of(day: str, hours: str, ending: str) -> float | None:
        """The fast way, for a date, a space and a plain clock: all rows of one hour share this much."""
        if ending not in ("", " AM", " PM") or not hours.isdecimal() or int(hours) > 23:
            return None
        date, clock, _ = split_stamp(f"{day} {hours}:00{ending}")
        return start_of(date) + (clock or 0)

    def parse(cells: list[str]) -> tuple[float, float | None]:
        day, _, rest = (stamp := text(cells)).partition(" ")
        hours, _, rest = rest.partition(":")
        hour, within = hour_of(day, hours, rest[5:]), _WITHIN_HOUR.get(rest[:5])
        if hour is not None and within is not None:
            return hour + within, None
        day, clock, offset = split_stamp(stamp)
        return start_of(day) + (clock or 0), offset

    return parse


def _is_iso(text: str, row: list[str], parse: Parse) -> bool:
    """Whether the standard library's fast parser reads this as we do. It takes 18.30 for a fraction of a second."""
    try:
        return abs(_wall(datetime.fromisoformat(text))[0] - parse(row)[0]) < 1e-5
    except ValueError:
        return False
