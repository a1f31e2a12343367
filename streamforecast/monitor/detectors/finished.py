"""A machine has finished its cycle: it worked, and has now been idle for longer than it pauses."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import inf, isfinite

from streamforecast.core.state import State
from streamforecast.monitor.alerts import Alert
from streamforecast.monitor.detectors.base import Context
from streamforecast.monitor.detectors.rule import Rule
from streamforecast.monitor.ledger import Description, Finding, Moment
from streamforecast.monitor.sentences import rough_duration


class FinishedDetector(Rule):
    kind = "finished"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cycles = {name: context.rules.cycle(name) for name in context.rules.cycles}
        self._watch({name: (-inf, cycle.above) for name, cycle in self._cycles.items()})
        # By channel: the clock at its `start` and its `stop`, and the step at which it was `done`.
        self.runs: dict[str, State] = {}

    def read(self, values: Mapping[str, float], clock: float, step: int) -> bool:
        before = bool(self.runs)
        for name, cycle in self._cycles.items():
            run, value = self.runs.get(name), values.get(name)
            if run and "done" in run:
                del self.runs[name]
            elif run and run["stop"] is not None and clock - run["stop"] >= cycle.pause:
                if run["stop"] - run["start"] >= cycle.least:
                    run["done"] = step
                    continue
                del self.runs[name]
            if value is not None and isfinite(value):
                if value > cycle.above:
                    self.runs.setdefault(name, {"start": clock})["stop"] = None
                elif name in self.runs and self.runs[name]["stop"] is None:
                    self.runs[name]["stop"] = clock
        return before or bool(self.runs)

    def deadlines(self) -> Iterable[float]:
        idle = ((name, run) for name, run in self.runs.items() if run["stop"] is not None and "done" not in run)
        return (run["stop"] + self._cycles[name].pause for name, run in idle if name in self._cycles)

    def findings(self) -> list[Finding]:
        return [
            Finding(self.kind, name, self.runs[name]["done"], partial(self.describe, c), severity="info")
            for c, name in enumerate(self._cycles)
            if "done" in self.runs.get(name, ())
        ]

    def describe(self, c: int, now: Moment) -> Description:
        run = self.runs[name := list(self._cycles)[c]]
        seconds = run["stop"] - run["start"]
        length = rough_duration(60 * round(seconds / 60) if seconds > 60 else seconds) if seconds else "a moment"
        return Description(f"{name} has finished a cycle of {length}", None, seconds)

    def ending(self, alert: Alert) -> str | None:
        return "ended"
