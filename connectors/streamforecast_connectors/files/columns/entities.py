"""Long tables, in which a column says which sensor each row is from."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from statistics import median
from unicodedata import normalize

from .. import vocabulary
from ..io.records import from_text
from ..layout.cells import Cell, kind_of
from ..layout.table import Layout
from ..options import FileError
from ..times.axis import TimeAxis
from ..vocabulary import names_entity, names_quantity, words_of

MAX_ENTITIES = 10_000
_TIMES_SAMPLED, _ROWS_SAMPLED = 50, 10_000
_LEAST_POLLED = 10  # rows
_RARER = 10  # times, for a spelling to be a slip

_Row = tuple[float, list[str]]


@dataclass
class Entities:
    columns: list[int]
    implied: dict[int, str]
    """Columns that have shown one value, which channel names can then leave out."""
    in_time_order: bool
    fixed: list[int]
    """Columns of numbers that never change within a sensor, such as its floor or its latitude."""
    slips: dict[str, str]
    """Rare spellings of a name, with the usual one."""

    def name(self, cells: list[str]) -> str:
        parts = ((index, self.slips.get(cell := cells[index].strip(), cell)) for index in self.columns)
        return "/".join(from_text(part) for index, part in parts if part and self.implied.get(index) != part)


@dataclass
class _ColumnChanges:
    """What one column does from row to row."""

    values: Counter[str] = field(default_factory=Counter)
    """The rows that hold each."""
    changes: int = 0
    changes_in_no_time: int = 0
    """Changes of value at which time stood still or started again."""


@dataclass
class _Census:
    evidence: dict[int, _ColumnChanges]
    rows: int = 0
    stalls: int = 0
    """How often time did not advance."""
    in_order: bool = True
    sample: list[_Row] = field(default_factory=list)
    """The rows of the first few times, wherever in the file they stand."""


def candidates(layout: Layout, kinds: list[Cell], free: list[int]) -> list[int]:
    """Columns that might name sensors: always filled, and text or named like one."""
    found = []
    for index in free:
        cells, words = layout.column(index), words_of(layout.names[index])
        named = names_entity(layout.names[index])
        numbered = named and kinds[index] is Cell.NUMBER and all(cell.isalnum() for cell in cells)
        labels = len(set(cells)) == len(cells) > (1 if numbered else 20) and not names_quantity(layout.names[index])
        value = vocabulary.VALUE.fullmatch(words) and not (named and kinds[index] is Cell.TEXT)  # as "measurement" is
        other = value or vocabulary.REMARK.fullmatch(words)
        filled = (numbered or kinds[index] is Cell.TEXT) and cells.count("") <= len(cells) / 10
        if (filled and not labels and not other) or layout.names[index] in layout.dialect.entity:
            found.append(index)
    return found


def polled_in_rounds(layout: Layout, index: int, axis: TimeAxis) -> bool:
    """Whether a column, whatever its name, labels sensors that are read one right after another, and then a pause."""
    cells, words = layout.column(index), words_of(layout.names[index])
    labels = set(cells)
    counts_rows = words not in ("index", "idx") and vocabulary.INDEX.fullmatch(words)
    if counts_rows or len(cells) < max(3 * len(labels), _LEAST_POLLED) or not takes_turns(cells):
        return False
    numbered = any(labels == {str(first + n) for n in range(len(labels))} for first in (0, 1))
    if not numbered and any(kind_of(label) is not Cell.TEXT for label in labels):
        return False
    steps: dict[str, list[float]] = {}
    for (before, _), (time, row) in pairwise(_timed(layout.rows, axis)):
        steps.setdefault(row[index], []).append(abs(time - before))
    waits = sorted(map(median, steps.values()))
    return len(waits) > 1 and waits[-1] > 3 * waits[-2]


def find_entities(
    layout: Layout,
    columns: list[int],
    rows: Iterable[list[str]],
    axis: TimeAxis | None,
    *,
    tags: list[int],
    one_value: bool,
    given: bool,
    live: bool,
) -> Entities | None:
    """Go through all rows to see which of `columns` tell sensors apart. `one_value`: a lone column holds the values.

    `tags` are further columns of numbers beside that one, which may describe a sensor and measure nothing.
    """
    survey = _survey([*columns, *tags], rows, axis)
    evidence, count, stalls = survey.evidence, survey.rows, survey.stalls
    named_value = any(vocabulary.VALUE.fullmatch(words_of(name)) for name in layout.names)

    def tells_apart(index: int) -> bool:
        seen, name, cells = evidence[index], layout.names[index], layout.column(index)
        if name in layout.dialect.entity:
            return True
        if all(map(str.isdecimal, cells)) and not (named_value or vocabulary.NUMBERED.fullmatch(words_of(name))):
            # Whole numbers under "sensor" or "room" may just as well be its readings.
            return takes_turns(cells) or seen.changes_in_no_time >= max(0.5 * seen.changes, 0.9 * stalls, 1)
        if names_quantity(name) and one_value and (len(seen.values) > 1 or named_value):
            return True
        if len(seen.values) > min(MAX_ENTITIES, max(count / 2, 20)):
            return False
        named = names_entity(name) and (seen.changes > 0.2 * count or not vocabulary.VAGUE.fullmatch(words_of(name)))
        if named and (live or sum(rows > 1 for rows in seen.values.values()) > 1):  # a name seen once may be a slip
            return True
        in_turn = one_value and seen.changes > max(0.9 * count, 20)
        return in_turn or seen.changes_in_no_time >= max(0.5 * seen.changes, 0.5 * stalls, 1)

    keys = [index for index in columns if given or tells_apart(index)]
    if not keys:
        return None
    if axis is None:
        in_turn = any(takes_turns(layout.column(index)) for index in keys)
        if given or in_turn or (one_value and any(len(evidence[index].values) > 1 for index in keys)):
            raise FileError(
                f"column {layout.title(keys[0])} names several sensors, but there are no times to line their rows up: "
                "give --time, or `--entity none` to take them as one"
            )
        return None
    for index in () if given else evidence:
        if index not in keys and _parts_twins(index, keys, survey.sample):
            keys.append(index)
    steady = [index for index in tags if evidence[index].changes == evidence[index].changes_in_no_time and not live]
    fixed = [index for index in steady if index not in keys and _is_fixed(index, keys, layout.rows)]
    keys.sort(key=lambda index: (names_quantity(layout.names[index]), words_of(layout.names[index]) == "field"))
    named_by = keys[-1] if one_value and (given or names_quantity(layout.names[keys[-1]])) else None
    implied = {index: min(seen.values) for index in keys if len((seen := evidence[index]).values) == 1}
    slips = dict(slip for index in keys for slip in _slips(evidence[index].values))
    return Entities(keys, {i: value for i, value in implied.items() if i != named_by}, survey.in_order, fixed, slips)


def _slips(counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """As "HALL" or "hall." among many of "hall". Two that are both common, as "p" and "P" may be, stay apart."""
    usual: dict[str, str] = {}
    for name, count in counts.most_common():
        main = usual.setdefault(normalize("NFKC", name).casefold().strip(". \0"), name)
        if name != main and (_RARER * count <= counts[main] or normalize("NFC", name) == normalize("NFC", main)):
            yield name, main


def takes_turns(cells: list[str]) -> bool:
    """Whether the same round of values comes again and again."""
    rounds = zip(cells, cells[1:], cells[len(set(cells)) :], strict=False)
    return sum(following != cell == next_round for cell, following, next_round in rounds) > 0.4 * len(cells)


def _is_fixed(index: int, keys: list[int], rows: list[list[str]]) -> bool:
    sensor = itemgetter(*keys)
    return len({(sensor(row), row[index]) for row in rows}) == len(set(map(sensor, rows))) < len(rows) / 10


def _parts_twins(index: int, keys: list[int], sample: list[_Row]) -> bool:
    """Whether this column splits rows that would be one sensor's at one time, into sensors that are as regular."""

    def count(columns: list[int]) -> tuple[int, int]:
        readings = {(time, itemgetter(*columns)(cells)) for time, cells in sample}
        return len(readings), len({sensor for _, sensor in readings})

    (readings, sensors), (split_readings, split_sensors) = count(keys), count([*keys, index])
    return split_readings > 1.1 * readings and split_readings / split_sensors > max(0.8 * readings / sensors, 1)


