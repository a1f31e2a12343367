"""Peak memory of `inspect` and `replay` on 100,000 and 1,000,000 rows of 8 channels.

Replay uses the last-value expert alone, so that a million rows take a minute or two.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from read_speed import write

COMMANDS = {"inspect": [], "replay": ["--experts", "last", "--output", os.devnull]}


def peak_megabytes(command, path):
    arguments = [sys.executable, "-m", "streamforecast", command, path, *COMMANDS[command]]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    with tempfile.TemporaryDirectory() as folder:
        peak_megabytes("replay", write(Path(folder, "table.csv"), 2000))  # compiles the kernels
        for rows in (100_000, 1_000_000):
            path = write(Path(folder, "table.csv"), rows)
            for command in COMMANDS:
                print(f"{command:8}{rows:10,} rows{peak_megabytes(command, path):8.1f} MB", flush=True)


if __name__ == "__main__":
    main()
