"""What each path answers, but for those of the alert log."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import orjson
import pydantic
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamforecast.core.durations import DAY
from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.web.board import Board
from streamforecast.daemon.sinks.web.detail import Details, Selection
from streamforecast.daemon.sinks.web.metrics import Metrics
from streamforecast.daemon.sinks.web.trail import Trails
from streamforecast.daemon.storage.alert_log import AlertLog
from streamforecast.daemon.storage.journal import Journal
from streamforecast.report import assets

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

STATIC = Path(__file__).parent / "static"

_Query = TypeVar("_Query", bound=pydantic.BaseModel)


class _Lately(pydantic.BaseModel, allow_inf_nan=False):
    days: pydantic.PositiveFloat = 7


class Routes:
    """They read the journal through a connection and a thread of their own, so neither models nor /healthz wait."""

    def __init__(self, service: "Service", trails: Trails) -> None:
        self._service, self._trails = service, trails
        self._journal, self._reading = (
            Journal(service.store.folder.journal),
            ThreadPoolExecutor(1, "streamforecast-page"),
        )
        log = AlertLog(self._journal, self._journal)
        self._board, self._details = Board(service, log, trails), Details(self._journal, log)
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

    def close(self) -> None:
        self._reading.shutdown(cancel_futures=True)
        self._journal.close()

    async def file(self, request: web.Request) -> web.FileResponse:
        if (path := self._files.get(request.match_info.get("name", "index.html"))) is None:
            raise web.HTTPNotFound
        return web.FileResponse(path)

    async def health(self, request: web.Request) -> web.Response:
        status = self._service.status()
        answer = {key: status[key] for key in ("healthy", "problems")}
        return web.json_response(answer, status=200 if status["healthy"] else 503)

    async def metrics(self, request: web.Request) -> web.Response:
        def text() -> bytes:
            forecasts = (orjson.loads(message) for _, message in self._board.forecasts())
            return generate_latest(Metrics(self._service.status(), self._board.summaries(0), forecasts))

        return web.Response(body=await self._read(text), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def forecasts(self, request: web.Request) -> web.StreamResponse:
        if "stream" in request.query:
            stream = self._service.streams.get(request.query["stream"])
            if not (stream and stream.last_known.forecast):
                raise web.HTTPNotFound(text="no such stream has a forecast")
            return web.json_response(body=stream.last_known.forecast)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(b"{")
            for index, (name, message) in enumerate(self._board.forecasts()):
                await response.write(b"," * bool(index) + orjson.dumps(name) + b":" + message)
            await response.write_eof(b"}")
        return response

    async def streams(self, request: web.Request) -> web.Response:
        seconds = _parse(_Lately, request).days * DAY
        site = {"problems": self._service.status()["problems"], "no_charts": self._no_charts}
        site |= {"zone": self._service.config.timezone}
        return await self._json(lambda: site | {"streams": self._board.summaries(seconds)})

    async def stream(self, request: web.Request) -> web.Response:
        asked = _parse(Selection, request)
        if (stream := self._service.streams.get(asked.stream)) is None:
            raise web.HTTPNotFound(text="there is no such stream")
        return await self._json(lambda: self._details.describe(stream, self._trails.follow(stream.name), asked))

    async def _json(self, make: Callable[[], Json]) -> web.Response:
        return web.json_response(body=await self._read(lambda: orjson.dumps(make(), option=orjson.OPT_SERIALIZE_NUMPY)))

    async def _read(self, make: Callable[[], bytes]) -> bytes:
        try:
            return await asyncio.wrap_future(self._reading.submit(make))
        except OSError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None


def _parse(model: type[_Query], request: web.Request) -> _Query:
    try:
        return model.model_validate(dict(request.query))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{first['loc'][0]}: {first['msg']}") from None
