"""The second stage's intervals. Each side is the usual error at that step, times a learned mix of hints.

Each hint counts relative to its own mean, so the first mix is about right. The pinball loss then tunes it, which
also holds the coverage to its level.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.program import Cell, Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.learners.knots import Knots, between
from streamforecast.model.planning.stacking import BLEND, SIMILAR_DAYS
from streamforecast.model.planning.timeline import WHAT_IF
from streamforecast.model.prepare.calendar import TIME_OF_DAY

# The hints: the blend's own width, a constant, the errors at this time of day, the spread of similar days, the members'
# dissent, and the height above the channel's lowest values.
BLEND_WIDTH, CONSTANT, HOUR, SPREAD, DISSENT, HEIGHT = range(6)
FIRST_MIX = (0.06, 0.18, 0.26, 0.17, 0.13, 0.2)  # The blend's width also gets the square of the blend's weight.
HINTS, LARGEST_HINT, BINS = len(FIRST_MIX), 12.0, 24
OWN_RATE, SHARED_RATE, FURTHEST_LOG = 0.02, 0.03, 2.0
MEMORY_DAYS, LEAST_MEMORY, PROFILE_DAYS = 40, 1000, 20
WILD, ALARMING = 20.0, 2.2  # In usual errors: the most that one counts for, and the most that recent ones may be.
LEADING = 0.25  # Above this squared weight, the interval holds more and more of the blend's own.
WIDEST, PROOF = 0.6, 200  # After so many errors, a side is at most this share of the largest, times the normal width.
NARROWEST = 0.6  # The share of its usual width that an interval keeps when a plan is given for once.


class Situation(NamedTuple):
    """What the widths go by. The last axis is the step ahead."""

    members: Array
    weights: Array
    blend: Array  # The blend's point, lower and upper.
    spread: Array  # Of similar days, (channels, 2, horizon).
    doubt: Array  # The error that guessed inputs add to the members that heed them.
    calendar: Array
    floor: Array
    heard: Array  # Whether any member but the blend has a forecast.
    gap: Array
    calm: Array


class Widths(NamedTuple):
    """The first axis is the channel. Then come the slots of pending forecasts, if any, and the knot."""

    issued: Array  # The point and the unit.
    parts: Array  # Each hint's part of each side, in that unit.
    scored: Array
    usual: Array
    recent: Array
    largest: Array  # The fading peak of the errors.
    seen: Array
    means: Array  # Of each hint, and last of the doubt.
    own: Array  # The logarithm of each hint's gain, by side.
    shared: Array  # The same for all knots at once.
    profile: Array  # By hour: the far knots' relative error, and its count.


class WidthRules(NamedTuple):
    ahead: Array
    places: Array
    miss: float  # The share that should fall beyond each side.
    typical: float  # The width for normal errors, in mean absolute errors.
    span: float
    memory: float
    hints: Array  # This and the rest are scratch space.
    gains: Array
    units: Array


class Margins(Stateful):
    def __init__(self, channels: int, knots: Knots, span: float, level: float) -> None:
        miss, memory = (1 - level) / 2, float(max(MEMORY_DAYS * span, LEAST_MEMORY))
        typical = NormalDist().inv_cdf(1 - miss) * (np.pi / 2) ** 0.5
        scratch = np.empty((2, HINTS)), np.empty((2, HINTS, knots.size)), np.empty(knots.size)
        self._rules = WidthRules(knots.ahead, knots.places, miss, typical, span, memory, *scratch)
        shape, slots = (channels, knots.size), (channels, knots.horizon + 1, knots.size)
        self.widths = Widths(
            issued=np.full((*slots, 2), np.nan),
            parts=np.zeros((*slots, 2, HINTS), np.float32),
            scored=np.zeros(shape),
            usual=np.zeros(shape),
            recent=np.ones(shape),
            largest=np.zeros(shape),
            seen=np.zeros(channels),
            means=np.zeros((*shape, HINTS + 1)),
            own=np.zeros((*shape, 2, HINTS)),
            shared=np.zeros((channels, 2, HINTS)),
            profile=np.tile([1.0, 0.0], (channels, BINS, 1)),
        )

    def learning(self, truth: Array, calendar: Array, step: Cell) -> Steps:
        """`calendar` describes the present step."""
        yield call(_learn, self._rules, self.widths, truth, calendar, step)

    def skip(self) -> None:
        self.widths.issued[:] = np.nan

    def surrounding(self, situation: Situation, band: Array, step: Cell) -> Steps:
        """Write the bounds around `band[0]`."""
        yield call(_surround, self._rules, self.widths, situation, band, step)


@kernel
def _learn(rules: WidthRules, widths: Widths, truth: Array, calendar: Array, step: int) -> None:
    hour = int(float(calendar[TIME_OF_DAY]) * BINS) % BINS
    boldness = np.sqrt(max(0.05 / rules.miss, 1.0))
    for c in range(len(truth)):
        for k in range(len(rules.ahead)):
            ahead = rules.ahead[k]
            slot = (step - ahead) % widths.issued.shape[1]
            point, unit = widths.issued[c, slot, k]
            if np.isnan(truth[c]) or np.isnan(point):
                continue
            error, usual = truth[c] - point, widths.usual[c, k]
            widths.scored[c, k] = count = widths.scored[c, k] + 1
            size = min(abs(error), WILD * unit) + 1e-120
            widths.usual[c, k] = usual = usual + (size - usual) / min(count / 4 + 0.75, rules.memory)
            widths.largest[c, k] = max(abs(error), widths.largest[c, k] * (1 - 1 / rules.memory))
            widths.recent[c, k] += (min(size / usual, 8.0) - widths.recent[c, k]) / (2 * ahead + 16)
            if k >= len(rules.ahead) - 3:
                profile = widths.profile[c, hour]
                profile[1] += 1
                memory = min(profile[1] + rules.span / 4 + 1, PROFILE_DAYS * (rules.span / 8 + 1))
                profile[0] += (min(size / usual, 10.0) + 1e-9 - profile[0]) / memory
            for side in range(2 if count > ahead else 0):
                parts, width = widths.parts[c, slot, k, side], 0.0
                for hint in range(HINTS):
                    width += parts[hint]
                missed = (2 * side - 1) * error > width * unit
                pull = boldness * (missed - rules.miss) / np.sqrt(ahead + 4) * 2 / (width + rules.typical)
                own, shared = widths.own[c, k, side], widths.shared[c, side]
                for hint in range(HINTS):
                    own[hint] = clip(own[hint] + OWN_RATE * pull * parts[hint], FURTHEST_LOG)
                    shared[hint] = clip(shared[hint] + SHARED_RATE * pull * parts[hint], FURTHEST_LOG)


@kernel
def _doubt(now: Situation, c: int, h: int) -> float:
    return now.doubt[c, h] * (1 - now.weights[BLEND, c, h])


@kernel
def _hints(widths: Widths, now: Situation, point: float, c: int, h: int, hints: Array) -> None:
    dissent = 0.0
    for i in range(len(now.members)):
        dissent += abs(now.members[i, c, h] - point) * (now.weights[i, c, h] + 0.1)
    for side in range(2):
        lean = (2 * side - 1) * (now.members[SIMILAR_DAYS, c, h] - point) / 4
        hints[side, BLEND_WIDTH] = abs(now.blend[1 + side, c, h] - now.blend[0, c, h])
        hints[side, CONSTANT] = 1.0
        hints[side, HOUR] = widths.profile[c, int(now.calendar[h, TIME_OF_DAY] * BINS) % BINS, 0]
        hints[side, SPREAD] = max(now.spread[c, side, h] + lean, 0.0)
        hints[side, DISSENT] = dissent
        hints[side, HEIGHT] = max(point - now.floor[c], 0.0)


@kernel
def _note(rules: WidthRules, widths: Widths, now: Situation, band: Array) -> None:
    """Take the forecast that is being issued into the hints' means."""
    hints = rules.hints
    for c in range(band.shape[1]):
        if now.gap[c] or not now.heard[c]:
            continue
        widths.seen[c] += 1
        rate = 1 / min(widths.seen[c] / 4 + 0.75, rules.memory)
        for k in range(len(rules.ahead)):
            h, means = rules.ahead[k] - 1, widths.means[c, k]
            _hints(widths, now, band[0, c, h], c, h, hints)
            for hint in range(HINTS + 1):
                value = (hints[0, hint] + hints[1, hint]) / 2 if hint < HINTS else _doubt(now, c, h)
                value = min(value, 100 * means[hint]) if means[hint] > 1e-100 else value
                means[hint] += rate * (value + 1e-120 - means[hint])


