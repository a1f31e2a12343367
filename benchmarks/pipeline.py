"""CPU time that a stream spends around its model: on a row, on a new field in each message, and on an import."""

import contextlib
import io
import math
import tempfile
import time
from collections import deque
from pathlib import Path
from statistics import median

from read_speed import write
from streamforecast_connectors.files import Recording
from streamforecast_connectors.reading import Reading

from streamforecast import Daemon, Forecaster
from streamforecast.cli import main as command
from streamforecast.streams import Pipeline, StreamSettings, forecast_json

START = 1_750_000_000.0


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def row_cost(channels):
    """Median µs of a row in the model and the monitor, in the rest of the pipeline, and in its message."""
    pipeline, marks, costs = Pipeline("s", StreamSettings()), [], []

    def timed(update):
        def run(*row, **facts):
            marks.append(time.perf_counter())
            report = update(*row, **facts)
            marks.append(time.perf_counter())
            return report

        return run

    for row in range(3000):
        if row == 1000:
            pipeline.monitor.update = timed(pipeline.monitor.update)
        values = {f"c{c}": math.sin(row / 5 + c) + row * 7 % 11 / 20 for c in range(channels)}
        reading, marks[:] = Reading("s", values, START + row), [time.perf_counter()]
        (step,) = pipeline.take(reading, reading.time).steps
        taken = time.perf_counter()
        forecast_json(step)
        if row >= 1000:
            inner = marks[2] - marks[1]
            costs.append((inner, taken - marks[0] - inner, time.perf_counter() - taken))
    return [1e6 * median(part) for part in zip(*costs, strict=True)]


def new_fields(count):
    with tempfile.TemporaryDirectory() as folder, Daemon(state_dir=folder) as daemon:
        for row in range(count):
            daemon.feed("s", {f"field_{row}": float(row)}, START + row)
        daemon.flush()


def import_and_learn(path):
    state = tempfile.mkdtemp(dir=path.parent)
    with contextlib.redirect_stdout(io.StringIO()):
        command(["import", str(path), "--stream", "s", "--state-dir", state], standalone_mode=False)
    with Daemon(state_dir=state) as daemon:
        daemon.flush()


def import_cost(rows):
    """Seconds for `import` and the daemon's learning, and for a loop of `update` on the same rows in memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "past.csv"), rows)
        with Recording(path) as recording:
            table = [list(reading.values.values()) for reading in recording]
        model = Forecaster(recording.channels, period=10)
        return seconds(lambda: import_and_learn(path)), seconds(lambda: deque(map(model.update, table), 0))


if __name__ == "__main__":
    for channels in (1, 4):
        inner, own, message = row_cost(channels)
        print(f"A row of {channels}: model and monitor {inner:.0f} µs, pipeline {own:.0f} µs, message {message:.0f} µs")
    for count in (64, 128, 256):
        print(f"{count} messages, each with a new field: {seconds(lambda count=count: new_fields(count)):.2f} s")
    for rows in (5_000, 20_000, 50_000):
        imported, looped = import_cost(rows)
        print(f"{rows:,} rows of 8 channels: import {imported:.1f} s, {looped / imported:.1f} times as fast as update")
