"""Peak memory of `backtest --report`, and its page's size and time to open, as a recording grows.

    python benchmarks/backtest_scale.py [ROWS ...]

The model's own memory is constant, so one cheap expert stands in for it. A million rows take about five minutes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright


def write_recording(path: Path, rows: int) -> None:
    """In pieces, since a child's peak memory counts its parent's at the time it starts."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("time," + ",".join("abcdefgh") + "\n")
        for start in range(0, rows, 10_000):
            steps = np.arange(start, min(start + 10_000, rows))
            values = np.sin(steps[:, None] / 3.0 ** np.arange(2, 10)) + random.normal(0, 0.05, (len(steps), 8))
            np.savetxt(file, np.c_[1_700_000_000 + 10 * steps, values], ["%d"] + ["%.4f"] * 8, ",")


def peak_megabytes(recording: Path, page: Path) -> float:
    arguments = ["backtest", recording, "--experts", "last", "--report", page]
    child = subprocess.Popen([sys.executable, "-m", "streamforecast", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def seconds_to_open(page: Path) -> float:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("#errors .scatterlayer .trace", state="attached")
        return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recording, page = Path(folder, "recording.csv"), Path(folder, "report.html")
        write_recording(recording, 100)
        peak_megabytes(recording, page)  # Compiling takes memory of its own.
        for rows in map(int, sys.argv[1:] or (100_000, 1_000_000)):
            write_recording(recording, rows)
            memory, size = peak_megabytes(recording, page), page.stat().st_size / 1e6
            print(f"{rows:9,} rows: peak {memory:.0f} MB, page {size:.1f} MB, open in {seconds_to_open(page):.1f} s")
