"""The usual case made cheap: a file's whole rows, each on time."""

from collections import deque
from collections.abc import Mapping, Sequence

from streamforecast.core.durations import DAY
from streamforecast.streams.grid import SLACK, Grid, Row
from streamforecast.streams.holds import Holds
from streamforecast.streams.pace import REVIEW, Pace
from streamforecast.streams.timeline import REMEMBERED, Timeline


class Lane:
    """Such rows need no decision, so the parts that make decisions are told of them only when the run ends."""

    def __init__(self, pace: Pace, timeline: Timeline, holds: Holds, grid: Grid) -> None:
        self._pace, self._timeline, self._holds, self._grid = pace, timeline, holds, grid
        self._run: deque[tuple[Mapping[str, float], float]] = deque(maxlen=REMEMBERED)
        self._count = 0
        self.open = False

    def enter(self, channels: Sequence[str]) -> None:
        """Open the lane if the row that has just gone was whole, and nothing is pending or in doubt."""
        pace, grid, timeline = self._pace, self._grid, self._timeline
        if not (grid.period and pace.count >= REVIEW and pace.in_step and grid.jitter < SLACK * grid.period):
            return
        if not (grid.pending or timeline.doubted or timeline.strikes) and self._holds.run_end == grid.number - 1:
            self._names, self._period, self._shift = tuple(channels), grid.period, timeline.shift
            self._slack = SLACK * grid.period if grid.period < DAY else 0.0
            self.open = True

    def take(self, values: Mapping[str, float], stamp: float | None) -> Row | None:
        grid = self._grid
        number = grid.number + self._count
        label = grid.anchor + (number - grid.anchor_number) * self._period
        if (
            stamp is None
            or not abs((time := stamp - self._shift) - label) <= self._slack
            or tuple(values) != self._names
        ):
            return None
        self._run.append((values, time))
        self._count += 1
        return Row(number, round(label + self._shift, 6) if self._shift else label, list(values.values()))

    def leave(self) -> None:
        if self._count:
            for _ in range(min(self._count, REVIEW)):
                self._pace.observe(self._period)
            self._timeline.pass_whole(self._run)
            self._grid.pass_whole(self._count)
            self._holds.pass_whole(self._count, list(self._run[-1][0].values()))
        self._run.clear()
        self._count, self.open = 0, False
