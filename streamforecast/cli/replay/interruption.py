"""Ctrl-C as the end of the input, so that the model is never left halfway through a row."""

import signal
import threading
from collections.abc import Iterator
from typing import Self

from streamforecast_connectors.reading import Reading


class Interruption:
    """The first Ctrl-C ends the readings, and a second stops at once."""

    def __init__(self) -> None:
        self.happened = self._reading = False
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        self._ours = usual and threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        if self._ours:
            signal.signal(signal.SIGINT, self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        if self._ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def ends(self, readings: Iterator[Reading]) -> Iterator[Reading]:
        while True:
            try:
                self._reading = True
                reading = None if self.happened else next(readings, None)
                self._reading = False
            except KeyboardInterrupt:
                return
            if reading is None:
                return
            yield reading

    def _hear(self, *_: object) -> None:
        at_once, self.happened = self._reading or self.happened, True
        if at_once:  # a pipe may never send another line
            raise KeyboardInterrupt
