"""What every connector produces."""

from collections.abc import Mapping
from typing import NamedTuple


class Reading(NamedTuple):
    """Some channels of one stream at one moment.

    NaN says that a value is missing. A channel left out says nothing, and may be held at its last value.
    """

    stream: str
    values: Mapping[str, float]
    time: float | None = None  # epoch seconds, as the device said
