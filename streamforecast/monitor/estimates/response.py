"""What the inputs explain: a ridge regression of each channel on them, their products, and lags of both.

Channels of kind `state` count as inputs. All channels share the regressors, and so one Cholesky factor.
"""

from itertools import combinations_with_replacement, permutations
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, dot, kernel
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.prepare.kinds import STATE
from streamforecast.monitor.signals import WILDEST
from streamforecast.monitor.table import ACCEPTED, EXPLAINED, RESIDUAL, SIGNAL, SUSPECT, TOLERANCE, records

LAGS = (1.0, 4.0, 16.0, 80.0)  # Time constants, in rows.
MOST_INPUTS, MOST_IN_PAIRS, MOST_IN_TRIPLES = 32, 4, 3  # A switch times a square is a triple.
MEMORY = 8000.0
RIDGE = 0.05  # In rows, on standardised regressors.
REFIT_EVERY = 16
LEAST_ROWS = 48
UNFAMILIAR = 0.05  # The leverage, beyond three times the average, at which a prediction is an extrapolation.
MISFIT = 0.05  # Of the spread that the inputs explain: the error of so simple a model, where they are as usual.
SETTLING = 16  # Rows after an extrapolation that are not judged either.
LONGEST_WAIT = 1500  # Rows for which new inputs stay unfamiliar, since a faulty channel cannot show their effect.
STALE = 12  # Rows for which a missing input's last value will do.
WILD = 8.0  # An error is learned as at most so many usual ones, where the inputs are familiar.


class Fit(NamedTuple):
    inputs: Array  # Records. `value` is measured from `origin`, which keeps the products well conditioned.
    channels: Array  # Records. `offset` is the sum of the shifts that have been accepted.
    progress: Array  # One record.
    regressors: Array
    means: Array
    covariance: Array
    products: Array  # (channels, regressors)
    factor: Array
    slopes: Array  # (channels, regressors)
    scratch: Array


class InputEffects(Stateful):
    def __init__(self, kinds: Array, inputs: int, contacts: Array) -> None:
        """`contacts` marks the states that are alarms, and so explain nothing away."""
        self._states, self._explained = np.flatnonzero((kinds == STATE) & ~contacts), kinds != STATE
        self.inputs = count = min(inputs + len(self._states), MOST_INPUTS)
        pairs = combinations_with_replacement(range(count), 2) if count <= MOST_IN_PAIRS else ()
        triples = [(i, i, j) for i, j in permutations(range(count), 2) if count <= MOST_IN_TRIPLES]
        terms = [*((i, -1, -1) for i in range(count)), *((i, j, -1) for i, j in pairs), *triples]
        self._terms = np.array(terms, np.int64).reshape(-1, 3)
        size, channels = len(self._terms) * len(LAGS), len(kinds)
        self.fit = Fit(
            records(count, "value", "missing", origin=np.nan),
            records(channels, "mean", "offset", "error", "seen"),
            records(1, "rows", "steps", "unsure", "waited"),
            *(
                np.zeros(shape)
                for shape in (size, size, (size, size), (channels, size), (size, size), (channels, size), size)
            ),
        )

    def explaining(self, inputs: Array, table: Array) -> Steps:
        if self.inputs:
            yield call(_explain, self.fit, self._terms, inputs, self._states, self._explained, table)

    def learning(self, table: Array) -> Steps:
        if self.inputs:
            yield call(_learn, self.fit, self._explained, table)


@kernel
def _explain(fit: Fit, terms: Array, inputs: Array, states: Array, explained: Array, table: Array) -> None:
    progress, stale = fit.progress[0], False
    for i in range(len(fit.inputs)):
        source, value = fit.inputs[i], inputs[i] if i < len(inputs) else table[SIGNAL, states[i - len(inputs)]]
        if np.isfinite(value):
            source.origin = clip(value, WILDEST) if np.isnan(source.origin) else source.origin
            source.value, source.missing = clip(value, WILDEST) - source.origin, 0
        elif not np.isnan(source.origin):
            source.missing += 1
        stale |= source.missing > STALE
    for t in range(len(terms)):
        term = 1.0
        for i in terms[t]:
            term *= 1.0 if i < 0 else fit.inputs[i].value
        for k in range(len(LAGS)):
            j = t * len(LAGS) + k
            fit.regressors[j] += (term - fit.regressors[j]) / LAGS[k]

    size, rows, leverage = len(fit.means), progress.rows, _leverage(fit)
    unfamiliar = rows < LEAST_ROWS or stale or not leverage <= UNFAMILIAR * rows + 3 * size
    progress.unsure = SETTLING if unfamiliar else max(progress.unsure - 1, 0)
    for j in range(size):
        fit.scratch[j] = fit.regressors[j] - fit.means[j]
    for c in range(len(explained)):
        if explained[c]:
            table[EXPLAINED, c] = fit.channels[c].mean + dot(fit.scratch, fit.slopes[c])
            table[RESIDUAL, c] = np.nan if progress.unsure else table[SIGNAL, c] - table[EXPLAINED, c]
            table[TOLERANCE, c] = MISFIT * np.sqrt(abs(dot(fit.slopes[c], fit.products[c])) * max(leverage / size, 1.0))


