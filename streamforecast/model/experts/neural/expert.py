"""The Hurst-tuned network."""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.experts.neural import hurst
from streamforecast.model.experts.neural.marquardt import Batch, absorb, draw, improve, new_batch
from streamforecast.model.experts.neural.network import (
    LONGEST_DELAY,
    REMEMBERED,
    SPAN,
    STEP,
    WEIGHTS,
    View,
    initial_weights,
    run,
)
from streamforecast.model.experts.neural.scenarios import paths
from streamforecast.model.prepare.history import History

SHORTEST_DELAY = 2
HOME_DELAY = 8
THETA = 0.01
TRAINING_SPAN = 2048  # Rows that patterns are drawn from. The quadratic model remembers half as many.
DRIFTING_SPAN = 512
BEND = 0.5  # The forecast lies this far from the direct path toward the one that the area forecast implies.
ROUGH = 0.4
PERSISTENT = 0.8


class Neural(Expert):
    """A network for each channel, whose delay line, patterns and iterations follow the Hurst exponent."""

    # For experiments, in a subclass:
    energy = True  # False drops the energy input and forecast, and with them the criterion.
    direction = 1  # -1 reverses the criterion's moves, and 0 holds the delay length still.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        channels, steps = setup.channels, max(setup.horizon, SPAN)
        self._start = initial_weights()
        self.weights = np.tile(self._start, (channels, 1))
        self.curvature = np.zeros((channels, WEIGHTS, WEIGHTS), np.float32)
        self.pull = np.zeros((channels, WEIGHTS), np.float32)
        self.damping = np.ones(channels)
        self.usual_errors = np.ones((channels, 2))
        self.delay = np.full(channels, HOME_DELAY)
        self.exponents = np.full((channels, 3), 0.5)  # H, H_S and H_A.
        self.latest = np.zeros((channels, setup.horizon))
        self._batch = new_batch()
        self._scratch = np.zeros(REMEMBERED + steps), np.zeros(steps), np.zeros((2, SPAN)), hurst.new_scratch()

    def step(self, history: History, out: Array) -> None:
        _step(
            (history.values, history.measured, history.age, history.drifting),
            history.end,
            (history.centre, history.spread, history.scale),
            self.energy,
            self.direction,
            (self._start, self.weights, self.curvature, self.pull, self.damping, self.usual_errors),
            self.delay,
            self.exponents,
            (hurst.FOURIER, hurst.SLOPES),
            self._batch,
            self._scratch,
            self.latest,
        )
        out[:] = self.latest

    def skip(self, history: History, steps: int) -> None:
        self.latest[:] = history.recent(1)

    def details(self) -> dict[str, Array]:
        return {"hurst": self.exponents[:, 0].copy(), "delay": self.delay.copy()}

    def scenarios(self, history: History, count: int, seed: int) -> Array:
        """Paths around the latest forecast, (count, channels, horizon); NaN for a channel that has had no value."""
        rng, result = np.random.default_rng(seed), np.full((count, *self.latest.shape), np.nan)
        for c in np.flatnonzero(history.age):
            view = View(history.centre[c], history.spread[c], history.scale[c], self.delay[c], self.energy)
            series, error = history.values[c, : history.end], self.usual_errors[c, STEP]
            departures = paths(self.weights[c], series, view, self.exponents[c, 0], error, result[:, c].shape, rng)
            result[:, c] = self.latest[c] + departures
        return result


@kernel
def _step(
    past: tuple[Array, ...],
    end: int,
    scales: tuple[Array, ...],
    energy: bool,
    direction: int,
    learned: tuple[Array, ...],
    delay: Array,
    exponents: Array,
    tables: tuple[Array, Array],
    batch: Batch,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    """For each channel: train, forecast, measure H, and apply the criterion to the delay length."""
    values, measured, age, drifting = past
    centre, spread, scale = scales
    start, weights, curvature, pull, damping, usual_errors = learned
    path, no_shocks, endings, spectra = scratch
    for c in range(len(age)):
        series, view = values[c, :end], View(centre[c], spread[c], scale[c], delay[c], energy)
        span = min(age[c], DRIFTING_SPAN if drifting[c] else TRAINING_SPAN)
        patterns, iterations = effort(exponents[c, 0])
        draw(series, measured[c], age[c], span, view, patterns, weights[c], usual_errors[c], batch)
        absorb(batch, patterns, 1 - 1 / (2 + span / 2), curvature[c], pull[c])
        for _ in range(iterations):
            damping[c] = improve(batch, patterns, curvature[c], pull[c], start, weights[c], damping[c])

        area = run(weights[c], series, view, no_shocks, batch.inputs, path)
        _reconcile(path, area, view, endings, out[c])

        recent = series[end - max(min(age[c], hurst.WINDOW + 1), 1) :]
        hurst.measure(recent, scale[c], endings, tables[0], tables[1], spectra, exponents[c])
        delay[c] = next_delay(delay[c], direction * (1 - exponents[c, 2] / exponents[c, 1]))


@kernel
def effort(exponent: float) -> tuple[int, int]:
    """A row's patterns and iterations: a rough series needs more evidence, and a persistent one a closer fit."""
    return 3 if exponent < ROUGH else 2, 2 if exponent > PERSISTENT else 1


@kernel
def next_delay(delay: int, difference: float) -> int:
    """Lengthen the line by one if `difference`, (H_S - H_A) / H_S, is above THETA, and shorten it if below -THETA.

    Each step away from HOME_DELAY needs twice the difference of the one before, or the length would walk to a bound.
    """
    move = 1 if difference > 0 else -1
    threshold = THETA * (1 << max(move * (delay - HOME_DELAY), 0))
    return delay + move if abs(difference) > threshold and SHORTEST_DELAY <= delay + move <= LONGEST_DELAY else delay


@kernel
def _reconcile(path: Array, area: float, view: View, endings: Array, out: Array) -> None:
    """Tilt the direct path until it has the forecast area. `endings` gets both paths, and `out` a compromise."""
    last, missing = path[REMEMBERED - 1], area * SPAN
    for t in range(SPAN):
        missing -= path[REMEMBERED + t] - last
    tilt = missing / (SPAN * (SPAN - 1) / 2) if view.energy else 0.0
    for t in range(SPAN):
        endings[0, t] = (path[REMEMBERED + t] - last) / view.scale
        endings[1, t] = endings[0, t] + tilt * t / view.scale
    for t in range(len(out)):
        out[t] = path[REMEMBERED + t] + BEND * tilt * min(t, SPAN - 1)
