"""The table that the parts of a monitor fill in for each row: one column a channel, and NaN where nothing is known."""

from functools import cache

import numpy as np

from streamforecast.core.kernel import Array

(
    READING,
    OBSERVED,  # The reading in the forecast's units.
    SIGNAL,  # What should stay level: for a counter, its increase.
    EXPLAINED,  # What the inputs imply for the signal; 0 if there are none.
    RESIDUAL,  # The rest. Unknown while the sensor is stuck, or the inputs are unlike any before.
    TOLERANCE,  # How far the residual may be off for want of a better fit to the inputs.
    AGE,  # Readings that count towards the warm-up.
    SUSPECT,  # 1 while an anomaly is open, so that nothing learns from it.
    ACCEPTED,  # How far the residual's normal level has just been moved.
    HABIT,  # 1 if a shift has just been accepted as normal.
    TRIPPED,  # The side of a limit that has been passed.
    VALUE,
    ESTIMATE,
    CROSSING,
    CROSSING_STEPS,
    SKILL,
    COVERAGE,
) = range(LINES := 17)

IGNORED = 12  # A sensor's first readings are often junk, and teach nothing.
WARM_UP = 400  # Readings of a channel before it is judged by its habits.


def records(shape: int | tuple[int, ...], *zeros: str, **initial: float) -> Array:
    """An array of records with a float for each name. Kernels read them as `record.name`."""
    initial = dict.fromkeys(zeros, 0) | initial
    return np.full(shape, np.array(tuple(initial.values()), _record_type(tuple(initial))))


@cache  # A type takes more memory than its records do.
def _record_type(names: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([(name, float) for name in names])