@kernel
def _leverage(fit: Fit) -> float:
    """The squared Mahalanobis distance of the regressors; infinite if one that was constant has moved."""
    for j in range(len(fit.means)):
        rest = fit.regressors[j] - fit.means[j] - dot(fit.scratch[:j], fit.factor[j])
        fit.scratch[j] = rest / fit.factor[j, j] if rest else 0.0
    return dot(fit.scratch, fit.scratch)


@kernel
def _learn(fit: Fit, explained: Array, table: Array) -> None:
    """A channel that is missing or suspect is learned as predicted, which leaves its slopes as they are."""
    progress, deviations = fit.progress[0], fit.scratch
    suspect = False
    for c in range(len(explained)):
        suspect |= table[SUSPECT, c] == 1
    progress.waited = (progress.waited + (progress.unsure > 0)) * suspect
    if progress.unsure and 0 < progress.waited <= LONGEST_WAIT:
        return
    progress.rows, progress.steps = min(progress.rows + 1, MEMORY), progress.steps + 1
    rate = 1 / progress.rows
    for j in range(len(deviations)):
        deviations[j] = fit.regressors[j] - fit.means[j]
        fit.means[j] += rate * deviations[j]
    for j in range(len(deviations)):
        _update(fit.covariance[j, : j + 1], deviations, deviations[j], rate)
    for c in range(len(explained)):
        if explained[c]:
            channel = fit.channels[c]
            channel.offset += 0.0 if np.isnan(table[ACCEPTED, c]) else table[ACCEPTED, c]
            error = table[SIGNAL, c] - channel.offset - table[EXPLAINED, c]
            if np.isnan(error) or table[SUSPECT, c] == 1:
                error = 0.0
            elif not channel.seen:
                channel.mean, channel.seen, error = table[SIGNAL, c], 1, 0.0
                table[EXPLAINED, c] = channel.mean
            elif not progress.unsure:
                error = clip(error, WILD * channel.error) if channel.error > 0 else error
                channel.seen = min(channel.seen + 1, MEMORY)
                channel.error += (abs(error) - channel.error) / channel.seen
            deviation = table[EXPLAINED, c] + error - channel.mean
            channel.mean += rate * deviation
            _update(fit.products[c], deviations, deviation, rate)
    if progress.steps % REFIT_EVERY == 0:
        _factorise(fit.covariance, RIDGE * rate, fit.factor)
        for c in range(len(explained)):
            _solve(fit.factor, fit.products[c], fit.slopes[c])


@kernel
def _update(covariances: Array, deviations: Array, deviation: float, rate: float) -> None:
    for j in range(len(covariances)):
        covariances[j] = (1 - rate) * (covariances[j] + rate * deviation * deviations[j])


@kernel
def _factorise(covariance: Array, ridge: float, factor: Array) -> None:
    """Cholesky, of the lower triangle. A constant regressor has a row of zeros."""
    for i in range(len(factor)):
        for j in range(i):
            rest = covariance[i, j] - dot(factor[i, :j], factor[j])
            factor[i, j] = rest / factor[j, j] if factor[j, j] > 0 else 0.0
        factor[i, i] = np.sqrt(max(covariance[i, i] * (1 + ridge) - dot(factor[i, :i], factor[i]), 0.0))


@kernel
def _solve(factor: Array, products: Array, slopes: Array) -> None:
    for i in range(len(slopes)):
        slopes[i] = (products[i] - dot(slopes[:i], factor[i])) / factor[i, i] if factor[i, i] > 0 else 0.0
    for i in range(len(slopes) - 1, -1, -1):
        slopes[i] = slopes[i] / factor[i, i] if factor[i, i] > 0 else 0.0
        for j in range(i):
            slopes[j] -= factor[i, j] * slopes[i]
