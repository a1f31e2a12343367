"""An anomaly: a channel has left its normal level, grown noisier, or jumped as it never has.

This looks at the rows, not at the forecast, which would soon adapt to a fault. During an episode, while its flag is
raised, a channel learns no habits.
"""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model.prepare.kinds import STATE
from streamforecast.monitor.alerts import figures
from streamforecast.monitor.detectors import charts, cycles, jumps
from streamforecast.monitor.detectors.base import (
    ACCEPT_AFTER,
    ACCEPTED,
    CHANGED,
    IGNORED,
    UNCHANGED,
    WARM_UP,
    Detector,
    Observation,
    Setup,
    records,
)
from streamforecast.monitor.ledger import Description, Moment
from streamforecast.monitor.report import SIGNAL

SPANS = (4.0, 16.0, 64.0, 12.0)  # Three charts on the level, finest first, and one on the noise, which must double.
FLOORS = (1.2, 0.9, 0.9, 0.8)  # In usual steps: a change that is lost in the noise is not worth an alert.
NOISE = 3
GRACE = 48  # Rows after a switch of a state channel in which changes are learned, not reported.
GRACED = 6  # Recent switches, after which their effects are habits and need no grace.
LONG_GAP = 12
FAR_OUT = 2.5  # In usual deviations: further than a regular swing goes.
TOGETHER = 200  # Channels that move within so many steps have one cause, and one alert. Heat, for one, lags.
SETTLED = 48  # Rows at the former level that end an episode.
LONG_CALM = 750  # A jump that is small beside the channel's swings may seem undone for half a day of minutes.


class AnomalyDetector(Detector):
    kind = "anomaly"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        kinds = setup.kinds
        self._switches = kinds == STATE
        self.recent = np.zeros((len(kinds), 2 * jumps.SIDE))
        self.paces = jumps.paces(len(kinds))
        self.bank = charts.bank(len(kinds), SPANS)
        # `raised` counts the episode's rows. If it began with a jump, `judge` is the chart that can see it undone.
        # `former` was the normal level before the last episode, and `homed` counts the rows back there.
        zeros = ("switches", "grace", "raised", "since", "jump", "judge", "before", "calm", "homed", *cycles.FIELDS)
        self.episodes = records(len(kinds), former=np.nan, **dict.fromkeys(zeros, 0))

    def step(self, row: Observation) -> bool:
        outcome = _step(self.episodes, self.paces, self.bank, self.recent, self._switches, row.table, row.step)
        return self._mirror(self.episodes, outcome, row)

    def accept(self) -> None:
        """Also where a change has begun that would raise the flag in a few rows. What recurs becomes a habit."""
        super().accept()
        for c in np.flatnonzero(self.episodes["raised"] + self.bank["doubt"].sum(1)):
            episode = self.episodes[c]
            _end(episode, self.paces[c], self.bank[c], bool(episode["raised"]) and cycles.recurs(episode))
            self.bank["side"][c] = 0

    def describe(self, c: int, now: Moment) -> Description:
        bank, episode, seen = self.bank[c], self.episodes[c], float(np.median(self.recent[c, :3]))
        expected = float(bank["baseline"][bank["raised"][:NOISE].astype(bool).argmax()])
        if episode["jump"] and episode["raised"] == 1 and not bank["raised"][0]:
            expected = seen - float(episode["jump"])
        message = "{} has left its normal behaviour: it is at {}, where about {} was expected"
        if bank["raised"][NOISE] and not bank["raised"][:NOISE].any():
            seen, expected = float(bank["level"][NOISE]), float(bank["baseline"][NOISE])
            message = "{} has grown noisier: it moves by {} a step, where {} is normal"
        return Description(message.format(self._names[c], *figures(seen, expected)), expected, seen)


