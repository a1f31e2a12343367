"""Takes isolated spikes out of the history, and leaves shifts of level and recurring pulses in."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.scales import CENTRE, MOVE, SPIKE, SPREAD

RECURS_WITHIN = 4096
LARGEST_PULSE = 3000.0  # In typical steps. What recurs beyond that is a logger's mark for "no value".


class Spikes(Stateful):
    """Only the next row tells a spike from a shift. Until then the value stands, and is marked in `suspect`."""

    def __init__(self, scales: Array) -> None:
        channels = scales.shape[1]
        self._scales = scales
        self.scales_before = scales.copy()
        self.suspect = np.zeros(channels, np.bool_)
        self.last_jump = np.zeros(channels)
        self.since = np.zeros(channels, np.int64)
        self.pulse = np.zeros(channels)  # The size of the jump that keeps recurring, if one does.

    def screen(self, values: Array, measured: Array, end: int, age: Array) -> None:
        _screen(
            values, measured, end, age, self._scales, self.scales_before, self.suspect, self.last_jump, self.since,
            self.pulse,
        )  # fmt: skip


@kernel
def _screen(
    values: Array,
    measured: Array,
    end: int,
    age: Array,
    scales: Array,
    scales_before: Array,
    suspect: Array,
    last_jump: Array,
    since: Array,
    pulse: Array,
) -> None:
    for c in range(len(age)):
        series, real = values[c, :end], measured[c, :end]
        if suspect[c] and _repair(series, real):
            for i in range(len(scales)):
                scales[i, c] = scales_before[i, c]
        if age[c] == 4 and _repair_first(series, real):
            scales[MOVE, c] = 0
        suspect[c], since[c] = False, since[c] + 1
        pulse[c] = pulse[c] if since[c] < RECURS_WITHIN else 0.0
        jump, move, centre = series[-1] - series[-2], scales[MOVE, c], scales[CENTRE, c]
        outward = abs(series[-1] - centre) > abs(series[-2] - centre)
        if real[-1] and age[c] > 1 and outward and abs(jump) > SPIKE * max(move, scales[SPREAD, c]):
            again = since[c] < RECURS_WITHIN and 1 / 3 < last_jump[c] / jump < 3
            if again and (move == 0 or abs(jump) < LARGEST_PULSE * move):
                pulse[c] = abs(jump)
            else:
                suspect[c] = True
                for i in range(len(scales)):
                    scales_before[i, c] = scales[i, c]
            last_jump[c], since[c] = jump, 0


@kernel
def _repair(series: Array, real: Array) -> bool:
    """The last value but one is a spike if the channel has come back, or has fallen silent as dying sensors do."""
    before = series[-3]
    if not real[-1] and real[-3] and real[-4]:
        series[-1] = before
    elif not real[-1] or SPIKE * abs(series[-1] - before) >= abs(series[-2] - before):
        return False
    series[-2], real[-2] = (before + series[-1]) / 2, False
    return True


@kernel
def _repair_first(series: Array, real: Array) -> bool:
    """The first value has nothing before it, and fills all the time before it: judge it by the three after it."""
    second = series[-3]
    if not abs(series[0] - second) > SPIKE * (abs(series[-2] - second) + abs(series[-1] - series[-2])) > 0:
        return False
    for t in range(len(series) - 3):
        series[t] = second
    real[-4] = False
    return True