@kernel
def _surround(rules: WidthRules, widths: Widths, now: Situation, band: Array, step: int) -> None:
    hints, gains, units, slot = rules.hints, rules.gains, rules.units, step % widths.issued.shape[1]
    if step != WHAT_IF:
        _note(rules, widths, now, band)
    for c in range(band.shape[1]):
        _gains(rules, widths, c, now.calm[c], gains, units)
        k = 0
        for h in range(len(rules.places)):
            place, point, issuing = rules.places[h], band[0, c, h], step != WHAT_IF and h + 1 == rules.ahead[k]
            _hints(widths, now, point, c, h, hints)
            unit, usual_doubt = between(units, place), between(widths.means[c, :, HINTS], place)
            extra = min(_doubt(now, c, h) / (unit + 1e-300), 1e3) ** 2 - min(usual_doubt / (unit + 1e-300), 1e3) ** 2
            factor, following = np.sqrt(max(1 + extra, NARROWEST**2)), now.weights[BLEND, c, h] ** 2
            proven = widths.scored[c, int(place)] > h + PROOF
            most = WIDEST * rules.typical * max(between(widths.largest[c], place), unit) if proven else np.inf
            for side in range(2):
                width = 0.0
                for hint in range(HINTS):
                    mean = between(widths.means[c, :, hint], place)
                    ratio = hints[side, hint] / mean if mean > 1e-100 else 1.0
                    share = (1 - following) * FIRST_MIX[hint] + following * (hint == BLEND_WIDTH)
                    part = factor * share * between(gains[side, hint], place) * min(ratio, LARGEST_HINT)
                    width += part
                    if hint == BLEND_WIDTH:
                        in_gap = factor * rules.typical * ratio
                    if issuing:
                        widths.parts[c, slot, k, side, hint] = part
                width = unit * max(width, in_gap) if now.gap[c] else min(unit * width, factor * most)
                width = width if unit else hints[side, BLEND_WIDTH]
                if following > LEADING:  # It may be exactly right, as for a set point.
                    least = following**2 * hints[side, BLEND_WIDTH]
                    width = max(width, least + (2 * side - 1) * (now.blend[0, c, h] - point))
                band[1 + side, c, h] = point + (2 * side - 1) * width
            if issuing:
                counts = unit > 0 and not now.gap[c]
                widths.issued[c, slot, k, 0], widths.issued[c, slot, k, 1] = point if counts else np.nan, unit * factor
                for side in range(2):
                    for hint in range(HINTS):
                        widths.parts[c, slot, k, side, hint] /= factor
                k += 1


@kernel
def _gains(rules: WidthRules, widths: Widths, c: int, calm: float, gains: Array, units: Array) -> None:
    """The error to expect at each knot, which is 0 if the blend has been alone so far, and each hint's gain."""
    for k in range(len(units)):
        ahead, count = rules.ahead[k], widths.scored[c, k]
        nearer = k > 0 and rules.ahead[k - 1] >= rules.span / 2  # Errors grow slowly beyond half a day.
        guess = 1.25 * units[k - 1] if nearer else widths.means[c, k, BLEND_WIDTH] / rules.typical
        doubt = (ahead / 4 + 2) / (count + ahead / 4 + 2)  # The first errors are few, and run together.
        usual = widths.usual[c, k] * max(widths.recent[c, k] / ALARMING, 1.0) * (1 + doubt / 2)
        units[k] = max(usual + doubt**2 * (guess - usual), 1e-3 * calm) if widths.seen[c] else 0.0
        for side in range(2):
            for hint in range(HINTS):
                gain = np.exp(widths.own[c, k, side, hint] + widths.shared[c, side, hint])
                gains[side, hint, k] = rules.typical * gain
