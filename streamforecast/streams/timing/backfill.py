"""Readings for steps that have passed."""

from collections import Counter
from collections.abc import Collection, Mapping
from math import inf

from streamforecast.core.state import Stateful
from streamforecast.streams.timing.grid import Grid, Row

BURST_GAP = 2.0  # Seconds between two readings of one buffer, at most.
MOST_WAITING = 4096


class Backfill(Stateful):
    """They wait for the rest of their buffer, in whatever order it comes, and then make the rows that they missed."""

    def __init__(self, grid: Grid, counts: Counter[str]) -> None:
        self._grid, self._counts = grid, counts
        self.waiting: list[tuple[Mapping[str, float], float]] = []
        self.heard = -inf
        self.deadline: float | None = None

    def add(self, values: Mapping[str, float], time: float, arrival: float | None) -> list[Row]:
        full = len(self.waiting) >= MOST_WAITING and self._grid.step_at(time) != self._grid.step_at(self.waiting[-1][1])
        rows = self.release() if full else []
        self.waiting.append((values, time))
        if arrival is not None:  # One alone may be of a clock that was set back, so it waits for the next reading.
            self.deadline, self.heard = arrival + BURST_GAP if arrival - self.heard < BURST_GAP else None, arrival
        return rows

    def withdraw(self, readings: Collection[Mapping[str, float]]) -> None:
        """These were not late after all."""
        self.waiting = [late for late in self.waiting if late[0] not in readings]

    def release(self) -> list[Row]:
        readings, self.waiting, self.deadline = sorted(self.waiting, key=lambda late: late[1]), [], None
        if not (readings and self._grid.lattice):
            return []
        self._counts["filled"] += len(readings)
        live, again = self._grid, self._grid.twin(readings[0][1])
        rows = [row for values, time in readings for row in again.tick(time) + again.take(values, time)]
        rows += [again.close()] if again.reported else []
        steps = {live.step_at(time) for _, time in readings}
        return [row for row in rows if row.number < live.number and (row.number in steps or live.lacks(row.time or 0))]
