"""What lies behind a forecast. It is noted on every row and seldom read, so it is kept as bytes until it is."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.combine.distribution import ErrorShape
from streamforecast.model.planning.planner import StackedForecast
from streamforecast.model.settings import Settings


class WorkingsLayout(NamedTuple):
    """What all the workings of one model share."""

    names: tuple[str, ...]  # Of the experts.
    places: dict[str, tuple[tuple[int, ...], np.dtype, int]]  # Each array's shape, type and first byte.
    details: dict[str, Callable[[Array], Array]]  # What makes each of the experts' details from its array.


def lay_out(arrays: Mapping[str, Array]) -> dict[str, tuple[tuple[int, ...], np.dtype, int]]:
    starts = np.cumsum([0, *(array.nbytes for array in arrays.values())]).tolist()
    return {
        name: (array.shape, array.dtype, start) for (name, array), start in zip(arrays.items(), starts, strict=False)
    }


class Workings(NamedTuple):
    settings: Settings
    anchor: tuple[int, datetime] | None
    layout: WorkingsLayout
    noted: bytes
    shape: ErrorShape
    stacked: StackedForecast | None
    details: dict[str, Array]  # Those that experts made at once.

    def read(self, name: str) -> Array:
        """One of the noted arrays, which cannot be written to."""
        shape, dtype, start = self.layout.places[name]
        return np.ndarray(shape, dtype, self.noted, start)
