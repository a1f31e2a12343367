"""A device that puts an id in its topic: memory and disk under a budget, a restart, and forgetting them all.

The limits on streams and channels are raised, so that only the budget holds. Takes about five minutes.
"""

import argparse
import json
import time
import urllib.request

from _live import BulkClient, Rig, rig, wait_until
from click.testing import CliRunner

from streamforecast.cli import main
from tests.fixtures.mosquitto import free_port

AT_ONCE, SAMPLE = 200, 4000


def metrics(port: int) -> dict[str, float]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        lines = (line.decode().removeprefix("streamforecast_").split() for line in page if b"{" not in line)
        return {line[0]: float(line[1]) for line in lines if line[0] != "#"}


def report(live: Rig, port: int, when: str) -> dict[str, float]:
    now, memory = metrics(port), live.daemon.memory_info().rss
    print(f"{when}: {now['streams']:,.0f} streams, {now['streams_in_memory']:,.0f} in memory", end=", ")
    print(f"{now['refused_readings_total']:,.0f} refused", end="; ")
    print(f"{memory >> 20} MB, reckoned at {now['memory_bytes'] / 2**20:.0f}")
    return now | {"rss": memory}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, default=20_000)
    parser.add_argument("--messages", type=int, default=1, help="on each")
    parser.add_argument("--memory-mb", type=int, default=750, help="the default where 1 GB is allowed")
    size = parser.parse_args()
    with rig() as live:
        config, port = live.state.with_name("config.toml"), free_port()
        config.write_text(f"[capacity]\nmemory_mb = {size.memory_mb}\nstreams = 1000000\nchannels = 1000000\n")
        live.start(config, "--port", str(port))
        client, most, began = BulkClient(live.broker, "streamforecast/forecast/#"), 0, time.time()
        forecasts = client.messages()
        for first in range(0, size.topics, AT_ONCE):
            topics = [f"plant/device/{number:08x}" for number in range(first, first + AT_ONCE)]
            steps = range(size.messages)
            client.publish([(t, json.dumps({"temp": 21 + n, "time": began + 60 * n})) for t in topics for n in steps])
            for _ in range(AT_ONCE * size.messages):
                next(forecasts)
            most = max(most, live.daemon.memory_info().rss)
            if not first:
                at_first = report(live, port, "at first")
            elif first == SAMPLE:
                each = (report(live, port, "later")["rss"] - at_first["rss"]) / SAMPLE
                print(f"{each / 1e3:.0f} kB of memory for each stream")
        at_last = report(live, port, f"after {time.time() - began:.0f} s")
        print(f"{max(most, at_last['rss']) >> 20:.0f} MB at most")
        print(f"the stop took {live.stop():.0f} s")
        disk = sum(path.stat().st_blocks * 512 for path in live.state.rglob("*"))
        print(f"{disk / at_last['streams'] / 1e3:.0f} kB on the disk for each stream")

        live.start(config, "--port", str(port))
        time.sleep(5)
        report(live, port, "5 s after a restart")
        began = time.time()
        print(CliRunner().invoke(main, ["control", "forget", "plant/device/*", "--state-dir", str(live.state)]).output)
        wait_until(lambda: not metrics(port)["streams"])
        print(f"forgetting took {time.time() - began:.0f} s")
