"""What a stream's channels were called when each of its rows was stored."""

from collections.abc import Mapping

from streamforecast.core.state import Stateful
from streamforecast.streams.settings import source_of

IMPORTED = -1  # The era of rows from a file, whose names are the source's.


class Eras(Stateful):
    """An era begins whenever the stream must relearn, since its rows then have other names or other steps."""

    def __init__(self, rename: Mapping[str, str]) -> None:
        self._rename = rename
        self.renames = [dict(rename)]
        self.learned = 0  # The era that the model is of.

    @property
    def current(self) -> int:
        return len(self.renames) - 1

    @property
    def outdated(self) -> bool:
        return self.learned < len(self.renames) - 1

    def begin(self) -> None:
        self.renames.append(dict(self._rename))

    def name_now(self, name: str, era: int) -> str:
        source = name if era == IMPORTED else source_of(name, self.renames[era])
        return self._rename.get(source, source)
