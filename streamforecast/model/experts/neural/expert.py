"""The Hurst-tuned network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, copy, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.simd import aligned
from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.experts.neural import hurst
from streamforecast.model.experts.neural.marquardt import CURVATURE_SIZE, Patterns, absorb, draw, improve, new_patterns
from streamforecast.model.experts.neural.network import (
    AREA_ROWS,
    LEAD_IN,
    LONGEST_DELAY,
    NEXT_STEP,
    PARAMETERS,
    Scaling,
    initial_weights,
    run,
)
from streamforecast.model.experts.neural.scenarios import departures, shocks
from streamforecast.model.prepare.history import History, HistoryView, have_settled

SHORTEST_DELAY = 2
HOME_DELAY = 8
THETA = 0.01
TRAINING_SPAN = 2048  # Rows that patterns are drawn from. The quadratic model remembers half as many.
DRIFTING_SPAN = 512
SETTLED_EVERY = 3  # Rows between two trainings of a channel that has settled.
BEND = 0.5  # The forecast lies this far from the direct path toward the one that the area forecast implies.
ROUGH_H = 0.4
PERSISTENT_H = 0.8
FEWEST_RUNS = 64  # Among which a scenario is ranked.


class NeuralState(NamedTuple):
    weights: Array
    curvature: Array  # With `descent`, the quadratic model of past patterns: see marquardt.py.
    descent: Array
    damping: Array
    usual_errors: Array  # Of each output.
    delay: Array
    exponents: Array  # H, H_S and H_A.
    latest: Array  # The forecast.


class Paths(NamedTuple):
    """Scratch space for one channel's forecast."""

    inputs: Array
    no_shocks: Array
    direct: Array
    endings: Array


class Neural(Expert):
    """A network for each channel, whose delay line, patterns and iterations follow the Hurst exponent."""

    # For experiments, in a subclass:
    energy = True  # False drops the energy input and forecast, and with them the criterion.
    direction = 1  # -1 reverses the criterion's moves, and 0 holds the delay length still.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        channels, steps = setup.channels, max(setup.horizon, AREA_ROWS)
        start = initial_weights()
        self.arrays = NeuralState(
            weights=aligned((channels, PARAMETERS), start),
            curvature=aligned((channels, CURVATURE_SIZE)),
            descent=aligned((channels, PARAMETERS)),
            damping=np.ones(channels),
            usual_errors=np.ones((channels, 2)),
            delay=np.full(channels, HOME_DELAY),
            exponents=np.full((channels, 3), 0.5),
            latest=np.zeros((channels, setup.horizon)),
        )
        self._start, self._batch, self._spectra = start, new_patterns(), hurst.new_spectra()
        self._paths = Paths(self._batch.inputs, np.zeros(steps), np.zeros(LEAD_IN + steps), np.zeros((2, AREA_ROWS)))

    def calls(self, history: History, out: Array) -> Steps:
        past, state = history.view, self.arrays
        yield call(_train, past, state, self.energy, self._start, self._batch)
        yield call(_forecast, past, state, self.energy, self.direction, self._spectra, self._paths)
        yield call(copy, state.latest, out)

    def shown(self) -> dict[str, tuple[Array, Callable[[Array], Array]]]:
        return {"hurst": (self.arrays.exponents, _measured), "delay": (self.arrays.delay, np.asarray)}

    def scenarios(self, history: History, count: int, seed: int) -> Array:
        """How noisy runs depart from the forecast, (count, horizon, channels), as normal scores at each step."""
        from scipy.special import ndtri

        state, rng, runs = self.arrays, np.random.default_rng([seed, 1]), max(count, FEWEST_RUNS)
        paths = rng.normal(size=(runs, *state.latest.shape))
        for c in np.flatnonzero(history.move):
            scaling = Scaling(history.centre[c], history.spread[c], history.scale[c], state.delay[c], self.energy)
            noise = shocks(state.exponents[c, 0], state.usual_errors[c, NEXT_STEP], paths[:, c].shape, rng)
            paths[:, c] = departures(state.weights[c], history.values[c, : history.end], scaling, noise)
        return ndtri((paths.argsort(0).argsort(0)[:count] + 0.5) / runs).swapaxes(1, 2)


