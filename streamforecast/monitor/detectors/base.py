"""What a detector is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import Stateful
from streamforecast.model import Forecast, Forecaster
from streamforecast.monitor.alerts import Alert

IGNORED = 12  # A sensor's first readings are often junk, and teach nothing.
WARM_UP = 400  # Readings of a channel before it is judged by its habits.
ACCEPT_AFTER = 3000  # Readings after which a lasting change is the new normal.

# What a detector's step returns. The largest over its channels counts.
UNCHANGED, CHANGED, ACCEPTED = range(3)


class Setup(NamedTuple):
    """`kinds` are indices into the model's KINDS, and `bounds` is (channels, 2), with infinities for open ends."""

    model: Forecaster
    kinds: Array
    bounds: Array
    virtual: str | None


class Observation(NamedTuple):
    """One row. `table` has the lines of report.py. There is no forecast for a row that is learned from the past."""

    table: Array
    held: Array
    step: int
    forecast: Forecast | None


class Detector(Stateful, ABC):
    """Raises and lowers flags. It is made from a `Setup`, and its public arrays are saved with the monitor."""

    kind: str

    def __init__(self, setup: Setup) -> None:
        self._names = setup.model.channels

    @abstractmethod
    def step(self, row: Observation) -> int:
        """Take a row, and say whether a flag has changed."""

    @abstractmethod
    def findings(self, forecast: Forecast | None, ongoing: Sequence[int]) -> list[Alert]:
        """Alerts for the flags that are raised now. `ongoing` are the starts of the open ones, oldest first."""

    @abstractmethod
    def accept(self) -> None:
        """Take the present as normal."""


def records(shape: int | tuple[int, ...], **initial: float) -> Array:
    """An array of records with a float for each name. Kernels read them as `record.name`."""
    return np.full(shape, np.array(tuple(initial.values()), [(name, float) for name in initial]))
