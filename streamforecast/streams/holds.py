"""What a channel that says nothing is worth: its last value, or nothing."""

from collections.abc import Collection, Iterable, Mapping
from math import inf, isfinite, nan

from streamforecast.streams.pace import Pace
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.stored import Stored

PROOF = 4  # Intervals from which a habit is judged.
LEAST_PATIENCE, MOST_PATIENCE = 100, 1440  # Steps that a value is held, unless `stale_after` is set.
# What is kept of each channel.
VALUE, STEP, TURN, REPORTS, SKIPPING, LONGEST = range(6)


class Holds(Stored):
    """A channel is held if it habitually leaves out steps. One that reports every step is missing when it does not."""

    def __init__(self, settings: StreamSettings, pace: Pace, channels: list[str]) -> None:
        self._settings, self._pace, self._channels = settings, pace, channels
        self.habits: dict[str, list[float]] = {}
        self.awaited: set[str] = set()  # A row is complete once these have reported.
        self.turns = 0  # Steps in which any channel reported.
        self.untimed = False
        self.on_change = False  # The kind of device is known to report on change.
        # Whole rows in consecutive steps, the usual case, are only counted until the habits are next needed.
        self.run, self.run_end = 0, -2
        self.streak = 0  # Such rows up to now, whether or not the habits have caught up with them.
        self.run_row: list[float] = []

    def add(self, name: str, step: int) -> None:
        self._catch_up()
        self.habits[name] = [nan, step, self.turns, -1, 0.0, 0.0]
        self.awaited.add(name)
        self.run_end = -2

    def drop(self, names: Iterable[str]) -> None:
        """These channels' values no longer stand."""
        self._catch_up()
        for name in names:
            if name in self.habits:
                self.habits[name][VALUE] = nan
                self.awaited.discard(name)
        self.run_end = -2

    def row(self, step: int, reported: Mapping[str, float]) -> tuple[list[float], list[bool] | None]:
        """The values of a step in which `reported` came, and which of them, if any, are held."""
        whole = len(reported) == len(self._channels)
        if whole and step == self.run_end + 1:
            self.pass_whole(1, [reported[name] for name in self._channels])
            return self.run_row, None
        self._catch_up()
        self.turns += bool(reported)
        self.streak = 0
        for name, value in reported.items():
            self._note(self.habits[name], value, step)
        self.run_end = step if whole else -2
        fresh_enough = self._not_stale(step)
        self.awaited = set(fresh_enough)
        held = {name for name in fresh_enough if name not in reported and self._stands(name, bool(reported))}
        values = [self.habits[name][VALUE] if name in reported or name in held else nan for name in self._channels]
        return values, [name in held for name in self._channels] if held else None

    def pass_whole(self, steps: int, newest: list[float]) -> None:
        """Note more whole rows, straight after a whole one."""
        self.run, self.run_end, self.run_row = self.run + steps, self.run_end + steps, newest
        self.streak += steps

    def fills(self, step: int) -> bool:
        """Whether a step in which nothing is reported still makes a row."""
        if self._settings.hold is None and self.streak >= PROOF and not self._on_change():
            return False
        self._catch_up()
        fresh_enough = [name for name in self._not_stale(step) if self.habits[name][REPORTS] >= 0]
        if self._settings.hold is None and not self._on_change() and not all(map(self._skips, fresh_enough)):
            return False  # A channel that always reports has not: the device is out.
        return any(self._stands(name, False) for name in fresh_enough)

    def held(self) -> list[str]:
        """The channels that are taken to report on change."""
        self._catch_up()
        return [name for name in self._channels if self._is_held(name, False)]

    @property
    def may_pause(self) -> bool:
        """Whether it is normal for the whole stream to say nothing for a while."""
        return self._on_change() if self._settings.hold is None else bool(self._settings.hold)

    def _not_stale(self, step: int) -> list[str]:
        return [name for name in self._channels if step - self.habits[name][STEP] <= self._patience(name)]

    def _patience(self, name: str) -> float:
        """Steps after which the channel's value is stale."""
        if self._settings.stale_after:
            return self._settings.stale_after / (self._pace.period or inf) + 1e-9
        return min(max(3 * self.habits[name][LONGEST], LEAST_PATIENCE), MOST_PATIENCE)

    def _stands(self, name: str, others_reported: bool) -> bool:
        return isfinite(self.habits[name][VALUE]) and self._is_held(name, others_reported)

    def _is_held(self, name: str, others_reported: bool) -> bool:
        hold = self._settings.hold
        if hold is not None:
            return name in hold if isinstance(hold, Collection) else hold
        return self._on_change() or self._skips(name) or (others_reported and self.habits[name][REPORTS] < PROOF)

    def _on_change(self) -> bool:
        """Whether the stream as a whole keeps no beat. One untimed topic is put on a grid for no other reason."""
        if self._pace.count < PROOF:
            return self.on_change or (self.untimed and not self._settings.joined)
        return self.on_change or not self._pace.steady

    def _skips(self, name: str) -> bool:
        return self.habits[name][SKIPPING] > 0.4

    def _note(self, habit: list[float], value: float, step: int) -> None:
        habit[REPORTS] += 1
        if habit[REPORTS] > 0:
            skipped = self.turns - habit[TURN] > 1
            habit[SKIPPING] += (skipped - habit[SKIPPING]) / min(habit[REPORTS], 32)
            habit[LONGEST] = max(step - habit[STEP], 0.99 * habit[LONGEST])
        habit[VALUE], habit[STEP], habit[TURN] = value, step, self.turns

    def _catch_up(self) -> None:
        if not self.run:
            return
        self.turns += self.run
        for name, value in zip(self._channels, self.run_row, strict=False):
            habit = self.habits[name]
            habit[SKIPPING] *= min(habit[REPORTS], 32) / (min(habit[REPORTS], 32) + self.run)
            habit[LONGEST] *= 0.99**self.run
            habit[REPORTS] += self.run
            habit[VALUE], habit[STEP], habit[TURN] = value, self.run_end, self.turns
        self.run = 0
