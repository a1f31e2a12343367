"""Finds each channel's two strongest seasons, from the running autocorrelation of its quick movements."""

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip, kernel
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.history import LONGEST_SEASON, History

LAGS = 2 * LONGEST_SEASON
MEMORY = 4000
BASELINE = 6  # Movements are taken from a level with this memory, which leaves out slow wandering.
TEETH = 8  # A season is judged at this many of its multiples.
SEARCH_EVERY = 64
# Days, weeks and years at the usual periods. They need less evidence than other lengths, and win near ties.
CALENDAR = np.array([7, 12, 24, 48, 52, 60, 72, 96, 144, 168, 288, 336, 365, 480, 672, 720, 1008, 1440, 2016])
FAVOUR, STAYING = 1.15, 1.05
SIGMAS, USUAL_SIGMAS = 5.0, 3.0
LONGER = 1.25  # Multiples of a season score as well as it does, so a longer one must be this much better.


class Seasons(Stateful):
    """Writes `history.seasons`. A season that the user has given stays the first."""

    def __init__(self, channels: int, given: int | None) -> None:
        self._given = given or 0
        self.movements = np.zeros((channels, LAGS), np.float32)  # A ring that runs backward in time.
        self.products = np.zeros((channels, LAGS), np.float32)  # By lag.
        self.trend = np.zeros((channels, 2))  # The last movement, and their mean.

    def step(self, history: History) -> None:
        h = history
        _correlate(h.values, h.measured, h.end, h.steps, h.calm, self.trend, self.movements, self.products)
        # Each channel has one search in so many rows, for its first and its second season in turn.
        every = SEARCH_EVERY if h.steps > 4 * SEARCH_EVERY else 4
        turn, first = divmod(h.steps, every)
        for c in range(first, len(self.trend), every):
            _search(self.products[c], h.age[c], h.day, 1 if self._given else turn % 2, h.seasons[c])

    def skip(self, history: History, steps: int) -> None:
        self.movements[:, (np.arange(min(steps, LAGS)) - history.steps) % LAGS] = 0


@kernel
def _correlate(
    values: Array, measured: Array, end: int, steps: int, calm: Array, trend: Array, movements: Array, products: Array
) -> None:
    head = -steps % LAGS
    for c in range(len(calm)):
        movements[c, head] = 0
        trend[c, 0] = clip((1 - 1 / BASELINE) * trend[c, 0] + (values[c, end - 1] - values[c, end - 2]) / calm[c], 8.0)
        if measured[c, end - 1]:
            trend[c, 1] += (trend[c, 0] - trend[c, 1]) / min(steps, MEMORY)
            movement = clip(trend[c, 0] - trend[c, 1], 1.5)
            movements[c, head] = movement if abs(movement) > 1e-6 else 0.0  # Never subnormal, which is slow.
            _accumulate(products[c, : LAGS - head], movements[c, head:], movements[c, head])
            _accumulate(products[c, LAGS - head :], movements[c, :head], movements[c, head])


@kernel
def _accumulate(products: Array, earlier: Array, movement: float) -> None:
    for lag in range(len(products)):
        products[lag] = np.float32(1 - 1 / MEMORY) * products[lag] + (movement * earlier[lag] + np.float32(1e-20))


@allocating_kernel
def _search(products: Array, age: int, day: int, rank: int, seasons: Array) -> None:
    """Choose `seasons[rank]`: the length whose multiples stand highest above the lags around them."""
    first, incumbent = seasons[0] if rank else 0, seasons[rank]
    lags = min(LAGS, age * 7 // 8) - first
    if lags < 8 or products[0] < 1e-9 or (rank and not first):
        seasons[1] = 0
        return
    correlation, running = _correlation(products, age, first, lags), np.zeros(lags + 1)
    for lag in range(lags):
        running[lag + 1] = running[lag] + correlation[lag]

    best, winner, known = 0.0, 0, 0
    for season in range(2, min(lags * 2 // 3, LONGEST_SEASON) + 1):
        height, teeth = _comb(correlation, running, season)
        known += known < len(CALENDAR) - 1 and CALENDAR[known] < season
        usual = (season == 7 * first if first else season == CALENDAR[known]) or season == day or season == 7 * day
        score = height * teeth / (teeth + 1) * (FAVOUR if usual else 1.0) * (STAYING if season == incumbent else 1.0)
        if score <= best * (LONGER if season > 1.5 * winner else 1.0) or (first and first % season == 0):
            continue
        sigmas = (USUAL_SIGMAS if usual else SIGMAS + 4 / teeth) * (0.7 if season == incumbent else 1.0)
        at_peak = usual or season == 2 or height >= _comb(correlation, running, season + 1)[0]
        clear = at_peak and height > sigmas * 0.5 / np.sqrt(min(age, MEMORY))
        if clear and height > sigmas * _noise(correlation, season) / np.sqrt(teeth):  # The dearest test comes last.
            best, winner = score, season
    seasons[rank] = winner
    if seasons[1] and seasons[0] % seasons[1] == 0:
        seasons[1] = 0


@allocating_kernel
def _correlation(products: Array, age: int, first: int, lags: int) -> Array:
    """The autocorrelation; given a first season, that of what it leaves unexplained."""
    plain, left = np.zeros(lags + first), np.zeros(lags)
    for lag in range(len(plain)):
        plain[lag] = products[lag] / products[0] * age / (age - lag)
    if not first:
        return plain
    for lag in range(first + first // 2, lags):
        left[lag] = (plain[lag] - (plain[lag - first] + plain[lag + first]) / 2) / max(1 - plain[first], 0.05)
    return left


@kernel
def _comb(correlation: Array, running: Array, season: int) -> tuple[float, int]:
    """The mean height of the correlation at a season's first multiples, and their number."""
    height, teeth, reach = 0.0, 0, season // 2
    lag = season
    while teeth < TEETH and lag + reach < len(correlation):
        height += correlation[lag] - (running[lag + reach + 1] - running[lag + reach + 1 - season]) / season
        teeth += 1
        lag += season
    return height / max(teeth, 1), teeth


@kernel
def _noise(correlation: Array, season: int) -> float:
    """How much the correlation differs from itself one season on."""
    start, total = season // 2, 0.0
    stop = min(len(correlation) - season, max(TEETH * season, 256))
    earlier, later = correlation[start:], correlation[start + season :]
    for lag in range(stop - start):
        total += (later[lag] - earlier[lag]) ** 2
    return np.sqrt(total / (2 * (stop - start))) if stop - start > season // 4 else np.inf
