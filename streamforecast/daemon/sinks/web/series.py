"""Stored rows as a chart needs them: in order along one axis, cut to a window, and no more than can be drawn."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforecast.streams import Block
from streamforecast.streams.timing.timeline import ELAPSED

MOST_ROWS = 1500  # More are summed up,
BUCKETS = 600  # in about this many points,
MOST_GAPS = 200  # and then only the longest gaps break a line.
_STEP, _TIME, _VALUES = 0, 1, slice(2, None)


class Series(NamedTuple):
    x: NDArray  # ascending: epoch seconds if `timed`, and otherwise steps
    steps: NDArray  # NaN for imported rows and those of an earlier era
    missed: NDArray  # steps with no row, before each
    values: NDArray  # (rows, channels)
    timed: bool

    def take(self, rows: slice | NDArray) -> "Series":
        return Series(self.x[rows], self.steps[rows], self.missed[rows], self.values[rows], self.timed)

    @property
    def spacing(self) -> float:
        """The usual length of a step in x, lately."""
        lengths = np.diff(self.x[-100:]) / (1 + self.missed[-100:][1:])
        return float(np.median(lengths)) if len(lengths) else 1.0

    def between(self, start: float, end: float, margin: int = 1) -> "Series":
        """With `margin` rows more on either side, so that lines reach the edges."""
        first, last = np.searchsorted(self.x, start), np.searchsorted(self.x, end, "right")
        return self.take(slice(max(first - margin, 0), last + margin))


class Points(NamedTuple):
    """Values are (channels, points). A point of NaN follows the last before each gap."""

    x: NDArray
    steps: NDArray  # NaN where a point is no single row
    mean: NDArray
    lower: NDArray | None = None
    upper: NDArray | None = None


def merge(blocks: Iterable[Block]) -> Series | None:
    """Blocks that have the same channels. Older eras, and then imported rows, only fill in what the newest lacks."""

    def rank(block: Block) -> tuple[bool, int, int]:
        return not block.imported, block.imported, block.era

    groups = groupby(sorted((block for block in blocks if len(block.table)), key=rank), rank)
    tables = [_by_step(np.concatenate([block.table for block in group])) for _, group in groups]
    if not tables:
        return None
    series = _series(newest := tables.pop(), _has_times(newest))
    for table in reversed(tables):
        series = _fill_in(series, table)
    return series


def increases(series: Series, columns: list[int]) -> Series:
    """These counters as their increase in each step, which is unknown after a gap or a reset."""
    if not columns:
        return series
    values, rises = series.values.copy(), np.diff(series.values[:, columns], axis=0, prepend=np.nan)
    values[:, columns] = np.where((rises >= 0) & (series.missed[:, None] == 0), rises, np.nan)
    return series._replace(values=values)


def points(series: Series) -> Points:
    """Each row, or the mean and the extremes of each run of rows."""
    x, steps, missed, values, _ = series
    size = 1 if len(x) <= MOST_ROWS else math.ceil(len(x) / BUCKETS)
    gaps = 1 + np.flatnonzero(missed[1:] >= size)
    if size == 1:
        starts, parts = np.arange(len(x)), [values]
    else:
        gaps = np.sort(gaps[np.argsort(missed[gaps])[-MOST_GAPS:]])
        # The rows at the end and before a gap stand alone, so that the line stops where the readings did.
        starts = np.unique(np.concatenate([np.arange(0, len(x), size), gaps - 1, gaps, [len(x) - 1]]))
        steps, parts = np.full(len(starts), np.nan), _summaries(values, starts)
    before, first_missed = np.searchsorted(starts, gaps), x[gaps - 1] + (x[gaps] - x[gaps - 1]) / (1 + missed[gaps])
    broken = (np.ascontiguousarray(np.insert(part, before, np.nan, axis=0).T) for part in (steps, *parts))
    return Points(np.insert(x[starts], before, first_missed), *broken)


def _summaries(values: NDArray, starts: NDArray) -> list[NDArray]:
    """The mean, the least and the most of each run of rows."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.add.reduceat(np.where(known, values, 0), starts) / np.add.reduceat(known, starts, dtype=int)
    return [mean, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]


def _by_step(table: NDArray) -> NDArray:
    """Of two rows for one step the later counts, except where it has NaN."""
    if (np.diff(table[:, _STEP]) > 0).all():
        return table
    table = table[np.argsort(table[:, _STEP], kind="stable")]
    first = np.diff(table[:, _STEP], prepend=-np.inf) > 0
    merged, places, later = table[first], np.cumsum(first)[~first] - 1, table[~first]
    rows, columns = np.nonzero(~np.isnan(later))
    merged[places[rows], columns] = later[rows, columns]
    return merged


def _has_times(table: NDArray) -> bool:
    """Not if they count from a logger's start, or if most rows came in bursts."""
    times = table[:, _TIME]
    return bool(np.isfinite(times).all() and abs(times[-1]) > ELAPSED and 2 * (np.diff(times) <= 0).sum() < len(times))


def _series(table: NDArray, timed: bool) -> Series:
    steps = table[:, _STEP]
    x = np.minimum.accumulate(table[::-1, _TIME])[::-1] if timed else steps
    return Series(x, steps, np.diff(steps, prepend=steps[0] - 1) - 1, table[:, _VALUES], timed)


def _fill_in(series: Series, table: NDArray) -> Series:
    """Rows that cannot be placed by their time go before the others."""
    timed, spacing = series.timed and _has_times(table), series.spacing
    other = _series(table, timed)
    if timed:
        near = (np.searchsorted(series.x, other.x + side * 0.9 * spacing) for side in (-1, 1))
        other = other.take(np.equal(*near))
    elif series.timed or other.x[-1] >= series.x[0]:
        other = other._replace(x=series.x[0] + (other.x - other.x[-1] - 1) * spacing)
    other = other._replace(steps=np.full(len(other.x), np.nan))
    x, steps, missed, values = map(np.concatenate, zip(other[:-1], series[:-1], strict=True))
    order = np.argsort(x, kind="stable")
    x, missed = x[order], missed[order]
    seams = 1 + np.flatnonzero(np.diff(order < len(other.x)))
    longest = max(spacing, other.spacing)
    missed[seams] = np.maximum(np.round((x[seams] - x[seams - 1]) / longest) - 1, 0)
    return Series(x, steps[order], missed, values[order], series.timed)
