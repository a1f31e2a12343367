"""Readings become plain signals for the experts, and their forecasts become readings again."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from streamforecast.core.angles import TURN
from streamforecast.core.kernel import Array, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare import error_values, late, sleep
from streamforecast.model.prepare.counters import Counters, count, counts_like_one, new_counters
from streamforecast.model.prepare.glitches import Screen, new_screen, screen_row
from streamforecast.model.prepare.history import History
from streamforecast.model.prepare.kinds import ANGLE, COUNTER, GAUGE, KINDS, NEVER, RATE, STATE, Verdicts
from streamforecast.model.prepare.resets import follow_calendar
from streamforecast.model.prepare.sleep import (
    has_habit,
    is_asleep,
    is_at_rest,
    is_dead_of_night,
    may_be_at_rest,
    note_reading,
)
from streamforecast.model.prepare.zero_floor import ZEROS, count_zeros, rests_at_zero

POINT, LOWER, UPPER = range(3)


class Channels(NamedTuple):
    """A signal is its reading plus `offset`, which takes up a counter's jumps and an angle's turns."""

    kinds: Array  # A gauge that behaves as a counter is one here.
    last: Array  # The reading that forecasts start from.
    offset: Array
    shift: Array  # From the newest signal to a reading in doubt, which forecasts follow.
    zeros: Array
    sleep: Array


class Signals(Stateful):
    def __init__(
        self, channels: Sequence[str], kinds: Mapping[str, str], bounds: Mapping[str, tuple[float | None, float | None]]
    ) -> None:
        n = len(channels)
        self._declared = np.array([KINDS.index(kinds.get(name, "gauge")) for name in channels])
        declared = np.array([bounds.get(name, (None, None)) for name in channels], float)
        self._bounds = np.where(np.isnan(declared), [-np.inf, np.inf], declared)
        self.channels = _new_channels(self._declared)
        self.screen, self.counters = new_screen(n), new_counters(n)
        self.verdicts = np.zeros((len(Verdicts._fields), n), np.int64)
        self._verdicts = Verdicts(*self.verdicts)
        self._verdicts.retracted_from[:] = NEVER
        self.encoded, self.any_reading = np.zeros(n), np.zeros(1, np.bool_)

    def encoding(self, row: Array, history: History, fills: Array, date_resets: Callable[[], None]) -> Steps:
        """Write `encoded` and `any_reading`. Infinities in `row` become NaN, and `fills` may change."""
        screen, verdicts, declared = self.screen, self._verdicts, self._declared
        step, day = history.view.steps, history.view.day
        yield call(screen_row, screen, declared, verdicts, step, row, self.encoded).then(partial(self._revise, history))
        yield call(
            _encode, self.channels, screen, self.counters, verdicts, declared, step, day, row, fills, self.encoded,
            self.any_reading,
        ).then(date_resets)  # fmt: skip

    def date_resets(self, time_of: Callable[..., datetime | None], period: float | None) -> None:
        """For a row at which a counter was reset. `time_of` takes a step and the period."""
        for c in np.flatnonzero(self.counters.schedules["noted"]):
            follow_calendar(self.counters.schedules[c], partial(time_of, period=period), period)

    def _revise(self, history: History) -> None:
        """Hand over the readings in doubt that have proved real, and forget first readings that have not."""
        cells = self.screen.channels
        for c in np.flatnonzero(cells["confirmed_from"] != NEVER).tolist():
            steps = np.arange(cells["confirmed_from"][c], history.steps)
            self.amend(
                history, c, steps, self.screen.withheld[c, : len(steps)], self.channels.kinds[c] not in (COUNTER, RATE)
            )
        for c in np.flatnonzero(cells["restarted"]).tolist():
            history.restart(c)
            fresh = (*_new_channels(self._declared[c : c + 1]), *new_counters(1))
            for own, new in zip((*self.channels, *self.counters), fresh, strict=True):
                own[c] = new[0]

    def amend(self, history: History, channel: int, steps: Array, readings: Array, trusted: bool = False) -> None:
        late.amend(
            history, channel, self.channels.kinds[channel], self.channels.offset[channel], steps, readings, trusted
        )

    def decoding(self, band: Array, history: History, decoded: Array) -> Steps:
        """Point, lower and upper as signals, (3, channels, horizon), to readings, (3, horizon, channels)."""
        steps, day = history.view.steps, history.view.day
        yield call(_decode, self.channels, self.screen, self.counters, self._bounds, steps, day, band, decoded)

    def mark_reported(self) -> None:
        """A retraction stands in the verdicts until this."""
        self._verdicts.retracted_from.fill(NEVER)

    def awaits_row(self, history: History) -> bool:
        """Whether even an empty row now says something: a channel is at rest, or a doubt is to be settled."""
        at_rest = sleep.any_at_rest(self.channels.sleep, self.channels.kinds, history.steps, history.day)
        return at_rest or bool(self._verdicts.doubtful.any())

    def asleep(self, step: int) -> Array:
        asleep = np.empty(len(self._declared), bool)
        sleep.find_asleep(self.channels.sleep, step, asleep)
        return asleep

    def error_values(self) -> dict[int, tuple[float, ...]]:
        outliers = self.screen.outliers
        found = {c: error_values.recognised(outliers[c]) for c in np.flatnonzero(outliers["sightings"].max(1) > 1)}
        return {int(c): values for c, values in found.items() if values}


def _new_channels(kinds: Array) -> Channels:
    n = len(kinds)
    return Channels(kinds.copy(), np.full(n, np.nan), np.zeros(n), np.zeros(n), np.zeros(n, ZEROS), sleep.new_sleep(n))


@kernel
def _encode(
    channels: Channels,
    screen: Screen,
    counters: Counters,
    verdicts: Verdicts,
    declared: Array,
    step: int,
    day: int,
    row: Array,
    fills: Array,
    signals: Array,
    any_reading: Array,
) -> bool:
    """Whether any counter was reset. `signals` holds the trusted readings at first."""
    any_reading[0] = any_reset = False
    for c in range(len(row)):
        reading, sleeper, missing = signals[c], channels.sleep[c], np.isnan(row[c])
        any_reading[0] |= not missing
        verdicts.reset[c], verdicts.asleep[c] = False, missing and is_asleep(sleeper, step)
        if not np.isnan(reading):
            note_reading(sleeper, channels.kinds[c], step, day, reading)
        elif missing and is_at_rest(sleeper, step):
            reading = 0.0 if channels.kinds[c] == GAUGE else channels.last[c]
        elif missing and may_be_at_rest(sleeper, channels.kinds[c], step, day):
            fills[c] = channels.offset[c]

        if declared[c] == GAUGE:
            counting = counts_like_one(counters, c, step, reading, channels.kinds[c] == COUNTER)
            channels.kinds[c] = COUNTER if counting else GAUGE
        kind = channels.kinds[c]
        if kind in (COUNTER, RATE):
            pace, counter = count(counters, screen, verdicts, c, step, day, reading), counters.channels[c]
            channels.last[c], signals[c] = counter.last, pace
            any_reset |= counters.schedules[c].noted
            if kind == COUNTER and not np.isnan(counter.last):
                channels.offset[c] = counter.total - counter.last
                signals[c] = np.nan if np.isnan(reading) else counter.total
        elif not np.isnan(reading):
            signals[c] = _signal(kind, reading, channels.last[c], channels.offset[c])
            if kind == ANGLE:
                reading %= TURN
                channels.offset[c] = TURN * np.rint((signals[c] - reading) / TURN)
            count_zeros(channels.zeros[c], channels.last[c], reading)
            channels.last[c] = reading

        doubt, channels.shift[c] = screen.channels[c], 0.0
        if doubt.doubt_from != NEVER and doubt.followed and kind != RATE:
            channels.shift[c] = _signal(kind, doubt.doubted, channels.last[c], channels.offset[c]) - fills[c]
    return any_reset


@kernel
def _signal(kind: int, reading: float, last: float, offset: float) -> float:
    if kind == STATE:
        return 1.0 if reading != 0 else 0.0
    if kind == ANGLE:
        reading %= TURN
        if abs(reading - last) > TURN / 2:
            reading += TURN if reading < last else -TURN
    return reading + offset


@kernel
def _decode(
    channels: Channels,
    screen: Screen,
    counters: Counters,
    bounds: Array,
    steps: int,
    day: int,
    band: Array,
    decoded: Array,
) -> None:
    step = steps - 1
    for c in range(len(bounds)):
        kind, last, shift, out = channels.kinds[c], channels.last[c], channels.shift[c], decoded[:, :, c]
        if kind == GAUGE and screen.channels[c].confirmed_from != NEVER:  # The blend has yet to see who lags behind.
            shift = last + channels.offset[c] - band[POINT, c, 0]
        for h in range(band.shape[2]):  # A reading in doubt is followed, and the interval spans both outcomes.
            out[POINT, h] = band[POINT, c, h] - channels.offset[c] + shift
            out[LOWER, h] = band[LOWER, c, h] - channels.offset[c] + min(shift, 0.0)
            out[UPPER, h] = band[UPPER, c, h] - channels.offset[c] + max(shift, 0.0)
        floor, forward = -np.inf, counters.channels[c].backward_until < step
        if kind == COUNTER:
            _decode_counter(counters.schedules[c], last + min(shift, 0.0), forward, step, out)
        elif kind == ANGLE:
            _decode_angle(min(bounds[c, 0], 0.0) if bounds[c, 0] > -TURN else 0.0, out)
        elif kind == RATE:
            floor = 0.0 if forward else floor
        elif kind == GAUGE and last >= 0 and channels.shift[c] >= 0:
            sleeper = channels.sleep[c]
            sleeps = sleeper.lowest == 0 and (has_habit(sleeper, step) or may_be_at_rest(sleeper, kind, step, day))
            floor = 0.0 if sleeps or rests_at_zero(channels.zeros[c]) else floor
        for h in range(band.shape[2]):
            if kind == GAUGE and is_dead_of_night(channels.sleep[c], step + h + 1):
                out[POINT, h] = out[LOWER, h] = 0.0
            out[UPPER, h] = max(out[UPPER, h], out[POINT, h])
            for part in range(len(out)):
                value = 1.0 * (out[part, h] > 0.5) if kind == STATE else out[part, h]
                out[part, h] = np.nan if np.isnan(last) else min(max(value, floor, bounds[c, 0]), bounds[c, 1])


@kernel
def _decode_counter(schedule: np.record, last: float, forward: bool, step: int, out: Array) -> None:
    """Keep a counter that only runs forward from falling, and start it again at each reset that is due."""
    due, floor, previous = schedule.due if schedule.cycle else np.inf, last, last
    taken_off = below_then = above_then = 0.0
    for h in range(out.shape[1]):
        point = previous = max(out[POINT, h], previous) if forward else out[POINT, h]
        below, above = max(point - out[LOWER, h], 0.0), max(out[UPPER, h] - point, 0.0)
        if step + h + 1 >= due:
            due, floor, taken_off = due + schedule.cycle, min(schedule.start, 0.0), point - schedule.start
            if h:
                below_then, above_then = below * np.sqrt(h / (h + 1)), above * np.sqrt(h / (h + 1))
        if below_then or above_then:  # What was uncertain before the reset has gone with it.
            below = np.sqrt(max(below**2 - below_then**2, below**2 / (h + 1)))
            above = np.sqrt(max(above**2 - above_then**2, above**2 / (h + 1)))
        point -= taken_off
        out[POINT, h], out[UPPER, h] = point, point + above
        out[LOWER, h] = min(max(point - below, floor), point) if forward else point - below


@kernel
def _decode_angle(start: float, out: Array) -> None:
    for h in range(out.shape[1]):
        below, above = min(out[POINT, h] - out[LOWER, h], TURN / 2), min(out[UPPER, h] - out[POINT, h], TURN / 2)
        point = start + (out[POINT, h] - start) % TURN % TURN  # Twice, as a tiny negative rounds up to a whole turn.
        out[POINT, h], out[LOWER, h], out[UPPER, h] = point, point - below, point + above
