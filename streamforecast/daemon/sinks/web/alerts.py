"""The paths that show the alert log, acknowledge an alert, and give a stream a command."""

import asyncio
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aiohttp import web

from streamforecast.daemon.sinks.base import Json

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

USUAL_ALERTS, MOST_ALERTS = 200, 10_000


class AlertRoutes:
    """The server decides who may POST. `can_act` only tells the page whether anyone can."""

    def __init__(self, service: "Service", can_act: bool) -> None:
        self._service, self._log, self._can_act = service, service.store.alert_log, can_act

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/alerts", self.alerts),
            web.post("/api/acknowledge", self.acknowledge),
            web.post("/api/control", self.control),
        ]

    async def alerts(self, request: web.Request) -> web.Response:
        query = request.query
        limit, state = query.get("limit", str(USUAL_ALERTS)), query.get("state", "all")
        if not (limit.isdecimal() and len(limit) < 9 and 1 <= int(limit) <= MOST_ALERTS):
            raise web.HTTPBadRequest(text=f"limit must be a whole number from 1 to {MOST_ALERTS}")
        if state not in ("open", "all"):
            raise web.HTTPBadRequest(text="state must be open or all")
        most = int(limit)
        found = await _call(self._log.find, query.get("since"), query.get("stream"), state == "open", most + 1)
        return web.json_response({"alerts": found[:most], "more": len(found) > most, "can_act": self._can_act})

    async def acknowledge(self, request: web.Request) -> web.Response:
        fields = await _fields(request, "stream", "id", "note")
        return web.json_response({"alerts": await _call(self._log.acknowledge, *fields)})

    async def control(self, request: web.Request) -> web.Response:
        await _call(self._service.command, *await _fields(request, "stream", "action", "for"))
        return web.json_response({})


async def _fields(request: web.Request, *keys: str) -> list[Any]:
    try:
        body: Json = json.loads(await request.read())
    except (ValueError, RecursionError):
        raise web.HTTPBadRequest(text="the body is not JSON") from None
    if not (isinstance(body, dict) and body.keys() <= set(keys) and isinstance(body.get("stream"), str)):
        raise web.HTTPBadRequest(text=f"send a JSON object that names the stream; its keys are {', '.join(keys)}")
    return [body.get(key) for key in keys]


async def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """On another thread, since the disk may take its time."""
    try:
        return await asyncio.to_thread(function, *arguments)
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except OSError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None
