"""The forecast to beat."""

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.model.experts.base import Expert
from streamforecast.model.prepare.history import History, HistoryView


class Last(Expert):
    """Nothing will change."""

    def calls(self, history: History, out: Array) -> Steps:
        yield call(repeat_last, history.view, out)


@kernel
def repeat_last(past: HistoryView, out: Array) -> None:
    for c in range(len(out)):
        for h in range(out.shape[1]):
            out[c, h] = past.values[c, past.end - 1]
