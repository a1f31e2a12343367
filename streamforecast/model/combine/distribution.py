"""A forecast's whole distribution, from its interval and the shape of past errors: quantiles, and joint paths."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.core.state import State, Stateful

SAMPLES, FEWEST_PATHS, MOST_PATHS = 6144, 48, 256
STRIDES, MANY_PATHS = (23, 97), 64  # The fewest rows between paths, at first and once there are so many.
PRIOR_PATHS = 3.0  # What is assumed counts for so many past forecasts.
PRIOR_TAIL = 10.0  # And in a tail, for so many errors.
DRAWS, DRAWN_PATHS = 256, 30  # Pairs of paths behind a total, and how many past ones they count for.
MEDIAN_NOISE, AT_LOWEST = 0.1, 0.04  # As shares of the interval of a total.
WHOLE = 0.7  # The share of its steps that a past path needs to count in a total.
WALK_SHARE = 0.65  # Errors are assumed to be a random walk for this share of their variance, and noise for the rest.
FURTHEST, HEAVIEST = 30.0, 3.0  # The most that an error counts for, in widths, and a width, in mean widths.
SCORES = np.linspace(0, 4.5, 46)  # Where the shape is tabulated, in standard deviations of a normal variable.


def quantiles(values: Array, shares: Array, beyond: int = 0) -> Array:
    """As `np.quantile`, in a tenth of the time. With `beyond=1` it is its Weibull method, which suits few values."""
    places = shares * (len(values) - 1 + 2 * beyond) - beyond
    return np.asarray(np.interp(places, np.arange(len(values)), np.sort(values)))


class ErrorShape:
    """Past forecasts' `errors`, each over the width on its side, and those `widths`: (channels, paths, horizon).

    Widths are in each path's `units`, and 0 where there was no error. `limits` are each channel's lowest and highest
    reading. None of them change.
    """

    def __init__(self, errors: Array, widths: Array, units: Array, limits: Array, level: float) -> None:
        self._past, self.limits, self.level = (errors, widths, units), limits, level

    @cached_property
    def errors(self) -> Array:
        return self._past[0].astype(np.float32)

    @cached_property
    def widths(self) -> Array:
        _, widths, units = self._past
        return np.asarray(widths * (units / (units.max(1, keepdims=True) + 1e-300)).astype(np.float32)[..., None])

    def values(self, band: Array, scores: Array) -> Array:
        """What normal `scores`, (n, steps, channels), stand for around a point, lower and upper."""
        return self._around(band, self._sizes(scores))

    def _sizes(self, scores: Array) -> Array:
        """Of errors, each over the interval's width on its side."""
        from scipy.special import ndtri  # It takes a while to import, which a first forecast should not wait for.

        grid = np.union1d(SCORES, ndtri(0.5 + self.level / 2))
        sizes = np.empty((*scores.shape[:-1], len(self.errors)))
        for c, (below, above) in enumerate(self._tables):
            own = scores[..., min(c, scores.shape[-1] - 1)]
            sizes[..., c] = np.interp(own, np.r_[-grid[::-1], grid], np.r_[-below[::-1], above])
        return sizes

    @cached_property
    def _drawn(self) -> Array:
        """The sizes of the paths behind every total, (channels, horizon, paths). They serve a horizon's rows."""
        scores = self.draw(DRAWS, 0)
        return np.ascontiguousarray(self._sizes(np.concatenate([scores, -scores])).T, np.float32)

    def _drawn_sums(self, band: Array, steps: slice) -> Iterator[Array]:
        """For each channel, the sums of `_around` over the drawn paths, in a fifth of the time."""
        for c, (low, high) in enumerate(self.limits):
            point, lower, upper = band[..., c]
            below, above = point - lower, upper - point
            with np.errstate(over="ignore"):
                room = np.array([np.fmin(low, lower), np.fmax(high, upper)]) - point
                ends = (room / (np.array([below, above]) + 1e-300)).astype(np.float32)
            sizes = np.minimum(np.maximum(self._drawn[c, steps], ends[0, :, None]), ends[1, :, None])
            yield point.sum() + below @ np.minimum(sizes, 0) + above @ np.maximum(sizes, 0)

    def drawn_errors(self, band: Array, steps: list[int]) -> Array:
        """Those of the drawn paths at some steps, (paths, steps, channels)."""
        return self._around(band[:, steps], self._drawn[:, steps].T) - band[0, steps]

    def _around(self, band: Array, sizes: Array) -> Array:
        point, lower, upper = band
        values = point + sizes * np.where(sizes < 0, point - lower, upper - point)
        return np.clip(values, np.fmin(self.limits[:, 0], lower), np.fmax(self.limits[:, 1], upper))

    def total(self, band: Array, steps: slice) -> Array:
        """The median and the interval of the sum over `steps`, (3, channels).

        Drawn paths give a steady estimate. The past paths themselves, once there are many, also know how large errors
        come together.
        """
        band, shares = band[:, steps], np.array([0.5, 0.5 - self.level / 2, 0.5 + self.level / 2])
        total = np.array([quantiles(sums, shares) for sums in self._drawn_sums(band, steps)]).T
        sums = self._around(band, self.errors[..., steps].transpose(1, 2, 0)).sum(1)
        for c, whole in enumerate((self.widths[..., steps] > 0).mean(2) > WHOLE):
            if count := whole.sum():
                seen = quantiles(sums[whole, c], shares, beyond=1)
                total[:, c] += count / (count + DRAWN_PATHS) * (seen - total[:, c])
                lowest = band[1, :, c].sum()  # It may be common, as no rain at all is, yet no drawn path has it.
                if seen[1] - lowest <= AT_LOWEST * (seen[2] - seen[1]):
                    total[1, c] = min(total[1, c], lowest)
        summed, noise = band[0].sum(0), MEDIAN_NOISE * (total[2] - total[1])
        shift = total[0] - summed  # Only one that stands out from the noise of this estimate is worth making.
        total[0] = summed + shift * (1 - (noise / np.maximum(np.abs(shift), noise + 1e-300)) ** 2)
        return np.array([total[0], total.min(0), total.max(0)])

    @cached_property
    def _tables(self) -> Array:
        """The size of an error at each score, by channel and side: 0 at the point, and 1 at the interval's edge."""
        from scipy.special import ndtr, ndtri, stdtrit

        grid = np.union1d(SCORES, edge := ndtri(0.5 + self.level / 2))
        shares, at_edge = 2 * ndtr(grid) - 1, int(np.searchsorted(grid, edge))
        assumed = np.abs(stdtrit(5, ndtr(grid)))
        tables = np.tile(assumed / assumed[at_edge], (len(self.errors), 2, 1))
        for errors, widths, table, trust in zip(self.errors, self.widths, tables, self._trust, strict=True):
            for side, sizes in enumerate((-errors, errors)):
                chosen = (sizes >= 0) & (widths > 0)
                if chosen.any():  # Wide intervals count for more, as they do in the pinball loss.
                    order = np.argsort(sizes[chosen])
                    weights = np.minimum(widths[chosen], HEAVIEST * widths[chosen].mean())[order]
                    seen = np.interp(shares, (weights.cumsum() - weights / 2) / weights.sum(), sizes[chosen][order])
                    seen[0] = 0
                    beyond = len(weights) * (1 - shares)  # The far tail rests on few errors, which run together.
                    if seen[at_edge] > 0.1:
                        table[side] += trust * beyond / (beyond + PRIOR_TAIL) * (seen / seen[at_edge] - table[side])
        tables[..., 0], tables[..., at_edge] = 0, 1
        tables[..., :at_edge] = np.minimum(tables[..., :at_edge], 1)
        return np.maximum.accumulate(tables, axis=2)

    @cached_property
    def _trust(self) -> Array:
        paths = (self.widths > 0).any(2).sum(1)
        return paths / (paths + PRIOR_PATHS)

    @cached_property
    def _scores(self) -> Array:
        """Past errors as normal scores, (paths, horizon, channels)."""
        from scipy.special import ndtri

        scores = np.zeros(self.errors.shape, np.float32)
        for errors, known, own in zip(self.errors, self.widths > 0, scores, strict=True):
            ordered = np.sort(errors[known])
            ranks = np.searchsorted(ordered, errors[known]) + np.searchsorted(ordered, errors[known], "right")
            own[known] = ndtri(ranks / (2 * max(len(ordered), 1)))
        return scores.transpose(1, 2, 0)

    def draw(self, count: int, seed: int, assumed: Array | None = None) -> Array:
        """Normal scores, (count, horizon, channels), that run together across steps and channels as past errors did.

        They are random sums of past paths, and for the rest `assumed` ones, of unit variance.
        """
        random, past = np.random.default_rng(seed), self._scores
        if assumed is None:
            horizon = self.errors.shape[2]
            walk, noise = random.standard_normal((2, count, horizon, 1))
            walk = walk.cumsum(1) / np.sqrt(np.arange(1, horizon + 1))[:, None]
            assumed = np.sqrt(WALK_SHARE) * walk + np.sqrt(1 - WALK_SHARE) * noise
        power = np.square(past).sum(0)
        trust = self._trust * (power > 0)
        recalled = np.tensordot(random.standard_normal((count, len(past)), np.float32), past, 1)
        return np.sqrt(trust / (power + 1e-30)) * recalled + np.sqrt(1 - trust) * assumed


