"""Publishes forecasts and alerts to the broker."""

import json
from concurrent.futures import Future
from functools import partial

from streamforecast_connectors.mqtt import Connection, escape

from streamforecast.daemon.sinks.base import Json, Sink


class MqttSink(Sink):
    wants_forecasts = True

    @property
    def _connection(self) -> Connection:
        assert self.service.connection
        return self.service.connection

    @property
    def ready(self) -> bool:
        return self._connection.ready

    def offer(self, forecasts: list[tuple[str, bytes]]) -> list[bytes]:
        """The connection has a thread and a bounded queue already, so forecasts go straight to it."""
        self._connection.publish_all((self._topic("forecast", stream), message) for stream, message in forecasts)
        return []

    def alert(self, message: Json) -> Future[None]:
        confirmed: Future[None] = Future()
        topic = self._topic("alert", message["stream"])
        if not self._connection.deliver(topic, json.dumps(message), partial(confirmed.set_result, None)):
            raise OSError("too many messages are waiting for the broker")
        return confirmed

    def tick(self) -> None:
        held = self._connection.held_topics
        text = f"the broker hangs up on {held[0]!r}, so its messages wait; check the access rules" if held else None
        self.service.health.set_problem("held topics", text)

    def _topic(self, kind: str, stream: str) -> str:
        return f"{self.service.config.prefix}/{kind}/{escape(stream)}"
