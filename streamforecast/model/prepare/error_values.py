"""Recognises the values with which a probe says "no reading": the well-known ones, and each channel's own."""

import numpy as np

from streamforecast.core.error_codes import DISCONNECTED, POWERED_ON, REGISTER_CODES
from streamforecast.core.kernel import Array, kernel

SINGLE_PRECISION = 1e-7

SLOTS = 6
SIMILAR = 3.0  # Two excursions are alike if neither is this many times the other.
PUNCTUAL = 3  # After so many equal intervals, what recurs is part of the process.
# What is remembered of a value far from the channel's others. `sightings` is 0 for one that proved real.
OUTLIER = np.dtype([("value", "f8"), ("sightings", "i8"), ("step", "i8"), ("interval", "i8"), ("punctual", "i8")])


def new_outliers(channels: int) -> Array:
    outliers = np.zeros((channels, SLOTS), OUTLIER)
    outliers["value"], outliers["step"] = np.nan, -1
    return outliers


def recognised(outliers: Array) -> tuple[float, ...]:
    """A channel's error values. Zero is never one, since a machine that stops reads that too."""
    return tuple(sorted(outliers["value"][(outliers["sightings"] > 1) & (outliers["value"] != 0)].tolist()))


@kernel
def is_implausible(value: float) -> bool:
    """A well-known code at which no real channel would stay."""
    for code in REGISTER_CODES:
        if abs(abs(value) - code) <= SINGLE_PRECISION * code:
            return True
    return value == DISCONNECTED


@kernel
def is_code(value: float) -> bool:
    return is_implausible(value) or value == POWERED_ON


@kernel
def sightings(outliers: Array, value: float) -> int:
    """How often this very value has been a glitch: 0 if it has proved real, and -1 if it is new."""
    for i in range(len(outliers)):
        if outliers[i].value == value:
            return int(outliers[i].sightings)
    return -1


@kernel
def remember(outliers: Array, value: float, step: int, real: bool) -> None:
    """Note one more excursion to a value. The one that was seen longest ago makes room."""
    slot = 0
    for i in range(len(outliers)):
        if outliers[i].value == value:
            slot = i
            break
        slot = i if outliers[i].step < outliers[slot].step else slot
    known = outliers[slot]
    if known.value != value:
        known.value, known.sightings, known.step, known.interval, known.punctual = value, 0, step, 0, 0
    known.punctual = known.punctual + 1 if step - known.step == known.interval else 1
    known.interval, known.step = step - known.step, step
    scheduled = known.punctual >= PUNCTUAL and value >= 0 and not is_code(value)
    known.sightings = 0 if real or scheduled else known.sightings + 1


@kernel
def is_pulse(outliers: Array, value: float, base: float) -> bool:
    """Whether the channel has gone about this far before. A probe repeats its code exactly, and a kettle does not."""
    for i in range(len(outliers)):
        known = outliers[i]
        if 1 / SIMILAR < (value - base) / (known.value - base) < SIMILAR and not is_code(known.value):
            known.sightings = 0
            return True
    return False
