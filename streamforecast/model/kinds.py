"""Kinds of channel: readings become plain signals for the experts, and forecasts become readings again."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamforecast.model.kernel import Array, clip, kernel
from streamforecast.model.rows import LARGEST
from streamforecast.model.state import Stateful

KINDS = ("gauge", "counter", "rate", "angle", "state")
GAUGE, COUNTER, RATE, ANGLE, STATE = range(len(KINDS))

TURN = 360.0
RESET = 0.9  # A counter that falls below this share of its reading has been reset; a lesser dip is noise.
# What is counted of each channel, to tell whether zero is its floor.
REST, ZERO_REST, OTHER_REST, RETURNS, ZEROS, NEGATIVES = range(6)


class Kinds(Stateful):
    """A signal is its reading plus `offset`, which takes up a counter's resets and an angle's turns."""

    def __init__(
        self, channels: Sequence[str], kinds: Mapping[str, str], bounds: Mapping[str, tuple[float | None, float | None]]
    ) -> None:
        self._kinds = np.array([KINDS.index(kinds.get(name, "gauge")) for name in channels])
        declared = np.array([bounds.get(name, (None, None)) for name in channels], float)
        self._bounds = np.where(np.isnan(declared), [-np.inf, np.inf], declared)
        self.readings = np.full((len(channels), 2), np.nan)  # The last one, and the one before.
        self.waited = np.zeros(len(channels), np.int64)
        self.offset = np.zeros(len(channels))
        self.habits = np.zeros((len(channels), 6))

    def encode(self, row: Array) -> tuple[Array, bool]:
        """The row's signals, and whether it held any reading. Infinities in `row` become NaN."""
        signals = np.empty(len(row))
        return signals, _encode(row, self._kinds, self.readings, self.waited, self.offset, self.habits, signals)

    def skip(self, steps: int) -> None:
        self.waited += steps

    def decode(self, band: Array) -> Array:
        """Point, lower and upper as signals, (3, channels, horizon), to readings, (3, horizon, channels)."""
        decoded = np.empty((3, band.shape[2], band.shape[1]))
        _decode(band, self._kinds, self._bounds, self.readings, self.offset, self.habits, decoded)
        return decoded


@kernel
def _encode(
    row: Array, kinds: Array, readings: Array, waited: Array, offset: Array, habits: Array, signals: Array
) -> bool:
    any_reading = False
    for c in range(len(row)):
        waited[c] += 1
        if not np.isfinite(row[c]):
            row[c] = signals[c] = np.nan
            continue
        any_reading = True
        reading, last, before = clip(row[c], LARGEST), readings[c, 0], readings[c, 1]
        if kinds[c] == STATE:
            reading = 1.0 if reading != 0 else 0.0
        elif kinds[c] == ANGLE:
            reading %= TURN
            if abs(reading - last) > TURN / 2:
                offset[c] += TURN if reading < last else -TURN
        elif kinds[c] == COUNTER or kinds[c] == RATE:
            offset[c] = _counter_offset(offset[c], before, last, reading)
        signals[c] = reading + offset[c]
        if kinds[c] == RATE:
            signals[c] = max(signals[c] - last, 0.0) / waited[c] if offset[c] == 0 and reading >= last else np.nan
            offset[c] = 0.0
        _count_rests(habits[c], last, reading)
        readings[c, 0], readings[c, 1], waited[c] = reading, last, 0
    return any_reading


@kernel
def _counter_offset(offset: float, before: float, last: float, reading: float) -> float:
    """The offset that carries a count on across a reset, and across one stray reading, high or low."""
    if last < RESET * before and last < 0.1 * before <= 0.1 * reading:  # The reset was a dropout: take it back.
        return offset - before
    if reading < RESET * last and not before <= reading:  # Falling back to where it was, it only had a spike.
        return offset + last
    return offset


@kernel
def _count_rests(habits: Array, last: float, reading: float) -> None:
    if last == 0 and reading > 0 and habits[REST] > 1:
        habits[RETURNS] += 1
    habits[REST] = habits[REST] + 1 if reading == last else 1
    longest = ZERO_REST if reading == 0 else OTHER_REST
    habits[longest] = max(habits[longest], habits[REST])
    habits[ZEROS] += reading == 0
    habits[NEGATIVES] += reading < 0


@kernel
def _decode(
    band: Array, kinds: Array, bounds: Array, readings: Array, offset: Array, habits: Array, decoded: Array
) -> None:
    for c in range(len(kinds)):
        last, floor = readings[c, 0], -np.inf
        # A thermometer pauses at zero no longer than at any other value, and so may be forecast to pass it.
        rests_at_zero = habits[c, ZERO_REST] > 2 * max(habits[c, OTHER_REST], 1.0) or habits[c, RETURNS] >= 2
        if kinds[c] == RATE or (rests_at_zero and habits[c, ZEROS] > 20 * habits[c, NEGATIVES] and last >= 0):
            floor = 0.0
        for h in range(band.shape[2]):
            point, lower, upper = band[0, c, h] - offset[c], band[1, c, h] - offset[c], band[2, c, h] - offset[c]
            if kinds[c] == COUNTER:
                floor = last
                point = max(point, decoded[0, h - 1, c]) if h > 0 else point
            elif kinds[c] == ANGLE:
                below, above = min(point - lower, TURN / 2), min(upper - point, TURN / 2)
                point = point % TURN % TURN  # Twice, as a tiny negative angle rounds up to a whole turn.
                lower, upper = point - below, point + above
            elif kinds[c] == STATE:
                point, lower, upper = 1.0 * (point > 0.5), 1.0 * (lower > 0.5), 1.0 * (upper > 0.5)
            for part, value in enumerate((point, lower, max(upper, point))):
                bounded = min(max(value, floor, bounds[c, 0]), bounds[c, 1])
                decoded[part, h, c] = np.nan if np.isnan(last) else bounded
