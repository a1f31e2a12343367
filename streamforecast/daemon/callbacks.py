"""The embedding program's functions, plain or async. Whatever they do, forecasting goes on."""

import asyncio
import concurrent.futures
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from streamforecast.daemon.vitals import Vitals

Callback = Callable[[dict[str, Any]], object]

MAX_UNFINISHED = 1000  # async calls; past this, the models wait for the oldest
PATIENCE_SECONDS = 30


class Callbacks:
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._registered: dict[str, list[tuple[Callback, asyncio.AbstractEventLoop | None]]] = {}
        self._lock = threading.Lock()  # One at a time, also when several workers deliver.
        self._caller: int | None = None
        self.unfinished: deque[concurrent.futures.Future[None]] = deque()
        self.loop: asyncio.AbstractEventLoop | None = None

    @property
    def inside(self) -> bool:
        """Whether this thread is running a callback, so that it would wait for itself if it waited for the models."""
        return self._caller == threading.get_ident()

    def add(self, event: str, callback: Callback) -> None:
        if not callable(callback):
            raise TypeError(f"a callback must be a function that takes the message, not {callback!r}")
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        self._registered[event] = [*self._registered.get(event, ()), (callback, loop)]

    def wants(self, event: str) -> bool:
        return event in self._registered

    def call(self, event: str, payload: str | bytes) -> None:
        """Each callback gets a message of its own, to keep or to change."""
        for callback, loop in self._registered.get(event, ()):
            with self._lock:
                self._caller = threading.get_ident()
                try:
                    if inspect.isawaitable(result := callback(orjson.loads(payload))):
                        self._hand_to_loop(event, result, loop or self.loop)
                except BaseException:  # Even sys.exit() must not end the thread of the models.
                    self._failed(event)
                self._caller = None

    def _hand_to_loop(self, event: str, result: Awaitable[Any], loop: asyncio.AbstractEventLoop | None) -> None:
        async def guarded() -> None:
            try:
                await result
            except Exception:
                self._failed(event)

        if loop is None:
            asyncio.run(guarded())
            return
        while self.unfinished and (self.unfinished[0].done() or len(self.unfinished) >= MAX_UNFINISHED):
            oldest = self.unfinished.popleft()
            if not oldest.done() and concurrent.futures.wait([oldest], PATIENCE_SECONDS).not_done:
                oldest.cancel()
                self._vitals.complain("callback_errors", "an async callback took too long, and was cancelled")
        self.unfinished.append(asyncio.run_coroutine_threadsafe(guarded(), loop))

    def _failed(self, event: str) -> None:
        self._vitals.complain("callback_errors", f"a callback of on_{event} raised", exc_info=True)
