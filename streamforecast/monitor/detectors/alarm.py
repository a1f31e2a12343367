"""An alarm contact, such as a leak or smoke detector, has tripped."""

from collections.abc import Mapping
from functools import partial
from math import isfinite

from streamforecast.monitor.detectors.base import Context
from streamforecast.monitor.detectors.rule import Rule
from streamforecast.monitor.ledger import Description, Finding, Moment


class AlarmDetector(Rule):
    kind = "alarm"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._alarms = context.rules.alarms
        self._watch({name: (0, 0) if active else (1, 1) for name, active in self._alarms.items()})
        self.tripped: dict[str, int] = {}  # The step at which each did.

    def read(self, values: Mapping[str, float], clock: float, step: int) -> bool:
        before = bool(self.tripped)
        for name, active in self._alarms.items():
            if (value := values.get(name)) is not None and isfinite(value):
                if (value != 0) == active:
                    self.tripped.setdefault(name, step)
                else:
                    self.tripped.pop(name, None)
        return before or bool(self.tripped)

    def findings(self) -> list[Finding]:
        return [
            Finding(self.kind, name, self.tripped[name], partial(self.describe, c), 1.0, 1.0 * active, 0, "critical")
            for c, (name, active) in enumerate(self._alarms.items())
            if name in self.tripped
        ]

    def describe(self, c: int, now: Moment) -> Description:
        name, active = list(self._alarms.items())[c]
        return Description(f"{name} signals an alarm", 1.0 * (not active), 1.0 * active)
