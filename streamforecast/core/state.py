"""Learned state as named arrays and plain values."""

from typing import Any

import numpy as np

State = dict[str, Any]


class Stateful:
    """An object whose state is its public arrays, numbers and `Stateful` parts.

    What can be recomputed, and scratch space, goes in attributes that start with an underscore.
    """

    def state(self) -> State:
        """The live arrays, not copies: write them out before the next update."""
        return {
            name: value.state() if isinstance(value, Stateful) else value
            for name, value in vars(self).items()
            if not name.startswith("_") and isinstance(value, Stateful | np.ndarray | int | float)
        }

    def restore(self, state: State) -> None:
        """Take over a state, perhaps that of a twin with fewer channels.

        Each array is copied into the leading corner of ours, so new channels keep their initial values. Override this
        to recompute what is not stored, or where a new channel changes the layout.
        """
        for name, value in state.items():
            own = getattr(self, name)
            if isinstance(own, Stateful):
                own.restore(value)
            elif isinstance(own, np.ndarray):
                own[tuple(slice(length) for length in value.shape)] = value
            else:
                setattr(self, name, value)
