"""A recording: a table in a file or on a pipe, as readings."""

import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import Any, Self

from streamforecast_connectors.files import account, sections
from streamforecast_connectors.files.layout import Layout, NoTable, find_layout
from streamforecast_connectors.files.options import FileError, FileOptions
from streamforecast_connectors.files.printout import find_printout
from streamforecast_connectors.files.records import Record, records
from streamforecast_connectors.files.rows import Rows
from streamforecast_connectors.files.sentinels import Sentinels
from streamforecast_connectors.files.source import Source
from streamforecast_connectors.files.table import Table
from streamforecast_connectors.files.tally import Tally
from streamforecast_connectors.files.values import Long, Wide, by_time, merged
from streamforecast_connectors.files.wrappers import Wrappers
from streamforecast_connectors.reading import Reading

MONTH = 2_629_746  # seconds, on average
SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 200_000  # ends the sample of a very wide table early
_LIVE_ROWS = 3  # that a pipe must have sent before its columns are judged


class Recording:
    """Iterate once for the readings, oldest first. `path` may be "-" for standard input."""

    def __init__(self, path: str | os.PathLike[str], options: FileOptions | None = None) -> None:
        self.options = options = options or FileOptions()
        self.name = "stdin" if path == "-" else Path(str(path).removesuffix(".gz")).stem
        self.source = Source(path, options.encoding)
        try:
            self._tally, self._sentinels = Tally(), Sentinels()
            self._layout = self._find_layout()
            self.live = self.source.paused
            """Whether rows come from a pipe as they happen, so that they cannot be looked through first."""
            self._section: Layout | None = None
            if not (self.live or options.entity) and sections.has_sections(self._layout, self.source.look_ahead()):
                self._section, self._layout = self._layout, sections.with_title_column(self._layout)
                options = replace(options, entity=(self._layout.names[-1],))
            self._table = Table(self._layout, options, self._rows_ahead, live=self.live)
        except BaseException:
            self.source.close()
            raise
        entities, timeline = self._table.entities, self._table.timeline
        self._values = Long(self._table, self._tally, entities) if entities else Wide(self._table, self._tally)
        self.channels = self._values.channels
        """Grows as channels appear."""
        self.long = entities is not None
        self.timed = timeline is not None
        self.dated = timeline is not None and timeline.format.dated
        """False if the times are elapsed seconds, or if there are none."""
        self.months = timeline.months if timeline else None
        self.period = self.months * MONTH if self.months else None
        self.of_changes = self.long and "changed" in self._table.time_title.lower()
        """Whether sensors report on change, so that a value holds until the next."""
        self.coarse = self._table.coarse
        """Whether the times are too coarse to tell rows apart."""
        disordered = not entities.in_time_order if entities else bool(timeline and timeline.out_of_order)
        self.sorted = self.timed and (options.order == "time" if options.order else disordered)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[Reading]:
        rows = Rows(self._table, self._tally, will_sort=self.sorted)(self._records(self.source.lines(), self._tally))
        readings = self._values(rows)
        if self.sorted and self._table.timeline:
            readings = by_time(readings, newest_first=self._table.timeline.newest_first)
        name, watch, values = self.name, self._sentinels.watch, None
        for time, channels, values in merged(readings) if self.long and not self.live else readings:
            watch(named := dict(zip(channels, values)))  # noqa: B905, as a keyword doubles the cost of the call
            yield tuple.__new__(Reading, (name, named, time))  # half the cost of Reading(...)
        if isinstance(self._values, Long):
            for wanted in (*self.options.channels, *self.options.ignore, *self._table.missing.by_name):
                if wanted not in self._values.names and self._layout.find(wanted) is None:
                    raise FileError(f"there is no column or sensor {wanted}: `streamforecast inspect` lists them")
        if values is None:
            cause = next(iter(self._tally.values()), "check --separator and --header, or give --channel")
            raise FileError(f"the file holds no numbers to forecast: {cause}")

    def format_time(self, seconds: float) -> str:
        """ISO 8601 in the file's zone, or elapsed seconds."""
        return self._table.timeline.text(seconds) if self._table.timeline else ""

    @property
    def zone(self) -> tzinfo | None:
        return self._table.timeline.zone_in_force if self._table.timeline and self.dated else None

    @property
    def value_columns(self) -> list[str]:
        """Those that hold numbers, or may yet."""
        return [self._layout.title(index) for index in (*self._table.values, *self._table.dormant)]

    def describe(self) -> dict[str, Any]:
        """How the file was read, as JSON values. Complete once the readings have been taken."""
        return account.describe(self._table, self.source, self._tally, self._sentinels, sorted_by_time=self.sorted)

    def warnings(self) -> list[str]:
        """Whatever was left out or may have been misread, in plain words."""
        return account.warnings(self._table, self.source, self._tally, self._sentinels)

    def _find_layout(self) -> Layout:
        """Judge the first lines. A pipe is waited for until it has sent a few rows."""
        above = self.options.header or 0
        while True:
            self.source.identify()
            sample: list[str] = []
            size = 0
            for line in islice(self.source.look_ahead(), SAMPLE_LINES + above):
                sample.append(line)
                size += len(line)
                if size > _SAMPLE_CHARACTERS and len(sample) > 100 + above:
                    break
            waiting = self.source.paused and len(sample) < SAMPLE_LINES
            self._unwrapped = Wrappers(sample, time_given=bool(self.options.time))
            sample = list(self._unwrapped(iter(sample)))
            self._printout = None if self.options.separator or self.options.header else find_printout(sample)
            try:
                layout = self._printout.layout(sample) if self._printout else find_layout(sample, self.options)
                if not waiting or len(layout.rows) >= _LIVE_ROWS:
                    return layout
            except NoTable:
                if not waiting:
                    raise
            self.source.wait()

    def _records(self, lines: Iterator[str], tally: Tally) -> Iterator[Record]:
        lines = self._unwrapped(lines)
        if self._printout:
            return self._printout.records(lines, tally)
        split = records(lines, self._layout.separator)
        return sections.titled(split, self._section) if self._section else split

    def _rows_ahead(self) -> Iterator[list[str]]:
        for line, cells in self._records(self.source.look_ahead(), Tally()):
            if line >= self._layout.first_line:
                yield cells
