"""Virtual sensors by any of the model's regressions: one for each channel, on the channels next to it in order."""

from contextlib import suppress

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State
from streamforecast.model.regressions import REGRESSIONS, Regression
from streamforecast.monitor.cells import WARM_UP
from streamforecast.monitor.report import ESTIMATE, SIGNAL
from streamforecast.monitor.virtual import VirtualSensors

NEIGHBOURS = 12


class RegressedSensors(VirtualSensors):
    def __init__(self, kinds: Array, name: str) -> None:
        super().__init__(kinds)
        order = np.arange(len(kinds))
        self._make = REGRESSIONS[name]
        self._inputs = [np.sort(np.argsort(abs(order - c), kind="stable")[1 : NEIGHBOURS + 1]) for c in order]
        self._regressions = self._untrained()

    def _untrained(self) -> dict[int, Regression]:
        return {c: self._make(len(self._inputs[c]), 1) for c in np.flatnonzero(self._estimated).tolist()}

    def _improve(self, table: Array) -> None:
        values, cells = self.moments["value"], self.cells
        doubtful = (cells["judged"] > WARM_UP) & (cells["error"] > cells["threshold"] / 2)
        sound = ~np.isnan(table[SIGNAL]) & (cells["raised"] == 0) & ~doubtful
        for c, regression in self._regressions.items():
            inputs = values[self._inputs[c]]
            table[ESTIMATE, c] = regression.predict(inputs)[0]
            if sound[c]:
                regression.learn(inputs, values[c])

    def state(self) -> State:
        return super().state() | {"regressions": {str(c): each.state() for c, each in self._regressions.items()}}

    def restore(self, state: State) -> None:
        """The regressions start again if a channel has joined, or if another release has laid them out differently."""
        super().restore(state)
        if len(state["covariance"]) == len(self.covariance):
            with suppress(AttributeError, KeyError, ValueError):
                for c, regression in self._regressions.items():
                    regression.restore(state["regressions"][str(c)])
                return
        self._regressions, self.cells["judged"] = self._untrained(), 0
