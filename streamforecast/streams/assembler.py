"""Readings in, rows out: the choice of channels and of the clock, and the parts that keep the time."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf, isfinite, nan

from streamforecast_connectors.reading import Reading

from streamforecast.streams.grid import Grid, Row
from streamforecast.streams.holds import Holds
from streamforecast.streams.lane import Lane
from streamforecast.streams.pace import BURST, Pace
from streamforecast.streams.preview import Preview
from streamforecast.streams.settings import MAX_CHANNELS, StreamSettings
from streamforecast.streams.stored import State, Stored
from streamforecast.streams.timeline import Placed, Timeline

GRACE = 2.0  # Seconds that a deadline allows for a timestamped reading to travel.
CATCH_UP = 2.0  # Seconds after a reconnection in which a backlog begins to arrive.
TIED = 2e-6  # Seconds. Readings no further apart than this had one and the same time.
FURTHEST = 2.5e11  # Seconds from 1970 that a date can lie.

NOTES = {
    "duplicate": "repeated an earlier one exactly, and {were} left out",
    "same_time": "had the time of the one before but other values, and {were} left out; the sequence clock takes all",
    "late": "came after newer ones, and {were} left out",
    "impossible_time": "had a time far from those before and after, and {were} left out",
    "redated": "had a wrong time but fitted a gap, and {were} put there",
    "merged": "gave way to a newer one in the same step; a shorter period would keep more",
    "clock_step": "marked a step of the device's clock, which was followed",
    "no_time": "had no time, and {were} left out",
    "no_channel": "held none of the chosen channels",
}


class Assembler(Stored):
    """Turns one stream's readings into numbered rows. It reads no clock: each call is told the time.

    With `recorded`, the first readings wait until their times have shown the period.
    """

    def __init__(self, settings: StreamSettings, recorded: bool = False) -> None:
        self._settings, self._channels = settings, list[str]()
        self._chosen = None if settings.channels is None else set(settings.channels)
        self.counts: Counter[str] = Counter()
        self.pace = Pace(settings.period)
        self.preview = Preview(recorded)
        self.timeline = Timeline(self.pace, self.counts)
        self.holds = Holds(settings, self.pace, self._channels)
        self.grid = Grid(self.pace, self.holds, self.counts)
        self._lane = Lane(self.pace, self.timeline, self.holds, self.grid)
        self.choice: str | None = None
        self.timestamped = False
        self.backlog_until: float | None = None
        self.start: float | None = None
        self.rows = self.gaps = self.missed = self.next_number = 0
        self._admit(settings.rename.get(name, name) for name in settings.channels or ())

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self._channels)

    @property
    def clock(self) -> str:
        """Until the choice is made each reading is a step, as in a sequence."""
        return self._decided or "sequence"

    @property
    def period(self) -> float | None:
        if self.clock == "grid":
            return self.pace.period
        average = self.pace.average
        return self._settings.period or (average if average and average > TIED else None)

    @property
    def held(self) -> list[str]:
        return self.holds.held() if self.clock == "grid" else []

    @property
    def deadline(self) -> float | None:
        """When `tick` is next needed, on the clock of the arrival times."""
        if self._decided != "grid" or (deadline := self.grid.deadline) is None:
            return None
        return max(deadline + self._delay, self.backlog_until or 0.0)

    def notes(self) -> list[str]:
        """What became of the readings that are not simply rows."""
        return [
            f"{count:,} reading{'s' * (count > 1)} {NOTES[why].format(were='were' if count > 1 else 'was')}"
            for why, count in self.counts.items()
        ]

    def take(self, reading: Reading, arrival: float | None = None, on_change: bool = False) -> list[Row]:
        if self._lane.open:
            if arrival is None and (row := self.take_plain(reading)):
                return [row]
            self._lane.leave()
        values, stamp = self._select(reading.values), reading.time
        self.holds.on_change |= on_change
        if not values:
            self.counts["no_channel"] += 1
            return []
        if not values.keys() <= self.holds.habits.keys():
            self._admit(values)
        if stamp is not None and not -FURTHEST < stamp < FURTHEST:
            stamp = None
        if self.preview.open:
            return self._end_preview() if self.preview.add(values, stamp) else []
        rows = self._take(values, stamp, arrival)
        if arrival is None and stamp is not None and not self.preview.sparse:
            self._lane.enter(self._channels)
        return rows

    def take_plain(self, reading: Reading) -> Row | None:
        """Take a file's reading only if it is whole and on time, so that it changes nothing about the stream."""
        row = self._lane.take(self._select(reading.values), reading.time) if self._lane.open else None
        if row:
            self.rows += isfinite(row.values[0]) or any(map(isfinite, row.values))
            self.next_number += 1
        return row

    def tick(self, now: float) -> list[Row]:
        if (deadline := self.deadline) is None or now < deadline:
            return []
        return self._finish(self.grid.tick(max(now - self._delay, self.grid.deadline or -inf)))

    def offline(self, now: float, channels: Iterable[str] | None = None) -> list[Row]:
        """The device has gone, and with it the values held for these channels (as the source names them) or all."""
        rows, rename = self.tick(now), self._settings.rename
        self.holds.drop(self._channels if channels is None else [rename.get(name, name) for name in channels])
        return rows

    def resume(self, now: float, backlog: bool = True) -> list[Row]:
        """We were not listening until now. With `backlog`, what comes next may have waited at the broker."""
        if self.timeline.last is None:
            return []
        self.backlog_until, self.timeline.punctual = now + CATCH_UP if backlog or self.timestamped else None, 0
        if self.timestamped:
            return []
        self.timeline.skip_interval()
        return self._finish(self.grid.skip_to(now - self.timeline.lag)) if self._decided == "grid" else []

    def flush(self) -> list[Row]:
        """The input has ended."""
        self._lane.leave()
        rows = self._end_preview() if self.preview.open else []
        for placed in self.timeline.flush():
            rows += self._place(placed, False)
        return rows + self._finish([self.grid.close()] if self.grid.due else [])

    def state(self) -> State:
        self._lane.leave()
        return super().state() | {"channels": list(self._channels)}

    def restore(self, state: State) -> None:
        declared = list(self._channels)
        super().restore(state)
        self._channels[:] = state["channels"]
        if self._settings.channels is not None:
            self.holds.drop(set(self._channels) - set(declared))
        self._admit(declared)

    @property
    def _decided(self) -> str | None:
        return "grid" if self._settings.joined else self._settings.clock or self.choice

    @property
    def _delay(self) -> float:
        return self.timeline.lag + GRACE * self.timestamped

    def _select(self, values: Mapping[str, float]) -> Mapping[str, float]:
        chosen, rename = self._chosen, self._settings.rename
        if not rename and (chosen is None or values.keys() <= chosen):
            return values
        return {rename.get(name, name): value for name, value in values.items() if chosen is None or name in chosen}

    def _admit(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self.holds.habits]
        if len(self._channels) + len(new) > MAX_CHANNELS:
            raise ValueError(f"a stream can have {MAX_CHANNELS:,} channels, and this has more: choose some of them")
        for name in new:
            self.holds.add(name, self.grid.number)
            self._channels.append(name)

    def _end_preview(self) -> list[Row]:
        readings = self.preview.end(self.pace)
        return [row for values, stamp in readings for row in self._take(values, stamp, None)]

    def _take(self, values: Mapping[str, float], stamp: float | None, arrival: float | None) -> list[Row]:
        if self.preview.sparse and not (values := self.preview.thin(values)):
            return []
        if self.choice is None:
            self._choose(values, stamp, arrival)
        backlog = self._in_backlog(arrival) if self.backlog_until else False
        if self._decided != "grid":
            return self._sequence(values, stamp, arrival, backlog)
        if stamp is not None:
            self.timestamped, self.holds.untimed = True, False
            return [row for placed in self.timeline.take(values, stamp, arrival) for row in self._place(placed, False)]
        if arrival is None and self.timestamped:
            self.counts["no_time"] += 1
            return []
        if arrival is None:
            return self._sequence(values, None, None, False)
        self.holds.untimed = not self.timestamped
        return self._place(self.timeline.by_arrival(values, arrival, not backlog), backlog)

    def _choose(self, values: Mapping[str, float], stamp: float | None, arrival: float | None) -> None:
        settings, pace = self._settings, self.pace
        partial = arrival is not None and self.rows and not values.keys() >= self.timeline.heard.keys()
        on_change = self.holds.on_change or (pace.known and not pace.steady and pace.median >= BURST)
        if stamp is not None or partial or on_change or settings.joined or (settings.hold and arrival is not None):
            self.choice = "grid"
        elif pace.known or arrival is None:
            self.choice = "sequence"

    def _in_backlog(self, arrival: float | None) -> bool:
        """A backlog lasts for as long as readings come much faster than the device sends them."""
        if arrival is None or self.backlog_until is None or arrival > self.backlog_until:
            self.backlog_until = None
            return False
        self.backlog_until = max(self.backlog_until, arrival + min((self.pace.beat or 0.0) / 4, 1.0))
        return True

    def _sequence(
        self, values: Mapping[str, float], stamp: float | None, arrival: float | None, backlog: bool
    ) -> list[Row]:
        """Each reading is a step. Times only label the rows and show the pace."""
        time, number = arrival if stamp is None else stamp, self.grid.number
        if time is not None:
            if (placed := self.timeline.by_arrival(values, time, stamp is not None or not backlog)).telling:
                self.pace.observe(placed.interval)
            self.grid.previous, self.grid.previous_centre = set(values), self.timeline.last or 0.0
        if self.choice is None:
            self.holds.row(number, values)
        self.grid.number += 1
        return self._count([Row(number, time, [values.get(name, nan) for name in self._channels])])

    def _place(self, placed: Placed, backlog: bool) -> list[Row]:
        # Steps that ended before this reading go first, just as if their deadlines had come.
        rows = self.grid.tick(placed.time)
        if placed.telling:
            self.pace.observe(placed.interval)
        return self._finish(rows + self._enter(placed, backlog))

    def _enter(self, placed: Placed, backlog: bool) -> list[Row]:
        (values, time, interval, _), grid, period = placed, self.grid, self.pace.period
        if period and period == grid.period:
            return grid.take(values, time, interval, not backlog)
        if backlog:
            grid.keep(values, time)
            return []
        credible = bool(self._settings.period) or self.timestamped or (period or 0.0) >= BURST
        if grid.period and credible:  # A new period starts with the next row.
            rows = grid.take(values, time, interval, True)
        else:
            if grid.period:
                grid.lay(None)
            # The first row of joined topics waits for the others, since nothing says how many there are.
            hurry = grid.number > 0 or not self._settings.joined or self._chosen is not None
            rows = grid.take_freely(values, time, credible, hurry)
        if credible and (self._settings.period or self.pace.known):
            grid.lay(period)
        return rows

    def _finish(self, rows: list[Row]) -> list[Row]:
        """Put the rows' times back on the device's clock."""
        if shift := self.timeline.shift:
            rows = [row._replace(time=round((row.time or 0.0) + shift, 6)) for row in rows]
        return self._count(rows)

    def _count(self, rows: list[Row]) -> list[Row]:
        for row in rows:
            if row.number > self.next_number:
                self.gaps += 1
                self.missed += row.number - self.next_number
            self.next_number = row.number + 1
            self.rows += any(map(isfinite, row.values))
            if self.start is None:
                self.start = row.time
        return rows
