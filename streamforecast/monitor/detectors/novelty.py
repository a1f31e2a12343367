"""A channel does something that it has never done: a spike, a burst or a jump, beyond all that came before.

A record counts only if it is set suddenly, since what drifts sets records all the time. The range that is known grows
by a bounded factor at each alert, so one glitch blinds nothing, and what keeps coming becomes a habit. A clear jump is
followed until it is undone, as no chart may see it among the channel's swings.
"""

from collections.abc import Callable

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Steps, call
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors.base import Context, Detector, Measurement
from streamforecast.monitor.detectors.charts import LONG_GAP, REMNANT, gap, median, push, windows
from streamforecast.monitor.ledger import Description, Finding, Moment
from streamforecast.monitor.table import (
    AGE,
    EXPLAINED,
    HABIT,
    IGNORED,
    RESIDUAL,
    SIGNAL,
    SUSPECT,
    TOLERANCE,
    WARM_UP,
    records,
)

SPANS = (1.0, 4.0, 16.0, 1.0)  # Of the reading, its means, and the size of its jumps.
JUMP = 3
SUDDEN = (7.0, 5.5, 5.0, 7.0)  # In usual moves over two to four spans.
MARGINS = (0.25, 0.12, 0.12, 0.2)  # Of the known range, by which a record must be broken.
YOUTH = 60.0  # After so many changes of the reading both margins are still twice as wide.
MULTIPLICITY = 0.2  # More channels have more chances: SUDDEN grows by this share, times the log of their number.
GAUSSIAN = 4.0  # In usual moves: as far as Gaussian noise goes.
HEAVY_TAILS = 4.0  # Noise that spikes further, both up and down, adds so many times the difference to what is sudden.
CLEAR, CLEAR_MARGIN = 6.0, 3.0  # A clear jump, in usual ones; and in what the largest has had beyond GAUSSIAN.
FIRST_ROWS = 32  # They set the range, whatever they hold.
GROWTH, FIRST_GROWTH = 1.5, 6.0  # The second holds in the warm-up.
MEMORY, RANGE_MEMORY = 2000.0, 100_000.0
BRIEF = 3  # An event that is over after so many rows was a spike.
CALM = 8  # Rows inside the range that end an event.
LONGEST = 24  # After so many rows it is no event but a shift, which other detectors follow.
LONGEST_SWING = 750.0  # Rows for which a channel's own swings may seem to undo a jump of their size.
SMALL_SWING = 0.25  # Of a jump: smaller swings cannot seem to undo it.
FAR_OUT = 1.25  # In ranges of the slowest mean: a jump back from there is the end of a burst, and no news.
WILD = 3.0  # In ranges from the centre: the most that a reading counts for in a mean.


class NoveltyDetector(Detector):
    kind = "anomaly"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        size, self._judged = len(self._names), self._judged & context.continuous
        self.recent = windows(size)
        # `up` and `down` are the largest lone spikes. `before` and `peak` are in the channel's units. `start` is the
        # residual from which it made its `jump`, and `back` counts the rows nearer to that again. The latest event is
        # `shared` while a shift that overlapped it is open.
        readings = ("seen", "step", "gap", "resumed", "unbroken", "settling", "tolerance", "changes", "up", "down")
        event = ("rows", "calm", "brief", "told", "shared", "jump", "back", "start", "before", "peak")
        self.events = records(size, *readings, *event, pace=1, quantum=np.inf)
        # `new_` and `old_` are the extremes of the two blocks not yet learned, which began at `lagged` and `older`.
        blocks = ("rows", "new_high", "new_low", "old_high", "old_low", "lagged", "older")
        # `full` is the level with no reading clipped, and `top` and `bottom` are its extremes in the latest event.
        reach = ("full", "top", "bottom")
        self.ranges = records((size, len(SPANS)), "level", "centre", "high", "low", "move", *blocks, *reach)

    def calls(self, row: Measurement, raised: Callable[[], object]) -> Steps:
        learned = self.events, self.ranges, self.recent
        yield call(_step, self.flags, *learned, self._judged, row.table, row.step, row.patience, row.settling).then(
            raised
        )

    def findings(self) -> list[Finding]:
        spikes = {self._names[c] for c in np.flatnonzero(self.events["brief"])}
        return [each._replace(severity="info") if each.channel in spikes else each for each in super().findings()]

    def describe(self, c: int, now: Moment) -> Description:
        seen, expected = float(self.events["peak"][c]), float(self.events["before"][c])
        expected *= abs(expected) > 1e-6 * abs(seen)  # A mean only approaches 0.
        did = "spiked to" if self.events["brief"][c] else "moved to"
        message = "{} has {} {} from about {}, as it never has before"
        return Description(message.format(self._names[c], did, *figures(seen, expected)), expected, seen)

    def accept(self) -> None:
        """Also where a change has begun that would raise the flag in a few rows: it counts as after an outage."""
        for c in np.flatnonzero(self.events["rows"]):
            _end(self.flags[c], self.events[c], self.ranges[c], True)
        means = self.ranges[:, 1]
        moving = abs(means["level"] - means["centre"]) > (means["high"] - means["low"]) / 4
        self.events["resumed"][moving] = self.events["seen"][moving]


