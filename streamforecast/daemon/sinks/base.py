"""What a sink is."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

Json = dict[str, Any]


class Sink:
    """Override what you need. `forecast`, `alert` and `tick` run on the sink's own thread, and may take their time.

    If one raises OSError, health says so and the same call is made again later. Any other error is logged and counted,
    and that message is passed over. Its `name` is that of its stored cursor, so it must not change.
    """

    durable = True  # False for a display of the present state, which gets the open alerts again at each start
    lossless = False  # True if the models should wait when its queue is full. Otherwise the oldest forecasts go.

    def __init__(self, service: "Service") -> None:
        self.service, self.name = service, type(self).__name__

    @classmethod
    def build(cls, service: "Service") -> list[Self]:
        """Override it if a config can ask for several, each with a `name` of its own."""
        return [cls(service)]

    def start(self) -> None:
        """The rest of the service is there by now."""

    @property
    def ready(self) -> bool:
        """Until it is, its messages wait, and `flush` does not wait for it."""
        return True

    @property
    def wants_forecasts(self) -> bool:
        """While no sink does, no message is built."""
        return type(self).forecast is not Sink.forecast

    def offer(self, forecasts: list[tuple[str, bytes]]) -> list[bytes]:
        """Each comes with its stream. Returns those to queue for `forecast`, and must not make the models wait."""
        return [message for _, message in forecasts] if self.wants_forecasts else []

    def forecast(self, message: Json) -> None:
        """Each stream's come in order."""

    def alert(self, message: Json) -> Future[None] | None:
        """It counts as delivered when this returns or, if a future is returned, when that is done."""
        return None

    def forget(self, stream: str) -> None:
        """The stream has been deleted. Some of its forecasts may still come."""

    def tick(self) -> None:
        """Called a few times a second, and a last time when the daemon stops."""

    def close(self) -> None:
        """Its thread has ended, or has been given up on."""
