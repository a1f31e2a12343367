"""Logs a connection's troubles without flooding the log."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

log = logging.getLogger(__package__)

WARNING_SECONDS = 300


class TroubleLog:
    """Each cause is logged once in a while."""

    def __init__(self) -> None:
        self._warned: dict[str, float] = {}
        self._lock = threading.Lock()

    def warn(self, cause: str, *text: Any, exc_info: bool = False) -> None:
        now = time.monotonic()
        with self._lock:
            self._warned = {old: then for old, then in self._warned.items() if now - then < WARNING_SECONDS}
            if cause not in self._warned:
                self._warned[cause] = now
                log.warning(*text, exc_info=exc_info)

    def call(self, callback: Callable[..., object] | None, *arguments: object) -> bool:
        """False if it raised, which must not end the connection's thread."""
        try:
            if callback:
                callback(*arguments)
        except Exception:
            self.warn("callback", "an MQTT callback failed", exc_info=True)
            return False
        return True
