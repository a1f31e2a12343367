"""Readings in, rows out: the choice of channels and of the clock, and the parts that keep the time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf, isfinite, nan
from typing import NamedTuple

from streamforecast_connectors.reading import Reading

from streamforecast.core.durations import format_duration
from streamforecast.core.limits import MAX_CHANNELS
from streamforecast.core.state import State, Stateful
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.arrivals import Arrivals
from streamforecast.streams.timing.backfill import Backfill
from streamforecast.streams.timing.clock import ClockChoice
from streamforecast.streams.timing.grid import Grid, Row
from streamforecast.streams.timing.pace import FIRST_FEW, Pace
from streamforecast.streams.timing.preview import Preview
from streamforecast.streams.timing.summary import BY_KIND
from streamforecast.streams.timing.timeline import Placed, Timeline

GRACE = 2.0  # Seconds that a deadline allows for a timestamped reading to travel.
CURRENT = 10.0  # Seconds within which a reading is of the present, by our own clock.
TIED = 2e-6  # Seconds. Readings no further apart than this had one and the same time.
EARLIEST, LATEST = -6e10, 2.5e11  # The times that a date can have.

NOTES = {
    "duplicate": "repeated earlier ones, and {were} left out",
    "same_time": "had the time of the one before but other values, and {were} left out; the sequence clock takes all",
    "late": "came after newer ones, for steps that had a row already, and {were} left out",
    "filled": "came after newer ones, and {were} put in the gap that lacked them",
    "impossible_time": "had a time far from those before and after, and {were} left out",
    "redated": "had a wrong time but fitted a gap, and {were} put there",
    "merged": "gave way to a newer one in the same step; a shorter period would keep more",
    "clock_step": "marked a step of the device's clock, which was allowed for",
    "no_time": "had no time, and {were} left out",
    "no_channel": "held none of the chosen channels",
}


class Amendment(NamedTuple):
    """Rows for steps that have passed. NaN leaves a channel as it was."""

    rows: list[Row]
    loose: Sequence[float] = ()  # The times of all rows so far, if these have proved to be readings within a step.


Event = Row | Placed | Amendment


class Assembler(Stateful):
    """Turns one stream's readings into numbered rows. It reads no clock: each call is told the time.

    Each call returns the new rows. `events` has them in order with the amendments and the readings that were believed.

    Parameters
    ----------
    settings  The stream's `StreamSettings`.
    recorded  True for a file, whose first readings wait until their times have shown the period.

    Examples
    --------
    >>> assembler = Assembler(StreamSettings(period="10s"))
    >>> readings = [Reading("pump", {"flow": 3.1}, 1_750_000_000 + seconds) for seconds in (0, 10, 40)]
    >>> [row.number for reading in readings for row in assembler.take(reading)]
    [0, 1, 4]
    """

    def __init__(self, settings: StreamSettings, recorded: bool = False) -> None:
        self._settings = settings
        self._events: list[Event] = []
        self._chosen = None if settings.channels is None else set(settings.channels)
        self._selects = bool(settings.channels or settings.rename or settings.missing)
        self._methods: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.pace = Pace(settings)
        self.preview = Preview(recorded)
        self.grid = Grid(settings, self.pace, self._methods, self.counts)
        self.timeline = Timeline(self.pace, self.counts, self.grid.lacks)
        self.arrivals = Arrivals(self.pace)
        self.backfill = Backfill(self.grid, self.counts)
        self.choice = ClockChoice(settings, self.pace, self.grid.holds)
        self.early: list[tuple[Mapping[str, float], float]] = []  # They wait until the horizon can be given in steps.
        self.loose: list[tuple[Mapping[str, float], float]] = []  # Each made a row before the pace was known.
        self.start: float | None = None
        self.rows = self.gaps = self.missed = self.next_number = 0
        self.use_kinds({})
        declared = (settings.rename.get(name, name) for name in settings.channels or ())
        self._admit(name for name in declared if name not in settings.inputs)  # No row waits for what has only a plan.

    def restore(self, state: State) -> None:
        declared = self.channels
        super().restore(state)
        self._admit(declared)

    def lay_anew(self) -> None:
        """After a change of settings: keep to the period that they now give, from the last row on."""
        grid, pace = self.grid, self.pace
        settled = self.choice.credible and (pace.known or grid.lattice or self._settings.period)
        if self.choice.on_grid and settled and grid.previous_time > -inf:
            if grid.lattice and grid.period != pace.period:
                grid.abandon()
            if grid.outdated or not grid.lattice:
                grid.lay(grid.previous_time)

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self.grid.holds.habits)

    @property
    def events(self) -> list[Event]:
        return self._events

    @property
    def methods(self) -> Mapping[str, str]:
        """How a step sums up each channel that does not have the mean."""
        return self._methods

    @property
    def clock(self) -> str:
        return "grid" if self.choice.on_grid else "sequence"

    @property
    def period(self) -> float | None:
        if self.choice.on_grid:
            return self.grid.period
        average = self.pace.average
        return self._settings.period or (average if average and average > TIED else None)

    @property
    def held(self) -> list[str]:
        """The channels that are taken to report on change."""
        return list(filter(self.grid.holds.is_held, self.channels)) if self.choice.on_grid else []

    @property
    def deadline(self) -> float | None:
        """When `tick` is next needed, on the clock of the arrival times."""
        if not self.choice.on_grid or self.arrivals.waiting:
            return self.arrivals.deadline
        step = self.grid.deadline
        deadline = min(inf if step is None else step + self._delay, self.backfill.deadline or inf)
        return max(deadline, self.choice.backlog_until or 0.0, self.arrivals.backlog_until) if deadline < inf else None

    @property
    def lengthened(self) -> str | None:
        """Says so if the period was chosen to fit the horizon."""
        if not (self.pace.lengthened and self.grid.lattice and self.pace.found):
            return None
        steps, pace = format_duration(self.grid.lattice.period), format_duration(self.pace.found)
        return f"steps of {steps} sum up readings {pace} apart, so as to reach the horizon of {self._settings.horizon}"

    def notes(self) -> list[str]:
        """What became of the readings that are not simply rows."""
        return [*filter(None, [self.lengthened])] + [
            f"{count:,} reading{'s' * (count > 1)} {NOTES[why].format(were='were' if count > 1 else 'was')}"
            for why, count in self.counts.items()
        ]

    def use_kinds(self, kinds: Mapping[str, str]) -> None:
        """Sum up channels as suits these kinds, where the settings say nothing."""
        settings = self._settings
        by_kind = {name: BY_KIND[kind] for name, kind in {**kinds, **settings.kinds}.items() if kind in BY_KIND}
        self._methods.clear()
        self._methods.update(by_kind | dict(settings.aggregate))

    def take(self, reading: Reading, arrival: float | None = None, on_change: bool = False) -> list[Row]:
        self.receive(reading, arrival, on_change)
        return self._rows()

    def receive(self, reading: Reading, arrival: float | None = None, on_change: bool = False) -> list[Event]:
        """As `take`, but it returns all the events."""
        self._events = []
        (_, values, stamp), holds = reading, self.grid.holds
        if self._selects:
            values = self._select(values)
        if on_change:
            holds.on_change = True
        if not values:
            self.counts["no_channel"] += 1
            return []
        if not values.keys() <= holds.habits.keys():
            self._admit(values)
        if stamp is not None and not EARLIEST < stamp < LATEST:
            stamp = None
        if not self.preview.open:
            self._take(values, stamp, arrival)
        elif self.preview.add(values, stamp):
            self._end_preview()
        return self._events

    def replay(self, readings: Iterable[Reading]) -> Iterator[Event]:
        """The events of a whole recording."""
        for reading in readings:
            yield from self.receive(reading)
        self.flush()
        yield from self._events

    def fill(self, reading: Reading, arrival: float | None) -> None:
        """Take a reading that its sender marks as old. It says nothing of the present, or of the device's clock."""
        self._events = []
        values = {name: value for name, value in self._select(reading.values).items() if name in self.grid.holds.habits}
        if values and reading.time is not None and self.grid.lacks(time := reading.time - self.timeline.shift, values):
            self._place_behind(Placed(values, time, late=True), arrival, timely=False)
        else:
            self.counts["late"] += 1

    def tick(self, now: float) -> list[Row]:
        self._events = []
        self._tick(now)
        return self._rows()

    def offline(self, now: float, channels: Iterable[str] | None = None) -> list[Row]:
        """The device has gone, and with it the values held for these channels (as the source names them) or all."""
        rows, rename = self.tick(now), self._settings.rename
        names = self.channels if channels is None else [rename.get(name, name) for name in channels]
        self.grid.drop(names, now - self.timeline.lag)
        return rows

    def resume(self, now: float, backlog: bool = True) -> list[Row]:
        """We were not listening until now. With `backlog`, what comes next may have waited at the broker."""
        self._events = []
        if self.timeline.first is not None:
            self.choice.resume(now, backlog)
            self.timeline.punctual = 0
            self._release_arrivals()
            if not (self.choice.timestamped or self.choice.keeps_beat):  # Nothing tells when a backlog was read.
                self._emit(self.grid.skip_to(now - self.timeline.lag))
                self.pace.heard = None
        return self._rows()

    def flush(self) -> list[Row]:
        """The input has ended."""
        self._events = []
        if self.preview.open:
            self._end_preview()
        self._release_arrivals()
        for placed in self.timeline.flush():
            self._place(placed)
        self._release_early()
        self._emit(self.backfill.release())
        if self.grid.reported:
            self._emit([self.grid.close(self.timeline.last + (self.pace.beat or 0.0))])
        return self._rows()

    def settle(self) -> None:
        """Make amendments now of the late readings that wait for more."""
        self._events = []
        self._emit(self.backfill.release())

    def pass_until(self, number: int, time: float) -> None:
        """The steps up to this one, at this time, have rows from elsewhere."""
        self.grid.abandon()
        self.grid.pass_until(number, time)
        self.next_number, self.timeline.last = number + 1, max(self.timeline.last, time)

    def _rows(self) -> list[Row]:
        return [event for event in self._events if type(event) is Row]

    @property
    def _delay(self) -> float:
        return self.timeline.lag + GRACE * self.choice.timestamped

    def _select(self, values: Mapping[str, float]) -> Mapping[str, float]:
        chosen, settings = self._chosen, self._settings
        if settings.rename or not (chosen is None or values.keys() <= chosen):
            rename = settings.rename
            values = {rename.get(name, name): value for name, value in values.items() if not chosen or name in chosen}
        if missing := settings.missing:
            values = {name: nan if value in missing.get(name, ()) else value for name, value in values.items()}
        return values

    def _admit(self, names: Iterable[str]) -> None:
        holds = self.grid.holds
        new = [name for name in names if name not in holds.habits]
        if len(holds.habits) + len(new) > MAX_CHANNELS:
            raise ValueError(f"a stream can have {MAX_CHANNELS:,} channels, and this has more: choose some of them")
        for name in new:
            holds.add(name, self.grid.number)

    def _end_preview(self) -> None:
        for values, stamp in self.preview.end(self.pace):
            self._take(values, stamp, None)

    def _tick(self, now: float) -> None:
        if (deadline := self.deadline) is None or now < deadline:
            return
        self._release_arrivals()
        if now >= (self.backfill.deadline or inf):
            self._emit(self.backfill.release())
        if (end := self.grid.deadline) is not None and now >= end + self._delay:
            self._emit(self.grid.tick(max(now - self._delay, end)))

    def _take(self, values: Mapping[str, float], stamp: float | None, arrival: float | None) -> None:
        if self.preview.sparse and not (values := self.preview.thin(values)):
            return
        choice = self.choice
        backlog = choice.in_backlog(arrival) if choice.backlog_until else False
        if not choice.called_for:
            choice.consider(values.keys(), self.timeline.heard, stamp is not None, arrival is not None)
        if stamp is not None and choice.on_grid:
            if self.grid.holds.untimed and not choice.credible:
                self.pace.forget()  # It is that of an untimed burst.
            choice.timestamped, self.grid.holds.untimed = True, False
            believed = self.timeline.take(values, stamp, arrival)
            if len(believed) > 1 and self.backfill.waiting:
                self.backfill.withdraw([placed.values for placed in believed])
            for placed in believed:
                self._place(placed, arrival)
        elif (time := arrival if stamp is None else stamp) is not None:
            self._take_untimed(values, time, backlog and stamp is None)
        elif choice.timestamped:
            self.counts["no_time"] += 1
        else:
            self._emit([self.grid.pass_over(values, None, self.period)])

    def _take_untimed(self, values: Mapping[str, float], arrival: float, backlog: bool) -> None:
        self.grid.holds.untimed, keeps_beat = not self.choice.timestamped, self.choice.keeps_beat
        if self.arrivals.waiting and (not keeps_beat or arrival >= (self.arrivals.deadline or inf)):
            self._release_arrivals()
        if not keeps_beat:
            self._place(self.timeline.by_arrival(values, arrival), timely=not backlog)
            return
        self._events.append(Placed(values, arrival))
        for other, time in self.arrivals.take(values, arrival, self.timeline.last):
            self._enter(self.timeline.by_arrival(other, time), timely=time == arrival)

    def _release_arrivals(self) -> None:
        for values, arrival in self.arrivals.release():
            self._enter(self.timeline.by_arrival(values, arrival), timely=True)

    def _place(self, placed: Placed, arrival: float | None = None, timely: bool = True) -> None:
        grid, time = self.grid, placed.time
        if placed.jump:
            self._emit(self.backfill.release() + ([grid.close()] if grid.reported else []))
            grid.lift(placed.jump)
            self.pace.phase, timely = time, False
        if placed.late or (time < grid.time and grid.has_passed(time)):
            self._place_behind(placed, arrival, timely)
            return
        if self.backfill.waiting:
            self._emit(self.backfill.release())
        if time >= grid.end:  # Steps that ended before this reading go first, just as at their deadlines.
            self._emit(grid.tick(time))
        self._events.append(placed)
        self._enter(placed, timely)

    def _place_behind(self, placed: Placed, arrival: float | None, timely: bool) -> None:
        """Newer readings have overtaken this one, or its step has gone at its deadline."""
        values, time, overtaken, _ = placed
        lagging = not overtaken and time < self.timeline.last - (self.grid.period or inf)  # Behind other topics.
        if fills := lagging or self.grid.lacks(time, values):
            self._emit(self.backfill.add(values, time, arrival))
        if fills or not overtaken or (arrival is not None and abs(arrival - time) < CURRENT):
            self._events.append(placed._replace(late=overtaken or time < self.timeline.last))
        if not (overtaken or lagging):
            self._enter(placed, timely)  # Its value is still the newest.

    def _enter(self, placed: Placed, timely: bool) -> None:
        (values, time, _, _), pace, choice = placed, self.pace, self.choice
        tied = choice.timestamped and time - (pace.heard or -inf) <= TIED  # Both were placed by one arrival time.
        pace.hear(values, time, timely and not tied)
        hurry = timely or choice.timestamped or choice.keeps_beat
        if hurry and self.next_number == self.grid.number and (row := self.grid.take_usual(values, time)):
            self._add_row(row)
            return
        if not self.next_number and isinstance(self._settings.horizon, str) and self._must_wait():
            self.early.append((values, time))
            return
        if self.early:
            self._release_early()
        self._put(values, time, hurry)

    def _must_wait(self) -> bool:
        """A horizon that is a span needs a period, and a sure one if the device's own pace is too quick for it."""
        pace = self.pace
        return not (self._settings.period or pace.known) and (pace.found is None or pace.lengthened)

    def _release_early(self) -> None:
        early, self.early = self.early, []
        if early and self.pace.lengthened:
            self.choice.called_for = True
        for values, time in early:
            self._put(values, time, True)

    def _put(self, values: Mapping[str, float], time: float, hurry: bool) -> None:
        grid, pace = self.grid, self.pace
        if not self.choice.on_grid:
            young = self._settings.period and len(self.loose) == grid.number <= FIRST_FEW
            self.loose = [*self.loose, (values, time)] if young else []
            self._emit([grid.pass_over(values, time, self.period)])
            return
        if time >= grid.end:
            self._emit(grid.tick(time))
        if grid.outdated:
            self.loose = self.loose if pace.summarises and len(self.loose) == grid.number else []
            if self.choice.credible and (pace.known or pace.lengthened or grid.lattice or self.loose):
                grid.lay(time)
                if self.loose:
                    grid.reopen(self.loose)
                self._emit(grid.tick(time))
            elif grid.lattice:
                grid.lift()
        if not grid.number:  # The first row of joined topics waits for the others, as nothing says how many there are.
            hurry = hurry and (not self._settings.joined or self._chosen is not None)
        if rows := grid.take(values, time, hurry or (grid.number > 0 and not grid.lattice)):
            self._emit(rows)

    def _add_row(self, row: Row) -> None:
        self.next_number = row.number + 1
        self.rows += any(map(isfinite, row.values))
        self._events.append(row)

    def _emit(self, rows: list[Row]) -> None:
        if rows and rows[0].number < self.next_number:
            loose = [time for _, time in self.loose] if len(self.loose) == self.next_number else []
            self.loose = []
            self._events.append(Amendment([row for row in rows if row.number < self.next_number], loose))
            rows = [row for row in rows if row.number >= self.next_number]
        for row in rows:
            if row.number > self.next_number:
                self.gaps += 1
                self.missed += row.number - self.next_number
            if self.start is None:
                self.start = row.time
            self._add_row(row)
        grid = self.grid
        if rows and self._settings.period and not (grid.lattice or grid.reported) and self.choice.on_grid:
            grid.lay(grid.previous_opened)
