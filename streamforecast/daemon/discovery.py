"""Home Assistant as one of the daemon's displays."""

from streamforecast_connectors.home_assistant import Discovery

from streamforecast.daemon.host import Message
from streamforecast.daemon.listener import Listener
from streamforecast.daemon.schedule import Stream
from streamforecast.monitor import KINDS


class HomeAssistant:
    def __init__(self, listener: Listener, prefix: str, streams: dict[str, Stream]) -> None:
        self._listener, self._streams = listener, streams
        self._discovery = Discovery(listener.connection, prefix, KINDS)
        self._announced = (0, 0)

    def forecast(self, message: Message) -> None:
        stream = self._streams[message["stream"]]
        rename = stream.setup.settings.rename
        units = {rename.get(name, name): facts["unit"] for name, facts in stream.channels.items()}
        self._discovery.forecast(message, units)

    def alert(self, message: Message) -> None:
        self._discovery.alert(message)

    def tend(self) -> None:
        """Call this often. A broker or a Home Assistant that has just started may have forgotten us."""
        starts = (self._listener.connection.connections, self._listener.interpreter.home_assistant_starts)
        if starts != self._announced:
            self._announced = starts
            self._discovery.announce()
        self._discovery.tick()
