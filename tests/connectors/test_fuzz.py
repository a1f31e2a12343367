"""A few of the cases of benchmarks/fuzz.py. A reader gives readings or its own error."""

import random
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from streamforecast_connectors.files import FileError, Recording
from streamforecast_connectors.files.io import parquet
from streamforecast_connectors.payloads import Decoder
from streamforecast_connectors.payloads.plans import read_plans

from benchmarks import fuzz


@pytest.mark.parametrize(("reader", "count"), [("sparkplug", 300), ("plans", 300), ("parquet", 60), ("xlsx", 3)])
def test_damaged_input_is_read_or_refused(reader, count):
    for data in islice(fuzz.mutations(reader, random.Random(0)), count):
        fuzz.READERS[reader](data)


@pytest.mark.parametrize(
    ("bomb", "complaint"),
    [("a long name for many fields", "name is longer"), ("many small arrays", "arrays and objects")],
)
def test_an_outsized_plan_is_refused(bomb, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_plans(fuzz.BOMBS["plans"][bomb]())


def test_the_members_of_a_template_count_as_values():
    assert "more than" in Decoder().decode("spBv1.0/g/NDATA/n", fuzz.BOMBS["sparkplug"]["empty members"]()).ignored


@pytest.mark.parametrize(
    "table",
    [
        {"a": pa.nulls(100_000, pa.float64())},
        {"a": fuzz.repeated("1" * 900, 2000)},
        {"a": np.ones(10), "b": ["x" * 900_000] + [""] * 9},
    ],
)
def test_parquet_that_unpacks_too_far_is_refused(table, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_UNPACKED", 1000)
    (path := tmp_path / "table").write_bytes(fuzz.parquet(table, compression="zstd"))
    with pytest.raises(FileError, match="unpacks to more than"):
        Recording(path)
