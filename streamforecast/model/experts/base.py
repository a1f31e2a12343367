"""The interface that every expert has."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from streamforecast.core.kernel import Array
from streamforecast.core.program import Program, Steps
from streamforecast.core.state import State, Stateful
from streamforecast.model.prepare.history import CAPACITY, History


class Setup(NamedTuple):
    channels: int
    horizon: int
    window: int | None = None  # Samples that an SVR holds; None for its default.
    room: int = CAPACITY  # If less, it will see no more steps than this, and a larger twin then takes over its state.


class Expert(Stateful):
    """One way to forecast all channels. Subclass it, write `step`, and give the class to a `Forecaster`.

    Public arrays and numbers are saved with the model. Put the channel on an array's first axis, so that it is kept
    when a channel joins.

    Parameters
    ----------
    setup  The number of `channels` and the `horizon`. The `Forecaster` passes it.

    Examples
    --------
    >>> from streamforecast import Forecaster
    >>> class Midpoint(Expert):
    ...     def step(self, history, out):
    ...         out[:] = history.recent(2).mean(axis=1, keepdims=True)
    >>> model = Forecaster(["flow"], horizon=2, experts=[Midpoint])
    >>> model.learn([20.0, 22.0]).experts["Midpoint"][:, 0].tolist()
    [21.0, 21.0]
    """

    #: False if the public attributes are not the whole state. A loaded model then relearns from its stored rows.
    resumable = True
    _containers = ()  # A list with an entry for each channel could not be widened when one joins.

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def consult(self, forecasts: Mapping[str, Array]) -> None:
        """Be shown, once, the arrays into which the experts listed before this one write their forecasts."""

    def step(self, history: History, out: Array) -> None:
        """Learn from the newest row, and write the forecasts into `out`, (channels, horizon), in history's units."""
        Program(self.calls(history, out)).run()

    def calls(self, history: History, out: Array) -> Steps:
        """In place of `step`, a built-in expert lists its kernel calls, which the model then makes for every row."""
        raise NotImplementedError("an expert needs a step method")

    def skip(self, history: History, steps: int) -> None:
        """Hear that `history` has just crossed an outage, with no `step` for its rows."""

    def deviations(self) -> Array | None:
        """An array (channels, 2, horizon) in which `step` leaves how far outcomes fall below and above its forecast."""
        return None

    def details(self) -> dict[str, Array]:
        """New arrays by name, which become attributes of the `Forecast`."""
        return {}

    def shown(self) -> dict[str, tuple[Array, Callable[[Array], Array]]]:
        """A quicker way to the same: an array that is noted on each row, and what makes the detail of it if asked."""
        return {}

    def restore(self, state: State) -> None:
        for name in filter(str.isidentifier, state):
            vars(self).setdefault(name, None)  # An attribute may first be set in `step`.
        super().restore(state)
