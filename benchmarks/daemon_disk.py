"""Bytes written a day by ten 4-channel streams at one row in 10 s, and the time to forecast again after kill -9.

Time is compressed, but each message waits for the forecast of the one before, so each costs a commit of its own, as
it would in real time. Bytes are those that Linux counts as sent to the disk. Takes about two minutes.
"""

import argparse
import json
import queue
import signal
import time

from _live import START, payload, rig, signals

STREAMS, ROWS_A_DAY = 10, 8640

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3600, help="for each stream")
    size = parser.parse_args()
    rows = signals(size.rows + 1, 4)
    with rig() as live:
        live.start()
        client, forecasts = live.broker.client("streamforecast/forecast/#"), queue.SimpleQueue()
        client.paho.on_message = lambda _client, _data, message: forecasts.put(message.payload)

        def send(step: int) -> None:
            for stream in range(STREAMS):
                client.publish(f"plant/{stream}", payload(rows[step], START + 10 * step), wait=False)
                while json.loads(forecasts.get(timeout=300))["steps_seen"] <= step:
                    pass

        send(0)  # Numba may write its cache here.
        before = live.daemon.io_counters().write_bytes
        for step in range(1, size.rows):
            send(step)
        a_day = (live.daemon.io_counters().write_bytes - before) / (size.rows - 1) * ROWS_A_DAY
        kept = sum(path.stat().st_size for path in live.state.rglob("*"))
        print(f"{a_day / 1e9:.2f} GB written a day; the state folder holds {kept / 1e6:.0f} MB")

        live.stop(signal.SIGKILL)
        began = time.perf_counter()
        live.start()
        send(size.rows)
        print(f"every stream was forecasting again {time.perf_counter() - began:.1f} s after the restart")
