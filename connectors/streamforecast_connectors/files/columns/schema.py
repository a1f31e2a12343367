"""What each column of a table becomes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

from ...text.numbers import NumberReader, is_number, label_of
from ...text.times import month_number
from .. import vocabulary
from ..layout.cells import Cell, kind_of, kind_of_column
from ..layout.decimals import Decimals
from ..layout.table import Layout
from ..options import FileError, FileOptions, MissingValues
from ..times.axis import TimeAxis
from ..times.finder import TimeFinder
from ..vocabulary import names_entity, names_quantity, words_of
from .entities import Entities, candidates, find_entities, polled_in_rounds
from .quality import QualityColumn, find_quality, judged_by

_SPAN = re.compile(r"(?i)[1-9]\d* ?(s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|st|nd|rd|th)\.?")
_DIGITS_OF_SERIAL = 12
_REASONS = {
    Cell.EMPTY: "empty",
    Cell.MISSING: "no readings",
    Cell.TEXT: "text",
    Cell.STATE: "on and off: name it with --channel or `--kind NAME=state` to take it as 1 and 0",
}


class Schema:
    """Every column is one of: time, entity, value, dormant (no numbers yet) or skipped."""

    def __init__(
        self, layout: Layout, options: FileOptions, all_rows: Callable[[], Iterator[list[str]]], *, live: bool
    ) -> None:
        self.layout, self.options = layout, options
        self.decimals = Decimals(layout, options.decimal)
        self.missing = MissingValues(options.missing)
        self._missing_columns = {name: layout.find(name) for name in self.missing.by_name}
        columns = range(len(layout.names))
        self.kinds = [self._kind(index) for index in columns]
        times = TimeFinder(layout, self.kinds, self.decimals, options)
        spelling = times.find(all_rows())
        self.time_columns = spelling.columns if spelling else ()
        self.time_title = " ".join(map(layout.title, self.time_columns))
        self.axis = TimeAxis(spelling, layout.rows, self.time_title, options.timezone) if spelling else None
        if not options.time:
            self._check_one_time()
        self.unread_date = [] if spelling and spelling.dated else times.unread_date()
        self.skipped: dict[int, str] = {}
        self._chosen = [index for name in options.channels if (index := layout.find(name)) is not None]
        checks: list[QualityColumn] = []
        ignored = {layout.find(name) for name in options.ignore}
        for index in columns:
            if index in self.time_columns or index in self._chosen:
                continue
            if index in ignored:
                self.skipped[index] = "left out by --ignore"
            elif times.is_time(index):
                self.skipped[index] = "a time, but not the one in use: choose it with --time"
            elif index in self.unread_date or (spelling and spelling.dated and times.is_part(index, spelling)):
                self.skipped[index] = "a part of the time: take it with --channel"
            elif self._is_label(index):
                self.skipped[index] = "a label: take it with --channel"
            elif quality := find_quality(layout, index):
                self.skipped[index] = "a quality code: take it with --channel"
                checks.append(quality)
            elif self._is_index(index):
                self.skipped[index] = "an index: take it with --channel"
        free = [index for index in columns if index not in self.time_columns and index not in self.skipped]
        self.entities = self._find_entities(free, all_rows, live)
        self.values: list[int] = []
        self.dormant: list[int] = []
        self._find_values([index for index in free if not self.entities or index not in self.entities.columns])
        if not self.entities:
            self._check_one_label()
        self.quality = judged_by(checks, self.values)

    def missing_in(self, index: int, *names: str) -> frozenset[str]:
        """What means no reading in a column, or in the sensor of these names."""
        dialect, title = self.layout.dialect, self.layout.names[index]
        known = {str(value) for pattern, value in dialect.missing.items() if re.fullmatch(pattern, title)}
        return self.missing.of([*names, *(name for name, at in self._missing_columns.items() if at == index)]) | known

    def reader(self, index: int, channel: str, entity: str = "", *, states: bool = False) -> NumberReader:
        named = channel in self.options.channels or channel in self.options.states
        return NumberReader(self.decimals.of(index), self.missing_in(index, channel, entity), states=states or named)

    @cached_property
    def coarse(self) -> bool:
        """Whether most rows share their time with the row before, as when a spreadsheet has dropped the seconds."""
        if not self.axis or self.entities:
            return False
        rows = self.layout.rows
        repeats = [
            pair for pair in pairwise(rows) if all(pair[0][index] == pair[1][index] for index in self.time_columns)
        ]
        changes = sum(any(old[i] and new[i] and old[i] != new[i] for i in self.values) for old, new in repeats)
        return len(repeats) > max(len(rows) / 3, 4) and changes > len(repeats) / 10

    @property
    def times_across(self) -> bool:
        names = self.layout.names
        return sum(kind_of(name) is Cell.TIME or bool(month_number(name)) for name in names) > max(len(names) / 2, 2)

    def _check_one_time(self) -> None:
        layout = self.layout
        if not self.axis and self.times_across:
            raise FileError("the times run along the header: transpose the table, so that each time has a row")
        in_pairs = self.kinds == [Cell.TIME, Cell.NUMBER] * (len(self.kinds) // 2)
        for used in self.time_columns:
            words = set(words_of(layout.names[used]).split())
            for index, name in enumerate(layout.names):
                alike = in_pairs and index % 2 == 0 and len(words) > 1 and words & set(words_of(name).split())
                twin = alike or name == f"{layout.names[used]}_{index + 1}"
                if twin and layout.column(index) != layout.column(used):
                    raise FileError(
                        f"columns {used + 1} and {index + 1} hold different times, for different channels: "
                        f"choose one pair, as with `--time {index + 1} --channel {index + 2}`"
                    )

    def _check_one_label(self) -> None:
        """Lines of "temp:21.5" and "hum:40" in turn must not pass for one channel."""
        for index in self.values:
            cells = self.layout.column(index)
            labels = Counter(label_of(cell) for cell in cells if ":" in cell or "=" in cell)
            usual = [label for label, count in labels.items() if label and count > max(len(cells) / 50, 1)]
            if len(usual) > 1:
                raise FileError(
                    f"column {index + 1} holds both {usual[0]} and {usual[1]}: "
                    "log all of a moment's readings on one line, in the same order each time"
                )

    def _kind(self, index: int) -> Cell:
        words = {word for word in self.missing_in(index) if not is_number(word)}
        kind = kind_of_column(cell for cell in self.layout.column(index) if cell.lower() not in words)
        # The first sensors of a long table may report times, as the sun's next rising does.
        is_value = vocabulary.VALUE.fullmatch(words_of(self.layout.names[index]))
        return Cell.TEXT if kind is Cell.TIME and is_value else kind

    def _is_index(self, index: int) -> bool:
        name = self.layout.names[index]
        words, cells = words_of(name), self.layout.column(index)
        if name in (*self.layout.dialect.indexes, *self.layout.dialect.entity):
            return name in self.layout.dialect.indexes
        if self.kinds[index] is not Cell.NUMBER or self.kinds.count(Cell.NUMBER) + self.kinds.count(Cell.STATE) == 1:
            return False
        cells = [cell.removesuffix(".0") for cell in cells]
        counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 30]
        steps = [after - before for before, after in pairwise(counts)]
        if index == 0 and self.axis and len(counts) == len(cells) > 9 and set(steps) == {1}:
            return True
        headings = map(words_of, [name, *self.layout.below_header(index)])
        if not (any(map(vocabulary.INDEX.fullmatch, headings)) or (not words and index == 0)):
            return False
        one_way = max(sum(step > 0 for step in steps), sum(step < 0 for step in steps)) >= 0.9 * len(steps)
        in_turn = names_entity(name) and len(set(counts)) < len(counts) / 4  # as the numbers of many sensors are
        return len(counts) >= 0.9 * len(cells) and one_way and not in_turn

    def _is_label(self, index: int) -> bool:
        """Whether a number says what the row is: "15min" throughout, or a record's type before its time."""
        name, cells = self.layout.names[index], self.layout.column(index)
        if self.kinds[index] is not Cell.NUMBER or self.kinds.count(Cell.NUMBER) == 1:
            return False
        first, *others = {cell for cell in set(cells) if kind_of(cell) is Cell.NUMBER}
        if vocabulary.LABEL.fullmatch(words_of(name)) and len(others) < min(4, len(cells) / 4):
            return True
        return not others and len(cells) > 2 and (self._is_record_type(index) or _SPAN.fullmatch(first) is not None)

    def _is_record_type(self, index: int) -> bool:
        """A few codes such as 101 and 124, with no name, right before the time."""
        if index or self.layout.names[0] or min(self.time_columns, default=0) != 1:
            return False
        codes = set(self.layout.column(0))
        return all(map(str.isdecimal, codes)) and (len(codes) == 1 or (len(codes) < 6 and set(map(len, codes)) == {3}))

    def _is_identifier(self, index: int) -> bool:
        cells = set(self.layout.column(index)) - {""}
        if len(cells) != 1 or not (cell := cells.pop()).isdecimal():
            return False
        name = self.layout.names[index]
        named = names_entity(name) or name in self.layout.dialect.entity or vocabulary.SERIAL.fullmatch(words_of(name))
        return bool(named) or len(cell) >= _DIGITS_OF_SERIAL

    def _value_column(self, free: list[int]) -> int | None:
        named = [index for index in free if vocabulary.VALUE.fullmatch(words_of(self.layout.names[index]))]
        named = [index for index in named if self.kinds[index] is not Cell.EMPTY]
        return max(named, key=lambda index: self.kinds[index] is Cell.NUMBER, default=None)

    def _find_entities(
        self, free: list[int], all_rows: Callable[[], Iterator[list[str]]], live: bool
    ) -> Entities | None:
        layout, given = self.layout, self.options.entity
        if given == ("none",):
            return None
        value, axis = self._value_column(free), self.axis

        def among(columns: list[int], *, given: bool) -> Entities | None:
            numeric = [index for index in free if self.kinds[index] is Cell.NUMBER and index not in columns]
            if not columns or not (numeric or value is not None):
                return None
            one_value = len(numeric) <= 1 or value is not None
            others = [] if value is None else [index for index in numeric if index not in (value, *self._chosen)]
            tags = [index for index in others if all(layout.column(index))]
            return find_entities(
                layout, columns, all_rows(), axis, tags=tags, one_value=one_value, given=given, live=live
            )

        if given:
            return among([layout.require("--entity", name) for name in given], given=True)
        unclaimed = [index for index in free if index not in self._chosen]
        if 0 in unclaimed and self._is_record_type(0):
            return among([0], given=True)
        if found := among(candidates(layout, self.kinds, unclaimed), given=False):
            return found
        polled = [index for index in unclaimed if axis and polled_in_rounds(layout, index, axis)]
        return among(polled[:1], given=True)

    def _find_values(self, free: list[int]) -> None:
        layout, options = self.layout, self.options
        if not self.entities:
            named = {"--channel": options.channels, "--ignore": options.ignore, "--missing": (*self.missing.by_name,)}
            for flag, names in named.items():
                for name in names:
                    layout.require(flag, name)
        labels = [index for index in free if index not in self._chosen and self._is_identifier(index)]
        self.skipped |= dict.fromkeys(labels, "an identifier: take it with --channel")
        if self.entities and self._value_column(free) is not None:
            self.skipped |= dict.fromkeys(self.entities.fixed, "fixed for each sensor: take it with --channel")
            codes = [i for i in free if self.kinds[i] is Cell.NUMBER and i not in self._chosen]
            codes = [index for index in codes if vocabulary.QUALITY.fullmatch(words_of(layout.names[index]))]
            self.skipped |= dict.fromkeys(codes, "a quality code: take it with --channel")
        free = [index for index in free if index not in self.skipped]
        numeric = [i for i in free if self.kinds[i] is Cell.NUMBER or layout.title(i) in options.states]
        by_quantity = self.entities and names_quantity(layout.names[self.entities.columns[-1]])
        self.value = value = self._value_column(free) if by_quantity else None
        states = [index for index in free if self.kinds[index] is Cell.STATE]
        self.values = [index for index in dict.fromkeys(self._chosen) if index in free]
        self.values = self.values or sorted({*numeric, *([] if value is None else [value])}) or states
        self.only_states = self.values == states
        for index in free:
            if index in self.values:
                continue
            self.skipped[index] = "not named by --channel" if self._chosen else _REASONS[self.kinds[index]]
            quiet = self.kinds[index] in (Cell.EMPTY, Cell.MISSING) or len(set(layout.column(index))) <= 2
            if quiet and not self._chosen and self.kinds[index] is not Cell.STATE:
                self.dormant.append(index)
        if not self.values and not self.dormant:
            raise FileError("no column holds numbers to forecast: check --separator and --header, or give --channel")