class ErrorPaths(Stateful):
    """Follows one forecast at a time to its end, and keeps how it erred."""

    def __init__(self, channels: int, horizon: int, level: float) -> None:
        self._level, self.stride = level, horizon + 1
        paths = min(max(SAMPLES // horizon, FEWEST_PATHS), MOST_PATHS)
        self.errors, self.widths = np.zeros((2, channels, paths, horizon), np.float16)
        self.units, self.limits = np.zeros((channels, paths)), np.tile([-np.inf, np.inf], (channels, 1))
        self.followed = np.full((3, channels, horizon), np.nan)  # The point, and the widths below and above it.
        self.due = self.count = 0
        self._publish()

    def follow(self, step: int, point: Array, band: Array, limits: Array) -> None:
        """Begin on a forecast: its `point` as a signal, (channels, horizon), and its `band` as readings."""
        self.followed[:] = point, (band[0] - band[1]).T, (band[2] - band[0]).T
        self.stride = max(point.shape[1] + 1, STRIDES[self.count >= MANY_PATHS])
        self.due, self.limits = step + self.stride, limits
        self._publish()

    def settle(self, values: Array, measured: Array) -> None:
        """Take the history up to the step that is due. The arrays are replaced, as earlier forecasts hold the old."""
        point, below, above = self.followed
        rows = slice(-self.stride, point.shape[1] - self.stride)
        errors: Array = values[:, rows] - point
        widths = np.asarray(np.where(errors < 0, below, above))
        known = measured[:, rows] & (widths > 0)
        if known.any():
            widths = np.where(known, widths, 0)
            place, self.count = self.count % self.errors.shape[1], self.count + 1
            self.errors, self.widths, self.units = self.errors.copy(), self.widths.copy(), self.units.copy()
            clipped = np.where(known, np.clip(errors, -FURTHEST * widths, FURTHEST * widths), 0)
            self.errors[:, place], self.units[:, place] = clipped / (widths + 1e-300), widths.max(1)
            self.widths[:, place] = widths / (self.units[:, place, None] + 1e-300)  # So they are within float16.

    def skip(self) -> None:
        self.followed[:], self.due = np.nan, 0

    def restore(self, state: State) -> None:
        super().restore(state)
        self._publish()

    def _publish(self) -> None:
        self.shape = ErrorShape(self.errors, self.widths, self.units, self.limits, self._level)
