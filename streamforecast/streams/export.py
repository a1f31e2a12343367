"""Times for stored rows, such that a replay makes the same steps of them."""

from collections.abc import Sequence

from streamforecast_connectors.reading import Reading

from streamforecast.streams.assembler import Assembler
from streamforecast.streams.settings import StreamSettings


def replayable_times(numbers: Sequence[int], times: Sequence[float], period: float | None) -> list[float]:
    """The rows' own times where a replay would find their steps and period again from those.

    It might not after the device's clock was set, for one. Then they are whole periods back from the newest row.
    """
    if period is None or not numbers:
        return list(times)
    replay = Assembler(StreamSettings(), recorded=True)
    rows = [row for number, time in zip(numbers, times, strict=True) for row in replay.take(_at(time, number))]
    found = [row.number + numbers[0] for row in rows + replay.flush()]
    if found == list(numbers) and replay.period == period and not replay.counts:
        return list(times)
    return [times[-1] - (numbers[-1] - number) * period for number in numbers]


def _at(time: float, number: int) -> Reading:
    return Reading("", {"row": number}, time)
