"""Shows the streams in Home Assistant."""

from functools import partial

from streamforecast_connectors.home_assistant import Discovery

from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.daemon.storage.removal import FORGOTTEN
from streamforecast.monitor import KINDS

MAX_GONE = 256  # channels of a stream
_ENTITIES = "entities of "


class HomeAssistantSink(Sink):
    durable = False

    def start(self) -> None:
        assert self.service.mqtt
        self._mqtt, self._journal = self.service.mqtt, self.service.store.journal
        self._discovery = Discovery(self._mqtt.connection, self.service.config.prefix, KINDS, self._remember)
        self._announced = (0, 0)
        forgotten = self._journal.fact(FORGOTTEN, [])
        self._to_remove: set[str] = set()
        self._forgetting = bool(forgotten)
        for name in forgotten:
            if name not in self.service.streams:
                self.forget(name)

    def forget(self, stream: str) -> None:
        self._journal.set_fact(_ENTITIES + stream, None, sync=False)
        self._to_remove.add(stream)
        self._forgetting = True
        self._discovery.remove(stream, partial(self._to_remove.discard, stream))

    def forecast(self, message: Json) -> None:
        if not (stream := self.service.streams.get(message["stream"])):
            return
        # The model keeps a channel that the config has since renamed or left out.
        rename, chosen = stream.setup.settings.rename, stream.setup.settings.channels
        live = {rename.get(name, name) for name in chosen or stream.channels}
        message["channels"] = {name: channel for name, channel in message["channels"].items() if name in live}
        self._discovery.forecast(message, stream.units)

    def _remember(self, stream: str, channels: list[str]) -> list[str]:
        """Add to the channels that Home Assistant was ever told of, and return them all."""
        known = [name for name in self._journal.fact(_ENTITIES + stream, ()) if name not in channels]
        self._journal.set_fact(_ENTITIES + stream, known := known[-MAX_GONE:] + channels, sync=False)
        return known

    def alert(self, message: Json) -> None:
        self._discovery.alert(message)

    def tick(self) -> None:
        """A broker or a Home Assistant that has just started may have forgotten us."""
        starts = (self._mqtt.connection.connections, self._mqtt.home_assistant_starts)
        if starts != self._announced:
            self._announced = starts
            self._discovery.announce()
        self._discovery.tick()
        if self._forgetting and not self._to_remove:
            self._journal.set_fact(FORGOTTEN, [])
            self._forgetting = False
