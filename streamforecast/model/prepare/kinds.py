"""Kinds of channel: readings become plain signals for the experts, and forecasts become readings again."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.rows import LARGEST

KINDS = ("gauge", "counter", "rate", "angle", "state")
GAUGE, COUNTER, RATE, ANGLE, STATE = range(len(KINDS))

TURN = 360.0
DIP = 0.1  # A counter that falls by more than this share has been reset; a lesser dip is noise.
LEAP = 100.0  # One that rises this many times faster than ever, and by half its reading, has been misread.
TOTAL, PACE, FASTEST = range(3)
# What is counted of each channel, to tell whether zero is its floor.
REST, ZERO_REST, OTHER_REST, RETURNS, ZEROS, NEGATIVES, SINCE_ZERO = range(7)


class Kinds(Stateful):
    """A signal is its reading plus `offset`, which takes up a counter's resets and an angle's turns."""

    def __init__(
        self, channels: Sequence[str], kinds: Mapping[str, str], bounds: Mapping[str, tuple[float | None, float | None]]
    ) -> None:
        self._kinds = np.array([KINDS.index(kinds.get(name, "gauge")) for name in channels])
        declared = np.array([bounds.get(name, (None, None)) for name in channels], float)
        self._bounds = np.where(np.isnan(declared), [-np.inf, np.inf], declared)
        self.last = np.full(len(channels), np.nan)
        self.waited = np.zeros(len(channels), np.int64)
        self.offset = np.zeros(len(channels))
        self.counts = np.zeros((len(channels), 3))
        self.habits = np.zeros((len(channels), 7))

    def encode(self, row: Array) -> tuple[Array, bool]:
        """The row's signals, and whether it held any reading. Infinities in `row` become NaN."""
        signals = np.empty(len(row))
        return signals, _encode(
            row, self._kinds, self.last, self.waited, self.offset, self.counts, self.habits, signals
        )

    def skip(self, steps: int) -> None:
        self.waited += steps

    def decode(self, band: Array) -> Array:
        """Point, lower and upper as signals, (3, channels, horizon), to readings, (3, horizon, channels)."""
        decoded = np.empty((3, band.shape[2], band.shape[1]))
        _decode(band, self._kinds, self._bounds, self.last, self.offset, self.habits, decoded)
        return decoded


@kernel
def _encode(
    row: Array, kinds: Array, last: Array, waited: Array, offset: Array, counts: Array, habits: Array, signals: Array
) -> bool:
    any_reading = False
    for c in range(len(row)):
        waited[c] += 1
        if not np.isfinite(row[c]):
            row[c] = signals[c] = np.nan
            continue
        any_reading = True
        signals[c] = reading = clip(row[c], LARGEST)
        if kinds[c] == STATE:
            signals[c] = reading = 1.0 if reading != 0 else 0.0
        elif kinds[c] == ANGLE:
            reading %= TURN
            if abs(reading - last[c]) > TURN / 2:
                offset[c] += TURN if reading < last[c] else -TURN
            signals[c] = reading + offset[c]
        elif kinds[c] == COUNTER:
            _count(counts[c], last[c], reading, waited[c])
            signals[c], offset[c] = counts[c, TOTAL], counts[c, TOTAL] - reading
        elif kinds[c] == RATE:
            signals[c] = _count(counts[c], last[c], reading, waited[c])
        _count_rests(habits[c], last[c], reading)
        last[c], waited[c] = reading, 0
    return any_reading


@kernel
def _count(counts: Array, last: float, reading: float, steps: int) -> float:
    """Carry a counter's total on, and return its increase for a step: NaN at a reset, a dropout or a stray reading."""
    increase = reading - last
    leap = counts[FASTEST] > 0 and increase > max(LEAP * counts[FASTEST] * steps, abs(last) / 2)
    if np.isnan(last) or reading < last - DIP * abs(last) or leap:
        counts[TOTAL] += counts[PACE] * steps
        counts[FASTEST] *= 2 if leap else 1  # If leaps go on, they are the new pace.
        return np.nan
    counts[TOTAL] += increase
    counts[PACE] = max(increase, 0.0) / steps
    counts[FASTEST] = max(counts[FASTEST] * 0.9999, counts[PACE])
    return counts[PACE]


@kernel
def _count_rests(habits: Array, last: float, reading: float) -> None:
    if last == 0 and reading > 0 and habits[REST] > 1:
        habits[RETURNS] += 1
    habits[REST] = habits[REST] + 1 if reading == last else 1
    longest = ZERO_REST if reading == 0 else OTHER_REST
    habits[longest] = max(habits[longest], habits[REST])
    habits[ZEROS] += reading == 0
    habits[NEGATIVES] += reading < 0
    habits[SINCE_ZERO] = habits[SINCE_ZERO] + 1 if reading else 0


@kernel
def _rests_at_zero(habits: Array) -> bool:
    """A thermometer pauses at zero no longer than at any other value, and so may be forecast to pass it."""
    longest_there = habits[ZERO_REST] > 2 * max(habits[OTHER_REST], 1.0)
    lately = habits[SINCE_ZERO] < 6 * habits[ZERO_REST]
    often = habits[RETURNS] >= (2 if longest_there else 3)
    return ((longest_there and lately) or often) and habits[ZEROS] > 20 * habits[NEGATIVES]


@kernel
def _decode(
    band: Array, kinds: Array, bounds: Array, lasts: Array, offset: Array, habits: Array, decoded: Array
) -> None:
    for c in range(len(kinds)):
        last, floor = lasts[c], -np.inf
        if kinds[c] == RATE or (_rests_at_zero(habits[c]) and last >= 0):
            floor = 0.0
        for h in range(band.shape[2]):
            point, lower, upper = band[0, c, h] - offset[c], band[1, c, h] - offset[c], band[2, c, h] - offset[c]
            if kinds[c] == COUNTER:
                floor = last
                point = max(point, decoded[0, h - 1, c]) if h > 0 else point
            elif kinds[c] == ANGLE:
                below, above = min(point - lower, TURN / 2), min(upper - point, TURN / 2)
                start = min(bounds[c, 0], 0.0) if bounds[c, 0] > -TURN else 0.0
                point = start + (point - start) % TURN % TURN  # Twice, as a tiny negative rounds up to a whole turn.
                lower, upper = point - below, point + above
            elif kinds[c] == STATE:
                point, lower, upper = 1.0 * (point > 0.5), 1.0 * (lower > 0.5), 1.0 * (upper > 0.5)
            for part, value in enumerate((point, lower, max(upper, point))):
                bounded = min(max(value, floor, bounds[c, 0]), bounds[c, 1])
                decoded[part, h, c] = np.nan if np.isnan(last) else bounded
