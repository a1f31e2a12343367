"""A pipe that can be read from its start again, for as long as it is only being looked at."""

import io
import os
import queue
import threading
import time
from contextlib import suppress

CHUNK = 65_536
LOOK_AHEAD = 16_000_000  # bytes
PATIENCE = 0.5  # seconds spent waiting, in all, for a pipe to show more


class Paused(Exception):
    """A pipe has shown all that it will for now."""


class Pipe:
    """A thread reads the pipe, so that waiting can time out."""

    def __init__(self, descriptor: int) -> None:
        self.looking = True
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=8)
        self._kept, self._position = bytearray(), 0
        self._ended = False
        self._patience = PATIENCE
        threading.Thread(target=self._pump, args=(os.dup(descriptor),), daemon=True).start()
        self.wait()

    def _pump(self, descriptor: int) -> None:
        with suppress(OSError), io.FileIO(descriptor) as pipe:  # an unplugged serial port ends with an error
            while chunk := pipe.read(CHUNK):
                self._chunks.put(chunk)
        self._chunks.put(b"")

    def wait(self, timeout: float | None = None) -> None:
        if not self._ended:
            chunk = self._chunks.get(timeout=timeout)
            self._kept += chunk
            self._ended = not chunk

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int) -> bytes:
        if self._position == len(self._kept) and not self._ended:
            if self.looking:
                self._wait_briefly()
            else:
                self._kept, self._position = bytearray(), 0
                self.wait()
        data = bytes(self._kept[self._position : self._position + size])
        self._position += len(data)
        return data

    def _wait_briefly(self) -> None:
        if len(self._kept) > LOOK_AHEAD:
            raise Paused
        began = time.monotonic()
        try:
            self.wait(max(self._patience, 0))
        except queue.Empty:
            raise Paused from None
        finally:
            self._patience -= time.monotonic() - began
