"""Kills the daemon at random moments, with plans, imports, notifications and aggregation in play.

python -m benchmarks.kills [--kills 200]

It needs Mosquitto. Afterwards every stored row, alert and final forecast must be that of a run that was never broken.
"""

import argparse
import json
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import run

import numpy as np
from streamforecast_connectors.payloads.plans import make_plan
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.config import load_config
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.alert_log import stored_alert_log
from streamforecast.streams import Pipeline, forecast_message
from tests.cli.test_run import exported
from tests.daemon.sinks.test_notifications import Webhook
from tests.fixtures.daemons import START, Process, wave
from tests.fixtures.kills import FORECASTS, STATUS, final_forecast, steps_between_kills
from tests.fixtures.mosquitto import Mosquitto, wait_until

ROWS_A_KILL, PLAN_EVERY, ALERT_EVERY, IMPORT_EVERY, IMPORTED_ROWS = 30, 10, 30, 180, 50
FIRST = START - START % 3600
CONFIG = """
broker = "{broker}"
topics = ["plant/#"]
horizon = 4
timezone = "UTC"
[[notify]]
url = "{webhook}"
group = "200ms"
severity = "critical"
[[streams]]
name = "plant/house"
plans = {{ outside = {{ topic = "weather", hold = true }} }}
[[streams]]
name = "plant/summed"
period = "1m"
[[streams]]
name = "plant/tank"
limits = {{ level = {{ high = 100, clear = 50, when = "b >= 0" }} }}
"""


def plan_at(step):
    """It outlasts the next, but with other values, so the stored input shows which plan was in force."""
    times = [FIRST + 60 * (step + ahead) for ahead in range(3 * PLAN_EVERY)]
    return make_plan(times, [step / 100 + ahead % 7 for ahead in range(len(times))], True)


def readings_at(step):
    time, values = FIRST + 60 * step, wave(step)
    yield Reading("plant/house", values, time)
    yield Reading("plant/past", values, time)
    yield Reading("plant/tank", values | {"level": 1000 + step if step % ALERT_EVERY == 7 else step % 5}, time)
    for part in range(3):
        yield Reading("plant/summed", {"a": wave(3 * step + part)["a"], "b": float(step)}, time + 20 * part)


def import_rows(folder, number):
    """Each import ends where the one before it began."""
    steps = range(-IMPORTED_ROWS * (number + 1), -IMPORTED_ROWS * number)
    lines = [f"{FIRST + 60 * step},{wave(step)['a']},{step}" for step in steps]
    (path := folder / f"past-{number}.csv").write_text("\n".join(["time,a,b", *lines]))
    options = ["--stream", "plant/past", "--state-dir", folder / "state"]
    run([sys.executable, "-m", "streamforecast", "import", path, *options], check=True, capture_output=True)


def unbroken(config, rows):
    """Each stream's forecast messages."""
    router, pipelines, messages = Router(config), {}, {}
    for step in range(rows):
        for reading in readings_at(step):
            if (name := reading.stream) not in pipelines:
                pipelines[name] = Pipeline(name, router.setup(name, name).settings)
            if name == "plant/house" and step % PLAN_EVERY == 0:
                pipelines[name].plan("outside", plan_at(step))
            messages.setdefault(name, []).extend(pipelines[name].take(reading, time.time()).steps)
    return messages


def notified(webhook):
    """How many closed alerts were named, how many a long message only counted, and how many were named again."""
    text = "\n".join(sent["message"] for sent in list(webhook.taken))
    named = Counter(re.findall(r"at worst (\d+)", text))
    return len(named), sum(map(int, re.findall(r"(\d+) closed\. To list", text))), named.total() - len(named)


