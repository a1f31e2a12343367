"""Time from publishing an 8-channel reading to receiving its forecast, through Mosquitto. Takes about a minute."""

import argparse
import queue
import time

import numpy as np
from _live import START, payload, rig, signals

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=3000)
    size = parser.parse_args()
    with rig() as live:
        live.start()
        client, arrivals, times = live.broker.client("streamforecast/forecast/#"), queue.SimpleQueue(), []
        client.paho.on_message = lambda *_: arrivals.put(time.perf_counter())
        for step, row in enumerate(signals(size.warm + size.rows, 8)):
            message, began = payload(row, START + 10 * step), time.perf_counter()
            client.publish("plant/pump", message, wait=False)
            times.append(1000 * (arrivals.get(timeout=300) - began))
            time.sleep(0.01 * (step >= size.warm))
    median, rare, longest = np.percentile(times[size.warm :], [50, 99, 100])
    print(f"median {median:.1f} ms, 99th percentile {rare:.1f} ms, longest {longest:.1f} ms")
