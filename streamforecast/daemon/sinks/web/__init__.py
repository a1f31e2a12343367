"""The live page, /healthz, /metrics and the latest forecasts, over HTTP. All of it is read-only."""

from streamforecast.daemon.sinks.web.board import Board
from streamforecast.daemon.sinks.web.server import WebServer

__all__ = ["Board", "WebServer"]