def play(folder, broker, webhook, kills, chance):
    """Returns each stream's last forecast."""
    rows, client, imports = kills * ROWS_A_KILL, broker.client(STATUS, FORECASTS), []
    arguments, processes = [folder / "config.toml", "--state-dir", folder / "state"], []

    def start():
        if processes and chance.random() < 0.1:  # One more kill, while it starts or recovers.
            processes.append(Process(arguments, folder / "daemon.log", {}))
            time.sleep(4 * chance.random())
            processes[-1].kill()
        processes.append(Process(arguments, folder / "daemon.log", {}))
        return processes[-1]

    try:
        with ThreadPoolExecutor(1) as importer:
            for step, fatal in steps_between_kills(start, client, kills, rows, chance, at_work=(1, 2, 3)):
                if step % PLAN_EVERY == 0:
                    plan = plan_at(step)
                    client.publish("weather", json.dumps({"time": plan.times, "outside": plan.values}), wait=False)
                for stream, values, stamp in readings_at(step):
                    client.publish(stream, json.dumps(values | {"time": stamp}), wait=fatal)
                if step % IMPORT_EVERY == IMPORT_EVERY // 2:
                    imports.append(importer.submit(import_rows, folder, len(imports)))
                if fatal:
                    webhook.status = chance.choice([200, 200, 200, 503])
                    time.sleep(chance.choice([0, 0, 1.5]) * chance.random())  # Long enough for a notification.
        for done in imports:
            done.result()
        webhook.status, last = 200, start()
        ends = {"house": rows - 1, "past": rows - 1, "tank": rows - 1, "summed": rows - 2}  # Its last step is open.
        finals = {f"plant/{name}": final_forecast(client, f"plant/{name}", end) for name, end in ends.items()}
        with suppress(TimeoutError):  # The check will say what is missing.
            wait_until(lambda: sum(notified(webhook)[:2]) >= rows // ALERT_EVERY)
        assert last.terminate() == 0
        print(f"{len(processes) - 1} kills in all, and {len(imports)} imports")
        return finals, len(imports)
    finally:
        for process in processes:
            process.kill()


def check(folder, finals, imports, webhook, rows):
    """Yields what was checked, and whether it holds."""
    expected = unbroken(load_config(folder / "config.toml"), rows)
    for name, final in finals.items():
        stored = [[float(row[key] or "nan") for key in "ab"] for row in exported(folder / "state", name)]
        steps = expected[name]
        wanted = [step.report.readings[:2] for step in steps]
        if name == "plant/past":
            wanted = [[*wave(step).values()] for step in range(-IMPORTED_ROWS * imports, 0)] + wanted
        if name == "plant/summed":  # Its first readings each give a forecast, and are then summed up.
            stored, wanted = stored[20 : rows - 1], wanted[-(rows - 21) :]
        yield f"{name}: {len(stored):,} rows", np.shape(stored) == np.shape(wanted) and np.allclose(stored, wanted)
        if name != "plant/past":  # What it has learned depends on when the imports came.
            yield f"{name}: the last forecast", final["channels"] == forecast_message(steps[-1])["channels"]
    planned = [float(row["outside"]) for row in exported(folder / "state", "plant/house")]
    wanted = [plan_at(step - step % PLAN_EVERY).values[step % PLAN_EVERY] for step in range(rows)]
    yield f"{rows // PLAN_EVERY} plans", len(planned) == rows and np.allclose(planned, wanted)

    with stored_alert_log(folder / "state") as log:
        worst = sorted(entry["worst"] for entry in log.find() if entry["kind"] == "limit" and entry["closed"])
    yield f"{len(worst)} alerts in the log", worst == list(range(1007, 1000 + rows, ALERT_EVERY))
    named, counted, repeats = notified(webhook)
    yield f"{named} notified, {counted} only counted, {repeats} again", named + counted >= len(worst)
    yield "no traceback in the log", "Traceback" not in (folder / "daemon.log").read_text()


def main(kills, seed):
    os.environ["no_proxy"], folder = "*", Path(tempfile.mkdtemp(prefix="kills-"))
    print(f"{kills} kills; the state and the daemon's log are in {folder}", flush=True)
    with Mosquitto(folder / "broker") as broker, Webhook(200) as webhook:
        (folder / "config.toml").write_text(CONFIG.format(broker=broker.url, webhook=webhook.url))
        finals, imports = play(folder, broker, webhook, kills, random.Random(seed))
    results = dict(check(folder, finals, imports, webhook, kills * ROWS_A_KILL))
    for what, holds in results.items():
        print("ok   " if holds else "WRONG", what)
    return all(results.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(not main(**vars(parser.parse_args())))
