"""Readings in order of time in, one row for each step out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from math import floor, inf, nan
from typing import NamedTuple

from streamforecast.core.durations import HOUR
from streamforecast.core.state import State, Stateful
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.holds import LEAST_INTERVALS, Holds
from streamforecast.streams.timing.lattice import Lattice
from streamforecast.streams.timing.pace import BURST, Pace
from streamforecast.streams.timing.screen import ReadingScreen
from streamforecast.streams.timing.summary import Summary

FIRST_WINDOW = 1.0  # Seconds that a row waits for its other channels while there is no period.
MOST_HELD_AT_ONCE = 10_000  # Steps.
REMEMBERED_GAPS = 256
# In periods: how far a steady device's reading may lie from its step, and how long after the last it is overdue.
REACH, OVERDUE = 0.8, 1.6
ON_TIME = 0.25  # A reading no earlier than this is the step's own.
OWN_TIME_FROM = 2 * HOUR  # Steps this long take their reading's time, which may follow daylight saving or the calendar.


class Row(NamedTuple):
    number: int
    time: float | None
    values: list[float]
    held: list[bool] | None = None
    period: float | None = None


class Grid(Stateful):
    """One step is open at a time. Until a lattice is laid, a step is a round of the channels. After that it is:

    - where a device reports once a period, its reading nearest the step's time, and the row goes at once;
    - where the grid `summarises`, all the readings from the step's time to the next's, and the row goes at its end.
    """

    def __init__(self, settings: StreamSettings, pace: Pace, methods: Mapping[str, str], counts: Counter[str]) -> None:
        self._settings, self._pace, self._methods, self._counts = settings, pace, methods, counts
        self._lattice: Lattice | None = None
        self.holds, self.summary = Holds(settings, pace), Summary(methods)
        self.screen = ReadingScreen()
        self.summarises = False
        self.zero = 0.0  # The time of step 0. It stays while the period does, so that no step ever shifts.
        self.number, self.time, self.end = 0, -inf, inf  # The open step.
        self.reported: set[str] = set()
        self.fresh: set[str] = set()  # Those that reported when they were due, and not in between.
        self.opened = -inf  # When the first of these did.
        self.previous_time = self.previous_opened = -inf
        self.previous: set[str] = set()
        self.gaps: list[list[int]] = []  # The first and last step of recent runs that had no reading.

    def state(self) -> State:
        return super().state() | {"lattice": self._lattice and list(self._lattice)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._lattice = Lattice(*state["lattice"]) if state.get("lattice") else None

    @property
    def lattice(self) -> Lattice | None:
        return self._lattice

    @property
    def deadline(self) -> float | None:
        """When the open step ends, if a row will come of it."""
        due = self.reported or (self._lattice and self.holds.fills(self.number, self.summary.latest))
        return self.end if due and self.end < inf else None

    def take(self, values: Mapping[str, float], time: float, hurry: bool = True) -> list[Row]:
        """Put a reading in its step, after a `tick` to its time. With `hurry`, a row that it completes goes at once."""
        if self._lattice is None:
            return self._take_round(values, time, hurry)
        if time >= self.end:
            self._skip(self._next_at(time))
        if self.summarises:
            values = self.screen.clean(values)
            self.summary.advance(time, self._beat)
            self.summary.weigh(values)
            self.summary.put(values)
            self.reported.update(values if time >= self.time else ())
            return []
        period = self._lattice.period
        early = (self.time - time) / period
        if early > 1:
            self._counts["merged"] += 1
            self.summary.latest.update(values)
            return []
        return self._add(values, time, early <= ON_TIME or not self._is_extra(values, time, early), hurry)

    def take_usual(self, values: Mapping[str, float], time: float) -> Row | None:
        """A short way to the row of a reading that is whole and on time, as those before it were. None for others."""
        lattice, number, step_time, pace = self._lattice, self.number, self.time, self._pace
        if not lattice or self.summarises or self.reported or pace.summarises:
            return None
        period = lattice.period
        on_time = pace.period == period < OWN_TIME_FROM and step_time - ON_TIME * period <= time < self.end
        if not (on_time and self.holds.stays_regular(number, values)):
            return None
        self.summary.latest.update(values)
        self.previous, self.previous_time, self.previous_opened = set(values), step_time, time
        self._open(number + 1)
        return Row(number, step_time, list(map(values.__getitem__, self.holds.habits)), None, period)

    def tick(self, now: float) -> list[Row]:
        rows: list[Row] = []
        while now >= self.end and self.deadline is not None:
            if len(rows) == MOST_HELD_AT_ONCE:
                return rows + self.skip_to(now)
            rows.append(self.close())
        return rows

    def skip_to(self, now: float) -> list[Row]:
        """Leave the steps before `now` empty, whatever is held."""
        rows = [self.close()] if self.reported and now >= self.end else []
        if self._lattice and now >= self.end:
            self._skip(self._next_at(now))
        return rows

    def close(self, at: float = inf) -> Row:
        """Make the open step's row. If the input has ended, it did so `at` that time."""
        number, summary, lattice = self.number, self.summary, self._lattice
        if self.summarises:
            summary.advance(min(self.end, at), self._beat)
        held = self.holds.close(number, self.reported, summary.latest)
        values, names = summary.close(self.reported, held), self.holds.habits
        period = lattice.period if lattice else self._pace.period
        time = self.opened if lattice and lattice.period >= OWN_TIME_FROM and self.fresh else self.time
        flags = [name in held for name in names] if held else None
        row = Row(number, time, [values.get(name, nan) for name in names], flags, period)
        if not self.reported:
            self._note_gap(number, number)
        self.previous, self.previous_time, self.previous_opened = self.fresh, time, self.opened if self.fresh else time
        self.reported, self.fresh = set(), set()
        self._open(number + 1)
        return row

    def abandon(self) -> None:
        """Make no row of the open step. Its latest values stand."""
        self.reported, self.fresh = set(), set()
        self.summary.clear()

    def pass_until(self, number: int, time: float) -> None:
        self.previous_time = self.previous_opened = time
        self._open(number + 1)

    def pass_over(self, values: Mapping[str, float], time: float | None, period: float | None) -> Row:
        """Make a step of a reading alone, as in a sequence. A grid that is called for later goes on from it."""
        if time is not None:
            self.holds.close(self.number, values, values)
            self.summary.latest.update(values)
            self.previous, self.previous_time, self.previous_opened = set(values), time, time
        self.number += 1
        return Row(self.number - 1, time, [values.get(name, nan) for name in self.holds.habits], None, period)

    def drop(self, names: Iterable[str], time: float) -> None:
        """From `time` on, these channels' values no longer stand."""
        names = self.holds.habits.keys() & set(names)
        if self.summarises:
            self.summary.advance(min(time, self.end), self._beat)
            self.summary.weigh(names)
        self.summary.latest.update(dict.fromkeys(names if self.summarises else names - self.reported, nan))
        self.holds.awaited -= names

    @property
    def period(self) -> float | None:
        return self._lattice.period if self._lattice else self._pace.period

    @property
    def outdated(self) -> bool:
        """Whether the pace calls for other steps, and they can begin now."""
        lattice, pace = self._lattice, self._pace
        if lattice and lattice.period == pace.period and self.summarises == pace.summarises:
            return False
        return not self.reported

    def lay(self, time: float) -> None:
        """Keep to the steps that the pace calls for, from the last row on. `time` is that of the coming reading."""
        period, summarises, first_row = self._pace.period, self._pace.summarises, self.previous_time == -inf
        assert period
        if summarises:
            lattice = Lattice.round(period, time, self._settings.timezone)
            step = 0 if first_row else lattice.containing(self.previous_time) + 1
        else:
            lattice = Lattice(period, time if self._pace.phase is None else self._pace.phase)
            step = round(lattice.position(time)) if first_row else round(lattice.position(self.previous_opened)) + 1
            step += lattice.time(step) <= self.previous_time
        number = self.number
        if self._lattice and self._lattice.period == period and number > 1:
            number = round((lattice.time(step) - self.zero) / period)
        else:
            self.zero = lattice.time(step) - number * period
        self._lattice, self.summarises = lattice._replace(first=lattice.first + number - step), summarises
        self._open(max(number, self.number))
        if summarises and self.number == 1 and self.previous_time == self._lattice.time(0) <= time < self.time:
            self.reopen([(self.summary.latest, max(self.previous_opened, self.previous_time))])

    def reopen(self, readings: Iterable[tuple[Mapping[str, float], float]]) -> None:
        """These made rows before it was known that a step holds many. The last one's row will be amended."""
        self.summary.latest = {}
        self._open(self.number - 1)
        for values, time in readings:
            if time >= self.time:
                self.take(values, time)

    def lift(self, jump: float = 0.0) -> None:
        """Do without a lattice until one is laid again. The dates may `jump`, while the steps go on."""
        self._lattice, self.summarises, self.gaps, self.end = None, False, [], inf
        self.previous_time, self.previous_opened = self.previous_time + jump, self.previous_opened + jump

    def step_at(self, time: float) -> int:
        assert self._lattice
        return self._lattice.containing(time) if self.summarises else floor(self._lattice.position(time) + 0.5)

    def has_passed(self, time: float) -> bool:
        return self._lattice is not None and time < self.time - self._lattice.period * (not self.summarises)

    def lacks(self, time: float, channels: Collection[str] = ()) -> bool:
        """Whether the step of this time has passed with no reading, or with none of these channels."""
        if self._lattice is None or time < self._lattice.time(0) - self._lattice.period:
            return False
        step = self.step_at(time)
        if channels and step < self.number and all(self.holds.was_out(name, step) for name in channels):
            return True
        return any(first <= step <= last for first, last in reversed(self.gaps))

    def twin(self, time: float) -> "Grid":
        """An empty grid with the same steps and channels, open at this time."""
        twin = Grid(self._settings, self._pace, self._methods, Counter())
        twin._lattice, twin.summarises = self._lattice, self.summarises
        twin.holds.on_change = self.holds.on_change
        twin.screen.restore(self.screen.state())
        twin._open(self.step_at(time))
        for name in self.holds.habits:
            twin.holds.add(name, twin.number)
        return twin

    @property
    def _beat(self) -> float:
        """How long a value counts in a mean when the device has fallen silent."""
        return inf if self.holds.may_pause else self._pace.beat or inf

    def _is_extra(self, values: Mapping[str, float], time: float, early: float) -> bool:
        """Whether a reading that is so many periods early came between two of the device's steady ones."""
        period = self.period or inf
        shortest = 1 - max(ON_TIME, min(6 * self._pace.jitter / period, OVERDUE - 1))
        return early > REACH or (
            time - self.previous_opened < shortest * period and not self.previous.isdisjoint(values)
        )

    def _next_at(self, time: float) -> int:
        return max(self.step_at(time), self.number + 1)

    def _open(self, number: int) -> None:
        self.number, lattice = number, self._lattice
        if lattice is None:
            self.end = inf
        elif self.summarises:
            self.time = self.summary.until = lattice.time(number)
            self.end = lattice.time(number + 1)
        else:
            # A steady device's next reading is its next step, for as long as it stays within reach of that step.
            self.time, period = lattice.time(number), lattice.period
            late = (self.previous_opened - self.time) / period + OVERDUE
            self.end = self.time + period * (0.5 if late < 0.5 else REACH if late > REACH else late)

    def _skip(self, number: int) -> None:
        self._note_gap(self.number, number - 1)
        self.summary.clear()
        if not self.holds.may_pause:
            self.summary.latest = {
                name: value for name, value in self.summary.latest.items() if self.holds.is_held(name)
            }
        self._open(number)

    def _note_gap(self, first: int, last: int) -> None:
        if self.gaps and self.gaps[-1][1] == first - 1:
            self.gaps[-1][1] = last
        else:
            self.gaps = [*self.gaps[1 - REMEMBERED_GAPS :], [first, last]]

    def _add(self, values: Mapping[str, float], time: float, fresh: bool, hurry: bool) -> list[Row]:
        if self.reported and not self.reported.isdisjoint(values):
            self._counts["merged"] += 1
        self.summary.put(values)
        self.reported.update(values)
        if fresh:
            if not self.fresh:
                self.opened = time
            self.fresh.update(values)
        return [self.close()] if fresh and hurry and self.fresh >= self.holds.awaited else []

    def _take_round(self, values: Mapping[str, float], time: float, hurry: bool) -> list[Row]:
        period = self._pace.period
        credible = period is not None and not (self.holds.untimed and period < BURST and not self._settings.period)
        window = period / 2 if period and credible else FIRST_WINDOW
        rows = [self.close()] if not self.fresh.isdisjoint(values) else []
        if not self.fresh:
            time = max(time, self.previous_opened)
            self.time = max(self._first_time(time), self.previous_time + 1e-6)
            if time - self.previous_opened < window and self.previous.isdisjoint(values):
                self.summary.put(values)  # It belongs to the row that has gone, and so passes to the next.
                self.reported.update(values)
                return rows
            self.number += self._steps_missed(time) if credible else 0
            self.end = time + window
        return rows + self._add(values, time, True, hurry)

    def _first_time(self, time: float) -> float:
        """Where the period is set, the first row may turn out to be one of several readings."""
        period = self._settings.period
        if self.number or not period:
            return time
        phase = self._pace.phase
        lattice = Lattice.round(period, time, self._settings.timezone) if phase is None else Lattice(period, phase)
        return lattice.time(lattice.containing(time + min(0.1 * period, 60)))

    def _steps_missed(self, time: float) -> int:
        """A gap counts before the period is sure only if the evidence is plain."""
        if self.previous_opened == -inf:
            return 0
        steps = (time - self.previous_opened) / (self._pace.period or inf)
        plain = self._pace.count > LEAST_INTERVALS and self._pace.steady
        exact = steps < 4.5 and abs(steps - round(steps)) < 0.005
        return round(steps) - 1 if steps > 1.75 and (plain or exact) else 0
