"""CPU time to put a reading of 8 channels on the time grid. Takes about 10 seconds."""

import time

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.streams import Assembler, StreamSettings

ROWS, START = 100_000, 1_750_000_000


def microseconds(times: list, live: bool) -> float:
    values = {f"c{channel}": 1.0 for channel in range(8)}
    calls = [(Reading("s", values, stamp), stamp if live else None) for stamp in times]
    assembler, began = Assembler(StreamSettings(), recorded=not live), time.process_time()
    for reading, arrival in calls:
        assembler.take(reading, arrival)
    return (time.process_time() - began) / len(calls) * 1e6


if __name__ == "__main__":
    regular = START + 10.0 * np.arange(ROWS)
    jittered = regular + np.random.default_rng(0).uniform(-2, 2, ROWS)
    cases = {
        "file, regular times": (regular.tolist(), False),
        "file, no times": ([None] * ROWS, False),
        "file, jitter of 20%": (jittered.tolist(), False),
        "live, timestamped": (regular.tolist(), True),
    }
    for name, case in cases.items():
        print(f"{name:22} {min(microseconds(*case) for _ in range(3)):5.1f} µs a reading")