@kernel
def _step(episodes: Array, paces: Array, bank: Array, recent: Array, switches: Array, table: Array, step: int) -> int:
    outcome, switched, cause = UNCHANGED, False, np.inf
    for c in range(len(episodes)):
        if switches[c] and not np.isnan(table[SIGNAL, c]):
            switched |= table[SIGNAL, c] != recent[c, 0]
            recent[c, 0] = table[SIGNAL, c]
    for c in range(len(episodes)):
        episode, pace, value = episodes[c], paces[c], table[SIGNAL, c]
        episode.switches = episode.switches * (1 - 1 / charts.MEMORY) + switched
        episode.grace = GRACE if switched and episode.switches < GRACED else max(episode.grace - 1, 0)
        if switches[c] or np.isnan(value):
            continue
        if step - pace.step > LONG_GAP and not episode.raised:
            _resume(bank[c], recent[c], value)
        jumps.push(pace, recent[c], value, step)
        if episode.raised:
            outcome = max(outcome, _follow(episode, pace, bank[c], recent[c], step))
            cause = cause if episode.raised else min(cause, episode.since)
        elif pace.seen > IGNORED:
            outcome = max(outcome, _look_out(episode, pace, bank[c], recent[c], step))
    for c in range(len(episodes)):  # What followed a change that is now over, and is mostly undone, ends with it.
        followed = episodes[c].raised > 0 and cause < episodes[c].since <= cause + TOGETHER
        if followed and _mostly_undone(episodes[c], bank[c, 0]):
            _end(episodes[c], paces[c], bank[c], False)
    return outcome


@kernel
def _resume(bank: Array, recent: Array, value: float) -> None:
    """After an outage, a channel that wanders may be anywhere. A steady one should be where it was."""
    recent[:] = value
    for i in range(0 if charts.wanders(bank[0]) else 1, NOISE):
        charts.restart(bank[i])


@kernel
def _look_out(episode: np.record, pace: np.record, bank: Array, recent: Array, step: int) -> int:
    """Learn from a row, unless it starts an episode."""
    judging, jump = pace.seen > WARM_UP and not episode.grace, jumps.find(pace, recent)
    level, roughness, least = jumps.despiked(pace, recent), jumps.roughness(recent), jumps.least_change(pace)
    for i in range(len(bank)):
        chart = bank[i]
        deviation = charts.follow(chart, roughness if i == NOISE else level, True, step)
        excess = deviation if i == NOISE else abs(deviation)
        floor = max(FLOORS[i] * pace.usual, max(chart.baseline, jumps.last_digit(pace)) if i == NOISE else least)
        if not judging:
            charts.tolerate(chart, excess)
        elif not episode.raised and excess > max(chart.threshold, floor):
            episode.raised, episode.since = 1, chart.since
            charts.lift(chart, deviation)
    if bank[0].age == charts.AFTERMATH and abs(bank[0].baseline - episode.former) < bank[0].largest / 4:
        episode.former = np.nan  # It came back, so there is no other level to return to.
    if episode.grace == 1 and abs(level - bank[0].baseline) > jumps.SIGMAS * pace.usual:
        for i in range(1, NOISE):  # The slower bank have yet to see the whole change.
            charts.restart(bank[i])
    if judging and jumps.is_unheard_of(pace, jump) and not _is_return(bank[0], recent[jumps.SIDE], jump):
        episode.raised, episode.since, pace.pending = 1, step - jumps.SIDE + 1, jump
    if not episode.raised:
        jumps.learn(pace, recent, jump, judging and 0 < bank[NOISE].doubt <= charts.DOUBT)
        return UNCHANGED
    _note_jump(episode, bank, pace.pending if abs(pace.pending) > jumps.SPIKE * pace.usual else jump)
    pace.pending = 0
    for chart in bank:
        charts.discard(chart)
        chart.largest = 0
    return CHANGED


@kernel
def _is_return(finest: np.record, start: float, jump: float) -> bool:
    """Whether a jump leads from far out to somewhere nearer normal, as at the end of a burst."""
    deviation = start - finest.baseline
    return abs(deviation) > max(FAR_OUT * np.sqrt(finest.square), abs(deviation + jump))


