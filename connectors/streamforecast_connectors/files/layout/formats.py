"""The table in a file of any format that is read: text, a workbook or Parquet."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from ..io import workbook
from ..io.records import Record, from_text
from ..io.source import TextSource
from ..options import FileError, FileOptions
from ..skips import SkipLog
from .days import find_days
from .header import unique
from .table import MAX_COLUMNS, TOO_WIDE, Layout
from .text_table import SAMPLE_LINES, TextTable

if TYPE_CHECKING:
    from ..io.parquet import ParquetRows

_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAMPLE_CELLS = 50_000


class ParquetTable:
    """Its columns have names and types, so there is no layout to work out. Its first row counts as line 2."""

    live = False

    def __init__(self, parquet: "ParquetRows", options: FileOptions) -> None:
        self.parquet, self.options = parquet, replace(options, timezone=options.timezone or parquet.zone)
        sample = islice(parquet.rows(marked=True), min(SAMPLE_LINES, max(100, _SAMPLE_CELLS // len(parquet.names))))
        if not (rows := [[cell.strip() for cell in row] for row in sample]):
            raise FileError("the file has no rows: export it again")
        self.layout = Layout("\t", 1, unique([*map(from_text, parquet.names)]), 2, rows, [], ragged=False)

    def records(self, skips: SkipLog, *, looking: bool, as_floats: Collection[int] = ()) -> Iterator[Record]:
        return enumerate(self.parquet.rows(as_floats), self.layout.first_line)


def open_table(source: TextSource, options: FileOptions) -> TextTable | ParquetTable:
    signature = source.head()[:4]
    if options.sheet and signature not in _WORKBOOKS:
        raise FileError("--sheet was given, but the file is no workbook")
    if signature != _PARQUET and signature not in _WORKBOOKS:
        return TextTable(source, options)
    if source.piped:
        raise FileError("a workbook or a Parquet file cannot be read from a pipe: give the file's name")
    if signature in _WORKBOOKS:
        with source.converted() as (file, text):
            try:
                sheet, source.other_sheets = workbook.convert(file, options.sheet, text)
            except ValueError as error:
                raise FileError(str(error)) from None
        source.format = f"workbook, sheet {sheet}"
        return TextTable(source, options)
    return _open_parquet(source, options)


def _open_parquet(source: TextSource, options: FileOptions) -> TextTable | ParquetTable:
    try:
        from ..io.parquet import ParquetRows
    except ImportError:
        raise FileError("reading Parquet needs PyArrow: pip install pyarrow") from None
    source.format, parquet = "Parquet", ParquetRows(source.file)
    if len(parquet.names) > MAX_COLUMNS:
        raise FileError(TOO_WIDE)
    # Where every column is text, a sheet was stored as it stood, perhaps with its titles.
    if not parquet.all_text and options.header is None:
        table = ParquetTable(parquet, options)
        if options.time or not find_days(table.layout, None):
            source.progress = lambda: parquet.share_read
            return table
    with source.converted() as (_, text):
        parquet.write_text(text)
    return TextTable(source, options)
