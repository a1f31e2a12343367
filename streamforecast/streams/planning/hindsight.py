"""Plans for rows that lie in the past: those of a recording, and those that a stream learns again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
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
        self._next: tuple[int, list[float]] | None = (-1, [])  # The first row that no plan has reached.
        self._number, self._plan = 0, np.empty((0, len(inputs)))

    def plan(self, number: int, horizon: int) -> NDArray:
        """The inputs of the steps after this one."""
        kept = self._plan[number - self._number :]
        plan = np.full((max(horizon, len(kept)), kept.shape[1]), nan)
        plan[: len(kept)] = kept
        while self._next and (ahead := self._next[0] - number) <= horizon:
            if ahead > 0:
                plan[ahead - 1] = self._next[1]
            self._next = next(self._coming, None)
        self._number, self._plan = number, plan
        return plan[:horizon]

    @staticmethod
    def _rows(
        readings: Iterable[Reading], assembler: Assembler, inputs: Sequence[str]
    ) -> Iterator[tuple[int, list[float]]]:
        for event in assembler.replay(readings):
            if isinstance(event, Row):
                named = dict(zip(assembler.channels, event.values, strict=False))
                yield event.number, [named.get(name, nan) for name in inputs]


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
