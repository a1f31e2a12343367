"""The ways in which columns spell a time. Each function builds the parser of one."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain

from streamforecast_connectors.files.date_order import ambiguous, check_year, find_orders
from streamforecast_connectors.files.options import FileError
from streamforecast_connectors.files.stamp_text import stamp_text
from streamforecast_connectors.files.timeline import Parse, TimeFormat
from streamforecast_connectors.text.times import DAY, ORDERS, WALL_EPOCH, Stamp, midnight, month_number, split_stamp

EXCEL_EPOCH = -25_569 * DAY
_YEAR_1000, _YEAR_3000 = -3.06e10, 3.25e10
_ROWS_CHECKED = 50
_WITHIN_HOUR = {f"{m:02}:{s:02}": 60 * m + s for m in range(60) for s in range(60)}
_WITHIN_HOUR |= {f"{m:02}": 60 * m for m in range(60)}

Rows = list[list[str]]
Number = Callable[[str], float]


def written(
    columns: tuple[int, ...], rows: Rows, later_rows: Iterable[list[str]], given: str | None, heading: str
) -> TimeFormat:
    """Dates, times of day or both, as text in one column or in several. `heading` is what stands above them."""
    text = stamp_text(columns, rows)
    if given and "%" in given:
        return TimeFormat(columns, f"a time like {given}", lambda cells: _wall(_strptime(text(cells).strip(), given)))

    stamps = list(_stamps(rows, text))
    clocks = {clock for _, clock, _ in stamps}
    if 2 * sum(not day for day, _, _ in stamps) > len(stamps):
        wraps = max(clock or 0 for clock in clocks) <= DAY
        return TimeFormat(columns, "a time of day", lambda cells: _time_of_day(text(cells)), dated=False, wraps=wraps)

    check_year([day for day, _, _ in stamps], within_days=len(clocks) > 2)
    dates = (day for day, _, _ in chain(stamps, _stamps(_one_an_hour(later_rows, text), text)) if day)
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


def counted(column: int, number: Number, unit: float, origin: float | None, description: str) -> TimeFormat:
    """A count of `unit` seconds since `origin`; elapsed time if there is none."""
    per_second = round(1 / unit) if unit < 1 else 0  # dividing by 1,000 is exact where multiplying by 0.001 is not
    local = origin == EXCEL_EPOCH

    def parse(cells: list[str]) -> tuple[float, float | None]:
        count = number(cells[column])
        seconds = (count / per_second if per_second else count * unit) + (origin or 0)
        if not _YEAR_1000 < seconds < _YEAR_3000:
            raise ValueError(cells[column])
        if local:  # five decimals of a day, as spreadsheets show them, are only good to a second
            return round(seconds, 3 if len(cells[column].strip()) > 13 else 0), None
        return seconds, 0

    return TimeFormat((column,), description, parse, dated=origin is not None)


def in_parts(parts: dict[str, int], hour_digits: int) -> TimeFormat:
    """Year, month, day, hour and so on, each in a column. The hour may be packed: 18, 1800 or 180000."""

    @lru_cache(maxsize=1024)
    def number(cell: str) -> float:
        return _time_of_day(cell)[0] if ":" in cell else month_number(cell) or float(cell.replace(",", "."))

    def parse(cells: list[str]) -> tuple[float, float | None]:
        value = {part: number(cells[index]) for part, index in parts.items()}
        clock = _packed_clock(value.get("hour", 0), hour_digits) + value.get("minute", 0) * 60 + value.get("second", 0)
        if not dated:
            return _checked(clock), 0
        day = midnight(f"{value['year']:02.0f}-{value.get('month', 1):.0f}-{value.get('day', 1):.0f}", "ymd")
        if day is None:
            raise ValueError(value)
        return _checked(day + (value.get("day of year", 1) - 1) * DAY + value.get("time of day", clock)), None

    dated = "year" in parts
    return TimeFormat(tuple(parts.values()), f"a time in parts: {', '.join(parts)}", parse, dated, wraps=not dated)


def with_clock(date: TimeFormat, clock: TimeFormat) -> TimeFormat:
    """A date, and numbers for the time of day."""

    def parse(cells: list[str]) -> tuple[float, float | None]:
        return date.parse(cells)[0] + clock.parse(cells)[0], None

    return TimeFormat((*date.columns, *clock.columns), f"{date.description}, with {clock.description}", parse)


def with_milliseconds(stamp: TimeFormat, column: int) -> TimeFormat:
    def parse(cells: list[str]) -> tuple[float, float | None]:
        seconds, offset = stamp.parse(cells)
        return _checked(seconds + float(cells[column]) / 1000), offset

    return TimeFormat((*stamp.columns, column), f"{stamp.description}, with milliseconds", parse)


def _packed_clock(value: float, digits: int) -> float:
    if digits == 2:
        return value * 3600
    hours, rest = divmod(value * 10 ** (6 - digits), 10_000)
    return hours * 3600 + rest // 100 * 60 + rest % 100


def _checked(seconds: float) -> float:
    if not _YEAR_1000 < seconds < _YEAR_3000:
        raise ValueError(seconds)
    return seconds


def _wall(moment: datetime) -> tuple[float, float | None]:
    if moment.tzinfo is None or (offset := moment.utcoffset()) is None:
        return _checked((moment - WALL_EPOCH).total_seconds()), None
    return _checked(moment.timestamp() + offset.total_seconds()), offset.total_seconds()


def _strptime(text: str, pattern: str) -> datetime:
    try:
        return datetime.strptime(text, pattern)
    except re.error:
        raise FileError(f"--time-format {pattern} names a field twice: minutes are %M, and months %m") from None


def _time_of_day(text: str) -> tuple[float, float | None]:
    day, clock, _ = split_stamp(text if ":" in text else text.replace(".", ":", 2))
    if day or clock is None:
        raise ValueError(text)
    return clock, 0


def _stamps(rows: Iterable[list[str]], text: Callable[[list[str]], str]) -> Iterator[Stamp]:
    for row in rows:
        with suppress(ValueError, IndexError):
            yield split_stamp(text(row))


def _one_an_hour(rows: Iterable[list[str]], text: Callable[[list[str]], str]) -> Iterator[list[str]]:
    """The others show no new date."""
    last, without_minutes = None, re.compile(r":[\d:.]+").sub
    for row in rows:
        try:
            hour = without_minutes("", text(row))
        except IndexError:
            continue
        if hour != last:
            yield row
        last = hour


def _stamp_parser(text: Callable[[list[str]], str], orders: tuple[str, ...]) -> Parse:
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
