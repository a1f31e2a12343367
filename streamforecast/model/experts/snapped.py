"""For sensors with coarse steps and machines with a few set points."""

from collections.abc import Mapping

import numpy as np

from streamforecast.core.kernel import Array, copy, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert
from streamforecast.model.experts.last import repeat_last
from streamforecast.model.prepare.history import History

SNAP_ROWS = 32


class Snapped(Expert):
    """The recent reading that is nearest to the forecast of the expert listed just before. Alone, the last value."""

    _rough: Array | None = None

    def consult(self, forecasts: Mapping[str, Array]) -> None:
        self._rough = next(reversed(list(forecasts.values())), None)

    def calls(self, history: History, out: Array) -> Steps:
        yield call(repeat_last, history.view, out) if self._rough is None else call(copy, self._rough, out)
        yield call(_snap, history.values, history.view.end, out)


@kernel
def _snap(values: Array, end: int, out: Array) -> None:
    for c in range(len(out)):
        recent = values[c, end - SNAP_ROWS : end]
        for h in range(out.shape[1]):
            rough, nearest, distance = out[c, h], 0.0, np.inf
            for t in range(SNAP_ROWS):
                if abs(recent[t] - rough) < distance:
                    nearest, distance = recent[t], abs(recent[t] - rough)
            out[c, h] = nearest
