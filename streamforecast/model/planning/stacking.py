"""The weights of the second stage's members: those with the least absolute error over weeks, shrunk to a prior.

Errors a day ahead run together for hours, so the blend's quick forgetting would only chase luck here.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, kernel, scratch
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Knots, between
from streamforecast.model.planning.scaling import TINY
from streamforecast.model.planning.timeline import WHAT_IF
from streamforecast.model.prepare.calendar import UNUSUAL

MEMBERS = ("blend", "response", "log_response", "moved_response", "similar_days")
BLEND, SIMILAR_DAYS = 0, len(MEMBERS) - 1
# The blend knows nothing of holidays and changes of the clocks. Where it then differs from similar days by DISPUTE
# times as much as usual, other weights apply, which begin on the calendar's side.
ORDINARY, DISPUTED = KINDS_OF_STEP = 0, 1
DISPUTE = 2.5
MEMORY_DAYS, LEAST_MEMORY, YOUTH = 30, 1000, 0.3  # The memory is at most this share of the age.
PRIOR_ROWS, PRIOR_ROWS_A_STEP = 3.0, 0.3
SHARED = 0.15  # How much the evidence at the neighbouring knots counts.
SOFTNESS, WILD = 0.3, 15.0  # In usual errors.
# After a sudden change the blend recovers in a few rows, and the weights would take days. So a member is set aside for
# some hours once its last errors are FAILING times both its usual ones and the blend's.
FAILING, RECENT_RATE, ASIDE_DAYS = 7.0, 0.3, 0.5
GROSS = 4.0  # A failure that is so many times worse needs only one good row of the blend's to show it.
HANDED_ON = 8  # From this step on, a knot with no errors yet takes the weights of the one before.
FAINT = 0.03  # A share of the other members that is not worth spoiling the blend's exact value for.


class Stack(NamedTuple):
    """Each of the last four has the axes channel, kind of step and knot."""

    pending: Array  # (channels, horizon + 1, knots, members)
    kinds: Array  # The kind of step that each pending forecast is for.
    dissent: Array  # The ordinary distance between the blend and similar days, (channels, knots).
    sizes: Array  # Each member's recent and usual error, (channels, knots, members, 2).
    failure: Array  # The fading peak of their ratio, (channels, members).
    scored: Array
    usual: Array
    moments: Array  # The products of the members' errors, weighted so that least squares gives least absolute error.
    weights: Array


class Stacking(Stateful):
    def __init__(self, channels: int, knots: Knots, span: float, profiled: bool) -> None:
        self._knots, self._memory = knots, float(max(MEMORY_DAYS * span, LEAST_MEMORY))
        self._kept = 1 - 1 / (ASIDE_DAYS * span + 1)
        near, far = np.exp(-(knots.ahead - 1) / 4), np.ones(knots.size)
        priors = np.array(
            [
                [(0.4 if profiled else 2.0) * far + 3 * near, 0.5 * far, 1.2 * far, near, 0.8 * far],
                [0 * far, 0.1 * far, 0.1 * far, 0 * far, far],
            ]
        )
        self._priors = np.ascontiguousarray((priors / priors.sum(1, keepdims=True)).swapaxes(1, 2))
        shape, members = (channels, len(KINDS_OF_STEP), knots.size), len(MEMBERS)
        self.stack = Stack(
            pending=np.full((channels, knots.horizon + 1, knots.size, members), np.nan),
            kinds=np.zeros((channels, knots.horizon + 1, knots.size), np.int8),
            dissent=np.zeros((channels, knots.size)),
            sizes=np.zeros((channels, knots.size, members, 2)),
            failure=np.zeros((channels, members)),
            scored=np.zeros(shape),
            usual=np.zeros(shape),
            moments=np.zeros((*shape, members, members)),
            weights=np.tile(self._priors, (channels, 1, 1, 1)),
        )

    def learning(self, truth: Array, step: Cell) -> Steps:
        yield call(_learn, self.stack, self._priors, self._knots.ahead, self._memory, self._kept, truth, step)

    def skip(self) -> None:
        self.stack.pending[:] = np.nan

    def mixing(self, members: Array, calendar: Array, step: Cell, point: Array, weights: Array) -> Steps:
        """Write the mix of `members`, (members, channels, horizon), into `point`, and their weights.

        Similar days, or else the blend, stand in for a member that is NaN.
        """
        yield call(_mix, self.stack, self._knots, members, calendar, step, point, weights)


@kernel
def _learn(stack: Stack, priors: Array, ahead: Array, memory: float, kept: float, truth: Array, step: int) -> None:
    errors, evidence = scratch(len(MEMBERS), np.float64), scratch((len(MEMBERS), len(MEMBERS)), np.float64)
    for c in range(len(truth)):
        for i in range(len(errors)):
            stack.failure[c, i] = kept * stack.failure[c, i] + TRACE
        for k in range(len(ahead)):
            slot = (step - ahead[k]) % stack.kinds.shape[1]
            said, kind = stack.pending[c, slot, k], stack.kinds[c, slot, k]
            if np.isnan(truth[c]) or np.isnan(said[BLEND]):
                continue
            weights, moments, mixed, worst = stack.weights[c, kind, k], stack.moments[c, kind], 0.0, 0.0
            for i in range(len(errors)):
                errors[i] = said[i] - truth[c]
                mixed, worst = mixed + weights[i] * errors[i], max(worst, abs(errors[i]))
            stack.scored[c, kind, k] = count = stack.scored[c, kind, k] + 1
            usual = stack.usual[c, kind, k]
            size, rate = min(abs(mixed), WILD * usual + worst / 100), 1 / min(count / 2 + 0.5, memory / 4)
            stack.usual[c, kind, k] = usual = max(usual + rate * (size - usual), TINY)
            if kind == ORDINARY:
                apart = min(abs(said[SIMILAR_DAYS] - said[BLEND]), WILD * usual)
                stack.dissent[c, k] += rate * (apart - stack.dissent[c, k])
                _watch(errors, rate, stack.sizes[c, k], stack.failure[c])
            for i in range(len(errors)):
                errors[i] /= max(usual, worst / WILD)
            weight, keep = 1 / (size / usual + SOFTNESS), 1 - 1 / min(memory, YOUTH * (count + 10))
            before, after = moments[max(k - 1, 0)], moments[min(k + 1, len(ahead) - 1)]
            for i in range(len(errors)):
                for j in range(len(errors)):
                    moments[k, i, j] = keep * moments[k, i, j] + weight * errors[i] * errors[j] + TRACE
                    evidence[i, j] = moments[k, i, j] + SHARED * (before[i, j] + after[i, j])
            descend(evidence, priors[kind, k], PRIOR_ROWS + PRIOR_ROWS_A_STEP * ahead[k], weights)
            for later in range(k + 1, len(ahead) if ahead[k] >= HANDED_ON else 0):
                for i in range(len(weights) if stack.scored[c, kind, later] == 0 else 0):
                    stack.weights[c, kind, later, i] = weights[i]


@kernel
def _watch(errors: Array, rate: float, sizes: Array, failure: Array) -> None:
    for i in range(len(errors)):
        size, recent, usual = abs(errors[i]) + TINY, sizes[i, 0], sizes[i, 1]
        sizes[i, 0] = recent = recent + RECENT_RATE * (size - recent)
        sizes[i, 1] = usual = usual + rate * ((size if rate > 0.05 else min(size, FAILING * usual)) - usual)
        excuse = min(max(usual, sizes[BLEND, 0]), max(GROSS * usual, abs(errors[BLEND])))
        failure[i] = max(failure[i], min(recent / max(excuse, TINY), 3 * FAILING))


@kernel
def descend(moments: Array, prior: Array, penalty: float, weights: Array) -> None:
    """One sweep toward the least w'Mw + penalty |w - prior|² on the simplex, by moving weight within each pair."""
    for i in range(len(weights)):
        for j in range(i):
            slope = penalty * (weights[i] - prior[i] - weights[j] + prior[j])
            for other in range(len(weights)):
                slope += (moments[i, other] - moments[j, other]) * weights[other]
            move = -slope / (moments[i, i] + moments[j, j] - 2 * moments[i, j] + 2 * penalty)
            move = min(max(move, -weights[i]), weights[j])
            weights[i], weights[j] = weights[i] + move, weights[j] - move


