"""What a detector is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.program import Cell, Steps
from streamforecast.core.state import Stateful
from streamforecast.model import Forecaster
from streamforecast.monitor.alerts import Alert
from streamforecast.monitor.ledger import Description, Finding, Moment
from streamforecast.monitor.rules import Rules
from streamforecast.monitor.table import records


class Context(NamedTuple):
    """`kinds` are indices into the model's KINDS, and `bounds` is (channels, 2), with infinities for open ends."""

    model: Forecaster
    inputs: tuple[str, ...]
    kinds: Array
    continuous: Array  # All channels but states and alarm contacts.
    bounds: Array
    rules: Rules
    virtual: str | None


class Measurement(NamedTuple):
    """The present row. Its arrays are filled in anew for each, and so are its cells: see core/program.py."""

    table: Array  # See table.py.
    inputs: Array
    held: Array
    asleep: Array
    band: tuple[Array, Array, Array]  # The forecast's point, lower and upper. Only the first step, if no limit is set.
    step: Cell
    time: Cell  # Epoch seconds, if the caller gave them, or NaN.
    period: Cell  # 0 if it is unknown.
    local_time: Cell  # Seconds since 1970 on the local clock, or NaN.
    young: Cell  # Whether the stream is in its first week.
    settling: Cell  # Whether it is in its first days, which teach even what is sudden.
    patience: Cell  # Rows after which a lasting change is accepted.


class Detector(Stateful, ABC):
    """Keeps a flag for each channel. Its public attributes are saved with the monitor.

    A flag is raised while `since`, the step at which the trouble began, is not -1. Its `excess` is the evidence as a
    multiple of the threshold, and `side` is 1 if a higher `value` is worse, or -1 if a lower one is. `accepted` is the
    last step at which it was lowered although nothing had recovered.
    """

    kind: str
    _used = True

    def __init__(self, context: Context) -> None:
        self._names = context.model.channels
        off = context.rules.ignore_alerts.get(self.kind, False)
        self._judged = np.full(len(self._names), not off) if isinstance(off, bool) else ~np.isin(self._names, off)
        self.flags = records(len(self._names), since=-1, excess=1, value=np.nan, side=0, accepted=-1)

    @property
    def in_use(self) -> bool:
        """One that has nothing to do on this stream is dropped."""
        return self._used

    def step(self, row: Measurement) -> bool:
        """Take a row, and say whether any flag is raised. A compiled detector has `calls` instead."""
        raise NotImplementedError

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        """What is done for each row, with a call of `raised` if any flag is."""
        yield lambda: self.step(row) and raised()

    @abstractmethod
    def describe(self, c: int, now: Moment) -> Description:
        """What is wrong with channel `c`, whose flag is raised."""

    def findings(self) -> list[Finding]:
        raised, found = np.flatnonzero(self.flags["since"] >= 0), []
        for c, (since, excess, value, side, _) in zip(raised.tolist(), self.flags[raised].tolist(), strict=True):
            score, known = 1 - 1 / (1 + max(excess, 1)), None if value != value else value
            describe = partial(self.describe, c)
            found.append(Finding(self.kind, self._names[c], int(since), describe, score, known, side))
        return found

    def ending(self, alert: Alert) -> str | None:
        """Why an alert has no flag any more, unless it has recovered."""
        steps = (self.flags["accepted"][self._names.index(name)] for name in alert.channels if name in self._names)
        return "accepted" if any(step >= alert.since for step in steps) else None

    def accept(self) -> None:
        """Take the present as normal."""
        self.flags["since"] = -1
