"""Linear forecasts from a channel's own past and from that of its neighbours."""

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import HALF, padded
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.learners.ridge import Ridge
from streamforecast.model.prepare.history import BOXES, GROUP, History

PEER_BOXES = (0, 2, 6, BOXES - 1)


class Autoregression(Expert):
    """A long memory of the channel's own past in detail, and of the others' in outline."""

    own, peers, memory, penalty = BOXES, GROUP - 1, 2000, 40.0

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        inputs = self.own + len(PEER_BOXES) * min(self.peers, setup.channels - 1)
        self.ridge = Ridge(setup.channels, setup.horizon, padded(inputs, HALF), self.memory, self.penalty)

    def calls(self, history: History, out: Array) -> Steps:
        yield call(_describe, history.values, history.view.end, history.boxes, self.own, self.ridge.inputs, out)
        yield from self.ridge.calls(history, out)

    def skip(self, history: History, steps: int) -> None:
        self.ridge.skip()


class FastAutoregression(Autoregression):
    """A short memory of the channel's own last rows, for dynamics that keep changing."""

    own, peers, memory, penalty = 8, 0, 100, 10.0


@kernel
def _describe(values: Array, end: int, boxes: Array, own: int, inputs: Array, out: Array) -> None:
    """Inputs are differences of neighbouring boxes, which overlap less than the boxes do."""
    for c in range(len(boxes)):
        for h in range(out.shape[1]):
            out[c, h] = values[c, end - 1]
        for i in range(own):
            inputs[c, i] = boxes[c, i] - (boxes[c, i - 1] if i else 0)
        first, column = c - c % GROUP, own
        for peer in range(first, min(first + GROUP, len(boxes))):
            if peer != c and column + len(PEER_BOXES) <= inputs.shape[1]:
                nearer = 0.0
                for box in PEER_BOXES:
                    inputs[c, column], nearer = boxes[peer, box] - nearer, boxes[peer, box]
                    column += 1
