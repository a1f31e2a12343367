"""What every connector produces."""

from collections.abc import Mapping
from typing import NamedTuple


class Reading(NamedTuple):
    """Some channels of one stream at one moment.

    Parameters
    ----------
    stream  The stream's name.
    values  A number for each channel. NaN says that a value is missing. A channel left out says nothing, and may be
            held at its last value.
    time    Epoch seconds, as the device said, or None.

    Examples
    --------
    >>> Reading("pump", {"flow": 3.1})
    Reading(stream='pump', values={'flow': 3.1}, time=None)
    """

    stream: str
    values: Mapping[str, float]
    time: float | None = None
