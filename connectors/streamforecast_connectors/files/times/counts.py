"""Whether a column of numbers counts time: from 1970, as a spreadsheet does, or from the start of a run."""

import re
from dataclasses import replace
from itertools import pairwise
from statistics import median

from ...text.numbers import NumberReader
from ...text.times import DAY, EPOCH_UNITS
from .. import vocabulary
from ..layout.decimals import Decimals
from ..layout.table import Layout
from ..vocabulary import SECONDS_IN, names_time, opens_with_time, words_of
from .axis import TimeFormat
from .written import checked

_EXCEL_EPOCH = -25_569 * DAY
_EPOCH_RANGE = (6e8, 4.2e9)  # 1989 to 2103
_EXCEL_RANGE = (20_000, 70_000)  # 1954 to 2091


def count_format(layout: Layout, index: int, decimals: Decimals, given: str | None, chosen: bool) -> TimeFormat | None:
    """`given` is the user's format, and `chosen` says that the user named this column."""
    name = layout.names[index]
    words = words_of(name)
    unit_below = next(filter(None, map(unit_in, layout.below_header(index))), None)
    named = chosen or names_time(name) or (words == "t" and (index == 0 or name[0] == "t"))
    hinted = bool(unit_in(name) and opens_with_time(name)) or (index == 0 and unit_below is not None)
    possible = not name or named or hinted or vocabulary.TIME_HINT.search(words)
    if not possible or (len(layout.names) == 1 and not chosen):
        return None
    values = decimals.numbers(index)
    steps = [after - before for before, after in pairwise(values)]
    if not values or not (named or (steps and _runs_one_way(steps))):
        return None
    read, middle = NumberReader(decimals.of(index)), median(values)

    for units, per_second in EPOCH_UNITS.items() if given in (None, "epoch") else ():
        if _EPOCH_RANGE[0] < middle / per_second < _EPOCH_RANGE[1] and not _is_elapsed(name, 1 / per_second):
            return _counted(index, read, 1 / per_second, 0, f"epoch {units}")
    if given == "epoch":
        return _counted(index, read, 1, 0, "epoch seconds") if named else None
    if named and (given == "excel" or (not given and _is_excel(name, middle, steps))):
        return _counted(index, read, DAY, _EXCEL_EPOCH, "a spreadsheet's serial date")
    lone_blank = index == 0 and not name and len(layout.names) > 1 and all(layout.names[1:])
    counts_up = _counts_up(name, index, values, steps) or (lone_blank and _never_falls(values, steps))
    if given == "excel" or not (chosen or counts_up or (hinted and _is_steady(steps))):
        return None
    if unit_name := given or unit_in(name) or unit_in(layout.rows[-1][index]) or unit_below:
        return _counted(index, read, SECONDS_IN[unit_name], None, f"elapsed time in {unit_name}")
    unit_name = _likely_unit(values, steps)
    doubt = (
        f"Column {layout.title(index)} was taken as elapsed {unit_name}: "
        "if it is not, give --time-format (s, ms, us, min, excel...) or `--time none`"
    )
    return replace(_counted(index, read, SECONDS_IN[unit_name], None, f"elapsed time in {unit_name}"), doubt=doubt)


def _counted(column: int, number: NumberReader, unit: float, origin: float | None, description: str) -> TimeFormat:
    """A count of `unit` seconds since `origin`; elapsed time if there is none."""
    per_second = round(1 / unit) if unit < 1 else 0  # dividing by 1,000 is exact where multiplying by 0.001 is not
    local = origin == _EXCEL_EPOCH

    def parse(cells: list[str]) -> tuple[float, float | None]:
        count = number(cells[column])
        seconds = checked((count / per_second if per_second else count * unit) + (origin or 0))
        if local:  # five decimals of a day, as spreadsheets show them, are only good to a second
            return round(seconds, 3 if len(cells[column].strip()) > 13 else 0), None
        return seconds, 0

    return TimeFormat((column,), description, parse, dated=origin is not None)


def unit_in(text: str) -> str | None:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
    return next((word for word in reversed(words) if word in SECONDS_IN), None)


def _likely_unit(values: list[float], steps: list[float]) -> str:
    """Loggers are set to every 500 ms or every 600 s, and hardly ever to every 500 s."""
    step = median([abs(step) for step in steps if step] or [1])
    minutes = round(step / 60)
    on_the_clock = abs(step - 60 * minutes) <= 1 and minutes and (1440 % minutes == 0 or minutes % 1440 == 0)
    return "milliseconds" if step > 90 and not on_the_clock and all(value % 1 == 0 for value in values) else "seconds"


def _never_falls(values: list[float], steps: list[float]) -> bool:
    """Whole numbers that do so may be the labels of rows."""
    return any(value % 1 for value in values) and sum(step < 0 for step in steps) < 0.02 * sum(map(bool, steps))


def _counts_up(name: str, index: int, values: list[float], steps: list[float]) -> bool:
    """The less that its name says, the more like a clock a column must behave."""
    if not name:
        return index == 0 and _is_steady(steps) and set(steps) != {1}
    if words_of(name) == "t":  # or a temperature that is rising
        return _is_steady(steps) and (name[0] == "t" or values[0] <= steps[0])
    return names_time(name) and words_of(name) not in ("data", "tag") and (not steps or _runs_one_way(steps))


def _is_elapsed(name: str, epoch_unit: float) -> bool:
    """Whether the name rules out an epoch: a billion microseconds are a quarter of an hour, not a day in 2001."""
    other_unit = SECONDS_IN.get(unit_in(name) or "", epoch_unit) != epoch_unit
    return other_unit or re.search("elapsed|uptime", name, re.IGNORECASE) is not None


def _is_excel(name: str, middle: float, steps: list[float]) -> bool:
    if not _EXCEL_RANGE[0] < middle < _EXCEL_RANGE[1] or unit_in(name) not in (None, "day"):
        return False
    step = median([abs(step) for step in steps if step] or [1])
    part_of_day = step < 1 and abs(step * 1000 - round(step * 1000)) > 1e-3  # a logger counts in round milliseconds
    dated = any(vocabulary.DATE.match(word) for word in words_of(name).split())
    return (part_of_day or dated) and (not steps or _runs_one_way(steps))


def _runs_one_way(steps: list[float]) -> bool:
    """Allowing for a device that restarts, and for the next sensor of a long table."""
    forward, back = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return max(forward, back) > 0.9 * (forward + back) or (back == 1 and forward > 3)


def _is_steady(steps: list[float]) -> bool:
    step = median(steps) if len(steps) > 1 else 0
    if step <= 0 or sum(other > 0 for other in steps) < 0.95 * len(steps):
        return False
    return sum(0.5 < other / step < 1.5 for other in steps) > 0.7 * len(steps)
