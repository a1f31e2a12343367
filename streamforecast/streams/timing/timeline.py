"""Which timestamps to believe: resends, late readings, impossible dates and steps of the device's clock."""

from array import array
from collections import Counter
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.durations import DAY, HOUR, YEAR
from streamforecast.core.state import State, Stateful
from streamforecast.streams.timing.pace import BURST, Pace

Values = Mapping[str, float]
Stamped = tuple[Values, float, float | None]  # With the device's time and the arrival time.

FAR = 16  # Periods by which time may jump ahead unquestioned.
ZONES_APART = 26 * HOUR  # The most that a wrong zone or daylight saving puts a clock off.
ELAPSED = 1e8  # Seconds. Smaller times count from a logger's start, not from 1970.
PRESENT = 1.8e9  # Of two dates decades apart in a recording, the one nearer this is the true one.
PUNCTUAL = 3  # Readings in a row that take as long to arrive, from which arrival times bear witness.
TOLERANCE = 5.0  # Seconds by which a clock may be off before it matters.
CONVINCING = 8  # Readings in a row that prove a step of the clock where arrival times cannot.
REMEMBERED, MOST_DOUBTED = 512, 4096


class Placed(NamedTuple):
    values: Values
    time: float
    late: bool = False  # Newer readings have gone before it.
    jump: float = 0.0  # All earlier dates were off by this much.


