"""A channel is unlike itself at this time of day: too high, too low, or too still.

The day is cut into slots. The mean of the last hours is compared with the same hours of each of the last four weeks'
days, and on a weekday with weekdays alone. Where the period is unknown or long, the model's season stands in for the
day. An input that is out of its own routine excuses the channels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamforecast.core.durations import DAY
from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Steps, call
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.signals import WILDEST
from streamforecast.monitor.table import SIGNAL, SUSPECT, records

SLOTS, FEWEST_SLOTS, DAYS = 48, 12, 28
LONGEST_PERIOD = DAY / FEWEST_SLOTS
KEPT = (DAYS + 1) * SLOTS
FEWEST_DAYS, FEWEST_ALIKE, MANY_ALIKE = 7, 4, 12
SHORT, LONG, HALF = 1 / 12, 1 / 3, 1 / 2  # Of a day.
# The distance from the range of earlier days, over that from their median to its end; and the log of a ratio of moves.
SHORT_LIMIT, LONG_LIMIT, STILL_LIMIT = 3.0, 1.2, 1.2
STILL_SPREAD = 0.6  # Of the first kind of distance, for moves.
FLOOR, NOISE_FLOOR, STILL_FLOOR = 0.1, 0.7, 0.02  # Of the channel's usual deviation, and of its usual move.
UNUSUAL_INPUT = 0.2  # Of those limits.
# How far a slot is from yesterday's, over how far it is from eight hours before. Beyond the first the limits on the
# level widen; beyond the second a season that the model found is no routine, and beyond the third neither is the day.
REGULAR, NO_SEASON, NO_ROUTINE, WIDENING = 0.5, 0.6, 0.9, 3.0
QUIET = 0.3  # Of the limits: a whole working day below it shows that a fault is over.
ACCEPT_DAYS = 4
REPEATS, REPEAT_DAYS = 3, 16  # So many like episodes in so many days are a habit.
LEVEL, MOVES = range(2)
NORMAL, HIGH, LOW, STILL, SHIFTED = range(5)
SEASON_EVERY = 16  # Steps between looks at the model's seasons.


class Slots(NamedTuple):
    stats: Array  # Records. `slot` counts from the epoch, and `fault` is the short mean when the flag was last earned.
    means: Array  # (channels, KEPT), a ring. They are measured from `origin`, to keep their precision.
    marks: Array  # What was wrong in each slot. Marked slots are no precedent.
    scratch: Array


def _days(size: int) -> Slots:
    clock = ("cycle", "slots", "slot", "filled", "sum", "count", "rival", "rival_rows")
    learned = ("centre", "deviation", "move", "misfit", "contrast")
    episode = ("wrong", "doubt", "opened", "fault", "calm", "quiet", "seen", "expected", "unusual")
    stats = records(size, *clock, *learned, *episode, origin=np.nan)
    return Slots(stats, np.full((size, KEPT), np.nan, np.float32), np.zeros((size, KEPT), np.int8), np.zeros(DAYS))


class RoutineDetector(Detector):
    kind = "anomaly"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._model, self._judged = context.model, self._judged & context.continuous
        self.days, self.inputs = _days(len(self._names)), _days(len(context.inputs))
        self.seasons = np.zeros(len(self._names))

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        yield call(_wants_seasons, row.period, row.step).then(self._look_at_seasons)
        learned, when = (self.days, self.inputs, self.seasons), (row.local_time, row.period, row.step)
        yield call(_step, self.flags, *learned, self._judged, row.table, row.inputs, when).then(raised)

    def _look_at_seasons(self) -> None:
        self.seasons[:] = self._model.seasons[:, 0]

    def describe(self, c: int, now: Moment) -> Description:
        stat, name = self.days.stats[c], self._names[c]
        seen, expected = float(stat["seen"]), float(stat["expected"])
        how = ("", "high", "low", "hardly moving")[int(stat["wrong"])]
        message = "{} is {} for this {}: it is at {}, where about {} is usual"
        time = "time of day" if 0 < (now.period or 0) <= LONGEST_PERIOD else "point of its cycle"
        return Description(message.format(name, how, time, *figures(seen, expected)), expected, seen)

    def accept(self) -> None:
        for c in np.flatnonzero(self.flags["since"] >= 0):
            self.days.marks[c][self.days.marks[c] == self.days.stats["wrong"][c]] = NORMAL
        self.days.stats["wrong"] = NORMAL
        super().accept()


@kernel
def _wants_seasons(period: float, step: int) -> bool:
    return not 0 < period <= LONGEST_PERIOD and step % SEASON_EVERY == 0


@kernel
def _step(
    flags: Array,
    days: Slots,
    inputs: Slots,
    seasons: Array,
    judged: Array,
    table: Array,
    values: Array,
    when: tuple[float, float, int],
) -> bool:
    local_time, period, step = when
    day = DAY / period if 0 < period <= LONGEST_PERIOD else 0.0
    dated = day > 0 and not np.isnan(local_time)
    position = local_time / period if dated else float(step)
    excused, raised = False, False
    for i in range(len(values)):
        stat = inputs.stats[i]
        if _slot_ended(inputs, i, day, position):
            unusual = _examine(inputs, i, dated, False)[0] > UNUSUAL_INPUT
            stat.unusual = LONG * stat.slots if unusual else max(stat.unusual - 1, 0)
        _take(inputs, i, clip(values[i], WILDEST) if np.isfinite(values[i]) else np.nan, position)
        excused |= stat.unusual > 0
    for c in range(len(flags)):
        if judged[c]:
            if _slot_ended(days, c, day or _cycle(days.stats[c], seasons[c]), position):
                regular = days.stats[c].misfit < (NO_ROUTINE if day else NO_SEASON) * days.stats[c].contrast
                shifted = table[SUSPECT, c] == 1  # That has its alert.
                _judge(flags[c], days, c, dated, excused or shifted or not regular, step)
                if shifted and not days.stats[c].wrong:
                    days.marks[c, int(days.stats[c].slot) % KEPT] = SHIFTED
            _take(days, c, table[SIGNAL, c], position)
            flags[c].value = flags[c].value if np.isnan(table[SIGNAL, c]) else table[SIGNAL, c]
            flags[c].since = flags[c].since if days.stats[c].wrong else -1
            raised |= flags[c].since >= 0
    return raised


@kernel
def _cycle(stat: np.record, season: float) -> float:
    """Another season must last for a while, as the change costs all that is known. A multiple is no other season."""
    if not stat.cycle:
        return season if season >= FEWEST_SLOTS else 0.0
    other = season >= FEWEST_SLOTS and season % stat.cycle != 0 and not stat.wrong
    stat.rival, stat.rival_rows = season, stat.rival_rows + 1 if other and season == stat.rival else 0
    return season if stat.rival_rows > min(stat.filled / stat.slots * stat.cycle / 2, 2 * season) else stat.cycle


@kernel
def _slot_at(stat: np.record, position: float) -> float:
    return np.floor(position * stat.slots / stat.cycle + 1e-6)


@kernel
def _slot_ended(days: Slots, c: int, cycle: float, position: float) -> bool:
    """If so, store its mean. The hour that is repeated when the clocks go back joins the slot before it."""
    stat = days.stats[c]
    if cycle != stat.cycle or (cycle and _slot_at(stat, position) < stat.slot - stat.slots):
        days.means[c], days.marks[c] = np.nan, NORMAL
        stat.cycle, stat.slots = cycle, min(np.floor(cycle), SLOTS)
        stat.slot = _slot_at(stat, position) if cycle else 0.0
        stat.filled = stat.sum = stat.count = stat.wrong = 0
    if not cycle or not stat.count or _slot_at(stat, position) <= stat.slot:
        return False
    mean, previous = stat.sum / stat.count, days.means[c, int(stat.slot - 1) % KEPT]
    days.means[c, int(stat.slot) % KEPT], days.marks[c, int(stat.slot) % KEPT] = mean, stat.wrong
    stat.filled += 1
    if not stat.wrong:
        rate = 1 / min(stat.filled, DAYS * stat.slots)
        wild = 20 * stat.deviation if stat.filled > stat.slots and stat.deviation > 0 else np.inf
        stat.centre += rate * clip(mean - stat.centre, wild)
        stat.deviation += rate * (min(abs(mean - stat.centre), wild) - stat.deviation)
        yesterday = days.means[c, int(stat.slot - stat.slots) % KEPT]
        earlier = days.means[c, int(stat.slot - _width(stat, LONG)) % KEPT]
        if not np.isnan(yesterday + earlier):
            stat.misfit += rate * (min(abs(mean - yesterday), wild) - stat.misfit)
            stat.contrast += rate * (min(abs(mean - earlier), wild) - stat.contrast)
        stat.move += 0.0 if np.isnan(previous) else rate * (min(abs(mean - previous), wild) - stat.move)
    return True


@kernel
def _take(days: Slots, c: int, value: float, position: float) -> None:
    stat = days.stats[c]
    if not stat.cycle:
        return
    slot = _slot_at(stat, position)
    if slot > stat.slot:
        for passed in range(int(max(stat.slot + 1, slot - KEPT)), int(slot) + 1):
            days.means[c, passed % KEPT], days.marks[c, passed % KEPT] = np.nan, NORMAL
        stat.slot, stat.sum, stat.count = slot, 0, 0
    if not np.isnan(value):
        stat.origin = value if np.isnan(stat.origin) else stat.origin
        stat.sum, stat.count = stat.sum + (value - stat.origin), stat.count + 1


@kernel
def _window(days: Slots, c: int, last: int, width: int, feature: int, marked: bool) -> float:
    """The mean level, or the log of the mean move, in the slots up to `last`. NaN if too few of them count."""
    means, total, count, at = days.means[c], 0.0, 0, last % KEPT
    for _ in range(width):
        before = at - 1 if at else KEPT - 1
        value = means[at] if feature == LEVEL else abs(means[at] - means[before])
        if not np.isnan(value) and (marked or not days.marks[c, at]):
            total, count = total + value, count + 1
        at = before
    if count < 0.9 * width:
        return np.nan
    return total / count if feature == LEVEL else np.log(total / count + STILL_FLOOR * days.stats[c].move + 1e-300)


@kernel
def _compare(days: Slots, c: int, share: float, feature: int, dated: bool) -> tuple[float, float, float, float]:
    """The latest window, and the lowest, median and highest of those on like days; NaN if they are too few."""
    stat, past, count = days.stats[c], days.scratch, 0
    slot, slots, width = int(stat.slot), int(stat.slots), _width(stat, share)
    working = dated and _on_weekdays(slot, width, slots)
    for back in range(1, DAYS + 1):
        if working and not _on_weekdays(slot - back * slots, width, slots):
            continue
        value, at = _window(days, c, slot - back * slots, width, feature, False), count
        if not np.isnan(value):
            while at and past[at - 1] > value:
                past[at], at = past[at - 1], at - 1
            past[at], count = value, count + 1
    now = _window(days, c, slot, width, feature, stat.wrong > 0)
    if count < FEWEST_ALIKE:
        return now, np.nan, np.nan, np.nan
    widening = (past[count - 1] - past[0]) * 8 / count**2 * (feature == LEVEL)  # Few days understate the range.
    lowest = past[1 if feature == MOVES and count > MANY_ALIKE else 0]  # One still day must not excuse the next.
    return now, lowest - widening, past[count // 2], past[count - 1] + widening


@kernel
def _width(stat: np.record, share: float) -> int:
    return max(round(share * stat.slots), 2)


@kernel
def _on_weekdays(last: int, width: int, slots: int) -> bool:
    return (last // slots + 3) % 7 < 5 and ((last - width) // slots + 3) % 7 < 5  # Day 0 was a Thursday.


@kernel
def _examine(days: Slots, c: int, dated: bool, widened: bool) -> tuple[float, int, float]:
    """The largest excess, what it shows, and over which share of a day."""
    stat, found = days.stats[c], (0.0, NORMAL, SHORT)
    if stat.filled < FEWEST_DAYS * stat.slots:
        return found
    widening = 1 + WIDENING * max(stat.misfit / (stat.contrast + 1e-300) - REGULAR, 0.0) * widened
    for share, limit in ((SHORT, SHORT_LIMIT * widening), (LONG, LONG_LIMIT)):
        now, low, usual, high = _compare(days, c, share, LEVEL, dated)
        width = _width(stat, share)
        move = np.exp(_window(days, c, int(stat.slot), width, MOVES, True))  # A steady excess is no noise.
        move = move if widened and move < stat.move else stat.move
        floor = FLOOR * stat.deviation + NOISE_FLOOR * move / np.sqrt(width) + 1e-30
        for wrong, edge, side in ((HIGH, high, 1), (LOW, low, -1)):
            excess = side * (now - edge) / (abs(edge - usual) + floor) / (limit * widening)
            if excess > found[0]:
                found = excess, wrong, share
    now, low, usual, _ = _compare(days, c, HALF, MOVES, dated)
    excess = (low - now) / max(STILL_LIMIT, STILL_SPREAD * (usual - low) * widened)
    return (excess, STILL, HALF) if excess > found[0] else found


@kernel
def _judge(flag: np.record, days: Slots, c: int, dated: bool, excused: bool, step: int) -> None:
    """A fault is over only when the channel is normal at a time when the fault would show: not at night, for solar."""
    stat, marks = days.stats[c], days.marks[c]
    slot, slots = int(stat.slot), int(stat.slots)
    excess, wrong, share = _examine(days, c, dated, True)
    if not stat.wrong:
        stat.doubt = stat.doubt + 1 if excess > 1 and not excused else 0
        if stat.doubt > 1:  # For one slot it may only be early or late.
            level, _, usual, _ = _compare(days, c, share, LEVEL, dated)
            stat.seen, stat.expected = level + stat.origin, usual + stat.origin
            stat.fault = _window(days, c, slot, _width(stat, share), MOVES if wrong == STILL else LEVEL, True)
            stat.wrong, stat.opened, stat.calm, stat.quiet, stat.doubt = wrong, slot, 0, 0, 0
            flag.since = max(step - int(_width(stat, share) * stat.cycle / slots / 2), 0)
            flag.excess, flag.side = excess, np.sign(level - usual)
            for back in range(_width(stat, share) + 1):
                marks[(slot - back) % KEPT] = wrong
        return

    flag.excess, side = excess, 1 if stat.wrong == HIGH else -1
    now, low, usual, high = _compare(days, c, SHORT, MOVES if stat.wrong == STILL else LEVEL, dated)
    edge = high if side > 0 else low
    clear = STILL_LIMIT if stat.wrong == STILL else FLOOR * stat.deviation
    if side * (stat.fault - usual) > max(side * (edge - usual) / 2, clear):
        back = side * (now - edge) <= 0 and abs(now - usual) < abs(now - stat.fault)
        stat.calm = stat.calm + 1 if back or side * (now - usual) < 0 else 0
    lasting = slot - stat.opened > ACCEPT_DAYS * slots
    stat.quiet = 0 if excess > QUIET else stat.quiet + (not dated or _on_weekdays(slot, 0, slots))
    if stat.calm < _width(stat, SHORT) and stat.quiet < slots and not lasting:
        return
    repeats = 1
    for at in range(slot - REPEAT_DAYS * slots, int(stat.opened) - slots):
        repeats += marks[at % KEPT] == stat.wrong and marks[(at + 1) % KEPT] != stat.wrong
    if lasting or repeats >= REPEATS:
        flag.accepted = step
        for at in range(KEPT):
            marks[at] *= marks[at] != stat.wrong
    stat.wrong = NORMAL
