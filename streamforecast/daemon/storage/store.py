"""An open state folder, and what to do when its disk takes no more."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

from streamforecast.daemon.health import Health, describe_error
from streamforecast.daemon.storage.alert_log import AlertLog
from streamforecast.daemon.storage.batches import unpack_all
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import RECEIPTS, Journal, damage_marker
from streamforecast.daemon.storage.outbox import Outbox
from streamforecast.daemon.storage.repair import reconcile_snapshots, repair_journal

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
            repair_journal(self.folder.journal, health)
            self.journal = stack.enter_context(closing(Journal(self.folder.journal, create=True)))
            # Models read through a connection of their own, so they do not wait for a commit to reach the disk.
            self.reader = stack.enter_context(closing(Journal(self.folder.journal)))
            # People's queries have a third, so that a long one delays no model.
            self.alert_log = AlertLog(self.journal, stack.enter_context(closing(Journal(self.folder.journal))))
            stack.callback(self._save_alerts)
            self.outbox = Outbox(self.journal, self.reader, self.alert_log)
            unpack_all(self.journal, RECEIPTS)
            reconcile_snapshots(self.folder, self.journal, health)
            damage_marker(self.folder.journal).unlink(missing_ok=True)
            self.close = stack.pop_all().close

    def _save_alerts(self) -> None:
        with suppress(OSError):
            self.alert_log.save()

    @property
    def damage(self) -> str | None:
        return self.journal.damage or self.reader.damage

    def retry(self, subject: str, write: Callable[[], _Result]) -> _Result:
        """Write until there is room on the disk and in memory. Raises the last error if the daemon stops first."""
        while True:
            try:
                result = write()
            except (OSError, MemoryError) as error:
                self.failing.add(subject)
                self._health.set_problem(
                    subject, f"{subject} cannot be stored, and are waiting: {describe_error(error)}"
                )
                if self.giving_up.wait(RETRY_SECONDS):
                    raise
            else:
                self.failing.discard(subject)
                self._health.set_problem(subject, None)
                return result