class Timeline(Stateful):
    """Places readings on a line of time that only runs forward: the device's clock, less `shift` while that is wrong.

    On a live stream the arrival times show what a clock has done. Elsewhere, doubtful readings wait for the next ones.
    `lacks` says whether a time lies in a gap of these channels.
    """

    def __init__(self, pace: Pace, counts: Counter[str], lacks: Callable[[float, Values], bool]) -> None:
        self._pace, self._counts, self._lacks = pace, counts, lacks
        self.first: float | None = None
        self.last = -inf
        self.shift = 0.0
        self.heard: dict[str, float] = {}
        # Fingerprints of the latest readings, and of every `stride`th one since the start.
        self.recent, self.marks = array("q"), array("q")
        self.taken, self.stride = 0, 1
        self.behind: list[Stamped] = []  # A run that goes back in time.
        self.ahead: list[Stamped] = []  # One that jumps far ahead.
        self.overtaken = 0  # Readings since then that have not followed it.
        self.strikes: dict[str, int] = {}
        self.frozen: float | None = None
        self.lag = 0.0  # From the newest reading's place to its arrival.
        self.punctual = 0
        self.lagging: list[Any] = ["", -inf]  # A channel whose reading was behind other topics', and when that arrived.

    def state(self) -> State:
        return super().state() | {"recent": np.array(self.recent), "marks": np.array(self.marks)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.recent, self.marks = array("q", self.recent), array("q", self.marks)

    def take(self, values: Values, stamp: float, arrival: float | None) -> list[Placed]:
        reading = (values, stamp, arrival)
        on_time = arrival is None or stamp - arrival + self.lag <= TOLERANCE
        if (
            on_time
            and 0 < stamp - self.last <= FAR * (self._pace.beat or 0)
            and not (self.shift or self.behind or self.ahead)
        ):
            return [self._accept(reading)]
        live = arrival is not None and self.punctual >= PUNCTUAL
        if arrival is not None and stamp == self.frozen:
            return [self.by_arrival(values, arrival)]
        if self.shift and self.last < stamp and abs(stamp - self._due(reading)) < abs(self.shift) / 2:
            self.shift = 0.0  # The clock has been put right.
        time = stamp - self.shift
        too_soon = live and time - self._due(reading) > self._tolerance and not self._is_now(reading)
        if too_soon or (live and self._is_years_off(reading)):
            return self._step_clock([reading])
        if self.first is None:
            return [self._accept(reading)]
        return self._take_ahead(reading) if time > self.last else self._take_behind(reading, live)

    def by_arrival(self, values: Values, arrival: float) -> Placed:
        """Place a reading that has no time of its own."""
        self.first, self.last = self.first or arrival, max(arrival - self.lag, self.last + 1e-6)
        self.heard.update(dict.fromkeys(values, self.last))
        return Placed(values, self.last)

    def flush(self) -> list[Placed]:
        """At the end of the input a jump ahead is believed, unless it is stray or impossible."""
        self._discard_behind()
        ahead, self.ahead = self.ahead, []
        if ahead and not self._is_years_off(ahead[0]) and not self.overtaken:
            return self._release(ahead)
        self._counts.update({"impossible_time": len(ahead)} if ahead else {})
        return []

    @property
    def _beat(self) -> float:
        return self._pace.beat or self._pace.period or 0.0

    @property
    def _reach(self) -> float:
        return FAR * self._beat or 400 * DAY

    @property
    def _tolerance(self) -> float:
        return max(TOLERANCE, self._beat / 2)

    def _due(self, reading: Stamped) -> float:
        """Where the reading would lie if its clock were right."""
        if reading[2] is not None and self.punctual >= PUNCTUAL:
            return max(reading[2] - self.lag, self.last + 1e-6)
        return self.last + (self._beat or 1.0)

    def _is_now(self, reading: Stamped) -> bool:
        """Whether the device's clock agrees with ours."""
        return reading[2] is not None and abs(reading[2] - reading[1]) < self._tolerance

    def _is_years_off(self, reading: Stamped) -> bool:
        return abs(reading[1] - self.shift - self.last) > max(5 * YEAR, 100 * self._beat)

    def _accept(self, reading: Stamped, jump: float = 0.0) -> Placed:
        values, stamp, arrival = reading
        time = stamp - self.shift
        heard = self.heard
        for name in values:
            heard[name] = time
        self.recent.append(fingerprint := _fingerprint(reading))
        del self.recent[:-REMEMBERED]
        if self.taken % self.stride == 0:
            self.marks.append(fingerprint)
            if len(self.marks) > REMEMBERED:
                self.marks, self.stride = self.marks[::2], 2 * self.stride
        self.taken += 1
        if time >= self.last:
            if arrival is not None:
                change, elapsed, self.lag = abs(arrival - time - self.lag), time - self.last, arrival - time
                if change < elapsed / 4 < inf:
                    self.punctual += 1
                elif change > max(elapsed / 2, 1.0):
                    self.punctual = 0
            self.first, self.last = time if self.first is None else self.first, time
        return Placed(values, time, False, jump)

    def _release(self, readings: list[Stamped], jump: float = 0.0) -> list[Placed]:
        placed: list[Placed] = []
        for reading in readings:
            if all(self.heard.get(name, -inf) < reading[1] - self.shift for name in reading[0]):
                placed.append(self._accept(reading, 0.0 if placed else jump))
            else:
                self._counts["same_time"] += 1
        return placed

    def _step_clock(self, readings: list[Stamped]) -> list[Placed]:
        """Go on from these readings as if their clock had run evenly. If it is the truer one, take its dates."""
        _, stamp, arrival = first = readings[0]
        off, present = stamp - self._due(first), PRESENT if arrival is None else arrival
        truer = (self._is_years_off(first) or self._is_now(first)) and abs(stamp - present) < abs(self.last - present)
        self._counts["clock_step"] += 1
        self.shift = 0.0 if truer else off
        jump = off if truer and abs(off) > ZONES_APART else 0.0
        if jump:
            self.first, self.last, self.lag = (self.first or 0.0) + off, self.last + off, self.lag - off
            self.heard = {name: time + off for name, time in self.heard.items()}
        return self._release(readings, jump)

    def _take_ahead(self, reading: Stamped) -> list[Placed]:
        _, stamp, arrival = reading
        placed = self._redate_behind(stamp - self.shift) if self.behind else []
        distance = stamp - self.shift - self.last
        borne_out = arrival is not None and not self._is_years_off(reading) and (
            min(abs(arrival - stamp), abs(arrival - self.lag - stamp + self.shift)) < self._reach
            or (distance <= ZONES_APART and stamp < arrival)
        )  # fmt: skip
        if distance <= self._reach or borne_out:
            return placed + self._catch_up(stamp) + self._release([reading])
        if self.ahead and not -self._reach < stamp - self.ahead[-1][1] < max(self._reach, distance / 2):
            placed += self._catch_up(stamp, always=True)
        self.ahead.append(reading)
        self.overtaken = 0
        first = self.ahead[0]
        long = arrival is None and distance > ZONES_APART and not self._is_years_off(first)
        if len({stamp for _, stamp, _ in self.ahead}) < (CONVINCING if long else 2) and len(self.ahead) < MOST_DOUBTED:
            return placed
        ahead, self.ahead = sorted(self.ahead, key=lambda reading: reading[1]), []
        return placed + (self._step_clock(ahead) if self._is_years_off(first) else self._release(ahead))

    def _catch_up(self, stamp: float, always: bool = False) -> list[Placed]:
        """Readings that were far ahead are kept if the others, on reaching them, leave room for them."""
        if not self.ahead:
            return []
        self.overtaken += 1
        if (
            stamp < self.ahead[0][1]
            and self.overtaken < MOST_DOUBTED
            and not (always or self._is_years_off(self.ahead[0]))
        ):
            return []
        room = self._beat / 2
        fitting = [other for other in self.ahead if self.last + self.shift + room < other[1] < stamp - room]
        if len(fitting) < len(self.ahead):
            self._counts["impossible_time"] += len(self.ahead) - len(fitting)
        self.ahead = []
        return self._release(fitting)

    def _take_behind(self, reading: Stamped, live: bool) -> list[Placed]:
        values, stamp, arrival = reading
        time, fingerprint = stamp - self.shift, _fingerprint(reading)
        if all(self.heard.get(name, -inf) < time for name in values):
            return [self._take_lagging(reading, live)]
        if fingerprint in self.recent or fingerprint in self.marks:
            self._counts["duplicate"] += 1
            self._discard_behind("duplicate")  # All of the run was a resend.
            return []
        if self.behind and not (0 <= stamp - self.behind[-1][1] <= self._reach and len(self.behind) < MOST_DOUBTED):
            self._discard_behind()
        self.behind.append(reading)
        if self._lacks(time, values):
            self.recent.append(fingerprint)
            del self.recent[:-REMEMBERED]
        if not self._was_set_back(live):
            return [Placed(values, time, late=True)]
        behind, self.behind = self.behind, []
        if arrival is None or stamp > behind[0][1]:
            return self._step_clock(behind)
        self.frozen = stamp
        return [self.by_arrival(other, arrived or arrival) for other, _, arrived in behind]

    def _take_lagging(self, reading: Stamped, live: bool) -> Placed:
        """A topic that is behind the others: live and at its own pace, it is its clock that is behind."""
        placed, (name, *_), arrival = self._accept(reading), reading[0], reading[2] or 0.0
        if self.last - placed.time <= self._beat:
            return placed
        buffered = self.lagging[0] == name and arrival - self.lagging[1] < min(BURST, self._beat / 2)
        self.lagging = [name, arrival]
        return placed._replace(time=self._due(reading)) if live and not buffered else placed

    def _was_set_back(self, live: bool) -> bool:
        """Whether the run is of new readings, too many to do without, and not a resend or a buffer."""
        first, newest = self.behind[0], self.behind[-1]
        span, back = newest[1] - first[1], self.last - (first[1] - self.shift)
        if self._is_years_off(first):
            return span > 0
        if first[2] is not None and newest[2] is not None and (live or not span):
            waited = newest[2] - first[2]  # A resend or a buffer comes in a burst.
            own_pace = waited >= max(0.75 * span, 0.75 * self._beat, TOLERANCE)
            return own_pace and not (span and self._is_now(newest) and back <= ZONES_APART)
        if not span or len(self.behind) < min(CONVINCING + 2 * self.stride, MOST_DOUBTED):
            return False
        time = first[1] - self.shift  # A buffer may begin in a long step that has some readings already.
        fills = self._lacks(time, first[0]) or self._lacks(time + (self._pace.period or 0.0), first[0])
        within = time >= (self.first or 0.0) and not fills
        return abs(first[1]) < ELAPSED or (back > ZONES_APART and within)

    def _redate_behind(self, resumed: float) -> list[Placed]:
        """The clock has carried on at `resumed`. Keep the run before if it is just what the gap lacks."""
        first, newest = self.behind[0], self.behind[-1]
        move = self.last + self._beat - first[1]
        fits = 0.5 * self._beat < resumed - newest[1] - move < 1.5 * self._beat
        if fits and not self._lacks(first[1] - self.shift, first[0]):
            behind, self.behind = self.behind, []
            self._counts["redated"] += len(behind)
            return self._release([(values, stamp + move + self.shift, arrival) for values, stamp, arrival in behind])
        self._discard_behind()
        return []

    def _discard_behind(self, cause: str | None = None) -> None:
        behind, self.behind = self.behind, []
        for reading in behind:
            time = reading[1] - self.shift
            if not self._lacks(time, reading[0]):
                same = time == self.heard.get(next(iter(reading[0])))
                self._counts[
                    cause or ("impossible_time" if self._is_years_off(reading) else "same_time" if same else "late")
                ] += 1
        # Where one topic's clock alone was set back, the others keep it from ever proving so.
        if behind and not cause and self.punctual >= PUNCTUAL and len(behind[0][0]) < len(self.heard):
            for name in behind[0][0]:
                self.strikes[name] = self.strikes.get(name, 0) + 1
                if self.strikes[name] >= PUNCTUAL:
                    self.heard[name], self.strikes[name] = -inf, 0


def _fingerprint(reading: Stamped) -> int:
    numbers = reading[0].values()
    total = sum(numbers)
    return hash((reading[1], total if total == total else sum(value for value in numbers if -inf < value < inf)))
