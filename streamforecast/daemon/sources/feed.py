"""What a program gives to `Daemon.feed`, checked. It is journalled on the caller's own thread."""

import math
from datetime import datetime, tzinfo
from decimal import Decimal
from itertools import islice, repeat
from numbers import Real
from typing import Any

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.model.rows import is_missing

MAX_BATCH = 100_000


def make_readings(stream: Any, values: Any, time: Any, zone: tzinfo | None) -> list[Reading]:
    """Of one reading, of a stream's rows and their times, or of a batch of (stream, values, time)."""
    if values is None and not isinstance(stream, str):
        batch = list(islice(stream, MAX_BATCH + 1))
        if not all(isinstance(item, tuple | list) and len(item) in (2, 3) for item in batch):
            raise TypeError("a batch is a list of (stream, values) or (stream, values, time)")
    elif isinstance(values, list | tuple):
        if time is not None and (np.ndim(time) != 1 or len(time) != len(values)):
            raise ValueError(f"{len(values):,} rows need a list of as many times, or none")
        batch = list(zip(repeat(stream), values, repeat(None) if time is None else time, strict=False))
    else:
        batch = [(stream, values, time)]
    if len(batch) > MAX_BATCH:
        raise ValueError(f"a batch may hold {MAX_BATCH:,} readings at most; feed it in parts")
    return [
        Reading(_name(name), as_numbers(row), as_epoch(stamp[0] if stamp else None, zone))
        for name, row, *stamp in batch
    ]


def as_epoch(time: Any, zone: tzinfo | None) -> float | None:
    if isinstance(time, np.datetime64) and not np.isnat(time):
        time = time.astype("datetime64[us]").item()
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
    if time is not None and not (isinstance(time, Real) and math.isfinite(time)):
        raise TypeError(f"time must be a datetime or epoch seconds, not {time!r}")
    return None if time is None else float(time)


def _name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"the name of a stream or a channel must be text, not {name!r}")
    name.encode()  # Half a surrogate pair could be neither stored nor published.
    return name


def as_numbers(values: Any) -> dict[str, float]:
    if not hasattr(values, "items"):
        raise TypeError("values must map channels to numbers, as in {'flow': 3.1}")
    numbers = {}
    for name, value in values.items():
        value = math.nan if is_missing(value) else value
        if not isinstance(value, Real | Decimal | np.bool_):
            raise TypeError(f"the value of {name!r} must be a number or None, not {value!r}")
        try:
            numbers[_name(name)] = float(value) if math.isfinite(value) else math.nan
        except OverflowError:
            raise ValueError(f"the value of {name!r} is too large") from None
    return numbers
