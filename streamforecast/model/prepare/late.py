"""Puts readings that came late into the history."""

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.kernel import Array
from streamforecast.model.prepare.history import CAPACITY, History
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, RATE, STATE


def amend(
    history: History, channel: int, kind: int, offset: float, steps: Array, readings: Array, trusted: bool
) -> None:
    """Write one channel's readings at their steps, which ascend, as far as those are still within reach."""
    signals = np.diff(readings, prepend=np.nan) / np.diff(steps, prepend=-1) if kind == RATE else readings
    ago = history.steps - steps
    usable = (ago <= min(history.steps - history.unbroken_from[channel], history.age[channel], CAPACITY)) & np.isfinite(
        signals
    )
    if not usable.any():
        return
    signals, places = signals[usable], history.end - ago[usable]
    values, measured = history.values[channel, : history.end], history.measured[channel, : history.end]
    if kind == STATE:
        signals = 1.0 * (signals != 0)
    elif kind == ANGLE:
        signals = np.unwrap(signals, period=TURN)
        signals += TURN * np.round((values[places[0]] - signals[0]) / TURN)
    elif kind == COUNTER:
        signals = signals + offset
    # Nothing will come to tell a late glitch from a real step, so what lies far from the measured past stays out.
    past = values[places[0] - 1 :] if kind == COUNTER else values[-min(history.age[channel], CAPACITY) :]
    low, high = past.min(), past.max()
    near = (2 * low - high <= signals) & (signals <= 2 * high - low) | (kind == STATE or trusted)
    values[places[near]], measured[places[near]] = signals[near], True
