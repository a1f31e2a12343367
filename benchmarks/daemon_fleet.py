"""Whether 1,000 warmed-up streams of 4 channels, each reporting once a second through Mosquitto, are kept up with.

The broker, the publisher and the subscriber share the machine with the daemon. To leave it the cores, the publisher
wakes a hundred times a second, and the subscriber listens at QoS 0; the daemon takes and sends at QoS 1. Every stream
starts from a copy of one snapshot, warmed up until its history is full. Streams are saved at an even pace, so any
window has its share of the snapshots. One reading for each stream brings its model into memory before the clock starts;
`--cold` leaves that out, as after a restart. Takes about four minutes, and 4 GB of disk.
"""

import argparse
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
from _live import payload, rig, signals, wait_until
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.snapshots import take_snapshot
from streamforecast.model.rows import STORED_ROWS as WARM_ROWS
from streamforecast.streams import Pipeline, StreamSettings

SETTLE_SECONDS = 20
TICK_SECONDS = 0.01  # How late a reading may be sent. That counts toward its delay.
KEPT_UP_SECONDS = 1.0  # A forecast that takes longer comes after the next reading.


def prepare(path: Path, streams: int, rows: list[dict[str, float]]) -> None:
    pipeline, start = Pipeline("", StreamSettings()), int(time.time()) - len(rows)
    for step, row in enumerate(rows):
        pipeline.take(Reading("", row, start + step), start + step)
    folder = StateFolder(path)
    folder.claim()
    with closing(folder), closing(Journal(folder.journal, create=True)) as journal, journal.transaction():
        for name in (f"plant/{number}" for number in range(streams)):
            snapshot = take_snapshot(pipeline.state() | {"stream": name}, [])
            stream = journal.describe(name, {"topic": name, "channels": {}})
            folder.write_snapshot(stream, 1, snapshot.content)
            journal.mark_saved(stream, 1, None, snapshot.records)


def saved_up_to(path: Path) -> np.ndarray:
    with closing(Journal(StateFolder(path).journal)) as journal:
        return np.array([stream.saved for stream in journal.streams().values()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--settle", type=int, default=SETTLE_SECONDS, help="seconds not measured")
    parser.add_argument("--workers")
    parser.add_argument("--cold", action="store_true")
    size = parser.parse_args()
    rows = signals(WARM_ROWS + size.settle + size.seconds, 4)
    with rig() as live:
        prepare(live.state, size.streams, rows[:WARM_ROWS])
        live.start(*(["--workers", size.workers] if size.workers else []))
        client, arrivals = live.broker.client(), []
        client.paho.subscribe("streamforecast/forecast/#", qos=0)
        client.paho.on_message = lambda _client, _data, message: arrivals.append(
            (time.time(), message.topic, message.payload.partition(b'"time":"')[2][:25])
        )
        if not size.cold:
            began = time.time()
            for stream in range(size.streams):
                client.publish(f"plant/{stream}", payload(rows[WARM_ROWS - 1], int(began)), wait=False)
            wait_until(lambda: len(arrivals) >= size.streams, 600)
            print(f"loading the models took {time.time() - began:.0f} s")
            arrivals.clear()
        start, memory, cpu = int(time.time()) + 1, 0, []
        for second, row in enumerate(rows[WARM_ROWS:]):
            if second == size.settle:
                saved_before = saved_up_to(live.state)
            for stream in range(size.streams):
                if (early := start + second + stream / size.streams - time.time()) > 0:
                    time.sleep(early + TICK_SECONDS)
                client.publish(f"plant/{stream}", payload(row, start + second), wait=False)
            memory = max(memory, sum(process.memory_info().rss for process in live.processes()))
            cpu.append(sum(sum(process.cpu_times()[:2]) for process in live.processes()))
        snapshots = np.count_nonzero(saved_up_to(live.state) - saved_before)
        sent = size.streams * (size.settle + size.seconds)
        wait_until(lambda: len(arrivals) >= sent, 600)
        stop_seconds = live.stop()
    seconds = np.array([datetime.fromisoformat(stamp.decode()).timestamp() for _, _, stamp in arrivals]) - start
    due = start + seconds + [int(topic.rpartition("/")[2]) / size.streams for _, topic, _ in arrivals]
    delays = np.array([arrival[0] for arrival in arrivals]) - due
    measured = delays[seconds >= size.settle]
    print(f"{len(arrivals):,} forecasts for {sent:,} readings; {snapshots} snapshots in the measured window")
    print(f"every forecast took under a second from {seconds[delays > KEPT_UP_SECONDS].max(initial=-1) + 1:.0f} s on")
    print("delay: median {:.3f} s, 99th percentile {:.3f} s".format(*np.percentile(measured, [50, 99])), end=", ")
    print(f"median of the last second {np.median(delays[-size.streams :]):.3f} s")
    print(f"daemon: {(cpu[-1] - cpu[size.settle]) / (size.seconds - 1):.2f} cores, {memory / 1e9:.2f} GB at most")
    print(f"from SIGTERM to the exit: {stop_seconds:.0f} s")
