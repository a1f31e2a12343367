"""State made of plain values."""

from collections import deque
from copy import deepcopy
from typing import Any

State = dict[str, Any]


class Stored:
    """An object whose state is its public attributes: JSON values, sets and deques of them, and `Stored` parts.

    Settings and shared parts go in attributes that start with an underscore. An attribute that a stored state lacks
    keeps its initial value, and one that is no more is passed over, so that states outlast releases.
    """

    def state(self) -> State:
        return {name: _plain(value) for name, value in vars(self).items() if not name.startswith("_")}

    def restore(self, state: State) -> None:
        for name in state.keys() & vars(self).keys():
            own, value = getattr(self, name), state[name]
            if isinstance(own, Stored):
                own.restore(value)
            elif isinstance(own, deque):
                setattr(self, name, deque(value, own.maxlen))
            elif isinstance(own, dict | set):  # In place, as parts may share it.
                own.clear()
                own.update(deepcopy(value))
            else:
                setattr(self, name, deepcopy(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Stored):
        return value.state()
    if isinstance(value, deque):
        return list(value)
    return sorted(value) if isinstance(value, set) else deepcopy(dict(value) if isinstance(value, dict) else value)
