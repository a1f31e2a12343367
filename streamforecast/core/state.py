"""The one way to save an object's state: as named arrays and plain values."""

from collections import deque
from copy import deepcopy
from types import NoneType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

State = dict[str, Any]


class Stateful:
    """An object whose state is its public attributes, where they are of these kinds:

    - arrays; those of records are saved field by field, so that a release with other fields can read them
    - named tuples, of which only the arrays count: their other fields are settings
    - numbers, text and None, and lists, tuples, dicts, sets and deques of what JSON holds
    - `Stateful` parts

    Settings, shared parts, scratch space and what can be recomputed go in attributes that start with an underscore.
    """

    _containers: ClassVar[tuple[type, ...]] = (list, tuple, dict, set, deque)

    def state(self) -> State:
        """Arrays are the live ones, not copies: write them out before the next update."""
        state = _arrays(vars(self))
        for name, value in vars(self).items():
            if name.startswith("_") or _is_named_tuple(value):
                continue
            if isinstance(value, Stateful):
                state[name] = value.state()
            elif isinstance(value, np.number | np.bool_):
                state[name] = value.item()
            elif isinstance(value, int | float | str | NoneType):
                state[name] = value
            elif isinstance(value, self._containers):
                state[name] = _plain(value)
        return state

    def restore(self, state: State) -> None:
        """Take over a state, perhaps that of another release, or of a twin with fewer channels.

        What the state lacks keeps its initial value, and what we lack is passed over. Each array is copied into the
        leading corner of ours. Override this to recompute what is not stored, or where a channel changes the layout.
        """
        arrays = _arrays(vars(self))
        for name, value in state.items():
            own = getattr(self, name, None)
            if name in arrays:
                arrays[name][tuple(map(slice, np.shape(value)))] = value
            elif isinstance(own, Stateful):
                own.restore(value)
            elif isinstance(own, dict | set) and value is not None:  # In place, as parts may share it.
                own.clear()
                own.update(deepcopy(value))
            elif isinstance(own, deque):
                setattr(self, name, deque(deepcopy(value), own.maxlen))
            elif name in vars(self):
                setattr(self, name, deepcopy(value))


def pad_left(saved: NDArray[Any], own: NDArray[Any], mode: Any = "constant") -> NDArray[Any]:
    """Make rows that end with their newest values as long as `own`'s, which `restore` would fill from the left."""
    return saved if (short := own.shape[1] - saved.shape[1]) == 0 else np.pad(saved, ((0, 0), (short, 0)), mode)


def _arrays(values: State, prefix: str = "") -> State:
    """The public arrays by name. The fields of records and of named tuples are called `name.field`."""
    arrays: State = {}
    for name, value in values.items():
        if name.startswith("_"):
            continue
        if _is_named_tuple(value):
            arrays |= _arrays(value._asdict(), f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.names:
            arrays |= {f"{prefix}{name}.{field}": value[field] for field in value.dtype.names}
        elif isinstance(value, np.ndarray):
            arrays[prefix + name] = value
    return arrays


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _plain(container: Any) -> Any:
    if isinstance(container, set):
        return sorted(container)
    return deepcopy(dict(container) if isinstance(container, dict) else list(container))
