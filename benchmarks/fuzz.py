"""Damaged and outsized input for the readers of Sparkplug B, plans, Parquet and workbooks.

python -m benchmarks.fuzz [READER ...] [--cases 2000]

A reader must give readings or its own clear error, within the caps. Cases run in child processes, which may crash.
"""

import argparse
import copy
import io
import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import zipfile
import zlib
from collections import deque
from contextlib import suppress
from datetime import UTC
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from streamforecast_connectors.files import FileError, Recording
from streamforecast_connectors.payloads import Decoder
from streamforecast_connectors.payloads.plans import choose_plan, read_plans
from streamforecast_connectors.payloads.record import Unreadable

from tests.connectors.files.io.test_formats import FRAMES, parquet, workbook
from tests.connectors.payloads.test_plans import HOME_ASSISTANT, NOON, OPEN_METEO, PRICES, SOLCAST
from tests.fixtures import sparkplug as sp

# CPU seconds, and MB more than before. A message holds up all streams, and a file only the command that reads it.
CAPS = {"sparkplug": (1, 100), "plans": (1, 100), "parquet": (20, 500), "xlsx": (20, 2100)}
ROWS_READ = 100_000  # A small file may hold billions. They must come one by one.
ODD = [
    None,
    True,
    "",
    "on",
    "9" * 400,
    -1,
    0,
    1e308,
    1e-320,
    2**63,
    [],
    {},
    [[]],
    "0001-01-01",
    "9999-12-31T23:59-23:59",
]


def read_sparkplug(data):
    decoder = Decoder(timezone=UTC)
    decoder.decode("spBv1.0/g/NBIRTH/n", sparkplug_samples()[0], arrival=NOON)
    for kind in ("NDATA", "NBIRTH", "NDEATH"):
        decoder.decode(f"spBv1.0/g/{kind}/n", data, arrival=NOON)


def read_plan(data):
    Decoder(timezone=UTC).decode("weather", data, arrival=NOON)  # It looks for plans among readings too.
    with suppress(Unreadable):
        plans = read_plans(data, UTC, NOON)
        for plan in plans.values():
            assert (
                len(plan.times) == len(plan.values)
                and np.all(np.diff(plan.times) > 0)
                and np.isfinite(plan.times).all()
            )
        try:
            choose_plan(plans, "outside")
        except ValueError as error:
            assert "set `field`" in str(error)


def read_file(data):
    with tempfile.TemporaryDirectory() as folder, suppress(FileError):
        (path := Path(folder, "table")).write_bytes(data)
        with Recording(path) as recording:
            deque(islice(recording, ROWS_READ), 0)
            json.dumps([recording.describe(), recording.warnings()])


def sparkplug_samples():
    members = [
        sp.metric("rpm", 7, sp.INT16, alias=3),
        sp.metric("on", True, sp.BOOLEAN),
        sp.metric("id", "x", sp.STRING),
    ]
    birth = [sp.metric("bdSeq", 1, sp.INT64), sp.metric("flow", 2.5, alias=1, engUnit="l/s", Quality=192)]
    data = [sp.metric(None, 2.5, alias=1, time=NOON), sp.metric("t", 1.5, sp.FLOAT, time=NOON - 60, historical=1)]
    plain = [sp.payload([*birth, sp.metric("motor", members, sp.TEMPLATE)], 0, NOON), sp.payload(data, 1, NOON)]
    return [*plain, compressed(plain[1])]


def compressed(data):
    return sp.field(4, "SPBV1.0_COMPRESSED") + sp.field(5, zlib.compress(data))


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        pieces = [chance.randbytes(1), b"\0", b"\xff", b"\xff\xff\xff\x7f", data[other : other + chance.randrange(30)]]
        piece = chance.choice(pieces)
        data[at : at + (len(piece) if chance.random() < 0.8 else chance.randrange(9))] = piece
    return bytes(data)


def edited(document, chance):
    """Still JSON, with a few parts replaced, dropped or repeated."""
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, 3)):
        node = document
        while node:
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if isinstance(node[key], dict | list) and chance.random() < 0.8:
                node = node[key]
                continue
            moved = node.pop(key) if chance.random() < 0.3 else node[key]
            key = (
                chance.choice([key, key, "end", "start", "Time", ""]) if isinstance(node, dict) else slice(key, key + 1)
            )
            new = copy.deepcopy(chance.choice([moved, [moved], chance.choice(ODD), chance.choice(ODD)]))
            node[key] = new if isinstance(node, dict) else [new]
            break
    return json.dumps(document).encode()


