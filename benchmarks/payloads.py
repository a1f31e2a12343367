"""CPU time to decode one message of each format, beside that of `json.loads` on the flat one."""

import json
import sys
import time
import timeit
from itertools import count
from pathlib import Path

from streamforecast_connectors.payloads import Decoder

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.fixtures.sparkplug import FLOAT, metric, payload

NOW = 1_773_129_600
VALUES = {f"sensor_{index}": 20.25 + index for index in range(8)}
MESSAGES = {
    "bare number": "21.5",
    "JSON, 8 channels": json.dumps(VALUES),
    "JSON, 8 channels and an ISO time": json.dumps({"time": "2026-03-10T08:00:00Z"} | VALUES),
    "InfluxDB line, 8 channels": f"m {','.join(f'{name}={value}' for name, value in VALUES.items())} {NOW}",
    "SenML, 8 channels": json.dumps([{"n": name, "v": value, "t": NOW} for name, value in VALUES.items()]),
}


def microseconds(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=2000, repeat=5)) / 2000 * 1e6


def main():
    decoder = Decoder()
    parsing = microseconds(json.loads, MESSAGES["JSON, 8 channels"])
    print(f"{'json.loads, 8 channels':36}{parsing:6.1f} µs")
    for name, text in MESSAGES.items():
        cost = microseconds(decoder.decode, "plant/pump", text.encode(), False, NOW)
        print(f"{name:36}{cost:6.1f} µs{cost / parsing:6.1f}x")
    birth = [metric(name, 0.0, FLOAT, alias=alias) for alias, name in enumerate(VALUES)]
    decoder.decode("spBv1.0/plant/DBIRTH/edge/pump", payload(birth, 0, NOW))
    data = payload([metric(None, 20.3 + alias, FLOAT, alias=alias, time=NOW) for alias in range(8)], 1, NOW)
    arrivals = count(NOW)  # The same message at the same time would not be read again.
    cost = microseconds(lambda: decoder.decode("spBv1.0/plant/DDATA/edge/pump", data, False, next(arrivals)))
    print(f"{'Sparkplug B, 8 metrics':36}{cost:6.1f} µs{cost / parsing:6.1f}x")


if __name__ == "__main__":
    main()
