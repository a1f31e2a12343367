"""A reading is past a limit, and has been for as long as the rule allows."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import inf, isfinite

from streamforecast.core.durations import format_duration
from streamforecast.core.state import State
from streamforecast.monitor.alerts import Alert, figures
from streamforecast.monitor.detectors.base import Context, Measurement
from streamforecast.monitor.detectors.rule import Rule
from streamforecast.monitor.ledger import Description, Finding, Moment, Prospect
from streamforecast.monitor.rules import Limit
from streamforecast.monitor.table import TRIPPED

CALM = 12  # Readings inside a limit that end an excursion, where no level is given for that.
PAST = Prospect(1.0, 0, 0, 0)


class LimitDetector(Rule):
    kind = "limit"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._limits = {end.key: end for end in context.rules.ends}
        self._ranges = [(key, end.channel, end.side, end.level) for key, end in self._limits.items()]
        self._conditions = {end.when.channel for end in context.rules.ends if end.when}
        quiet = {
            name: (-inf if low is None else low, inf if high is None else high)
            for name, (low, high) in context.rules.ranges.items()
        }
        self._watch(quiet | dict.fromkeys(self._conditions, (inf, -inf)))
        self.switches: dict[str, float] = {}  # The latest values of the channels that `when` names.
        # By limit: the step and `clock` at which it was passed, the latest `value`, the `worst`, and readings `inside`.
        self.excursions: dict[str, State] = {}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.excursions = {key: each for key, each in self.excursions.items() if key in self._limits}

    def step(self, row: Measurement) -> bool:
        raised = super().step(row)
        for key, excursion in self.excursions.items():
            if excursion["tripped"] and (limit := self._limits[key]).channel in self._names:
                row.table[TRIPPED, self._names.index(limit.channel)] = limit.side
        return raised

    def read(self, values: Mapping[str, float], clock: float, step: int) -> bool:
        for name in self._conditions:
            if (value := values.get(name)) is not None and isfinite(value):
                self.switches[name] = float(value)
        before = bool(self.excursions)
        for key, name, side, level in self._ranges:
            value = values.get(name)
            if key in self.excursions or (value is not None and 0 < side * (value - level) < inf):
                self._follow(self._limits[key], key, value, clock, step)
        return before or bool(self.excursions)

    def _follow(self, limit: Limit, key: str, value: float | None, clock: float, step: int) -> None:
        if not self._applies(limit):
            self.excursions.pop(key, None)
            return
        if value is not None and isfinite(value) and value not in self._model.error_values.get(limit.channel, ()):
            excursion = self.excursions.setdefault(key, {"since": step, "clock": clock, "inside": 0, "tripped": False})
            excursion["value"] = float(value)
            excursion["worst"] = (max if limit.side > 0 else min)(excursion.get("worst", float(value)), float(value))
            excursion["inside"] = 0 if limit.side * (value - limit.level) > 0 else excursion["inside"] + 1
        elif key not in self.excursions:
            return
        excursion = self.excursions[key]
        if not excursion["inside"]:
            excursion["tripped"] |= bool(clock - excursion["clock"] >= limit.delay or not limit.delay)
        elif not excursion["tripped"] or (
            excursion["inside"] >= CALM if limit.clear is None else limit.side * (excursion["value"] - limit.clear) <= 0
        ):
            del self.excursions[key]

    def deadlines(self) -> Iterable[float]:
        return (each["clock"] + self._limits[key].delay for key, each in self.excursions.items() if not each["tripped"])

    def _applies(self, limit: Limit) -> bool:
        """Also while nothing is known of the condition, since a limit that is silently off is worse."""
        when = limit.when
        return when is None or when.channel not in self.switches or when.holds(self.switches[when.channel])

    def findings(self) -> list[Finding]:
        found = []
        for c, (key, each) in enumerate(self.excursions.items()):
            if each["tripped"]:
                end, describe = self._limits[key], partial(self.describe, c)
                facts = each["value"], end.side, end.severity, end.level, PAST, each.get("worst")
                outside = not each["inside"]
                found.append(Finding(self.kind, end.channel, each["since"], describe, 1.0, *facts, opens=outside))
        return found

    def describe(self, c: int, now: Moment) -> Description:
        key, excursion = list(self.excursions.items())[c]
        limit = self._limits[key]
        reads, level = figures(excursion["value"], limit.level)
        side = "above" if limit.side > 0 else "below"
        message = f"{limit.channel} reads {reads}, {side} its limit of {level}"
        if excursion["inside"]:
            message = f"{limit.channel} has been {side} its limit of {level}, and now reads {reads}"
        elif limit.delay:
            message += f", and has been for {format_duration(limit.delay)}"
        return Description(message, None, excursion["value"])

    def ending(self, alert: Alert) -> str | None:
        limits = (end for end in self._limits.values() if end.channel == alert.channel)
        return None if all(map(self._applies, limits)) else "ended"
