"""Keeps a probe's error values out of a step's summary, where the model could no longer tell them from readings."""

from collections.abc import Mapping
from math import nan

from streamforecast.core.error_codes import DISCONNECTED, ERROR_CODES, POWERED_ON
from streamforecast.core.state import Stateful

FAR = 2.0  # Times a channel's range so far, beyond it.
ABSURD, LEAST_ABSURD = 1000.0, 1e5  # Times its largest reading, and in itself: a kettle is 1,000 times its standby.
LONGEST_RUN = 32  # A value that stays for more readings is real, unless no channel would stay there.
MOST_NAMED = 6


class ReadingScreen(Stateful):
    """An error value lies far outside the channel's range, does not move, and is a known code, negative or absurd."""

    def __init__(self) -> None:
        self.ranges: dict[str, list[float]] = {}
        self.runs: dict[str, list[float]] = {}  # The value in doubt, and its readings in a row.
        self.sightings: dict[str, list[float]] = {}  # The values of the latest runs that ended.
        self.counts: dict[str, int] = {}

    @property
    def error_values(self) -> dict[str, tuple[float, ...]]:
        """Those that have recurred."""
        if not self.sightings:
            return {}
        recurring = {name: {v for v in seen if seen.count(v) > 1} for name, seen in self.sightings.items()}
        return {name: tuple(sorted(values)) for name, values in recurring.items() if values}

    def clean(self, values: Mapping[str, float]) -> Mapping[str, float]:
        """With NaN for error values."""
        for name, value in values.items():
            ends = self.ranges.get(name)
            if ends and ends[0] <= value <= ends[1] and name not in self.runs:
                continue
            if value == value and self._is_error(name, value, ends):
                values = {**values, name: nan}
        return values

    def _is_error(self, name: str, value: float, ends: list[float] | None) -> bool:
        run = self.runs.pop(name, None)
        low, high = ends or (value, value)
        far = max(low - value, value - high) > FAR * (high - low) if ends else value == DISCONNECTED
        code = value in ERROR_CODES
        absurd = abs(value) >= LEAST_ABSURD and abs(value) > ABSURD * max(abs(low), abs(high)) > 0
        if far and (code or value < 0 <= low or absurd):
            length = run[1] + 1 if run else 1
            stays = not run or run[0] == value or code
            if stays and (length <= LONGEST_RUN or (code and value != POWERED_ON)):
                self.runs[name], self.counts[name] = [value, length], self.counts.get(name, 0) + 1
                return True
        if run and not far:
            self.sightings[name] = [*self.sightings.get(name, ())[1 - 2 * MOST_NAMED :], run[0]]
        if ends or not code:  # A first reading that may be a code sets no range.
            self.ranges[name] = [min(low, value), max(high, value)]
        return False
