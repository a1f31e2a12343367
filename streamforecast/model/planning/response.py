"""Each channel's response to the calendar and the inputs: a robust Kalman filter on the weights of their terms.

It is learned in two forms at once, on the values and on their logarithm, in which effects multiply. The two share
one covariance, so the second costs next to nothing.
"""

from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import TRACE, Array, allocating_kernel, clear, copy, dot, kernel, scratch
from streamforecast.core.program import Cell, Program, Steps, call
from streamforecast.core.state import State, Stateful
from streamforecast.model.planning.scaling import BINARY, CENTRE, HIGH, LOW, UNIT, Standardisation, measure
from streamforecast.model.planning.terms import CALENDAR, LAGS, SIZE_LAGS, Priors, TermLayout, design, fill_terms
from streamforecast.model.planning.timeline import FIRST_INPUT, PlannerTimeline

f32 = np.float32
PLAIN, LOGARITHMIC = FORMS = 0, 1
MOVED = len(FORMS)
REFITTED, CHUNK = 4096, 256  # Rows that a refit goes through, and how many at a time.
NOISE = 0.037  # The variance of an hour's noise, in squared errors.
ROBUST = 0.5  # Beyond this many usual errors, a row counts as it would for the median.
FIRST_ERROR, LEAST_ERROR, ERROR_DAYS = 1.5, 0.03, 12
FLOOR = 0.1  # The logarithm is taken of the value plus this share of the mean.
SIGNED = 10.0  # And plus this many times the lowest negative one, which leaves a signed channel nearly straight.
RESIDUAL_KEPT = 0.9  # Through a row with no reading.
MARGIN = 4.0  # How far beyond the known range a target or a forecast may lie, in units.
JUMP, JUMP_ROWS = 8.0, 3  # So many usual errors, for so many rows, are a new level and not a new daily profile.
TREND_DAYS, TREND_SIGMAS = 7, 3.5


class Filters(NamedTuple):
    """The first axis is the channel. Targets are standardised, and `error` is the usual one at half a day or more."""

    scalings: Array  # (channels, forms, fields)
    shift: Array
    weights: Array  # (channels, forms, terms)
    stale: Array  # The same at two earlier times, by which the error is measured.
    covariance: Array  # Its lower triangle, row after row.
    typical: Array  # The mean of each term.
    influence: Array  # The mean size of each owner's part.
    rows: Array
    error: Array
    residual: Array  # Of the newest row, in each form.
    run: Array  # Rows in a row with a large error of one sign, and negative if they lay below.
    days: Array  # For each form and recent day, the sum and count of what the inputs leave unexplained.
    slope: Array


class Workspace(NamedTuple):
    row: Array
    gain: Array
    goals: Array
    parts: Array


class ResponseView(NamedTuple):
    layout: TermLayout
    priors: Priors
    filters: Filters
    workspace: Workspace
    scalings: Array  # Of the inputs, as are the lags.
    lags: Array


