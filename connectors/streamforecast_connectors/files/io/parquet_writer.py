"""Forecasts and alerts, written as Parquet. Importing this needs PyArrow."""

from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .writers import FORECAST_COLUMNS

_GROUP = 65_536  # lines, after which a row group is written


class _ParquetOutput:
    """Times are given in seconds. They are stored as timestamps in `zone`, or as they are if that is None."""

    def __init__(self, file: BinaryIO, types: Mapping[str, str], zone: str | None) -> None:
        time = pa.timestamp("us", zone) if zone else pa.float64()
        self._schema = pa.schema((name, time if kind == "time" else kind) for name, kind in types.items())
        self._writer = pq.ParquetWriter(file, self._schema, compression="zstd")

    def _write(self, columns: Sequence[Any]) -> None:
        arrays = []
        for column, field in zip(columns, self._schema, strict=True):
            if pa.types.is_timestamp(field.type):
                microseconds = pa.array(np.round(np.asarray(column, dtype=float) * 1e6), from_pandas=True)
                arrays.append(microseconds.cast(pa.int64()).cast(field.type))
            else:
                arrays.append(pa.array(column, field.type, from_pandas=True))  # NaN becomes null
        self._writer.write_table(pa.table(arrays, schema=self._schema))


class ForecastParquet(_ParquetOutput):
    """The lines and columns of `ForecastCsv`. The file is whole once it is closed."""

    def __init__(self, file: BinaryIO, zone: str | None) -> None:
        types = ("int64", "time", "string", "int32", "time", "double", "double", "double")
        super().__init__(file, dict(zip(FORECAST_COLUMNS, types, strict=True)), zone)
        self._steps: list[tuple[int, float | None, Sequence[float | None]]] = []
        self._bands: list[NDArray[np.float64]] = []
        self._channels: Sequence[str] = ()

    def write(
        self,
        row: int,
        time: float | None,
        channels: Sequence[str],
        targets: Sequence[float | None],
        *bands: NDArray[np.float64],
    ) -> None:
        """`bands` are the forecast, lower and upper, each (horizon, channels)."""
        if self._bands and (bands[0].shape != self._bands[0].shape[1:] or len(self._bands) * bands[0].size > _GROUP):
            self._flush()
        self._channels = tuple(channels)
        self._steps.append((row, time, targets))
        self._bands.append(np.array(bands))

    def close(self) -> None:
        if self._bands:
            self._flush()
        self._writer.close()

    def _flush(self) -> None:
        rows, times, targets = (np.array(column, dtype=float) for column in zip(*self._steps, strict=True))
        bands = np.array(self._bands).transpose(1, 0, 3, 2)  # band, row, channel, step
        row, channel, step = np.indices(bands.shape[1:]).reshape(3, -1)
        names = pa.array(self._channels).take(channel)
        self._write([rows[row].astype(int), times[row], names, step + 1, targets[row, step], *bands.reshape(3, -1)])
        self._steps, self._bands = [], []


class RecordParquet(_ParquetOutput):
    """Flat records, such as alerts. `types` has each column's Arrow type, or "time"."""

    def __init__(self, file: BinaryIO, types: Mapping[str, str], zone: str | None) -> None:
        super().__init__(file, types, zone)
        self._records: list[Mapping[str, Any]] = []

    def write(self, record: Mapping[str, Any]) -> None:
        self._records.append(record)
        if len(self._records) >= _GROUP:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        self._write([[record.get(name) for record in self._records] for name in self._schema.names])
        self._records = []
