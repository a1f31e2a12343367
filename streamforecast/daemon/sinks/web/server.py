"""The HTTP server: its thread, and who may ask."""

import asyncio
import hmac
import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler
from yarl import URL

log = logging.getLogger(__name__)
# aiohttp logs a traceback for each malformed request, which is the client's trouble and not the daemon's.
_requests = logging.getLogger(f"{__name__}.requests")
_requests.addFilter(lambda record: not (record.exc_info and hasattr(record.exc_info[1], "code")))

HEADERS = {
    # Plotly sets inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class WebServer:
    """It serves from a thread of its own."""

    def __init__(self, host: str, port: int, token: str | None) -> None:
        if not token and not is_loopback(host):
            raise ValueError(
                f"web.host: {host!r} can be reached from other machines, so it needs a token: "
                "set STREAMFORECAST_WEB_TOKEN or web.token_file"
            )
        self._host, self._port, self._token = host, port, token

    @property
    def url(self) -> str:
        host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return str(URL.build(scheme="http", host=host, port=self._port, path="/"))

    def start(self, routes: Iterable[web.RouteDef]) -> bool:
        """Whether it is listening. If it cannot, it says why in the log."""
        app = web.Application(middlewares=[self._guard])
        app.add_routes(routes)
        app.on_response_prepare.append(_add_headers)
        self._runner = web.AppRunner(app, access_log=None, logger=_requests, shutdown_timeout=0.5)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="streamforecast-web", daemon=True)
        self._thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        except (OSError, UnicodeError) as error:
            log.warning("No live page (%s). Forecasting goes on; set another web.port or web.host.", error)
            self.stop()
            return False
        return True

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, self._port).start()
        self._port = self._runner.addresses[0][1]

    async def _finish(self) -> None:
        await self._runner.cleanup()
        await self._loop.shutdown_default_executor()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Without a token, the Host check keeps out a web site whose name has been pointed at this machine."""
        if not self._token:
            if not is_loopback(_host_name(request.headers.get("Host", ""))):
                raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1. Other names need a token.")
        elif not hmac.compare_digest(_offered_token(request), self._token.encode()):
            raise web.HTTPUnauthorized(
                text="Give the token as a bearer token, or as the password with any user name.",
                headers={"WWW-Authenticate": 'Basic realm="streamforecast", charset="UTF-8"'},
            )
        if request.method not in ("GET", "HEAD") and not request.match_info.http_exception:
            self._check_change(request)
        return await handler(request)

    def _check_change(self, request: web.Request) -> None:
        """A browser adds its remembered password to another site's requests too.

        It says where a request comes from, and lets no other site send JSON without a consent that we never give.
        """
        if not self._token:
            raise web.HTTPForbidden(text="Changes need a token: set STREAMFORECAST_WEB_TOKEN or web.token_file.")
        site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
        if site != "same-origin" and (site or (origin and origin.partition("://")[2] != request.host)):
            raise web.HTTPForbidden(text="Another site may not make changes here.")
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send the header Content-Type: application/json.")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _host_name(header: str) -> str:
    with suppress(ValueError):
        return URL.build(scheme="http", authority=header).host or ""
    return ""


def _offered_token(request: web.Request) -> bytes:
    header = request.headers.get("Authorization", "")
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "bearer":
        try:
            token = BasicAuth.decode(header, "utf-8").password
        except ValueError:
            token = ""
    return token.encode(errors="surrogateescape")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