@kernel
def _mix(stack: Stack, knots: Knots, members: Array, calendar: Array, step: int, point: Array, weights: Array) -> None:
    ahead, places, slot = knots.ahead, knots.places, step % stack.kinds.shape[1]
    for c in range(len(point)):
        k = 0
        for h in range(len(places)):
            blend, days, others, change = members[BLEND, c, h], members[SIMILAR_DAYS, c, h], 0.0, 0.0
            disputed = calendar[h, UNUSUAL] and abs(days - blend) > DISPUTE * between(stack.dissent[c], places[h])
            kind, heard = DISPUTED if disputed else ORDINARY, False
            for i in range(BLEND + 1, len(members)):
                members[i, c, h] = days if np.isnan(members[i, c, h]) else members[i, c, h]
                if np.isnan(members[i, c, h]):
                    members[i, c, h], weights[i, c, h] = blend, 0.0
                else:
                    trust, heard = 1 / (1 + (stack.failure[c, i] / FAILING) ** 6), True
                    weights[i, c, h] = trust * between(stack.weights[c, kind, :, i], places[h])
                others, change = others + weights[i, c, h], change + weights[i, c, h] * (members[i, c, h] - blend)
            for i in range(BLEND + 1, len(members) if others < FAINT else 0):
                weights[i, c, h] = others = change = 0.0
            point[c, h], weights[BLEND, c, h] = blend + change, 1 - others
            if step != WHAT_IF and h + 1 == ahead[k]:
                stack.kinds[c, slot, k] = kind
                for i in range(len(members)):
                    stack.pending[c, slot, k, i] = members[i, c, h] if heard else np.nan
                k += 1
