"""Forecasts and alerts, written as CSV or JSON Lines."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import orjson  # spells floats exactly, and many times as fast as repr
from numpy.typing import NDArray

from .records import as_text

FORECAST_COLUMNS = ("row", "time", "channel", "step", "target_time", "forecast", "lower", "upper")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')  # a spreadsheet may split on semicolons or tabs


def format_of(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path).lower().removesuffix(".gz")
    if name.endswith((".parquet", ".pq")):
        return "parquet"
    return "jsonl" if name.endswith((".jsonl", ".ndjson", ".json")) else "csv"


def csv_cell(value: object) -> str:
    """Text stays text in a spreadsheet, whatever it starts with."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = as_text(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def json_line(record: Mapping[str, Any]) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


class ForecastCsv:
    """A line for each row, channel and step ahead. Lines are pieced together a column at a time, for speed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pieces: list[bytes] = []
        self._shape = (0, 0)
        file.write(",".join(FORECAST_COLUMNS).encode() + b"\n")

    def write(
        self, row: int, time: bytes, channels: Sequence[str], targets: list[bytes], *bands: NDArray[np.float64]
    ) -> None:
        """`bands` are the forecast, lower and upper, each (horizon, channels)."""
        if bands[0].shape != self._shape:
            self._lay_out(channels, len(targets))
        pieces, (point, lower, upper) = self._pieces, self._columns
        point[:], lower[:], upper[:] = bands
        numbers = orjson.dumps(self._lines, option=orjson.OPT_SERIALIZE_NUMPY)
        if b"n" in numbers:
            numbers = numbers.replace(b"null", b"")
        start = b"%d,%b," % (row, time)
        pieces[0:-1:4] = [b"\n" + start] * len(self._lines)
        pieces[0] = start
        pieces[2::4] = targets * len(channels)
        pieces[3::4] = (b"," + numbers[:-2].replace(b"[", b"")).split(b"]")  # single bytes are found fastest
        self._file.write(b"".join(pieces))

    def _lay_out(self, channels: Sequence[str], horizon: int) -> None:
        self._shape = (horizon, len(channels))
        self._lines = np.empty((len(channels) * horizon, 3))
        self._columns = list(self._lines.reshape(len(channels), horizon, 3).T)
        self._pieces = [b"\n"] * (4 * len(self._lines) + 1)
        self._pieces[1::4] = [f"{csv_cell(name)},{step + 1},".encode() for name in channels for step in range(horizon)]


class RecordWriter:
    """Flat records, such as alerts, in either format."""

    def __init__(self, file: BinaryIO, columns: Sequence[str], *, as_json: bool) -> None:
        self._file, self._columns, self._as_json = file, columns, as_json
        if not as_json:
            file.write(",".join(columns).encode() + b"\n")

    def write(self, record: Mapping[str, Any]) -> None:
        cells = (csv_cell(record.get(column)) for column in self._columns)
        self._file.write(json_line(record) if self._as_json else ",".join(cells).encode() + b"\n")
        self._file.flush()
