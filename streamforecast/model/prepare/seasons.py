"""Finds each channel's two strongest seasons, from the running autocorrelation of its quick movements."""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, clip, copy, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.state import State, Stateful, pad_left
from streamforecast.model.prepare.history import LONGEST_SEASON, History, HistoryView

LAGS = 2 * LONGEST_SEASON
MEMORY = 4000
BASELINE = 6  # Movements are taken from a level with this memory, which leaves out slow wandering.
TEETH = 8  # A season is judged at this many of its multiples.
BATCH = 4  # Rows whose products are added at once. It divides the rows between searches.
YOUNG, YOUNG_SEARCH_EVERY, SEARCH_EVERY, OLD_SEARCH_EVERY = 256, 4, 64, 256
LARGEST_DEVIATION, LARGEST_MOVEMENT, QUANTUM = 8.0, 1.5, 2**-14  # In units of `calm`.
FEWEST_LAGS, USABLE_LAGS = 8, 7 / 8  # The second as a share of the channel's age.
LEAST_VARIANCE = 1e-9
WEEK = 7
# Days, weeks and years at the usual periods. They need less evidence than other lengths, and win near ties.
CALENDAR = np.array([7, 12, 24, 48, 52, 60, 72, 96, 144, 168, 288, 336, 365, 480, 672, 720, 1008, 1440, 2016])
FAVOUR, STAYING = 1.15, 1.05
SIGMAS, USUAL_SIGMAS = 5.0, 3.0  # The evidence that a season needs,
FEW_TEETH_SIGMAS, STAYING_SIGMAS = (
    4.0,
    0.7,
)  # what is added for a single multiple, and the share that keeps it in place.
NOISE_LAGS = 256
LONGER = 1.25  # Multiples of a season score as well as it does, so a longer one must be this much better.
MULTIPLE = 1.5  # Lengths from this many times another on may be its multiples.


class Autocorrelation(NamedTuple):
    movements: Array  # (channels, lags + BATCH), in quanta: a ring that runs backward in time.
    products: Array  # (channels, lags).
    deviation: Array  # The newest value's from its baseline,
    mean: Array  # and the mean of those.


class Seasons(Stateful):
    """Writes `history.seasons`. A season that the user has given stays the first."""

    def __init__(self, channels: int, given: int | None, room: int = LAGS) -> None:
        self._given, lags = given or 0, min(room, LAGS)
        movements, products = np.zeros((channels, lags + BATCH), np.int16), np.zeros((channels, lags), np.float32)
        self.running = Autocorrelation(movements, products, np.zeros(channels), np.zeros(channels))

    def calls(self, history: History) -> Steps:
        yield call(_correlate, self.running, history.view)
        yield call(_review, history.view, self.running.products, bool(self._given))

    def skip(self, history: History, steps: int) -> None:
        ring = self.running.movements.shape[1]
        self.running.movements[:, (np.arange(min(steps, ring)) - history.steps) % ring] = 0

    def restore(self, state: State) -> None:
        super().restore(state | {"running.movements": pad_left(state["running.movements"], self.running.movements)})


@kernel
def _correlate(running: Autocorrelation, past: HistoryView) -> None:
    movements, products, deviation, mean = running
    ring = movements.shape[1]
    head, lags = -past.steps % ring, min(past.steps, LAGS)  # Longer lags have had no products yet.
    newest_first = scratch(ring, np.float32)
    for c in range(len(mean)):
        movements[c, head] = 0
        change = (past.values[c, past.end - 1] - past.values[c, past.end - 2]) / past.calm[c]
        deviation[c] = clip((1 - 1 / BASELINE) * deviation[c] + change, LARGEST_DEVIATION)
        if past.measured[c, past.end - 1]:
            mean[c] += (deviation[c] - mean[c]) / min(past.steps, MEMORY)
            movements[c, head] = clip(deviation[c] - mean[c], LARGEST_MOVEMENT) / QUANTUM
        if past.steps % BATCH == c % BATCH and past.gap[c] < BATCH:
            copy(movements[c, head : head + lags + BATCH], newest_first)
            copy(movements[c, : max(head + lags + BATCH - ring, 0)], newest_first[ring - head :])
            _accumulate(products[c, :lags], newest_first)