def rezipped(book, change, part="xl/worksheets/sheet1.xml"):
    with (
        zipfile.ZipFile(io.BytesIO(book)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == part else old.read(name))
    return file.getvalue()


def with_odd_numbers(xml, chance):
    odd = [b"0", b"-1", b"1e308", b"nan", b"4294967295", b"2958466", b"60"]
    return re.sub(rb'(?<=[>"])[\d.]+(?=[<"])', lambda m: chance.choice(odd) if chance.random() < 0.03 else m[0], xml)


def mutations(reader, chance):
    """Endless variations on valid input."""
    if reader == "parquet":
        samples = [parquet(frame, compression="none", row_group_size=20) for frame in FRAMES.values()]
    elif reader == "xlsx":
        samples = [workbook(Data=[list(frame), *frame.dropna().to_numpy(object).tolist()]) for frame in FRAMES.values()]
    else:
        columns = {"start": [NOON, NOON + 60], "end": [NOON + 60, NOON + 120], "value": [1, 2]}
        plans = [OPEN_METEO, HOME_ASSISTANT, SOLCAST, PRICES, columns, [[NOON, 1], [NOON + 9, 2]], {"2026-03-28": 1}]
        samples = plans if reader == "plans" else sparkplug_samples()
    while sample := chance.choice(samples):
        if reader == "plans":
            yield edited(sample, chance) if chance.random() < 0.7 else damaged(json.dumps(sample).encode(), chance)
        elif reader == "xlsx" and chance.random() < 0.9:
            change = chance.choice([damaged, with_odd_numbers])
            part = chance.choice(["worksheets/sheet1"] * 4 + ["styles", "workbook"])
            yield rezipped(sample, lambda xml: change(xml, chance), f"xl/{part}.xml")  # noqa: B023 (called at once)
        else:
            yield damaged(sample, chance)


def nested(wrap, core, depth):
    for _ in range(depth):
        core = wrap(core)
    return core


def template(members, name="t"):
    return sp.metric(name, members, sp.TEMPLATE)


def tight(document):
    return json.dumps(document, separators=(",", ":")).encode()


def sheet_with(rows):
    book = workbook(Data=[["a"], [1], [2]])
    return rezipped(book, lambda xml: xml.replace(b"</sheetData>", rows + b"</sheetData>"))


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [value])


