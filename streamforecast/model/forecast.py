"""What one update returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.durations import advance
from streamforecast.core.kernel import Array
from streamforecast.model.combine.distribution import quantiles
from streamforecast.model.planning.stacking import BLEND, MEMBERS
from streamforecast.model.prepare.kinds import NEVER, Verdicts
from streamforecast.model.settings import CALENDAR, RECENT_PAST, check_count
from streamforecast.model.workings import Workings

_BUILT_IN_DETAILS = ("sources", "mixing", "unmixing", "hurst", "delay")


class Total(NamedTuple):
    """A sum over some steps, as `Forecast.total` returns it.

    Attributes
    ----------
    point  The sum, with a number for each channel.
    lower  The lower end of its interval.
    upper  The upper end.

    Examples
    --------
    >>> from streamforecast import Forecaster
    >>> forecast = Forecaster(["rain"], horizon=3, experts=["last"]).update([2.0])
    >>> forecast.total(0, 2).point.round().tolist()
    [6.0]
    """

    point: Array
    lower: Array
    upper: Array


@dataclass(eq=False)
class Forecast:
    """The next steps of every channel, as a `Forecaster` returns them. The arrays are the caller's.

    Attributes
    ----------
    channels  The names of the arrays' columns.
    row       The channels' part of the row that was taken, as floats with NaN for what was missing.
    point     The forecast, (horizon, channels), in which row 0 is the next step. It aims at the median.
    lower     The lower end of its interval, in the same shape.
    upper     The upper end.
    details   What experts show of their workings, by name.

    Each detail is also an attribute, and these are None where their expert is not in use:

    sources   The newest value of each separated source.
    mixing    (channels, sources), in the channels' units; `unmixing` is its inverse.
    hurst     Each channel's Hurst exponent; `delay` is the length of its network's delay line.

    Examples
    --------
    >>> from streamforecast import Forecaster
    >>> forecast = Forecaster(["flow"], horizon=3, experts=["last"]).update([20.0])
    >>> forecast.point[:, 0].tolist()
    [20.0, 20.0, 20.0]
    >>> forecast.quantiles([0.1, 0.9]).shape
    (2, 3, 1)
    """

    channels: tuple[str, ...]
    row: Array
    point: Array
    lower: Array
    upper: Array
    _workings: Workings = field(repr=False)
    verdicts: Array = field(repr=False)  # The lines of `Verdicts`, which the properties below explain.
    step: int = field(repr=False)

    def __getattr__(self, name: str) -> Any:
        behind = vars(self).get("_workings")  # A copy that is being made has none yet.
        if behind and name in behind.layout.details:
            return vars(self).setdefault(name, behind.layout.details[name](behind.read(name).copy()))
        if behind and (name in behind.details or name in _BUILT_IN_DETAILS):
            return behind.details.get(name)
        raise AttributeError(f"a Forecast has no {name!r}")

    @cached_property
    def details(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in self._workings.layout.details} | self._workings.details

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

    @property
    def inputs(self) -> dict[str, float]:
        """Each input's reading in the row; NaN if it had none."""
        readings = self._workings.read("row")[len(self.channels) :]
        readings = np.where(np.isfinite(readings), readings, np.nan)
        return dict(zip(self._workings.settings.inputs, readings.tolist(), strict=True))

    @property
    def time(self) -> datetime | None:
        """The row's time, or None if the model does not know its start and its period."""
        return self._time(0)

    @cached_property
    def times(self) -> list[datetime] | None:
        """The time of each step ahead, or None."""
        times = [time for ahead in range(len(self.point)) if (time := self._time(ahead + 1))]
        return times if len(times) == len(self.point) else None

    def _time(self, ahead: int) -> datetime | None:
        anchor, period = self._workings.anchor, self._workings.settings.period
        try:
            return advance(anchor[1], period, self.step + ahead - anchor[0]) if anchor and period else None
        except (OverflowError, ValueError):
            return None

    def quantiles(self, shares: Sequence[float] | Array | float) -> Array:
        """The values below which such shares of outcomes should fall, (shares, horizon, channels).

        They never cross. The median is `point`, and the interval's own quantiles are `lower` and `upper`.
        """
        from scipy.special import ndtri

        shares = np.asarray(shares, float)
        if shares.ndim > 1 or not np.all((shares > 0) & (shares < 1)):
            raise ValueError(f"quantiles lie between 0 and 1, such as [0.1, 0.5, 0.9], not {shares.tolist()!r:.60}")
        return self._values(ndtri(shares)[..., None, None])

    def total(self, first: int | datetime = 0, last: int | datetime = -1) -> Total:
        """The sum over the steps `first` to `last`, both included: rows of `point`, or times.

        Its point is the sum of the points, unless the median of the sum is clearly elsewhere, as with rare peaks.
        A counter's total is its increase over those steps.
        """
        first, last = self._index(first, after=True), self._index(last, after=False)
        if first > last:
            raise ValueError("a total needs at least one step, and its first cannot come after its last")
        band = np.array([self.point, self.lower, self.upper])
        total = band[:, first] if first == last else self._workings.shape.total(band, slice(first, last + 1))
        for c, name in enumerate(self.channels):
            if self._workings.settings.kinds.get(name) == "counter":
                total[:, c] = self._counted(band, c, first, last)
        return Total(*total)

    def _counted(self, band: Array, counter: int, first: int, last: int) -> tuple[float, float, float]:
        """Its error is that of the last step, less that of the step before the first."""
        shape = self._workings.shape
        errors = shape.drawn_errors(band, [first - 1, last])[..., counter]
        shares = np.array([0.5 - shape.level / 2, 0.5 + shape.level / 2])
        below, above = quantiles(errors[:, -1] - (errors[:, 0] if first else 0), shares)
        rise = self._increases(counter)[first : last + 1].sum()
        return rise, max(rise + min(below, 0), 0 if rise >= 0 else -np.inf), rise + max(above, 0)

    def _increases(self, counter: int) -> Array:
        """A counter's rise in each step. That of a reset, or after a missing reading, is taken from its neighbours."""
        before = np.r_[self.row[counter], self.point[:-1, counter]]
        rises = self.point[:, counter] - before
        known = np.flatnonzero(rises >= -np.abs(before) / 2)
        return np.interp(np.arange(len(rises)), known, rises[known]) if len(known) else 0 * self.point[:, counter]

    def _index(self, step: int | datetime, after: bool) -> int:
        horizon = len(self.point)
        if not isinstance(step, datetime):
            check_count("the step of a total", step, -horizon, horizon - 1)
            return int(step) % horizon
        if not (self.times and step.tzinfo):
            raise ValueError("a total by time needs times with their zone, and a model with a start and a period")
        stamps, beyond = [time.timestamp() for time in self.times], self._time(horizon + 1)
        if beyond is None or step.timestamp() >= beyond.timestamp():
            raise ValueError(f"{step} lies beyond the horizon, whose last step is at {self.times[-1]}")
        return int(np.searchsorted(stamps, step.timestamp(), "left" if after else "right")) - (not after)

    def to_frame(self, quantiles: Sequence[float] = ()) -> Any:
        """A DataFrame with a row for each channel and step, indexed by the time or, if that is unknown, by the step."""
        from streamforecast.model import tables  # It brings in pandas.

        return tables.to_frame(self, quantiles)

    def plot(self, past: Any = None) -> Any:
        """A Plotly figure of each channel's forecast and interval, after the readings in the DataFrame `past`."""
        from streamforecast.model import tables

        return tables.plot(self, past)

    def scenarios(self, count: int, seed: int = 0, assumed: Array | None = None) -> Array:
        """Possible courses, (count, horizon, channels). At each step they are spread as the quantiles say."""
        check_count("count", count, 1, 100_000)
        return self._values(self._workings.shape.draw(count, seed, assumed=assumed))

    def _values(self, scores: Array) -> Array:
        values = self._workings.shape.values(np.array([self.point, self.lower, self.upper]), scores)
        states = [self._workings.settings.kinds.get(name) == "state" for name in self.channels]
        values[..., states] = np.rint(values[..., states])
        return values

    @cached_property
    def contributions(self) -> dict[str, Array]:
        """What each input and the calendar add to `point`, beside their usual values, and what the recent past leaves.

        Each is (horizon, channels), and they sum to `point`.
        """
        names, stacked = (CALENDAR, *self._workings.settings.inputs), self._workings.stacked
        parts = np.zeros((len(names), *self.point.shape)) if stacked is None else stacked.parts.swapaxes(1, 2)
        parts = parts.copy()
        parts[1:] *= 1 - self.stage_weights[MEMBERS[BLEND]]  # The blend follows the calendar too, but no input.
        return dict(zip(names, parts, strict=True)) | {RECENT_PAST: self.point - parts.sum(0)}

    @cached_property
    def stage_weights(self) -> dict[str, Array]:
        """The share of the experts' blend in `point`, and that of each forecast from the inputs and the calendar."""
        if (stacked := self._workings.stacked) is None:
            return {MEMBERS[BLEND]: np.ones(self.point.shape)}
        return dict(zip(MEMBERS, stacked.weights.swapaxes(1, 2).copy(), strict=True))

    @cached_property
    def experts(self) -> dict[str, Array]:
        """Each expert's own forecast, (horizon, channels), before bounds and resets are applied."""
        behind, unstarted = self._workings, 0 * self.point  # NaN for a channel that has had no value.
        forecasts, offset = behind.read("forecasts"), behind.read("offset") - behind.read("shift")
        return dict(zip(behind.layout.names, forecasts.swapaxes(1, 2) - (offset - unstarted), strict=True))

    @property
    def mean_weights(self) -> dict[str, float]:
        """Each expert's share, over all channels and steps."""
        behind = self._workings
        return dict(zip(behind.layout.names, behind.read("mean_weights").tolist(), strict=True))

    @cached_property
    def weights(self) -> dict[str, Array]:
        """Each expert's share of the blend, (horizon, channels). They sum to one."""
        weights = self._workings.read("weights")
        return {name: weights[e].T.astype(float) for e, name in enumerate(self._workings.layout.names)}
