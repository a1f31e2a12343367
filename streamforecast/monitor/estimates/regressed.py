"""Virtual sensors by any of the model's regressions: one for each channel, on the channels next to it in order."""

from contextlib import suppress

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful
from streamforecast.model.regressions import REGRESSIONS, Regression

NEIGHBOURS = 12


class RegressedEstimates(Stateful):
    def __init__(self, estimated: Array, name: str) -> None:
        order = np.arange(len(estimated))
        self._make, self._estimated, self.resumed = REGRESSIONS[name], np.flatnonzero(estimated).tolist(), False
        self._inputs = [np.sort(np.argsort(abs(order - c), kind="stable")[1 : NEIGHBOURS + 1]) for c in order]
        self._regressions = self._untrained()

    def _untrained(self) -> dict[int, Regression]:
        return {c: self._make(len(self._inputs[c]), 1) for c in self._estimated}

    def step(self, values: Array, sound: Array, estimates: Array) -> None:
        """Fill in `estimates`, and learn from the channels that are `sound`."""
        for c, regression in self._regressions.items():
            inputs = values[self._inputs[c]]
            estimates[c] = regression.predict(inputs)[0]
            if sound[c]:
                regression.learn(inputs, values[c])

    def state(self) -> State:
        return {"channels": len(self._inputs)} | {str(c): each.state() for c, each in self._regressions.items()}

    def restore(self, state: State) -> None:
        """The regressions start again if a channel has joined, or if another release has laid them out differently."""
        if state["channels"] == len(self._inputs):
            with suppress(AttributeError, KeyError, ValueError):
                for c, regression in self._regressions.items():
                    regression.restore(state[str(c)])
                self.resumed = True
                return
        self._regressions = self._untrained()