def _timed(rows: Iterable[list[str]], axis: TimeAxis | None) -> Iterator[_Row]:
    """The rows whose time can be read. With no times, they are numbered."""
    read_time = axis.reader() if axis else None
    for number, cells in enumerate(rows):
        try:
            yield read_time(cells) if read_time else number, cells
        except ValueError:
            continue


def _survey(columns: list[int], rows: Iterable[list[str]], axis: TimeAxis | None) -> _Census:
    survey = _Census({index: _ColumnChanges() for index in columns})
    direction = -1 if axis and axis.newest_first else 1
    pick = itemgetter(*columns, columns[0])  # a tuple, even of one column
    before, old = -direction * math.inf, None
    sampled: set[float] = set()
    for time, cells in _timed(rows, axis):
        new, stalled = pick(cells), (time - before) * direction <= 0
        survey.rows += 1
        survey.stalls += stalled
        survey.in_order = survey.in_order and time >= before
        if len(sampled) < _TIMES_SAMPLED:
            sampled.add(time)
        if time in sampled and len(survey.sample) < _ROWS_SAMPLED:
            survey.sample.append((time, cells))
        for seen, was, value in zip(survey.evidence.values(), old or new, new, strict=False):
            if len(seen.values) <= MAX_ENTITIES:
                seen.values[value.strip()] += 1
            if value != was:
                seen.changes += 1
                seen.changes_in_no_time += stalled
        before, old = time, new
    return survey
