"""A look at the first readings of a recording, whose period need not be guessed as a live stream's must."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from streamforecast.streams.pace import REVIEW, Beat, Pace, find_beat
from streamforecast.streams.stored import Stored
from streamforecast.streams.timeline import Timeline

ROWS, MOST_READINGS = 500, 50_000

Waiting = tuple[Mapping[str, float], float | None]


class Preview(Stored):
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
        beat = _beat(readings)
        thinned = [(self.thin(values), stamp) for values, stamp in readings]
        filled = [len(thin) / len(values) for (thin, _), (values, _) in zip(thinned, readings, strict=True) if thin]
        if beat and filled and fmean(filled) <= 0.6 and (by_channel := _beat(thinned)):
            self.sparse = not beat.steady or by_channel.period > 2.5 * beat.period
            beat = by_channel if self.sparse else beat
        if beat:
            pace.adopt(beat)
            pace.count = REVIEW
        return readings

    @staticmethod
    def thin(values: Mapping[str, float]) -> dict[str, float]:
        return {name: value for name, value in values.items() if value == value}


def _beat(readings: Sequence[Waiting]) -> Beat | None:
    pace, intervals = Pace(None), []
    timeline = Timeline(pace, Counter())
    for values, stamp in readings:
        for placed in timeline.take(values, stamp, None) if values and stamp is not None else ():
            if placed.telling:
                pace.observe(placed.interval)
                intervals.append(placed.interval)
    return find_beat(intervals) if intervals else None
