"""An open state folder, and what to do when its disk takes no more."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from streamforecast.daemon.health import Health
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.outbox import Outbox

RETRY_SECONDS = 1.0

_Result = TypeVar("_Result")


class Store:
    def __init__(self, path: Path, health: Health) -> None:
        self._health = health
        self.folder = StateFolder(path)
        self.failing: set[str] = set()  # what cannot be stored at present
        self.giving_up = threading.Event()
        with ExitStack() as stack:
            self.folder.claim()
            stack.callback(self.folder.close)
            self.journal = stack.enter_context(closing(Journal(self.folder.journal, create=True)))
            # Models read through a connection of their own, so they do not wait for a commit to reach the disk.
            self.reader = stack.enter_context(closing(Journal(self.folder.journal)))
            self.outbox = Outbox(self.journal, self.reader)
            streams = self.journal.streams().values()
            self.folder.keep_only({self.folder.snapshot(stream.id, stream.saved) for stream in streams})
            self.close = stack.pop_all().close

    def retry(self, subject: str, write: Callable[[], _Result]) -> _Result:
        """Write until the disk takes it. Raises the last error if the daemon stops first."""
        while True:
            try:
                result = write()
            except OSError as error:
                self.failing.add(subject)
                self._health.set_problem(subject, f"{subject} cannot be stored, and are waiting: {error}")
                if self.giving_up.wait(RETRY_SECONDS):
                    raise
            else:
                self.failing.discard(subject)
                self._health.set_problem(subject, None)
                return result
