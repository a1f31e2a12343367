"""The live page, /healthz, /metrics, the latest forecasts and the alert log, over HTTP."""

from typing import TYPE_CHECKING

from streamforecast.daemon.sinks.base import Json, Sink
from streamforecast.daemon.sinks.web.alerts import AlertRoutes
from streamforecast.daemon.sinks.web.routes import Routes
from streamforecast.daemon.sinks.web.server import WebServer
from streamforecast.daemon.sinks.web.trail import Trail, Trails

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service


class WebSink(Sink):
    durable = False

    def __init__(self, service: "Service") -> None:
        super().__init__(service)
        self._trails = Trails()
        web = service.config.web
        self._token = web.read_token()
        self._server = WebServer(web.host, web.port, self._token)

    def start(self) -> None:
        self._routes = Routes(self.service, self._trails)
        if self._server.start([*self._routes.table(), *AlertRoutes(self.service, can_act=bool(self._token)).table()]):
            self.service.page_url = self._server.url

    def offer(self, forecasts: list[tuple[str, bytes]]) -> list[bytes]:
        return [message for stream, message in forecasts if self._trails.wants(stream)]

    def forecast(self, message: Json) -> None:
        if self._trails.wants(stream := message["stream"]) and stream in self.service.streams:
            (self._trails.get(stream) or self._trails.setdefault(stream, Trail())).add(message)

    def forget(self, stream: str) -> None:
        self._trails.pop(stream, None)

    def close(self) -> None:
        if self.service.page_url:
            self._server.stop()
        self._routes.close()
