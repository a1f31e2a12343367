"""The recent past of every channel, with no holes, and its robust scales. This is all that experts see."""

import numpy as np

from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.state import Stateful

CAPACITY = 8192
LONGEST_SEASON = CAPACITY // 4
SLACK = 256  # Rows appended between two moves of the buffer to its front.
SCALE_SPAN = 512  # Scales come from a window, so that any outlier is wholly forgotten in the end.
SCALE_REFRESH = 16
WINSOR = 10.0
SPIKE = 20.0


class History(Stateful):
    """`values[c, end - 1]` is channel c's newest value, and `values[c, end - k : end]` its last k, for k <= CAPACITY.

    Arrays have the channel as their first axis:

    values    float64, always finite. Missing values are filled, and the time before the first value repeats it.
    measured  False where a value was filled or a spike was repaired. Use those as inputs, never as targets.
    age       Rows since the channel's first value, that one included; 0 while it has had none.
    gap       Rows since its last measured value; 0 if this row has one.
    scale     The typical size of a step, always positive. It drifts, and an outlier can be any multiple of it.
    centre, spread    The recent mean, and the typical distance from it (at least `scale`).
    seasons   The lengths of two seasons in rows, the stronger first; 0 for none.
    drifting  True for a while after the errors have changed: forget faster.
    """

    def __init__(self, channels: int) -> None:
        self.values = np.zeros((channels, CAPACITY + SLACK))
        self.measured = np.zeros((channels, CAPACITY + SLACK), np.bool_)
        self.end = CAPACITY
        self.steps = 0
        self.age = np.zeros(channels, np.int64)
        self.gap = np.zeros(channels, np.int64)
        self.move = np.zeros(channels)  # The typical step among those that are not zero.
        self.scale = np.ones(channels)
        self.centre = np.zeros(channels)
        self.spread = np.ones(channels)
        self.seasons = np.zeros((channels, 2), np.int64)
        self.drifting = np.zeros(channels, np.bool_)

    def recent(self, rows: int) -> Array:
        """A view of the last values, (channels, rows), oldest first."""
        return self.values[:, self.end - rows : self.end]

    def push(self, row: Array, fills: Array) -> None:
        """Append a row, with `fills` in place of its NaNs."""
        if self.end == CAPACITY + SLACK:
            self._keep(CAPACITY)
        self.end += 1
        self.steps += 1
        _append(self.values, self.measured, self.end, self.age, self.gap, self.move, self.spread, row, fills)
        _rescale(self.values, self.end, self.age, self.move, self.scale, self.centre, self.spread)

    def skip(self, steps: int, fills: Array) -> None:
        """Cross an outage. `fills` (channels, at most CAPACITY) stands in for its last rows."""
        kept = CAPACITY - fills.shape[1]
        self._keep(kept)
        self.values[:, kept:CAPACITY], self.measured[:, kept:CAPACITY] = fills, False
        self.end = CAPACITY
        self.steps += steps
        started = self.age > 0
        self.age[started] += steps
        self.gap[started] += steps

    def _keep(self, rows: int) -> None:
        for buffer in (self.values, self.measured):
            for channel in buffer:
                channel[:rows] = channel[self.end - rows : self.end]
        self.end = rows


@kernel
def _append(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    gap: Array,
    move: Array,
    spread: Array,
    row: Array,
    fills: Array,
) -> None:
    for c in range(len(row)):
        present = not np.isnan(row[c])
        measured[c, end - 1] = present
        values[c, end - 1] = row[c] if present else fills[c]
        if age[c] == 0:
            if not present:
                continue
            for t in range(end):
                values[c, t] = row[c]
        age[c] += 1
        gap[c] = 0 if present else gap[c] + 1
        # Only the next value tells a spike from a shift of level.
        before, suspect, after = values[c, end - 3], values[c, end - 2], values[c, end - 1]
        if present and abs(suspect - before) > SPIKE * max(move[c], spread[c], abs(after - before)):
            values[c, end - 2] = (before + after) / 2
            measured[c, end - 2] = False


@kernel
def _rescale(values: Array, end: int, age: Array, move: Array, scale: Array, centre: Array, spread: Array) -> None:
    sizes = np.empty(SCALE_SPAN)
    for c in range(len(age)):
        surprised = abs(values[c, end - 1] - values[c, end - 2]) > SPIKE * move[c]
        due = age[c] < 4 * SCALE_REFRESH or (age[c] + c) % SCALE_REFRESH == 0
        if age[c] == 0 or not (due or surprised):
            continue
        span = min(age[c], SCALE_SPAN)
        recent, earlier = values[c, end - span : end], values[c, end - span - 1 : end]
        moves = 0
        for t in range(span):
            sizes[t] = abs(recent[t] - earlier[t])
            moves += sizes[t] > 0
        if moves == 0:  # A stuck channel keeps the scales that it had.
            centre[c] = recent[0]
            if move[c] == 0:
                scale[c] = spread[c] = max(1e-15 * abs(recent[0]), 1e-100)
            continue
        reach = WINSOR * spread[c] if move[c] > 0 and span > 2 * WINSOR else np.inf
        move[c] = _winsorised_mean(sizes[:span], moves, move[c])
        scale[c] = max(move[c] * np.sqrt(moves / span), 1e-100)
        origin, shift = centre[c] if reach < np.inf else recent[0], 0.0
        for t in range(span):
            shift += clip(recent[t] - origin, reach)
        centre[c] = origin + shift / span
        for t in range(span):
            sizes[t] = abs(recent[t] - centre[c])
        spread[c] = max(_winsorised_mean(sizes[:span], span, max(spread[c], scale[c])), scale[c])


@kernel
def _winsorised_mean(sizes: Array, count: int, guess: float) -> float:
    """The m for which m = sum(min(sizes, WINSOR * m)) / count, to within a tenth, searched from a guess."""
    mean = guess if guess > 0 else np.inf
    for _ in range(16):
        total = 0.0
        for t in range(len(sizes)):
            total += min(sizes[t], WINSOR * mean)
        previous, mean = mean, total / count
        if abs(mean - previous) <= 0.1 * mean:
            break
    return mean