@kernel
def _accumulate(products: Array, movements: Array) -> None:
    """Add the products of the BATCH newest movements with those before them."""
    for lag in range(len(products)):
        total = np.float32(1 - BATCH / MEMORY) * products[lag] + np.float32(TRACE)
        for back in range(BATCH):
            total += np.float32(QUANTUM**2) * movements[back] * movements[lag + back]
        products[lag] = total


@kernel
def _review(past: HistoryView, products: Array, given: bool) -> None:
    """Each channel has one search in so many rows, for its first and its second season in turn."""
    every = YOUNG_SEARCH_EVERY if past.steps <= YOUNG else SEARCH_EVERY if past.steps <= LAGS else OLD_SEARCH_EVERY
    for c in range(past.steps % every, len(products), every):
        _search(products[c], past.age[c], past.day, 1 if given else past.steps // every % 2, past.seasons[c])


@kernel
def _search(products: Array, age: int, day: int, rank: int, seasons: Array) -> None:
    """Choose `seasons[rank]`: the length whose multiples stand highest above the lags around them."""
    first, incumbent = seasons[0] if rank else 0, seasons[rank]
    lags = min(LAGS, int(USABLE_LAGS * age)) - first
    if lags < FEWEST_LAGS or products[0] < LEAST_VARIANCE or (rank and not first):
        seasons[1] = 0
        return
    correlation, running = scratch(lags, np.float64), scratch(lags + 1, np.float64)
    _correlation(products, age, first, correlation)
    running[0] = 0
    for lag in range(lags):
        running[lag + 1] = running[lag] + correlation[lag]

    best, winner, known = 0.0, 0, 0
    for season in range(2, min(int(lags / MULTIPLE), LONGEST_SEASON) + 1):
        height, teeth = _comb(correlation, running, season)
        known += known < len(CALENDAR) - 1 and CALENDAR[known] < season
        usual = (season == WEEK * first if first else season == CALENDAR[known]) or season in (day, WEEK * day)
        score = height * teeth / (teeth + 1) * (FAVOUR if usual else 1.0) * (STAYING if season == incumbent else 1.0)
        if score <= best * (LONGER if season > MULTIPLE * winner else 1.0) or (first and first % season == 0):
            continue
        sigmas = USUAL_SIGMAS if usual else SIGMAS + FEW_TEETH_SIGMAS / teeth
        sigmas *= STAYING_SIGMAS if season == incumbent else 1.0
        at_peak = usual or season == 2 or height >= _comb(correlation, running, season + 1)[0]
        clear = at_peak and height > sigmas * 0.5 / np.sqrt(min(age, MEMORY))
        if clear and height > sigmas * _noise(correlation, season) / np.sqrt(teeth):  # The dearest test comes last.
            best, winner = score, season
    seasons[rank] = winner
    if seasons[1] and seasons[0] % seasons[1] == 0:
        seasons[1] = 0


@kernel
def _correlation(products: Array, age: int, first: int, out: Array) -> None:
    """The autocorrelation; given a first season, that of what it leaves unexplained."""
    plain = scratch(len(out) + first, np.float64)
    for lag in range(len(plain)):
        plain[lag] = products[lag] / products[0] * age / (age - lag)
    for lag in range(len(out)):
        out[lag] = 0.0 if first else plain[lag]
    for lag in range(first + first // 2, len(out) if first else 0):
        out[lag] = (plain[lag] - (plain[lag - first] + plain[lag + first]) / 2) / max(1 - plain[first], 0.05)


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
    stop = min(len(correlation) - season, max(TEETH * season, NOISE_LAGS))
    earlier, later = correlation[start:], correlation[start + season :]
    for lag in range(stop - start):
        total += (later[lag] - earlier[lag]) ** 2
    return np.sqrt(total / (2 * (stop - start))) if stop - start > season // 4 else np.inf
