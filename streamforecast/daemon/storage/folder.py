"""The state folder: private to its user, and owned by one process at a time."""

import contextlib
import os
import re
import stat
from pathlib import Path

import filelock
import platformdirs

_JOURNAL, _LOCK, _SNAPSHOTS = "journal.sqlite", "lock", "snapshots"


def default_folder() -> Path:
    return platformdirs.user_state_path("streamforecast", appauthor=False)


class FolderInUse(ValueError):
    """Another daemon owns the state folder."""


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / _JOURNAL
        self.snapshots = path / _SNAPSHOTS
        self._lock = filelock.FileLock(path / _LOCK, mode=0o600, thread_local=False)

    def claim(self) -> None:
        """Create the folder if need be, and lock it. The lock ends with the process, however that ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FolderInUse(
                f"another daemon is using the state folder {self.path}; stop it, or give this one its own --state-dir"
            ) from None
        try:
            # A folder that holds other things, such as a home folder, keeps its mode. Our files are private anyway.
            ours = all(map(self.owns, self.path.iterdir()))
            if ours and stat.S_IMODE(self.path.stat().st_mode) != 0o700:
                self.path.chmod(0o700)
            self.snapshots.mkdir(mode=0o700, exist_ok=True)
            if not self.journal.exists():
                self.journal.touch(mode=0o600)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    def owns(self, path: Path) -> bool:
        folder, path = self.path.resolve(), path.resolve()
        return folder in path.parents and path.relative_to(folder).parts[0].startswith((_JOURNAL, _LOCK, _SNAPSHOTS))

    def snapshot(self, stream: int, entry: int) -> Path:
        """Where the state of a stream after a journal entry is kept."""
        return self.snapshots / f"{stream}-{entry}.snapshot"

    def write_snapshot(self, stream: int, entry: int, content: bytes) -> None:
        """It counts only once the journal names it, so a half-written one is never read."""
        path = self.snapshot(stream, entry)
        try:
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            path.unlink(missing_ok=True)  # On a full disk, the journal needs the room more.
            raise

    def sync_snapshots(self) -> None:
        """Have the names of those that were written survive a power cut."""
        if os.name == "posix":
            directory = os.open(self.snapshots, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def discard_snapshot(self, stream: int, entry: int) -> None:
        with contextlib.suppress(OSError):  # What stays is removed at the next start.
            self.snapshot(stream, entry).unlink()

    def stored_snapshots(self) -> list[tuple[int, int]]:
        """The stream and the entry of each, in order."""
        names = (re.fullmatch(r"([1-9]\d*)-([1-9]\d*)\.snapshot", path.name) for path in self.snapshots.iterdir())
        return sorted((int(name[1]), int(name[2])) for name in names if name)
