"""What a channel that says nothing is worth: its last value, or nothing."""

from collections.abc import Collection, Iterable, Mapping
from math import inf, isfinite, nan

from streamforecast.core.state import Stateful
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.pace import Pace

LEAST_INTERVALS = 4  # Intervals from which a habit is judged.
MEMORY = 32  # Intervals over which a habit is averaged.
SKIPS_BY_HABIT = 0.4  # The share of a channel's intervals in which it lets others report without it.
LEAST_PATIENCE, MOST_PATIENCE = 100, 1440  # Steps that a value is held, unless `stale_after` is set.
# What is kept of each channel: the step and the turn of its last report, its intervals, and their habits.
STEP, TURN, INTERVALS, SKIPPING, LONGEST = range(5)


class Holds(Stateful):
    """A channel is held if it habitually leaves out steps. One that reports every step is missing when it does not."""

    def __init__(self, settings: StreamSettings, pace: Pace) -> None:
        self._settings, self._pace = settings, pace
        self.habits: dict[str, list[float]] = {}
        self.outages: dict[str, list[int]] = {}  # The first and last step of each channel's latest.
        self.awaited: set[str] = set()  # A row is complete once these have reported.
        self.turns = 0  # Steps in which any channel reported.
        self.regular_until = -inf  # While every channel reports in each step, only this is kept up to date.
        self.added = False  # A channel, since the last step.
        self.untimed = False
        self.on_change = False  # The kind of device is known to report on change.

    def add(self, name: str, step: int) -> None:
        self.habits[name] = [step, self.turns, -1, 0.0, 0.0]
        self.awaited.add(name)
        self.added = True

    def stays_regular(self, step: int, reported: Collection[str]) -> bool:
        """Whether all channels have reported once more in this step. If so, that is noted."""
        if self.regular_until != step - 1 or self.added or not len(reported) == len(self.habits) == len(self.awaited):
            return False
        self.regular_until, self.turns = step, self.turns + 1
        return True

    def close(self, step: int, reported: Collection[str], latest: Mapping[str, float]) -> Collection[str]:
        """Note which channels reported in a step, and say which of the others are held."""
        if reported and self.stays_regular(step, reported):
            return ()
        self.turns = turn = self.turns + bool(reported)
        whole = len(reported) == len(self.habits) == len(self.awaited)
        if self.regular_until > -inf:
            for habit in self.habits.values():
                if habit[INTERVALS] >= 0:
                    habit[STEP], habit[TURN] = self.regular_until, turn - bool(reported)
        for name in reported:
            habit = self.habits[name]
            habit[INTERVALS] += 1
            if habit[INTERVALS] and (step - habit[STEP] > 1 or habit[SKIPPING] or habit[LONGEST]):
                if step - habit[STEP] > (2 * habit[LONGEST] if self._skips(name) else 1):
                    self.outages[name] = [int(habit[STEP]) + 1, step - 1]
                habit[SKIPPING] += ((turn - habit[TURN] > 1) - habit[SKIPPING]) / min(habit[INTERVALS], MEMORY)
                habit[LONGEST] = max(step - habit[STEP], 0.99 * habit[LONGEST])
            habit[STEP], habit[TURN] = step, turn
        self.added = False
        self.regular_until = step if whole and all(map(_is_regular, self.habits.values())) else -inf
        if whole:
            return ()
        self.awaited = set(self._not_stale(step))
        return {name for name in self.awaited if name not in reported and self._stands(name, latest, bool(reported))}

    def fills(self, step: int, latest: Mapping[str, float]) -> bool:
        """Whether a step in which nothing is reported still makes a row."""
        if self._settings.hold is None and not self._keeps_no_beat:
            if self.regular_until > -inf:
                return False
            heard = (name for name in self._not_stale(step) if self.habits[name][INTERVALS] >= 0)
            if not all(map(self._skips, heard)):
                return False  # A channel that always reports has not: the device is out.
        return any(self._stands(name, latest, False) for name in self._not_stale(step))

    def was_out(self, name: str, step: int) -> bool:
        """Whether a channel missed this step, which has passed, in its present or its latest outage."""
        first, last = self.outages.get(name, (0, -1))
        return first <= step <= last or step > max(self.habits[name][STEP], self.regular_until)

    def is_held(self, name: str, others_reported: bool = False) -> bool:
        hold = self._settings.hold
        if hold is not None:
            return name in hold if isinstance(hold, Collection) else hold
        return (
            self._keeps_no_beat
            or self._skips(name)
            or (others_reported and self.habits[name][INTERVALS] < LEAST_INTERVALS)
        )

    @property
    def may_pause(self) -> bool:
        """Whether it is normal for the whole stream to say nothing for a while."""
        return self._keeps_no_beat if self._settings.hold is None else bool(self._settings.hold)

    @property
    def _keeps_no_beat(self) -> bool:
        """One untimed topic is put on a grid from its start for no other reason."""
        if self._pace.count < LEAST_INTERVALS:
            return self.on_change or (self.untimed and not self._settings.joined)
        return self.on_change or not self._pace.steady

    def _not_stale(self, step: int) -> Iterable[str]:
        since = self.regular_until
        return (name for name, habit in self.habits.items() if step - max(habit[STEP], since) <= self._patience(habit))

    def _patience(self, habit: list[float]) -> float:
        """Steps after which a channel's value is stale."""
        if self._settings.stale_after:
            return self._settings.stale_after / (self._pace.period or inf) + 1e-9
        return min(max(3 * habit[LONGEST], LEAST_PATIENCE), MOST_PATIENCE)

    def _stands(self, name: str, latest: Mapping[str, float], others_reported: bool) -> bool:
        return isfinite(latest.get(name, nan)) and self.is_held(name, others_reported)

    def _skips(self, name: str) -> bool:
        return self.habits[name][SKIPPING] > SKIPS_BY_HABIT


def _is_regular(habit: list[float]) -> bool:
    return habit[INTERVALS] >= MEMORY and habit[SKIPPING] < 0.01 and 3 * habit[LONGEST] < LEAST_PATIENCE
