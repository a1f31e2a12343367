"""The figures of docs/alerts.md: python benchmarks/alerts.py NAME; --help lists the names.

Those on real data read the folder in STREAMFORECAST_DATA. Only limit alerts depend on the forecast, so the
others are measured on the cheapest model.
"""

import argparse
import json
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from streamforecast import Forecaster, Monitor


def sine(rng, rows, period):
    return 10 * np.sin(2 * np.pi * (np.arange(rows) / period + rng.random()))


def on_off(rng, rows, off, on):
    """1 or 0, for stretches whose lengths are uniform within `off` and `on`."""
    lengths = np.column_stack([rng.integers(*off, rows // 10), rng.integers(*on, rows // 10)]).ravel()
    return np.repeat(np.arange(len(lengths)) % 2, lengths)[:rows]


def autoregressive(rng, rows, memory):
    return lfilter([1], [1, -memory], rng.normal(size=rows))


HEALTHY = {
    "noisy: Gaussian": lambda r, n: r.normal(size=n),
    "noisy: heavy tails": lambda r, n: r.standard_t(3, n),
    "noisy: autocorrelated": lambda r, n: autoregressive(r, n, 0.95),
    "noisy: quantised": lambda r, n: np.round(r.random() + 0.4 * r.normal(size=n)),
    "seasonal: 24 rows": lambda r, n: sine(r, n, 24) + r.normal(size=n),
    "seasonal: 288 rows": lambda r, n: sine(r, n, 288) + 0.5 * r.normal(size=n),
    "seasonal: 1,440 rows": lambda r, n: sine(r, n, 1440) + 0.3 * r.normal(size=n),
    "drifting: trend": lambda r, n: 0.002 * np.arange(n) + r.normal(size=n),
    "drifting: random walk": lambda r, n: r.normal(size=n).cumsum(),
    "drifting: walk in noise": lambda r, n: 0.05 * r.normal(size=n).cumsum() + r.normal(size=n),
    "on-off: 20 to 200 rows": lambda r, n: 10 * on_off(r, n, (20, 200), (20, 200)) + 0.3 * r.normal(size=n),
    "on-off: bursts from zero": lambda r, n: on_off(r, n, (100, 300), (10, 30)) * (10 + 0.3 * r.normal(size=n)),
    "on-off: 100 to 600 rows": lambda r, n: 10 * on_off(r, n, (100, 600), (100, 600)) + 0.3 * r.normal(size=n),
}


def week(rng, rows, start, end):
    """Rows are minutes: 1 from `start` to `end` o'clock on five days in seven, else 0."""
    days, minutes = np.divmod(np.arange(rows) + rng.integers(7 * 1440), 1440)
    return (days % 7 < 5) & (60 * start <= minutes) & (minutes < 60 * end)


def bursts(rng, rows, pause, length):
    """0, but for bursts of random sizes at random times."""
    lengths = 1 + rng.exponential((pause, length), (rows // 10, 2)).astype(int)
    return np.repeat(rng.lognormal(0, 0.8, lengths.shape) * (0, 1), lengths.ravel())[:rows]


SLOW = {  # Healthy too, but the warm-up may not show what they do.
    "day shifts": lambda r, n: 10 * week(r, n, 8, 17) + 0.3 * r.normal(size=n),
    "off at weekends": lambda r, n: 10 * week(r, n, 0, 24) + 0.3 * r.normal(size=n),
    "on-off: 3,000 to 8,000 rows": lambda r, n: 10 * on_off(r, n, (3000, 8000), (3000, 8000)) + 0.3 * r.normal(size=n),
    "household power": lambda r, n: on_off(r, n, (30, 50), (15, 25)) + 10 * bursts(r, n, 400, 15) + 0.1 * r.random(n),
    "rain": lambda r, n: np.round(bursts(r, n, 500, 20) * r.exponential(size=n), 1),
}


WITH_A_ROUTINE = ("dutch_substation", "solar_home", "steel_works", "tetouan_zones", "victoria_grid", "washington_bikes")
RECORDINGS = {  # The period, and the number of inputs.
    **dict.fromkeys(("air_quality_uci", "etth1"), (3600, 0)),
    **{"foetal_ecg": (0.004, 0), "gas_turbine": (3600, 3), "imu_xio": (0.01, 0), "jena_weather_2024": (600, 0)},
    **{"nab_machine_temperature": (300, 0), "occupancy_office": (60, 0), "skab_pump": (1, 0)},
    **{"sru_refinery": (60, 5), "tetouan_power": (600, 3)},
}


def model_for(values, **options):
    return Forecaster([f"c{c}" for c in range(values.shape[1])], **options)


def watch(values, inputs=0, training=(), **options):
    """The alerts that opened, and whether any was open on each row. The last columns are inputs.

    `training` rows come first, and an outage after them. An alert's `since` is replaced by the row on which it opened.
    """
    given = [f"u{i}" for i in range(inputs)]
    model = model_for(values[:, inputs:], inputs=given, horizon=1, experts=["last"], **options)
    monitor, opened, alerting = Monitor(model), [], []
    for row in training:
        monitor.update(row)
    monitor.skip(1000 * bool(len(training)))
    for index, row in enumerate(values):
        report = monitor.update(row)
        opened += [replace(alert, since=index) for alert in report.opened]
        alerting.append(bool(report.alerts))
    return opened, np.array(alerting)


def data(folder, pattern="*.csv"):
    return sorted((Path(os.environ["STREAMFORECAST_DATA"]) / folder).glob(pattern))


def by_part(results, summarise):
    """Every third file, in order of name, was set aside before the thresholds were chosen."""
    parts = {"tuned on": [r for i, r in enumerate(results) if i % 3 != 2], "set aside": results[2::3], "all": results}
    return pd.DataFrame({name: {"files": len(part), **summarise(part)} for name, part in parts.items()}).T


def faults():
    """SKAB's protocol: learn on each file's first 400 rows, then compare open alerts with the labels row by row."""

    def summarise(part):
        truth, raised = np.hstack(part)
        return {"F1": 2 * (truth & raised).sum() / (truth.sum() + raised.sum()), "false alarms": raised[~truth].mean()}

    frames = [pd.read_csv(path, sep=";") for path in data("faults")]
    runs = [np.array([f["anomaly"] > 0, watch(f.iloc[:, 1:9].to_numpy(float))[1]])[:, 400:] for f in frames]
    rig = pd.read_csv(data("recordings", "skab_pump.csv")[0], nrows=8800).select_dtypes("number").to_numpy(float)
    table = by_part(runs, summarise)
    table.loc["all", "healthy rig"] = np.mean([watch(part)[1][400:] for part in np.split(rig, 8)])
    return table


def numenta():
    """The standard profile of NAB, where an alert's opening is a detection."""

    def worth(lateness):
        return -np.tanh(2.5 * lateness)

    def score(path):
        values, labels = pd.read_csv(path)[["value", "window"]].to_numpy(float).T
        start = min(len(values) * 15 // 100, 750)
        rows = sorted({alert.since for alert in watch(values[:, None])[0] if alert.since >= start})
        windows = [np.flatnonzero(labels == label)[[0, -1]] for label in np.unique(labels[labels > 0])]
        points, found = 0.0, 0
        for first, last in (scored := [window for window in windows if window[1] >= start]):
            hits = [row for row in rows if first <= row <= last]
            points += worth((hits[0] - last - 1) / (last - first + 1)) / worth(-1) if hits else -1
            found += bool(hits)
        for row in (false := [row for row in rows if not labels[row]]):
            points += 0.11 * max(
                (worth((row - last) / (last - first)) for first, last in windows if last < row), default=-1
            )
        return points, len(scored), found, len(false)

    def summarise(part):
        points, events, found, false = np.sum(part, 0)
        return {"score": 50 * (1 + points / events), "events": events, "found": found, "false": false}

    return by_part([score(path) for path in data("nab")], summarise)


def eastman():
    """Tennessee Eastman: 500 healthy rows, then runs whose fault starts at row 160."""
    training = pd.read_csv(data("eastman", "training.csv")[0]).to_numpy()
    runs = [watch(pd.read_csv(path).to_numpy(), training=training)[1] for path in data("eastman", "fault*")]
    return by_part(
        runs, lambda part: {"faulty": np.mean(part, 0)[160:].mean(), "healthy": np.mean(part, 0)[:160].mean()}
    )


def routine():
    """Homes, grids and works as recorded, and then left near their low or their high for one Wednesday in two."""

    def measure(path, task):
        frame, day = pd.read_csv(path), 86_400 // task["period"]
        values = frame[task["channels"] + task["inputs"]].to_numpy(float, copy=True)
        start = pd.Timestamp(frame["time"][0]).tz_convert(task["timezone"]).to_pydatetime()
        options = {"inputs": len(task["inputs"]), "period": task["period"], "start": start}
        opened, alerting = watch(values, **options)
        wednesday = round((2 - start.weekday() - start.hour / 24) % 7 * day)
        firsts = range(28 * day + wednesday, len(values) - day, 14 * day)
        for number, first in enumerate(firsts):
            level, faulty = (
                np.nanquantile(values[first - 13 * day : first, 0], (0.1, 0.9)[number % 2]),
                values[first : first + day, 0],
            )
            faulty[:] = level + (faulty - np.nanmean(faulty)) / 10
        rows = np.array([alert.since for alert in watch(values, **options)[0]])
        found = np.mean([((first <= rows) & (rows < first + day)).any() for first in firsts])
        months = (len(values) / day - 21) / 30
        return sum(alert.since >= 21 * day for alert in opened) / months, alerting[21 * day :].mean(), found

    tasks = json.loads(data("planning", "tasks.json")[0].read_text())
    runs = [measure(path, tasks[path.stem]) for path in data("planning") if path.stem in WITH_A_ROUTINE]
    return by_part(runs, lambda part: dict(zip(("a month", "open", "found"), np.mean(part, 0), strict=True)))


def healthy(feeds=1, rows=20_000):
    """Alerts in 10,000 rows, on streams of two channels that share one signal and a third of their own."""
    rates = {}
    for name, make in HEALTHY.items():
        alerts = 0
        for rng in map(np.random.default_rng, range(100, 100 + feeds)):
            signal = make(rng, rows)
            twin = 2 * signal + 0.2 * rng.normal(size=rows)
            alerts += len(watch(np.column_stack([signal, twin, rng.normal(size=rows)]))[0])
        rates[name] = alerts / (feeds * rows) * 10_000
    return rates


def recordings():
    """With their periods, and their first columns as inputs where those are."""
    shares = {}
    for path in data("recordings"):
        values = pd.read_csv(path, nrows=12_000).select_dtypes("number").to_numpy(float)
        period, inputs = RECORDINGS[path.stem]
        shares[path.stem] = watch(np.roll(values, -inputs, 1), inputs, period=period)[1].mean()
    print(pd.Series(shares).round(2).to_string())
    return by_part(list(shares.values()), lambda part: {"rows alerting": np.mean(part)})


def cost(warm_up=450, rounds=15, rows=10):
    """CPU time of a monitor with a limit on every channel, beside a twin of its default model, in turns."""
    table = {}
    for channels in (1, 8, 64):
        rng = np.random.default_rng(0)
        sources = lfilter([1], [1, -0.9], rng.normal(size=(warm_up + rounds * rows, channels // 4 + 1)), axis=0)
        values = sources @ rng.normal(size=(sources.shape[1], channels))
        values += 0.1 * rng.normal(size=values.shape)
        model = model_for(values)
        monitor = Monitor(model_for(values), dict.fromkeys(model.channels, (-1000, 1000)))
        seconds = []
        for part in (values[:warm_up], *np.split(values[warm_up:], rounds)):
            seconds.append([_seconds_a_row(each, part) for each in (model, monitor)])
        alone, watched = np.array(seconds[1:]).T * 1e6
        added = np.median(watched - alone)
        table[channels] = {"model µs": np.median(alone), "added µs": added, "share": added / np.median(alone)}
    return pd.DataFrame(table).T


def _seconds_a_row(learner, rows):
    start = time.process_time()
    for row in rows:
        learner.update(row)
    return (time.process_time() - start) / len(rows)


if __name__ == "__main__":
    figures = {figure.__name__: figure for figure in (faults, numenta, eastman, routine, healthy, recordings, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    result = figures[parser.parse_args().figure]()
    print((pd.Series(result) if isinstance(result, dict) else result).round(3).to_string())
