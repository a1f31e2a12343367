"""Readings at any times in, one row for each period out."""

from collections import Counter
from collections.abc import Mapping
from math import floor, inf, sqrt
from typing import NamedTuple

from streamforecast.core.durations import DAY
from streamforecast.streams.holds import PROOF, Holds
from streamforecast.streams.pace import BURST, Pace
from streamforecast.streams.stored import Stored

FIRST_WINDOW = 1.0  # Seconds that a row waits for its other channels while there is no period.
SLACK = 0.03  # Periods by which even a reading without jitter may differ from its row's time.
MOST_HELD_AT_ONCE, LONGEST_GAP = 10_000, 10**12  # Steps.
# How hard the grid is pulled toward each reading's time: its phase, and the length of its steps.
PHASE_GAIN, RATE_GAIN = 0.15, 0.01


class Row(NamedTuple):
    number: int
    time: float | None
    values: list[float]
    held: list[bool] | None = None


class Grid(Stored):
    """The open step takes readings within half a period of `centre`, which follows a steady device's clock.

    Rows are labelled from `anchor` in whole periods, and move only once the device has clearly drifted off them.
    """

    def __init__(self, pace: Pace, holds: Holds, counts: Counter[str]) -> None:
        self._pace, self._holds, self._counts = pace, holds, counts
        self.number = 0
        self.period: float | None = None  # None while rows simply follow the readings.
        self.centre = self.anchor = self.previous_centre = -inf
        self.anchor_number = 0
        self.stride = self.jitter = self.error = 0.0
        self.followed = 0
        self.after_gap = False
        self.pending: dict[str, float] = {}  # With values carried over from between steps.
        self.fresh: set[str] = set()  # The channels that reported within the open step.
        self.previous: set[str] = set()
        self.due = False
        self.opened = self.newest = 0.0

    def take(self, values: Mapping[str, float], time: float, interval: float, hurry: bool) -> list[Row]:
        """Put a reading in its step, after a `tick` to its time. With `hurry`, a row that it completes goes at once."""
        period = self.period
        assert period
        follows, offset = self._pace.in_step, (time - self.centre) / period
        if follows and not -0.5 <= offset < 0.5 and self._is_next(values, offset, interval / period):
            self.centre = min(max(self.centre, time - 0.75 * period), time + 0.75 * period)
        elif not -0.5 <= offset < 0.5:
            if offset < 0:
                self._carry(values, due=offset > -0.75)
                return []
            if self.deadline is None:  # Or else it is on the very border, and the tick has found the step still open.
                self._skip(floor(offset + 0.5))
        if not hurry or (not follows and interval <= period / 2 and time < self.centre - 1e-3 * period):
            self._carry(values, due=True)  # A newer reading is likely before the step's own time.
            return []
        return self._add(values, time, True)

    def take_freely(self, values: Mapping[str, float], time: float, gaps: bool, hurry: bool) -> list[Row]:
        """Make a step of each round of the channels, for as long as the period is only a guess."""
        window, rows = self._window, []
        if self.due and (not self.fresh.isdisjoint(values) or time - self.centre > window):
            rows.append(self.close())
        if not self.fresh:
            if time - self.previous_centre < window and self.previous.isdisjoint(values):
                self._carry(values, due=False)  # It belongs to the row that has gone.
                return rows
            if gaps:
                self._skip(self._steps_missed(time))
            self.centre = self.anchor = time
            self.anchor_number = self.number
        return rows + self._add(values, time, hurry)

    def lay(self, period: float | None) -> None:
        """From now on keep to steps of `period`, counted from the newest row."""
        self.period, self.stride, self.jitter, self.followed = period, period or 0.0, self._pace.jitter, 1
        if period and not self.fresh:
            self.anchor, self.anchor_number = self.previous_centre, self.number - 1
            self.centre = self.previous_centre + period

    @property
    def deadline(self) -> float | None:
        """When the open step ends, if a row will come of it."""
        if self.due or (self.period and self._holds.fills(self.number)):
            return self.centre + (self.period / 2 if self.period else self._window)
        return None

    def tick(self, now: float) -> list[Row]:
        rows: list[Row] = []
        while (deadline := self.deadline) is not None and deadline <= now:
            if len(rows) == MOST_HELD_AT_ONCE:
                return rows + self.skip_to(now)
            rows.append(self.close())
        return rows

    def skip_to(self, now: float) -> list[Row]:
        """Leave the steps before `now` empty, whatever is held."""
        if self.period and now < self.centre + self.period / 2:
            return []
        rows = [self.close()] if self.due else []
        if self.period:
            self._skip(floor((now - self.centre) / self.period + 0.5))
        return rows

    def pass_whole(self, steps: int) -> None:
        """Move past steps whose rows were on time, and were made elsewhere."""
        assert self.period
        self.number += steps
        self.centre = self.anchor + (self.number - self.anchor_number) * self.period
        self.previous_centre, self.stride, self.error = self.centre - self.period, self.period, 0.0

    def keep(self, values: Mapping[str, float], time: float) -> None:
        """Take values into the next row, without making a step of each."""
        if not self.due:
            self.centre = self.anchor = time
            self.anchor_number = self.number
        self._carry(values, due=True)

    def close(self) -> Row:
        period, label = self.period, self.anchor
        if period:
            label += (self.number - self.anchor_number) * period
            if self.fresh and self._pace.in_step:
                label = self._follow(period, label)
        row = Row(self.number, label, *self._holds.row(self.number, self.pending))
        self.number += 1
        self.previous, self.previous_centre = self.fresh, self.centre
        self.pending, self.fresh, self.due, self.after_gap = {}, set(), False, False
        self.centre += self.stride
        return row

    @property
    def _window(self) -> float:
        period = self._pace.period
        if period is None or (self._holds.untimed and period < BURST):
            return FIRST_WINDOW
        return period / 2

    def _is_next(self, values: Mapping[str, float], offset: float, periods: float) -> bool:
        """A steady device's next reading is its next step, even where jitter carries it past the border."""
        if self.fresh:
            return False
        # A device that sleeps between readings never makes up for its delays, so they add up without limit.
        return (abs(offset) < 0.75 and 0.4 < periods < 1.6) or (
            0.5 < periods < 1.5 and values.keys() >= self._holds.awaited
        )

    def _steps_missed(self, time: float) -> int:
        """A gap counts before the period is sure only if the evidence is plain."""
        period = self._pace.period
        if not period or self.previous_centre == -inf:
            return 0
        steps = (time - self.previous_centre) / period
        plain = self._pace.count > PROOF and self._pace.steady
        exact = steps < 4.5 and abs(steps - round(steps)) < 0.005
        return round(steps) - 1 if steps > 1.75 and (self._pace.known or plain or exact) else 0

    def _add(self, values: Mapping[str, float], time: float, hurry: bool) -> list[Row]:
        if not self.fresh:
            self.opened = time
        self.newest = time
        self._carry(values, due=True)
        self.fresh.update(values)
        return [self.close()] if hurry and self.fresh >= self._holds.awaited else []

    def _carry(self, values: Mapping[str, float], due: bool) -> None:
        if self.pending and not self.pending.keys().isdisjoint(values):
            self._counts["merged"] += 1
        self.pending.update(values)
        self.due |= due

    def _skip(self, steps: int) -> None:
        if steps > 0:
            self.number += min(steps, LONGEST_GAP)
            self.anchor += max(steps - LONGEST_GAP, 0) * (self.period or 0.0)
            self.centre += steps * (self.period or 0.0)
            self.pending, self.after_gap = {}, True

    def _follow(self, period: float, label: float) -> float:
        """Track the device's clock with an alpha-beta filter, and give the row's label."""
        error = (self.opened + self.newest) / 2 - self.centre
        self.followed += 1
        if self.after_gap and abs(error) > max(0.1 * period, 4 * self.jitter):  # It restarted, in another phase.
            self.centre += error
        else:
            self.centre += error * max(PHASE_GAIN, 1 / self.followed)
            self.stride = min(max(self.stride + RATE_GAIN * error, 0.85 * period), 1.15 * period)
        if period >= DAY or abs(self.opened - label) > min(max(SLACK * period, 5 * self.jitter), 0.45 * period):
            label, self.anchor, self.anchor_number = self.opened, self.opened, self.number
        # Drift moves the error slowly, and jitter from one reading to the next.
        wobble, self.error = abs(error - self.error) / sqrt(2), error
        self.jitter += (min(wobble, 4 * self.jitter + 0.02 * period) - self.jitter) / 16
        return label
