"""A recording: a table in a file or on a pipe, as readings."""

import os
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Any, Self

from ..reading import Reading
from . import description
from .columns.rows import RowReader
from .columns.schema import Schema
from .columns.sentinels import SentinelCounter
from .columns.values import LongReader, Values, WideReader, by_time, merged
from .io.source import TextSource
from .layout.formats import ParquetTable, open_table
from .options import FileError, FileOptions
from .skips import SkipLog

MONTH = 2_629_746  # seconds, on average


class Recording:
    r"""A table as a logger exported it. Iterate once for the readings, oldest first.

    Parameters
    ----------
    path     A text file, a workbook or a Parquet file; or "-" for standard input.
    options  `FileOptions`, where a guess needs correcting.

    Examples
    --------
    >>> _ = Path("boiler.csv").write_text("time;temp\n2026-03-02 06:00;61,5\n2026-03-02 06:01;61,7\n")
    >>> with Recording("boiler.csv") as recording:
    ...     [reading.values for reading in recording]
    [{'temp': 61.5}, {'temp': 61.7}]
    """

    def __init__(self, path: str | os.PathLike[str], options: FileOptions | None = None) -> None:
        self.options = options = options or FileOptions()
        self.name = "stdin" if path == "-" else Path(str(path).removesuffix(".gz")).stem
        self.source = TextSource(path, options.encoding)
        try:
            self._table = table = open_table(self.source, options)
            self._schema = schema = Schema(table.layout, table.options, self._rows_ahead, live=table.live)
        except BaseException:
            self.source.close()
            raise
        self.live = table.live
        """Whether rows come from a pipe as they happen, so that they cannot be looked through first."""
        self._skips, self._sentinels = SkipLog(), SentinelCounter()
        entities, axis = schema.entities, schema.axis
        self._values = LongReader(schema, self._skips, entities) if entities else WideReader(schema, self._skips)
        self.channels = self._values.channels
        """Grows as channels appear."""
        self.long = entities is not None
        self.timed = axis is not None
        self.dated = axis is not None and axis.format.dated
        """False if the times are elapsed seconds, or if there are none."""
        self.period = axis.months * MONTH if axis and axis.months else None
        self.of_changes = self.long and "changed" in self._schema.time_title.lower()
        """Whether sensors report on change, so that a value holds until the next."""
        self.coarse = self._schema.coarse
        """Whether the times are too coarse to tell rows apart."""
        disordered = not entities.in_time_order if entities else bool(axis and axis.out_of_order)
        self.sorted = self.timed and (table.options.order == "time" if table.options.order else disordered)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[Reading]:
        readings = self._unsorted()
        if self.sorted and self._schema.axis:
            readings = by_time(readings, newest_first=self._schema.axis.newest_first)
        name, watch, values = self.name, self._sentinels.watch, None
        for time, channels, values in merged(readings) if self.long and not self.live else readings:
            watch(named := dict(zip(channels, values)))  # noqa: B905, as a keyword doubles the cost of the call
            yield tuple.__new__(Reading, (name, named, time))  # half the cost of Reading(...)
        if isinstance(self._values, LongReader):
            for wanted in (*self.options.channels, *self.options.ignore, *self._schema.missing.by_name):
                if wanted not in self._values.names and self._table.layout.find(wanted) is None:
                    raise FileError(f"there is no column or sensor {wanted}: `streamforecast inspect` lists them")
        if values is None:
            cause = next(iter(self._skips.values()), "check --separator and --header, or give --channel")
            raise FileError(f"the file holds no numbers to forecast: {cause}")

    def format_time(self, seconds: float) -> str:
        """ISO 8601 in the file's zone, or elapsed seconds."""
        return self._schema.axis.text(seconds) if self._schema.axis else ""

    @property
    def zone(self) -> tzinfo | None:
        return self._schema.axis.zone_in_force if self._schema.axis and self.dated else None

    @property
    def value_columns(self) -> list[str]:
        """Those that hold numbers, or may yet."""
        return [self._table.layout.title(index) for index in (*self._schema.values, *self._schema.dormant)]

    def describe(self) -> dict[str, Any]:
        """How the file was read, as JSON values. Complete once the readings have been taken."""
        return description.describe(self._schema, self.source, self._skips, self._sentinels, sorted_by_time=self.sorted)

    def sentinels(self) -> dict[float, dict[str, int]]:
        """The numbers that probably stand for no reading, with how often each channel has held them so far."""
        return self._sentinels.likely()

    def warnings(self, glitches: Mapping[str, int] | None = None) -> list[str]:
        """Whatever was left out or may have been misread. `glitches` counts the readings that the caller left out."""
        return description.warnings(self._schema, self.source, self._skips, self._sentinels, glitches)

    def _unsorted(self) -> Iterator[Values]:
        table, schema = self._table, self._schema
        read_rows = RowReader(schema, self._skips, will_sort=self.sorted, piped=self.source.piped)
        if isinstance(table, ParquetTable) and isinstance(self._values, WideReader):
            numeric = table.parquet.numeric
            if numeric.issuperset(schema.values) and numeric.isdisjoint(schema.dormant) and schema.values:
                records = table.records(self._skips, looking=False, as_floats=set(schema.values))
                return self._values.from_floats(read_rows(records, typed=True))
        return self._values(read_rows(table.records(self._skips, looking=False)))

    def _rows_ahead(self) -> Iterator[list[str]]:
        """Each has a cell for every column."""
        layout = self._table.layout
        width = len(layout.names)
        for line, cells in self._table.records(SkipLog(), looking=True):
            if line >= layout.first_line and (len(cells) >= width or (cells and layout.ragged)):
                yield cells if len(cells) >= width else cells + [""] * width
