"""Rows that went through Python's logging, whose times end in a comma and milliseconds: 2026-01-05 10:00:00,123."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from statistics import median_high

from ..options import FileError
from ..vocabulary import names_time
from .cells import Cell, kind_of, used_width

_STAMP = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d),(\d{3})"
_AS_FIELD = re.compile(rf"{_STAMP}(?=,.)")
_CLOCK_AND_NUMBER = re.compile(r":\d\d,\d[^,]*,")
_NUMBER = r"-?\d+(?:\.\d+)?"
# "21,5" alone may be one number.
_AS_PREFIX = re.compile(rf"\[?{_STAMP}([^,]{{1,200}}?)(?<![\w.])(?!-?\d+,\d+$){_NUMBER}(?:, ?{_NUMBER})+")
_LEVEL = re.compile(r"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)[\\ ]*")


def log_unwrapper(sample: list[str], rows: list[str], *, time_given: bool) -> Callable[[str], str] | None:
    """What makes a log's time one field, if it is not yet. `rows` are typical lines of `sample`."""
    prefixed = [match for row in rows if (match := _AS_PREFIX.fullmatch(row))]
    # Words that vary, other than the level, may say whose readings these are.
    words = {_LEVEL.sub("[A-Z]+ *", re.escape(match[3])) for match in prefixed}
    if len(prefixed) > len(rows) / 2 and len(words) == 1:
        return partial(re.compile(rf"^\[?{_STAMP}{words.pop()}").sub, r"\1.\2,")
    stamped = [row for row in rows if _CLOCK_AND_NUMBER.search(row)]
    if len(stamped) > len(rows) / 2 and all(map(_AS_FIELD.search, stamped)):
        return partial(_AS_FIELD.sub, r"\1.\2") if _are_milliseconds(sample, stamped, time_given) else None
    return None


def _are_milliseconds(sample: list[str], rows: list[str], time_given: bool) -> bool:
    """Or else the three digits are a reading, such as 412 ppm."""
    width = median_high(used_width(row.split(",")) for row in rows)
    above = [line.split(",") for line in takewhile(lambda line: not _CLOCK_AND_NUMBER.search(line), sample)]
    if width < 3 or any(used_width(cells) >= width for cells in above):
        # The header's last name may stand over a column that is empty. No reading has a leading zero.
        spare = bool(above) and all(row.count(",") >= used_width(above[-1]) for row in rows)
        return spare and any(stamp[2][0] == "0" for line in sample if (stamp := _AS_FIELD.search(line)))
    if one_short := [cells for cells in above if used_width(cells) == width - 1]:
        return any(map(names_time, one_short[-1]))  # or it leaves the time unnamed
    found = [_AS_FIELD.search(line) for line in sample if _CLOCK_AND_NUMBER.search(line)]
    stamps = list(filter(None, found))
    if len(stamps) < 0.99 * len(found):
        return False
    if any(stamp[2].startswith("0") for stamp in stamps) or _is_message(stamps[0]) > _is_message(stamps[-1]):
        return True
    if time_given:
        return False
    column = stamps[0].string.count(",", 0, stamps[0].start()) + 1
    raise FileError(
        f"in {stamps[0][0]!r}, {stamps[0][2]} may be milliseconds or a reading: "
        f"give `--time {column} --time {column + 1}` for milliseconds, or `--time {column}` for a reading"
    )


def _is_message(stamp: re.Match[str]) -> bool:
    return all(kind_of(cell) is Cell.TEXT for cell in stamp.string[stamp.end() + 1 :].split(","))