@kernel
def _step(
    flags: Array,
    events: Array,
    ranges: Array,
    recent: Array,
    judged: Array,
    table: Array,
    step: int,
    patience: float,
    settling: bool,
) -> bool:
    raised, multiplicity = False, 1 + MULTIPLICITY * np.log(len(flags))
    for c in range(len(flags)):
        flag, event, r, value = flags[c], events[c], recent[c], table[RESIDUAL, c]
        if judged[c] and table[AGE, c] and not np.isnan(value):
            event.gap, event.settling, event.tolerance = gap(event, step), settling, table[TOLERANCE, c]
            if event.gap > LONG_GAP:
                event.resumed = event.seen
            event.unbroken = event.unbroken + 1 if event.gap < 2.5 else 0
            push(r, value, event.resumed == event.seen)
            event.seen, event.step, flag.value = event.seen + 1, step, table[SIGNAL, c]
            event.quantum = min(event.quantum, abs(value - r[1])) if value != r[1] else event.quantum
            event.changes += ((value != r[1]) - event.changes) / min(event.seen, MEMORY)
            if event.seen > IGNORED:
                _judge(flag, event, ranges[c], r, table[EXPLAINED, c], patience, multiplicity)
        if event.rows and (event.settling or table[SUSPECT, c] == 1):  # A shift has its own alert.
            flag.since, event.told = -1, 1
        if event.shared and table[HABIT, c] == 1:  # What was accepted as a shift must not come back as a novelty.
            for known in ranges[c]:
                known.high, known.low = max(known.high, known.top), min(known.low, known.bottom)
        event.shared = table[SUSPECT, c] == 1 and (event.shared > 0 or event.rows > 0)
        raised |= flag.since >= 0
    return raised


@kernel
def _judge(
    flag: np.record, event: np.record, ranges: Array, r: Array, explained: float, patience: float, multiplicity: float
) -> None:
    now, before = median(r[0], r[1], r[2]), median(r[3], r[4], r[5])
    age, excess, lead, jump = event.seen - IGNORED, 0.0, 0, 0.0
    centre, reach = (ranges[0].high + ranges[0].low) / 2, WILD * (ranges[0].high - ranges[0].low) * (age > FIRST_ROWS)
    tails = HEAVY_TAILS * max(min(event.up, event.down) - GAUSSIAN * ranges[0].move, 0.0)
    for i in range(len(SPANS)):
        known, value = ranges[i], abs(now - before) * (event.unbroken >= len(r)) if i == JUMP else r[0]
        span = min(SPANS[i], max(SPANS[i] / event.gap, SPANS[1]), age, event.seen - event.resumed)
        known.full += (value - known.full) / span
        if SPANS[i] > 1 and reach > 0 and event.seen - event.resumed > FIRST_ROWS:
            value = centre + clip(value - centre, reach)
        known.level += (value - known.level) / span  # A reading after a gap stands for the rows that it missed.
        known.new_high, known.new_low = max(known.new_high, known.level), min(known.new_low, known.level)
        if age <= FIRST_ROWS:
            _start(known, age)
        elif event.seen - event.resumed <= FIRST_ROWS:  # After an outage it may be anywhere.
            known.high, known.low = max(known.high, known.level), min(known.low, known.level)
        elif i != JUMP or not _is_return(ranges[2], before, now):
            each = _excess(known, i, event, multiplicity, tails)
            excess, lead = max(each, excess), i if each > excess else lead
            jump = now - before if i == JUMP and each > 1 and _is_clear(known) else 0.0
    fading = 1 - 1 / RANGE_MEMORY
    event.up, event.down = max(fading * event.up, r[1] - now), max(fading * event.down, now - r[1])

    if not event.rows and excess > 1:
        reached, event.start = (now, before) if lead == JUMP else (ranges[lead].level, ranges[2].older)
        flag.side, flag.excess = np.sign(reached - event.start), excess
        event.before, event.peak, event.calm = event.start + explained, flag.value, 0
    if event.rows or excess > 1:
        for known in ranges:
            known.top = max(known.top, known.full) if event.rows else known.full
            known.bottom = min(known.bottom, known.full) if event.rows else known.full
        flag.excess = max(flag.excess, excess)
        if not event.jump and jump * flag.side > 0 and event.seen - event.rows > WARM_UP and not event.told:
            event.jump, event.start, event.back = jump, before, 0
        if not (event.jump and _undo_jump(flag, event, ranges, before, now)):
            _proceed(flag, event, ranges, now, patience)
    elif age > FIRST_ROWS:
        for i in range(len(SPANS)):
            _learn(ranges[i], i, age)


