"""What the readings of one step come to."""

from collections.abc import Callable, Collection, Iterable, Mapping
from math import inf, isfinite, nan, remainder
from operator import add

from streamforecast.core.angles import TURN
from streamforecast.core.state import Stateful

BY_KIND = {"counter": "last", "rate": "last", "angle": "angle", "state": "state"}
_TALLIES: dict[str, Callable[[float, float], float]] = {"min": min, "max": max, "sum": add, "last": lambda _, new: new}


class Summary(Stateful):
    """A value counts in a mean from its reading until the next. `methods` names what a channel has in place of one."""

    def __init__(self, methods: Mapping[str, str]) -> None:
        self._methods = methods
        self.latest: dict[str, float] = {}  # NaN once it no longer stands.
        self.tallies: dict[str, float] = {}
        self.means: dict[str, list[float]] = {}  # The seconds that each covers, and the mean over them.
        self.since: dict[str, float] = {}  # The value of `covered` at each channel's latest reading.
        self.covered = 0.0  # Seconds of the step so far, less those of outages.
        self.until = -inf

    def put(self, values: Mapping[str, float]) -> None:
        """Take a reading that has no duration, as in a step that one reading makes."""
        self.latest.update(values)
        for name in self._methods.keys() & values.keys() if self._methods else ():
            if (tally := _TALLIES.get(self._methods[name])) and (value := float(values[name])) == value:
                self.tallies[name] = tally(self.tallies[name], value) if name in self.tallies else value

    def advance(self, time: float, beat: float) -> None:
        """Let the latest values count until `time`. Of a pause of over three beats, only one beat counts."""
        if (elapsed := time - self.until) > 0:
            self.covered += elapsed if elapsed <= 3 * beat else beat
            self.until = time

    def weigh(self, names: Collection[str]) -> None:
        """Bring these channels' means up to date."""
        covered, latest, since, means, methods = self.covered, self.latest, self.since, self.means, self._methods
        for name in names:
            seconds, value = covered - since.get(name, 0.0), latest.get(name, nan)
            since[name] = covered
            if seconds > 0 and value == value:
                means[name] = _weighed(means.get(name), value, seconds, methods.get(name))

    def close(self, reported: Collection[str], held: Collection[str]) -> dict[str, float]:
        """The step's values, of the channels that have one. The others' latest values no longer stand."""
        if not (self.covered or self._methods) and len(reported) == len(self.latest):
            return self.latest
        self.weigh(reported)
        if len(reported) + len(held) < len(self.latest):
            self.latest = {name: value for name, value in self.latest.items() if name in reported or name in held}
        values = self.latest | {name: mean for name, (_, mean) in self.means.items() if name in reported}
        for name, method in self._methods.items():
            if name in self.tallies:
                values[name] = self.tallies[name]
            elif name in held and method == "sum":
                values[name] = 0.0
            elif name in self.means and name in reported:
                values[name] = _finish(method, values[name], self.latest[name])
        self.clear()
        return values

    def clear(self) -> None:
        self.tallies, self.means, self.since, self.covered = {}, {}, {}, 0.0


def summarise(values: Iterable[float], method: str) -> float:
    """Of angles or states that each stood for the same time."""
    mean = None
    for latest in filter(isfinite, values):
        mean = _weighed(mean, latest, 1.0, method)
    return _finish(method, mean[1], latest) if mean else nan


def _weighed(earlier: list[float] | None, value: float, seconds: float, method: str | None) -> list[float]:
    """The seconds and the mean, with this value in them."""
    value = float(value != 0) if method == "state" else value
    covered, mean = earlier or (0.0, value)
    change = remainder(value - mean, TURN) if method == "angle" else value - mean
    return [covered + seconds, mean + change * seconds / (covered + seconds)]


def _finish(method: str, mean: float, latest: float) -> float:
    if method == "state":
        return float(mean > 0.5)
    if method == "angle":  # On the scale that the device uses: from 0, or from half a turn below.
        return remainder(mean, TURN) if latest < 0 else mean % TURN
    return mean if method == "mean" else latest
