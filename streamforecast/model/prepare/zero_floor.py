"""Tells a channel that rests at zero, such as rain or solar power, from one that passes through it."""

import numpy as np

from streamforecast.core.kernel import kernel

ZEROS_FOR_A_NEGATIVE = 20
LATELY = 6  # Times its longest rest at zero.

# A rest is a run of equal readings. `returns` counts the rises from a rest at zero.
ZEROS = np.dtype(
    [(name, "i8") for name in ("rest", "zero_rest", "other_rest", "returns", "zeros", "negatives", "since_zero")]
)


@kernel
def count_zeros(cell: np.record, last: float, reading: float) -> None:
    cell.returns += last == 0 and reading > 0 and cell.rest > 1
    cell.rest = cell.rest + 1 if reading == last else 1
    if reading == 0:
        cell.zero_rest, cell.zeros, cell.since_zero = max(cell.zero_rest, cell.rest), cell.zeros + 1, 0
    else:
        cell.other_rest, cell.since_zero = max(cell.other_rest, cell.rest), cell.since_zero + 1
    cell.negatives += reading < 0


@kernel
def rests_at_zero(cell: np.record) -> bool:
    """A thermometer pauses at zero no longer than at any other value, and so may be forecast to pass it."""
    longest_there = cell.zero_rest > 2 * max(cell.other_rest, 1)
    lately = cell.since_zero < LATELY * cell.zero_rest
    often = cell.returns >= (2 if longest_there else 3)
    return bool(((longest_there and lately) or often) and cell.zeros > ZEROS_FOR_A_NEGATIVE * cell.negatives)
