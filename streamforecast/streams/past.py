"""A stream's stored rows, and what they come to under its present settings.

Rows are stored as they were made, with their era. None is ever rewritten, so a change of settings can be taken back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamforecast.core.durations import HOUR
from streamforecast.streams.timing.lattice import Lattice
from streamforecast.streams.timing.summary import summarise

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

TIME = 0  # A column's label that no channel can have.
MOST_REPEATED = 100_000  # Rows made of longer steps.


class Block(NamedTuple):
    """Rows with the same channels. Of two for one step the later counts, except where it has NaN."""

    channels: Sequence[str]
    table: NDArray[np.float64]  # Each row is its step, its time or NaN, and its values.
    era: int = 0
    imported: int = 0  # Tells one imported file from another, the newest highest; 0 for the stream's own rows.

    def undated(self) -> Block:
        return self._replace(table=np.where(np.arange(self.table.shape[1]) == 1, np.nan, self.table))

    def select(self, channels: Sequence[str]) -> Block:
        """A channel that it lacks is all NaN."""
        columns = [2 + self.channels.index(name) if name in self.channels else -1 for name in channels]
        padded = np.column_stack([self.table, np.full(len(self.table), np.nan)])
        return self._replace(channels=channels, table=padded[:, [0, 1, *columns]])


def combine(
    blocks: Iterable[Block],
    name_now: Callable[[str, int], str],
    lattice: Lattice | None,
    summarises: bool,
    methods: Mapping[str, str],
) -> Block:
    """One row for each step of `lattice`. The stream's own rows come before imported ones, and newer eras before older.

    Rows that cannot be placed by their time go just before the others. `name_now` takes a name and its era.
    """
    import pandas as pd

    def rank(block: Block) -> tuple[bool, int, int]:
        return not block.imported, block.imported, block.era

    merged = pd.DataFrame(columns=[TIME], dtype=float)
    filled = (block for block in blocks if len(block.table))
    for rows in reversed([by_step(group, name_now) for _, group in groupby(sorted(filled, key=rank), rank)]):
        if lattice and rows[TIME].notna().all():
            rows = _onto(rows, lattice, summarises, methods)
        elif len(merged):
            rows = rows.set_axis(rows.index - rows.index[-1] + merged.index[0] - 1)
        merged = pd.concat([merged, rows]).groupby(level=0).first() if len(merged) else rows
    channels = [name for name in merged.columns if name != TIME]
    return Block(channels, np.column_stack([merged.index, merged[[TIME, *channels]]]).astype(float))


def period_of(steps: NDArray, times: NDArray) -> float | None:
    """The usual length of these rows' steps."""
    spans = np.diff(times) / np.diff(steps)
    return float(np.round(np.median(spans), 6)) or None if len(spans) and np.isfinite(spans).all() else None


def replayable_times(numbers: Sequence[int], times: Sequence[float], period: float | None) -> list[float]:
    """The rows' own times, except for those that are not about a whole number of periods before the newest.

    The first rows of a live stream may not be, nor those from before its clock was first set.
    """
    if period is None or not len(numbers):
        return list(times)
    counted = times[-1] - (numbers[-1] - np.asarray(numbers)) * period
    slack = period * (0.2 if period <= HOUR else 0.51)  # Longer steps follow daylight saving and the calendar.
    return np.where(np.abs(counted - times) <= slack, times, counted.round(6)).tolist()


def by_step(blocks: Iterable[Block], name_now: Callable[[str, int], str] = lambda name, era: name) -> pd.DataFrame:
    """The blocks of one era as one row for each step, with its time in the column `TIME`."""
    import pandas as pd

    frames = []
    for channels, table, era, _ in blocks:
        frame = pd.DataFrame(table[:, 1:], table[:, 0].astype(np.int64), [TIME, *(name_now(c, era) for c in channels)])
        frames.append(frame if frame.columns.is_unique else frame.T.groupby(level=0, sort=False).last().T)
    return pd.concat(frames).groupby(level=0).last()


def _onto(rows: pd.DataFrame, lattice: Lattice, summarises: bool, methods: Mapping[str, str]) -> pd.DataFrame:
    """The rows of one era on the steps of another lattice."""
    steps, times = rows.index.to_numpy(), rows[TIME].to_numpy()
    period = period_of(steps[1:][-1000:], times[1:][-1000:]) or lattice.period  # The first row may be dated early.
    if abs(period / lattice.period - 1) < 0.04:  # As months differ.
        rows = rows.set_axis(steps - steps[-1] + round(lattice.position(times[-1])))
        rows[TIME] = replayable_times(steps.tolist(), times.tolist(), lattice.period)
        return rows
    rows = rows.copy()
    rows[TIME] = replayable_times(steps.tolist(), times.tolist(), period)
    if period > lattice.period:
        rows = _repeat(rows, period, ceil(period / lattice.period), methods)
    step_at = lattice.containing if summarises else lambda time: round(lattice.position(time))
    rows = _summarise(rows.set_axis([step_at(time) for time in rows[TIME].tolist()]), methods)
    rows[TIME] = [lattice.time(step) for step in rows.index.tolist()]
    return rows


def _repeat(rows: pd.DataFrame, period: float, parts: int, methods: Mapping[str, str]) -> pd.DataFrame:
    """Each row in equal parts. A sum is shared out, and a count rises evenly."""
    rows = rows.iloc[-ceil(MOST_REPEATED / parts) :]
    part = np.tile(np.arange(parts), len(rows))
    rows = rows.loc[rows.index.repeat(parts)].reset_index(drop=True)
    rows[TIME] += part * period / parts
    for name in methods.keys() & set(rows.columns):
        if methods[name] == "sum":
            rows[name] /= parts
        elif methods[name] == "last":
            rows[name] = rows[name].where(part == parts - 1).interpolate(limit=parts - 1, limit_area="inside")
    return rows


def _summarise(rows: pd.DataFrame, methods: Mapping[str, str]) -> pd.DataFrame:
    """One row for each label of the index. The rows span equal times, so their plain mean is the weighted one."""
    means = rows.groupby(level=0).mean()
    for name in methods.keys() & set(rows.columns):
        steps, method = rows[name].groupby(level=0), methods[name]
        summary = steps.agg(summarise, method) if method in ("angle", "state") else steps.agg(method)
        means[name] = summary.where(means[name].notna())
    return means
