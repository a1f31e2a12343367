"""Rows a second with one worker and with two, where the model is the bottleneck. Takes about two minutes."""

import argparse
import tempfile
import time

from _live import START, signals

from streamforecast import Daemon

WARM_ROWS = 300


def rows_a_second(workers: int, streams: int, rows: list[dict[str, float]]) -> float:
    times = []
    with tempfile.TemporaryDirectory() as folder, Daemon(state_dir=folder, workers=workers) as daemon:
        daemon.on_forecast(lambda message: times.append(time.perf_counter()))
        for part in (range(WARM_ROWS), range(WARM_ROWS, len(rows))):
            times.clear()
            daemon.feed((str(stream), rows[step], START + 3600 * step) for step in part for stream in range(streams))
            began = time.perf_counter()
            daemon.flush()
    return len(times) / (times[-1] - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--channels", type=int, default=32)
    parser.add_argument("--rows", type=int, default=300)
    size = parser.parse_args()
    rows = signals(WARM_ROWS + size.rows, size.channels)
    one, two = (rows_a_second(workers, size.streams, rows) for workers in (1, 2))
    print(f"one worker {one:,.0f} rows a second, two workers {two:,.0f}: {two / one:.2f} times")
