"""Where the `import` command leaves its rows, whether or not the daemon is running."""

import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime

from streamforecast.daemon.config import MAX_NAME_LENGTH, Config
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.folder import FolderInUse, StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import store_import, untaken_imports
from streamforecast.streams import Block
from streamforecast.streams.settings import nearest_name, stored_settings
from streamforecast.streams.timing.timeline import ZONES_APART


class ImportTarget:
    """A stream that exists has the settings that its daemon last gave it, and a new one those of the config."""

    def __init__(self, config: Config, name: str) -> None:
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise ValueError(f"the name of a stream has from 1 to {MAX_NAME_LENGTH} characters")
        self._name, folder, self.running = name, StateFolder(config.state_dir), True
        with suppress(FolderInUse), ExitStack() as stack:  # Make the journal, or bring it up to date.
            folder.claim()
            stack.callback(folder.close)
            stack.enter_context(closing(Journal(folder.journal, create=True)))
            self.running = False
        self._journal = Journal(folder.journal)
        self._streams = self._journal.streams()
        about = self._streams[name].about if name in self._streams else None
        self.settings = stored_settings(about["settings"]) if about else Router(config).setup(name, None).settings
        self._channels, self._number = list(about["channels"]) if about else [], 0

    def close(self) -> None:
        self._journal.close()

    def check(self, block: Block) -> list[str]:
        """Notes on names that do not match. Raises ValueError for rows that the stream cannot use."""
        if (last := block.table[-1, 1]) > time.time() + ZONES_APART:
            end = datetime.fromtimestamp(last, UTC).date()
            raise ValueError(f"the file goes on until {end}, which is no past; check --time-format")
        rename = self.settings.rename
        known = [rename.get(name, name) for name in self._channels]
        notes = [
            f"{self._name!r} has no channel {name!r}; if it is {(nearest := nearest_name(name, known))!r}, "
            f"give --rename '{name}={nearest}'"
            for name in block.channels
            if known and name not in self._channels
        ]
        if len(notes) == len(block.channels):
            raise ValueError(notes[0])
        if self._name not in self._streams and (like := nearest_name(self._name, self._streams, 0.8)):
            notes.append(f"{self._name!r} is a new stream, beside {like!r}")
        return notes

    def store(self, block: Block) -> None:
        """Rows after the present would hold the live readings up, and are left out."""
        block = block._replace(table=block.table[~(block.table[:, 1] > time.time())])
        about = {"topic": None, "channels": {}, "settings": self.settings.stored(), "model": None}
        with self._journal.transaction():
            stored = self._journal.streams().get(self._name)
            stream = stored.id if stored else self._journal.describe(self._name, about)
            self._number = store_import(self._journal, stream, block)

    @property
    def waiting(self) -> bool:
        """Whether the daemon has yet to take what was stored."""
        return any(number == self._number for number, _ in untaken_imports(self._journal))
