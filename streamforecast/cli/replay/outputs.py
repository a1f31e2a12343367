"""The files that replay writes."""

import gzip
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from streamforecast_connectors.files import Recording
from streamforecast_connectors.files.io.writers import ForecastCsv, RecordWriter, format_of

from streamforecast.cli._errors import Mistake
from streamforecast.core.limits import MAX_HORIZON
from streamforecast.streams import Result, Step, StreamSettings, alert_message, forecast_json
from streamforecast.streams.messages import ALERT_TIMES

if TYPE_CHECKING:
    from streamforecast_connectors.files.io.parquet_writer import ForecastParquet, RecordParquet

ALERT_COLUMNS = {  # with their types in Parquet
    **{"row": "int64", "time": "time", "stream": "string", "id": "int64"},
    **dict.fromkeys(("state", "kind", "channel"), "string"),
    **{"expected": "double", "seen": "double", "since_time": "time", "limit": "double", "probability": "double"},
    **{"steps_ahead": "int64", "closed": "string", "message": "string"},
    **{"severity": "string", "score": "double", "worst": "double", "crossing_time": "time"},
}


def check_paths(recording: Recording, resume: str | None, **written: str | None) -> None:
    """Before any work is done: nothing is written over the input, or over another output, or into no folder."""
    taken = {_identity(recording.source.status): "the input"}
    for name, path in written.items():
        if path is None:
            continue
        if path != "-" and (Path(path).is_dir() or not Path(path).resolve().parent.is_dir()):
            raise Mistake(f"--{name} {path}: name a file in a folder that exists")
        if path == "-" and name == "save":
            raise Mistake("--save needs a file, not standard output")
        if name != "save" and path.lower().endswith((".xlsx", ".xls", ".ods", ".parquet.gz")):
            raise Mistake(f"--{name} {path}: that format is not written. Name a .csv, .jsonl or .parquet file")
        identity = _path_identity(path)
        if resume and name != "save" and identity == _path_identity(resume):
            raise Mistake(f"--{name} {path} would overwrite the saved model: choose another file")
        if identity is not None and identity in taken:
            raise Mistake(f"--{name} {path} would overwrite {taken[identity]}: choose another file")
        taken[identity] = f"--{name}"


def _identity(status: os.stat_result) -> object:
    """None for a terminal or a pipe, where nothing is overwritten."""
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _path_identity(path: str) -> object:
    if path == "-":
        try:
            return _identity(os.fstat(sys.stdout.fileno())) or path
        except OSError:  # a stand-in for standard output, as in a notebook
            return path
    return _identity(Path(path).stat()) if Path(path).exists() else Path(path).resolve()


class OutputFiles(ExitStack):
    def __init__(
        self, recording: Recording, settings: StreamSettings, output: str | None, alerts: str | None, format: str | None
    ) -> None:
        super().__init__()
        self._recording = recording
        # Each time is first a target, many times over.
        self._time_cell = lru_cache(2 * MAX_HORIZON)(self._as_cell)
        self._time_value = lru_cache(2 * MAX_HORIZON)(self._as_value)
        formats = [(format or format_of(path)) if path else None for path in (output, alerts)]
        if "parquet" in formats and not find_spec("pyarrow"):
            raise Mistake("writing Parquet needs PyArrow: pip install pyarrow")
        zone = (settings.timezone or "UTC") if recording.dated else None
        self._file = self._open(output) if output else None
        self._lines: ForecastCsv | ForecastParquet | None = None
        if self._file and formats[0] == "parquet":
            from streamforecast_connectors.files.io import parquet_writer

            self._lines = self.enter_context(closing(parquet_writer.ForecastParquet(self._file, zone)))
        elif self._file and formats[0] == "csv":
            self._lines = ForecastCsv(self._file)
        self._alerts: RecordWriter | RecordParquet | None = None
        if alerts and formats[1] == "parquet":
            from streamforecast_connectors.files.io import parquet_writer

            table = parquet_writer.RecordParquet(self._open(alerts), ALERT_COLUMNS, zone)
            self._alerts = self.enter_context(closing(table))
        elif alerts:
            self._alerts = RecordWriter(self._open(alerts), list(ALERT_COLUMNS), as_json=formats[1] == "jsonl")

    def write(self, result: Result) -> None:
        if self._alerts:
            for event in result.alerts:
                times: dict[str, Any] = {"time": event.time} | {key: getattr(event.alert, key) for key in ALERT_TIMES}
                if isinstance(self._alerts, RecordWriter):
                    times = {key: self._time_value(at) for key, at in times.items()}
                self._alerts.write(alert_message(event) | times)
        if self._file is None:
            return
        for step in result.steps:
            if self._lines:
                self._write_lines(self._lines, step)
            else:
                self._file.write(forecast_json(step, self._time_value) + b"\n")
        if self._recording.source.piped:
            self._file.flush()

    def _write_lines(self, lines: "ForecastCsv | ForecastParquet", step: Step) -> None:
        forecast, time = step.forecast, step.time
        times: Sequence[float | None] = [None] * len(forecast.point) if (ahead := step.times) is None else ahead
        bands = (forecast.point, forecast.lower, forecast.upper)
        if isinstance(lines, ForecastCsv):
            lines.write(step.row, self._time_cell(time), forecast.channels, list(map(self._time_cell, times)), *bands)
        else:
            lines.write(step.row, time, forecast.channels, times, *bands)

    def _as_cell(self, time: float | None) -> bytes:
        return b"" if time is None else self._recording.format_time(time).encode()

    def _as_value(self, time: float | None) -> str | float | None:
        return self._recording.format_time(time) if time is not None and self._recording.dated else time

    def _open(self, path: str) -> BinaryIO:
        if path == "-":
            self.callback(sys.stdout.buffer.flush)
            return sys.stdout.buffer
        if path.lower().endswith(".gz"):
            return cast(BinaryIO, self.enter_context(gzip.GzipFile(path, "wb", compresslevel=1)))
        return self.enter_context(Path(path).open("wb", buffering=1 << 18))
