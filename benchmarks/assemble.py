"""CPU time to put a reading of 8 channels on the time grid. Takes about 30 seconds."""

import time

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.streams import Assembler, StreamSettings

ROWS, START = 100_000, 1_750_000_000


def microseconds(times: list, live: bool, period: float | None = None) -> float:
    values = {f"c{channel}": 1.0 for channel in range(8)}
    calls = [(Reading("s", values, stamp), START + 10.0 * row if live else None) for row, stamp in enumerate(times)]
    assembler, began = Assembler(StreamSettings(period=period), recorded=not live), time.process_time()
    for reading, arrival in calls:
        assembler.take(reading, arrival)
    return (time.process_time() - began) / len(calls) * 1e6


def long_file(sensors: int) -> tuple[float, float | None]:
    """Seconds for 1,000 readings of each sensor, one on a line, and the period that is found."""
    random = np.random.default_rng(0)
    times = START + random.uniform(0, 60, (sensors, 1)) + random.exponential(60, (sensors, 1000)).cumsum(1)
    readings = [Reading("s", {f"s{at // 1000}": 1.0}, times.item(at)) for at in np.argsort(times, None).tolist()]
    assembler, began = Assembler(StreamSettings(), recorded=True), time.process_time()
    for reading in readings:
        assembler.take(reading)
    return time.process_time() - began, assembler.period


if __name__ == "__main__":
    regular = START + 10.0 * np.arange(ROWS)
    jittered = regular + np.random.default_rng(0).uniform(-2, 2, ROWS)
    cases = {
        "file, regular times": (regular.tolist(), False),
        "file, no times": ([None] * ROWS, False),
        "file, jitter of 20%": (jittered.tolist(), False),
        "live, timestamped": (regular.tolist(), True),
        "live, untimed": ([None] * ROWS, True),
        "live, summed up": (regular.tolist(), True, 3600),
    }
    for name, case in cases.items():
        print(f"{name:22} {min(microseconds(*case) for _ in range(3)):5.1f} µs a reading")
    for sensors in (20, 200):
        seconds, period = long_file(sensors)
        print(f"{sensors} sensors in a long file: {seconds:.2f} s, with a period of {period:g} s")
