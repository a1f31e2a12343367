"""A small tanh network over a tapped delay line, which forecasts the next step and the energy ahead.

The energy is the series' mean over AREA_ROWS rows, measured from the newest value. The network takes the area behind
it as an input, and forecasts the area ahead. It works in float32, on values divided by their scales.
Indices are cast to unsigned where Numba's check for negative ones would keep a loop from vectorising.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.core.simd import LANES, load, store, total

AREA_ROWS = 12
HIDDEN = 4
INPUTS = LANES
BIAS, OFFSET, ENERGY, TAPS = range(4)  # Places among the inputs. The taps are the latest changes, newest first.
NEXT_STEP, AREA = range(2)  # The outputs.
FIRST_LAYER = HIDDEN * INPUTS
PARAMETERS = FIRST_LAYER + 2 * HIDDEN
LONGEST_DELAY = INPUTS - TAPS + 1  # A line of n values is a level and n - 1 changes.
LEAD_IN = max(LONGEST_DELAY, AREA_ROWS + 1)
INPUT_LIMIT = 8.0
AREA_UNIT = 3.0  # In steps.
LOCAL_SHARE = (
    0.4  # The share of a pattern's scale that comes from its own steps, so that bursts look like calm stretches.
)
MOST_VOLATILITY = 30.0
PATH_REACH = 4.0  # The network's own steps stop this many spreads from the last value: the recursion cannot run away.


class Scaling(NamedTuple):
    """How the network sees a channel."""

    centre: float
    spread: float
    scale: float
    delay: int
    energy: bool


@cache
def initial_weights() -> Array:
    """Each hidden unit starts on one input, so that a few rows can teach the output weights. These start at 0."""
    first = np.random.default_rng(0).normal(0, 0.02, (HIDDEN, INPUTS))
    for unit, place in enumerate((TAPS, OFFSET, ENERGY, TAPS + 1)):
        first[unit, place] = 0.3
    return np.concatenate((first.ravel(), np.zeros(2 * HIDDEN))).astype(np.float32)


@kernel
def read_inputs(series: Array, origin: int, scaling: Scaling, inputs: Array, row: int) -> tuple[float, float]:
    """Fill inputs[row] from the values up to series[origin], and return the units of the two outputs."""
    last, area, travel = series[origin], 0.0, 0.0
    for lag in range(AREA_ROWS):
        earlier = series[np.uint64(origin - lag - 1)]
        area += earlier - last
        travel += abs(series[np.uint64(origin - lag)] - earlier)
    volatility = 1 - LOCAL_SHARE + LOCAL_SHARE * min(travel / (AREA_ROWS * scaling.scale), MOST_VOLATILITY)
    step_unit, area_unit = volatility * scaling.scale, volatility * min(scaling.spread, AREA_UNIT * scaling.scale)
    inputs[row, BIAS] = 1
    inputs[row, OFFSET] = clip((last - scaling.centre) / scaling.spread, INPUT_LIMIT)
    inputs[row, ENERGY] = clip(area / (AREA_ROWS * area_unit), INPUT_LIMIT) if scaling.energy else 0.0
    gain = 1 / step_unit
    for tap in range(INPUTS - TAPS):
        change = series[np.uint64(origin - tap)] - series[np.uint64(origin - tap - 1)]
        inputs[row, TAPS + tap] = clip(change * gain, INPUT_LIMIT) if tap < scaling.delay - 1 else 0.0
    return step_unit, area_unit


@kernel
def _activation(weights: Array, inputs: Array, row: int, unit: int) -> Any:
    drive = total(load(weights, unit * INPUTS) * load(inputs[row], 0))
    # The (7, 6) Padé approximant, which is within 1e-4 of tanh.
    x: Any = min(max(drive, np.float32(-4.9)), np.float32(4.9))
    s = x * x
    numerator = np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s))
    return x * numerator / (np.float32(135135) + s * (np.float32(62370) + s * (np.float32(3150) + s * np.float32(28))))


@kernel
def respond(weights: Array, inputs: Array, row: int, output: int) -> float:
    response = np.float32(0)
    for unit in range(HIDDEN):
        response += weights[np.uint64(FIRST_LAYER + output * HIDDEN + unit)] * _activation(weights, inputs, row, unit)
    return float(response)


@kernel
def differentiate(weights: Array, inputs: Array, row: int, output: int, jacobian: Array) -> float:
    """As `respond`, and fill jacobian[row] with the output's derivative by each weight."""
    response = np.float32(0)
    for i in range(FIRST_LAYER, PARAMETERS):
        jacobian[row, i] = 0
    for unit in range(HIDDEN):
        place = np.uint64(FIRST_LAYER + output * HIDDEN + unit)
        hidden = _activation(weights, inputs, row, unit)
        response += weights[place] * hidden
        jacobian[row, place] = hidden
        slope = weights[place] * (np.float32(1) - hidden * hidden)
        store(jacobian[row], unit * INPUTS, slope * load(inputs[row], 0))
    return float(response)


@kernel
def run(weights: Array, series: Array, scaling: Scaling, shocks: Array, inputs: Array, path: Array) -> float:
    """Continue `series` recursively into path[LEAD_IN:], and return the area forecast at its start.

    Each step gets one of `shocks`, in the step's units.
    """
    for t in range(LEAD_IN):
        path[t] = series[len(series) - LEAD_IN + t]
    last, area = series[-1], 0.0
    for ahead in range(len(shocks)):
        origin = LEAD_IN - 1 + ahead
        step_unit, area_unit = read_inputs(path, origin, scaling, inputs, 0)
        if ahead == 0:
            area = respond(weights, inputs, 0, AREA) * area_unit
            shock_unit = step_unit
        offset, step = path[origin] - last, respond(weights, inputs, 0, NEXT_STEP) * step_unit
        reach = max(PATH_REACH * scaling.spread, abs(offset))
        path[origin + 1] = last + clip(offset + step, reach) + shocks[ahead] * shock_unit
    return clip(area, PATH_REACH * scaling.spread)
