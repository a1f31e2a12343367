"""Intake behind a broker that, like EMQX, keeps 32 messages in flight and drops what passes 1,000 waiting.

The daemon waits for a scheduler that is not there, so no model runs. Takes about 20 s.
"""

import argparse
import sys
import tempfile
import time

import psutil
from _live import START, payload, signals, wait_until

from tests.fixtures.mosquitto import free_port
from tests.fixtures.strict_broker import StrictBroker

STREAMS, TICK_SECONDS = 100, 0.01

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=3000, help="messages a second")
    parser.add_argument("--seconds", type=int, default=10)
    size = parser.parse_args()
    rows = enumerate(signals(size.rate * size.seconds // STREAMS, 4))
    messages = [(f"plant/{stream}", payload(row, START + step)) for step, row in rows for stream in range(STREAMS)]
    with tempfile.TemporaryDirectory() as folder, StrictBroker() as broker:
        command = [sys.executable, "-m", "streamforecast", "run", "--broker", broker.url, "--topic", "plant/#"]
        options = ["--state-dir", folder, "--no-page", "--scheduler", f"tcp://127.0.0.1:{free_port()}"]
        with psutil.Popen(command + options) as daemon:
            try:
                wait_until(lambda: broker.subscribed)
                wait_until(lambda: daemon.cpu_percent(1) < 5)  # Dask is imported in the background.
                cpu, began = sum(daemon.cpu_times()[:2]), time.perf_counter()
                for number, message in enumerate(messages):
                    if began + number / size.rate > time.perf_counter():
                        time.sleep(TICK_SECONDS)
                    broker.send(*message)
                wait_until(lambda: broker.acknowledged + broker.dropped == len(messages))
                cpu, seconds = sum(daemon.cpu_times()[:2]) - cpu, time.perf_counter() - began
            finally:
                daemon.kill()
    print(f"{broker.acknowledged / seconds:,.0f} messages a second; {broker.dropped:,} of {len(messages):,} dropped")
    print(f"{1e6 * cpu / broker.acknowledged:.0f} µs of the daemon's CPU for each")
