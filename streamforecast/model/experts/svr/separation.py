"""Kurtosis FastICA on a rolling buffer, continued from its last solution on every row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clear, clip, dot, kernel, scratch
from streamforecast.core.program import Steps, call
from streamforecast.core.state import Stateful
from streamforecast.model.experts.svr.whitening import ICA_GROUP, direction, inner, rotate, whiten
from streamforecast.model.prepare.history import History, HistoryView

BUFFER = 512
FEWEST_CHANGES = 32
# A larger change is shortened and keeps its direction: in typical steps of a channel, and in deviations of a source.
CHANNEL_OUTLIER, SOURCE_OUTLIER = 6.0, 3.5
DAMPING = 0.007  # The share of the fixed-point step that one row takes; a young stream takes EARLY_STEPS / rows.
EARLY_STEPS = 4.0
KURTOSIS_FLOOR = 0.5  # Keeps the step short between sources that are nearly Gaussian.
LARGEST_TURN = 0.025  # Radians a row.
# The shares of the buffer in which a channel must be measured, and must move, to be mixed with others.
MEASURED_SHARE, MOVING_SHARE, HYSTERESIS = 0.9, 0.8, 0.1


class Unseparated(Stateful):
    """Each channel as its own source, in units of its typical step.

    There are as many sources as channels, and the matrices are block diagonal, so each row holds its own block only:
    `unmixing[s, k]` weighs the k-th channel of source s's group, and `mixing[c, k]` the k-th source of channel c's.
    """

    def __init__(self, channels: int) -> None:
        self.unmixing = np.zeros((channels, ICA_GROUP))
        self.mixing = np.zeros((channels, ICA_GROUP))

    def calls(self, history: History) -> Steps:
        yield call(_keep_apart, history.scale, self.unmixing, self.mixing)

    def shown(self) -> dict[str, tuple[Array, Callable[[Array], Array]]]:
        return {}


class Ica(NamedTuple):
    changes: Array  # A ring of each channel's latest.
    rows: Array  # How many each group has recorded.
    joined: Array  # Whether a channel takes part.
    axes: Array  # The eigenvectors of the correlations, as rows.
    rotation: Array  # From the whitened channels to the sources.
    sources: Array  # Their newest values.


class Separation(Unseparated):
    """Independent sources, found from the channels' changes: levels that drift hold too few independent samples."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        axes = np.eye(ICA_GROUP)[np.arange(channels) % ICA_GROUP]
        self.ica = Ica(
            changes=np.full((channels, BUFFER), np.nan),
            rows=np.zeros(-(-channels // ICA_GROUP), np.int64),
            joined=np.zeros(channels, np.bool_),
            axes=axes,
            rotation=axes.copy(),
            sources=np.zeros(channels),
        )

    def calls(self, history: History) -> Steps:
        yield call(_separate, history.view, self.ica, self.unmixing, self.mixing)

    def shown(self) -> dict[str, tuple[Array, Callable[[Array], Array]]]:
        return {
            "sources": (self.ica.sources, np.asarray),
            "mixing": (self.mixing, _dense),
            "unmixing": (self.unmixing, _dense),
        }


def _dense(blocks: Array) -> Array:
    channels = len(blocks)
    matrix = np.zeros((channels, channels))
    for first in range(0, channels, ICA_GROUP):
        matrix[first : first + ICA_GROUP, first : first + ICA_GROUP] = blocks[
            first : first + ICA_GROUP, : channels - first
        ]
    return matrix


@kernel
def _keep_apart(scale: Array, unmixing: Array, mixing: Array) -> None:
    for c in range(len(scale)):
        for k in range(ICA_GROUP):
            unmixing[c, k] = mixing[c, k] = 0.0
        unmixing[c, c % ICA_GROUP], mixing[c, c % ICA_GROUP] = 1 / scale[c], scale[c]


@kernel
def _separate(past: HistoryView, ica: Ica, unmixing: Array, mixing: Array) -> None:
    signals, squares = scratch((2 * ICA_GROUP + 1, BUFFER), np.float32), scratch((5, ICA_GROUP, ICA_GROUP), np.float64)
    clear(squares)
    changes, rows, joined, axes, rotation, sources = ica
    values, measured, end, scale = past.values, past.measured, past.end, past.scale
    standard, separated, spare = signals[:ICA_GROUP], signals[ICA_GROUP : 2 * ICA_GROUP], signals[2 * ICA_GROUP]
    whitener, colourer, deviation, square, images = squares[0], squares[1], squares[2, 0], squares[3], squares[4]
    _keep_apart(scale, unmixing, mixing)
    for group in range(len(rows)):
        first, stop = group * ICA_GROUP, min(group * ICA_GROUP + ICA_GROUP, len(scale))
        buffer, members, turned = changes[first:stop], joined[first:stop], rotation[first:stop]
        rows[group] += _record(values[first:stop], measured[first:stop], end, buffer, rows[group] % BUFFER)
        mixed = _admit(buffer, min(rows[group], BUFFER), members, turned) > 1
        clear(standard[len(members) if mixed else ICA_GROUP :])
        complete = _standardise(buffer, scale[first:stop], members, standard, deviation, spare) if mixed else 0
        if complete > len(members):
            whiten(standard, axes[first:stop], square, images, whitener, colourer)
            _cumulants(standard, complete, whitener, turned, separated, spare, square)
            _turn(square, members, max(DAMPING, EARLY_STEPS / rows[group]), turned)
            for s in range(len(members)):
                for c in range(len(members)):
                    if members[s] and members[c]:
                        unmixing[first + s, c] = inner(turned, s, whitener, c) / deviation[c]
                        mixing[first + c, s] = inner(turned, s, colourer, c) * deviation[c]
        for s in range(first, stop):
            sources[s] = 0.0
            for c in range(first, stop):
                sources[s] += unmixing[s, c - first] * (values[c, end - 1] - past.centre[c])


@kernel
def _record(values: Array, measured: Array, end: int, buffer: Array, slot: int) -> bool:
    """Store the change before the newest, by when a spike is known for one, unless no channel has it."""
    anything = False
    for c in range(len(buffer)):
        anything |= measured[c, end - 2] and measured[c, end - 3]
    if anything:
        for c in range(len(buffer)):
            known = measured[c, end - 2] and measured[c, end - 3]
            buffer[c, slot] = values[c, end - 2] - values[c, end - 3] if known else np.nan
    return anything


@kernel
def _admit(buffer: Array, rows: int, members: Array, rotation: Array) -> int:
    """Decide which channels take part, and count them.

    A patchy channel would cost the others their samples, and a resting one would catch their noise.
    """
    count = 0
    for c in range(len(members)):
        known = moving = 0
        for t in range(BUFFER):
            known += abs(buffer[c, t]) >= 0
            moving += abs(buffer[c, t]) > 0
        slack = HYSTERESIS * members[c]
        fit = known >= max((MEASURED_SHARE - slack) * rows, FEWEST_CHANGES) and moving >= (MOVING_SHARE - slack) * rows
        if members[c] and not fit:  # Gather the channel into its own source.
            for s in range(len(members)):
                if s != c and abs(rotation[s, c]) > 1e-100:
                    cosine, sine = direction(rotation[c, c], rotation[s, c])
                    rotate(rotation, c, s, cosine, sine)
        members[c] = fit
        count += fit
    return count


@kernel
def _standardise(buffer: Array, scale: Array, members: Array, standard: Array, deviation: Array, spare: Array) -> int:
    """Scale each member's changes to unit length, with incomplete rows as zeros, and count the complete rows."""
    for c in range(len(members)):
        member, per_step = members[c], 1 / scale[c]
        for t in range(BUFFER):
            standard[c, t] = buffer[c, t] * per_step if member else 0.0
    complete = _shorten(standard[: len(members)], CHANNEL_OUTLIER, spare)
    for c in range(len(members)):
        length = max(np.sqrt(dot(standard[c], standard[c])), np.float32(1e-15))
        for t in range(BUFFER):
            standard[c, t] /= length
        deviation[c] = scale[c] * length / np.sqrt(complete)
    return complete


@kernel
def _shorten(signals: Array, limit: float, factors: Array) -> int:
    """Shrink each moment of the signals until none is past the limit, zero those with a NaN, and count the rest."""
    infinity = np.float32(np.inf)
    for t in range(BUFFER):
        factors[t] = limit
    for i in range(len(signals)):
        for t in range(BUFFER):
            size = abs(signals[i, t]) if abs(signals[i, t]) < infinity else infinity
            factors[t] = size if size > factors[t] else factors[t]
    complete = 0
    for t in range(BUFFER):
        factors[t] = np.float32(limit) / factors[t]
        complete += factors[t] > 0
    for i in range(len(signals)):
        for t in range(BUFFER):
            shortened = signals[i, t] * factors[t]
            signals[i, t] = shortened if factors[t] > 0 else np.float32(0)
    return complete


@kernel
def _cumulants(
    standard: Array, rows: int, whitener: Array, rotation: Array, separated: Array, spare: Array, cumulants: Array
) -> None:
    """E[y_i^3 y_j] - 3 E[y_i^2] E[y_i y_j] for the sources y of the buffer. The diagonal is their kurtosis."""
    size = len(rotation)
    for i in range(size):
        for c in range(ICA_GROUP):
            spare[c] = inner(rotation, i, whitener, c)
        for t in range(BUFFER):
            total = np.float32(0)
            for c in range(ICA_GROUP):
                total += spare[c] * standard[c, t]
            separated[i, t] = total
    _shorten(separated[:size], SOURCE_OUTLIER / np.sqrt(rows), spare)
    for i in range(size):
        cube, linear = np.float32(rows), np.float32(3 * dot(separated[i], separated[i]))
        for t in range(BUFFER):
            spare[t] = separated[i, t] * (cube * separated[i, t] * separated[i, t] - linear)
        for j in range(size):
            cumulants[i, j] = dot(spare, separated[j])


@kernel
def _turn(cumulants: Array, members: Array, damping: float, rotation: Array) -> None:
    """Take a damped step of the symmetric fixed point w <- E[z (w.z)^3] - 3w.

    To first order that step, once orthogonalised, turns each pair of sources by the angle below. Turning keeps the
    rotation orthogonal, and cannot flip or swap sources.
    """
    for i in range(len(members)):
        for j in range(i):
            if members[i] and members[j]:
                one, other = cumulants[i, i], cumulants[j, j]
                slope = np.sign(one) * cumulants[i, j] - np.sign(other) * cumulants[j, i]
                angle = damping * slope / (abs(one) + abs(other) + KURTOSIS_FLOOR)
                cosine, sine = direction(1.0, clip(angle, LARGEST_TURN))
                rotate(rotation, i, j, cosine, sine)
