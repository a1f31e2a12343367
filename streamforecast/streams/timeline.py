"""Which timestamps to believe: duplicates, late readings, impossible dates and steps of the device's clock."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from streamforecast.core.durations import DAY, HOUR, YEAR
from streamforecast.streams.pace import Pace
from streamforecast.streams.stored import Stored

Values = Mapping[str, float]
Stamped = tuple[Values, float, float | None]  # With the device's time and the arrival time.

REACH = 16  # Periods by which time may jump ahead unquestioned.
STEP_BACK = 8  # Readings in a row that prove a clock was set back.
BACKFILL = 100  # The same, where they fall into a gap and so are more likely a device's buffer.
REMEMBERED = 512  # Readings within which a duplicate is known.
MOST_DOUBTED = 4096
FROZEN_FOR = 5.0  # Seconds.


class Placed(NamedTuple):
    values: Values
    time: float  # On the stream's own line.
    interval: float  # Since these channels' last reading.
    telling: bool  # Whether that interval shows the stream's pace.


class Timeline(Stored):
    """Places readings on a line of time that only runs forward: the device's clock, less `shift`.

    A reading whose time is in doubt waits for the next ones, which either bear it out or carry on without it.
    """

    def __init__(self, pace: Pace, counts: Counter[str]) -> None:
        self._pace, self._counts = pace, counts
        self.last: float | None = None
        self.shift = self.last_step = 0.0
        self.heard: dict[str, float] = {}
        self.round_start = -inf
        self.times: deque[float] = deque(maxlen=REMEMBERED)
        self.sums: deque[float] = deque(maxlen=REMEMBERED)
        self.doubted: list[Stamped] = []
        self.strikes: dict[str, int] = {}
        self.frozen: float | None = None
        self.lag = 0.0  # From the newest reading's place to its arrival.
        self.punctual = 0  # Readings in a row with the same lag: the stream is live, not a backlog.

    def take(self, values: Values, stamp: float, arrival: float | None) -> list[Placed]:
        if stamp == self.frozen and arrival is not None:
            return [self.by_arrival(values, arrival)]
        time = stamp - self.shift
        if self.last is None or (0 < time - self.last <= self._reach and not self.doubted):
            return [self._accept(values, time, arrival)]
        if time > self.last:
            return self._ahead(values, stamp, arrival)
        return self._behind(values, stamp, arrival)

    def by_arrival(self, values: Values, arrival: float, timely: bool = True) -> Placed:
        """Place a reading that has no time of its own. The arrival of a backlog is not `timely`."""
        time = arrival - self.lag
        if self.last is not None and time <= self.last:
            if self.last - time < 1:  # It came in one batch with the last.
                return self._accept(values, self.last + 1e-6, None, measure=timely)
            time = self.last + (self._pace.period or 1.0)  # Our own clock was set back.
            self.shift += arrival - self.lag - time
        return self._accept(values, time, arrival, measure=timely)

    def pass_whole(self, readings: Sequence[tuple[Values, float]]) -> None:
        """Note whole readings, with their places, that were never in doubt."""
        self.times.extend(time for _, time in readings)
        self.sums.extend(_fingerprint(values) for values, _ in readings)
        self.last = self.round_start = self.times[-1]
        self.heard.update(dict.fromkeys(readings[-1][0], self.last))

    def skip_interval(self) -> None:
        """The time from the last reading to the next will say nothing about the pace."""
        self.heard.update(dict.fromkeys(self.heard, -inf))
        self.round_start = -inf

    def flush(self) -> list[Placed]:
        """At the end of the input a jump ahead is believed, unless it is an impossible one."""
        if self.doubted and self._distance(self.doubted[0]) > 0 and not self._wild(self.doubted[0]):
            return self._release()
        self._discard()
        return []

    @property
    def _reach(self) -> float:
        period = self._pace.period
        return REACH * period if period else 400 * DAY

    def _distance(self, reading: Stamped) -> float:
        assert self.last is not None
        return reading[1] - self.shift - self.last

    def _wild(self, reading: Stamped) -> bool:
        return abs(self._distance(reading)) > max(5 * YEAR, 100 * (self._pace.period or 0))

    def _accept(self, values: Values, time: float, arrival: float | None, measure: bool = True) -> Placed:
        heard = self.heard
        if len(values) == len(heard) and values.keys() == heard.keys() and self.last == self.round_start:
            previous = self.round_start
        else:
            previous = max(heard.get(name, -inf) for name in values)
        # One interval for each round of the channels, so that the quickest of them sets the pace.
        if new_round := self.last is None or previous >= self.round_start:
            self.round_start = time
        heard.update(dict.fromkeys(values, time))
        self.times.append(time)
        self.sums.append(_fingerprint(values))
        if self.strikes:
            self.strikes = {name: count for name, count in self.strikes.items() if name not in values}
        if self.last is None or time >= self.last:
            if arrival is not None:
                self._note_lag(arrival - time, time - (self.last or time))
            self.last = time
        return Placed(values, time, time - previous, measure and new_round and 0 < time - previous < inf)

    def _note_lag(self, lag: float, elapsed: float) -> None:
        half_period = (self._pace.period or 0) / 2
        if abs(lag - self.lag) >= half_period:
            self.punctual = 0
        elif elapsed > 1.5 * half_period:
            self.punctual += 1
        self.lag = lag

    def _ahead(self, values: Values, stamp: float, arrival: float | None) -> list[Placed]:
        reading = (values, stamp, arrival)
        far = self._distance(reading) > self._reach
        if self.doubted:
            first = self.doubted[0]
            if stamp == first[1] and len(self.doubted) < MOST_DOUBTED:  # Its fellows from other topics prove nothing.
                self.doubted.append(reading)
                return []
            borne_out = far and self._distance(first) > 0 and stamp > first[1] - self._reach
            placed = self._confirm_jump() if borne_out else self._repair(stamp - self.shift)
            return placed + self.take(values, stamp, arrival)
        if arrival is not None and not self._wild(reading) and not self._arrived_too_soon(reading):
            ahead_of_us = max(self.shift - self.lag, 0.0)
            if stamp <= arrival + ahead_of_us + self._reach and not self._undoes_step(reading):
                return [self._accept(values, stamp - self.shift, arrival)]
        self.doubted = [reading]
        return []

    def _arrived_too_soon(self, reading: Stamped) -> bool:
        """Whether a live device claims that much more time has passed than did."""
        arrival = reading[2]
        if arrival is None or self.last is None or self.punctual < 3:
            return False
        return reading[1] - self.shift - (arrival - self.lag) > self._reach / 2

    def _undoes_step(self, reading: Stamped) -> bool:
        period = self._pace.period or 0
        return self.last_step < 0 and abs(self._distance(reading) - period + self.last_step) < period

    def _confirm_jump(self) -> list[Placed]:
        first = self.doubted[0]
        if self._wild(first) or self._arrived_too_soon(first) or self._undoes_step(first):
            return self._step_clock()
        return self._release()

    def _behind(self, values: Values, stamp: float, arrival: float | None) -> list[Placed]:
        reading, time = (values, stamp, arrival), stamp - self.shift
        if all(self.heard.get(name, -inf) < time for name in values):  # Only behind another topic.
            return [self._accept(values, time, arrival)]
        if time in self.times and (time, _fingerprint(values)) in zip(self.times, self.sums, strict=True):
            self._counts["duplicate"] += 1
            return []
        if self.doubted and not (0 <= stamp - self.doubted[-1][1] <= self._reach and len(self.doubted) < MOST_DOUBTED):
            self._discard()
        self.doubted.append(reading)
        if len(self.doubted) < 2:
            return []
        first = self.doubted[0]
        leader = next(iter(first[0]))
        rounds = sum(leader in other for other, _, _ in self.doubted[-BACKFILL * len(self.heard) :])
        if stamp > first[1]:
            moments = len({other for _, other, _ in self.doubted})
            return self._step_clock() if min(rounds, moments) >= self._proof_needed() else []
        if rounds >= STEP_BACK and arrival is not None and arrival - (first[2] or arrival) > FROZEN_FOR:
            self.frozen, doubted, self.doubted = stamp, self.doubted, []
            return [self.by_arrival(other, arrived or arrival) for other, _, arrived in doubted]
        return []

    def _proof_needed(self) -> int:
        if self._wild(self.doubted[0]):
            return 2
        start, end = self.doubted[0][1] - self.shift, self.doubted[-1][1] - self.shift
        before, after = sum(time < start for time in self.times), sum(time > end for time in self.times)
        return BACKFILL if before and after > 1 and before + after == len(self.times) else STEP_BACK

    def _step_clock(self) -> list[Placed]:
        """Carry on from the doubted readings, as if the device's clock had run on evenly."""
        assert self.last is not None
        _, stamp, arrival = self.doubted[0]
        time = self.last + (self._pace.period or 1.0)
        if arrival is not None and self.punctual >= 3:
            time = max(time, arrival - self.lag)
        self.last_step, self.shift = stamp - time - self.shift, stamp - time
        self._counts["clock_step"] += 1
        self.times.clear()
        self.sums.clear()
        return self._release(measure=False)

    def _release(self, measure: bool = True) -> list[Placed]:
        placed: list[Placed] = []
        doubted, self.doubted = self.doubted, []
        for values, stamp, arrival in doubted:
            if all(self.heard.get(name, -inf) < stamp - self.shift for name in values):
                placed.append(self._accept(values, stamp - self.shift, arrival, measure or bool(placed)))
            else:
                self._counts["same_time"] += 1
        return placed

    def _repair(self, resumed: float) -> list[Placed]:
        """The clock has carried on at `resumed`. Keep the doubted readings if they are just what the gap lacks."""
        assert self.last is not None
        period, first = self._pace.period or inf, self.doubted[0]
        # One impossible date, or the hour that repeats when daylight saving ends.
        move = period - self._distance(first) if self._wild(first) else HOUR
        start, end = first[1] - self.shift + move, self.doubted[-1][1] - self.shift + move
        if 0 < start - self.last < 1.5 * period and 0.5 * period < resumed - end < 1.5 * period:
            self._counts["redated"] += len(self.doubted)
            self.doubted = [(values, stamp + move, arrival) for values, stamp, arrival in self.doubted]
            return self._release()
        self._discard()
        return []

    def _discard(self) -> None:
        for reading in self.doubted:
            distance = self._distance(reading)
            wrong = distance > 0 or self._wild(reading)
            self._counts["impossible_time" if wrong else "late" if distance else "same_time"] += 1
        # Where one topic's clock alone was set back, the others keep it from ever proving so.
        for name in {name for values, _, _ in self.doubted for name in values}:
            self.strikes[name] = self.strikes.get(name, 0) + 1
            if self.strikes[name] >= STEP_BACK and all(len(r[0]) < len(self.heard) for r in self.doubted):
                self.heard[name] = -inf
        self.doubted = []


def _fingerprint(values: Values) -> float:
    total = sum(values.values())
    return total if total == total else sum(value for value in values.values() if -inf < value < inf)
