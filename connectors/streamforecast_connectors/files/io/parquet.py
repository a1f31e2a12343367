"""A Parquet file's rows, a batch at a time. Importing this needs PyArrow."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..options import FileError

MAX_ROW = 1_000_000  # bytes, unpacked, on average
MAX_CELL = 1000  # characters of text that are read
# A small file can stand for any amount. It may unpack to so many bytes, and so many times its size. A row counts as 25.
MAX_UNPACKED, MAX_RATIO, _LEAST_ROW = 50_000_000, 200, 25
_TOO_PACKED = f"the file unpacks to more than {MAX_RATIO} times its size: export only the readings, or as CSV"
_CELLS_IN_BATCH, _BYTES_IN_BATCH = 65_536, 16_000_000
_NO_NAME = re.compile(r"__index_level_\d+__|Unnamed: \d+")  # as pandas writes them
_TWO_WAYS = r"^-?\d{1,3}\.\d{3}$"
_WITH_EXPONENT = 1e9  # Arrow spells larger numbers as 1.7e+12


class ParquetRows:
    def __init__(self, file: IO[bytes]) -> None:
        with _checked():
            metadata = pq.read_metadata(file)
            fields = metadata.schema.to_arrow_schema()  # pandas stores its index last, but writes it first in a CSV.
            self._fields = sorted(fields, key=lambda field: not field.name.startswith("__index_level_"))
            self._wanted = [field.name for field in self._fields if not _is_opaque(field.type)]
            # Text stays in its dictionary until it is cut to length, since one long entry can fill every row.
            self._file = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=[field.name for field in self._fields if _is_text(field.type)],
                buffer_size=65_536,
                pre_buffer=False,
            )
            groups = [*map(metadata.row_group, range(metadata.num_row_groups))]
            row_size = max((group.total_byte_size / max(group.num_rows, 1) for group in groups), default=0)
            self.zone = next((field.type.tz for field in self._fields if getattr(field.type, "tz", None)), None)
        if row_size > MAX_ROW:
            raise FileError(f"a row holds more than {MAX_ROW:,} bytes: export only the times and the readings")
        self._room = MAX_UNPACKED + MAX_RATIO * file.seek(0, io.SEEK_END)
        if sum(max(group.total_byte_size, _LEAST_ROW * group.num_rows, 0) for group in groups) > self._room:
            raise FileError(_TOO_PACKED)
        if len(set(self._wanted)) < len(self._wanted):
            raise FileError("two columns have the same name: export them under names of their own")
        self._batch = max(1, int(min(_CELLS_IN_BATCH / max(len(self._fields), 8), _BYTES_IN_BATCH / (row_size + 1))))
        self._rows, self._done = metadata.num_rows, 0
        self.names = ["" if _NO_NAME.fullmatch(field.name) else field.name.strip() for field in self._fields]
        self.numeric = {index for index, field in enumerate(self._fields) if _is_number(field.type)}
        self.all_text = all(_is_text(field.type) or pa.types.is_null(field.type) for field in self._fields)

    @property
    def share_read(self) -> float:
        return self._done / max(self._rows, 1)

    def rows(self, as_floats: Collection[int] = (), *, marked: bool = False) -> Iterator[list[Any]]:
        """Cells are text, but for the columns `as_floats`. If `marked`, no number reads both ways as 1.234 does."""
        return chain.from_iterable(self._batches(as_floats, marked))

    def write_text(self, file: IO[bytes]) -> None:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        numbered = [re.sub(r"^(f|column_?)", "", name) for name in self.names[:2]] in (["0", "1"], ["1", "2"])
        header = [] if numbered else [self.names]
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        for rows in chain([header], self._batches((), marked=True)):
            writer.writerows(rows)
            if file.tell() > self._room:
                raise FileError(_TOO_PACKED)
        text.detach()

    def _batches(self, as_floats: Collection[int], marked: bool) -> Iterator[Iterator[list[Any]]]:
        self._done = 0
        with _checked():
            for batch in self._file.iter_batches(self._batch, columns=self._wanted, use_threads=False):
                columns = [
                    ["(not a reading)"] * len(batch)
                    if _is_opaque(field.type)
                    else _floats(batch[field.name])
                    if index in as_floats
                    else _texts(batch[field.name], marked)
                    for index, field in enumerate(self._fields)
                ]
                self._done += len(batch)
                yield map(list, zip(*columns, strict=True))


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_opaque(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    plain = _is_text(kind) or _is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind)
    return not (plain or pa.types.is_null(kind))


def _floats(column: pa.Array) -> Any:
    if not pa.types.is_integer(column.type) and column.type != pa.float64():
        column = column.cast(pa.string())  # so that a single-precision 21.1 stays 21.1
    column = column.cast(pa.float64(), safe=False)
    return pc.if_else(pc.is_finite(column), column, None).to_numpy(zero_copy_only=False).tolist()


def _texts(column: pa.Array, marked: bool) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind):
        used = pc.dictionary_encode(column.indices, null_encoding="encode")
        entries = column.dictionary.take(used.dictionary).cast(pa.string()).fill_null("")
        words = pc.utf8_slice_codeunits(entries, 0, MAX_CELL).to_numpy(zero_copy_only=False)
        return words[used.indices.to_numpy()].tolist()
    if pa.types.is_timestamp(kind) and len(column) > 1 and column[0] == column[1]:  # as in a long table
        runs = pc.dictionary_encode(column, null_encoding="encode")
        return np.array(_texts(runs.dictionary, marked), object)[runs.indices.to_numpy()].tolist()
    if pa.types.is_duration(kind):
        spans = column.cast(pa.duration("us"), safe=False).to_pylist()
        return ["" if span is None else f"{span.days} days {span - timedelta(span.days)}" for span in spans]
    if getattr(kind, "tz", None):
        column = _ending_in("Z", column.cast(pa.timestamp(kind.unit)).cast(pa.string()))
    elif kind == pa.float64() and (pc.max(column).as_py() or 0) > _WITH_EXPONENT:
        with suppress(pa.ArrowInvalid):  # whole numbers may be times, such as 202401311000
            column = column.cast(pa.int64())
    column = column.cast(pa.string()).fill_null("")
    if marked and _is_number(kind):
        column = pc.if_else(pc.match_substring_regex(column, _TWO_WAYS), _ending_in("0", column), column)
    return column.to_numpy(zero_copy_only=False).tolist()


def _ending_in(suffix: str, texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(texts, suffix, "")


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise FileError(f"the Parquet data is damaged ({str(error)[:100].strip()}): export the file again") from None
