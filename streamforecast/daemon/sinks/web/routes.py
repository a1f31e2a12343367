"""What each path answers."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.web.board import Board
from streamforecast.daemon.sinks.web.metrics import Metrics
from streamforecast.report import assets

STATIC = Path(__file__).parent / "static"


class Routes:
    def __init__(self, board: Board, status: Callable[[], Json]) -> None:
        self._board, self._status = board, status
        self._files = {path.name: path for path in [*STATIC.iterdir(), *assets.STATIC.glob("charts.*")]}
        self._no_charts = None
        try:
            self._files["plotly.js"] = assets.plotly_script()
        except ValueError as error:
            self._no_charts = str(error)

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.file),
            web.get("/static/{name}", self.file),
            web.get("/healthz", self.health),
            web.get("/metrics", self.metrics),
            web.get("/api/forecasts", self.forecasts),
            web.get("/api/streams", self.streams),
            web.get("/api/stream", self.stream),
        ]

    async def file(self, request: web.Request) -> web.FileResponse:
        if (path := self._files.get(request.match_info.get("name", "index.html"))) is None:
            raise web.HTTPNotFound
        return web.FileResponse(path)

    async def health(self, request: web.Request) -> web.Response:
        status = self._status()
        answer = {key: status[key] for key in ("healthy", "problems")}
        return web.json_response(answer, status=200 if status["healthy"] else 503)

    async def metrics(self, request: web.Request) -> web.Response:
        text = generate_latest(Metrics(self._status(), self._board.summaries(), self._board.forecasts()))
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def forecasts(self, request: web.Request) -> web.StreamResponse:
        if "stream" in request.query:
            return _found(self._board.latest(request.query["stream"]))
        # A stream at a time: encoding them all in one call would hold the interpreter's lock against the model.
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(b"{")
            for index, message in enumerate(self._board.forecasts()):
                entry = f"{',' * bool(index)}{json.dumps(message['stream'])}:{json.dumps(message)}"
                await response.write(entry.encode())
                await asyncio.sleep(0)
            await response.write_eof(b"}")
        return response

    async def streams(self, request: web.Request) -> web.Response:
        problems = self._status()["problems"]
        return web.json_response(
            {"streams": self._board.summaries(), "problems": problems, "no_charts": self._no_charts}
        )

    async def stream(self, request: web.Request) -> web.Response:
        page = request.query.get("page", "0")
        if not (page.isdecimal() and len(page) < 6):
            raise web.HTTPBadRequest(text="page must be a whole number from 0")
        return _found(self._board.detail(request.query.get("name", ""), int(page)))


def _found(answer: Json | None) -> web.Response:
    if answer is None:
        raise web.HTTPNotFound(text="no such stream has reported since the daemon started")
    return web.json_response(answer)
