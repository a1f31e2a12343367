"""CPU time of `replay --output` beside the same rows through the Python API, on 8 channels with the default model.

All runs share a process, so none pays for imports. The first two read and write nothing: their rows are in memory.
Each figure is the median of its ratios within a round, since a shared machine's speed drifts.
"""

import contextlib
import csv
import io
import tempfile
import time
from pathlib import Path
from statistics import median

from read_speed import write
from streamforecast_connectors.files import Recording

from streamforecast import Forecaster, Monitor
from streamforecast.cli import main as command

ROWS, ROUNDS = 4000, 11
BASE = "`Monitor.update`, on rows in memory"


def through_api(path, wrap):
    with Recording(path) as recording:
        rows = [list(reading.values.values()) for reading in recording]
    began = time.process_time()
    model = wrap(Forecaster(recording.channels, period=10))
    for row in rows:
        model.update(row)
    return time.process_time() - began


def same_work(path):
    """What a user of the API would write to get replay's CSV."""
    began = time.process_time()
    with Recording(path) as recording, path.with_name("api.csv").open("w", newline="") as file:
        monitor, writer = Monitor(Forecaster(recording.channels, period=10)), csv.writer(file)
        for row, reading in enumerate(recording):
            forecast = monitor.update(reading.values).forecast
            times = [recording.format_time(reading.time + 10 * step) for step in range(len(forecast.point) + 1)]
            bands = (band.T.tolist() for band in (forecast.point, forecast.lower, forecast.upper))
            for channel, *lines in zip(forecast.channels, *bands, strict=True):
                for step, numbers in enumerate(zip(*lines, strict=True), 1):
                    writer.writerow([row, times[0], channel, step, times[step], *numbers])
    return time.process_time() - began


def through_replay(path, output):
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        command(["replay", str(path), "--output", str(path.with_name(output))], standalone_mode=False)
    return time.process_time() - began


RUNS = {
    "`Forecaster.update`, on rows in memory": lambda path: through_api(path, lambda model: model),
    BASE: lambda path: through_api(path, Monitor),
    "The same CSV from Python: `Recording`, `Monitor` and `csv.writer`": same_work,
    "`replay` to CSV": lambda path: through_replay(path, "out.csv"),
    "`replay` to JSON Lines": lambda path: through_replay(path, "out.jsonl"),
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "table.csv"), ROWS)
        rounds = [{name: run(path) for name, run in RUNS.items()} for _ in range(ROUNDS)]
    print("| Run | Time, relative to `Monitor.update` |\n|---|---:|")
    for name in RUNS:
        print(f"| {name} | {median(seconds[name] / seconds[BASE] for seconds in rounds):.2f} |")


if __name__ == "__main__":
    main()
