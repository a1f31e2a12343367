"""The limit of one ingest process: messages of 4 channels that go from Mosquitto into the journal for a second of CPU.

The daemon waits for a scheduler that is not there, so no model runs. Takes about half a minute.
"""

import argparse
import time
from contextlib import closing

from _live import START, payload, rig, signals, wait_until

from streamforecast.daemon.storage.journal import Journal
from tests.fixtures.mosquitto import free_port

STREAMS = 100

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500, help="for each of 100 streams")
    size = parser.parse_args()
    with rig() as live:
        scheduler = ("--scheduler", f"tcp://127.0.0.1:{free_port()}")
        live.start(*scheduler)
        time.sleep(5)  # Dask is imported in the background.
        live.daemon.suspend()
        client = live.broker.client()
        for step, row in enumerate(signals(size.rows, 4)):
            for stream in range(STREAMS):
                client.publish(f"plant/{stream}", payload(row, START + step), wait=stream == STREAMS - 1)
        with closing(Journal(live.state / "journal.sqlite")) as journal:
            cpu, began = sum(live.daemon.cpu_times()[:2]), time.perf_counter()
            live.daemon.resume()
            wait_until(lambda: len(journal.entries(STREAMS, 0, size.rows)) == size.rows)
            cpu, seconds = sum(live.daemon.cpu_times()[:2]) - cpu, time.perf_counter() - began
    messages = STREAMS * size.rows
    print(f"{messages / seconds:,.0f} messages a second; {1e6 * cpu / messages:.0f} µs of CPU each")
