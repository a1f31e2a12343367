"""Opens the state folder, loads streams from it, and stores their snapshots on a thread of its own."""

import queue
import secrets
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamforecast.core import archive
from streamforecast.core.state import State
from streamforecast.daemon.config import Config
from streamforecast.daemon.host import Start
from streamforecast.daemon.receipts import Receipts
from streamforecast.daemon.schedule import Schedule, Stream
from streamforecast.daemon.sources.routing import Router, Setup
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal, StoredStream
from streamforecast.daemon.storage.snapshots import Snapshot, deflate, find_model, load_state
from streamforecast.daemon.vitals import Vitals

RETRY_SECONDS = 1.0
DEFLATED_CHANNELS = 200  # A daemon with no more may well be on an SD card. One with more needs the CPU.


class _Save(NamedTuple):
    stream: Stream
    snapshot: Snapshot
    entry: int
    deadline: float | None
    journal_bytes: int


def about(topic: str | None, setup: Setup, channels: dict[str, Any]) -> dict[str, Any]:
    """What the journal knows of a stream. The settings are there for `export`, which may have no config."""
    model = setup.model and str(setup.model.absolute())
    return {"topic": topic, "channels": channels, "settings": asdict(setup.settings), "model": model}


def read_model(path: Path) -> State:
    """The model in a file that `replay`, a Forecaster or a Monitor has saved."""
    try:
        if model := find_model(archive.load(path)):
            return model
    except (OSError, ValueError) as error:
        raise ValueError(f"model: cannot start a stream from {path}: {error}") from None
    raise ValueError(f"model: {path} holds no model")


class Store:
    def __init__(self, config: Config, router: Router, vitals: Vitals) -> None:
        self._config, self._vitals = config, vitals
        self._folder = StateFolder(config.state_dir)
        self._saves: queue.SimpleQueue[_Save | None] = queue.SimpleQueue()
        self.failing: set[str] = set()  # what the disk will not take at present
        self.giving_up = threading.Event()
        self.thread = threading.Thread(target=self._keep_saving, name="streamforecast-snapshots", daemon=True)
        with ExitStack() as stack:
            self._folder.claim()
            stack.callback(self._folder.close)
            self.journal = stack.enter_context(closing(Journal(self._folder.journal, create=True)))
            # Models read through a connection of their own, so they do not wait for a commit to reach the disk.
            self.reader = stack.enter_context(closing(Journal(self._folder.journal)))
            self.client_id: str = self.journal.fact("client_id") or f"sf{secrets.token_hex(10)}"
            self.journal.set_fact("client_id", self.client_id)
            self.receipts = Receipts(self.journal)
            self.schedule = self._recover(router)
            self._opened = stack.pop_all()
        self.thread.start()

    def _recover(self, router: Router) -> Schedule:
        streams, journal_bytes = {}, 0
        with self.journal.transaction():
            for name, stored in self.journal.streams().items():
                stream = streams[name] = self._reconfigure(stored, router)
                stream.newest, stream.told, size = self.journal.tail(stored.id, stored.saved)
                stream.done, stream.saved, stream.deadline = stored.saved, stored.saved, stored.deadline
                journal_bytes += size
        self._folder.keep_only({self._folder.snapshot(stream.id, stream.saved) for stream in streams.values()})
        for table in self._config.streams:
            if table.model and not (table.name in streams and streams[table.name].saved):
                read_model(table.model)
        return Schedule(streams, journal_bytes)

    def _reconfigure(self, stored: StoredStream, router: Router) -> Stream:
        topic = stored.about["topic"]
        setup = router.setup(stored.name, topic)
        chosen = setup.settings.channels
        channels = {name: facts for name, facts in stored.about["channels"].items() if not chosen or name in chosen}
        self.journal.describe(stored.name, about(topic, setup, channels))
        return Stream(stored.id, stored.name, topic, setup, channels)

    def close(self) -> None:
        self.giving_up.set()
        self._saves.put(None)
        self.thread.join()
        self._opened.close()

    def load(self, stream: Stream) -> Start:
        """Raises ValueError if the stream cannot start."""
        settings, model = stream.setup
        announced = self.reader.announced(stream.id, stream.saved)
        if not stream.saved:
            return Start(settings, model=read_model(model) if model else None, announced=announced)
        state, damaged = load_state(self._folder, self.reader, stream.id, stream.saved)
        if damaged:
            text = f"the snapshot of {stream.name!r} is damaged; its model is rebuilt from the stored rows"
            self._vitals.complain("rebuilt_snapshots", text)
        return Start(settings, state, announced=announced)

    def save(self, stream: Stream, snapshot: Snapshot, journal_bytes: int) -> None:
        """Returns at once. The schedule allows only a few at a time, which bounds the queue."""
        self._saves.put(_Save(stream, snapshot, stream.done, stream.deadline, journal_bytes))

    def insist(self, subject: str, write: Callable[[], object]) -> bool:
        """Write until the disk takes it. False if the daemon stops first."""
        while True:
            try:
                write()
            except OSError as error:
                self.failing.add(subject)
                self._vitals.set_problem(subject, f"{subject} cannot be stored, and are waiting: {error}")
                if self.giving_up.wait(RETRY_SECONDS):
                    return False
            else:
                self.failing.discard(subject)
                self._vitals.set_problem(subject, None)
                return True

    def _keep_saving(self) -> None:
        while save := self._saves.get():
            small = sum(len(stream.channels) for stream in self.schedule.all()) <= DEFLATED_CHANNELS
            content = deflate(save.snapshot.content) if small and not self.schedule.closing else save.snapshot.content
            if self.insist("snapshots", partial(self._write, save, content)):
                self._vitals.count("snapshots")
                self.schedule.end_save(save.stream, save.entry, save.journal_bytes)

    def _write(self, save: _Save, content: bytes) -> None:
        stream, journal = save.stream, self.journal
        self._folder.write_snapshot(stream.id, save.entry, content)
        with journal.transaction():
            journal.mark_saved(stream.id, save.entry, save.deadline, save.snapshot.records)
            for rows, content in save.snapshot.chunks:
                journal.add_chunk(stream.id, rows, content, self._config.capacity.stored_rows)
            journal.prune(stream.id, save.entry, self.receipts.first_entry)
        self._folder.discard_snapshot(stream.id, stream.saved)
