"""What a cell holds, and what a column holds."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from ...text.numbers import is_number
from ...text.times import is_stamp
from ...text.words import STATES, is_missing

_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
DOTTED_CLOCK = re.compile(r"[0-2]?\d\.[0-5]\d\.[0-5]\d(?:[.,]\d+)?")


class Cell(StrEnum):
    EMPTY = "empty"
    MISSING = "missing"
    NUMBER = "number"
    TIME = "time"
    STATE = "state"
    TEXT = "text"


TYPED = (Cell.NUMBER, Cell.TIME)
WORDS = (Cell.TEXT, Cell.STATE)


def is_blank(cell: str) -> bool:
    """Stray separators count as blank: a file that was saved in two locales is padded with them."""
    return not cell.strip(" \t,;\xa0")


@lru_cache(maxsize=1 << 15)  # holds the cells of a usual sample
def kind_of(cell: str) -> Cell:
    cell = cell.strip()
    if _PLAIN_NUMBER.fullmatch(cell):
        return Cell.NUMBER
    if is_blank(cell):
        return Cell.EMPTY
    if len(cell) > 500:
        return Cell.TEXT
    if is_missing(cell):
        return Cell.MISSING
    if is_number(cell):
        return Cell.NUMBER
    if DOTTED_CLOCK.fullmatch(cell) or is_stamp(cell):
        return Cell.TIME
    return Cell.STATE if cell.lower() in STATES else Cell.TEXT


def kind_of_column(cells: Iterable[str]) -> Cell:
    """The commonest kind. A word that keeps coming among numbers, such as a sensor's "Bad", counts once."""
    kinds = Counter(map(kind_of, set(cells := list(cells))))
    if kinds[Cell.NUMBER] and kinds[Cell.NUMBER] >= max(kinds[Cell.TEXT], kinds[Cell.TIME], kinds[Cell.STATE]):
        return Cell.NUMBER
    counts = Counter(map(kind_of, cells))
    filled = max((Cell.TIME, Cell.NUMBER, Cell.STATE, Cell.TEXT), key=lambda kind: counts[kind])
    return filled if counts[filled] else Cell.MISSING if counts[Cell.MISSING] else Cell.EMPTY


def used_width(cells: list[str]) -> int:
    width = len(cells)
    while width and is_blank(cells[width - 1]):
        width -= 1
    return width
