"""Home Assistant as one of the daemon's displays."""

from functools import partial

from streamforecast_connectors.home_assistant import Discovery

from streamforecast.daemon.host import Message
from streamforecast.daemon.listener import Listener
from streamforecast.daemon.storage.store import Store
from streamforecast.monitor import KINDS


class HomeAssistant:
    def __init__(self, listener: Listener, prefix: str, store: Store) -> None:
        self._listener, self._journal, self._streams = listener, store.journal, store.schedule.streams
        self._discovery = Discovery(listener.connection, prefix, KINDS)
        self._announced = (0, 0)
        self._forgotten: list[str] = store.journal.fact("forgotten", [])
        self._removed: set[str] = set()
        for name in self._forgotten:
            if name in self._streams:
                self._removed.add(name)
            else:
                self._discovery.remove(name, partial(self._removed.add, name))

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
        if self._forgotten and self._removed.issuperset(self._forgotten):
            self._journal.set_fact("forgotten", [])
            self._forgotten = []
