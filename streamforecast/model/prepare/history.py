"""The recent past of every channel, with no holes, and its robust scales. This is all that experts see."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import State, Stateful, pad_left
from streamforecast.model.prepare.saturation import track_saturation
from streamforecast.model.prepare.scales import Scales, new_scales, note_jump, rescale

CAPACITY = 8192
LONGEST_SEASON = CAPACITY // 4
SLACK = 256  # Rows appended between two moves of the buffer to its front.
# The past in boxes, fine for the newest rows and coarse for the old: box i is the rows EDGES[i] to EDGES[i + 1] ago.
EDGES = np.array([1, 2, 3, 4, 6, 8, 11, 14, 18, 22, 26, 36, 48, 96, 256])
BOXES = len(EDGES) - 1
FARTHEST = 60.0  # In swings. Inputs and targets are clipped to this.
SETTLED_AGE = 8192
BURST_ROWS, BURST = 12, 10.0
END, STEPS, DAY = range(3)
GROUP = 24  # Channels inform each other in groups, so that the cost of one does not grow with their number.


class HistoryView(NamedTuple):
    """The history as kernels take it. `History` explains the fields."""

    values: Array
    measured: Array
    end: Cell
    steps: Cell
    day: Cell
    age: Array
    gap: Array
    still: Array
    move: Array
    scale: Array
    calm: Array
    swing: Array
    centre: Array
    spread: Array
    boxes: Array
    seasons: Array
    drifting: Array
    saturation: Array
    pulse: Array


class History(Stateful):
    """`values[c, end - 1]` is channel c's newest value, and `values[c, end - k : end]` its last k, for k <= CAPACITY.

    Arrays have the channel as their first axis:

    values    float64, always finite. Missing values are filled, and the time before the first value repeats it.
    measured  False where a value was filled, as a glitch's is too. Use those as inputs, never as targets.
    age       Rows since the channel's first value, that one included; 0 while it has had none.
    gap       Rows since its last measured value; 0 if this row has one.
    still     Rows for which its value has not changed.
    move      The typical size of a step that is not zero; 0 while it has never moved.
    scale     The typical size of any step, always positive. It drifts, and an outlier can be any multiple of it.
    calm      The same for the change over eight rows.
    swing     `calm`, or more while a burst lasts, so that the last rows are never many swings apart.
    centre, spread    The recent mean, and the typical distance from it (at least `scale`).
    boxes     The mean of each box of the past less the newest value, in swings.
    pulse     The size of a jump that keeps recurring, far beyond `spread`; 0 for none.
    saturation    The floor and the ceiling that it keeps stopping at, or infinity for none.
    seasons   The lengths of two seasons in rows, the stronger first; 0 for none.
    day       Rows in a day, one number for all channels; 0 if the period is not known.
    drifting  True for a while after the errors have changed: forget faster.
    """

    def __init__(self, channels: int, capacity: int = CAPACITY) -> None:
        """A young model of the default experts has less `capacity`, as they look little further back than its start."""
        self.values = np.zeros((channels, capacity + SLACK))
        self.measured = np.zeros((channels, capacity + SLACK), np.bool_)
        self.clock = np.array([capacity, 0, 0])
        self.age = np.zeros(channels, np.int64)
        self.gap = np.zeros(channels, np.int64)
        self.still = np.zeros(channels, np.int64)
        self.unbroken_from = np.zeros(channels, np.int64)  # There is a row for each step from this one on.
        self._scales = new_scales(channels)
        self.move, self.scale, self.calm, self.centre, self.spread, self.pulse, self.jump, self.since_jump = (
            self._scales
        )
        self.swing = np.ones(channels)
        self.seasons = np.zeros((channels, 2), np.int64)
        self.boxes = np.zeros((channels, BOXES), np.float32)
        self.saturation = np.tile([-np.inf, np.inf], (channels, 1))
        self.drifting = np.zeros(channels, np.bool_)
        self._view = HistoryView(
            self.values, self.measured, self.clock[END, ...], self.clock[STEPS, ...], self.clock[DAY, ...], self.age,
            self.gap, self.still, self.move, self.scale, self.calm, self.swing, self.centre, self.spread, self.boxes,
            self.seasons, self.drifting, self.saturation, self.pulse,
        )  # fmt: skip

    @property
    def view(self) -> HistoryView:
        return self._view

    @property
    def end(self) -> int:
        return int(self.clock.item(END))

    @property
    def steps(self) -> int:
        return int(self.clock.item(STEPS))

    @property
    def day(self) -> int:
        return int(self.clock.item(DAY))

    @day.setter
    def day(self, rows: int) -> None:
        self.clock[DAY] = rows

    def recent(self, rows: int) -> Array:
        """A view of the last values, (channels, rows), oldest first."""
        if rows > self.end:
            return np.pad(self.values[:, : self.end], ((0, 0), (rows - self.end, 0)), "edge")
        return self.values[:, self.end - rows : self.end]

    def calls(self, row: Array, fills: Array) -> Steps:
        """Append a row, with `fills` in place of its NaNs."""
        yield call(_advance, self.clock, self.values, self.measured)
        yield call(_push, self._view, self._scales, row, fills)

    def skip(self, steps: int, fills: Iterable[Array]) -> None:
        """Cross an outage. Each channel's `fills` stand in for it, and may be fewer than its steps."""
        self.clock[STEPS] += steps
        for c, fill in enumerate(fills):
            for buffer in (self.values[c], self.measured[c]):
                buffer[: self.end - len(fill)] = buffer[len(fill) : self.end]
            self.values[c, self.end - len(fill) : self.end] = fill
            self.measured[c, self.end - len(fill) : self.end] = False
            if len(fill) < steps:
                self.unbroken_from[c] = self.steps - len(fill)
            if self.age[c]:
                self.age[c] += len(fill)
                self.gap[c] += steps

    def restore(self, state: State) -> None:
        values, measured = pad_left(state["values"], self.values, "edge"), pad_left(state["measured"], self.measured)
        super().restore(state | {"values": values, "measured": measured})
        self.clock[END] += values.shape[1] - state["values"].shape[1]

    def restart(self, channel: int) -> None:
        """Forget a young channel's values. Its next one is its first."""
        self.measured[channel], self.age[channel], self.move[channel], self.jump[channel] = False, 0, 0, 0


