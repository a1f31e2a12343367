"""What one update returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.model.prepare.kinds import NEVER, Verdicts

_BUILT_IN_DETAILS = ("sources", "mixing", "unmixing", "hurst", "delay")


@dataclass(eq=False)
class Forecast:
    """`point`, `lower` and `upper` are (horizon, channels), and row 0 is the next step. The arrays are the caller's.

    `row` is the row that was taken, as floats with NaN for what was missing. `details` is what experts show of their
    workings. Each is also an attribute, and these are None where their expert is not in use:

    sources   The newest value of each separated source.
    mixing    (channels, sources), in the channels' units; `unmixing` is its inverse.
    hurst     Each channel's Hurst exponent; `delay` is the length of its network's delay line.
    """

    channels: tuple[str, ...]
    row: Array
    point: Array
    lower: Array
    upper: Array
    _names: tuple[str, ...] = field(repr=False)
    _signals: Array = field(repr=False)
    _weights: Array = field(repr=False)
    _offset: Array = field(repr=False)
    verdicts: Array = field(repr=False)  # The lines of `Verdicts`, which the properties below explain.
    step: int = field(repr=False)
    details: dict[str, Array] = field(default_factory=dict, repr=False)

    def __getattr__(self, name: str) -> Any:
        details = vars(self).get("details", {})  # A copy that is being made has none yet.
        if name in details or name in _BUILT_IN_DETAILS:
            return details.get(name)
        raise AttributeError(f"a Forecast has no {name!r}")

    @property
    def glitch(self) -> Array:
        """For each channel, whether its reading is an error value that it has had before. That counts as missing."""
        return self._verdict("glitch") > 0

    @property
    def doubtful(self) -> Array:
        """Whether its reading is so far out that only the next rows, 32 at most, can tell if it is real."""
        return self._verdict("doubtful") > 0

    @property
    def retracted(self) -> Array:
        """The number of steps before this one whose readings have just proved to be glitches."""
        since = self._verdict("retracted_from")
        return np.where(since == NEVER, 0, self.step - since)

    @property
    def reset(self) -> Array:
        """Whether a counter has gone back to its start, and not on a known schedule. That is doubtful at first."""
        return self._verdict("reset") > 0

    @property
    def asleep(self) -> Array:
        """Whether its reading is missing as it is every night."""
        return self._verdict("asleep") > 0

    def _verdict(self, name: str) -> Array:
        return np.asarray(self.verdicts[Verdicts._fields.index(name)])

    @cached_property
    def experts(self) -> dict[str, Array]:
        """Each expert's own forecast, (horizon, channels), before bounds and resets are applied."""
        unstarted = 0 * self.point  # NaN for a channel that has had no value.
        return {name: self._signals[e].T - self._offset + unstarted for e, name in enumerate(self._names)}

    @property
    def mean_weights(self) -> dict[str, float]:
        """Each expert's share, over all channels and steps."""
        sums = self._weights.reshape(len(self._names), -1).sum(1).tolist()
        return {name: total / self.point.size for name, total in zip(self._names, sums, strict=True)}

    @cached_property
    def weights(self) -> dict[str, Array]:
        """Each expert's share of the blend, (horizon, channels). They sum to one."""
        return {name: self._weights[e].T.astype(float) for e, name in enumerate(self._names)}
