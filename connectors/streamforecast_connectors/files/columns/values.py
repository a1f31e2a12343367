"""From rows to readings, for wide tables and for long ones."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from operator import itemgetter

from ...text.numbers import NumberReader
from ...text.words import is_missing
from ..layout.cells import Cell, kind_of
from ..options import FileError
from ..skips import SkipLog
from .entities import MAX_ENTITIES, Entities
from .rows import Row
from .schema import Schema

Values = tuple[float | None, tuple[str, ...], list[float]]
"""A time, the channels that were read at it, and their values."""

_MOST_BLANKS = 100


class _CellReader:
    def __init__(self, schema: Schema, skips: SkipLog) -> None:
        self._schema, self._skips = schema, skips
        self.channels: list[str] = []

    def _read(self, reader: NumberReader, channel: str, line: int, cell: str) -> float:
        try:
            return reader(cell)
        except ValueError:
            self._skips.add(f"a cell of {channel} is not a number, and was taken as missing", line, cell)
            return math.nan

    def _wake(self, cells: list[str]) -> bool:
        """Take up the dormant columns that now hold a number."""
        schema = self._schema
        woken = [index for index in schema.dormant if kind_of(cells[index]) is Cell.NUMBER]
        for index in woken:
            schema.dormant.remove(index)
            schema.values.append(index)
            del schema.skipped[index]
        return bool(woken)


class WideReader(_CellReader):
    """A column for each channel."""

    def __init__(self, schema: Schema, skips: SkipLog) -> None:
        super().__init__(schema, skips)
        self._readers: list[NumberReader] = []
        self._blanks: dict[str, str] = {}
        self._add_channels()

    def _add_channels(self) -> None:
        schema = self._schema
        for index in schema.values[len(self.channels) :]:
            self.channels.append(schema.layout.title(index))
            self._readers.append(schema.reader(index, self.channels[-1], states=schema.only_states))
        self._names = tuple(self.channels)
        self._units: list[str] = []
        self._sentinels = [(at, reader.sentinels) for at, reader in enumerate(self._readers) if reader.sentinels]
        self._pick = _picker(schema.values)
        self._pick_dormant = _picker(schema.dormant)
        self._commas = any(reader.decimal == "," for reader in self._readers)
        self._mixed = self._commas and any(reader.decimal == "." for reader in self._readers)

    def __call__(self, rows: Iterable[Row]) -> Iterator[Values]:
        dormant, quiet = self._schema.dormant, None
        layout = self._schema.layout
        events = [index for index in dormant if 2 * layout.column(index).count("") > len(layout.rows)]
        for line, time, cells in rows:
            if dormant and (now := self._pick_dormant(cells)) != quiet:
                quiet = now
                if self._wake(cells):
                    self._add_channels()
            picked = self._pick(cells)
            if events and not any(picked) and time is not None and any(cells[index] for index in events):
                self._skips.add("a line with an event and no readings was skipped", line, harmless=True)
            elif values := self._plainly(picked) or self._carefully(line, picked):
                yield time, self._names, values

    def from_floats(self, rows: Iterable[Row]) -> Iterator[Values]:
        names, pick, sentinels = self._names, self._pick, self._sentinels
        for _, time, cells in rows:
            values = list(map(float, pick(cells)))
            yield time, names, self._without_sentinels(values) if sentinels else values

    def _plainly(self, cells: Sequence[str]) -> list[float] | None:
        """The fast way, for finite numbers and for the units and missing-value words that were met before."""
        if self._units:
            cells = list(map(str.removesuffix, cells, self._units))
        if self._blanks:
            cells = list(map(self._blanks.get, cells, cells))
        text = "\n".join(cells)
        if "_" in text:
            return None
        if self._commas:
            if "." in text or self._mixed:
                return None
            cells = text.replace(",", ".").split("\n", len(cells) - 1)
        try:
            values = list(map(float, cells))
        except ValueError:
            return None
        if not math.isfinite(sum(values)) and (math.inf in values or -math.inf in values):
            return None
        return self._without_sentinels(values) if self._sentinels else values

    def _without_sentinels(self, values: list[float]) -> list[float]:
        for position, sentinels in self._sentinels:
            if values[position] in sentinels:
                values[position] = math.nan
        return values

    def _carefully(self, line: int, cells: Sequence[str]) -> list[float]:
        values = list(map(self._read, self._readers, self.channels, repeat(line), cells))
        for cell, value in zip(cells, values, strict=True):
            if value != value and len(self._blanks) < _MOST_BLANKS and self._means_missing(cell.strip()):
                self._blanks[cell] = "nan"
        if any(reader.suffix for reader in self._readers):
            self._units = [reader.suffix for reader in self._readers]
        return values

    def _means_missing(self, word: str) -> bool:
        return is_missing(word) or word.lower() in self._schema.missing.of(())


class LongReader(_CellReader):
    """A row for each sensor and time. A sensor becomes a channel with its first number."""

    def __init__(self, schema: Schema, skips: SkipLog, entities: Entities) -> None:
        super().__init__(schema, skips)
        self._entities = entities
        self._main = schema.values[0] if len(schema.values) == 1 else schema.value
        """The column whose channels take the bare name of their sensor."""
        self._sensors: dict[tuple[tuple[str, ...], int], tuple[str, NumberReader | None]] = {}
        self._known: set[str] = set()
        self.names: set[str] = set()
        """Of all sensors, channels or not."""

    def __call__(self, rows: Iterable[Row]) -> Iterator[Values]:
        schema, pick = self._schema, _picker(self._entities.columns)
        for line, time, cells in rows:
            if schema.dormant:
                self._wake(cells)
            key, values = pick(cells), {}
            for index in schema.values:
                channel, reader = self._sensors.get((key, index)) or self._meet(key, index, cells)
                cell = cells[index]
                if reader is None or not (cell or index == self._main):
                    continue
                if channel in self._known or self._admit(channel, reader, line, cell):
                    values[channel] = self._read(reader, channel, line, cell)
            if values:
                yield time, tuple(values), [*values.values()]

    def _meet(self, key: tuple[str, ...], index: int, cells: list[str]) -> tuple[str, NumberReader | None]:
        if len(self._sensors) >= MAX_ENTITIES * len(self._schema.values):
            raise FileError(f"the table names more than {MAX_ENTITIES:,} sensors: check --entity, or export fewer")
        schema, entity = self._schema, self._entities.name(cells)
        title = schema.layout.title(index)
        alone = index == self._main
        channel = (entity or title) if alone else f"{entity}/{title}".removeprefix("/")
        names = {channel, entity}
        self.names |= names
        wanted = {name for name in schema.options.channels if schema.layout.find(name) is None}
        taken = names.isdisjoint(schema.options.ignore) and (not wanted or not names.isdisjoint(wanted))
        self._sensors[key, index] = channel, schema.reader(index, channel, entity) if taken else None
        return self._sensors[key, index]

    def _admit(self, channel: str, reader: NumberReader, line: int, cell: str) -> bool:
        try:
            value = reader(cell)
        except ValueError:
            cure = ": name it with --channel or --kind to take it as 1 and 0" if kind_of(cell) is Cell.STATE else ""
            self._skips.add(f"a row of {channel} was skipped because it holds no number{cure}", line, cell)
            return False
        if math.isnan(value):
            self._skips.add(f"a row of {channel} came before its first reading", line, cell, harmless=True)
            return False
        self._known.add(channel)
        self.channels.append(channel)
        return True


def _picker(columns: list[int]) -> Callable[[list[str]], tuple[str, ...]]:
    if len(columns) > 1:
        return itemgetter(*columns)
    return (lambda cells: (cells[columns[0]],)) if (columns := list(columns)) else lambda cells: ()


def by_time(readings: Iterable[Values], *, newest_first: bool) -> Iterator[Values]:
    """Sort, holding 8 bytes a value and about 40 a row. Rows of one time keep the order in which they happened."""
    import numpy as np

    times, numbers, ends, shapes = array("d"), array("d"), array("q", [0]), array("q")
    names: dict[tuple[str, ...], int] = {}
    for time, named, values in readings:
        times.append(time or 0)
        numbers.fromlist(values)
        ends.append(len(numbers))
        shapes.append(names.setdefault(named, len(names)))
    stamps, channels = np.frombuffer(times), list(names)
    order = np.lexsort((np.arange(len(stamps)) * (-1 if newest_first else 1), stamps))
    for row in order.data:
        yield times[row], channels[shapes[row]], numbers[ends[row] : ends[row + 1]].tolist()


def merged(readings: Iterable[Values]) -> Iterator[Values]:
    """One reading for the rows of a long table that share a time."""
    when, pending = None, dict[str, float]()
    for time, names, values in readings:
        if pending and (time != when or not pending.keys().isdisjoint(names)):
            yield when, tuple(pending), [*pending.values()]
            pending = {}
        when = time
        pending.update(zip(names, values))  # noqa: B905
    if pending:
        yield when, tuple(pending), [*pending.values()]
