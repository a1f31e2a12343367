"""What is known of the inputs at each row: from a live stream's plans, or from the rest of a recording."""

from collections.abc import Sequence
from math import nan

import numpy as np
from numpy.typing import NDArray

from streamforecast.streams.planning.hindsight import LookAhead
from streamforecast.streams.planning.schedules import Schedules
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.assembler import Assembler
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.lattice import target_times


class Outlook:
    def __init__(self, settings: StreamSettings) -> None:
        self._settings = settings
        self.schedules = Schedules()
        self.look_ahead: LookAhead | None = None
        self.plan: NDArray | None = None  # That of the last row, with its `times` if they were needed.
        self.times: list[float] | None = None

    def advance(self, row: Row, inputs: Sequence[str], horizon: int, assembler: Assembler) -> NDArray:
        """The plan for the steps after this row."""
        self.times = None
        if self.look_ahead:
            self.plan = self.look_ahead.plan(row.number, horizon)
        elif row.time is None or not row.period:
            self.plan = np.full((horizon, len(inputs)), nan)
        else:
            self.times = target_times(row.time, row.period, horizon, self._settings.timezone)
            self.plan = self._scheduled(inputs, self.times, row.period, assembler)
        return self.plan

    def planned(self, row: Row, inputs: Sequence[str], assembler: Assembler) -> dict[str, float]:
        """The row's own values of the inputs that no reading has had."""
        if not (names := [name for name in inputs if name not in assembler.grid.holds.habits]):
            return {}
        values = self._scheduled(names, [nan if row.time is None else row.time], row.period or 0, assembler)
        return dict(zip(names, values[0].tolist(), strict=True))

    def lack(self, name: str, time: float, unheard: bool) -> str | None:
        """Why an input that should have a plan for this time has none."""
        if name in self.schedules:
            return f"the plan of {name!r} is stale: it has run out" if self.schedules.ends_before(name, time) else None
        if name in self._settings.plans:
            return f"no plan of {name!r} has come on {self._settings.plans[name]['topic']!r}"
        return f"the input {name!r} has had no reading and no plan" if unheard else None

    def _scheduled(self, names: Sequence[str], times: Sequence[float], period: float, assembler: Assembler) -> NDArray:
        return self.schedules.at(names, times, period * assembler.grid.summarises, assembler.methods)
