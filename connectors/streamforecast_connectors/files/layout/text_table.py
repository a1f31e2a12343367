"""The table in a text, whichever way it is laid out, as records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from ..dialects import SECTIONS
from ..io.records import Record, records
from ..io.source import TextSource
from ..options import FileError, FileOptions
from ..skips import SkipLog
from . import sections
from .days import find_days
from .key_values import find_key_values
from .table import MAX_COLUMNS, TOO_WIDE, Layout, NoTable, find_layout
from .wrappers import find_unwrappers

SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 200_000  # ends the sample of a very wide table early
_LIVE_ROWS = 3  # that a pipe must have sent before its columns are judged


class TextTable:
    def __init__(self, source: TextSource, options: FileOptions) -> None:
        self._source, self.options = source, options
        self.layout, sample = self._find_layout()
        self.live = source.paused
        self._section: Layout | None = None
        self.days = None if options.time or self._key_values else find_days(self.layout, self._day_title)
        if self.days:
            self.layout = self.days.layout(records(sample, self.layout.separator))
            entity = ("sensor",) if self.days.section else options.entity
            self.options = replace(options, entity=entity, order=options.order or (None if self.live else "time"))
        elif not (self.live or options.entity) and sections.has_sections(self.layout, source.lines(looking=True)):
            self._section, self.layout = self.layout, sections.with_title_column(self.layout)
            self.options = replace(options, entity=(self.layout.names[-1],))

    def records(self, skips: SkipLog, *, looking: bool) -> Iterator[Record]:
        lines = self._unwrapped(self._source.lines(looking=looking))
        if self._key_values:
            return self._key_values.records(lines, skips)
        split = records(lines, self.layout.separator)
        if self.days:
            return self.days.records(split)
        return sections.titled(split, self._section) if self._section else split

    def _find_layout(self) -> tuple[Layout, list[str]]:
        """Judge the first lines. A pipe is waited for until it has sent a few rows."""
        source, options, above = self._source, self.options, self.options.header or 0
        while True:
            source.identify()
            sample, size = list[str](), 0
            for line in islice(source.lines(looking=True), SAMPLE_LINES + above):
                _check_width(line)
                sample.append(line)
                if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(sample) > 100 + above:
                    break
            waiting = source.paused and len(sample) < SAMPLE_LINES
            self._unwrappers = find_unwrappers(sample, time_given=bool(options.time))
            sample = list(self._unwrapped(sample))
            self._day_title = _section_in(sample)
            if self._day_title and options.header is None:
                options = replace(options, header=0)
            self._key_values = None if options.separator or options.header else find_key_values(sample)
            try:
                layout = self._key_values.layout(sample) if self._key_values else find_layout(sample, options)
                if not waiting or len(layout.rows) >= _LIVE_ROWS:
                    return layout, sample
            except NoTable:
                if not waiting:
                    raise
            assert source.pipe
            source.pipe.wait()

    def _unwrapped(self, lines: Iterable[str]) -> Iterable[str]:
        for unwrap in self._unwrappers:
            lines = map(unwrap, lines)
        return lines


def _check_width(line: str) -> None:
    """Before any cell is looked at. The margin is for separators within names and numbers."""
    if len(line) > 2 * MAX_COLUMNS and (max(map(line.count, ",;\t|")) or len(line.split())) > 2 * MAX_COLUMNS:
        raise FileError(TOO_WIDE)


def _section_in(sample: list[str]) -> re.Pattern[str] | None:
    return next((pattern for pattern in SECTIONS if any(map(pattern.match, sample))), None)
