"""Numbers that a logger probably writes for "no reading"."""

from collections import Counter, defaultdict
from collections.abc import Mapping

_NINES = {sign * (10**digits - less) for sign in (1, -1) for digits in range(2, 10) for less in (1, 0.1, 0.01)}
_LIMITS = {-200, -127, -128, 255, 3276.7, -3276.8, 327.67, -327.68, 6553.5, 655.35, 32767, -32767, -32768, 65535}
_OTHERS = {-1, -100, -1000, -888.88, -8888, 6999, -6999, 7999, -7999, -999.25, -999.999, 2**31 - 1, -(2**31), 2**32 - 1}
SUSPECTS = frozenset(map(float, _NINES | _LIMITS | _OTHERS | {9.9e37, -9.9e37, 9.91e37, 1e30, -1e30, 1e20}))
_KEPT = 256  # ordinary values kept for each channel, at least
_REPEATED = 3


class SentinelCounter:
    """Counts the usual suspects, and keeps a thinning sample of each channel to judge them against."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, float]] = Counter()
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._stride = 1
        self._rows = 0

    def watch(self, values: Mapping[str, float]) -> None:
        if not SUSPECTS.isdisjoint(values.values()):
            for item in values.items():
                if item[1] in SUSPECTS:
                    self._counts[item] += 1
        self._rows += 1
        if self._rows % self._stride == 0:
            for channel, value in values.items():
                self._samples[channel].append(value)
            if self._rows >= 4 * _KEPT * self._stride:
                self._stride = 2 * self._stride + 1  # odd, so that sensors that take turns are all seen
                for sample in self._samples.values():
                    if len(sample) > 2 * _KEPT:
                        del sample[::2]

    def likely(self, left_out: Mapping[str, int] | None = None) -> dict[float, dict[str, int]]:
        """For each likely sentinel, how often each channel holds it, unless that many readings were `left_out`."""
        counts = [(key, count) for key, count in self._counts.items() if count > (left_out or {}).get(key[0], 0)]
        standing_out = {value for (channel, value), count in counts if self._apart(channel, value, count)}
        found = [(key, count) for key, count in counts if not self._is_ordinary(*key)]
        return {
            sentinel: {channel: count for (channel, value), count in found if value == sentinel}
            for sentinel in sorted(standing_out)
        }

    def is_ordinary_somewhere(self, sentinel: float) -> bool:
        """Whether some channel holds it as a reading, as 99 may be no wave height and a true wind direction."""
        return any(value == sentinel and self._is_ordinary(channel, value) for channel, value in self._counts)

    def _is_ordinary(self, channel: str, value: float) -> bool:
        others = self._others(channel)
        margin = (others[-1] - others[0]) / 10 if others else 0
        near = bool(others) and others[0] - margin <= value <= others[-1] + margin
        return near and not self._apart(channel, value, self._counts[channel, value])

    def _others(self, channel: str) -> list[float]:
        return sorted({other for other in self._samples[channel] if other == other and other not in SUSPECTS})

    def _apart(self, channel: str, value: float, count: int) -> bool:
        """Whether a value lies outside the channel's others, by far more than they lie apart."""
        others = self._others(channel)
        if len(others) < 2:
            return value < -1 and count >= _REPEATED
        span, gap = others[-1] - others[0], max(others[0] - value, value - others[-1])
        if value < 0 <= others[0] and count >= _REPEATED and value != -1:
            return True
        return gap > max((0.5 if count >= _REPEATED else 2) * span, 10 * span / len(others))