def _measured(exponents: Array) -> Array:
    return exponents[:, 0]


@kernel
def _train(past: HistoryView, state: NeuralState, energy: bool, start: Array, batch: Patterns) -> None:
    for c in range(len(state.weights)):
        if have_settled(past, c, 1) and (past.steps + c) % SETTLED_EVERY:
            continue
        scaling = Scaling(past.centre[c], past.spread[c], past.scale[c], state.delay[c], energy)
        series, weights, curvature = past.values[c, : past.end], state.weights[c], state.curvature[c]
        span = min(past.age[c], DRIFTING_SPAN if past.drifting[c] else TRAINING_SPAN)
        patterns, iterations = effort(state.exponents[c, 0])
        draw(series, past.measured[c], past.age[c], span, scaling, patterns, weights, state.usual_errors[c], batch)
        absorb(batch, patterns, 1 - 1 / (2 + span / 2), curvature, state.descent[c])
        for _ in range(iterations):
            state.damping[c] = improve(batch, patterns, curvature, state.descent[c], start, weights, state.damping[c])


@kernel
def _forecast(
    past: HistoryView, state: NeuralState, energy: bool, direction: int, spectra: hurst.Spectra, paths: Paths
) -> None:
    """For each channel: forecast, measure H, and apply the criterion to the delay length."""
    for c in range(len(state.weights)):
        scaling = Scaling(past.centre[c], past.spread[c], past.scale[c], state.delay[c], energy)
        series, exponents = past.values[c, : past.end], state.exponents[c]
        area = run(state.weights[c], series, scaling, paths.no_shocks, paths.inputs, paths.direct)
        _reconcile(paths.direct, area, scaling, paths.endings, state.latest[c])
        recent = series[past.end - max(min(past.age[c], hurst.HURST_ROWS + 1), 1) :]
        hurst.measure(recent, past.scale[c], paths.endings, spectra, exponents)
        state.delay[c] = next_delay(state.delay[c], direction * (1 - exponents[2] / exponents[1]))


@kernel
def effort(exponent: float) -> tuple[int, int]:
    """A row's patterns and iterations: a rough series needs more evidence, and a persistent one a closer fit."""
    return 3 if exponent < ROUGH_H else 2, 2 if exponent > PERSISTENT_H else 1


@kernel
def next_delay(delay: int, difference: float) -> int:
    """Lengthen the line by one if `difference`, (H_S - H_A) / H_S, is above THETA, and shorten it if below -THETA.

    Each step away from HOME_DELAY needs twice the difference of the one before, or the length would walk to a bound.
    """
    move = 1 if difference > 0 else -1
    threshold = THETA * (1 << max(move * (delay - HOME_DELAY), 0))
    return delay + move if abs(difference) > threshold and SHORTEST_DELAY <= delay + move <= LONGEST_DELAY else delay


@kernel
def _reconcile(path: Array, area: float, scaling: Scaling, endings: Array, out: Array) -> None:
    """Tilt the direct path until it has the forecast area. `endings` gets both paths, and `out` a compromise."""
    last, missing = path[LEAD_IN - 1], area * AREA_ROWS
    for t in range(AREA_ROWS):
        missing -= path[LEAD_IN + t] - last
    tilt = missing / (AREA_ROWS * (AREA_ROWS - 1) / 2) if scaling.energy else 0.0
    for t in range(AREA_ROWS):
        endings[0, t] = (path[LEAD_IN + t] - last) / scaling.scale
        endings[1, t] = endings[0, t] + tilt * t / scaling.scale
    for t in range(len(out)):
        out[t] = path[LEAD_IN + t] + BEND * tilt * min(t, AREA_ROWS - 1)
