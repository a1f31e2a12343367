"""Long tables, in which a column says which sensor each row is from."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from typing import Any

from streamforecast_connectors.files import vocabulary
from streamforecast_connectors.files.cells import Kind
from streamforecast_connectors.files.layout import Layout
from streamforecast_connectors.files.options import FileError
from streamforecast_connectors.files.records import from_text
from streamforecast_connectors.files.timeline import Timeline
from streamforecast_connectors.files.vocabulary import words_of

MAX_ENTITIES = 10_000


@dataclass
class Entities:
    columns: list[int]
    implied: dict[int, str]
    """Columns that have shown one value, which channel names can then leave out."""
    in_time_order: bool

    def name(self, cells: list[str]) -> str:
        parts = ((index, cells[index].strip()) for index in self.columns)
        return "/".join(from_text(part) for index, part in parts if part and self.implied.get(index) != part)


@dataclass
class _Evidence:
    """What one column does from row to row."""

    values: Counter[str] = field(default_factory=Counter)
    """The rows that hold each."""
    changes: int = 0
    changes_in_no_time: int = 0
    """Changes of value at which time stood still or started again."""


def names_quantity(name: str) -> bool:
    return vocabulary.QUANTITY.fullmatch(words_of(name)) is not None


def names_entity(name: str) -> bool:
    return names_quantity(name) or vocabulary.PLACE.fullmatch(words_of(name)) is not None


def candidates(layout: Layout, kinds: list[Kind], free: list[int]) -> list[int]:
    """Columns that might name sensors: always filled, and text or named like one."""
    found = []
    for index in free:
        cells, words = layout.column(index), words_of(layout.names[index])
        named = names_entity(layout.names[index])
        numbered = named and kinds[index] is Kind.NUMBER and all(cell.isalnum() for cell in cells)
        labels = len(set(cells)) == len(cells) > (1 if numbered else 20) and not names_quantity(layout.names[index])
        value = vocabulary.VALUE.fullmatch(words) and not (named and kinds[index] is Kind.TEXT)  # as "measurement" is
        other = value or vocabulary.REMARK.fullmatch(words)
        if (numbered or kinds[index] is Kind.TEXT) and cells.count("") <= len(cells) / 10 and not labels and not other:
            found.append(index)
    return found


def find_entities(
    layout: Layout,
    columns: list[int],
    rows: Iterable[list[str]],
    timeline: Timeline | None,
    *,
    one_value: bool,
    given: bool,
    live: bool,
) -> Entities | None:
    """Go through all rows to see which of `columns` tell sensors apart. `one_value`: a lone column holds the values."""
    evidence, count, stalls, in_order = _survey(columns, rows, timeline)

    named_value = any(vocabulary.VALUE.fullmatch(words_of(name)) for name in layout.names)

    def tells_apart(index: int) -> bool:
        seen, name = evidence[index], layout.names[index]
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
    if timeline is None:
        if given or (one_value and any(len(evidence[index].values) > 1 for index in keys)):
            raise FileError(
                f"column {layout.title(keys[0])} names several sensors, but there are no times to line their rows up: "
                "give --time, or `--entity none` to take them as one"
            )
        return None
    keys.sort(key=lambda index: names_quantity(layout.names[index]))
    named_by = keys[-1] if one_value and (given or names_quantity(layout.names[keys[-1]])) else None
    implied = {index: min(seen.values) for index in keys if len((seen := evidence[index]).values) == 1}
    return Entities(keys, {index: value for index, value in implied.items() if index != named_by}, in_order)


def _survey(
    columns: list[int], rows: Iterable[list[str]], timeline: Timeline | None
) -> tuple[dict[int, _Evidence], int, int, bool]:
    """The evidence of each column; the number of rows; how often time did not advance; whether it never went back."""
    evidence = {index: _Evidence() for index in columns}
    read_time = timeline.reader() if timeline else None
    direction = -1 if timeline and timeline.newest_first else 1
    pick = itemgetter(*columns, columns[0])  # a tuple, even of one column
    count, stalls, in_order = 0, 0, True

    def stamped() -> Iterable[tuple[float, tuple[Any, ...]]]:
        yield -direction * math.inf, (None,) * len(columns)
        for number, cells in enumerate(rows):
            try:
                yield read_time(cells) if read_time else number, pick(cells)
            except (ValueError, IndexError):
                continue

    for (before, old), (time, new) in pairwise(stamped()):
        stalled = (time - before) * direction <= 0
        count, stalls, in_order = count + 1, stalls + stalled, in_order and time >= before
        for seen, was, value in zip(evidence.values(), old, new, strict=False):
            if len(seen.values) <= MAX_ENTITIES:
                seen.values[value.strip()] += 1
            if value != was and was is not None:
                seen.changes += 1
                seen.changes_in_no_time += stalled
    return evidence, count, stalls, in_order