class Response(Stateful):
    def __init__(self, channels: int, inputs: int, span: float, day: int, dated: bool) -> None:
        self._design = span, day, dated
        self.scalings = np.zeros((inputs, len(Standardisation._fields)))
        self.lags = np.zeros((inputs, LAGS + SIZE_LAGS))
        self._layout, self._priors = design(*self._design, self.scalings[:, BINARY])
        size, forms = self._layout.size, (channels, len(FORMS))
        row, gain = np.empty((2, size), f32)
        self._scratch = Workspace(row, gain, np.empty(len(FORMS)), np.empty((len(FORMS), CALENDAR + 1 + inputs)))
        self._diagonal = np.arange(1, size + 1).cumsum() - 1
        self.filters = Filters(
            scalings=np.zeros((*forms, len(Standardisation._fields))),
            shift=np.zeros(channels),
            weights=np.zeros((*forms, size), f32),
            stale=np.zeros((channels, 2, len(FORMS), size), f32),
            covariance=np.zeros((channels, size * (size + 1) // 2), f32),
            typical=np.zeros((channels, size), f32),
            influence=np.zeros((channels, CALENDAR + 1 + inputs)),
            rows=np.zeros(channels, np.int64),
            error=np.ones(channels),
            residual=np.zeros(forms),
            run=np.zeros(channels),
            days=np.zeros((*forms, TREND_DAYS + 1, 2)),
            slope=np.zeros(forms),
        )

    def restore(self, state: State) -> None:
        if len(state["lags"]) == len(self.lags):  # Another input moves the terms, and the next review refits.
            super().restore(state)
            self._renew_priors()

    def _renew_priors(self) -> None:
        for own, new in zip(self._priors, design(*self._design, self.scalings[:, BINARY])[1], strict=True):
            own[:] = new

    def learning(self, timeline: PlannerTimeline, start: Cell, end: Cell, chosen: Array | None = None) -> Steps:
        """From some rows of the timeline, for the channels that have begun, or those that are not 0 in `chosen`."""
        chosen = self.filters.rows if chosen is None else chosen
        yield call(_go_through, self._view(), chosen, timeline.known, timeline.targets, start, end)

    def _view(self) -> ResponseView:
        return ResponseView(self._layout, self._priors, self.filters, self._scratch, self.scalings, self.lags)

    def review(self, timeline: PlannerTimeline) -> None:
        """Fit again, from the timeline, where a channel or an input has outgrown its scaling."""
        filters, past = self.filters, timeline.past(REFITTED)
        inputs = [measure(series) for series in timeline.known[past, FIRST_INPUT:].T]
        rescaled = not all(Standardisation(*old).suits(new) for old, new in zip(self.scalings, inputs, strict=True))
        if rescaled:
            self.scalings[:] = inputs
            self._renew_priors()
        outdated = np.zeros(len(filters.rows), np.int64)
        for c, targets in enumerate(timeline.targets[:, past]):
            scaling = measure(targets)
            sound = filters.rows[c] and np.all(filters.covariance[c, self._diagonal] > 0)
            if rescaled or not (sound and Standardisation(*filters.scalings[c, PLAIN]).suits(scaling)):
                outdated[c] = self._reset(c, targets, scaling)
        if outdated.any() or rescaled:
            self.lags[:] = 0
            Program(self.learning(timeline, past.start, past.stop, outdated)).run()

    def _reset(self, channel: int, targets: Array, scaling: Standardisation) -> bool:
        """Start a channel afresh, unless it has never varied."""
        filters = self.filters
        for array in filters:
            array[channel] = 0
        if scaling.unit:
            targets = targets.clip(scaling.low, scaling.high)
            filters.shift[channel] = shift = FLOOR * np.nanmean(np.abs(targets)) - SIGNED * min(scaling.low, 0.0)
            filters.scalings[channel] = scaling, measure(np.log(targets + shift))
            filters.covariance[channel, self._diagonal], filters.error[channel] = self._priors.variance, FIRST_ERROR
        return bool(filters.scalings[channel, LOGARITHMIC, UNIT] > 0)

    def forecasting(self, known: Array, eager: Array, out: Array, parts: Array) -> Steps:
        """Write both forms into `out`, and then their mean as moved to meet the newest row: (3, channels, horizon).

        `parts` gets each owner's, (owners, channels, horizon). What cannot be forecast yet is NaN, and has no parts.
        Only `eager` channels are forecast at a time of day that they have not seen.
        """
        yield call(_look_ahead, self._view(), known, eager, out, parts)


@allocating_kernel
def _go_through(view: ResponseView, chosen: Array, known: Array, targets: Array, start: int, end: int) -> None:
    for first in range(start, end, CHUNK):
        rows = known[first : min(first + CHUNK, end)]
        terms = np.empty((len(rows), view.layout.size), f32)
        fill_terms(view.layout, view.scalings, rows, view.lags, terms)
        _learn(view, chosen, terms, targets, first)


@allocating_kernel
def _look_ahead(view: ResponseView, known: Array, eager: Array, out: Array, parts: Array) -> None:
    terms, lags = np.empty((len(known), view.layout.size), f32), scratch(view.lags.shape, np.float64)
    copy(view.lags, lags)
    fill_terms(view.layout, view.scalings, known, lags, terms)
    clear(parts)
    _forecast(view, terms, eager, out, parts)


@kernel
def _learn(view: ResponseView, chosen: Array, terms: Array, targets: Array, first: int) -> None:
    layout, priors, filters, (row, gain, goals, parts) = view[:4]
    for c in range(len(chosen)):
        for t in range(len(terms) if chosen[c] else 0):
            _drift(layout, priors, filters, c)
            filters.rows[c] += 1
            for form in range(len(FORMS)):
                filters.residual[c, form] = RESIDUAL_KEPT * filters.residual[c, form] + TRACE
            if np.isnan(targets[c, first + t]):
                continue
            for form in range(len(FORMS)):
                goals[form] = _standardise(targets[c, first + t], filters, c, form)
            for i in range(layout.size):
                row[i] = terms[t, i] * (f32(filters.error[c]) if i < layout.residual else f32(1))
            _observe(layout, filters, c, row, goals, gain)
            _keep_account(layout, priors, filters, c, row, goals, parts)


@kernel
def _standardise(value: float, filters: Filters, c: int, form: int) -> float:
    scaling = filters.scalings[c, form]
    value = np.log(max(value + filters.shift[c], 1e-300)) if form == LOGARITHMIC else value
    return (_within_reach(value, scaling) - scaling[CENTRE]) / scaling[UNIT]


@kernel
def _within_reach(value: float, scaling: Array) -> float:
    return min(max(value, scaling[LOW] - MARGIN * scaling[UNIT]), scaling[HIGH] + MARGIN * scaling[UNIT])


@kernel
def _start(line: int) -> int:
    return line * (line + 1) // 2


@kernel
def _drift(layout: TermLayout, priors: Priors, filters: Filters, c: int) -> None:
    """The Kalman filter's prediction: a row passes."""
    covariance, weights, rows = filters.covariance[c], filters.weights[c], filters.rows[c]
    for i in range(layout.fading):
        keep = priors.keep[i]
        for form in range(len(FORMS)):
            weights[form, i] = keep * weights[form, i] + f32(1e-12)
    for j in range(layout.size):
        line = covariance[_start(j) : _start(j + 1)]
        for i in range(min(j + 1, layout.fading)):
            line[i] = priors.keep[j] * priors.keep[i] * line[i] + f32(1e-16)
        line[j] += priors.drift[j] * (1.0 if j < layout.residual else filters.error[c] ** 2)
    for form in range(len(FORMS)):
        weights[form, layout.fading] += filters.slope[c, form]
        if rows % int(layout.span) == 0:
            filters.slope[c, form] = _close_day(filters.days[c, form]) / int(layout.span)
        if rows % max(int(layout.span / (2 if layout.fine else 12)), 1) == 0:
            for i in range(layout.size):
                filters.stale[c, 0, form, i], filters.stale[c, 1, form, i] = (
                    filters.stale[c, 1, form, i],
                    weights[form, i],
                )


@kernel
def _close_day(days: Array) -> float:
    """Begin a new day, and return the change in a day, as far as it has been too steady to be chance."""
    count, total, squares = 0, 0.0, 0.0
    for d in range(TREND_DAYS):
        if days[d, 1] and days[d + 1, 1]:
            change = days[d + 1, 0] / days[d + 1, 1] - days[d, 0] / days[d, 1]
            count, total, squares = count + 1, total + change, squares + change**2
        days[d, 0], days[d, 1] = days[d + 1, 0], days[d + 1, 1]
    days[TREND_DAYS, 0] = days[TREND_DAYS, 1] = 0
    if count < TREND_DAYS - 2 or total == 0:
        return 0.0
    doubt = (squares - total**2 / count) / (count - 1) * count / total**2  # One over the squared t statistic.
    return total / count * max(1 - (TREND_SIGMAS**2 * doubt) ** 2, 0.0)


@kernel
def _observe(layout: TermLayout, filters: Filters, c: int, row: Array, goals: Array, gain: Array) -> None:
    """The Kalman filter's update."""
    covariance, weights, error = filters.covariance[c], filters.weights[c], filters.error[c]
    misses = goals[PLAIN] - dot(row, weights[PLAIN]), goals[LOGARITHMIC] - dot(row, weights[LOGARITHMIC])
    surprise = (abs(misses[PLAIN]) + abs(misses[LOGARITHMIC])) / (2 * ROBUST * error)
    stale = goals[PLAIN] - dot(row[layout.fading :], filters.stale[c, 0, PLAIN, layout.fading :])
    side = np.sign(stale) * (abs(stale) > JUMP * error)
    filters.run[c] = side + (filters.run[c] if side * filters.run[c] > 0 else 0.0)
    if layout.fine and abs(filters.run[c]) == JUMP_ROWS:
        covariance[_start(layout.fading + 1) - 1] += stale**2
    for i in range(len(row)):
        line, term = covariance[_start(i) : _start(i + 1)], row[i]
        gain[i] = dot(line, row)
        for j in range(i if term else 0):
            gain[j] += term * line[j]
    noise = NOISE * (max(layout.span / 24, 1.0) if layout.fine else 1.0) * error**2 * max(surprise, 1.0)
    deviation = np.sqrt(max(dot(row, gain), 0.0) + noise)
    for j in range(len(row)):
        gain[j] /= f32(deviation)
    for i in range(len(row)):
        line, own = covariance[_start(i) : _start(i + 1)], gain[i]
        for j in range(len(line)):
            line[j] -= own * gain[j]
    for form in range(len(FORMS)):
        for j in range(len(row)):
            weights[form, j] += gain[j] * f32(misses[form] / deviation)
        filters.residual[c, form] = misses[form] * noise / deviation**2


@kernel
def _keep_account(
    layout: TermLayout, priors: Priors, filters: Filters, c: int, row: Array, goals: Array, parts: Array
) -> None:
    """Follow the usual error, the typical terms, each owner's influence, and what the trend is judged by."""
    rows, lasting, miss = filters.rows[c], layout.fading, 0.0
    rate = 1 / min(rows, ERROR_DAYS * layout.span)
    for i in range(layout.size):
        filters.typical[c, i] += f32(rate) * (row[i] - filters.typical[c, i]) + f32(1e-12)
    for form in range(len(FORMS)):
        miss += abs(goals[form] - dot(row[lasting:], filters.stale[c, 0, form, lasting:])) / len(FORMS)
        _share_out(priors.runs, row, filters.typical[c], filters.weights[c, form], parts[form])
        unexplained = goals[form]
        for i in range(lasting, layout.size):
            unexplained -= (priors.owner[i] > CALENDAR) * row[i] * filters.weights[c, form, i]
        filters.days[c, form, TREND_DAYS, 0] += unexplained
        filters.days[c, form, TREND_DAYS, 1] += 1
    for owner in range(parts.shape[1]):
        filters.influence[c, owner] += rate * (abs(parts[PLAIN, owner]) - filters.influence[c, owner])
    if rows > layout.span:
        error, memory = filters.error[c], min(rows - 0.75 * layout.span, ERROR_DAYS * layout.span)
        filters.error[c] = max(error + (min(miss, 5 * error) - error) / memory, LEAST_ERROR)


@kernel
def _share_out(runs: Array, row: Array, typical: Array, weights: Array, parts: Array) -> None:
    """How far each owner's terms take the response from its typical value."""
    for owner in range(len(parts)):
        parts[owner] = 0
    for run in range(len(runs)):
        owner, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        part, terms, means, own = f32(0), row[start:stop], typical[start:stop], weights[start:stop]
        for i in range(len(terms)):
            part += (terms[i] - means[i]) * own[i]
        parts[owner] += part


@kernel
def _forecast(view: ResponseView, terms: Array, eager: Array, out: Array, parts: Array) -> None:
    layout, priors, filters, workspace = view[:4]
    weights, shares = workspace.row, workspace.parts[0]
    for c in range(out.shape[1]):
        for form in range(len(FORMS)):
            scaling = filters.scalings[c, form]
            for i in range(layout.size):
                weights[i] = filters.weights[c, form, i] * (filters.error[c] if i < layout.residual else 1.0)
            for h in range(len(terms)):
                for i in range(layout.fading):
                    weights[i] = priors.keep[i] * weights[i] + f32(1e-12)
                weights[layout.fading] += filters.slope[c, form]
                if filters.rows[c] == 0 or (
                    layout.fine and filters.rows[c] + h % layout.span < layout.span and not eager[c]
                ):
                    out[form, c, h] = out[MOVED, c, h] = np.nan
                    continue
                standard = dot(terms[h], weights)
                out[form, c, h] = value = _reading(standard, filters, c, form)
                moved = _reading(standard + filters.residual[c, form], filters, c, form)
                out[MOVED, c, h] = moved / 2 + (out[MOVED, c, h] if form else 0.0)
                _share_out(priors.runs, terms[h], filters.typical[c], weights, shares)
                whole = 0.0
                for share in shares:
                    whole += share
                whole = np.copysign(max(abs(whole), 1e-3), whole)
                gain = (value - _reading(standard - whole, filters, c, form)) / whole if form else scaling[UNIT]
                for owner in range(len(shares)):
                    parts[owner, c, h] += gain * shares[owner] / len(FORMS)


@kernel
def _reading(standard: float, filters: Filters, c: int, form: int) -> float:
    scaling = filters.scalings[c, form]
    value = _within_reach(scaling[CENTRE] + scaling[UNIT] * standard, scaling)
    return np.exp(value) - filters.shift[c] if form == LOGARITHMIC else value
