"""A look at the first readings of a recording, whose period need not be guessed as a live stream's must."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from streamforecast.core.state import Stateful
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.pace import REVIEW, Beat, Pace, find_beat
from streamforecast.streams.timing.timeline import Timeline

ROWS, MOST_READINGS = 500, 100_000

Waiting = tuple[Mapping[str, float], float | None]


class Preview(Stateful):
    """Only times are looked at, and which cells are empty: no value reaches a forecast early."""

    def __init__(self, recorded: bool) -> None:
        self.open = recorded
        self.sparse = False  # Each line of the table holds a few channels, so an empty cell says nothing.
        self.waiting: list[Waiting] = []
        self.reports: Counter[str] = Counter()

    def add(self, values: Mapping[str, float], stamp: float | None) -> bool:
        """Keep a reading, and say whether enough are kept."""
        self.waiting.append((values, stamp))
        self.reports[name := next(iter(values))] += 1
        return self.waiting[0][1] is None or self.reports[name] >= ROWS or len(self.waiting) >= MOST_READINGS

    def end(self, pace: Pace) -> list[Waiting]:
        """Tell `pace` what the readings showed, and give them back."""
        readings, self.waiting, self.open = self.waiting, [], False
        self.reports.clear()
        found = _beat(readings)
        thinned = [(self.thin(values), stamp) for values, stamp in readings]
        filled = [len(thin) / len(values) for (thin, _), (values, _) in zip(thinned, readings, strict=True) if thin]
        if found and filled and fmean(filled) <= 0.6 and (by_channel := _beat(thinned)):
            self.sparse = not found[0].steady or by_channel[0].period > 2.5 * found[0].period
            found = by_channel if self.sparse else found
        if found:
            pace.count = REVIEW
            pace.adopt(*found)
        return readings

    @staticmethod
    def thin(values: Mapping[str, float]) -> dict[str, float]:
        return {name: value for name, value in values.items() if value == value}


def _beat(readings: Sequence[Waiting]) -> tuple[Beat, list[float]] | None:
    """That of the channel which is quickest at the end, and its first times."""
    pace = Pace(StreamSettings())
    timeline, placed = Timeline(pace, Counter(), lambda time, channels: False), []
    for values, stamp in readings:
        for reading in timeline.take(values, stamp, None) if values and stamp is not None else ():
            if not reading.late:
                pace.hear(reading.values, reading.time, not reading.jump)
                placed.append(reading)
    placed += timeline.flush()
    times = [(reading.time, reading.jump) for reading in placed if pace.leader in reading.values]
    intervals = [later - earlier for (earlier, _), (later, jump) in pairwise(times) if later > earlier and not jump]
    return (find_beat(intervals), [time for time, _ in times[:REVIEW]]) if intervals else None