@kernel
def _is_return(slowest: np.record, before: float, now: float) -> bool:
    was = before - slowest.centre
    usual = FAR_OUT * (slowest.low - slowest.centre) < was < FAR_OUT * (slowest.high - slowest.centre)
    return not usual and abs(now - slowest.centre) < abs(was)


@kernel
def _is_clear(jumps: np.record) -> bool:
    """Loads and weather make far larger jumps than their usual ones, and may never take one back."""
    noise = GAUSSIAN * jumps.move
    return jumps.level > max(CLEAR * jumps.move, noise + CLEAR_MARGIN * (jumps.high - noise))


@kernel
def _undo_jump(flag: np.record, event: np.record, ranges: Array, before: float, now: float) -> bool:
    """End the event if the channel has jumped back, or has been back for longer than its own swings would explain."""
    size, left = abs(event.jump), (now - event.start) / event.jump
    swing, remnant = (ranges[1].high - ranges[1].low) / 2 / size, REMNANT * abs(event.peak - event.before) / size
    event.back = event.back + 1 if left < max(0.5, remnant) else 0
    fall = (before - now) * flag.side / size
    jumped = fall > min(max(ranges[JUMP].high / size, 0.5), 0.75) and left < 0.5 + swing / SMALL_SWING
    if not jumped and event.back <= LONGEST_SWING * min(swing, 1.0) ** 4:
        return False
    accepted = event.step if not jumped and swing > SMALL_SWING else flag.accepted  # Nothing shows that it is over.
    _end(flag, event, ranges, event.told > 0 and event.rows > LONGEST)
    for i in range(JUMP):  # It has gone on swinging meanwhile.
        known = ranges[i]
        known.level, known.high, known.low = now, max(known.high, now), min(known.low, now)
        _discard(known)
    event.unbroken, flag.accepted = 0, accepted
    return True


@kernel
def _proceed(flag: np.record, event: np.record, ranges: Array, now: float, patience: float) -> None:
    """In the warm-up, a move that lasts may be a machine's start. One that is soon over is told, if it was large."""
    event.rows += 1
    event.peak = flag.value if (flag.value - event.peak) * flag.side > 0 else event.peak
    inside = ranges[0].low <= ranges[0].level <= ranges[0].high and ranges[1].low <= ranges[1].level <= ranges[1].high
    event.calm = event.calm + 1 if inside and not event.jump else 0
    over = abs(flag.value - event.before) < abs(event.peak - event.before) / 3
    news = event.seen - event.rows >= WARM_UP or (over and flag.excess > WARM_UP / event.seen)
    if news and event.rows >= BRIEF and flag.since < 0 and (event.jump or not event.told):
        flag.since, event.brief = event.step - event.rows + 1, over and not event.told
    lasting = not event.calm and event.rows > (patience if event.jump else LONGEST)
    if event.calm >= CALM or lasting:
        stayed = abs(now - ranges[2].full) < abs(now - ranges[2].centre) / 2  # Or it is the last of several bursts.
        for i in range(1, JUMP * (lasting and stayed)):  # The means have seen only a part of it.
            ranges[i].level = now
        _end(flag, event, ranges, lasting or (event.told > 0 and event.rows > LONGEST))