@kernel
def have_settled(past: HistoryView, first: int, count: int) -> bool:
    """Whether these channels are old and err as usual. Experts then forecast them as well with less work."""
    for c in range(first, first + count):
        if 0 < past.age[c] <= SETTLED_AGE or past.drifting[c]:
            return False
    return past.steps > SETTLED_AGE


@kernel
def _advance(clock: Array, values: Array, measured: Array) -> None:
    capacity = values.shape[1] - SLACK
    if clock[END] == capacity + SLACK:
        for c in range(len(values)):
            for t in range(capacity):
                values[c, t] = values[c, t + SLACK]
            for t in range(capacity):
                measured[c, t] = measured[c, t + SLACK]
        clock[END] = capacity
    clock[END] += 1
    clock[STEPS] += 1


@kernel
def _push(past: HistoryView, scales: Scales, row: Array, fills: Array) -> None:
    for c in range(len(row)):
        series, measured = past.values[c, : past.end], past.measured[c, : past.end]
        measured[-1] = not np.isnan(row[c])
        series[-1] = row[c] if measured[-1] else fills[c]
        if past.age[c] == 0 and measured[-1]:
            for t in range(len(series)):
                series[t] = row[c]
        if past.age[c] or measured[-1]:
            past.age[c] += 1
            past.gap[c] = 0 if measured[-1] else past.gap[c] + 1
            past.still[c] = past.still[c] + 1 if series[-1] == series[-2] else 0
        note_jump(scales, c, series, measured[-1] and past.age[c] > 1)
        rescale(scales, c, series, measured, past.age[c])
        track_saturation(past.saturation[c], c, series, past.age[c])
        past.swing[c] = _summarise(series, past.calm[c], past.boxes[c])


@kernel
def _summarise(series: Array, calm: float, boxes: Array) -> float:
    """Fill in the boxes, and return the swing."""
    end, now, swing = len(series), series[-1], calm
    for t in range(end - BURST_ROWS, end):
        swing = max(swing, abs(series[t] - now) / BURST)
    limit = FARTHEST * swing
    for i in range(BOXES):
        box, total = series[end - EDGES[i + 1] : end - EDGES[i]], 0.0
        for t in range(len(box)):
            total += clip(box[t] - now, limit)
        boxes[i] = total / (len(box) * swing)
    return swing
