"""What the detectors of the user's rules share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model import Forecaster
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.table import OBSERVED, records

SUMMARIES = 2  # Rows after a reading that may still summarise it.


class Rule(Detector):
    """It judges single readings as they arrive, and else rows. A row with nothing of interest never reaches Python."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._model = context.model
        self._rates = {name for name, kind in context.model.kinds.items() if kind == "rate"}  # Known only for a row.
        self.summaries, self._busy = np.zeros(1), np.ones(1, bool)

    @abstractmethod
    def read(self, values: Mapping[str, float], clock: float, step: int) -> bool:
        """Take the values that are new, or just the time. Says whether anything is or was under way."""

    def deadlines(self) -> Iterable[float]:
        """The clocks at which it will raise a flag unless a reading comes first."""
        return ()

    def judge(self, values: Mapping[str, float], clock: float, step: int) -> bool:
        if self._rates:
            values = {name: value for name, value in values.items() if name not in self._rates}
        self.summaries[0] = SUMMARIES + 1  # The next row counts down before it is judged.
        self._busy[0] = busy = self.read(values, clock, step)
        return busy

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        gate = call(_is_of_interest, self._busy, self.summaries, self._quiet, row.table, row.inputs)
        yield gate.then(lambda: self.step(row) and raised())

    def step(self, row: Measurement) -> bool:
        values, step, time = row.table[OBSERVED].tolist() + row.inputs.tolist(), row.step.item(), row.time.item()
        fresh = {name: values[c] for name, c in self._columns if not self.summaries[0] or name in self._rates}
        clock = clock_of(self._model, step, row.period.item()) if math.isnan(time) else time
        self._busy[0] = busy = self.read(fresh, clock, step)
        return busy

    def _watch(self, quiet: Mapping[str, tuple[float, float]]) -> None:
        """For each channel, the range in which its readings start nothing."""
        order = {name: c for c, name in enumerate(self._model.settings.columns)} if quiet else {}
        self._columns, self._used = [(name, order[name]) for name in quiet], bool(quiet)
        self._quiet = records(len(quiet), "column", "low", "high", "rate")
        self._quiet[:] = [(c, *quiet[name], name in self._rates) for name, c in self._columns]

    def accept(self) -> None:
        """Rules stay as they were set."""


def clock_of(model: Forecaster, step: int, period: float | None) -> float:
    """Seconds, or steps if nothing tells the time."""
    time = model.time_of(step)
    return step * (period or 1) if time is None else time.timestamp()


@kernel
def _is_of_interest(busy: Array, summaries: Array, quiet: Array, table: Array, inputs: Array) -> bool:
    summaries[0], found, channels = max(summaries[0] - 1, 0), busy[0], table.shape[1]
    for each in quiet:
        c = int(each.column)
        value = table[OBSERVED, c] if c < channels else inputs[c - channels]
        found |= (value < each.low or value > each.high) and (each.rate > 0 or not summaries[0])
    return found
