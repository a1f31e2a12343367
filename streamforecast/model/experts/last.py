"""The forecast to beat."""

from streamforecast.model.experts.base import Expert
from streamforecast.model.history import History
from streamforecast.model.kernel import Array


class Last(Expert):
    """Nothing will change."""

    def step(self, history: History, out: Array) -> None:
        out[:] = history.recent(1)
