"""The kinds of channel, and what can be found out about a reading."""

from typing import NamedTuple

from streamforecast.core.kernel import Array

KINDS = ("gauge", "counter", "rate", "angle", "state")
GAUGE, COUNTER, RATE, ANGLE, STATE = range(len(KINDS))

LONGEST_DOUBT = 32  # Steps within which a doubtful reading is found to be real or a glitch.
NEVER = -1  # In place of a step.


class Verdicts(NamedTuple):
    """On the newest row, each an integer for each channel. `Forecast` says what they mean."""

    glitch: Array
    doubtful: Array
    reset: Array
    asleep: Array
    retracted_from: Array  # The first of the steps just found to be glitches. It stands until a forecast reports it.
