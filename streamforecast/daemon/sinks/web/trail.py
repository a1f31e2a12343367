"""What had been forecast for a stream's newest rows, and how. Unlike the rows, this is not stored."""

import math
import time
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforecast.daemon.sinks.base import Json

ROWS = 240
MOST_TRAILS = 200
PARTS = ("point", "lower", "upper")


class TrailRow(NamedTuple):
    """Packed numbers, since there are tens of thousands of these rows."""

    step: int
    horizon: int
    next: array  # for each channel, the `PARTS` of its forecast for one step ahead,
    last: array  # and for the end of the horizon
    sources: array
    weights: array


class Trail:
    """One thread adds to it, and any may read it."""

    def __init__(self) -> None:
        self._rows: deque[TrailRow] = deque(maxlen=ROWS)
        self._channels: list[str] = []
        self.seen_at = -math.inf  # by somebody

    @property
    def newest(self) -> int | None:
        return self._rows[-1].step if self._rows else None

    def add(self, message: Json) -> None:
        names, channels = list(message["channels"]), message["channels"].values()
        if names[: len(self._channels)] != self._channels:
            self._rows = deque(maxlen=ROWS)
        self._channels = names
        first, last = (_pack([channel[part][end] for channel in channels for part in PARTS]) for end in (0, -1))
        sources, weights = _pack(message["sources"] or []), _pack(list(message["weights"].values()))
        self._rows.append(TrailRow(message["row"], len(next(iter(channels))["point"]), first, last, sources, weights))

    def forecasts(self, channel: str, lead: str, steps: NDArray) -> dict[str, NDArray] | None:
        """Those for these steps. `lead` is "next" or "last"."""
        if channel not in self._channels:
            return None
        first = len(PARTS) * self._channels.index(channel)
        made = {row.step + (1 if lead == "next" else row.horizon): getattr(row, lead) for row in self._rows.copy()}
        columns = _columns(made, steps, range(first, first + len(PARTS)))
        return dict(zip(PARTS, columns, strict=True)) if np.isfinite(columns).any() else None

    def series(self, field: str, count: int, steps: NDArray) -> NDArray:
        """The first `count` of the "sources" or the "weights" at these steps."""
        return _columns({row.step: getattr(row, field) for row in self._rows.copy()}, steps, range(count))


class Trails(dict[str, Trail]):
    """By stream. Of a fleet only the first streams have one, and then those that somebody has looked at."""

    def wants(self, stream: str) -> bool:
        return stream in self or len(self) < MOST_TRAILS

    def follow(self, stream: str) -> Trail:
        """The stream's, which is now the last to make room for another."""
        trail = self.setdefault(stream, Trail())
        trail.seen_at = time.monotonic()
        if len(self) > MOST_TRAILS:
            self.pop(min(list(self.items()), key=lambda pair: pair[1].seen_at)[0], None)
        return trail


def _pack(values: list[Any]) -> array:
    return array("d", [math.nan if value is None else value for value in values])


def _columns(by_step: dict[int, array], steps: NDArray, indices: Sequence[int]) -> NDArray:
    """(indices, steps), with NaN where there is none, as on rows from before a channel joined."""
    columns = np.full((len(indices), len(steps)), np.nan)
    for place, step in enumerate(steps.tolist()):
        if (values := by_step.get(step)) and indices:
            known = values[indices[0] : indices[-1] + 1]
            columns[: len(known), place] = known
    return columns
