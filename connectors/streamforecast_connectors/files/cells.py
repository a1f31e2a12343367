"""What a cell holds, and what a column holds."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from streamforecast_connectors.text.numbers import is_number
from streamforecast_connectors.text.times import is_stamp
from streamforecast_connectors.text.words import STATES, is_missing

_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
DOTTED_CLOCK = re.compile(r"[0-2]?\d\.[0-5]\d\.[0-5]\d(?:[.,]\d+)?")


class Kind(StrEnum):
    EMPTY = "empty"
    MISSING = "missing"
    NUMBER = "number"
    TIME = "time"
    STATE = "state"
    TEXT = "text"


TYPED = (Kind.NUMBER, Kind.TIME)
WORDS = (Kind.TEXT, Kind.STATE)


def is_blank(cell: str) -> bool:
    """Stray separators count as blank: a file that was saved in two locales is padded with them."""
    return not cell.strip(" \t,;\xa0")


@lru_cache(maxsize=1 << 15)  # holds the cells of a usual sample
def kind_of(cell: str) -> Kind:
    cell = cell.strip()
    if _PLAIN_NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if is_blank(cell):
        return Kind.EMPTY
    if len(cell) > 500:
        return Kind.TEXT
    if is_missing(cell):
        return Kind.MISSING
    if is_number(cell):
        return Kind.NUMBER
    if DOTTED_CLOCK.fullmatch(cell) or is_stamp(cell):
        return Kind.TIME
    return Kind.STATE if cell.lower() in STATES else Kind.TEXT


def kind_of_column(cells: Iterable[str]) -> Kind:
    """The commonest kind. A word that keeps coming among numbers, such as a sensor's "Bad", counts once."""
    kinds = Counter(map(kind_of, set(cells := list(cells))))
    if kinds[Kind.NUMBER] and kinds[Kind.NUMBER] >= max(kinds[Kind.TEXT], kinds[Kind.TIME], kinds[Kind.STATE]):
        return Kind.NUMBER
    counts = Counter(map(kind_of, cells))
    filled = max((Kind.TIME, Kind.NUMBER, Kind.STATE, Kind.TEXT), key=lambda kind: counts[kind])
    return filled if counts[filled] else Kind.MISSING if counts[Kind.MISSING] else Kind.EMPTY


def used_width(cells: list[str]) -> int:
    width = len(cells)
    while width and is_blank(cells[width - 1]):
        width -= 1
    return width
