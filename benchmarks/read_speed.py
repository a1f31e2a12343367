"""Rows a second, in CPU time, from a file of 8 channels to readings, in several dialects."""

import gzip
import os
import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
from streamforecast_connectors.files import FileOptions, Recording

ROWS, CHANNELS = 100_000, 8
DIALECTS = {
    "No times": {"stamp": None},
    "ISO 8601": {},
    "ISO 8601, gzip": {"packed": True},
    "ISO 8601, newest first": {"step": -10},
    "ISO 8601, 5% of cells `n/a`": {"missing": 0.05},
    "ISO 8601, every cell quoted": {"quote": '"'},
    "12-hour, month first": {"stamp": "%m/%d/%Y %I:%M:%S %p"},
    "Day first, decimal commas": {"stamp": "%d.%m.%Y %H:%M:%S", "separator": ";", "decimal": ","},
    "A unit in every cell": {"unit": " kW"},
}


def lines(rows, stamp="%Y-%m-%dT%H:%M:%S", step=10, separator=",", decimal=".", missing=0, quote="", unit=""):
    chance, levels = random.Random(0), [100.0] * CHANNELS
    yield separator.join(["time"] * bool(stamp) + [f"sensor_{c}" for c in range(CHANNELS)]) + "\n"
    for row in range(rows):
        levels = [100 + 0.95 * (level - 100) + chance.random() - 0.5 for level in levels]
        cells = ["n/a" if chance.random() < missing else f"{level:.3f}{unit}".replace(".", decimal) for level in levels]
        when = [(datetime(2024, 1, 20) + timedelta(seconds=step * row)).strftime(stamp)] if stamp else []
        yield separator.join(f"{quote}{cell}{quote}" for cell in when + cells) + "\n"


def write(path, rows, packed=False, **dialect):
    with (gzip.open if packed else open)(path, "wt") as file:
        file.writelines(lines(rows, **dialect))
    return path


def cpu_seconds():
    """With those of the process that converts a workbook."""
    return sum(os.times()[:4])


def seconds_to_read(path):
    began = cpu_seconds()
    with Recording(path, FileOptions(timezone="Europe/Berlin")) as recording:
        assert sum(1 for _ in recording) == ROWS and len(recording.channels) == CHANNELS
    return cpu_seconds() - began


def show(name, path):
    print(f"| {name} | {round(ROWS / min(seconds_to_read(path) for _ in range(3)), -3):,.0f} |")


def main():
    print("| File | Rows a second |\n|---|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, dialect in DIALECTS.items():
            path = write(Path(folder, "table.csv"), ROWS, **dialect)
            show(name, path)
        frame = pd.read_csv(write(path, ROWS), parse_dates=["time"])
        frame.to_parquet(path)
        show("Parquet", path)
        frame.to_excel(path := path.with_suffix(".xlsx"), index=False)
        show("Workbook", path)


if __name__ == "__main__":
    main()
