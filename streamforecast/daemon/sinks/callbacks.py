"""The embedding program's functions, plain or async. Whatever they do, forecasting goes on."""

import asyncio
import concurrent.futures
import inspect
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from streamforecast.daemon.health import Health
from streamforecast.daemon.sinks.base import Json, Sink

Callback = Callable[[Json], object]

MAX_UNFINISHED = 1000  # async calls; past this, the sink waits for the oldest
PATIENCE_SECONDS = 30
REGISTER_SECONDS = 10  # after the start, for which messages wait for a first callback


class Callbacks:
    """Those of one event. They outlast a stop and a start."""

    def __init__(self, event: str, health: Health) -> None:
        self._event, self._health = event, health
        self._caller: threading.Thread | None = None
        self.registered: list[tuple[Callback, asyncio.AbstractEventLoop | None]] = []
        self.unfinished: deque[concurrent.futures.Future[None]] = deque()
        self.loop: asyncio.AbstractEventLoop | None = None

    @property
    def inside(self) -> bool:
        """Whether this thread runs the callbacks, so that it would wait for itself if it waited for them."""
        return self._caller is threading.current_thread()

    def add(self, callback: Callback) -> None:
        if not callable(callback):
            raise TypeError(f"a callback must be a function that takes the message, not {callback!r}")
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        self.registered = [*self.registered, (callback, loop)]

    def call(self, message: Json) -> None:
        """Each callback gets a message of its own, to keep or to change."""
        self._caller, registered = threading.current_thread(), self.registered
        messages = [message, *(orjson.loads(orjson.dumps(message)) for _ in registered[1:])]
        for (callback, loop), own in zip(registered, messages, strict=False):
            try:
                if inspect.isawaitable(result := callback(own)):
                    self._hand_to_loop(result, loop or self.loop)
            except BaseException:  # Even sys.exit() must not end the thread.
                self._failed()

    def _hand_to_loop(self, result: Awaitable[Any], loop: asyncio.AbstractEventLoop | None) -> None:
        async def guarded() -> None:
            try:
                await result
            except Exception:
                self._failed()

        if loop is None:
            asyncio.run(guarded())
            return
        while self.unfinished and (self.unfinished[0].done() or len(self.unfinished) >= MAX_UNFINISHED):
            oldest = self.unfinished.popleft()
            if not oldest.done() and concurrent.futures.wait([oldest], PATIENCE_SECONDS).not_done:
                oldest.cancel()
                self._health.warn("callback_errors", "an async callback took too long, and was cancelled")
        self.unfinished.append(asyncio.run_coroutine_threadsafe(guarded(), loop))

    def _failed(self) -> None:
        self._health.warn("callback_errors", f"a callback of on_{self._event} raised", exc_info=True)


class _CallbackSink(Sink):
    """Each event has a sink of its own, so that a slow alert callback delays no forecast."""

    event: str
    lossless = True

    def start(self) -> None:
        self._callbacks = self.service.callbacks[self.event]
        self._registered_by = time.monotonic() + REGISTER_SECONDS

    @property
    def ready(self) -> bool:
        return bool(self._callbacks.registered) or time.monotonic() > self._registered_by


class ForecastCallbackSink(_CallbackSink):
    event = "forecast"

    @property
    def wants_forecasts(self) -> bool:
        return bool(self.service.callbacks[self.event].registered)

    def forecast(self, message: Json) -> None:
        self._callbacks.call(message)


class AlertCallbackSink(_CallbackSink):
    event = "alert"

    def alert(self, message: Json) -> None:
        self._callbacks.call(message)
