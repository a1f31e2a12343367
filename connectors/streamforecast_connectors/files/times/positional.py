"""A time in parts whose columns have no names, or none that are known, so that only their numbers tell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, takewhile

from ..layout.table import Layout
from ..options import FileError
from ..vocabulary import TIME_PARTS, names_entity, words_of
from .axis import TimeFormat
from .parts import Parts, hour_digits, in_parts, whole_numbers

_FIRST_COLUMNS, _MOST_PARTS, _LEAST_ROWS = 10, 7, 6
_RANGES = {
    "year": (0, 2099),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 240_000),
    "minute": (0, 59),
    "second": (0, 60),
}
_DATES = (
    ("year", "day of year", "month", "day"),  # first, since it checks itself
    ("year", "month", "day"),
    ("year", "month"),
    ("year", "day of year"),
    ("day", "month", "year"),
    ("month", "day", "year"),
)


def find(layout: Layout, columns: list[int], named: Parts) -> TimeFormat | None:
    """`named` are the parts that their names give. More are looked for only if those leave rows with the same time."""
    rows = layout.rows
    if len(rows) < _LEAST_ROWS or len({tuple(row[index] for index in named.values()) for row in rows}) > 0.9 * len(
        rows
    ):
        return None
    for start in [min(named.values())] if named else columns[:_FIRST_COLUMNS]:
        run = _run_from(start, columns)
        if _holds_years(layout, run[:3]):
            fits = [found for found in _readings(layout, run, use_all=False) if _is_likely(layout, found, named)]
            if fits:
                return _steadiest(fits, rows)
    return None


def read_chosen(layout: Layout, columns: list[int]) -> TimeFormat | None:
    fits = list(_readings(layout, columns, use_all=True))
    return _steadiest(fits, layout.rows) if fits else None


def suspects(layout: Layout, columns: list[int]) -> list[int]:
    """Columns that look like a date, though `find` could not be sure of it."""
    for start in columns[:_FIRST_COLUMNS]:
        name, years = words_of(layout.names[start]), whole_numbers(layout, start)
        if not years or max(years) - min(years) > len(years) / 20 + 1:
            continue
        if TIME_PARTS["year"].fullmatch(name) or (not name and _holds_years(layout, [start])):
            return [start]
        for found in () if name else _readings(layout, _run_from(start, columns), use_all=False):
            if len(found.columns) > 2 and _is_regular(found, layout.rows):
                return list(found.columns)
        if not name and start + 1 in columns and _is_day_and_clock(layout, start):
            return [start, start + 1]
    return []


def _is_day_and_clock(layout: Layout, index: int) -> bool:
    """Whether a day of the year and HHMM go steadily over the end of an hour, as no plain count would."""
    days, clocks = whole_numbers(layout, index), whole_numbers(layout, index + 1)
    if not 1 <= min(days) <= max(days) <= 366 or hour_digits(layout, index + 1) != 4:
        return False
    carries = len(set(days)) > 1 or (
        len({clock // 100 for clock in clocks}) > 1 and any(clock % 100 for clock in clocks)
    )
    return carries and _is_regular(in_parts({"day of year": index, "hour": index + 1}, 4), layout.rows)


def flags_for(columns: Sequence[int]) -> str:
    times = " ".join(f"--time {index + 1}" for index in columns) + " --time ..." * (len(columns) == 1)
    return f"name each with `{times}`, and say what they hold, as in `--time-format '%Y %m %d %H %M'`"


def steps_of(spelling: TimeFormat, rows: list[list[str]]) -> list[float]:
    """From row to row, in the direction that most go. Empty if a row cannot be read."""
    with suppress(ValueError):
        steps = [after - before for before, after in pairwise(spelling.parse(row)[0] for row in rows)]
        return steps if sum(steps) >= 0 else [-step for step in steps]
    return []


def _is_regular(spelling: TimeFormat, rows: list[list[str]]) -> bool:
    """Whether nearly all steps are equal, which readings that were taken for the hour would hardly bring about."""
    steps = steps_of(spelling, rows)
    return any(step > 0 and count >= 0.95 * len(steps) > 3 for step, count in Counter(steps).most_common(1))


def _readings(layout: Layout, columns: list[int], *, use_all: bool) -> Iterator[TimeFormat]:
    """The ways to read columns as a time, whatever their names: the fewest that put each row after the one before."""
    numbers = [whole_numbers(layout, index) for index in columns]
    for date in _DATES:
        parts, digits = Parts(), 2
        clock = iter(("hour", "minute", "second") if date[-1] != "month" else ())
        for position, values in enumerate(numbers):
            part = date[position] if position < len(date) else next(clock, None)
            if not (part and values and _RANGES[part][0] <= min(values) and max(values) <= _RANGES[part][1]):
                break
            parts[part] = columns[position]
            if part == "hour":
                if not (digits := hour_digits(layout, columns[position])):
                    break
                clock = iter(("minute", "second")[digits // 2 - 1 :])
            if "year" not in parts or len(parts) < (len(columns) if use_all else len(date)):
                continue
            following = set[int](*numbers[position + 1 : position + 2])
            if part == "hour" and digits == 2 and len(following) == 1 and (len(date) < 4) <= min(following) < 60:
                continue  # hourly rows, at a fixed minute; a constant 0 may as well be rain
            found = in_parts(parts.copy(), digits)
            steps = steps_of(found, layout.rows)
            if steps and (use_all or sum(step > 0 for step in steps) >= 0.9 * len(steps)):
                yield found
                break


def _is_likely(layout: Layout, found: TimeFormat, named: Parts) -> bool:
    """Columns with names of their own may be readings, so they must make a regular time."""
    names = [layout.names[index] for index in found.columns]
    more = set(named.values()) < set(found.columns) and len(names) > 2 and not any(map(names_entity, names))
    return _holds_years(layout, found.columns[:3]) and (not any(names) or (more and _is_regular(found, layout.rows)))


def _steadiest(fits: list[TimeFormat], rows: list[list[str]]) -> TimeFormat:
    """If another is as steady, the user is told or, for the day against the month, asked."""

    def leap(found: TimeFormat) -> float:
        steps = [abs(step) for step in steps_of(found, rows) if step] or [1]
        return max(steps) / min(steps)

    best, *others = [found for found in fits if leap(found) <= 3 * min(map(leap, fits))]
    if all(other.parse(row) == best.parse(row) for other in others for row in (rows[0], rows[-1])):
        return best
    cure = flags_for(best.columns)
    if not best.description.partition(": ")[2].startswith("year"):
        raise FileError(f"the columns of the date can be read day-first or month-first: {cure}")
    return replace(best, doubt=f"The first columns were read as {best.description}. If they are not, {cure}")


def _run_from(start: int, columns: list[int]) -> list[int]:
    return [*takewhile(columns.__contains__, range(start, start + _MOST_PARTS))]


def _holds_years(layout: Layout, columns: Sequence[int]) -> bool:
    each = (whole_numbers(layout, index) for index in columns)
    return any(
        years and 1900 <= min(years) <= max(years) < min(2100, min(years) + len(years) / 12 + 2) for years in each
    )
