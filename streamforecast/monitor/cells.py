"""What the parts of a monitor share: records of named numbers, and the duties of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model import Forecast
from streamforecast.monitor.alerts import Alert

IGNORED = 12  # A sensor's first readings are often junk, and teach nothing.
WARM_UP = 400  # Readings of a channel before it is judged by its habits.
ACCEPT_AFTER = 3000  # Readings after which a lasting change is the new normal.

# What a detector's step returns. The largest over its channels counts.
UNCHANGED, CHANGED, ACCEPTED = range(3)


def cells(shape: int | tuple[int, ...], **initial: float) -> Array:
    """An array of records with a float for each name. Kernels read them as `cell.name`."""
    return np.full(shape, np.array(tuple(initial.values()), [(name, float) for name in initial]))


class Part:
    """Stores its public arrays, and records field by field, so that a release with other fields can read them."""

    def state(self) -> State:
        return {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, state: State) -> None:
        """Take over a state, perhaps one of fewer channels."""
        for name, array in self._arrays().items():
            if name in state:
                array[tuple(map(slice, state[name].shape))] = state[name]

    def _arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and not name.startswith("_"):
                fields = value.dtype.names
                arrays |= {f"{name}.{field}": value[field] for field in fields} if fields else {name: value}
        return arrays


class Detector(Part, ABC):
    """Raises and lowers flags in a kernel. It is asked for alerts only after a step that changed one."""

    kind: str

    @abstractmethod
    def findings(self, names: Sequence[str], forecast: Forecast, ongoing: Sequence[int]) -> list[Alert]:
        """Alerts for the flags that are raised now. `ongoing` are the starts of the open ones, oldest first."""
