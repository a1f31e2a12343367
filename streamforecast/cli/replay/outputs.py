"""The files that replay writes."""

import gzip
import os
import stat
import sys
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, cast

from streamforecast_connectors.files import Recording
from streamforecast_connectors.files.io.writers import ForecastCsv, RecordWriter, format_of

from streamforecast.cli._errors import Mistake
from streamforecast.streams import Result, Step, StreamSettings, alert_message, forecast_json, target_times
from streamforecast.streams.settings import MAX_HORIZON

ALERT_COLUMNS = (
    *("row", "time", "stream", "id", "state", "kind", "channel", "expected", "seen", "since_time"),
    *("limit", "probability", "steps_ahead", "closed", "message"),
)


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
        self._recording, self._timezone = recording, settings.timezone
        # Each time is first a target, many times over.
        self._time_cell = lru_cache(maxsize=2 * MAX_HORIZON)(self._spell)
        self._file = self._open(output) if output else None
        self._csv = ForecastCsv(self._file) if self._file and (format or format_of(output or "")) == "csv" else None
        self._alerts = None
        if alerts:
            self._alerts = RecordWriter(
                self._open(alerts), ALERT_COLUMNS, as_json=(format or format_of(alerts)) == "jsonl"
            )

    def write(self, result: Result) -> None:
        if self._alerts:
            for event in result.alerts:
                times = {"time": event.time, "since_time": event.since, "until_time": event.alert.until_time}
                self._alerts.write(alert_message(event) | {key: self._time_value(at) for key, at in times.items()})
        if self._file is None:
            return
        for step in result.steps:
            if self._csv:
                self._write_lines(self._csv, step)
            else:
                self._file.write(forecast_json(step, time=self._time_value(step.time)) + b"\n")
        if self._recording.source.piped:
            self._file.flush()

    def _write_lines(self, lines: ForecastCsv, step: Step) -> None:
        forecast, time, period = step.forecast, step.time, step.period
        horizon = len(forecast.point)
        times = target_times(time, period, horizon, self._timezone) if time is not None and period else [None] * horizon
        targets = list(map(self._time_cell, times))
        bands = (forecast.point, forecast.lower, forecast.upper)
        lines.write(step.row, self._time_cell(time), forecast.channels, targets, *bands)

    def _spell(self, time: float | None) -> bytes:
        return b"" if time is None else self._recording.format_time(time).encode()

    def _time_value(self, time: float | None) -> str | float | None:
        return self._recording.format_time(time) if time is not None and self._recording.dated else time

    def _open(self, path: str) -> BinaryIO:
        if path == "-":
            self.callback(sys.stdout.buffer.flush)
            return sys.stdout.buffer
        if path.lower().endswith(".gz"):
            return cast(BinaryIO, self.enter_context(gzip.GzipFile(path, "wb", compresslevel=1)))
        return self.enter_context(Path(path).open("wb", buffering=1 << 18))