@kernel
def _note_jump(episode: np.record, bank: Array, jump: float) -> None:
    judge = 0
    while judge < NOISE - 1 and not charts.resolves(bank[judge], jump):
        judge += 1
    levels = bank[judge].baseline, bank[judge].level
    episode.jump, episode.judge, episode.calm = jump, judge, 0
    episode.before = min(levels) if jump > 0 else max(levels)


@kernel
def _follow(episode: np.record, pace: np.record, bank: Array, recent: Array, step: int) -> int:
    """An episode ends when its jump is undone, the finest raised chart sees it end, or the former level is back."""
    episode.raised += 1
    jump, level, roughness = jumps.find(pace, recent), jumps.despiked(pace, recent), jumps.roughness(recent)
    if episode.raised <= jumps.SIDE and episode.jump == 0:  # A chart may be quicker than a jump can be confirmed.
        _note_jump(episode, bank, jump)
    over, first = False, True
    for i in range(len(bank)):
        chart, floor = bank[i], FLOORS[i] * pace.usual
        deviation = charts.follow(chart, roughness if i == NOISE else level, False, step)
        chart.largest = max(chart.largest, abs(deviation))
        if not chart.raised and (deviation if i == NOISE else abs(deviation)) > max(chart.threshold, floor):
            charts.lift(chart, deviation)
        if chart.raised:
            over |= charts.has_recovered(chart, deviation, floor, episode.jump) and first
            first = False
    if episode.jump:
        doubtful = abs(jump) <= jumps.SIGMAS * pace.usual and bank[1].raised > 0 and not bank[0].raised
        over |= jumps.undoes(pace, jump, episode.jump) and not (doubtful or _still_out(bank[0], recent[0]))
        over |= first and _crept_back(episode, bank)
    over &= not bank[NOISE].raised or bank[NOISE].calm > 0
    over |= _back_at_former(episode, bank)
    if not over and episode.raised <= ACCEPT_AFTER:
        return UNCHANGED
    _note_home(episode, bank, over)
    habit = cycles.is_habit(episode, bank[0].largest, pace.seen, step)
    _end(episode, pace, bank, habit)
    return ACCEPTED if habit or not over else CHANGED


@kernel
def _note_home(episode: np.record, bank: Array, over: bool) -> None:
    """Say where the level may go on returning to, and remember the baseline unless it stood only for a burst."""
    for i in range(NOISE):
        bank[i].side *= over
        bank[i].home = episode.former if episode.homed else bank[i].home
    if not episode.homed and episode.since - episode.last_end > charts.AFTERMATH:
        episode.former = bank[0].baseline


@kernel
def _back_at_former(episode: np.record, bank: Array) -> bool:
    """Whether the channel has settled where it was before its last episode, as after a late repair."""
    near = abs(bank[1].level - episode.former) < abs(bank[0].baseline - episode.former) / 4
    episode.homed = episode.homed + 1 if near and cycles.recurs(episode) else 0
    return episode.homed >= SETTLED


@kernel
def _still_out(finest: np.record, value: float) -> bool:
    return finest.raised > 0 and not charts.wanders(finest) and charts.excess(finest, value) > finest.mean_excess / 2


@kernel
def _crept_back(episode: np.record, bank: Array) -> bool:
    judge = bank[int(episode.judge)]
    episode.calm = episode.calm + 1 if (judge.level - episode.before) / episode.jump < 0.5 else 0
    return episode.calm >= (charts.CALM + 2 * judge.span if charts.resolves(judge, episode.jump) else LONG_CALM)


@kernel
def _mostly_undone(episode: np.record, finest: np.record) -> bool:
    return charts.excess(finest, finest.level) < finest.largest / 2 if finest.raised else episode.jump != 0


@kernel
def _end(episode: np.record, pace: np.record, bank: Array, habit: bool) -> None:
    """The level as it is now becomes the baseline. With `habit`, another such episode is normal too."""
    for chart in bank:
        if habit:
            charts.tolerate(chart, chart.largest)
        charts.restart(chart)
    if habit:
        jumps.tolerate(pace, episode.jump)
    episode.raised = episode.jump = episode.homed = pace.unbroken = 0
