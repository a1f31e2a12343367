"""The forecast to beat."""

from streamforecast.core.kernel import Array
from streamforecast.model.experts.base import Expert
from streamforecast.model.prepare.history import History


class Last(Expert):
    """Nothing will change."""

    def step(self, history: History, out: Array) -> None:
        out[:] = history.recent(1)
