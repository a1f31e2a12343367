"""Lines that wait for a server which is away."""

import itertools
import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


class Backlog:
    """The newest lines, up to `limit` characters. What `save` has seen outlasts a crash, and may then be sent twice."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        self._lines: deque[str] = deque()
        self._size = 0
        self._unsaved = 0  # lines, from the end
        self._saved_size = 0  # of the file, which also holds lines that have gone since

    def __len__(self) -> int:
        return len(self._lines)

    def load(self) -> None:
        with suppress(FileNotFoundError), self._path.open(encoding="utf-8", errors="replace", newline="\n") as file:
            self.add(line for line in file if line.endswith("\n"))  # A crash may have cut the last one short.

    def add(self, lines: Iterable[str]) -> int:
        """Return how many of the oldest made room."""
        for line in lines:
            self._lines.append(line)
            self._size += len(line)
            self._unsaved += 1
        before = len(self._lines)
        while self._size > self._limit:
            self.remove(1)
        return before - len(self._lines)

    def first(self, count: int) -> list[str]:
        return list(itertools.islice(self._lines, count))

    def remove(self, count: int) -> None:
        self._size -= sum(len(self._lines.popleft()) for _ in range(count))

    def save(self) -> None:
        """Append to the file, or write it anew if it is too long or its end is in doubt. Raises OSError."""
        saved, self._saved_size = self._saved_size, 0
        if not self._lines:
            self._path.unlink(missing_ok=True)
            return
        appends = 0 < saved < 2 * self._limit
        newest = list(itertools.islice(reversed(self._lines), self._unsaved if appends else None))
        text, path = "".join(reversed(newest)), self._path if appends else Path(f"{self._path}-new")
        with open(path, "ab" if appends else "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
        path.replace(self._path)
        self._unsaved, self._saved_size = 0, len(text) + saved * appends
