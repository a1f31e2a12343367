"""The live page, /healthz, /metrics and the latest forecasts and the alert log, over HTTP."""

from typing import TYPE_CHECKING

from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.daemon.sinks.web.alerts import AlertRoutes
from streamforecast.daemon.sinks.web.board import Board
from streamforecast.daemon.sinks.web.server import WebServer

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

__all__ = ["Board", "WebServer", "WebSink"]


class WebSink(Sink):
    durable = False

    def __init__(self, service: "Service") -> None:
        super().__init__(service)
        self._board, web = Board(), service.config.web
        token = web.read_token()
        routes = AlertRoutes(service, can_act=bool(token)).table()
        self._server = WebServer(self._board, service.status, web.host, web.port, token, routes)

    def start(self) -> None:
        if self._server.start():
            self.service.page_url = self._server.url

    def forecast(self, message: Json) -> None:
        self._board.forecast(message)

    def alert(self, message: Json) -> None:
        self._board.alert(message)

    def close(self) -> None:
        if self.service.page_url:
            self._server.stop()
