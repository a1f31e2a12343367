"""Shows the streams in Home Assistant."""

from functools import partial

from streamforecast_connectors.home_assistant import Discovery

from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.monitor import KINDS


class HomeAssistantSink(Sink):
    durable = False

    def start(self) -> None:
        assert self.service.mqtt
        self._mqtt, self._journal = self.service.mqtt, self.service.store.journal
        self._discovery = Discovery(self._mqtt.connection, self.service.config.prefix, KINDS)
        self._announced = (0, 0)
        forgotten = self._journal.fact("forgotten", [])
        self._to_remove = {name for name in forgotten if name not in self.service.streams}
        self._forgetting = bool(forgotten)
        for name in list(self._to_remove):
            self._discovery.remove(name, partial(self._to_remove.discard, name))

    def forecast(self, message: Json) -> None:
        self._discovery.forecast(message, self.service.streams[message["stream"]].units)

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
            self._journal.set_fact("forgotten", [])
            self._forgetting = False
