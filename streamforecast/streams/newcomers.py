"""When the channels that appear in a running stream join its model."""

from collections.abc import Collection, Mapping, Sequence
from math import nan

import numpy as np

from streamforecast.core.state import Stateful
from streamforecast.streams.past import Block

EARLY_READINGS = 8  # A file's channel that starts within these is there from the first row.
AT_ONCE, LATELY = 3, 512  # After those, a model grows with no wait so many times in so many steps.


class Newcomers(Stateful):
    """Growing rebuilds the model. So while channels keep coming, they join in batches, and each waits twice as long.

    Time is counted in the model's steps, so that a replay makes the batches that the live stream made.
    """

    def __init__(self) -> None:
        self.grown: list[int] = []  # The steps at which the model lately did.
        self.first_steps: dict[str, int] = {}  # Of the channels that wait.
        self.rows: list[tuple[int, Mapping[str, float]]] = []  # Their values, by step.

    def may_join(self, step: int) -> bool:
        grown = self._lately(step)
        batches, quiet = len(grown) - AT_ONCE + 1, step - max(self.first_steps.values(), default=step)
        return batches <= 0 or quiet > batches or step - grown[-1] >= 2**batches

    def keep(self, step: int, values: Mapping[str, float]) -> None:
        self.rows.append((step, values))
        self.first_steps = dict.fromkeys(values, step) | self.first_steps

    def block(self, channels: Sequence[str]) -> Block:
        """What has been kept of these channels."""
        table = [[step, nan, *(values.get(name, nan) for name in channels)] for step, values in self.rows]
        return Block(channels, np.reshape(table, (-1, 2 + len(channels))))

    def join(self, step: int, channels: Collection[str]) -> None:
        """The model has grown, and now has these channels."""
        self.grown = self._lately(step) + [step] * (step >= EARLY_READINGS)
        self.first_steps = {name: first for name, first in self.first_steps.items() if name not in channels}
        self.rows = self.rows if self.first_steps else []

    def _lately(self, step: int) -> list[int]:
        return [earlier for earlier in self.grown if step - earlier < LATELY]
