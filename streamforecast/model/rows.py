"""Rows as users give them, and a buffer of the latest ones."""

from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array

Row = Sequence[float | None] | Mapping[str, float | None] | Array

FIRST_ROOM, STORED_ROWS = 4, 8192
LARGEST = 1e150  # Larger readings are clipped, so that their squares stay finite.
_FLOAT = np.dtype(float)


def parse(row: Any, channels: tuple[str, ...]) -> Array:
    """A float64 vector in the order of `channels`, with NaN for None and for absent keys. It may be `row` itself."""
    if type(row) is not np.ndarray and type(row) is not list:
        row = _as_sequence(row, channels)
    try:
        values = np.asarray(row)
    except ValueError:
        raise ValueError("a row must be flat, with one number for each channel") from None
    if values.shape == (len(channels),) and values.dtype is _FLOAT:
        return values
    if values.ndim == 0 and not (len(channels) == 1 and values.dtype.kind in "fiub"):
        raise TypeError(f"a row must be a sequence, array or mapping of numbers, not {type(row).__name__}")
    if values.ndim > 1 or values.size != len(channels):
        raise ValueError(
            f"a row needs {len(channels)} values, one for each channel and input; this has shape {values.shape}"
        )
    if values.dtype.kind not in "fiub":
        return np.array([_number(value, name) for value, name in zip(row, channels, strict=True)])
    return values.astype(np.float64, copy=False).reshape(-1)


def parse_many(rows: Any, channels: tuple[str, ...]) -> Array:
    if type(rows) is np.ndarray and rows.dtype == _FLOAT and rows.shape[1:] == (len(channels),):
        return rows
    return np.array([parse(row, channels) for row in rows]).reshape(-1, len(channels))


def _as_sequence(row: Any, channels: tuple[str, ...]) -> Any:
    if isinstance(row, np.ma.MaskedArray):
        return row.tolist()
    if hasattr(row, "keys"):
        numbered = type(row.keys()).__name__ == "RangeIndex"  # A pandas Series with no names.
        return list(row) if numbered else _in_order(row, channels)
    if set(getattr(row, "_fields", ())) >= set(channels):  # A named tuple, such as those of `itertuples`.
        return [getattr(row, name) for name in channels]
    return [row] if len(channels) == 1 and is_missing(row) else row


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType"  # pandas' NA, without importing pandas.


def _in_order(row: Any, channels: tuple[str, ...]) -> list[Any]:
    if unknown := set(row.keys()).difference(channels):
        raise ValueError(f"unknown channel {min(unknown, key=str)!r}: call add_channel first, or leave it out")
    return [row.get(name) for name in channels]


def _number(value: Any, channel: str) -> float:
    if is_missing(value):
        return np.nan
    if not isinstance(value, Real | Decimal | np.bool_):
        raise TypeError(f"channel {channel!r} needs a number or None, not {value!r:.40}")
    try:
        return float(value)
    except OverflowError:
        return np.nan


class RowBuffer:
    """The latest rows as they were given, with the step of each. A model can be rebuilt from them."""

    def __init__(self, channels: int) -> None:
        self.count = 0  # Of all the rows so far, or since `restore`.
        self._rows = np.empty((FIRST_ROOM, channels))
        # Row n has step n, plus the steps skipped before it. These are noted for each row at which they change.
        self._after_gap, self._skipped = array("q", [0]), array("q", [0])

    def append(self, step: int, values: Array) -> None:
        slot = self.count % STORED_ROWS
        if slot == len(self._rows):
            self._make_room(2 * slot)
        if step - self.count != self._skipped[-1]:
            forgotten = max(bisect_right(self._after_gap, self.count - STORED_ROWS) - 1, 0)
            del self._after_gap[:forgotten], self._skipped[:forgotten]
            self._after_gap.append(self.count)
            self._skipped.append(step - self.count)
        self._rows[slot] = values
        self.count += 1

    def _make_room(self, rows: int) -> None:
        self._rows = np.resize(self._rows, (min(max(rows, FIRST_ROOM), STORED_ROWS), self._rows.shape[1]))

    def merge(self, steps: Sequence[int] | Array, rows: Array) -> int:
        """Put rows in at their steps, in any order, and count the steps that thereby get their first reading."""
        old_steps, old_rows = self.latest()
        merged_steps, places = np.unique(np.concatenate([old_steps, np.array(steps, np.int64)]), return_inverse=True)
        merged = np.full((len(merged_steps), old_rows.shape[1]), np.nan)
        merged[places[: len(old_steps)]] = old_rows
        empty = np.isnan(merged).all(axis=1).sum()
        given, columns = np.isfinite(rows).nonzero()
        merged[places[len(old_steps) + given], columns] = rows[given, columns]  # The last one stands.
        self.restore(merged_steps[-STORED_ROWS:], merged[-STORED_ROWS:])
        return int(empty - np.isnan(merged).all(axis=1).sum())

    def latest(self) -> tuple[Array, Array]:
        """Steps (n,) and rows (n, channels), oldest first."""
        numbers = np.arange(max(self.count - STORED_ROWS, 0), self.count)
        skipped = np.array(self._skipped)[np.searchsorted(self._after_gap, numbers, "right") - 1]
        return numbers + skipped, self._rows[numbers % STORED_ROWS]

    def first_step(self) -> int:
        first = max(self.count - STORED_ROWS, 0)
        return first + self._skipped[bisect_right(self._after_gap, first) - 1]

    def restore(self, steps: Array, rows: Array) -> None:
        """Take over rows, which may lack the newest channels."""
        self.count, channels = rows.shape
        self._make_room(self.count)
        skipped = steps - np.arange(self.count)
        gaps = np.flatnonzero(np.diff(skipped, prepend=0))
        self._after_gap, self._skipped = array("q", [0, *gaps]), array("q", [0, *skipped[gaps]])
        self._rows[: self.count, :channels] = rows
        self._rows[: self.count, channels:] = np.nan