BOMBS = {
    "sparkplug": {
        "deep templates": lambda: sp.payload([nested(lambda inner: template([inner]), b"", 5000)], 1),
        "deep groups": lambda: b"\x7b" * 1_000_000,
        "empty members": lambda: compressed(sp.payload([template([b""] * 500_000)], 1)),
        "many members": lambda: sp.payload([template([sp.field(1, "a")] * 200_000)], 1),
        "many properties": lambda: sp.payload([sp.metric("a", 1.0) + sp.field(9, b"\x0a\0\x12\0" * 250_000)], 1),
        "a long prefix": lambda: sp.payload([template([sp.metric("a", 1.0)] * 20_000, "n" * 500_000)], 1),
        "zeros that unpack": lambda: compressed(bytes(200_000_000)),
    },
    "plans": {
        "deep arrays": lambda: b"[" * 500_000 + b"]" * 500_000,
        "deep objects": lambda: b'{"a":' * 900 + b"1" + b"}" * 900,
        "a long name for many fields": lambda: tight([{"time": NOON, "n" * 500_000: dict.fromkeys(range(40_000), 0)}]),
        "many small objects": lambda: tight([[{"1": 1}] * 100 + [0]] * 1200),
        "many small arrays": lambda: tight([[[[1, 1]]] * 100] * 1200),
        "as many arrays as are allowed": lambda: tight([[[[1, 1]]] * 100] * 198),
        "many columns": lambda: tight([{n: ["1"] for n in range(9000)}] * 8 + [0]),
        "many tables of no values": lambda: tight([{"time": ["2026-03-28"] * 9000}] * 8 + [0]),
        "a long column of text": lambda: tight({"time": [NOON], "a": ["1 V"] * 170_000}),
        "a long text": lambda: tight({"time": [NOON], "a": ["1" * 500_000], "1" * 500_000: [" "]}),
        "spans for many fields": lambda: tight(
            {"end": [int(NOON) + n for n in range(1900)]} | {n: [1] * 1900 for n in range(255)}
        ),
    },
    "parquet": {
        "deep structs": lambda: parquet(
            {"a": [1.5], "b": nested(lambda a: pa.StructArray.from_arrays([a], "s"), pa.array([1]), 900)}
        ),
        "many columns": lambda: parquet({f"c{n}": [1.5] for n in range(30_000)}),
        "many row groups": lambda: parquet({"a": np.arange(30_000) / 7}, row_group_size=1),
        "many rows": lambda: parquet({"a": pa.chunked_array([pa.array(np.ones(10**6))] * 100)}),
        "many empty rows": lambda: parquet({"a": pa.chunked_array([pa.nulls(10**6, pa.float64())] * 100)}),
        "as many as are allowed": lambda: parquet({"a": pa.nulls(2 * 10**6, pa.float64())}),
        "many rows of text": lambda: parquet({"a": pa.chunked_array([repeated("1.5" + " " * 990, 10**6)] * 20)}),
        "a long cell": lambda: parquet({"a": [1.5], "b": ["x" * 200_000_000]}, compression="zstd"),
        "a long cell among many": lambda: parquet(
            {"a": np.ones(10**6), "b": ["x" * 400_000_000] + [""] * 999_999}, compression="zstd"
        ),
    },
    "xlsx": {
        "a far corner": lambda: sheet_with(b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
        "a far row": lambda: sheet_with(b'<row r="1048576"><c r="Z1048576"><v>1</v></c></row>'),
        "deep elements": lambda: sheet_with(b"<x>" * 10**6 + b"</x>" * 10**6),
        "spaces that unpack": lambda: sheet_with(b" " * 300_000_000),
        "a long cell": lambda: sheet_with(b'<row><c t="str"><v>' + b"x" * 100_000_000 + b"</v></c></row>"),
        "entities": lambda: rezipped(
            sheet_with(b'<row><c t="str"><v>&e9;</v></c></row>'),
            lambda xml: (
                b'<!DOCTYPE d [<!ENTITY e0 "x">%b]>%b'
                % (b"".join(b'<!ENTITY e%d "%b">' % (n + 1, b"&e%d;" % n * 10) for n in range(9)), xml)
            ),
        ),
    },
}
READERS = {"sparkplug": read_sparkplug, "plans": read_plan, "parquet": read_file, "xlsx": read_file}


def in_child(work):
    """What it returns, as bytes. None if the process dies."""
    with tempfile.TemporaryFile() as result:
        if not (child := os.fork()):
            try:
                result.write(work())
                result.flush()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        failed = os.waitpid(child, 0)[1]
        result.seek(0)
        return None if failed else result.read()


def _cost():
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.process_time() + children.ru_utime + children.ru_stime, max(own.ru_maxrss, children.ru_maxrss) / 1024


def measure(reader, cases):
    """The most CPU seconds that a case took, and the most MB. Infinite after a crash or an error of another kind."""

    def work():
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))  # So that a fault cannot harm the machine.
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 30, 2 << 30))
        before, longest = _cost()[1], 0.0
        for data in cases:
            signal.setitimer(signal.ITIMER_PROF, 1.5 * CAPS[reader][0] + 2)
            began = _cost()[0]
            READERS[reader](data)
            longest = max(longest, _cost()[0] - began)
        return json.dumps([longest, _cost()[1] - before]).encode()

    return np.array(json.loads(in_child(work) or "[Infinity, Infinity]"))


def run(reader, count, seed):
    """Prints what it finds, keeps each input at fault in a temporary file, and returns their number."""
    source, faults, worst = mutations(reader, random.Random(seed)), [], np.zeros(2)
    READERS[reader](next(source))  # Imports are no part of a case.
    for done in range(0, count, 100):
        cost = measure(reader, cases := list(islice(source, min(100, count - done))))
        if (cost > CAPS[reader]).any():
            faults += [data for data in cases if (measure(reader, [data]) > CAPS[reader]).any()]
        worst = np.maximum(worst, cost)
    print(f"{reader}: {count:,} damaged inputs, {len(faults)} faults; at most {worst[0]:.2f} s and {worst[1]:.0f} MB")
    for name, make in BOMBS[reader].items():
        cost = measure(reader, [data := in_child(make)])
        faults += [data] * (over := bool((cost > CAPS[reader]).any()))
        print(f"  {name}, {len(data) / 1000:,.0f} kB: {cost[0]:.2f} s, {cost[1]:.0f} MB{'  FAULT' * over}")
    for data in faults:
        with tempfile.NamedTemporaryFile(prefix=f"fuzz-{reader}-", delete=False) as file:
            file.write(data)
        print(f"  kept {file.name}")
    return len(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", default=list(READERS), help=", ".join(READERS))
    parser.add_argument("--cases", type=int, default=2000, help="for each; a tenth as many workbooks, which are slow")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(
        sum(run(name, options.cases // (10 if name == "xlsx" else 1), options.seed) for name in options.readers) > 0
    )
