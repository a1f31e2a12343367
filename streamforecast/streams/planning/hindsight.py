"""Plans for rows that lie in the past: those of a recording, and those that a stream learns again."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import inf, nan
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from streamforecast_connectors.reading import Reading

from streamforecast.streams.timing.assembler import Assembler
from streamforecast.streams.timing.grid import Row

if TYPE_CHECKING:
    from streamforecast.model import Forecaster


class LookAhead:
    """Takes a recording's inputs as known in advance. Its `assembler` runs a horizon ahead of the pipeline's twin."""

    def __init__(self, readings: Iterable[Reading], assembler: Assembler, inputs: Sequence[str]) -> None:
        self._coming = self._rows(readings, assembler, inputs)
        self._ahead: deque[list[float]] = deque()  # Each row's number, and its inputs.
        self._inputs = len(inputs)

    def plan(self, number: int, horizon: int) -> NDArray:
        """The inputs of the steps after this one."""
        ahead = self._ahead
        while (not ahead or ahead[-1][0] < number + horizon) and (row := next(self._coming, None)):
            ahead.append(row)
        while ahead and ahead[0][0] <= number:
            ahead.popleft()
        plan, rows = np.full((horizon, self._inputs), nan), np.array(ahead).reshape(-1, 1 + self._inputs)
        rows = rows[rows[:, 0] <= number + horizon]
        plan[rows[:, 0].astype(int) - number - 1] = rows[:, 1:]
        return plan

    @staticmethod
    def _rows(readings: Iterable[Reading], assembler: Assembler, inputs: Sequence[str]) -> Iterator[list[float]]:
        for reading in chain(readings, [None]):
            rows: list[Row] = assembler.take(reading) if reading else assembler.flush()
            for row in rows:
                named = dict(zip(assembler.channels, row.values, strict=False))
                yield [row.number, *(named.get(name, nan) for name in inputs)]


def as_known_then(
    old: Forecaster, names: Sequence[str], new: Forecaster, times: Iterable[float]
) -> Iterator[dict[str, NDArray] | None]:
    """For each of these rising times, the plan that the `old` model had, on the steps of the `new` one.

    `names` is what the old model's inputs are called now.
    """
    last, before, now = old.time.timestamp() if old.time else nan, old.period or nan, new.period or nan
    plans = ((last - (old.steps - 1 - step) * before, plan) for step, plan in old.plans())
    made, plan, coming = -inf, None, next(plans, None)
    for time in times:
        while coming and coming[0] <= time + min(before, now) / 2:
            (made, plan), coming = coming, next(plans, None)
        if plan is None or not time - made < before - min(before, now) / 2:
            yield None
            continue
        ahead = ((time - made + now * np.arange(1, new.horizon + 1)) / before).round(3)
        columns = ((name, column) for name, column in zip(names, plan.T, strict=True) if name in new.inputs)
        yield {name: np.interp(ahead, np.arange(1, len(column) + 1), column, right=nan) for name, column in columns}