@kernel
def _start(known: np.record, age: float) -> None:
    y = known.level
    known.centre += (y - known.centre) / age
    known.move += (abs(y - known.centre) - known.move) / age
    known.high, known.low = (y, y) if age == 1 else (max(known.high, y), min(known.low, y))
    _discard(known)


@kernel
def _excess(known: np.record, i: int, event: np.record, multiplicity: float, tails: float) -> float:
    """The lesser of how far beyond the range and how sudden, each as a multiple of what it takes."""
    above = known.level > known.high
    if not above and (i == JUMP or known.level >= known.low):
        return 0.0
    activity = event.changes + 1 / MEMORY  # What seldom moves shows its range slowly, and moves further when it does.
    edge, caution = known.high if above else known.low, 1 + YOUTH / ((event.seen - IGNORED) * activity)
    usual = known.move / np.sqrt(activity)
    last_digit = 1.5 * event.quantum / np.sqrt(SPANS[i]) if event.quantum < np.inf else 0.0
    margin = max(MARGINS[i] * caution * abs(edge - known.centre), last_digit, event.tolerance, 1e-12 * abs(edge))
    sudden = SUDDEN[i] * np.sqrt(caution) * multiplicity * usual + (0.0 if i == JUMP else tails / SPANS[i])
    return min(abs(known.level - edge) / margin, _move(known, i) / (sudden + 1e-300), 1e6)


@kernel
def _move(known: np.record, i: int) -> float:
    return known.level if i == JUMP else abs(known.level - known.older)


@kernel
def _learn(known: np.record, i: int, age: float) -> None:
    known.centre += (min(max(known.level, known.low), known.high) - known.centre) / min(age, MEMORY)
    known.move += (min(_move(known, i), known.high - known.low) - known.move) / min(age / 2, MEMORY)
    known.rows += 1
    if known.rows > 2 * SPANS[i]:
        known.high = max(known.high - (known.high - known.centre) * known.rows / RANGE_MEMORY, known.old_high)
        known.low = min(known.low + (known.centre - known.low) * known.rows / RANGE_MEMORY, known.old_low)
        known.old_high, known.old_low, known.older = known.new_high, known.new_low, known.lagged
        known.new_high = known.new_low = known.lagged = known.level
        known.rows = 0


@kernel
def _end(flag: np.record, event: np.record, ranges: Array, lasting: bool) -> None:
    familiar, young = True, event.settling or event.seen <= WARM_UP
    growth = FIRST_GROWTH if young else GROWTH
    sustained, readings = event.rows > CALM + 2 * BRIEF, ranges[0]
    whole = lasting or (young and sustained)  # In the warm-up, what is no spike shows the range.
    middle, wild = (readings.high + readings.low) / 2, WILD * (readings.high - readings.low)
    rose = sustained and max(readings.new_high, readings.old_high) > middle + wild
    fell = sustained and min(readings.new_low, readings.old_low) < middle - wild
    for known in ranges:
        high, low = max(known.new_high, known.old_high, known.level), min(known.new_low, known.old_low, known.level)
        if not whole and known.high > known.low:
            reach = growth * (known.high - known.centre), growth * (known.centre - known.low)
            familiar &= high <= known.centre + reach[0] and low >= known.centre - reach[1]
            high, low = min(high, known.centre + reach[0]), max(low, known.centre - reach[1])
        known.high, known.low = max(known.high, high), min(known.low, low)
        if not lasting:
            known.level = min(max(known.level, (known.low + known.centre) / 2), (known.high + known.centre) / 2)
        _discard(known)
    for i in range(1, JUMP):  # The means took such readings for less than they were.
        mean = ranges[i]
        mean.high = max(mean.high, min(mean.top, readings.high)) if rose else mean.high
        mean.low = min(mean.low, max(mean.bottom, readings.low)) if fell else mean.low
    flag.since, flag.accepted = -1, event.step if familiar and flag.since >= 0 else flag.accepted
    event.rows = event.brief = event.told = event.jump = 0


@kernel
def _discard(known: np.record) -> None:
    known.new_high = known.new_low = known.old_high = known.old_low = known.lagged = known.older = known.level
    known.full = known.level
