"""A fleet of warmed-up streams of 4 channels, each reporting once a second through Mosquitto: delay, cost and recovery.

The broker, the publisher and the subscriber share the machine with the daemon. To leave it the cores, the publisher
wakes fifty times a second, and the subscriber listens at QoS 0; the daemon takes and sends at QoS 1. Every stream
starts from one snapshot, warmed up until its history is full, and one reading brings its model into memory before the
clock starts. Streams are saved at an even pace, so any window has its share of that work and of the writes.

With `--crashed`, the clock starts with the daemon, on what a crash leaves: each snapshot is so old that the model has
missed all of its stored rows, and the journal has from 0 to 400 readings of each stream since its checkpoint.
"""

import argparse
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
from _live import BulkClient, Rig, payload, rig, signals, wait_until

from streamforecast.daemon.storage import batches
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal, JournalEntry
from streamforecast.daemon.storage.rows import store_chunk
from streamforecast.daemon.workers.jobs import Job, Start
from streamforecast.daemon.workers.scheduler import CHECKPOINT_ROWS
from streamforecast.daemon.workers.worker import Worker
from streamforecast.streams import StreamSettings

WARM_ROWS = 21 * CHECKPOINT_ROWS
TICK_SECONDS = 0.02  # How late a reading may be sent. That counts toward its delay.
PATIENCE = 600  # seconds
KEPT_UP_SECONDS = 1.0  # A forecast that takes longer comes after the next reading.

Rows = list[dict[str, float]]


def prepare(path: Path, streams: int, rows: Rows, start: int, crashed: bool) -> None:
    """After a crash, the last CHECKPOINT_ROWS of the rows are for the journal."""
    entries = [JournalEntry(1, "reading", start + n, payload({"values": row}, start + n)) for n, row in enumerate(rows)]
    worker, saves = Worker(), []
    worker.run([Job("", 1, start=Start(StreamSettings()))])
    for end in range(CHECKPOINT_ROWS, len(rows) + 1 - crashed, CHECKPOINT_ROWS):
        worker.run([Job("", 1, 1, entries[end - CHECKPOINT_ROWS : end])])
        saves += [outcome.snapshot for outcome in worker.run([Job("", 1, save=True, whole=end == WARM_ROWS)])]
    folder, channels = StateFolder(path), {name: {"device": None, "unit": None} for name in rows[0]}
    folder.claim()
    folder.write_snapshot(1, 1, saves[WARM_ROWS // CHECKPOINT_ROWS - 1].content)
    with closing(folder), closing(Journal(folder.journal, create=True)) as journal, journal.transaction():
        for name in (f"plant/{number}" for number in range(streams)):
            number = journal.describe(name, {"topic": name, "channels": channels})
            journal.mark_saved(number, 1 + crashed, None, saves[-1].records, 1)
            if number > 1:
                os.link(folder.snapshot(1, 1), folder.snapshot(number, 1))
            for save in saves[-WARM_ROWS // CHECKPOINT_ROWS :] if crashed else ():
                store_chunk(journal, number, save.chunks[0], WARM_ROWS)
        first = 3
        for step, entry in enumerate(entries[-CHECKPOINT_ROWS:] if crashed else ()):
            numbers = [number for number in range(1, streams + 1) if 37 * number % CHECKPOINT_ROWS > step]
            batches.append(journal, [(id, number, *entry[1:], id, None) for id, number in enumerate(numbers, first)])
            first += len(numbers)


def readings(row: dict[str, float], stamp: int, streams: int) -> Iterator[tuple[str, str]]:
    """Topics and payloads. Each stream has its own noise, since equal readings would compress too well."""
    template = payload(dict.fromkeys(row, "%.3f"), stamp).replace('"%.3f"', "%.3f")
    noisy = np.random.default_rng(stamp).normal(list(row.values()), 0.03, (streams, len(row))).tolist()
    return ((f"plant/{number}", template % tuple(values)) for number, values in enumerate(noisy))


def usage(live: Rig) -> np.ndarray:
    """CPU seconds and bytes written so far, and bytes in memory."""
    return np.sum(
        [(sum(p.cpu_times()[:2]), p.io_counters().write_bytes, p.memory_info().rss) for p in live.processes()], 0
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=45)
    parser.add_argument("--settle", type=int, default=20, help="seconds not measured")
    parser.add_argument("--workers")
    parser.add_argument("--crashed", action="store_true")
    size = parser.parse_args()
    past = 2 * WARM_ROWS + CHECKPOINT_ROWS if size.crashed else WARM_ROWS
    rows, origin = signals(past + PATIENCE + size.settle + size.seconds, 4), int(time.time()) - past
    with rig() as live:
        prepare(live.state, size.streams, rows[:past], origin, size.crashed)
        config = live.state.with_name("config.toml")
        config.write_text('silent_after = "1h"')  # Some wait while others load.
        began = time.time()
        live.start(config, *(["--workers", size.workers] if size.workers else []))
        client, arrivals = BulkClient(live.broker, "streamforecast/forecast/#"), []

        def listen() -> None:
            for topic, message in client.messages():
                at = message.index(b'"time":"') + 8
                arrivals.append((time.time(), topic, message[at : at + 25]))

        threading.Thread(target=listen, daemon=True).start()
        if not size.crashed:
            client.publish(readings(rows[int(began) - origin], int(began), size.streams))
            wait_until(lambda: len(arrivals) >= size.streams, PATIENCE)
            print(f"starting and loading the models took {time.time() - began:.0f} s")
            arrivals.clear()
        start, samples = int(time.time()) + 1, []
        for second in range(size.settle + size.seconds):
            waiting, sent = readings(rows[start + second - origin], start + second, size.streams), 0
            while sent < size.streams:
                time.sleep(TICK_SECONDS)
                due = max(int((time.time() - start - second) * size.streams), sent)
                client.publish(islice(waiting, due - sent))
                sent = due
            samples.append(usage(live))
        total = size.streams * (size.settle + size.seconds)
        wait_until(lambda: len(arrivals) >= total or (arrivals and time.time() > arrivals[-1][0] + 30), PATIENCE)
        live.stop(signal.SIGKILL)
    seconds = np.array([datetime.fromisoformat(stamp.decode()).timestamp() for _, _, stamp in arrivals]) - start
    due = start + seconds + [int(topic.rpartition(b"/")[2]) / size.streams for _, topic, _ in arrivals]
    times = np.array([arrival[0] for arrival in arrivals])
    delays = times - due
    print(f"{len(arrivals):,} forecasts for {total:,} readings")
    last_late = times[delays > KEPT_UP_SECONDS].max(initial=start) - (began if size.crashed else start)
    print(f"every forecast took under a second from {last_late:.0f} s on")
    print(
        "delay: median {:.3f} s, 99th percentile {:.3f} s".format(
            *np.percentile(delays[seconds >= size.settle], [50, 99])
        )
    )
    cores, written, _ = (samples[-1] - samples[size.settle - 1]) / size.seconds
    print(f"daemon: {cores:.2f} cores, {max(memory for _, _, memory in samples) / 1e9:.2f} GB of memory at most")
    print(f"written: {written * 86_400 / 1e9:.1f} GB a day")
